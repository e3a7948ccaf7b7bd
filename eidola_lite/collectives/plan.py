"""One collective, ready to run: its algorithm, protocol and chunks chosen, and its lanes sized."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eidola_lite.collectives.algorithms import ALGORITHMS
from eidola_lite.collectives.bulk import all_pairs_hops, bulk_layout, is_bulk
from eidola_lite.collectives.cost import (
    Cost,
    Estimate,
    by_kind,
    channel_share,
    chunk_pause_s,
    least_time_s,
    protocols_for,
)
from eidola_lite.collectives.families import AlikeGroups, sort_groups
from eidola_lite.collectives.group import Group, Machine
from eidola_lite.collectives.layout import Layout
from eidola_lite.collectives.timetable import Timing
from eidola_lite.errors import InputError, listed, located
from eidola_lite.profiles.collective_kinds import KINDS
from eidola_lite.topology.domains import GPUS_ON_A_BOARD
from eidola_lite.topology.library import Library
from eidola_lite.topology.links import along
from eidola_lite.topology.network import Network
from eidola_lite.topology.routing import check_hops
from eidola_lite.units import HALF, PS, Floats, Ints, picoseconds
from eidola_lite.units.arguments import choice

FLAG_BYTES = 8


@dataclass(frozen=True, eq=False)
class Plan:
    """Arrays have one entry for each lane, and times are picoseconds."""

    kind: str
    size: float
    layout: Layout
    protocol: str | None
    chunks: int
    bytes: Floats
    """Of one chunk of one step."""
    efficiency: Floats
    max_rate: Floats
    """Bytes per second; infinite where the lane is not paced."""
    step_latency: Ints
    launch: int = 0
    copy: int = 0
    drain: int = 0
    is_held_by_buffer: bool = False
    """Whether a channel's buffer, and not a link, sets how long the slowest lane takes."""

    @cached_property
    def wire(self) -> Floats:
        """What one chunk puts on each hop."""
        wire = self.layout.links.wire_bytes(self.layout.routes, self.bytes) / self.efficiency[:, None]
        return wire if self.layout.shares is None else wire * self.layout.shares

    @property
    def used_links(self) -> Ints:
        """The links that any lane crosses, in rising order."""
        return self.layout.used_links

    @cached_property
    def hop_s(self) -> Floats:
        """One chunk's time alone on each hop."""
        return self.wire / along(self.layout.links.bandwidth, self.layout.routes, 1)

    @cached_property
    def alone_s(self) -> Floats:
        return np.maximum(self.hop_s.max(axis=1), self.bytes / self.max_rate)

    @cached_property
    def is_exclusive(self) -> bool:
        """Whether all lanes can run at full speed at once, so that they never slow each other."""
        use = self.hop_s / np.maximum(self.alone_s, 1e-300)[:, None]
        return bool(self.layout.on_links(use).max() <= 1 + 1e-9)

    @cached_property
    def timing(self) -> Timing:
        layout = self.layout
        alone = (self.alone_s * PS + HALF).astype(np.int64)
        return Timing(
            src=layout.src,
            dst=layout.dst,
            src_gate=layout.src_gate,
            dst_gate=layout.dst_gate,
            gate_rank=layout.gate_rank,
            routes=layout.routes,
            first=layout.first,
            steps=layout.steps,
            bytes=self.bytes,
            alone=alone,
            duration=alone,
            delay=layout.latency + self.step_latency,
            chunks=self.chunks,
            shares=layout.shares,
            pairs_on_link=layout.pairs_on_link,
        )

    @cached_property
    def link_bytes(self) -> Floats:
        """The data that the whole collective puts on each link."""
        return self.layout.carried(self.timing.lane_bytes)

    @property
    def link_load_s(self) -> Floats:
        """For how long it needs the whole of each link."""
        return self.layout.on_links(self.hop_s * (self.layout.steps * self.chunks)[:, None])

    @cached_property
    def busiest_link_s(self) -> float:
        return float((self.link_bytes / self.layout.links.bandwidth).max())

    @cached_property
    def formula_s(self) -> float:
        """The textbook's estimate: a route's latency for every round, plus the busiest link's bytes over its rate."""
        if not self.layout.pipelined and self.layout.steps.max() > 1:  # rings that follow each other on other links
            return _textbook_time(self.layout, self.size) / PS
        return self.layout.rounds * int(self.layout.latency.max()) / PS + self.busiest_link_s


@dataclass(frozen=True, eq=False)
class Family:
    """Groups whose plans are the same but for which links they use."""

    plan: Plan
    """The first member's."""
    members: Ints
    """Rows of the groups that were given, in rising order."""
    links: Ints
    """For each member, its counterpart of each of `plan.used_links`."""


class Planner:
    """Makes plans for one topology, and remembers them."""

    def __init__(self, network: Network, *, in_switch: bool = True, exact: bool = False) -> None:
        self._is_exact = exact
        self._network, self._in_switch = network, in_switch
        self._machine = Machine(network)
        self._groups: dict[tuple[int, ...], Group] = {}
        self._layouts: dict[tuple[object, ...], list[Layout]] = {}
        self._nearer: dict[Layout, Layout] = {}
        self._costs: dict[Layout, Cost] = {}
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._alike: dict[tuple[object, ...], list[AlikeGroups]] = {}
        self.avoided_switch = False
        """Whether `auto` had to pass over reduction in the switch."""

    @property
    def plans(self) -> list[Plan]:
        """Those that were asked for so far."""
        return list(self._plans.values())

    def give_every_pair_a_lane(self) -> None:
        """From now on, no all-to-all is planned by its links' loads alone."""
        self._is_exact = True
        self._plans.clear()
        self._alike.clear()

    def plan(
        self,
        kind: str,
        size: float,
        gpus: tuple[int, ...],
        algorithm: str = "auto",
        root: int = 0,
        splits: tuple[tuple[float, ...], ...] | None = None,
    ) -> Plan:
        """`root` is a rank. `splits` has a row of bytes for each rank."""
        key = kind, size, gpus, algorithm, root, splits
        if key not in self._plans:
            layouts = self.layouts(kind, gpus, algorithm, root, is_even=splits is None)
            if splits is not None:
                size = max(map(sum, splits))
                layouts = [_uneven(layout, np.array(splits) / (size or 1)) for layout in layouts]
            size = size if KINDS[kind].has_data else FLAG_BYTES * len(gpus)
            self._plans[key] = self._best(kind, size, layouts, self._network.library)
        return self._plans[key]

    def plan_at_half_latency(self, kind: str, size: float, gpus: tuple[int, ...], algorithm: str, root: int) -> Plan:
        """What `plan` would give on `topology.scaled(latency=0.5)`, without a copy of the graph."""
        layouts = self.layouts(kind, gpus, algorithm, root)
        for layout in layouts:
            if layout not in self._nearer:
                self._nearer[layout] = replace(layout, latency=layout.latency // 2)
        library = self._network.library and self._network.library.with_latency_scaled(0.5)
        size = size if KINDS[kind].has_data else FLAG_BYTES * len(gpus)
        return self._best(kind, size, [self._nearer[layout] for layout in layouts], library)

    def plan_at_twice_the_bandwidth(
        self, kind: str, size: float, gpus: tuple[int, ...], algorithm: str, root: int
    ) -> Plan:
        """A plan that takes as long as `plan` would on links twice as fast: for half the bytes, in half the buffers."""
        library = self._network.library
        halved = library and replace(library, channel_buffer=max(library.channel_buffer // 2, 1))
        size = size / 2 if KINDS[kind].has_data else FLAG_BYTES * len(gpus)
        return self._best(kind, size, self.layouts(kind, gpus, algorithm, root), halved)

    def families(self, kind: str, size: float, groups: Ints, algorithm: str = "auto", root: int = 0) -> list[Family]:
        """Sort groups of two ranks or more, a row of GPU numbers for each, into those whose plans are alike."""
        groups = np.asarray(groups, np.int64)
        key = kind, algorithm, root, groups.shape, groups.tobytes()

        def lay_out(gpus: tuple[int, ...]) -> tuple[Group, list[Layout]]:
            layouts = self.layouts(kind, gpus, algorithm, root)
            return self._groups[gpus], layouts

        if key not in self._alike:
            self._alike[key] = sort_groups(self._machine, groups, lay_out)
        families = []
        for alike in self._alike[key]:
            gpus = tuple(groups[alike.members[0]].tolist())
            plan = self.plan(kind, size, gpus, algorithm, root)
            chosen = self.layouts(kind, gpus, algorithm, root).index(plan.layout)
            families.append(Family(plan, alike.members, alike.links[chosen]))
        return families

    def layouts(
        self, kind: str, gpus: tuple[int, ...], algorithm: str = "auto", root: int = 0, *, is_even: bool = True
    ) -> list[Layout]:
        """The candidates."""
        if gpus not in self._groups:
            self._groups[gpus] = Group(self._machine, gpus)
        group = self._groups[gpus]
        algorithm = choice(algorithm, "algorithm", ["auto", *ALGORITHMS])
        layouts = []
        for name in self._automatic(kind, group) if algorithm == "auto" else [algorithm]:
            if kind not in ALGORITHMS[name].kinds:
                fitting = listed(each for each in ALGORITHMS if kind in ALGORITHMS[each].kinds)
                raise InputError(f"the algorithm {name} cannot do {kind}. These can: {fitting}")
            may_be_bulk = is_even and not self._is_exact and KINDS[kind].sends == "all" and name == "direct"
            if (key := (kind, group, name, root, may_be_bulk)) not in self._layouts:
                with located(f"{kind} by {name}"):
                    self._layouts[key] = self._lay_out(kind, group, name, root, may_be_bulk)
            layouts += self._layouts[key]
        return layouts

    def _lay_out(self, kind: str, group: Group, name: str, root: int, may_be_bulk: bool) -> list[Layout]:
        network, does = self._network, KINDS[kind]
        if may_be_bulk and is_bulk(group, network):
            return [bulk_layout(group, network)]
        if name == "direct" and does.needs_every_rank:  # before the pairs are listed
            check_hops(all_pairs_hops(group, network) * max(does.scatters + does.gathers, 1))
        group = group.seen_from(root) if does.root else group
        return [Layout.of(schedule, name, group) for schedule in ALGORITHMS[name].candidates(kind, group, root)]

    def _automatic(self, kind: str, group: Group) -> list[str]:
        """What NCCL would weigh, and a ring in each dimension where there are several."""
        library, does = self._network.library, KINDS[kind]
        if does.sends:
            return ["direct"]
        if library is None and not does.has_data:
            return ["tree"]
        names = ["ring"]
        # A board such as the DGX-1's cube mesh has dimensions too, but NCCL knows only flat rings on it.
        is_board = len(self._network.gpus) <= GPUS_ON_A_BOARD and not self._network.switches
        if not does.root and group.grid is not None and not (library and is_board):
            names.append("hierarchical")
        if library is None or does.root:
            return names
        if does.scatters != does.gathers:
            if len(group.nodes) == group.size > 2 and "Simple" in library.protocols:
                names.append("pat")
            return names
        if len(group.nodes) > 1:
            names.append("tree")
        if "NVLS" in library.protocols and group.size > 2 and min(map(len, group.nodes)) > 1 and group.has_switches:
            self.avoided_switch |= not self._in_switch
            if self._in_switch:
                names.append("switch")
        return names

    def cost(self, kind: str, layout: Layout) -> Cost:
        if layout not in self._costs:
            # Without a known memory bandwidth the copy is left out, as it is of a sendrecv, which has none.
            rate = float(self._machine.memory_bandwidth(np.union1d(layout.src, layout.dst)))
            kept = 1 / layout.ranks if layout.kept is None else layout.kept
            self._costs[layout] = Cost(layout, kept / rate if rate and KINDS[kind].sends != "next" else 0)
        return self._costs[layout]

    def _best(self, kind: str, size: float, layouts: list[Layout], library: Library | None) -> Plan:
        if library is None:
            layout = layouts[0] if len(layouts) == 1 else min(layouts, key=lambda each: _textbook_time(each, size))
            ones = np.ones(len(layout.src))
            return Plan(kind, size, layout, None, 1, layout.share * size, ones, ones * np.inf, 0 * layout.first)
        options = [
            (layout, protocol, self.cost(kind, layout).estimate(library, protocol, np.array([float(size)])))
            for layout in layouts
            for protocol in protocols_for(kind, layout, library)
        ]
        return _with_library(kind, size, library, *min(options, key=lambda option: option[2].time_s[0]))


def _textbook_time(layout: Layout, size: float) -> int:
    """Picoseconds for a bare schedule: in each round, the longest route's latency and the busiest link's time."""
    total = 0.0
    for first in np.unique(layout.first):
        lanes = layout.first == first
        busiest_s = (layout.carried(layout.share * size * lanes) / layout.links.bandwidth).max()
        total += layout.steps[lanes].max() * (layout.latency[lanes].max() + busiest_s * PS)
    return round(total)


def _uneven(layout: Layout, shares: Floats) -> Layout:
    if layout.algorithm != "direct":
        raise InputError("an all_to_all with splits needs the algorithm direct")
    sent = shares[layout.gate_rank[layout.src_gate], layout.gate_rank[layout.dst_gate]]
    return replace(layout, share=sent, kept=float(shares.diagonal().max()))


def _with_library(kind: str, size: float, library: Library, layout: Layout, protocol: str, best: Estimate) -> Plan:
    step_s, efficiency = (values[layout.kind] for values in by_kind(library, protocol, layout))
    chunks = int(best.chunks[0])
    plan = Plan(
        kind,
        size,
        layout,
        protocol,
        chunks,
        layout.share * size / chunks,
        efficiency,
        np.full(len(efficiency), np.inf),
        (step_s * PS + HALF).astype(np.int64),
        picoseconds(best.launch_s[0]),
        picoseconds(best.copy_s[0]),
        picoseconds(best.drain_s[0]),
    )
    by_buffer_s = least_time_s(library, channel_share(layout) * size, layout.latency / PS) / chunks
    if not size or not (layout.pipelined or by_buffer_s.any()):
        return plan
    by_links_s = layout.worst_on_route(layout.on_links(plan.hop_s * layout.steps[:, None]))
    chunk_s = by_buffer_s / layout.steps
    if layout.pipelined:  # as in NCCL, each lane is planned for a fixed rate: its part of the busiest link on its route
        pause_s = chunk_pause_s(library, layout) * (chunks - 1) / chunks
        chunk_s = np.maximum(chunk_s, by_links_s / layout.steps) + pause_s
    max_rate = np.divide(plan.bytes, chunk_s, out=plan.max_rate.copy(), where=chunk_s > 0)
    return replace(plan, max_rate=max_rate, is_held_by_buffer=bool(by_buffer_s.max() > by_links_s.max()))
