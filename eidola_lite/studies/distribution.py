"""How a run varies from seed to seed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from eidola_lite import units
from eidola_lite.display.frames import frame
from eidola_lite.display.names import heading
from eidola_lite.display.summary import StudyInputs, Summary
from eidola_lite.display.tables import Column, columns_of
from eidola_lite.errors import InputError, counted
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.results import tables
from eidola_lite.results.columns import Columns, stacked
from eidola_lite.results.overview import mean_gpu_time
from eidola_lite.simulation import Result
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike, load_profile, load_topology
from eidola_lite.studies.measures.margins import LEVEL, Showing, behind, margin
from eidola_lite.studies.measures.metrics import is_more_better, metric_columns, own_ranking, show_metric
from eidola_lite.studies.measures.row import about_run
from eidola_lite.studies.measures.warnings import named_warnings
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.series import Case, run_series
from eidola_lite.studies.space.labels import by_difference
from eidola_lite.studies.space.repeating import spec_of, study_inputs
from eidola_lite.studies.summary import Picture, Study
from eidola_lite.sync.naming import load_policy
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

MOST_SEEDS = 1_000_000
_MOST_GPUS = 500
_WORKGROUP = ["gpu", "stream", "kernel", "workgroup"]


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Study):
    """Times over many seeds, as `distribution` returns them. A spread is the longest less the shortest."""

    name: str
    runs: DataFrame
    """A row for each seed, with the run's totals."""
    gpu_samples: DataFrame
    """The `gpus` table of every run, with its `seed`."""
    workgroup_samples: DataFrame
    """The `workgroups` table of every run, with its `seed`."""
    warnings: list[str]
    """The runs' warnings. One that not all runs have begins with the seeds of those that do."""
    _showings: list[Showing]
    _given: StudyInputs

    @property
    def median_s(self) -> float:
        """The median makespan."""
        return float(self.runs.makespan_s.median())

    @property
    def p99_s(self) -> float:
        """The makespan that 99% of the seeds stay under."""
        return float(self.runs.makespan_s.quantile(0.99))

    @property
    def spread_s(self) -> float:
        """The longest makespan less the shortest."""
        return float(self.runs.makespan_s.max() - self.runs.makespan_s.min())

    @cached_property
    def gpus(self) -> DataFrame:
        """The median, p99 and spread of each GPU's finish."""
        return _summary(self.gpu_samples, ["gpu"], "finish_s")

    @cached_property
    def workgroups(self) -> DataFrame:
        """The median, p99 and spread of each workgroup's duration."""
        return _summary(self.workgroup_samples, _WORKGROUP, "duration_s")

    @property
    def _metric(self) -> str | None:
        return own_ranking(*(each.metrics for each in self._showings))

    def explain(self) -> str:
        """Say how far the runs spread, and where the worst seed loses against the best.

        Returns:
            A few lines.

        Example:
            >>> print(el.distribution("handoff", "pair", seeds=2).explain())
            Every seed gives the same makespan, 26.6 us. Add noise to the workload, such as skew or jitter.
        """
        metric, column = self._metric, self._metric or "makespan_s"
        values, show = self.runs[column], partial(show_metric, column)
        order = np.argsort(-values if is_more_better(column) else values, kind="stable").tolist()
        best, worst = (self._showings[order[end]] for end in (0, -1))
        if not behind(best, worst, metric):
            advice = "Add noise to the workload, such as skew or jitter." if len(order) > 1 else "There is only one."
            return f"Every seed gives the same {heading(column)}, {show(values[0])}. {advice}"
        words = (
            f"Over {counted(len(order), 'seed')}, the median {heading(column)} is {show(values.median())}. "
            f"It ranges from {show(values.min())} to {show(values.max())}"
        )
        words += "." if metric else f", and the p99 is {show(self.p99_s)}."
        if behind(best, worst, metric) <= LEVEL:
            return words
        first, last = (self.runs.seed[order[end]] for end in (0, -1))
        return f"{words}\nSeed {first} is the best. The worst, seed {last}, {margin(best, worst, metric)}."

    def to_dict(self) -> dict[str, Any]:
        """The distribution as plain values.

        Returns:
            What `eidola-lite run --seeds N --json` prints under `distribution`.

        Example:
            >>> el.distribution("handoff", "pair", seeds=2).to_dict()["spread_s"]
            0.0
        """
        rows = {name: getattr(self, name).to_dict("records") for name in ("runs", "gpus", "workgroups")}
        words = {"explanation": self.explain(), "warnings": self.warnings, "inputs": self._given}
        return {"median_s": self.median_s, "p99_s": self.p99_s, "spread_s": self.spread_s, **rows, **words}

    def plot(self, ax: Axes | None = None, by: str = "run", label: str | None = None) -> Axes:
        """Draw how the times spread.

        Args:
            ax: Where to draw; by default on a new figure. Several distributions on one compare.
            by: `run` for the makespan (for serving, tokens a second), `gpu` for each GPU's finish, or `workgroup` for
                each one's duration.
            label: Its name in the legend.

        Returns:
            The axes.

        Example:
            >>> ax = el.distribution("all_reduce:skew=10us", "switch", seeds=4).plot(by="gpu")
        """
        from eidola_lite.plots import seeds  # matplotlib is slow to import

        by = choice(by, "by", ("run", "gpu", "workgroup"))
        samples = self.gpu_samples if by == "gpu" else self.workgroup_samples
        return seeds.distribution(self.runs[self._metric or "makespan_s"], samples, by, label or self.name, ax)

    def _summary(self) -> Summary:
        title = f"{self.name}, over {counted(len(self.runs), 'seed')}"
        return Summary(title, [], self.explain().splitlines(), self.warnings, inputs=self._given)

    def _page(self) -> Summary:
        metrics = metric_columns([each.metrics for each in self._showings], self._metric)
        seeds, makespans = (Column.named(name, self.runs[name].tolist()) for name in ("seed", "makespan_s"))
        last = self.gpus.nlargest(_MOST_GPUS, "median_s")
        title = "Each GPU's finish" if len(last) == len(self.gpus) else f"The last {_MOST_GPUS} GPUs to finish"
        gpus = {title: columns_of(last.to_dict("records"))}
        return replace(self._summary(), columns=[seeds, makespans, *metrics], more_tables=gpus)

    def _pictures(self) -> list[Picture]:
        captions = {"run": "How the runs spread over the seeds.", "gpu": "When each GPU finished."}
        captions |= {"workgroup": "How long each workgroup took."} if len(self.workgroup_samples) else {}
        return [Picture(caption, partial(self.plot, by=by)) for by, caption in captions.items()]


class _SeedRun(NamedTuple):
    """What is kept of one seed's run. Its totals and its tables have the seed in front."""

    totals: dict[str, Any]
    gpus: Columns
    workgroups: Columns
    showing: Showing
    warnings: list[str]
    about: list[str]


@remembers_inputs
def distribution(
    workload: WorkloadLike,
    topology: TopologyLike,
    sync: PolicyLike = "spin",
    seeds: int | Iterable[int] = 32,
    *,
    tolerance: Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
    workers: int | Literal["auto"] | None = "auto",
    scheduler: Any = None,
) -> Distribution:
    """Run once for each of many seeds. The noise doesn't depend on the policy.

    Args:
        workload: As for `simulate`. It needs noise, such as `skew` or `jitter`, to vary.
        topology: As for `simulate`.
        sync: As for `simulate`.
        seeds: The seeds, or how many to take from 0 on.
        tolerance: As for `simulate`. If one run falls back on 1%, all use it.
        expand: As for `simulate`.
        fold: As for `simulate`.
        workers: The processes to run in. 1 is this one, and None is one for each core. `auto` stays in this one,
            unless the inputs are all specs and the first seed shows that the others would take over two seconds.
        scheduler: The address or the client of a Dask cluster to run on.

    Returns:
        The median, p99 and spread of the makespan, tables by seed, GPU and workgroup, and `explain`, `plot`
        and `save_report`.

    Example:
        >>> late = distribution("all_reduce:skew=100us", "switch", seeds=8)
        >>> len(late.runs), 0 < late.spread_s < 100e-6
        (8, True)
    """
    arguments = dict(locals())
    numbers, options = checked_seeds(seeds), RunOptions.of(tolerance, expand, fold)
    case = Case(load_profile(workload), load_topology(topology), load_policy(sync))
    given = study_inputs(distribution, arguments | {"seeds": numbers})
    if workers == "auto" and not all(spec_of(each) for each in (workload, topology, sync)):
        workers = 1  # the user's own objects may count on staying in this process
    kept = run_series([case], numbers, _kept, options, "Seeds", workers, scheduler)
    runs, gpus, workgroups, showings, warnings, abouts = zip(*kept)
    work, machine = (by_difference([each])[0] for each in (case.work, case.machine))
    return Distribution(
        f"{work} on {machine} with {case.policy}",
        frame(list(runs)),
        frame(stacked(gpus)),
        frame(stacked(workgroups)),
        named_warnings(zip((f"seed {seed}" for seed in numbers), warnings)),
        list(showings),
        given | {"about": abouts[0]},
    )


def checked_seeds(seeds: int | Iterable[int]) -> list[int]:
    """The seeds as a list. Too many are refused before they take memory."""
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return list(range(units.whole(seeds, "seeds", 1, MOST_SEEDS)))
    given = list(itertools.islice(seeds, MOST_SEEDS + 1))
    if not given:
        raise InputError("seeds is an empty list")
    if len(given) > MOST_SEEDS:
        raise InputError(f"seeds must be at most {MOST_SEEDS:,}. A few hundred already give the p99")
    return [units.whole(seed, "seeds") for seed in given]


def _kept(result: Result) -> _SeedRun:
    run = result.run
    has_workgroups = (run.record.table("phases")["workgroup"] >= 0).any()  # if not, no GPU's rows need unfolding
    both = run.gpus, tables.workgroups(run.unfolded if has_workgroups else run.record, run.network)
    gpus, workgroups = ({"seed": np.full(len(table["gpu"]), run.seed), **table} for table in both)
    totals = {"seed": run.seed, **run.totals, **run.metrics}
    showing = Showing(run.makespan_s, run.metrics, mean_gpu_time(run))  # a critical path would take as long as the run
    return _SeedRun(totals, gpus, workgroups, showing, list(run.warnings), about_run(result))


def _summary(samples: DataFrame, keys: list[str], column: str) -> DataFrame:
    times = samples.groupby(keys, sort=False)[column]
    summary = {"median_s": times.median(), "p99_s": times.quantile(0.99), "spread_s": times.max() - times.min()}
    return frame(summary).reset_index()
