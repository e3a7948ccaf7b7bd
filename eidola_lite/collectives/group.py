"""The ranks of a collective, as the machine wires them: nodes, switches, NICs and rings."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from eidola_lite.collectives.inside import MOST_CHANNELS, USUAL_CHANNELS, NodeRings
from eidola_lite.errors import InputError, listed
from eidola_lite.topology.links import NETWORK, PEER
from eidola_lite.topology.network import Network
from eidola_lite.topology.routing import Routes
from eidola_lite.units import Floats, Ints

_PLANNED_SHARE = 0.8
"""NCCL plans on 20 of an NVLink's 25 GB/s, and on 40 of 50 (v2.30, src/graph/topo.h)."""

_MOST_ROUTES_KEPT = 1024


class Machine:
    """What all groups on one topology need to know of it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.has_channels = network.library is not None
        self._gpus = np.array(network.gpus)
        self._rings: dict[int, NodeRings] = {}
        self._routes: dict[tuple[bytes, bytes], Routes] = {}

    def routes(self, src: Ints, dst: Ints) -> Routes:
        """The library's routes. A group's algorithms and kinds often ask for the same few."""
        if len(src) > _MOST_ROUTES_KEPT:
            return self.network.library_router.find(src, dst)
        if (key := (src.tobytes(), dst.tobytes())) not in self._routes:
            self._routes[key] = self.network.library_router.find(src, dst)
        return self._routes[key]

    def places(self, gpus: Sequence[int] | Ints) -> Ints:
        return np.searchsorted(self._gpus, gpus)

    def inside(self, node: int) -> NodeRings:
        """What a node has in common with all of its shape."""
        servers = self.network.servers
        shape = int(servers.shape_of[node])
        if shape not in self._rings:
            self._rings[shape] = NodeRings(self.network, node)
        return self._rings[shape]

    @cached_property
    def most_channels(self) -> int:
        """How many NICs of a node a ring or a tree may use. The usual number does if those can fill a GPU's link."""
        links = self.network.links
        peer_rate = links.bandwidth[links.kind == PEER].max(initial=0)
        is_nic = (links.kind == NETWORK) & (self.network.servers.node_of[links.src] >= 0)
        nic_rate = links.bandwidth[is_nic].max(initial=0)
        return USUAL_CHANNELS if USUAL_CHANNELS * nic_rate >= _PLANNED_SHARE * peer_rate else MOST_CHANNELS

    def memory_bandwidth(self, places: Ints) -> Floats:
        """The least memory bandwidth among the GPUs in each row of places, or 0 where one's is not known."""
        return self._memory_bandwidth[places].min(axis=-1)

    @cached_property
    def _memory_bandwidth(self) -> Floats:
        of_gpus = [card.memory_bandwidth or 0 for card in self.network.accelerators.values()]
        return np.append(of_gpus, np.full(len(self.network.switches), np.inf))

    def signatures(self, groups: Ints) -> Ints:
        """A row for each group, holding all that a `Group` knows. Equal rows get equal schedules."""
        servers, places = self.network.servers, self.places(groups)
        node = servers.node_of[places]
        order = np.argsort(node, axis=1, kind="stable")
        is_new = np.diff(np.take_along_axis(node, order, axis=1), axis=1) > 0
        local = places if self.network.grid else servers.local[places]
        return np.hstack([order, is_new, servers.shape_of[node], local])


class _NodeRanks:
    """One node's ranks, in the order of their NICs' rails."""

    def __init__(self, inside: NodeRings, rank_at: dict[int, int]) -> None:
        self.inside, self.rank_at = inside, rank_at
        self.gpus = tuple(sorted(rank_at, key=lambda gpu: (inside.rail[gpu], gpu)))
        """These and the keys of `rank_at` are numbers within the node."""
        self.ranks = self.to_ranks(self.gpus)

    def to_ranks(self, gpus: Sequence[int]) -> list[int]:
        return [self.rank_at[gpu] for gpu in gpus]


class Group:
    """The GPUs of one collective, where rank i is GPU `gpus[i]`, and the orders in which algorithms take them.

    A library splits the data over several *channels*, each with a ring or a tree of its own. Without one, there is one.
    """

    def __init__(self, machine: Machine, gpus: Sequence[int]) -> None:
        self._machine, self.network = machine, machine.network
        self.gpus = tuple(gpus)
        self.size = len(self.gpus)
        self.has_channels = machine.has_channels
        self._places = machine.places(self.gpus)
        self._switches: list[tuple[int, int]] = []
        """For each switch that reduces, a rank on its node, and its own number within that node."""

    @property
    def is_whole_machine(self) -> bool:
        return self.size == len(self.network.gpus)

    def routes(self, src: Ints, dst: Ints) -> Routes:
        return self._machine.routes(src, dst)

    def seen_from(self, root: int) -> Group:
        """The group as a collective with this root is laid out. A whole machine is walked from the root."""
        network = self.network.seen_from(self._places[root]) if self.is_whole_machine else self.network
        return self if network is self.network else Group(Machine(network), self.gpus)

    def ends(self, alike: Ints | None = None) -> Ints:
        """The place of each rank, and then of each switch that `switches` gave a number.

        With `alike`, rows of GPUs that have this group's signature, there is a row of places for each.
        """
        places = self._places if alike is None else self._machine.places(alike)
        if not self._switches:
            return places
        servers, (ranks, local) = self.network.servers, np.array(self._switches).T
        return np.concatenate([places, servers.place(servers.node_of[places[..., ranks]], local)], axis=-1)

    @cached_property
    def _members(self) -> list[_NodeRanks]:
        servers = self.network.servers
        by_node: dict[int, dict[int, int]] = {}
        where = zip(servers.node_of[self._places].tolist(), servers.local[self._places].tolist())
        for rank, (node, local) in enumerate(where):
            by_node.setdefault(node, {})[local] = rank
        return [_NodeRanks(self._machine.inside(node), by_node[node]) for node in sorted(by_node)]

    @cached_property
    def nodes(self) -> list[list[int]]:
        """The ranks, by the node that holds them. Only network links join two nodes."""
        return [member.ranks for member in self._members]

    @cached_property
    def grid(self) -> Ints | None:
        """The ranks with an axis for each dimension, the fastest first, if they fill a box of several dimensions."""
        grid = self.network.grid
        if grid is None:
            return None
        axes = sorted(range(len(grid.sides)), key=lambda axis: -grid.bandwidths[axis])
        coordinates = grid.coordinates(self._places)[axes]
        sides = [side for line in coordinates if (side := len(np.unique(line))) > 1]
        if len(sides) < 2 or math.prod(sides) != self.size:
            return None
        return np.lexsort(coordinates[::-1]).reshape(sides)

    @property
    def has_switches(self) -> bool:
        """Whether on each node all ranks hang on one switch."""
        return all(member.inside.common_switch(member.gpus) is not None for member in self._members)

    def switches(self) -> list[int]:
        """For each node, a number past the ranks for the switch that all its ranks hang on."""
        found = []
        for member in self._members:
            if (switch := member.inside.common_switch(member.gpus)) is None:
                raise InputError(
                    f"it needs a switch linked to all of GPUs {listed(self.gpus[r] for r in member.ranks)}"
                )
            found.append((member.ranks[0], switch))
        self._switches = found
        return list(range(self.size, self.size + len(found)))

    @cached_property
    def _gateways(self) -> list[tuple[int, ...]]:
        """For each node, the GPUs through which channels reach the network: equally many for each NIC.

        As in NCCL, the node with the fewest NICs sets their number, and they keep to the rails that most nodes have.
        """
        owners = [member.inside.owners(member.gpus) for member in self._members]
        nics = min(map(len, owners))
        each = min(map(len, self.nodes)) // nics
        popularity = Counter(rail for rails in owners for rail in rails)
        usual = sorted(sorted(popularity, key=lambda rail: (-popularity[rail], rail))[:nics])
        gateways = []
        for by_rail in owners:
            spare = (rail for rail in by_rail if rail not in usual)
            rails = [rail if rail in by_rail else next(spare) for rail in usual]
            gateways.append(tuple(by_rail[rail][turn % len(by_rail[rail])] for rail in rails for turn in range(each)))
        return gateways

    @property
    def gateways(self) -> list[list[int]]:
        """For each node, equally many ranks, such that those in one position share a rail."""
        return [member.to_ranks(gpus) for member, gpus in zip(self._members, self._gateways)]

    def _paths(self, node: int, enter: int, leave: int | None) -> list[list[int]]:
        """For each channel, a node's ranks from the gateway `enter` places past the channel's own to `leave` past."""
        member, gateways = self._members[node], self._gateways[node]
        count = len(gateways)
        channels = min(count, self._machine.most_channels) if self.has_channels else 1
        ends = tuple(
            (gateways[(own + enter) % count], None if leave is None else gateways[(own + leave) % count])
            for own in (channel * count // channels for channel in range(channels))
        )
        return [member.to_ranks(path) for path in member.inside.paths(member.gpus, ends)]

    @cached_property
    def rings(self) -> list[list[int]]:
        """An order of the ranks for each channel."""
        if len(self.nodes) == 1:
            [member] = self._members
            return [member.to_ranks(ring) for ring in member.inside.rings(member.gpus)]
        # Each hop between nodes keeps to one rail, and a node is left by another rail than it was entered.
        turns = [node % 2 for node in range(len(self.nodes))]
        if len(self.nodes) % 2:
            turns[-1] = 2
        elif self.has_channels:  # a full mesh splits evenly into paths between opposite GPUs (Walecki)
            turns = [turn * (len(self._gateways[0]) // 2) for turn in turns]
        paths = [self._paths(node, turns[node - 1], turns[node]) for node in range(len(self.nodes))]
        return [[rank for path in channel for rank in path] for channel in zip(*paths)]

    @cached_property
    def chains(self) -> list[tuple[list[int], ...]]:
        """For each channel of a tree, each node's ranks in a chain whose first is on the channel's rail."""
        return list(zip(*(self._paths(node, 0, None) for node in range(len(self.nodes)))))
