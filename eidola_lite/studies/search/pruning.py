"""Branch and bound: simulate the most promising design that is still open, and drop those that it rules out."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eidola_lite.studies.measures.metrics import metric_named, own_ranking
from eidola_lite.studies.measures.row import OK
from eidola_lite.studies.runs.runner import Runner
from eidola_lite.studies.search.designs import Design, Designs, Variant
from eidola_lite.studies.search.objective import COST, MAKESPAN, Objective
from eidola_lite.workloads.transformer.layouts import STEP_ERROR

TRAFFIC_ERROR = 0.05
"""How far collectives are from measurements that no fit saw. docs/validation.md has the figures."""
ENOUGH_PHASES = 80_000
"""A search that has played so many phases is *long*, and from then on leaves layouts that are not worth their run."""
ENOUGH_RUNS = 8
"""After so many runs of one variant, a long search leaves its layouts that can at best tie."""
MOST_RUNS = 16
"""After so many, it leaves all the others too."""
_ANY_MARGIN = 1e9
_TRAFFIC_KEYS = ("tensor", "pipeline", "expert", "sharding", "shard_group", "dispatch", "expert_overlap")
"""Layouts that agree in these contend alike, and so miss their bounds by about as much."""
_UNBOUNDED_AT_ONCE = 16
"""Designs without a bound all run, so each worker is handed this many and need not wait for the others."""


class _Open(NamedTuple):
    """An entry in the heap of open designs. Cheap ones come first, as only they rule out others on cost and time."""

    outlay: float
    least_pace: float
    number: int
    design: Design


class Pruning:
    """Where a search stands. A design that fits is *open* until it is tried, fails or is ruled out."""

    def __init__(self, objective: Objective, designs: Designs, runner: Runner, *, exhaustive: bool) -> None:
        self.objective, self._runner, self._exhaustive = objective, runner, exhaustive
        self.tried: list[Design] = []
        self.failures: list[str] = []
        self._open = sorted(
            _Open(objective.outlay(d), d.least_pace, n, d) for n, d in enumerate(designs.valid) if d.fits
        )
        self.left_out = {"invalid": len(designs.invalid), "memory": len(designs.valid) - len(self._open)}
        """How many designs were not simulated, by the reasons that docs/search.md lists."""
        self.left_out |= dict.fromkeys(["bound", "tie", "unlikely", "failed", "interrupted"], 0)
        self.gap = 0.0
        """The most, as a share, by which a tie or an unlikely design might beat the one that it was left for."""

    @property
    def error(self) -> float:
        """The share by which times of this kind of work have been found to miss real ones."""
        return STEP_ERROR if any(each.row.terms.get("compute", True) for each in self.tried) else TRAFFIC_ERROR

    def complete(self) -> None:
        """Go on until no design is open.

        Idle workers run ahead. A run whose design is ruled out meanwhile is not counted, so that the answer is the
        same with any number of them.
        """
        width = self._runner.workers.width
        while design := self._most_promising():
            if design.task not in self._runner.rows:
                ready = [entry for entry in self._open if entry.design.is_tight]
                ahead = [entry.design for entry in heapq.nsmallest(width * _UNBOUNDED_AT_ONCE, ready)]
                if design.candidate or not self.tried:
                    ahead = [each for each in ahead if not self._left_for(each)][:width]
                # The progress bar expects a few more runs for each variant that is still open.
                variants = len({entry.design.variant for entry in self._open})
                self._runner.make(
                    [each.task for each in ahead], min(len(self._open) - len(ahead), variants * ENOUGH_RUNS)
                )
            self._record(heapq.heappop(self._open).design)

    def salvage(self) -> None:
        """After Ctrl-C, count the runs that had ended."""
        ended = [entry.design for entry in sorted(self._open) if entry.design.task in self._runner.rows]
        self.left_out["interrupted"], self._open = len(self._open) - len(ended), []
        for design in ended:
            self._record(design)

    def _most_promising(self) -> Design | None:
        """Find the first open design that is worth a run. Its bound is tightened only once it is first."""
        while self._open:
            entry = self._open[0]
            design = entry.design
            if not design.is_tight:
                design.tighten()
                if any(self.objective.rules_out(rival, design) for rival in self.tried):
                    self._close_first("bound")
                else:
                    heapq.heapreplace(self._open, entry._replace(least_pace=design.least_pace))
            elif rival := self._left_for(design):
                self.gap = max(self.gap, 1 - design.least_pace / rival.pace)
                self._leave(design, rival)
            else:
                return design
        return None

    def _runs_of(self, variant: Variant) -> Sequence[Design]:
        return [each for each in self.tried if each.variant is variant]

    def _left_for(self, design: Design) -> Design | None:
        """In a long search, find a simulated design that this one is not likely to beat by enough to be worth a run."""
        if self._exhaustive or not design.layout or sum(each.row.phases for each in self.tried) < ENOUGH_PHASES:
            return None
        runs = self._runs_of(design.variant)
        kin = [each for each in runs if each.least_s and _traffic_of(each) == _traffic_of(design)]
        margin = min((each.row.time_s / each.least_s - 1 for each in kin), default=0.0)
        if len(runs) >= ENOUGH_RUNS:
            margin = _ANY_MARGIN if len(runs) >= MOST_RUNS else max(margin, self.error)
        rivals = [each for each in self.tried if self.objective.rules_out(each, design, margin)]
        return min(rivals, key=lambda each: each.pace, default=None)

    def _leave(self, design: Design, rival: Design) -> None:
        """Close the first open design; and the rest of its variant with it, where the reason holds for them too."""
        runs = len(self._runs_of(design.variant))
        if runs >= ENOUGH_RUNS and self.objective.rules_out(rival, design, self.error):
            self._close_all("tie", rival, self.error, design.variant)
        elif runs >= MOST_RUNS:
            self._close_all("unlikely", rival, _ANY_MARGIN, design.variant)
        else:
            self._close_first("unlikely")

    def _close_first(self, reason: str) -> None:
        heapq.heappop(self._open)
        self.left_out[reason] += 1

    def _close_all(self, reason: str, rival: Design, margin: float = 0, only: Variant | None = None) -> None:
        """Close the designs that a rival rules out, or `only` those of one variant."""
        before, rules_out = len(self._open), self.objective.rules_out
        self._open = [
            e for e in self._open if only not in (None, e.design.variant) or not rules_out(rival, e.design, margin)
        ]
        heapq.heapify(self._open)
        self.left_out[reason] += before - len(self._open)

    def _record(self, design: Design) -> None:
        design.row = self._runner.rows[design.task]
        if design.row.status != OK:
            self.failures.append(str(design.row.reason))
            self.left_out["failed"] += 1
            return
        if not self.tried:  # only a run can tell which metrics there are
            name = metric_named(self.objective.name, design.row.metrics, also=(MAKESPAN, COST))
            name = (name == MAKESPAN and own_ranking(design.row.metrics)) or name
            self.objective = replace(self.objective, name=name)
        self.tried.append(design)
        if design.candidate:
            self._close_all("bound", design)


def _traffic_of(design: Design) -> list[object]:
    return [value for key, value in design.layout if key in _TRAFFIC_KEYS]
