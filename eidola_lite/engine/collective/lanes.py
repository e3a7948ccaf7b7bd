"""A schedule's lanes as they are played on the links: of those that must behave alike, one stands for all.

In a folded run, the lanes of a ring often differ in nothing that is played. Two lanes are alike if they put the same
load on the same links, and join gates that are alike; two gates, if they start together and have alike lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from eidola_lite.collectives.timetable import PER_LANE, Timing
from eidola_lite.engine.links import Pipe
from eidola_lite.engine.scale.colours import Colours, mix
from eidola_lite.units import Floats, Ints

_MOST_REFINEMENTS = 600
"""Each tells gates apart that are one more lane away from a difference."""


class PlayedLanes:
    """`timing` has the lanes and gates that are played. A gate's rank is the lowest of those that enter with it."""

    def __init__(
        self, full: Timing, loads: Colours, leader_of_rank: Ints, sizes: Floats, pipe_of: Callable[[int, int], Pipe]
    ) -> None:
        """`loads` tell lanes apart by their links. `pipe_of` takes a lane and how many it stands for."""
        leaders = np.append(leader_of_rank, -1)[full.gate_rank]
        lane_colours, gate_colours = refined(full, loads, leaders)
        lanes, self.lane_of = _first_of_each(lane_colours)
        self.firsts = lanes
        """For each played lane, the first that it stands for."""
        gates, self.gate_of = _first_of_each(gate_colours)
        self.timing = replace(
            full,
            **{name: getattr(full, name)[lanes] for name in PER_LANE},
            src_gate=self.gate_of[full.src_gate[lanes]],
            dst_gate=self.gate_of[full.dst_gate[lanes]],
            gate_rank=leaders[gates],
            shares=None,
        )
        self.sizes: list[float] = sizes[lanes].tolist()
        """The size of one write of each lane, in its pipe's bytes."""
        counts = np.bincount(self.lane_of).tolist()
        known: dict[tuple[int, int], Pipe] = {}
        self.pipes: list[Pipe | None] = []
        for lane, load, count, size in zip(lanes.tolist(), loads[lanes].tolist(), counts, self.sizes):
            if size and (load, count) not in known:
                known[load, count] = pipe_of(lane, count)
            self.pipes.append(known.get((load, count)))


def refined(timing: Timing, loads: Colours | Ints, leaders: Ints) -> tuple[Colours | Ints, Colours | Ints]:
    """Colour lanes and gates by their neighbours' colours, until no more are told apart."""
    own = mix(loads, timing.first, timing.steps, timing.duration, timing.delay)
    gates, count = mix(leaders), 0
    for _ in range(_MOST_REFINEMENTS):
        lanes = mix(own, gates[timing.src_gate], gates[timing.dst_gate])
        count, before = len(np.unique(lanes)), count
        if count > len(lanes) / 2:
            break
        sent, received = np.zeros_like(gates), np.zeros_like(gates)
        np.add.at(sent, timing.src_gate, lanes)
        np.add.at(received, timing.dst_gate, lanes)
        gates = mix(gates, sent, received)
        if count == before:
            return lanes, gates
    return np.arange(len(own)), np.arange(len(gates))


def _first_of_each(values: np.ndarray) -> tuple[Ints, Ints]:
    """The first place of each distinct value, in order, and for each place the number of its value."""
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[numbers]
