"""How long after one rank's start each rank of a collective can be done, however early all the others came."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from eidola_lite.collectives.plan import Plan
from eidola_lite.collectives.timetable import PER_LANE, Timetable, Timing
from eidola_lite.engine.collective.undisturbed import Undisturbed
from eidola_lite.units import Ints

_MOST_WRITES = 4_000_000
"""That many are worked out for one plan. Beyond it, neighbouring ranks are taken to start with the last of them."""
_LONG_AFTER = 2**56


def blocks_for(plans: list[Plan], solvers: list[Undisturbed]) -> int:
    """Say into how many blocks the ranks are put, each of which gets lags of its own."""
    ranks = plans[0].layout.ranks
    if all(solver.is_one_round for solver in solvers):
        return ranks
    if not all(solver.is_exclusive for solver in solvers):
        return 1
    return min(max(_MOST_WRITES // max(plan.timing.write_count for plan in plans), 1), ranks)


class Lags:
    """Finds a plan's lags, with a row for each block and a column for each rank. Many groups' plans have the same."""

    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], Ints] = {}

    def of(self, plan: Plan, solver: Undisturbed, block_of: Ints) -> Ints:
        if solver.is_one_round:
            return _of_one_round(plan.timing, solver)
        timing = plan.timing
        key = *plan.layout.schedule_key, timing.chunks, timing.duration.tobytes(), timing.delay.tobytes(), block_of[-1]
        if key not in self._found:
            self._found[key] = _by_timetable(timing, block_of)
        return self._found[key]


def _by_timetable(timing: Timing, block_of: Ints) -> Ints:
    """Solve a copy of the collective for each block, in which that block starts long after the others."""
    blocks, ranks, gates = np.arange(block_of[-1] + 1)[:, None], len(block_of), len(timing.gate_rank)
    lanes: dict[str, Any] = {name: np.concatenate([getattr(timing, name)] * len(blocks)) for name in PER_LANE}
    copies = replace(
        timing,
        **lanes,
        src_gate=(timing.src_gate + gates * blocks).ravel(),
        dst_gate=(timing.dst_gate + gates * blocks).ravel(),
        gate_rank=np.where(timing.gate_rank < 0, -1, timing.gate_rank + ranks * blocks).ravel(),
    )
    finishes = Timetable(copies, ((block_of == blocks) * _LONG_AFTER).ravel()).finishes()
    return finishes.reshape(-1, ranks) - _LONG_AFTER


def _of_one_round(timing: Timing, solver: Undisturbed) -> Ints:
    """In an all-to-all a rank sends all at once. So let the ranks take turns, and see when each write lands."""
    ranks, sender, receiver = timing.gate_rank.max() + 1, *timing.gate_rank[[timing.src_gate, timing.dst_gate]]
    starts = np.arange(ranks) * (int(np.bincount(sender, timing.alone).max()) + int(timing.delay.max()) + 1) * 2
    solution = solver.solve(tuple(starts.tolist()))
    assert solution and solution.lefts is not None
    lags, left = np.where(np.eye(ranks), 0, -_LONG_AFTER), solution.lefts - starts[sender]
    np.maximum.at(lags, (sender, receiver), left + timing.delay)
    np.maximum.at(lags, (sender, sender), left)
    return lags
