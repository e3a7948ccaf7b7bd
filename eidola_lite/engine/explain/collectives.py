"""Which terms a collective's time belongs to.

A pipelined collective has many chains that nearly tie, some of latencies and some of bytes, so no one chain
explains it. Its time is split instead as the savings are from half the latency and from twice the bandwidth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eidola_lite.collectives.plan import Plan, Planner
from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.engine.explain.link_use import LinkUse
from eidola_lite.units import NEVER

if TYPE_CHECKING:
    from eidola_lite.collectives.matching import MatchedCollective
    from eidola_lite.engine.phases.collective import Started


class Alone(NamedTuple):
    """A collective's time between its launch and its copy, if its ranks start together and no lanes share a link."""

    latency: float
    bandwidth: float


class CollectiveTerms:
    def __init__(self, planner: Planner | None, link_use: LinkUse | None = None) -> None:
        self._planner, self._link_use = planner, link_use
        self._alone: dict[Plan, Alone] = {}

    def pace_setter(self, started: Started, ranks: Sequence[int], finish: int) -> int:
        """The rank from whose start the finish of these ranks follows."""
        run = started.run
        if run.prepared.ends_together or min(run.starts) == run.last_start:
            return ranks[0] if run.starts[ranks[0]] == run.last_start else started.last_rank
        rank = _latest_cause(run.plan.timing, run.starts, ranks)
        return rank if run.starts[rank] <= finish else ranks[0]

    def blame(self, started: Started, since: int, until: int) -> dict[str, float]:
        """Weights for the time from the pace setter's start until the copy."""
        latency, bandwidth = self.alone(started.matched, started.run.plan)
        added = until - since - latency - bandwidth
        if added <= 2 * started.run.plan.layout.rounds:  # no more than rounding
            return {"bandwidth": bandwidth, "latency": latency}
        assert self._link_use
        by_others = added * self._link_use.share_of_others_with_collective(started, since, until, latency + bandwidth)
        return {"bandwidth": bandwidth + added - by_others, "contention": by_others, "latency": latency}

    def alone(self, matched: MatchedCollective, plan: Plan) -> Alone:
        if plan not in self._alone:
            time = plan.timing.time_alone() + plan.drain
            savings = self._by_planning_anew(matched, plan, time) or _by_scaling(plan, time)
            latency = time * savings.latency / (sum(savings) or 1)
            self._alone[plan] = Alone(latency, time - latency)
        return self._alone[plan]

    def _by_planning_anew(self, matched: MatchedCollective, plan: Plan, time: int) -> Alone | None:
        """A library chooses other chunks, or another algorithm, on a better machine."""
        call = matched.phases[0]
        if not (self._planner and call and plan.protocol and plan.is_exclusive) or call.splits is not None:
            return None
        gpus = matched.members.gpus
        root = 0 if call.root is None else gpus.index(call.root)
        half = self._planner.plan_at_twice_the_bandwidth(plan.kind, plan.size, gpus, call.algorithm, root)
        nearer = self._planner.plan_at_half_latency(plan.kind, plan.size, gpus, call.algorithm, root)
        if not (half.is_exclusive and nearer.is_exclusive):
            return None
        now = plan.launch + time
        less_latency = nearer.launch + nearer.timing.time_alone() + nearer.drain
        more_bandwidth = half.launch + half.timing.time_alone() + half.drain
        savings = Alone(max(now - less_latency, 0), max(now - more_bandwidth, 0))
        return savings if any(savings) else None


def _by_scaling(plan: Plan, time: int) -> Alone:
    """Twice the savings, which keeps to whole picoseconds. For a single chain they are its latencies and its bytes."""
    if plan.is_held_by_buffer:  # its pace is one buffer in a round trip, whatever the links could carry
        return Alone(time - plan.drain, plan.drain)
    timing, both = plan.timing, 2 * (time - plan.drain)
    if timing.rounds == 1:
        latency = int(timing.delay[np.argmax(timing.duration * timing.chunks + timing.delay)])
        return Alone(latency, time - latency)
    latency = both - replace(timing, duration=2 * timing.duration).time_alone()
    return Alone(latency, both - replace(timing, delay=2 * timing.delay).time_alone() + plan.drain)


def _latest_cause(timing: Timing, starts: list[int], ranks: Sequence[int]) -> int:
    """Every time is scaled up, and each start marked with its rank in the low digits. A finish keeps its cause's."""
    count, offsets = len(starts), np.array(starts) - min(starts)
    if (int(offsets.max()) + timing.time_alone()) * count >= NEVER:
        return int(np.argmax(offsets))
    scaled = replace(timing, duration=timing.duration * count, delay=timing.delay * count)
    finishes = Timetable(scaled, offsets * count + np.arange(count)[::-1]).finishes()
    return count - 1 - int(finishes[list(ranks)].max() % count)
