"""The GPUs whose phases a replay's record keeps. Each of the others is stood for by one that fared much the same."""

from __future__ import annotations

import numpy as np

from eidola_lite.engine.scale.colours import firsts, mix
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Clocks, Pass
from eidola_lite.engine.scale.replay.messages import Awaiting
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.results.columns import Columns
from eidola_lite.units import Floats, Ints

_MOST_ROWS = 250_000
"""Unless one GPU of each role, or those that stand out, already have more."""
_FINEST = 0.001
"""A gap of this share of the makespan tells GPUs apart. A class is at most five times as wide."""
_COARSEST = 0.004


def totals_of(clocks: Clocks) -> Columns:
    """Give each GPU's finish, and the sums of its time in compute phases, in waits, and in writes."""
    part, order = clocks.part, clocks.part.order
    waits = np.array([type(op) in (Meeting, Awaiting) for op in part.ops])[part.op_of]
    chosen = np.array([part.is_compute, waits, waits & (order.stream == order.main)], float)
    # Nearly every phase starts as the one before it ends, so the sums need no table of starts.
    held = np.array(sorted({*order.after, *order.at}), np.int64)
    weights = np.pad(chosen, ((0, 0), (0, 1)))
    for own, each in zip(weights, chosen):
        np.subtract.at(own, order.causes[0], each)
    gaps = clocks.starts(held, np.arange(len(part.gpus))) - clocks.ends[order.causes[0, held]]
    compute, wait, on_main = weights @ clocks.ends - chosen[:, held] @ gaps
    for op, rows in part.rows_of.items():
        if type(op) is Meeting:
            wait -= len(rows) * (op.launch + op.tail)[op.seats[part].group]
    return {
        **{"finish": clocks.ends[order.last_rows].max(axis=0), "compute": compute, "wait": wait, "on_main": on_main},
        **{"start": clocks.lateness, "writing": (clocks.left - clocks.began).sum(axis=0)},
    }


def stand_ins(played: Pass, totals: dict[ScorePart, Columns]) -> dict[ScorePart, Ints]:
    """For each column of each part, give the column that stands for it."""
    gap = _FINEST
    while True:
        found = {
            part: firsts(mix(*(_bands(each, gap * played.makespan + 1) for each in own.values())))
            for part, own in totals.items()
        }
        if gap >= _COARSEST or sum(len(np.unique(own)) * len(part.op_of) for part, own in found.items()) <= _MOST_ROWS:
            return found
        gap *= 2


def _bands(values: Floats, gap: float) -> Ints:
    """Number the values so that noise stays together, and whatever stands apart gets a number of its own."""
    rising = np.sort(values)
    lowest = rising[np.diff(rising, prepend=-np.inf) > gap]
    cluster = np.searchsorted(lowest, values, "right") - 1
    return cluster * 2**32 + ((values - lowest[cluster]) // (5 * gap)).astype(np.int64)
