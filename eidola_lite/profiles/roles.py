"""A role is a set of GPUs that do the same work, each with its own peers. Its phases are kept only once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, located, quoted
from eidola_lite.profiles.order import check_order
from eidola_lite.profiles.phases.base import Peers, Phase, naming_peers, peers_of
from eidola_lite.profiles.phases.collective import Collective
from eidola_lite.profiles.streams import Streams, as_streams, distinct_phases, rewrite_alike, sequences

Relation = Sequence[Peers]
"""For each GPU of a role, the GPUs that stand in one relation to it: its next stage, say, or its tensor group."""


@dataclass(frozen=True, eq=False)
class Role:
    """Symmetric GPUs: their phases are the same, apart from the peers that these name."""

    gpus: tuple[int, ...]
    streams: Streams
    """Those of the first GPU."""
    relations: Mapping[Peers, Relation] = field(default_factory=dict)
    """By the peers that the first GPU's phases name. Peers that are not here are the same for all."""
    title: str = ""
    """What a sentence calls these GPUs, such as "stage 2 of 4"."""

    @cached_property
    def phases_each(self) -> int:
        return sum(map(len, sequences(self.streams)))

    @cached_property
    def cost_each(self) -> int:
        """The phases of one GPU, and a transfer for each peer that they write to or read from."""
        named = naming_peers(phase for each in sequences(self.streams) for phase in each)
        return self.phases_each + sum(len(peers_of(phase)) for phase in named if not isinstance(phase, Collective))

    @cached_property
    def phases(self) -> list[Phase]:
        """The distinct phases of the first GPU."""
        return distinct_phases(self.streams)

    def relation(self, peers: Peers) -> Relation:
        """What each GPU names where the first names `peers`."""
        return self.relations.get(peers) or [peers] * len(self.gpus)

    def all_relations(self) -> list[Relation]:
        return [self.relation(peers) for peers in dict.fromkeys(map(peers_of, naming_peers(self.phases))) if peers]

    def streams_at(self, position: int) -> Streams:
        """The streams of the GPU at this position in `gpus`."""
        if not position or not self.relations:
            return self.streams

        def with_own_peers(phase: Phase) -> Phase:
            relation = self.relations.get(peers_of(phase))
            return phase._with_peers(relation[position]) if relation else phase

        return rewrite_alike(self.streams, with_own_peers, in_programs=False)


def alike(gpus: Sequence[int], work_of: Callable[[int], Any], relations: Sequence[Relation] = ()) -> list[Role]:
    """Roles for GPUs whose work differs only in the peers that it names.

    `work_of` gives a GPU's phases or streams, and is called for few of them. Every tuple of peers that differs
    from GPU to GPU must be among `relations`, each of which has an entry for each of `gpus`.
    """
    if not gpus:
        return []
    known: dict[Peers, Relation] = {}
    for relation in relations:
        other = known.setdefault(relation[0], relation)
        if other is not relation and list(other) != list(relation):
            # Two relations coincide on the first GPU, whose phases therefore cannot stand for those where they don't.
            roles = []
            for agree in (True, False):
                part = [at for at, (ours, theirs) in enumerate(zip(relation, other)) if (ours == theirs) is agree]
                roles += alike([gpus[at] for at in part], work_of, [[each[at] for at in part] for each in relations])
            return roles
    with located(f"GPU {gpus[0]}"):
        streams = as_streams(work_of(gpus[0]))
    varying = {first: relation for first, relation in known.items() if relation.count(first) < len(relation)}
    return [Role(tuple(gpus), streams, varying)] if streams else []


def shared_work(gpus: Any) -> list[Role]:
    """Make a role for each object that GPUs were given as their work."""
    if not isinstance(gpus, Mapping):
        raise InputError(f"a profile maps GPU numbers to their phases, and {quoted(gpus)} does not")
    numbered = {units.whole(gpu, "a GPU's number"): work for gpu, work in gpus.items()}
    sharing: dict[int, list[int]] = {}
    for gpu in sorted(numbered):
        sharing.setdefault(id(numbered[gpu]), []).append(gpu)
    return [role for sharers in sharing.values() for role in alike(sharers, numbered.__getitem__)]


def checked_roles(gpus: Any, known: Sequence[Role] = ()) -> list[Role]:
    """The roles of work that we did not make ourselves, and any `known` ones, with their `id` and `after` checked."""
    roles = [*known, *shared_work(gpus)]
    for role in roles:
        with located(f"GPU {role.gpus[0]}"):
            check_order(role.streams)
    return roles


class StreamsByGpu(Mapping[int, Streams]):
    """Each GPU's streams, made when they are first asked for."""

    def __init__(self, gpus: Collection[int], make: Callable[[int], Streams]) -> None:
        self._gpus, self._make = gpus, make
        self._made: dict[int, Streams] = {}

    def __getitem__(self, gpu: int) -> Streams:
        if gpu not in self._made:
            self._made[gpu] = self._make(gpu)
        return self._made[gpu]

    def __contains__(self, gpu: object) -> bool:
        return gpu in self._gpus

    def __iter__(self) -> Iterator[int]:
        return iter(self._gpus)

    def __len__(self) -> int:
        return len(self._gpus)

    def __repr__(self) -> str:
        return repr(dict(self))
