"""Finds the classes of GPUs, links, pairs and groups by colour refinement.

Each starts with a colour for what it is. In every round it takes on the colours of all that it touches: a GPU
those of its pairs and groups, these those of their GPUs and links, and a link those of all that cross it. When no
class splits any more, all members of a class see the same, so they do the same at the same times.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from eidola_lite.collectives.matching import Seat
from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.pairs import Pairs, places_of
from eidola_lite.engine.scale.colours import Colours, firsts, in_order, mix, of_floats
from eidola_lite.engine.scale.folding import Folding, GroupClass
from eidola_lite.engine.scale.groups import BY_POSITION, Batch, Irregular, batches_of
from eidola_lite.engine.scale.shapes import shapes_of
from eidola_lite.profiles import Atomic, Write
from eidola_lite.profiles.phases.base import Peers
from eidola_lite.profiles.roles import Role
from eidola_lite.topology.network import Network
from eidola_lite.units import Ints

_MOST_ROUNDS = 200
"""A fault in a long chain of GPUs takes a round for each, and leaves none alike in the end."""


def fold(
    roles: Sequence[Role], network: Network, pairs: Pairs, planner: Planner, detail: Mapping[Hashable, int]
) -> Folding | None:
    """Find the coarsest classes, or None where folding would save little.

    Ranks of a collective that send and receive as much are taken to be alike, wherever they stand in its ring or
    tree. `check.py` finds out afterwards whether they were. If not, `detail` says by the groups' origin how finely
    to tell them apart.
    """
    shapes = shapes_of(roles)
    most_classes = 0.75 * sum(len(role.gpus) for role in roles)
    if len(set(shapes)) > most_classes or any(_cannot_fold(role, network) for role in roles):
        return None
    try:
        batches = batches_of(roles, shapes, network, planner, detail)
    except Irregular:
        return None
    colouring = _Colouring(roles, shapes, network, pairs, batches)
    for _ in range(_MOST_ROUNDS):
        if not colouring.refine():
            return _folding(colouring, network, batches)
        if colouring.working_classes() > most_classes:
            break
    return None


def _cannot_fold(role: Role, network: Network) -> bool:
    """A multicast's tree has no class. With a device model a flag serves atomics in turn, so their senders differ."""
    return any((type(p) is Write and p.multicast) or (type(p) is Atomic and network.device) for p in role.phases)


class _Colouring:
    def __init__(
        self, roles: Sequence[Role], shapes: list[int], network: Network, pairs: Pairs, batches: list[Batch]
    ) -> None:
        self._pairs, self._batches = pairs, batches
        shape_of = np.full(len(network.gpus), -1)
        for role, shape in zip(roles, shapes):
            shape_of[places_of(np.array(role.gpus), network)] = shape
        self._has_work = shape_of >= 0
        self.gpus = mix(shape_of, _accelerator_numbers(network))
        links = network.links
        figures = (of_floats(values) for values in (links.bandwidth, links.header, links.payload, links.flit))
        # A link into a switch and the one back may carry as much, but seldom at the same times.
        ends = links.src < links.gpus, links.dst < links.gpus
        self.links = np.append(mix(*figures, links.latency, links.kind, *ends), np.uint64(0))
        """With one more at the end, which routes are padded with."""
        self.pairs = np.zeros(len(pairs.src), np.uint64)
        np.add.at(self.pairs, pairs.use_pair, mix(pairs.use_slot))
        self._hops = np.arange(pairs.routes.links.shape[1])
        if pairs.routes.shares is not None:
            self.pairs = mix(self.pairs, in_order(of_floats(pairs.routes.shares)))
        self._reverse = pairs.rows(pairs.dst, pairs.src) if (pairs.use_slot < 0).any() else None
        self.groups = [mix(number, in_order(batch.slots)) for number, batch in enumerate(batches)]
        self._count = 0

    def working_classes(self) -> int:
        return len(np.unique(self.gpus[self._has_work]))

    def refine(self) -> bool:
        """One round. Returns whether any class has split."""
        gpus, links = mix(self.gpus), mix(self.links)
        self._through_pairs(gpus, links)
        for number, batch in enumerate(self._batches):
            self.groups[number] = self._through_groups(batch, self.groups[number], gpus, links)
        links[-1] = 0
        self.gpus, self.links = gpus, links
        before = self._count
        self._count = sum(len(np.unique(each)) for each in (self.gpus, self.links, self.pairs, *self.groups))
        return self._count > before

    def _through_pairs(self, gpus: Colours, links: Colours) -> None:
        """Recolour the pairs, and add what they are to their ends and their links."""
        pairs, routes = self._pairs, self._pairs.routes.links
        colours = mix(self.pairs, self.gpus[pairs.src], self.gpus[pairs.dst], in_order(self.links[routes]))
        if self._reverse is not None:
            colours = mix(colours, np.append(colours, np.uint64(0))[self._reverse])
        self.pairs = colours
        np.add.at(gpus, pairs.src, mix(colours, 1))
        np.add.at(gpus, pairs.dst, mix(colours, 2))
        np.add.at(links, routes.ravel(), mix(colours[:, None], self._hops).ravel())

    def _through_groups(self, batch: Batch, colours: Colours, gpus: Colours, links: Colours) -> Colours:
        colours = mix(colours, in_order(self.gpus[batch.gpus]))
        for use in batch.uses:
            colours[use.members] = mix(colours[use.members], use.rank_labels[0], in_order(self.links[use.links]))
        for use in batch.uses:
            own = colours[use.members, None]
            np.add.at(
                gpus, batch.gpus[use.members].ravel(), mix(own, use.rank_labels, batch.slots[use.members]).ravel()
            )
            np.add.at(links, use.links.ravel(), mix(own, use.link_labels).ravel())
            if use.hops is not None:
                senders, receivers, crossed = use.hops
                ranks = np.pad(self.gpus[batch.gpus[use.members]], ((0, 0), (0, 1)))  # a switch is rank -1
                np.add.at(links, use.links[:, crossed], mix(own, ranks[:, senders], ranks[:, receivers]))
        return colours


def _accelerator_numbers(network: Network) -> list[int]:
    cards = {id(card): card for card in network.accelerators.values()}
    distinct: list[object] = []
    numbers = {}
    for key, card in cards.items():
        if card not in distinct:
            distinct.append(card)
        numbers[key] = distinct.index(card)
    return [numbers[id(card)] for card in network.accelerators.values()]


def _folding(colouring: _Colouring, network: Network, batches: list[Batch]) -> Folding:
    played_as, link_class = firsts(colouring.gpus), firsts(colouring.links[:-1])
    numbers = np.array(network.gpus)
    groups: dict[Peers, GroupClass] = {}
    seats: dict[tuple[int, Peers], Seat] = {}
    for batch, colours in zip(batches, colouring.groups):
        group_class = firsts(colours)
        played_groups = {}
        for first in np.unique(group_class).tolist():
            played = played_groups[first] = tuple(numbers[batch.gpus[first]].tolist())
            groups[played] = _group_class(batch, np.flatnonzero(group_class == first), played_as, link_class)
        for row, rank in np.argwhere(played_as[batch.gpus] == batch.gpus).tolist():
            place, first = batch.gpus[row, rank], group_class[row]
            stands_for = (played_as[batch.gpus[first]] == place) & (batch.slots[first] == batch.slots[row, rank])
            own_group = tuple(numbers[batch.gpus[row]].tolist())
            seats[own_group[rank], own_group] = Seat(played_groups[first], tuple(np.flatnonzero(stands_for).tolist()))
    return Folding(network, played_as, firsts(colouring.pairs), link_class, groups, seats)


def _group_class(batch: Batch, rows: Ints, played_as: Ints, link_class: Ints) -> GroupClass:
    uses = [use for use in batch.uses if rows[0] in use.members]
    links = {use.call: use.links[np.searchsorted(use.members, rows)] for use in uses}
    classes = [played_as[batch.gpus[rows[0]]], *(link_class[each[0]] for each in links.values())]
    is_exact = batch.detail >= BY_POSITION or all(len(np.unique(each)) == len(each) for each in classes)
    return GroupClass(batch.gpus[rows], links, batch.origin, is_exact)
