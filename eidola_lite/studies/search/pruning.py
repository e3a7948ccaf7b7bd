"""Branch and bound: simulate the most promising design that is still open, and drop those that it rules out."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from eidola_lite.runtime.gc_pause import collector_paused, survivors_left_alone
from eidola_lite.studies.measures.margins import LEVEL
from eidola_lite.studies.measures.metrics import metric_named, own_ranking
from eidola_lite.studies.measures.row import OK
from eidola_lite.studies.runs.runner import Runner
from eidola_lite.studies.search.designs import Design, Designs, Variant
from eidola_lite.studies.search.objective import COST, MAKESPAN, Objective
from eidola_lite.workloads.transformer.layouts import STEP_ERROR

TRAFFIC_ERROR = 0.05
"""How far collectives are from measurements that no fit saw. docs/validation.md has the figures."""
MOST_GAP = 0.02
"""A long search leaves the layouts that could beat a simulated one by no more than this share."""
LONG_SEARCH = 250_000
"""A search is *long* once its runs' phases, each times the GPUs of its machine, add up to this."""
MOST_RUNS = 100
"""If the bounds miss what slows the runs, such as a straggler, a long search leaves a variant after so many."""
_TRAFFIC_KEYS = ("pipeline", "schedule", "expert", "sharding", "expert_overlap")
"""Layouts that agree in these contend alike, and so miss their bounds by about as much."""
_ANY_MARGIN = 1e9
_UNBOUNDED_AT_ONCE = 16
"""Designs without a bound all run, so each worker is handed this many and need not wait for the others."""


class _Open(NamedTuple):
    """An entry in the heap of open designs. Cheap ones come first, as only they rule out others on cost and time."""

    outlay: float
    pace: float
    """Its bound; or more, once a layout like it has missed its own."""
    number: int
    design: Design


class Pruning:
    """Where a search stands. A design is *open* until it is tried, fails, is ruled out or is found too large."""

    def __init__(self, objective: Objective, designs: Designs, runner: Runner, *, exhaustive: bool) -> None:
        self.objective, self._runner, self._exhaustive = objective, runner, exhaustive
        self.tried: list[Design] = []
        self.failures: list[str] = []
        self.too_large: list[Design] = []
        self.left_out = {"invalid": len(designs.invalid)}
        """How many designs were not simulated, by the reasons that docs/search.md lists."""
        self.left_out |= dict.fromkeys(["memory", "bound", "tie", "unlikely", "failed", "interrupted"], 0)
        self.gap = 0.0
        """The most, as a share, by which a design that was left might beat the one that it was left for."""
        self._effort, self._numbers = 0, count()
        self._runs: Counter[Variant] = Counter()
        self._open: list[_Open] = []
        self._add([design for design in designs.valid if design.variant not in designs.twins])
        self.left_out["twin"] = sum(design.count for design in designs.valid if design.variant in designs.twins)

    @property
    def error(self) -> float:
        """The share by which times of this kind of work have been found to miss real ones."""
        return STEP_ERROR if any(each.row.terms.get("compute", True) for each in self.tried) else TRAFFIC_ERROR

    def complete(self) -> None:
        """Go on until no design is open.

        Idle workers run ahead. A run whose design is ruled out meanwhile is not counted, so that the answer is the
        same with any number of them.
        """
        self._most_promising()  # which makes most of the designs and their bounds
        with survivors_left_alone():
            self._run_until_closed()

    def _run_until_closed(self) -> None:
        width = self._runner.workers.width
        while design := self._most_promising():
            if design.task not in self._runner.rows:
                ready = [entry for entry in self._open if entry.design.is_ready and entry.design.fits]
                ahead = [entry.design for entry in heapq.nsmallest(width * _UNBOUNDED_AT_ONCE, ready)]
                if design.candidate or not self.tried:
                    ahead = [each for each in ahead if not self._beaten_by(each)][:width]
                # The progress bar expects a run for each variant that is still open.
                variants = len({entry.design.variant for entry in self._open})
                self._runner.make([each.task for each in ahead], max(variants - len(ahead), 0))
            self._record(heapq.heappop(self._open).design)

    def salvage(self) -> None:
        """After Ctrl-C, count the runs that had ended."""
        designs, self._open = [entry.design for entry in sorted(self._open)], []
        ended = [design for design in designs if design.is_ready and design.task in self._runner.rows]
        self.left_out["interrupted"] = sum(design.count for design in designs) - len(ended)
        for design in ended:
            self._record(design)

    def _add(self, designs: list[Design]) -> None:
        for design in designs:
            entry = _Open(self.objective.outlay(design), design.least_pace, next(self._numbers), design)
            heapq.heappush(self._open, entry)

    @collector_paused()
    def _most_promising(self) -> Design | None:
        """Find the first open design that is worth a run. Its bound is tightened only while it is first."""
        while self._open:
            design = self._open[0].design
            if rival := self._beaten_by(design):
                heapq.heappop(self._open)
                gap = 0 if self.objective.rules_out(rival, design) else 1 - design.least_pace / rival.pace
                self.left_out["bound" if gap <= 0 else "tie" if gap <= LEVEL else "unlikely"] += design.count
                self.gap = max(self.gap, gap)
            elif not design.fits:
                self.too_large.append(heapq.heappop(self._open).design)
                self.left_out["memory"] += 1
            elif design.is_ready:
                if (expected := self._expected_pace(design)) <= self._open[0].pace:
                    return design
                heapq.heapreplace(self._open, self._open[0]._replace(pace=expected))
            else:
                refined = design.refined()  # first, so that it stays open if Ctrl-C comes meanwhile
                heapq.heappop(self._open)
                self._add(refined)
        return None

    def _expected_pace(self, design: Design) -> float:
        """Guess a design's pace from the runs of layouts like it. This sets only the order, in which good runs pay."""
        alike = (each for each in self.tried if each.least_s and _traffic_of(each) == _traffic_of(design))
        return design.least_pace * min((each.row.time_s / each.least_s for each in alike), default=1)

    def _beaten_by(self, design: Design) -> Design | None:
        """Find the fastest simulated design that makes this one not worth a run."""
        if len(self.tried) < 2:  # the answer needs a second design, to say by how much the best wins
            return None
        is_long = self._effort >= LONG_SEARCH and not self._exhaustive
        margin = 0.0
        if is_long and self._runs[design.variant]:  # each machine that might gain anything gets a row
            margin = MOST_GAP if self._runs[design.variant] < MOST_RUNS else _ANY_MARGIN
        rivals = (each for each in self.tried if self.objective.rules_out(each, design, margin))
        return min(rivals, key=lambda each: each.pace, default=None)

    def _record(self, design: Design) -> None:
        design.row = self._runner.rows[design.task]
        if design.row.status != OK:
            self.failures.append(str(design.row.reason))
            self.left_out["failed"] += 1
            return
        if not self.tried:  # only a run can tell which metrics there are
            name = metric_named(self.objective.name, design.row.metrics, also=(MAKESPAN, COST))
            name = (name == MAKESPAN and own_ranking(design.row.metrics)) or name
            limits = (replace(it, column=metric_named(it.column, design.row.metrics)) for it in self.objective.limits)
            self.objective = replace(self.objective, name=name, limits=tuple(limits))
        self.tried.append(design)
        self._runs[design.variant] += 1
        self._effort += design.row.phases * len(design.variant.machine.gpus)


def _traffic_of(design: Design) -> list[object]:
    return [design.variant, *(value for key, value in design.layout if key in _TRAFFIC_KEYS)]
