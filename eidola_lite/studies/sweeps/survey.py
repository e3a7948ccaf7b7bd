"""The points of a sweep or a limit, as they are added and as the borders between them are narrowed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from eidola_lite.display.summary import StudyInputs
from eidola_lite.errors import counted
from eidola_lite.studies.measures.metrics import metric_named, own_ranking
from eidola_lite.studies.measures.row import OK, RunRow
from eidola_lite.studies.measures.terms import checked_times
from eidola_lite.studies.runs.runner import Runner
from eidola_lite.studies.space.changes import AS_GIVEN
from eidola_lite.studies.space.space import Task
from eidola_lite.studies.sweeps.plan import SweepPlan
from eidola_lite.studies.sweeps.points import Line, Point
from eidola_lite.version import VERSION

Formula = Callable[..., Mapping[str, float]]
_MOST_ROUNDS = 30


class PointSurvey:
    """A plan's lines, as they fill with points. What is run next never depends on the order in which runs end."""

    def __init__(self, plan: SweepPlan, runner: Runner, metric: str | None, formula: Formula | None = None) -> None:
        self.plan, self.space, self.runner, self._formula = plan, plan.space, runner, formula
        self.axis, *second = plan.space.axes
        places = [(x,) for x in second[0].scales] if second else [()]
        self.lines = [Line(condition, across) for condition in plan.groups for across in places]
        self.own_lines = self.lines[: len(places)]
        """The lines under no other condition: one, or for a map one for each value of the second parameter."""
        self.metric = None if metric is None else self._known_metric(metric)
        """The metric to follow: the user's, or the one that ranks this kind of work in place of its makespan."""

    def _known_metric(self, given: str) -> str:
        """Only a run can tell which metrics there are. One is made before the others are paid for."""
        for x in self.axis.scales:
            self.runner.make([task := Task(0, (x, *self.lines[0].across), self.plan.seeds[0])])
            if self.runner.rows[task].status == OK:
                return metric_named(given, self.runner.rows[task].metrics)
        return given

    @property
    def good(self) -> list[Point]:
        """The points of all lines whose runs all ended."""
        return [point for line in self.lines for point in line.good]

    def visit(self, places: Iterable[tuple[Line, float]]) -> None:
        """Add a point at each place."""
        new = [(line, x) for line, x in places if x not in line.points]
        if self.plan.repeats_only_noise:
            self._run(new, self.plan.seeds[:1])
            new = [(line, x) for line, x in new if line.points[x].random]
        self._run(new, self.plan.seeds)

    def narrow(self, state_on: Callable[[Line], Callable[[Point], object]]) -> None:
        """Bisect between neighbours whose states differ, on all lines at once. A failed point ends the search there."""
        for _ in range(_MOST_ROUNDS):
            middles = []
            for line in self.lines:
                points, state = line.in_order, state_on(line)
                for low, high in zip(points, points[1:]):
                    if not (
                        low.failure or high.failure or self.axis.is_narrow(low.x, high.x) or state(low) == state(high)
                    ):
                        middles.append((line, self.axis.between(low.x, high.x)))
            if not middles:
                return
            self.visit(middles)

    def _run(self, places: list[tuple[Line, float]], seeds: range) -> None:
        tasks = [
            [[Task(setup, (x, *line.across), seed) for seed in seeds] for setup in self.plan.groups[line.condition]]
            for line, x in places
        ]
        self.runner.make(task for by_setup in tasks for by_seed in by_setup for task in by_seed)
        if ended := [row.metrics for row in self.runner.rows.values() if row.status == OK]:
            self.metric = self.metric or own_ranking(*ended)
        for (line, x), by_setup in zip(places, tasks):
            place = x, *line.across
            runs, *others = ([self.runner.rows[task] for task in by_seed] for by_seed in by_setup)
            formula = {} if others else runs[0].formula
            if self._formula:
                formula = checked_times(self._formula(*self.space.values(place).values()))
            line.points[x] = Point(place, runs, dict(zip(self.plan.alternatives, others)), formula, self.metric)

    def inputs(self, kind: str, given: StudyInputs) -> dict[str, Any]:
        """Begin a document of this kind with what varied, and all that stayed fixed."""
        plan, experiment, names = self.plan, self.runner.experiment, [axis.name for axis in self.space.axes]
        fixed, *others = (self.space.setups[number].record(names) for number in plan.groups[AS_GIVEN])
        changes = [{key: value for key, value in each.items() if fixed.get(key, ...) != value} for each in others]
        fixed |= {"seed": plan.seeds[0], "warmup": experiment.warmup, "tolerance": experiment.options.tolerance or 0.0}
        fixed |= {"expand": experiment.options.expand, "version": VERSION}
        fixed |= {"alternatives": dict(zip(plan.alternatives, changes))} if changes else {}
        good = [point for line in self.own_lines for point in line.good if point.runs[0].about]
        if len({point.runs[0].about[0] for point in good}) > 1:
            fixed.pop("topology.gpus", None)
        ends = {self.space.name_of(point.place): point.runs[0].about for point in good[:1] + good[-1:]}
        about = [f"At {name}: {' '.join(lines)}" for name, lines in ends.items()]
        about = good[0].runs[0].about if len(set(map(tuple, ends.values()))) == 1 else about
        parameters = [axis.to_dict() for axis in self.space.axes]
        return {
            "format": f"eidola-{kind}/1",
            "subject": self.space.subject([self.space.setups[number] for number in plan.groups[AS_GIVEN]]),
            "inputs": given | {"about": about},
            "parameters": parameters,
            "fixed": fixed,
        }

    def row(self, place: tuple[float, ...], figures: dict[str, Any]) -> dict[str, Any]:
        """Put a place in front of some figures. A parameter that has a metric's name keeps its column."""
        entries = self.space.entries(place)
        return entries | figures | entries

    def run_warnings(self) -> list[str]:
        """Warn of the runs themselves, whatever question they answer."""
        found, asked = [], [(line, line.points[x]) for line in self.lines for x in self.axis.scales]
        if failed := [(line, point, point.failure[1]) for line, point in asked if point.failure]:
            line, point, reason = failed[0]
            place = self.space.name_of(point.place)
            under = "" if line in self.own_lines else f" under {line.condition}"
            found.append(
                f"{len(failed):,} of {counted(len(asked), 'point')} failed. The first, at {place}{under}: {reason}"
            )
        found += self.runner.warnings(run for line, point in asked for run in self._named_runs(line, point))
        if len({row.tolerance for row in self.runner.rows.values() if row.is_own and row.links}) > 1:
            found.append("The function's own runs differ in tolerance. Give one to its call of simulate.")
        return found

    def _named_runs(self, line: Line, point: Point) -> Iterator[tuple[str, RunRow]]:
        where = self.space.name_of(point.place) + ("" if line in self.own_lines else f" under {line.condition}")
        for name, runs in (point.alternatives or {"": point.runs}).items():
            yield from ((f"{name} at {where}" if name else where, run) for run in runs)
