"""`search`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, squash
from eidola_lite.files.disk import PathLike
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike
from eidola_lite.studies.outcomes.outcome import StudyOutcome
from eidola_lite.studies.runs.experiment import Experiment
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.runner import Runner, conduct
from eidola_lite.studies.search.designs import SERVING, Designs
from eidola_lite.studies.search.document import search_document
from eidola_lite.studies.search.objective import COST, MAKESPAN, Objective
from eidola_lite.studies.search.prices import PricesLike, load_prices
from eidola_lite.studies.search.pruning import Pruning
from eidola_lite.studies.search.serving import USUAL_AIM, GuidedByForecasts
from eidola_lite.studies.space.repeating import study_inputs
from eidola_lite.studies.space.space import Parameters
from eidola_lite.units.arguments import boolean

_OWN_NAMES = {"makespan": MAKESPAN, "makespans": MAKESPAN, "time": MAKESPAN, "cost": COST}


@remembers_inputs
def search(
    workload: WorkloadLike | Sequence[WorkloadLike],
    topology: TopologyLike | Sequence[TopologyLike] | None = None,
    sync: PolicyLike | Sequence[PolicyLike] = "spin",
    *,
    over: Parameters = (),
    minimize: str = "makespan",
    within: units.Quantity | Mapping[str, units.Quantity] | None = None,
    prices: PricesLike | None = None,
    exhaustive: bool = False,
    alongside: WorkloadLike | Sequence[WorkloadLike] = (),
    seed: int = 0,
    tolerance: units.Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
    store: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> StudyOutcome:
    """Find the best layout of a model, or the cheapest machine that keeps up. See docs/search.md.

    Designs that don't fit in memory, or whose lower bound cannot win, are not simulated. After Ctrl-C, it returns
    the best so far.

    Args:
        workload: As for `sweep`, or a list.
        topology: As for `sweep`, or a list.
        sync: A policy, or a list.
        over: What to search over: `"layout"`, parameters with their values such as `"topology.nics=2+4+8"`, or
            several of these. A mapping gives values by parameter. A layout leaves the keys that you set alone.
        minimize: `makespan`, `cost`, or one of the workload's metrics. Of a rate, such as `mfu`, the most is best.
        within: Keep only designs within this share of the fastest, such as `"5%"`, or under this time; or those
            whose metrics keep limits, such as `"first_token_s=2s,token_s=50ms"` or a mapping.
        prices: A price file, or a mapping with its content. By default costs are in assumed, relative units.
        exhaustive: Simulate every layout that might win. By default a long search leaves those that could
            win by at most 2%.
        alongside: Other jobs at the same time, which no parameter changes.
        seed: It settles the noise, which is the same for every design.
        tolerance: As for `simulate`.
        expand: As for `simulate`.
        fold: As for `simulate`.
        store: A folder that keeps each run, and from which a search resumes.
        workers: The processes to run in; by default one for each core. 1 is this one.
        scheduler: The address or the client of a Dask cluster to run on.

    Returns:
        The `best` design and a ranked table of `designs`, with `explain` and `plot`.

    Example:
        >>> found = search("all_reduce:bytes=8MB", "switch:gpus=8,latency=1us", minimize="cost", within="200us",
        ...                over="topology.bandwidth=50GB/s+100GB/s+200GB/s", workers=1)
        >>> found.best["topology"], found.best["makespan_s"]
        ('switch:gpus=8,latency=1us,bandwidth=100GB/s', 0.000168)
    """
    arguments = dict(locals())
    seed, options = units.whole(seed, "seed"), RunOptions.of(tolerance, expand, fold)
    exhaustive = boolean(exhaustive, "exhaustive")
    objective = Objective.of(_OWN_NAMES.get(squash(str(minimize)), str(minimize)), within)
    designs = Designs((workload, topology, sync), alongside, over, load_prices(prices), seed, options.expand)
    given = study_inputs(search, arguments, designs.space)

    def study(runner: Runner) -> StudyOutcome:
        has_forecasts = designs.has_layouts and all(each.variant.work.name == SERVING for each in designs.valid)
        aim = replace(objective, name=USUAL_AIM) if has_forecasts and objective.name == MAKESPAN else objective
        pruning = (GuidedByForecasts if has_forecasts else Pruning)(aim, designs, runner, exhaustive=exhaustive)
        try:
            pruning.complete()
        except KeyboardInterrupt:
            pruning.salvage()
            if not pruning.tried:
                raise
        if not pruning.tried and not pruning.failures:
            raise InputError(designs.nearest_to_fitting(pruning.too_large))
        if not pruning.tried:
            raise InputError(f"no design ran to its end. The first: {pruning.failures[0]}")
        return StudyOutcome(search_document(designs, pruning, runner, given), runner.reused)

    # The differences that a search calls a tie are far larger than those that a tolerance makes.
    experiment = Experiment(designs.space, options)
    return conduct(experiment, study, "Searching", store, workers, scheduler, one_tolerance=False)
