"""What makes one design better than another, and which designs cannot win."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eidola_lite.errors import InputError
from eidola_lite.studies.measures.metrics import Figures, Target, badness
from eidola_lite.studies.search.designs import Design

MAKESPAN, COST, MEMORY = "makespan", "cost", "peak_memory_bytes"
_FOLLOW_THE_TIME = ("tokens_per_s_per_gpu", "mfu", "total_s")
"""Among the layouts of one variant, the fastest is the best by these too."""


@dataclass(frozen=True)
class Objective:
    """The arguments `minimize` and `within`."""

    name: str
    """`makespan`, `cost` or a metric."""
    within: Target | None
    limits: tuple[Target, ...] = ()
    """Those of `within` that are on metrics."""

    @classmethod
    def of(cls, name: str, within: Any) -> Objective:
        """Read `within`: a share or a time, limits such as `token_s=50ms`, several of these, or a mapping of limits."""
        if isinstance(within, str):
            parts = [part.rpartition("=") for part in within.split(",")]
            pairs = [(metric.strip(), value) for metric, _, value in parts]
        else:
            pairs = list(within.items()) if isinstance(within, Mapping) else [("", within)] * (within is not None)
        times = [Target.of(value, "within") for metric, value in pairs if not metric]
        limits = tuple(_limit(str(metric), value) for metric, value in pairs if metric)
        if len(times) > 1:
            raise InputError("within takes one share or time, beside any limits on metrics such as token_s=50ms")
        return cls(name, times[0] if times else None, limits)

    def excess(self, metrics: Figures) -> float:
        """Add up the shares by which some metrics miss their limits. A queue that grows without end misses too."""
        known = [limit for limit in self.limits if limit.column in metrics]
        ratios = (badness(each.column, metrics[each.column]) / badness(each.column, each.amount) for each in known)
        return sum(max(ratio - 1, 0) for ratio in ratios) + (not metrics.get("keeps_up", True))

    def score(self, tried: Design) -> float:
        """Score a design that was simulated. Less is better."""
        if self.name in (MAKESPAN, COST):
            return tried.pace if self.name == MAKESPAN else tried.variant.cost
        return badness(self.name, tried.row.metrics[self.name]) if self.name in tried.row.metrics else math.inf

    def lateness(self, tried: Design, best_pace: float) -> float:
        """How far a simulated design misses `within`. One that keeps up gives 0."""
        excess = self.excess(tried.row.metrics)
        if self.within is None:
            return excess
        time_s = tried.pace if self.within.is_relative else tried.row.time_s
        return excess + max(time_s - self.within.limit(best_pace), 0)

    def ranked(self, tried: Sequence[Design]) -> list[Design]:
        """Put the best first. Those that don't keep up come last, the nearest of them first."""
        best = min(each.pace for each in tried)
        return sorted(
            tried, key=lambda each: (self.lateness(each, best), self.score(each), each.pace, each.variant.cost)
        )

    def are_level(self, best: Design, other: Design, error: float) -> bool:
        """Whether real hardware might put the two in the other order. A cost is counted, and so has no error."""
        if self.name == COST:
            return other.variant.cost == best.variant.cost and other.pace <= best.pace * (1 + error)
        return self.score(other) <= self.score(best) * (1 + error)

    def outlay(self, design: Design) -> float:
        """What is traded against time, and is known without a run: the cost, or the memory if that is minimized."""
        if self.name == MEMORY and design.candidate:
            return 0.0 if design.kin else design.candidate.peak_memory_bytes
        return design.variant.cost

    def rules_out(self, rival: Design, design: Design, margin: float = 0) -> bool:
        """Whether a design, even at its lower bound, would lose to a simulated rival, or win by under `margin`.

        For the makespan and the cost, what is left is the whole Pareto front, and not just the winner.
        """
        if design.candidate is None or self.excess(rival.row.metrics):
            return False
        within, is_no_faster = self.within, design.least_pace * (1 + margin) >= rival.pace
        if within and not within.is_relative and rival.row.time_s > within.amount:
            # A rival that misses the time limit says nothing of a design that may meet it.
            is_no_faster &= design.least_s >= within.amount and design.least_s * (1 + margin) >= rival.row.time_s
        if self.name in (MAKESPAN, COST, MEMORY):
            return is_no_faster and self.outlay(rival) <= self.outlay(design)
        if self.name in _FOLLOW_THE_TIME and is_no_faster and rival.variant is design.variant:
            return True
        if within and within.is_relative:
            return design.least_pace > within.limit(rival.pace)
        return within is not None and design.least_s > max(within.amount, rival.row.time_s)


def _limit(metric: str, value: Any) -> Target:
    column = f"{metric}_s" if metric.endswith(("token", "p99", "total")) else metric
    limit = Target.of(value, f"within: {column}", column)
    if limit.is_relative:
        raise InputError(f"within: the limit on {column} is a value, such as token_s=50ms, and not a share")
    return limit


def pareto_front(tried: Sequence[Design]) -> list[Design]:
    """List the designs that no other beats in both cost and time."""
    front: list[Design] = []
    for each in sorted(tried, key=lambda each: (each.variant.cost, each.pace)):
        if not front or each.pace < front[-1].pace:
            front.append(each)
    return front
