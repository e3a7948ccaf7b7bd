"""The pairs of GPUs between which a profile's own phases move data, and their routes, all found at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from eidola_lite.errors import InputError, located
from eidola_lite.profiles import Collective, Write
from eidola_lite.profiles.phases.base import Peers, awaits_reply, naming_peers, peers_of
from eidola_lite.profiles.roles import Role
from eidola_lite.topology.network import Network
from eidola_lite.topology.routing import Routes
from eidola_lite.units import Ints

MOST_PAIRS = 20_000_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Sorted by `src`, then `dst`, which are places."""

    src: Ints
    dst: Ints
    routes: Routes
    use_pair: Ints
    """For each time that a GPU names a peer, the pair's row; and likewise for each reply."""
    use_slot: Ints
    """Which of the GPU's tuples of peers it was, counted from 1 in the order of first use. Negative for a reply."""

    def rows(self, src: Ints, dst: Ints) -> Ints:
        """The row of each of some pairs, or -1."""
        if not len(self.src):
            return np.full(len(src), -1)
        keys, wanted = (self.src << 32) + self.dst, (src << 32) + dst
        rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[rows] == wanted, rows, -1)


class _Need(IntFlag):
    REPLY = 1
    LIBRARY_ROUTE = 2


def find_pairs(roles: Sequence[Role], network: Network) -> Pairs:
    named = [(role, slots) for role in roles if (slots := _peers_named(role))]
    count = sum(len(role.gpus) * sum(map(len, slots)) for role, slots in named)
    if count > MOST_PAIRS:
        raise InputError(
            f"this writes between {count:,} pairs of GPUs, and the limit is {MOST_PAIRS:,}. "
            "Use fewer GPUs, or a collective"
        )
    uses = [_uses(role, slots, network) for role, slots in named]
    src, dst, slot, needs = np.hstack([np.zeros((4, 0), np.int64), *uses])
    replied = np.flatnonzero(needs & _Need.REPLY)
    keys = np.append((src << 32) + dst, (dst[replied] << 32) + src[replied])
    keys, use_pair = np.unique(keys, return_inverse=True)
    pair_src, pair_dst = keys >> 32, keys & 0xFFFFFFFF
    try:
        routes = network.router.find(pair_src, pair_dst)
    except InputError as error:
        network.router.find(src, dst)  # if these are all there, it is a reply's route that is missing
        raise InputError(f"a read or an atomic needs a route back, and {error}. Add a link that way") from None
    by_library = np.unique(use_pair[np.flatnonzero(needs & _Need.LIBRARY_ROUTE)])
    if len(by_library) and not network.device:  # with one, a channel may also stand for what a write paid
        routes = _with_rows(routes, by_library, network.library_router.find(pair_src[by_library], pair_dst[by_library]))
    return Pairs(pair_src, pair_dst, routes, use_pair, np.append(slot, -slot[replied]))


def _with_rows(routes: Routes, rows: Ints, others: Routes) -> Routes:
    shape = len(routes.links), max(routes.links.shape[1], others.links.shape[1])
    links, shares = np.full(shape, -1), np.ones(shape)
    for chosen, source in ((np.arange(shape[0]), routes), (rows, others)):
        width = source.links.shape[1]
        links[chosen], shares[chosen] = -1, 1
        links[chosen, :width], shares[chosen, :width] = source.links, 1 if source.shares is None else source.shares
    latency, kind = routes.latency.copy(), routes.kind.copy()
    latency[rows], kind[rows] = others.latency, others.kind
    return Routes(links, None if routes.shares is None and others.shares is None else shares, latency, kind)


def _peers_named(role: Role) -> dict[Peers, int]:
    """The tuples of peers that the role's first GPU names, and what it needs of its routes to them."""
    slots: dict[Peers, int] = {}
    for phase in naming_peers(role.phases):
        if type(phase) is Write:
            slots.setdefault(phase.to, 0)
            if phase.channel:
                slots[phase.to] |= _Need.LIBRARY_ROUTE
        elif type(phase) is not Collective:
            slots.setdefault(peers := peers_of(phase), 0)
            if awaits_reply(phase):
                slots[peers] |= _Need.REPLY
    return slots


def _uses(role: Role, slots: dict[Peers, int], network: Network) -> Ints:
    """Rows of sources, destinations, slots and needs."""
    if role.relations:
        peers = np.hstack([np.array(role.relation(first), np.int64) for first in slots])
    else:
        peers = np.tile([peer for first in slots for peer in first], (len(role.gpus), 1))
    dst = places_of(peers, network)
    if (dst < 0).any():
        _refuse_strangers(role.gpus[int(np.argmax((dst < 0).any(axis=1)))], role, network)
    lengths = [len(first) for first in slots]
    slot = np.repeat(np.arange(1, len(slots) + 1), lengths)
    needs = np.repeat(list(slots.values()), lengths)
    src = places_of(np.array(role.gpus), network)[:, None]
    return np.array(np.broadcast_arrays(src, dst, slot, needs), np.int64).reshape(4, -1)


def places_of(gpus: Ints, network: Network) -> Ints:
    """The place of each GPU number, or -1."""
    known = network.gpus
    if known[-1] == len(known) - 1:  # numbered without gaps, as nearly always
        return np.where(gpus < len(known), gpus, -1).astype(np.int64)
    numbers = np.array(known)
    places = np.minimum(np.searchsorted(numbers, gpus), len(known) - 1)
    return np.where(numbers[places] == gpus, places, -1)


def _refuse_strangers(gpu: int, role: Role, network: Network) -> None:
    for phase in role.phases:
        if type(phase) is not Collective:
            with located(f"GPU {gpu}, {phase.name or f'a {phase.op}'}"):
                network.check_gpus(role.relation(peers_of(phase))[role.gpus.index(gpu)])
