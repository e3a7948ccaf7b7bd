"""The phases that a kernel with traffic becomes on one GPU."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from eidola_lite.importers.replay.events import UNEVEN, CommCall, Event, Group, Ranks, SendOrRecv, calls_in
from eidola_lite.importers.replay.fused import FusedKernels
from eidola_lite.importers.replay.script import Script, Slot, phase
from eidola_lite.importers.replay.stand_ins import StandIns
from eidola_lite.importers.report import Report
from eidola_lite.profiles import Collective, Compute, Fence, Phase, Wait, Write
from eidola_lite.profiles.phases.base import changed
from eidola_lite.profiles.streams import Streams

_Communicator = tuple[Group, int]
"""A group, and which of the communicators on it."""


class TrafficPhases:
    """Fills the slots of each GPU's script.

    A GPU that mirrors a recorded rank makes that rank's calls on groups of its own. Such calls are simulated only
    if all members of the group turn out to make the same ones, and otherwise keep their recorded time.
    """

    def __init__(self, scripts: dict[int, Script], ranks: Ranks, stand_ins: StandIns, report: Report) -> None:
        self._scripts, self._stand_ins, self._report = scripts, stand_ins, report
        self._fused = FusedKernels(ranks, stand_ins)
        self._with_peers = {rank for rank, trace in ranks.items() if any(map(_names_peers, trace.events))}
        self._series: dict[int, dict[int, list[CommCall]]] = {rank: defaultdict(list) for rank in ranks}
        self._positions: dict[CommCall, int] = {}
        for rank, _, call in calls_in(ranks):
            if call.series is not None:
                self._positions[call] = len(self._series[rank][call.series])
                self._series[rank][call.series].append(call)
        self._comms = {gpu: self._comms_of(gpu) for gpu in stand_ins.source}
        self._uneven = self._agreed()
        for gpu, comms in self._comms.items():
            self._comms[gpu] = {series: comm for series, comm in comms.items() if comm in self._uneven}

    def _comms_of(self, gpu: int) -> dict[int, _Communicator]:
        """The communicator on which the GPU makes each series of calls."""
        comms: dict[int, _Communicator] = {}
        seen: Counter[Group] = Counter()
        for series, calls in sorted(self._series[self._stand_ins.source[gpu]].items()):
            group = self._stand_ins.group(calls[0].group or (), gpu)
            # An exchange's members each have a part of their own, so mirrors can copy it only as a whole.
            if group and (not calls[0].transfers or tuple(map(self._stand_ins.source.get, group)) == calls[0].group):
                comms[series] = group, seen[group]
                seen[group] += 1
        return comms

    def _agreed(self) -> dict[_Communicator, set[int]]:
        """The communicators whose members all make the same calls, each with the positions of its uneven calls."""
        members: dict[_Communicator, Counter[tuple[int, int]]] = defaultdict(Counter)
        for gpu, comms in self._comms.items():
            for series, comm in comms.items():
                members[comm][self._stand_ins.source[gpu], series] += 1
        uneven = {}
        for comm, parts in members.items():
            calls = [self._series[rank][series] for rank, series in parts]
            signatures = {tuple(map(_signature, each)) for each in calls}
            if parts.total() == len(comm[0]) and len(signatures) == 1:
                uneven[comm] = {index for index, same in enumerate(zip(*calls)) if _is_uneven(same, len(comm[0]))}
        return uneven

    def streams(self) -> dict[int, Streams]:
        """The phases of every GPU. GPUs that play one rank in the same groups share their streams."""
        made: dict[object, Streams] = {}
        gpus = {}
        for gpu, rank in self._stand_ins.source.items():
            is_own = rank in self._with_peers or any(self._uneven[comm] for comm in self._comms[gpu].values())
            key = gpu if is_own else (rank, *self._comms[gpu].items())
            if key not in made:
                made[key] = {name: tuple(self._filled(items, gpu)) for name, items in self._scripts[rank].items()}
            gpus[gpu] = made[key]
        return gpus

    def _filled(self, items: list[Phase | Slot], gpu: int) -> Iterator[Phase]:
        for item in items:
            if not isinstance(item, Slot):
                yield item
                continue
            phases = self._phases(item, gpu)
            if item.after:
                phases[0] = changed(phases[0], after=item.after)
            if item.event.label:
                phases[-1] = changed(phases[-1], id=item.event.label)
            yield from phases

    def _phases(self, slot: Slot, gpu: int) -> list[Phase]:
        event, call = slot.event, slot.event.call
        if copy := event.peer_copy:
            peer = self._stand_ins.peer(copy.peer or 0, gpu)
            return [Write(peer, copy.bytes or 0, copy.flag, name=event.name), Fence()]
        if call is None:
            return self._fused.phases(event, slot.duration, gpu)
        recorded = phase(Compute, name=event.name, duration=slot.duration)
        comm = None if call.series is None else self._comms[gpu].get(call.series)
        if comm is None and call.transfers:
            return self._transfers(call.transfers, recorded, gpu)
        if comm is None:
            self._report.tally(
                "The recorded time stands for {collective kernel} whose group has no regular pattern that the "
                "mirrored ranks could follow. Record more ranks to simulate them.",
                call.series is not None,
                warn=True,
            )
            return [recorded]
        (group, number), index = comm, self._positions[call]
        shape = _collective(call, group, gpu, self._stand_ins.source[gpu], index in self._uneven[comm])
        collective = phase(Collective, group=group, name=event.name, tag=f"{number}.{index}", **shape)
        if call.kind == "all_to_all" and len(call.transfers) == 1 == len(group) - 1:
            # A long send starts only once its receiver has called.
            flag = f"{call.transfers[0].flag} ready"
            ready = Wait(flag) if call.transfers[0].is_send else Write(sum(group) - gpu, flag=flag)
            return [changed(ready, name=event.name), collective]
        share = event.rule.compute if event.rule else 0
        return [recorded.scaled(share), collective] if share else [collective]

    def _transfers(self, transfers: tuple[SendOrRecv, ...], recorded: Compute, gpu: int) -> list[Phase]:
        """A message whose other side is missing still loads the links, and its kernel keeps the recorded time."""
        ready: list[Phase] = []
        sends: list[Phase] = []
        ends: list[Phase] = []
        stand_ins, name, is_paired = self._stand_ins, recorded.name, True
        for transfer in transfers:
            if transfer.peer is None or transfer.bytes is None:
                is_paired = False
                continue
            peer, flag = stand_ins.peer(transfer.peer, gpu), transfer.flag
            is_twin = stand_ins.source.get(peer) == transfer.peer and stand_ins.peer(stand_ins.source[gpu], peer) == gpu
            if flag is None or not is_twin:
                is_paired = False
                sends += [Write(peer, transfer.bytes, name=name)] if transfer.is_send else []
            elif transfer.is_send:
                sends += [Wait(f"{flag} ready", name=name)] if transfer.is_handshake else []
                sends.append(Write(peer, transfer.bytes, flag, name=name))
            else:
                ready += [Write(peer, flag=f"{flag} ready", name=name)] if transfer.is_handshake else []
                ends.append(Wait(flag, name=name))
        if not is_paired:
            self._report.tally(
                "The recorded time stands for {send or receive kernel} with no size, peer or recorded other side.",
                warn=True,
            )
        return [*ready, *sends, *([] if is_paired else [recorded]), *ends, *([Fence()] if sends else [])]


def _names_peers(event: Event) -> bool:
    """Whether the event's phases name particular GPUs, and so differ from one mirror to the next."""
    return bool(event.peer_copy or (event.call.transfers if event.call else event.rule))


def _signature(call: CommCall) -> tuple[object, ...]:
    """What all members' calls of one collective have in common."""
    return call.kind, call.root, None if call.kind in UNEVEN else call.bytes


def _is_uneven(calls: tuple[CommCall, ...], members: int) -> bool:
    if calls[0].kind != "all_to_all":
        return calls[0].kind in UNEVEN
    has_splits = any(call.splits and len(call.splits) == members and len(set(call.splits)) > 1 for call in calls)
    return has_splits or len({call.bytes for call in calls}) > 1


def _collective(call: CommCall, group: Group, gpu: int, rank: int, is_uneven: bool) -> dict[str, Any]:
    """The kind and the sizes of a call on one GPU. Every uneven call is played as an all-to-all with splits."""
    recorded = call.group or group
    size = (call.bytes or 0) * (len(recorded) if call.is_shard else 1)
    root = call.root if call.root is not None and call.root < len(group) else 0
    if not is_uneven:
        return {"kind": call.kind, "bytes": size, "root": group[root] if root else None}
    members, place = len(group), group.index(gpu)
    if call.kind == "gather":
        splits = tuple(size if to == root else 0 for to in range(members))
    elif call.kind == "scatter":
        splits = (size / members if place == root else 0,) * members
    elif call.splits and len(call.splits) == members and rank in recorded:
        # A mirror sends as much to its k-th neighbour as the recorded rank does to its own.
        turn = (recorded.index(rank) - place) % members
        splits = call.splits[turn:] + call.splits[:turn]
    else:
        splits = (size / members,) * members
    return {"kind": "all_to_all", "bytes": sum(splits), "splits": splits}
