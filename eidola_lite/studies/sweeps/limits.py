"""The inverse question: how little bandwidth, or how much latency, keeps the makespan under a target?"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from eidola_lite import units
from eidola_lite.display.names import heading, is_time
from eidola_lite.errors import InputError
from eidola_lite.files.disk import PathLike
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike
from eidola_lite.studies.measures.amounts import are_token_counts, different_work
from eidola_lite.studies.measures.metrics import Target, badness, is_more_better, own_ranking, show_metric
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.outcomes.outcome import StudyOutcome
from eidola_lite.studies.runs.experiment import Experiment
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.runner import Runner, conduct
from eidola_lite.studies.space.repeating import study_inputs
from eidola_lite.studies.space.scales import Spacing
from eidola_lite.studies.space.space import Parameters
from eidola_lite.studies.sweeps.estimates import SampleMean
from eidola_lite.studies.sweeps.notes import unused_parameter
from eidola_lite.studies.sweeps.plan import SweepPlan
from eidola_lite.studies.sweeps.points import Point
from eidola_lite.studies.sweeps.survey import PointSurvey
from eidola_lite.studies.sweeps.sweeping import Maker


@remembers_inputs
def find_limit(
    workload: WorkloadLike | Maker,
    topology: TopologyLike | Maker | None = None,
    sync: PolicyLike | Maker = "spin",
    *,
    vary: Parameters,
    target: units.Quantity,
    metric: str | None = None,
    spacing: str = "geometric",
    points: int | None = None,
    alongside: WorkloadLike | Sequence[WorkloadLike] = (),
    repeats: int | None = None,
    seed: int = 0,
    tolerance: units.Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
    store: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> StudyOutcome:
    """Find the least or the most of a parameter that meets a target, to 2%.

    For random work, the worse end of the mean's interval must meet it.

    Args:
        workload: As for `sweep`.
        topology: As for `sweep`, but no list.
        sync: As for `sweep`, but no list.
        vary: The parameter, and the range to look in.
        target: The longest makespan, such as `"100us"`; or a share such as `"5%"` more than the shortest in the range.
        metric: One of the workload's metrics, which `target` is then about. For `mfu` and `bubble`, which are
            shares themselves, `"40%"` is their value.
        spacing: As for `sweep`.
        points: As for `sweep`.
        alongside: As for `sweep`.
        repeats: As for `sweep`.
        seed: As for `sweep`.
        tolerance: As for `sweep`.
        expand: As for `sweep`.
        fold: As for `sweep`.
        store: As for `sweep`.
        workers: As for `sweep`.
        scheduler: As for `sweep`.

    Returns:
        The limit's `value`, and the `points` that were tried.

    Example:
        >>> limit = find_limit("all_reduce:bytes=8MB", "switch:gpus=8,latency=1us", target="168us",
        ...                    vary={"topology.bandwidth": "25GB/s..400GB/s"})
        >>> print(limit.explain())
        The least topology.bandwidth that keeps the makespan within 168 us is 100 GB/s: it takes 168 us.
        At 98.92 GB/s it takes 169.5 us. At the limit bandwidth leads, with 83% of the time.
    """
    arguments = dict(locals())
    if metric is None:
        Target.of(target, "target")  # so that a wrong one is refused before any run
    plan = SweepPlan.of((workload, topology, sync), alongside, vary, Spacing.of(spacing, points), seed, repeats)
    if len(plan.space.axes) > 1 or plan.alternatives:
        raise InputError("a limit is found for one parameter, on one topology and with one policy")

    def study(runner: Runner) -> StudyOutcome:
        survey = PointSurvey(plan, runner, metric)
        [line] = survey.lines
        survey.visit((line, x) for x in survey.axis.scales)
        goal = _Goal(Target.of(target, "target", survey.metric or "makespan_s"), line.good)
        survey.narrow(lambda _: goal.is_met)
        document: dict[str, Any] = survey.inputs("limit", study_inputs(find_limit, arguments, plan.space)) | {
            "metric": survey.metric,
            "target": goal.limit,
            "target_s": goal.limit if is_time(goal.column) else None,
            **dict.fromkeys(["value", "bound", "makespan_s"]),
            "points": [
                survey.row(point.place, point.figures | {"meets": goal.is_met(point), "leader": _leader(point)})
                for point in line.in_order
            ],
            **_answer(survey, goal),
        }
        return StudyOutcome(
            document | {"warnings": document.get("warnings", []) + survey.run_warnings()}, runner.reused
        )

    experiment = Experiment(plan.space, RunOptions.of(tolerance, expand, fold))
    return conduct(experiment, study, "Sweeping", store, workers, scheduler)


def _leader(point: Point) -> str | None:
    return None if point.failure else point.leader


class _Goal:
    """A target, once the points have shown what a relative one comes to."""

    def __init__(self, target: Target, points: Sequence[Point]) -> None:
        self._target, self.column = target, target.column
        fitting = [point for point in points if point.metrics.get("fits", True)] or points
        self._best = self.value(min(fitting, key=self.badness)).mean if points else 0.0
        self.limit = target.limit(self._best)

    def value(self, point: Point) -> SampleMean:
        return point.estimate([(run.metrics | {"makespan_s": run.makespan_s})[self.column] for run in point.runs])

    def badness(self, point: Point) -> float:
        return badness(self.column, self.value(point).mean)

    def is_met(self, point: Point) -> bool | None:
        """Whether the worse end of the point's interval meets the target, and it fits. A failed point gives None."""
        if point.failure:
            return None
        if point.metrics.get("fits") is False:
            return False
        mean, error = self.value(point).mean, self.value(point).known_error or 0
        return mean - error >= self.limit if is_more_better(self.column) else mean + error <= self.limit

    def show(self, point: Point) -> str:
        mean, error = self.value(point).mean, self.value(point).known_error
        text = show_metric(self.column, mean) + (f" ± {error / mean:.1%}" if error else "")
        return text if point.metrics.get("fits", True) else f"{text}, but doesn't fit in memory"

    def __str__(self) -> str:
        """Word the target, as in 'keeps the makespan within 168 us'."""
        what, limit = f"keeps the {heading(self.column)}", show_metric(self.column, self.limit)
        if self._target.is_relative:
            best = show_metric(self.column, self._best)
            return f"{what} within {self._target.amount * 100:g}% of the range's best, {best},"
        return f"{what} at {limit} or more" if is_more_better(self.column) else f"{what} within {limit}"


def _answer(survey: PointSurvey, goal: _Goal) -> dict[str, Any]:
    """Find the limit among the points, or say why there is none."""
    axis, good, reaches = survey.axis, survey.good, "it takes" if is_time(goal.column) else "it gives"
    if not good:
        return {"explanation": "No point ran to its end."}
    if note := unused_parameter(axis, [good]):
        return {"explanation": f"{note} So there is no limit to find: at any value {reaches} {goal.show(good[0])}."}
    warnings = []
    if survey.metric is None and are_token_counts(amounts := [point.runs[0].work for point in good]):
        warnings.append(f"{different_work('The points', amounts)} Follow a metric, or fix the batch.")
    stretches = [(met, list(each)) for met, each in itertools.groupby(good, goal.is_met)]
    if len(stretches) == 1:
        which, extreme, pick = ("Every", "worst", max) if stretches[0][0] else ("No", "best", min)
        span, nearest = f"from {axis.show(good[0].x)} to {axis.show(good[-1].x)}", pick(good, key=goal.badness)
        aside = f"The {extreme} is {goal.show(nearest)}, at {axis.show(nearest.x)}."
        return {"warnings": warnings, "explanation": f"{which} {axis.name} {span} {str(goal).rstrip(',')}. {aside}"}
    # Where the target is met on and off, the safe limit is the one from which it is met to the range's end.
    index = len(stretches) - 1 if stretches[-1][0] else next(i for i, (met, _) in enumerate(stretches) if met)
    bound, point = ("least", stretches[index][1][0]) if index else ("most", stretches[0][1][-1])
    miss = stretches[index - 1][1][-1] if index else stretches[1][1][0]
    if len(stretches) > 2:
        spans = (f"from {axis.show(each[0].x)} to {axis.show(each[-1].x)}" for met, each in stretches if met)
        what = survey.metric or "The makespan"
        warnings.append(f"{what} doesn't move one way only. It meets the target {' and '.join(spans)}.")
    if not axis.is_narrow(*sorted([point.x, miss.x])):
        warnings.append(f"The search stopped short of 2%: the nearest value known to miss is {axis.show(miss.x)}.")
    if point.random and len(point.runs) == 1:
        warnings.append("The work is random, and this is the limit for one seed. Add repeats.")
    words = f"The {bound} {axis.name} that {goal} is {axis.show(point.x)}: {reaches} {goal.show(point)}."
    words += f"\nAt {axis.show(miss.x)} {reaches} {goal.show(miss)}."
    if point.leader != TIE and not own_ranking(point.metrics):
        term = point.runs[0].idle_cause if point.leader == "idle" else point.leader
        words += f" At the limit {term} leads, with {point.scores[point.leader] / point.total_s:.0%} of the time."
    found = {"value": axis.entry(point.x), "bound": bound, "makespan_s": point.makespan.mean}
    return found | {"warnings": warnings, "explanation": words}
