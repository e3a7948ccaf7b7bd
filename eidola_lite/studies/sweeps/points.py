"""A point sums up the runs at one scale, and a line holds the points along the first parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from eidola_lite.studies.measures.amounts import are_token_counts
from eidola_lite.studies.measures.margins import LEVEL, Showing
from eidola_lite.studies.measures.metrics import badness
from eidola_lite.studies.measures.row import OK, RunRow
from eidola_lite.studies.measures.terms import TIE, Times
from eidola_lite.studies.space.space import Place
from eidola_lite.studies.sweeps.estimates import SampleMean


@dataclass(frozen=True)
class Point:
    """The runs at one place. The *candidates* for the lead are the alternatives, or else the terms of `runs`."""

    place: Place
    runs: list[RunRow]
    """A run without any alternative for each seed."""
    alternatives: dict[str, list[RunRow]]
    formula: Times
    metric: str | None = None
    """What the alternatives compete on, if not on time."""

    @property
    def x(self) -> float:
        return self.place[0]

    @property
    def first_runs(self) -> list[RunRow]:
        """The first seed's run as given, and that of each alternative."""
        return [runs[0] for runs in (self.runs, *self.alternatives.values())]

    @property
    def figures(self) -> dict[str, Any]:
        """The columns that the points of sweeps and limits share: the status, the makespan and the metrics."""
        status, reason = self.failure or (OK, None)
        ending = {"status": status, "reason": reason, "repeats": len(self.runs)}
        times = {"makespan_s": self.makespan.mean, "makespan_ci_s": self.makespan.known_error}
        return {**ending, **dict.fromkeys(times)} if self.failure else {**ending, **times, **self.metrics}

    @cached_property
    def failure(self) -> tuple[str, str] | None:
        """The status and the reason of the first run that went wrong."""
        for name, runs in (*self.alternatives.items(), ("", self.runs)):
            for run in (run for run in runs if run.status != OK):
                return run.status, f"{name}: {run.reason}" if name else str(run.reason)
        return None

    @cached_property
    def random(self) -> bool:
        return any(run.random for run in self.first_runs)

    @cached_property
    def times(self) -> dict[str, list[float]]:
        """What each candidate takes, for each seed."""
        if self.alternatives:
            return {name: list(map(self._comparable_s, runs, self.runs)) for name, runs in self.alternatives.items()}
        names = dict.fromkeys(name for run in self.runs for name in run.terms)
        return {name: [run.terms.get(name, 0.0) for run in self.runs] for name in names}

    def _comparable_s(self, run: RunRow, as_given: RunRow) -> float:
        """Scale an alternative's time to the same number of tokens, or in proportion to the metric that is followed."""
        if self.metric in run.metrics.keys() & as_given.metrics.keys():
            name = str(self.metric)
            if 0 < (usual := badness(name, as_given.metrics[name])) < math.inf:
                return as_given.time_s * badness(name, run.metrics[name]) / usual
        if are_token_counts([run.work, as_given.work]):
            return run.time_s * as_given.work["tokens"] / run.work["tokens"]
        return run.time_s

    @cached_property
    def metrics(self) -> dict[str, float | bool]:
        return self._mean_metrics([run.metrics for run in self.runs])

    def _mean_metrics(self, seeds: Sequence[dict[str, float | bool]]) -> dict[str, float | bool]:
        """Each metric's mean over the seeds. What is true or false must be true for all."""
        means: dict[str, float | bool] = {}
        for name, first in seeds[0].items():
            samples = [metrics.get(name, first) for metrics in seeds]
            means[name] = all(samples) if isinstance(first, bool) else self.estimate(samples).mean
        return means

    @cached_property
    def showings(self) -> dict[str, Showing]:
        """How each alternative did, on average over the seeds."""
        found = {}
        for name, runs in self.alternatives.items():
            times, metrics, terms = zip(*(run.showing for run in runs))
            found[name] = Showing(self.estimate(times).mean, self._mean_metrics(metrics), self._mean_metrics(terms))
        return found

    @cached_property
    def too_large(self) -> list[str]:
        """The alternatives that don't fit in memory where another does. They cannot lead."""
        names = [name for name, showing in self.showings.items() if not showing.fits]
        return names if len(names) < len(self.alternatives) else []

    def estimate(self, samples: Sequence[float]) -> SampleMean:
        return SampleMean.of(samples, self.random)

    @cached_property
    def makespan(self) -> SampleMean:
        return self.estimate([run.makespan_s for run in self.runs])

    def time(self, name: str) -> SampleMean:
        return self.estimate(self._samples(name))

    def _samples(self, name: str) -> list[float]:
        return self.times.get(name) or [0.0] * len(self.runs)

    @cached_property
    def total_s(self) -> float:
        """What a score is a share of: the sum of the terms, or the time without any alternative."""
        if self.alternatives:
            return self.estimate([run.time_s for run in self.runs]).mean
        return math.fsum(self.scores.values())

    @cached_property
    def scores(self) -> Times:
        """A term's score is its time, and an alternative's is the time that it saves. The highest score leads."""
        means = {name: self.time(name).mean for name in self.times}
        return {name: self.total_s - mean for name, mean in means.items()} if self.alternatives else means

    def lead(self, name: str, other: str) -> SampleMean:
        """How far one is ahead of the other. Both saw the same noise, so they are compared seed by seed."""
        if forfeit := (other in self.too_large) - (name in self.too_large):
            return SampleMean(forfeit * self.total_s, 0.0, len(self.runs))
        sign = -1 if self.alternatives else 1
        return self.estimate([sign * (a - b) for a, b in zip(self._samples(name), self._samples(other))])

    @cached_property
    def ranking(self) -> list[str]:
        return sorted(self.scores, key=lambda name: (name in self.too_large, -self.scores[name]))

    @cached_property
    def leaders(self) -> list[str]:
        """The first of the ranking, and those that tie with it."""
        first, level = self.ranking[0], 0.0
        if self.alternatives:
            level = max(LEVEL, *(run.tolerance for run in self.first_runs)) * self.time(first).mean
        return [name for name in self.times if self.lead(first, name).mean <= level]

    @property
    def leader(self) -> str:
        return TIE if len(self.leaders) > 1 else self.ranking[0]


@dataclass(eq=False)
class Line:
    """The points along the first parameter, under one condition."""

    condition: str
    across: tuple[float, ...]
    """The place on the second axis, in a map."""
    points: dict[float, Point] = field(default_factory=dict)

    @property
    def in_order(self) -> list[Point]:
        return [self.points[x] for x in sorted(self.points)]

    @property
    def good(self) -> list[Point]:
        return [point for point in self.in_order if not point.failure]
