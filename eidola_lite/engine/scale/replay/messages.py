"""Writes, waits and fences in a replay: what each takes on empty links, and which write ends which wait."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import cast

import numpy as np

from eidola_lite.engine.gpu.costs import device_channel, issue_time
from eidola_lite.engine.pairs import Pairs, places_of
from eidola_lite.engine.paths import PLAIN
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.claims import Claims
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.engine.scale.replay.reactions import Reaction, Reactions
from eidola_lite.profiles import Fence, Phase, Wait, Write
from eidola_lite.profiles.phases.base import Peers
from eidola_lite.results.columns import rows_by_value
from eidola_lite.topology.library import LINK_KINDS
from eidola_lite.topology.links import along
from eidola_lite.units import PS, Ints, picoseconds


class Sending:
    """One kind of write, from each of a part's GPUs to its one peer. Arrays have an entry for each of them."""

    def __init__(self, part: ScorePart, write: Write, pairs: Pairs) -> None:
        network, device, self.part, self.write = part.network, part.network.device, part, write
        if len(write.to) > 1:
            raise Irregular
        self.dst = places_of(np.array(part.role.relation(write.to))[:, 0], network)
        if (self.dst == part.places).any():
            raise Irregular
        self.pair = pairs.rows(part.places, self.dst)
        routes, self.latency, kind = (
            each[self.pair] for each in (pairs.routes.links, pairs.routes.latency, pairs.routes.kind)
        )
        channels, issue, fence = [write.channel or PLAIN] * len(LINK_KINDS), *np.zeros((2, len(LINK_KINDS)))
        if pays := device is not None and write.channel is None:
            assert device
            signals, by_copy = write.flag is not None, write.engine == "copy"
            channels = [device_channel(device, each, signals=signals, by_copy_engine=by_copy) for each in LINK_KINDS]
            issue += [0 if by_copy else issue_time(device, [each]) for each in LINK_KINDS]
            fence += [picoseconds(device[f"fence.{each}"]) for each in LINK_KINDS]
        self.efficiency, self.max_rate, step_latency = np.array(
            [(each.efficiency, each.max_rate or np.inf, picoseconds(each.latency)) for each in channels]
        )[kind].T
        self.issue, self.delay = issue[kind], self.latency + step_latency
        self.until_posted = self.issue * (kind == LINK_KINDS.index("network"))
        self.acknowledgement, self.fence_cost = self.latency * pays, fence[kind]

        wire = network.links.wire_bytes(routes, np.full(len(routes), float(write.bytes))) / self.efficiency[:, None]
        if pairs.routes.shares is not None:
            wire *= pairs.routes.shares[self.pair]
        on_hop = wire / along(network.links.bandwidth, routes, 1) * PS
        self.duration = np.rint(np.maximum(on_hop.max(axis=1), write.bytes / self.max_rate * PS))
        column, hop = np.nonzero(on_hop)
        time = on_hop[column, hop]
        self.claims = Claims(
            column, routes[column, hop], time, time / np.maximum(self.duration[column], 1), np.ones(len(time))
        )
        """As a `Meeting`'s."""


@dataclass(frozen=True, eq=False)
class Awaiting:
    """One kind of wait. Each GPU of its part is written to by the GPU at `columns` in `sender`."""

    sender: ScorePart
    columns: Ints
    reaction: Reaction


class Post:
    """The writes of all parts. A write is named by its part and its row."""

    def __init__(self, parts: list[ScorePart], pairs: Pairs, reactions: Reactions) -> None:
        self.sendings: list[Sending] = []
        self.needs: dict[ScorePart, dict[int, list[int]]] = {part: {} for part in parts}
        """By row: the write that a wait awaits, those that a fence awaits, and the one that a write must follow."""
        self._writes_to: dict[tuple[int, str | None], list[tuple[ScorePart, Peers, int]]] = defaultdict(list)
        for part in parts:
            self._note_writes(part, pairs)
        for part in parts:
            self._note_waits(part, reactions)

    def _note_writes(self, part: ScorePart, pairs: Pairs) -> None:
        receivers = {}
        for rows in _rows_by_kind(part, Write):
            sending = Sending(part, write := cast(Write, part.order.phases[rows[0]]), pairs)
            self.sendings.append(sending)
            part.assign(rows, sending)
            receivers[write.to] = sending.dst.min()
        for rows in _rows_by_kind(part, Fence):
            part.assign(rows, part.order.phases[rows[0]])
        last: dict[Peers, int] = {}
        unfenced: dict[Peers, int] = {}
        for row in np.flatnonzero(part.is_of(Write, Fence)).tolist():
            if isinstance(phase := part.order.phases[row], Write):
                self.needs[part][row] = [last[phase.to]] if phase.to in last else []
                last[phase.to] = unfenced[phase.to] = row
                self._writes_to[receivers[phase.to], phase.flag].append((part, phase.to, row))
            elif cast(Fence, phase).until == "landed":
                self.needs[part][row], unfenced = list(unfenced.values()), {}
            else:
                raise Irregular

    def _note_waits(self, part: ScorePart, reactions: Reactions) -> None:
        for rows in _rows_by_kind(part, Wait):
            wait = cast(Wait, part.order.phases[rows[0]])
            writes = self._writes_to[part.places.min(), wait.flag]
            if len({(sender, peers) for sender, peers, _ in writes}) != 1:
                raise Irregular
            sender = writes[0][0]
            sending = sender.ops[sender.op_of[writes[0][2]]]
            others = (each for each in self.sendings if each.write.flag == wait.flag and each.part is not sender)
            if sorted(sending.dst) != sorted(part.places) or any(
                np.isin(each.dst, part.places).any() for each in others
            ):
                raise Irregular
            for row in rows.tolist():
                if (count := cast(Wait, part.order.phases[row]).count or 0) > len(writes):
                    raise Irregular
                self.needs[part][row] = [writes[count - 1][2]]
            columns = np.argsort(sending.dst)[np.argsort(np.argsort(part.places))]
            part.assign(rows, Awaiting(sender, columns, reactions.to(wait, part)))


def _rows_by_kind(part: ScorePart, wanted: type[Phase]) -> list[Ints]:
    rows = np.flatnonzero(part.is_of(wanted))
    return [rows[own] for own in rows_by_value(part.order.kind[rows]).values()] if len(rows) else []
