"""Which collective phases on different GPUs are one and the same collective."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from eidola_lite.collectives.plan import Plan, Planner
from eidola_lite.errors import InputError, listed, located
from eidola_lite.profiles import Collective
from eidola_lite.profiles.collective_kinds import KINDS
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.base import Peers, with_peers
from eidola_lite.profiles.streams import Streams
from eidola_lite.topology.network import Network


@dataclass(eq=False)
class Members:
    """A group, in the order in which it was first given."""

    gpus: tuple[int, ...]
    rank_of: dict[int, int]


@dataclass(eq=False)
class MatchedCollective:
    """One collective, and its phase on each rank. A group of one has no plan."""

    members: Members
    phases: list[Collective | None]
    plan: Plan | None = None


@dataclass
class Matching:
    all: list[MatchedCollective] = field(default_factory=list)
    by_stream: dict[tuple[int, str], list[MatchedCollective]] = field(default_factory=dict)
    """Those of each GPU and stream, in the stream's order."""
    ranks_by_stream: dict[tuple[int, str], list[tuple[int, ...]]] = field(default_factory=dict)
    """Beside each of them, the GPU's rank; in a folded run, all the ranks that it stands for."""
    planner: Planner | None = None


class Call(NamedTuple):
    """What a collective's plan depends on, apart from its group and its splits."""

    kind: str
    bytes: float
    algorithm: str
    root: int
    """As a rank."""


def call_of(phase: Collective, group: Peers) -> Call:
    return Call(phase.kind, phase.bytes, phase.algorithm, 0 if phase.root is None else group.index(phase.root))


class Seat(NamedTuple):
    """In a folded run, the group that is played for a GPU's own, and the ranks that the GPU stands for there."""

    gpus: Peers
    ranks: tuple[int, ...]


class _Joining(NamedTuple):
    """One GPU's phase, and where it goes."""

    phase: Collective
    members: Members
    ranks: tuple[int, ...]


def match_collectives(
    profile: ProfileData,
    network: Network,
    planner: Planner,
    work: Mapping[int, Streams] | None = None,
    seats: Mapping[tuple[int, Peers], Seat] | None = None,
) -> Matching:
    """Pair the k-th collective of a group and tag on every member, and plan it.

    A folded run gives the `work` of the GPUs that it plays, and their `seats`.
    """
    groups = _Groups(network, seats or {})
    calls = {
        (gpu, name): found
        for gpu, streams in (profile.gpus if work is None else work).items()
        for name, stream in streams.items()
        if (found := [groups.joining(gpu, phase) for phase in stream if type(phase) is Collective])
    }
    by_stream_name = _on_several_streams(calls)
    matching = Matching(planner=planner)
    series: dict[object, list[MatchedCollective]] = {}
    for (gpu, name), found in calls.items():
        joined = matching.by_stream[gpu, name] = []
        counts: dict[object, int] = {}
        for phase, members, ranks in found:
            key = members, phase.tag
            so_far = series.setdefault((key, name) if key in by_stream_name else key, [])
            position = counts[key, ranks[0]] = counts.get((key, ranks[0]), -1) + 1
            if position == len(so_far):
                so_far.append(MatchedCollective(members, [None] * len(members.gpus)))
                matching.all.append(so_far[-1])
            for rank in ranks:
                so_far[position].phases[rank] = phase
            joined.append(so_far[position])
    _plan_all(series, planner)
    for stream, found in calls.items():
        matching.ranks_by_stream[stream] = [
            each.ranks if each.members is matched.members else (matched.members.rank_of[stream[0]],)
            for each, matched in zip(found, matching.by_stream[stream])
        ]
    return matching


def _on_several_streams(calls: Mapping[tuple[int, str], list[_Joining]]) -> set[object]:
    """Where one GPU calls on a group and tag from several streams, order alone is ambiguous: names must match too."""
    stream_of: dict[object, str] = {}
    several: set[object] = set()
    calling_streams = Counter(gpu for gpu, _ in calls)
    for (gpu, name), found in calls.items():
        if calling_streams[gpu] == 1:
            continue
        for members, tag, rank in {(each.members, each.phase.tag, each.ranks[0]) for each in found}:
            if stream_of.setdefault((members, tag, rank), name) != name:
                several.add((members, tag))
    return several


def _plan_all(series: Mapping[object, list[MatchedCollective]], planner: Planner) -> None:
    """A call that repeats, as each layer's does, is planned once."""
    earlier: dict[tuple[object, ...], MatchedCollective] = {}
    for so_far in series.values():
        for position, matched in enumerate(so_far, start=1):
            alike = earlier.setdefault((matched.members, *map(id, matched.phases)), matched)
            matched.plan = planned(matched, position, planner) if alike is matched else alike.plan
            matched.members = alike.members


class _Groups:
    """One Members for each set of GPUs. Tuples are looked up by identity first, as they may be long."""

    def __init__(self, network: Network, seats: Mapping[tuple[int, Peers], Seat]) -> None:
        self._network, self._seats = network, seats
        self._by_identity: dict[int, Members] = {}
        self._by_set: dict[frozenset[int], Members] = {}
        self._joinings: dict[tuple[int, int], _Joining] = {}

    def joining(self, gpu: int, phase: Collective) -> _Joining:
        if (known := self._joinings.get((gpu, id(phase)))) is None:
            known = self._joinings[gpu, id(phase)] = self._find(gpu, phase)
        return known

    def _find(self, gpu: int, phase: Collective) -> _Joining:
        gpus = phase.group or self._network.gpus
        if self._seats and (seat := self._seats.get((gpu, gpus))):
            return _Joining(with_peers(phase, seat.gpus), self._members(seat.gpus, phase), seat.ranks)
        members = self._members(gpus, phase)
        if gpu not in members.rank_of:
            raise InputError(f"GPU {gpu} calls {phase.kind} on a group that it is not in: {listed(members.gpus)}")
        return _Joining(phase, members, (members.rank_of[gpu],))

    def _members(self, gpus: Peers, phase: Collective) -> Members:
        if id(gpus) not in self._by_identity:
            if (key := frozenset(gpus)) not in self._by_set:
                with located(f"the group of {phase.kind}"):
                    self._network.check_gpus(gpus)
                self._by_set[key] = Members(gpus, {gpu: rank for rank, gpu in enumerate(gpus)})
            self._by_identity[id(gpus)] = self._by_set[key]
        return self._by_identity[id(gpus)]


@dataclass(eq=False)
class _Unfilled:
    """A collective that some ranks have called, from a stream of this name."""

    matched: MatchedCollective
    stream: str
    calls: dict[int, Collective] = field(default_factory=dict)


class OpenMatching:
    """Matches calls one at a time, as programs make them, and adds each collective to a `Matching`."""

    def __init__(self, matching: Matching, network: Network, planner: Planner) -> None:
        self.matching, self._planner, self._groups = matching, planner, _Groups(network, {})
        self._unfilled: dict[tuple[Members, str | None], list[_Unfilled]] = {}
        self._so_far: Counter[object] = Counter()

    def join(self, gpu: int, stream: str, phase: Collective, other_streams: Container[str]) -> MatchedCollective:
        """Give the first collective of this group and tag that the GPU has not called, or else a new one.

        One that came from the namesake of one of its `other_streams` is left to that. The plan is made at the first
        call, or with splits at the last.
        """
        members = self._groups.joining(gpu, phase).members
        series = self._unfilled.setdefault(key := (members, phase.tag), [])
        found = next((each for each in series if gpu not in each.calls and each.stream not in other_streams), None)
        if found is None:
            series.append(found := _Unfilled(MatchedCollective(members, [None] * len(members.gpus)), stream))
            self.matching.all.append(found.matched)
        self._so_far[key, gpu] += 1
        found.calls[gpu], matched = phase, found.matched
        first, is_full = next(iter(found.calls.values())), len(found.calls) == len(members.gpus)
        if _signature(phase) != _signature(first):
            with located(f"collective {self._so_far[key, gpu]} of GPUs {listed(members.gpus)}"):
                raise _mismatch(next(iter(found.calls)), first, gpu, phase)
        if (len(found.calls) == 1) if phase.splits is None else is_full:
            matched.phases = [found.calls.get(member, phase) for member in members.gpus]
            matched.plan = planned(matched, self._so_far[key, gpu], self._planner)
        elif phase.splits is not None:
            matched.phases[members.rank_of[gpu]] = phase
        if is_full:
            series.remove(found)
        self.matching.by_stream.setdefault((gpu, stream), []).append(matched)
        return matched


def _mismatch(first_gpu: int, first: Collective, gpu: int, phase: Collective) -> InputError:
    calls = f"GPU {first_gpu} calls {_describe(first)}, and GPU {gpu} {_describe(phase)}"
    return InputError(f"the calls don't match: {calls}")


def planned(matched: MatchedCollective, position: int, planner: Planner) -> Plan | None:
    gpus = matched.members.gpus
    calls = {gpu: phase for gpu, phase in zip(gpus, matched.phases) if phase is not None}
    first_gpu, first = next(iter(calls.items()))
    with located(f"collective {position} of GPUs {listed(gpus)}"):
        if len(calls) < len(gpus):
            hint = ". Without a `group`, a collective spans the whole topology" if first.group is None else ""
            missing = listed(gpu for gpu in gpus if gpu not in calls)
            raise InputError(
                f"the calls don't match: GPU {first_gpu} calls {_describe(first)}, and GPU {missing} never does{hint}"
            )
        for gpu, phase in calls.items():
            if phase is not first and _signature(phase) != _signature(first):
                raise _mismatch(first_gpu, first, gpu, phase)
            if phase.splits is not None and len(phase.splits) != len(gpus):
                raise InputError(f"GPU {gpu} gives {len(phase.splits)} splits for a group of {len(gpus)}")
        if first.root is not None and first.root not in gpus:
            raise InputError(f"the root, GPU {first.root}, is not in the group")
        if len(gpus) == 1:
            return None
        order = first.group if first.group and _order_matters(first) else gpus
        if order != gpus:  # ranks follow this call's order, not that of an earlier call on the same GPUs
            matched.members = Members(order, {gpu: rank for rank, gpu in enumerate(order)})
        splits = None if first.splits is None else tuple(calls[gpu].splits or () for gpu in order)
        root = order.index((first.group or order)[0] if first.root is None else first.root)
        return planner.plan(first.kind, first.bytes, order, first.algorithm, root, splits)


def _order_matters(phase: Collective) -> bool:
    return KINDS[phase.kind].order_matters or phase.splits is not None


def _signature(phase: Collective) -> tuple[object, ...]:
    size = phase.bytes if phase.splits is None else "splits"
    return phase.kind, size, phase.algorithm, phase.root, phase.group if _order_matters(phase) else None


def _describe(phase: Collective) -> str:
    words = [phase.kind, f"of {phase.bytes:,.0f} bytes" if phase.splits is None else "with splits"]
    if phase.algorithm != "auto":
        words.append(f"by {phase.algorithm}")
    if phase.root is not None:
        words.append(f"from root {phase.root}")
    if phase.group and _order_matters(phase):
        words.append(f"on {listed(phase.group)}")
    return " ".join(words)
