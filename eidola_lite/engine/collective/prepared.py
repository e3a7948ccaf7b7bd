"""What all runs of one plan share: its links, its times while undisturbed, and its lanes as they are played."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from eidola_lite.collectives.algorithms import BUILT_IN
from eidola_lite.collectives.plan import Plan
from eidola_lite.engine.collective.lanes import PlayedLanes
from eidola_lite.engine.collective.stepper import Script
from eidola_lite.engine.collective.undisturbed import Undisturbed
from eidola_lite.engine.links import Memory, Pipe
from eidola_lite.engine.pipes import Pipes
from eidola_lite.engine.scale.colours import Colours, mix, of_floats
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.profiles.collective_kinds import KINDS
from eidola_lite.units import Ints, picoseconds

_MANY_WRITES = 40_000
"""In a round of more writes, each rank's routes cross most of the links, so all ranks reserve them together."""


class Prepared:
    """A plan laid onto the links that are played. It stands for `copies` alike groups."""

    def __init__(self, plan: Plan, leeway: Leeway, pipes: Pipes, copies: float) -> None:
        self.plan, self._pipes, self._copies = plan, pipes, copies
        self.routes, self._weights = pipes.played_hops(plan.layout.routes, copies)
        self.undisturbed = Undisturbed(plan, self.routes, self._weights, leeway)
        self.is_bulk = plan.layout.pairs_on_link is not None
        self.busy = picoseconds(plan.busiest_link_s)
        self.memory_loads: dict[Memory, float] = {}
        """The bytes that each memory moves in a picosecond, for as long as the busiest link is `busy`."""
        self.together: set[tuple[int, ...]] = set()
        """The ranks that one GPU stands for, in a folded run. They always enter together."""

    def load_memories(self, memories: Sequence[Memory | None], *, reads: bool) -> None:
        """Each rank's memory takes in what it receives. If it `reads`, it gives out what it sends too."""
        if not self.busy or not any(memories):
            return
        timing = self.plan.timing
        moved = np.zeros(len(memories))
        for gates in (timing.dst_gate, timing.src_gate) if reads else (timing.dst_gate,):
            moved += timing.bytes_by_rank(gates, len(memories))
        if self.is_bulk:
            moved[:] = (len(memories) - 1) * timing.bytes[0] * (2 if reads else 1)
        for memory, size in zip(memories, moved.tolist()):
            if memory:
                self.memory_loads.setdefault(memory, size / self.busy)

    @cached_property
    def ends_together(self) -> bool:
        """Whether no rank can finish before the last has started."""
        return KINDS[self.plan.kind].needs_every_rank and self.plan.layout.algorithm in BUILT_IN

    @cached_property
    def can_wait_for_all(self) -> bool:
        """Whether nothing needs to be worked out until the last rank has started."""
        return self.ends_together and (self.undisturbed.is_exclusive or self.undisturbed.is_one_round)

    @cached_property
    def certain_writes(self) -> int:
        """The writes of one run that must be played one by one even on free links. A long route counts for more."""
        if self.undisturbed.can_be_solved:
            return 0
        lanes = self.script.lanes
        return int(lanes.timing.write_count * max((self.routes >= 0).sum(axis=1).mean() / 4, 1))

    @cached_property
    def reserves_all_at_once(self) -> bool:
        return self.is_bulk or (self.undisturbed.is_one_round and len(self.routes) > _MANY_WRITES)

    @cached_property
    def links(self) -> tuple[int, ...]:
        if self.is_bulk:
            return tuple(self.plan.used_links.tolist())
        return tuple(np.flatnonzero(np.bincount(self.routes.ravel() + 1)[1:]).tolist())

    def links_of(self, ranks: Sequence[int]) -> Iterable[int]:
        """Return the links to reserve when these ranks enter."""
        if len(ranks) == self.plan.layout.ranks:
            return self.links
        return [link for rank in ranks for link in self._links_of_rank[rank]]

    @cached_property
    def _owner(self) -> Ints:
        """The rank that reserves each lane's links: its sender, unless that is a switch."""
        layout = self.plan.layout
        sender = layout.gate_rank[layout.src_gate]
        return np.where(sender >= 0, sender, layout.gate_rank[layout.dst_gate])

    @cached_property
    def _links_of_rank(self) -> list[list[int]]:
        routes, links = self.routes, len(self.plan.layout.links)
        keys = np.unique((self._owner[:, None] * links + routes)[routes >= 0])
        flat = (keys % links).tolist()
        bounds = np.searchsorted(keys, np.arange(self.plan.layout.ranks + 1) * links).tolist()
        return [flat[begin:end] for begin, end in zip(bounds, bounds[1:])]

    def links_free_at(self, finishes: Ints) -> Ints:
        """Return for each link when the last rank that sends over it is done."""
        if self.is_bulk:
            return np.full(len(self.plan.layout.links), finishes.max())
        free_at = np.zeros(len(self.plan.layout.links) + 1, np.int64)
        np.maximum.at(free_at, self.routes.ravel(), np.repeat(finishes[self._owner], self.routes.shape[1]))
        return free_at

    @cached_property
    def script(self) -> Script:
        """What the stepper plays."""
        leaders = np.arange(self.plan.layout.ranks)
        for ranks in self.together:
            leaders[list(ranks)] = min(ranks)
        timing, sizes = self.undisturbed.timing, self.plan.wire.max(axis=1)
        return Script(PlayedLanes(timing, self._loads, leaders, sizes, self._pipe))

    @cached_property
    def _loads(self) -> Colours:
        """Equal for lanes whose writes put the same load on the same links, at the same rate when alone."""
        plan = self.plan
        if self._pipes.are_routed:  # packets and detours belong to one lane each
            return mix(np.arange(len(self.routes)))
        hops = mix(self.routes, of_floats(plan.wire * self._weights))
        return mix(hops.sum(axis=1), of_floats(plan.wire.max(axis=1)), of_floats(plan.alone_s))

    def _pipe(self, lane: int, alike: int) -> Pipe:
        plan, layout = self.plan, self.plan.layout
        if self._pipes.are_routed:
            return self._pipes.along(
                layout.routes[lane],
                None if layout.shares is None else layout.shares[lane],
                latencies=(layout.latency.item(lane),),
                data=plan.bytes.item(lane),
                efficiency=plan.efficiency.item(lane),
                max_rate=plan.max_rate.item(lane),
                memories=(),
                by_library=True,
            )
        route, wire = plan.layout.routes[lane].tolist(), plan.wire[lane].tolist()
        return self._pipes.get(route, wire, plan.bytes.item(lane), plan.max_rate.item(lane), (), self._copies * alike)
