"""A role as it is replayed, and the time of its phases that involve no other GPU."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.engine.pairs import places_of
from eidola_lite.engine.phases.kernel import launch_cost
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.order import Order
from eidola_lite.profiles import Compute, Idle, Launch, Phase
from eidola_lite.profiles.noise import NoisyRoles
from eidola_lite.profiles.roles import Role
from eidola_lite.results.columns import rows_by_value
from eidola_lite.sync.queue import PollQueue
from eidola_lite.topology.network import Network
from eidola_lite.topology.nodes import number_among_equals
from eidola_lite.units import PS, Floats, Ints, picoseconds


@dataclass(frozen=True, eq=False)
class OwnWork:
    """After its `floor`, a phase takes `time` with the GPU to itself. Noise scales that. All are picoseconds."""

    floor: int
    time: int = 0
    compute: float = 0
    memory: float = 0
    """For so long it needs all the compute units, and all the memory."""


class Draws(NamedTuple):
    """The noise of one part's GPUs."""

    lateness: Floats
    factors: NDArray[np.floating] | None
    """What the time of each compute phase is multiplied by."""

    @classmethod
    def of(cls, part: ScorePart, noisy: NoisyRoles | None) -> Draws:
        shape, gpus = (int(part.is_compute.sum()), len(part.gpus)), part.role.gpus
        if noisy is None:
            return cls(np.zeros(len(gpus)), None)
        lateness = np.rint(noisy.lateness[part.gpus] * PS)
        if noisy.noise.jitter:
            return cls(lateness, np.array([noisy.factors(gpu, shape[0]) for gpu in gpus], np.float32).T.copy())
        return cls(lateness, np.broadcast_to([noisy.noise.stragglers.get(gpu, 1.0) for gpu in gpus], shape))

    @property
    def are_steady(self) -> bool:
        """Whether all of a GPU's phases have the same factor."""
        return self.factors is None or not self.factors.strides[0]


class ScorePart:
    """Arrays of times have a row for each phase of `order`, and a column for each of the role's GPUs."""

    def __init__(self, role: Role, network: Network) -> None:
        self.role, self.order, self.network = role, Order(role.streams), network
        self.gpus = np.array(role.gpus)
        self.places = places_of(self.gpus, network)
        self.card = network.accelerators[role.gpus[0]]
        if any(card is not self.card and card != self.card for card in map(network.accelerators.get, role.gpus)):
            raise Irregular
        self.polls = PollQueue(self.card, network.device)
        self.ops: list[Any] = [self._own_work(phase) for _, phase in self.order.kinds]
        """What is played for a row. Whatever involves other GPUs is filled in by `assign`."""
        self.op_of = self.order.kind.copy()
        self.is_compute = self.is_of(Compute)
        self.draw_of = np.cumsum(self.is_compute) - 1
        """For each compute phase, its row in `Draws.factors`."""

    def is_of(self, *classes: type[Phase]) -> np.ndarray:
        """Say for each row whether its phase is of one of these classes."""
        return np.array([type(phase) in classes for _, phase in self.order.kinds])[self.order.kind]

    def assign(self, rows: Ints, op: object) -> None:
        self.op_of[rows] = len(self.ops)
        self.ops.append(op)

    @cached_property
    def rows_of(self) -> dict[Any, Ints]:
        """The rows at which each op is played."""
        return {self.ops[number]: rows for number, rows in rows_by_value(self.op_of).items()}

    @cached_property
    def nth(self) -> Ints:
        """For each row, how often its op has been played before."""
        return number_among_equals(self.op_of)

    def _own_work(self, phase: Phase) -> OwnWork:
        if type(phase) is Launch:
            return OwnWork(launch_cost(self.card, self.network.device, phase.duration, phase.graph))
        if type(phase) is Idle:
            return OwnWork(picoseconds(phase.duration))
        if type(phase) is not Compute:
            return OwnWork(0)
        if phase.duration is not None:
            return OwnWork(0, picoseconds(phase.duration))
        compute_s, memory_s, floor_s = kernel_cost(self.card, phase.flops, phase.bytes, phase.dtype, phase.kind)
        return OwnWork(picoseconds(floor_s), picoseconds(max(compute_s, memory_s)), compute_s * PS, memory_s * PS)
