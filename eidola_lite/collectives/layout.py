"""A schedule laid onto a machine: its lanes as arrays, each with its route."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eidola_lite.collectives.group import Group
from eidola_lite.collectives.schedule import Schedule
from eidola_lite.topology.links import Links, along
from eidola_lite.units import Floats, Ints


@dataclass(frozen=True, eq=False)
class Layout:
    """One entry for each lane. A *gate* is one channel of one rank: what lands there holds back what it sends."""

    algorithm: str
    pipelined: bool
    links: Links
    ranks: int
    nodes: int
    src: Ints
    """As the topology's index of the node, like `dst`."""
    dst: Ints
    share: Floats
    first: Ints
    steps: Ints
    src_gate: Ints
    dst_gate: Ints
    gate_end: Ints
    """For each gate, its rank, or a number past the ranks for a switch."""
    routes: Ints
    shares: Floats | None
    """As in `Routes`, like `latency` and `kind`. A lane's kind sets its step latency and its efficiency."""
    latency: Ints
    kind: Ints
    kept: float | None = None
    """The share that a rank copies to itself, where that is not one block."""
    buffers: float = 1
    """As in `Schedule`."""

    @classmethod
    def of(cls, schedule: Schedule, algorithm: str, group: Group) -> Layout:
        parts = [
            np.broadcast_arrays(np.atleast_1d(each.src), each.dst, each.share, each.first, each.steps, each.channel)
            for each in schedule.lanes
        ]
        src, dst, share, first, steps, channel = (np.concatenate(column) for column in zip(*parts))
        ends = group.ends()
        in_use = np.zeros((channel.max() + 1, len(ends)), bool)
        in_use[channel, src] = in_use[channel, dst] = True
        gate = np.cumsum(in_use).reshape(in_use.shape) - 1
        routes = group.routes(ends[src], ends[dst])
        return cls(
            algorithm,
            schedule.pipelined,
            group.network.links,
            group.size,
            len(group.nodes),
            ends[src],
            ends[dst],
            share.astype(float),
            first,
            steps,
            gate[channel, src],
            gate[channel, dst],
            np.nonzero(in_use)[1],
            routes.links,
            routes.shares,
            routes.latency,
            routes.kind,
            buffers=schedule.buffers,
        )

    @cached_property
    def gate_rank(self) -> Ints:
        """For each gate, its rank, or -1 for a switch."""
        return np.where(self.gate_end < self.ranks, self.gate_end, -1)

    @cached_property
    def pairs_on_link(self) -> Floats | None:
        """Only a `BulkLayout` has them."""
        return None

    @cached_property
    def used_links(self) -> Ints:
        """The links that any lane crosses, in rising order."""
        return np.flatnonzero(np.bincount(self.routes.ravel() + 1, minlength=1)[1:])

    @property
    def schedule_key(self) -> tuple[object, ...]:
        """Equal for layouts that differ in their routes at most."""
        lanes = self.share, self.first, self.steps, self.src_gate, self.dst_gate, self.gate_end
        return self.algorithm, self.pipelined, self.ranks, self.nodes, *(column.tobytes() for column in lanes)

    @cached_property
    def rounds(self) -> int:
        return int((self.first + self.steps).max())

    def on_links(self, by_hop: Floats) -> Floats:
        """Sum a value for each lane and hop over each link."""
        weights = np.broadcast_to(by_hop, self.routes.shape).ravel()
        return np.bincount(self.routes.ravel() + 1, weights, len(self.links) + 1)[1:].astype(float, copy=False)

    def carried(self, by_lane: Floats) -> Floats:
        """Sum an amount for each lane over each link, by the share of it that crosses that link."""
        return self.on_links(by_lane[:, None] if self.shares is None else by_lane[:, None] * self.shares)

    def worst_on_route(self, by_link: Floats) -> Floats:
        return along(by_link, self.routes).max(axis=1)
