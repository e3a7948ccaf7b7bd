"""The groups on which a profile calls collectives, and what each call does to their GPUs and links."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from eidola_lite.collectives.matching import Call, call_of
from eidola_lite.collectives.plan import Family, Planner
from eidola_lite.engine.collective.lanes import refined
from eidola_lite.engine.pairs import places_of
from eidola_lite.engine.scale.colours import Colours, mix, of_floats
from eidola_lite.profiles import Collective
from eidola_lite.profiles.phases.base import Peers
from eidola_lite.profiles.roles import Role
from eidola_lite.topology.network import Network
from eidola_lite.units import Ints

BY_BYTES, BY_SCHEDULE, BY_POSITION = range(3)
"""How finely a collective's ranks and links are told apart: by what they carry, also by when, or each by itself."""


class Irregular(Exception):
    """Work that a shortcut does not handle. Played in full, it runs or gets its error."""


@dataclass(frozen=True, eq=False)
class Use:
    """One call, by those groups of a batch that have alike plans for it."""

    call: Call
    members: Ints
    """Rows of the batch."""
    links: Ints
    rank_labels: Colours
    link_labels: Colours
    """What the call does to each rank and each link."""
    hops: Ints | None
    """Rows of a sender's rank, a receiver's and a position in `links`, if links are to differ where their users do."""


@dataclass(eq=False)
class Batch:
    """Groups whose first ranks do the same work, and name them in the same place of it."""

    origin: Hashable
    gpus: Ints
    """Places, with a row for each group, in rising order."""
    slots: Ints
    """Which of its own groups this is to each member, counted in the order of first use."""
    detail: int
    uses: list[Use] = field(default_factory=list)


def batches_of(
    roles: Sequence[Role], shapes: list[int], network: Network, planner: Planner, detail: Mapping[Hashable, int]
) -> list[Batch]:
    slot_of: dict[int, dict[int, int]] = defaultdict(dict)
    by_origin: dict[tuple[int, int], list[Peers]] = defaultdict(list)
    calls_at: dict[tuple[int, int], dict[Call, bool]] = {}
    known = _KnownGroups()
    for role, shape in zip(roles, shapes):
        for slot, (first, calls) in enumerate(_calls_by_group(role, network).items()):
            calls_at[shape, slot] = calls
            for gpu, given in zip(role.gpus, role.relation(first)):
                group = known.same_object(given)
                if slot_of[id(group)].setdefault(gpu, slot) != slot:
                    raise Irregular
                if gpu == group[0]:
                    by_origin[shape, slot].append(group)
    if sum(map(len, by_origin.values())) < len(slot_of):
        raise Irregular
    batches = []
    for origin, groups in by_origin.items():
        groups.sort(key=min)
        if any(slot_of[id(group)].keys() != set(group) for group in groups):
            raise Irregular
        numbers = np.array(groups)
        slots = np.array([[slot_of[id(group)][gpu] for gpu in group] for group in groups])
        is_uneven = any(calls_at[origin].values())  # its plan does not say what each rank sends
        batch = Batch(
            origin, places_of(numbers, network), slots, BY_POSITION if is_uneven else detail.get(origin, BY_BYTES)
        )
        for call in calls_at[origin]:
            families = planner.families(call.kind, call.bytes, numbers, call.algorithm, call.root)
            batch.uses += [_use(batch, call, family) for family in families]
        batches.append(batch)
    return batches


class _KnownGroups:
    """One tuple for each group. Tuples are looked up by identity first, as they may be long."""

    def __init__(self) -> None:
        self._by_identity: dict[int, Peers] = {}
        self._by_set: dict[frozenset[int], Peers] = {}

    def same_object(self, group: Peers) -> Peers:
        if id(group) not in self._by_identity:
            known = self._by_identity[id(group)] = self._by_set.setdefault(frozenset(group), group)
            if known is not group and known != group:  # the same GPUs in another order
                raise Irregular
        return self._by_identity[id(group)]


def _calls_by_group(role: Role, network: Network) -> dict[Peers, dict[Call, bool]]:
    """The distinct calls of the role's first GPU, and whether each has splits."""
    calls: dict[Peers, dict[Call, bool]] = defaultdict(dict)
    for phase in role.phases:
        if type(phase) is Collective and len(group := phase.group or network.gpus) > 1:
            if phase.root is not None and phase.root not in group:
                raise Irregular
            call = call_of(phase, group)
            calls[group][call] = calls[group].get(call) or phase.splits is not None
    return calls


def _use(batch: Batch, call: Call, family: Family) -> Use:
    plan, places = family.plan, batch.gpus[family.members[0]]
    if plan.layout.pairs_on_link is not None:
        raise Irregular
    tag = len(batch.uses), family.members[0]
    timing, hops = plan.timing, None
    if batch.detail >= BY_POSITION:
        rank_labels, link_labels = mix(*tag, np.arange(len(places))), mix(*tag, np.arange(family.links.shape[1]))
    elif batch.detail == BY_SCHEDULE:
        lanes, gates = map(mix, refined(timing, of_floats(timing.bytes), np.minimum(timing.gate_rank, 0)))
        by_rank, by_link = np.zeros(len(places) + 1, np.uint64), np.zeros(len(plan.layout.links) + 1, np.uint64)
        np.add.at(by_rank, timing.gate_rank, gates)
        np.add.at(by_link, timing.routes, lanes[:, None])
        rank_labels, link_labels = mix(*tag, by_rank[:-1]), mix(*tag, by_link[family.links[0]])
        lane, hop = np.nonzero(timing.routes >= 0)
        ends = timing.gate_rank[timing.src_gate[lane]], timing.gate_rank[timing.dst_gate[lane]]
        hops = np.array([*ends, plan.used_links.searchsorted(timing.routes[lane, hop])])
    else:
        sent, received = (np.bincount(end, timing.lane_bytes, places.max() + 1) for end in (timing.src, timing.dst))
        rank_labels = mix(*tag, of_floats(sent[places]), of_floats(received[places]))
        link_labels = mix(*tag, of_floats(plan.link_bytes[family.links[0]]))
    return Use(call, family.members, family.links, rank_labels, link_labels, hops)
