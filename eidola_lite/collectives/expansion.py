"""Collectives as plain writes and waits, so that the synchronization policy sets their time."""

from __future__ import annotations

from collections import Counter
from functools import cache, cached_property, partial

import numpy as np

from eidola_lite.collectives.matching import MatchedCollective, Matching
from eidola_lite.collectives.plan import Plan
from eidola_lite.errors import InputError
from eidola_lite.profiles import Channel, Collective, Compute, Fence, Idle, Kernel, Launch, Phase, Wait, Write
from eidola_lite.profiles.data import ProfileData, regrouped
from eidola_lite.profiles.limits import check_size
from eidola_lite.profiles.phases.base import changed
from eidola_lite.profiles.phases.compute import ending_collective
from eidola_lite.topology.network import Network
from eidola_lite.units import PS

_Streams = dict[str, list[Phase]]


def expand_collectives(profile: ProfileData, matching: Matching, network: Network) -> ProfileData:
    """Each channel of a rank becomes a stream. Launch cost, efficiency and step latency stay as they were."""
    plans = [matched.plan for matched in matching.all if matched.plan]
    check_size(2 * sum(plan.timing.write_count for plan in plans), "writes and waits", "Leave expand off")
    expander = Expander(matching, network)
    gpus: dict[int, _Streams] = {}
    for gpu, streams in profile.gpus.items():
        expanded = gpus[gpu] = {name: [] for name in streams}
        for name, stream in streams.items():
            joined = iter(matching.by_stream.get((gpu, name), ()))
            apart = any(type(phase) in (Write, Kernel) for phase in stream)
            for phase in stream:
                if type(phase) is Collective:
                    expander.add(expanded, gpu, name, phase, next(joined), apart=apart)
                else:
                    expanded[name].append(phase)
    return profile.with_roles(regrouped([profile], gpus.__getitem__, {gpu: gpu for gpu in gpus}))


class Expander:
    """Expands the collectives of a matching, one call at a time."""

    def __init__(self, matching: Matching, network: Network) -> None:
        self._matching, self._steps = matching, cache(partial(_Steps, network=network))
        self._numbers: dict[MatchedCollective, int] = {}

    def add(
        self, streams: _Streams, gpu: int, name: str, phase: Collective, matched: MatchedCollective, *, apart: bool
    ) -> None:
        """Add a GPU's part to its stream `name`, and to others beside it.

        A collective must not wait for the stream's own writes, nor they for the collective's. If there may be any, it
        is kept `apart`.
        """
        title, known = phase.name or phase.kind, len(self._numbers)
        if matched.plan is None:
            streams[name].append(Idle(0, name=title, at=phase.at, after=phase.after, id=phase.id))
            return
        self._numbers.update(zip(self._matching.all[known:], range(known, len(self._matching.all))))
        label = f"{phase.kind}.{self._numbers[matched]}"
        strands = self._steps(matched.plan).strands(matched.members.rank_of[gpu], label, title)
        _add(streams, name, phase, matched.plan, label, [[], *strands] if apart or not strands else strands)


def _add(streams: _Streams, name: str, phase: Collective, plan: Plan, label: str, strands: list[list[Phase]]) -> None:
    """The first strand runs on the caller's stream, and the others beside it."""
    (own, *others), title = strands, phase.name or phase.kind
    streams[name] += [Launch(plan.launch / PS, name=title, at=phase.at, after=phase.after, id=label), *own]
    ends = []
    for number, strand in enumerate(others, start=1):
        strand[0] = changed(strand[0], after=(label, *strand[0].after))
        ends.append(strand[-1].id or f"{label}.{number}")
        strand[-1] = changed(strand[-1], id=ends[-1])
        streams.setdefault(f"{name}/channel {number}", []).extend(strand)
    last = Compute((plan.copy + plan.drain) / PS, name=title, after=ends, id=phase.id)
    streams[name].append(ending_collective(last, int(label.rpartition(".")[2])))


class _Steps:
    """A plan's sends and receives, by gate and round."""

    def __init__(self, plan: Plan, network: Network) -> None:
        layout = plan.layout
        if (layout.gate_rank < 0).any():
            raise InputError("reduction in the switch cannot be expanded, since a switch polls no flags")
        self._plan, self._gpus = plan, network.gpus
        self._is_staged = plan.chunks > 1 and layout.steps.max() == 1
        """Whether a gate's rounds overlap, as when a tree sends down while it still sends up. Each is then a strand."""
        self._sends: list[dict[int, list[int]]] = [{} for _ in layout.gate_rank]
        self._receives: list[Counter[int]] = [Counter() for _ in layout.gate_rank]
        for lane, (src, dst, first, count) in enumerate(
            zip(*(column.tolist() for column in (layout.src_gate, layout.dst_gate, layout.first, layout.steps)))
        ):
            self._receives[dst].update(range(first, first + count))
            for round in range(first, first + count):
                self._sends[src].setdefault(round, []).append(lane)

    @cached_property
    def _writes(self) -> list[Write]:
        """For each lane. Even a bare schedule's writes have a channel, which gives them the library's routes."""
        plan = self._plan
        writes = []
        for lane, dst in enumerate(plan.layout.dst):
            rate = float(plan.max_rate[lane]) if np.isfinite(plan.max_rate[lane]) else None
            channel = Channel(plan.efficiency[lane], rate, plan.step_latency[lane] / PS)
            writes.append(Write(self._gpus[dst], float(plan.bytes[lane]), channel=channel))
        return writes

    def strands(self, rank: int, label: str, title: str) -> list[list[Phase]]:
        """The rank's phases, in lists that run side by side."""
        gates = np.flatnonzero(self._plan.layout.gate_rank == rank).tolist()
        return [strand for gate in gates for strand in self._strands_of(gate, label, title) if strand]

    def _strands_of(self, gate: int, label: str, title: str) -> list[list[Phase]]:
        """For each round and chunk: wait for that chunk of the rounds before, then send it."""
        sends, receives = self._sends[gate], self._receives[gate]
        chunks, targets = range(self._plan.chunks), self._plan.layout.dst_gate
        has_left = Fence(until="left", name=title)

        def waits(rounds: list[int], chunk: int) -> list[Phase]:
            return [Wait(f"{label}:{gate}.{round}.{chunk}", receives[round], name=title) for round in rounds]

        strands: list[list[Phase]] = [[]]
        awaited: list[int] = []
        previous: int | None = None
        for round in sorted({*sends, *receives}):
            if round in sends:
                # Writes to one peer leave in order by themselves, so a ring needs no fence between its steps.
                if previous is not None and sends[previous] != sends[round]:
                    strands[-1].append(has_left)
                    if self._is_staged:
                        strands.append([])
                for chunk in chunks:
                    phases = waits(awaited, chunk)
                    for lane in sends[round]:
                        flag = f"{label}:{targets[lane]}.{round}.{chunk}"
                        phases.append(changed(self._writes[lane], flag=flag, name=title))
                    if self._marks_each_chunk:
                        phases.append(changed(has_left, id=f"{label}.{gate}.{round}.{chunk}"))
                        if previous is not None:
                            phases[0] = changed(phases[0], after=(f"{label}.{gate}.{previous}.{chunk}",))
                    strands[-1] += phases
                awaited, previous = [], round
            if round in receives:
                awaited.append(round)
        last_waits = [wait for chunk in chunks for wait in waits(awaited, chunk)]
        if self._is_staged and sends:
            strands[-1].append(has_left)
            return [*strands, last_waits]
        return [strands[0] + last_waits + ([has_left] if sends else [])]

    @property
    def _marks_each_chunk(self) -> bool:
        """Whether a strand must be told that a chunk has left the one before. In a tree, its return shows that."""
        return self._is_staged and self._plan.layout.algorithm != "tree"
