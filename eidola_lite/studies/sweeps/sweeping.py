"""`sweep` and `regime_map`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, quoted
from eidola_lite.files.disk import PathLike, as_path
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.profiles.metrics import FIRST_TOKEN_CAUSES
from eidola_lite.results.record import TERMS
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike
from eidola_lite.studies.measures.terms import Terms, TermsLike
from eidola_lite.studies.outcomes.outcome import StudyOutcome
from eidola_lite.studies.runs.experiment import Experiment
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.runner import Runner, conduct
from eidola_lite.studies.runs.store import SWEEP_FILE
from eidola_lite.studies.space.changes import NamedChanges
from eidola_lite.studies.space.repeating import study_inputs
from eidola_lite.studies.space.scales import Spacing
from eidola_lite.studies.space.space import Parameters, typed_values
from eidola_lite.studies.sweeps.crossovers import formula_knows, formula_lead, lead_changes
from eidola_lite.studies.sweeps.document import candidates, sweep_document
from eidola_lite.studies.sweeps.plan import SweepPlan
from eidola_lite.studies.sweeps.points import Line, Point
from eidola_lite.studies.sweeps.survey import Formula, PointSurvey
from eidola_lite.studies.sweeps.verdict import Prediction

Maker = Callable[..., Any]


@remembers_inputs
def sweep(
    workload: WorkloadLike | Maker,
    topology: TopologyLike | Maker | Sequence[TopologyLike] | None = None,
    sync: PolicyLike | Maker | Sequence[PolicyLike] = "spin",
    *,
    vary: Parameters,
    predict: str | Iterable[str] | None = None,
    within: str | Sequence[Any] | None = None,
    overshoot: units.Quantity = 4,
    spacing: str = "geometric",
    points: int | None = None,
    terms: TermsLike | None = None,
    formula: Formula | None = None,
    metric: str | None = None,
    alternatives: NamedChanges | None = None,
    conditions: NamedChanges | None = None,
    alongside: WorkloadLike | Sequence[WorkloadLike] = (),
    repeats: int | None = None,
    seed: int = 0,
    warmup: int | None = None,
    tolerance: units.Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
    store: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> StudyOutcome:
    """Vary a parameter, find where the leading term changes, and judge a prediction. See docs/sweeps.md.

    Args:
        workload: As for `simulate`, or a function whose arguments can be varied by name.
        topology: Likewise. A list competes, as alternatives do.
        sync: Likewise.
        vary: A parameter with its range or list: `"workload.bytes=1KiB..1GiB"` or `{"topology.gpus": [2, 4]}`.
        predict: The term or alternative that should lead somewhere `within` the range, or a ranking.
        within: The range that the decision is about. It gives the scales, if `vary` has none.
        overshoot: With no scales in `vary`, go on to this many times the top of `within`.
        spacing: Of a range: `geometric` or `linear`.
        points: In a range. By default geometric scales double, and linear ones are 11.
        terms: Your own candidates: sums such as `fabric=latency+bandwidth`, or a function of the result.
        formula: A function from the scale to your own analytical terms.
        metric: One of the workload's metrics to follow. Alternatives then compete on it.
        alternatives: Named changes that compete in place of terms.
        conditions: Changes under which the whole sweep is repeated.
        alongside: Other jobs at the same time, which no parameter changes.
        repeats: Seeds for each point. By default 5 for random work, and otherwise 1.
        seed: The first of those seeds.
        warmup: Iterations of a repeated workload to leave out of the terms. By default the first.
        tolerance: As for `simulate`. If one run falls back on 1%, all use it.
        expand: As for `simulate`.
        fold: As for `simulate`.
        store: A folder that keeps each run, and from which a sweep resumes.
        workers: The processes to run in; by default one for each core. 1 is this one.
        scheduler: The address or the client of a Dask cluster to run on.

    Returns:
        The `points`, the `crossovers` and the `verdict`, with `explain` and `plot`.

    Example:
        >>> ring = sweep("all_reduce", "switch:gpus=8,bandwidth=100GB/s,latency=1us", vary="workload.bytes",
        ...              predict="bandwidth", within="1MiB..64MiB")
        >>> print(ring.explain())
        latency leads up to 1.6 MB (the formula says 1.6 MB), and then bandwidth.
        The largest shares of the time: latency 60% at 1 MiB, bandwidth 99% at 256 MiB.
        Growth exponents: latency 0.00, bandwidth 1.00.
        Verdict: confirmed. bandwidth leads from 1.6 MB to 64 MiB, and still does at the top.
    """
    arguments = dict(locals())
    if predict is not None and within is None:
        raise InputError("predict needs within, the range that the decision is about, as in 1MiB..64MiB")
    if formula is not None and not callable(formula):
        raise InputError(f"formula is a function from the scale to its terms, not {quoted(formula)}")
    parts, layout = (workload, topology, sync), Spacing.of(spacing, points, within, overshoot)
    plan = SweepPlan.of(parts, alongside, vary, layout, seed, repeats, alternatives, conditions)
    space, rivals = plan.space, Terms.of(terms)
    if len(space.axes) > 1 and (within is not None or conditions is not None):
        raise InputError("a verdict and its conditions are about one parameter. Two give a map, which takes neither")
    left_out = None if warmup is None else units.whole(warmup, "warmup")
    experiment = Experiment(space, RunOptions.of(tolerance, expand, fold), rivals, left_out)
    named = [setup for setup in space.setups if "workload" not in setup.functions]
    for setup in named if left_out else ():  # a warm-up that is longer than the work is refused before any run
        experiment.warm_up(setup.work(space.values(tuple(axis.scales[-1] for axis in space.axes))))
    # Only a run can tell the terms of a user's function. Otherwise a misspelt prediction is refused here.
    is_serving = any("llm_serving" in str(setup.workload) for setup in named)
    offered = FIRST_TOKEN_CAUSES if is_serving else TERMS
    known = rivals.names(offered) if named == space.setups and not rivals.function else list(rivals.recipes or ())
    guess = list(predict) if isinstance(predict, Iterator) else predict
    _prediction(guess, plan, list(plan.alternatives) or known)

    def study(runner: Runner) -> StudyOutcome:
        survey = PointSurvey(plan, runner, metric, formula)
        given = study_inputs(sweep, arguments, space)
        return StudyOutcome(sweep_document(survey, _explore(survey, guess), given), runner.reused)

    outcome = conduct(experiment, study, "Sweeping", store, workers, scheduler)
    if store is not None:
        outcome.save(as_path(store) / SWEEP_FILE)
    return outcome


def regime_map(
    workload: WorkloadLike | Maker,
    topology: TopologyLike | Maker | Sequence[TopologyLike] | None = None,
    sync: PolicyLike | Maker | Sequence[PolicyLike] = "spin",
    *,
    vary: Parameters,
    **options: Any,
) -> StudyOutcome:
    """A sweep over two parameters: the leading term at each pair of values, or the best of several policies.

    Args:
        workload: As for `sweep`.
        topology: As for `sweep`.
        sync: As for `sweep`.
        vary: Two parameters, each with its range or list. The borders are narrowed along the first.
        options: The other arguments of `sweep`.

    Returns:
        A sweep, whose `plot` is the map.

    Example:
        >>> links = {"topology.bandwidth": ["25GB/s", "800GB/s"], "topology.latency": ["1us"]}
        >>> regime_map("all_reduce:bytes=4MB", "switch", vary=links, workers=1).points.leader.tolist()
        ['bandwidth', 'latency']
    """
    scales = typed_values(vary)
    if len(scales) != 2:
        raise InputError("a regime map varies two parameters, such as topology.bandwidth and topology.latency")
    return sweep(workload, topology, sync, vary=scales, **options)


def _prediction(predict: str | Iterable[str] | None, plan: SweepPlan, names: list[str]) -> Prediction | None:
    if predict is None or not names:
        return None
    return Prediction.of(predict, names, "alternative" if plan.alternatives else "term")


def _explore(survey: PointSurvey, predict: str | Iterable[str] | None) -> Prediction | None:
    """Run the points that were asked for, and then those that narrow each crossover. It returns the prediction."""
    plan, scales = survey.plan, survey.axis.scales
    if predict is not None:  # one point tells the names of the terms, before the others are paid for
        survey.visit([(survey.lines[0], scales[0])])
        _prediction(predict, plan, candidates(survey))
    ends = [x for x in plan.within or () if scales[0] < x < scales[-1]]
    survey.visit((line, x) for line in survey.lines for x in (*scales, *ends))
    prediction = (
        None if predict is None else _prediction(predict, plan, candidates(survey)) or Prediction((str(predict),))
    )
    ranking = prediction if prediction and len(prediction.names) > 1 else None

    def state_on(line: Line) -> Callable[[Point], object]:
        """A border lies where the leader changes, or a ranking's truth, or the formula's order of two leaders."""
        good = line.good
        trades = {(low.leader, high.leader) for low, high in lead_changes(good)}
        pairs = [pair for pair in trades if formula_knows(good, *pair)]
        return lambda p: (p.leader, ranking and ranking.margin(p) > 0, [formula_lead(p, *pair) > 0 for pair in pairs])

    survey.narrow(state_on)
    return prediction
