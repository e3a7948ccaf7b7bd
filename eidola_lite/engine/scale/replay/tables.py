"""The record's tables for some of a replay's GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.engine.pairs import places_of
from eidola_lite.engine.phases.compute import compute_facts
from eidola_lite.engine.phases.handler import Facts, Waited
from eidola_lite.engine.recording import by_field
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Clocks, Pass
from eidola_lite.engine.scale.replay.messages import Awaiting, Sending
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.profiles import Collective, Compute, Idle, Phase
from eidola_lite.results.columns import Columns, rows_of, stacked
from eidola_lite.results.record import SCHEMA, GroupCopies, no_rows, typed
from eidola_lite.results.tables import COUNTS
from eidola_lite.results.unfolding import lanes_of_all
from eidola_lite.units import PS, Ints, picoseconds


class Calls(Sequence[Timetable]):
    """The collectives of some groups of each meeting, by meeting, group and call. Each timetable is made on demand."""

    def __init__(self, played: Pass, groups: dict[Meeting, Ints]) -> None:
        self._played, self.groups = played, groups
        self.starts = {meeting: played.starts_of(meeting, own) for meeting, own in groups.items()}
        self._series = [(meeting, at) for meeting, own in groups.items() for at in range(len(own))]
        self.counts = np.array([len(self.starts[meeting]) for meeting, _ in self._series], np.int64)
        """How often each of those groups met."""
        self._firsts = np.append(0, np.cumsum(self.counts))
        self.first_row = {meeting: self._firsts[n] for n, (meeting, at) in enumerate(self._series) if not at}
        self._timings: dict[int, Timing] = {}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, row: Any) -> Any:
        number = int(self._firsts.searchsorted(range(len(self))[row], "right")) - 1
        meeting, at = self._series[number]
        if number not in self._timings:
            self._timings[number] = self._timing(meeting, self.groups[meeting][at])
        starts = self.starts[meeting][row - self._firsts[number], :, at] + meeting.launch[self.groups[meeting][at]]
        return Timetable(self._timings[number], starts.astype(np.int64))

    def _timing(self, meeting: Meeting, group: int) -> Timing:
        timing = meeting.solvers[number := meeting.family_of[group]].timing
        both = self.copies(meeting, np.array([meeting.families[number].members[0], group]))
        src, dst, routes = (each[1] for each in lanes_of_all(timing, both, self._played.score.network.links))
        return replace(timing, src=src, dst=dst, routes=routes)

    def copies(self, meeting: Meeting, groups: Ints) -> GroupCopies:
        """Give the GPUs and the links of some groups of one family."""
        family = meeting.families[meeting.family_of[groups[0]]]
        places = places_of(meeting.gpus.T[groups], self._played.score.network)
        return GroupCopies(places, family.links[family.members.searchsorted(groups)])

    def table(self) -> Columns:
        tables = [no_rows("collectives")]
        for meeting, groups in self.groups.items():
            starts, plans = self.starts[meeting], [meeting.plans[each] for each in meeting.family_of[groups]]
            end = np.zeros(starts.shape[::2])
            for part, seat in meeting.seats.items():
                for at, group in enumerate(groups.tolist()):
                    own = self._played.clocks[part].ends[np.ix_(seat.rows, seat.group == group)]
                    end[:, at] = np.maximum(end[:, at], own.max(axis=1, initial=0))
            facts = [
                (each.kind, each.size, len(meeting.gpus), gpu, each.layout.algorithm, each.protocol, each.chunks)
                for each, gpu in zip(plans, meeting.gpus[0, groups])
            ]
            given = dict(zip(SCHEMA["collectives"], zip(*facts))) | {"formula_s": [each.formula_s for each in plans]}
            table = rows_of(typed("collectives", given), np.repeat(np.arange(len(groups)), len(starts)))
            times = {"first_start": starts.min(axis=1), "last_start": starts.max(axis=1), "end": end}
            tables.append(table | {name: each.T.ravel().astype(np.int64) for name, each in times.items()})
        return stacked(tables)


class SampledRows:
    """The tables `phases` and `posted` of the GPUs at some `columns` of one part. Times are a row by a column."""

    def __init__(self, played: Pass, clocks: Clocks, columns: Ints, calls: Calls) -> None:
        self._played, self._clocks, self._columns, self._calls = played, clocks, columns, calls
        self._part, self._order = clocks.part, clocks.part.order
        self._start, self._end = clocks.starts(np.arange(len(self._part.op_of)), columns), clocks.ends[:-1, columns]

    def phases(self) -> Columns:
        """Its columns broadcast to a row by a column."""
        part, order, shape = self._part, self._order, self._start.shape
        facts = typed("phases", by_field(Facts._fields, [_facts(phase, part) for _, phase in order.kinds]))
        table = {name: values[order.kind, None] for name, values in facts.items()}
        if self._clocks.factors is not None:
            factors = np.ones(shape)
            factors[part.is_compute] = self._clocks.factors[:, self._columns]
            table |= {name: table[name] * factors for name in ("flops", "bytes", "fixed", "flops_time")}
        table |= {name: np.full(shape, Waited._field_defaults.get(name, 0), np.int64) for name in Waited._fields}
        for op, rows in part.rows_of.items():
            if type(op) in (Meeting, Awaiting):
                for name, values in (self._in_call if type(op) is Meeting else self._in_wait)(op, rows).items():
                    table[name][rows] = values
        table |= {"gpu": part.gpus[self._columns], "stream": np.array(order.streams, object)[order.stream, None]}
        return table | {"start": self._start, "end": self._end, "kernel": np.array(-1), "workgroup": np.array(-1)}

    def _in_call(self, meeting: Meeting, rows: Ints) -> Columns:
        group = meeting.seats[self._part].group[self._columns]
        at = self._calls.groups[meeting].searchsorted(group)
        starts, start = self._calls.starts[meeting], self._start[rows]
        wait = np.maximum(self._end[rows] - start - (meeting.launch + meeting.tail)[group], 0)
        late = np.minimum(starts.max(axis=1)[:, at] - start, wait)
        policy, lengths = self._played.score.policy, np.append(0, np.geomspace(1e4, wait.max() + 2e4, 24)).astype(int)
        reads = [policy.reads_in(length, self._part.polls.latency) for length in lengths.tolist()]
        return {
            "wait": wait,
            "held_up": late,
            "peer_late": late,
            "poll_reads": np.rint(np.interp(wait, lengths, reads)),
            "waited_for": np.where(late > 0, meeting.gpus[starts.argmax(axis=1)[:, at], group], -1),
            "collective": self._calls.first_row[meeting] + at * len(rows) + np.arange(len(rows))[:, None],
        }

    def _in_wait(self, awaiting: Awaiting, rows: Ints) -> Columns:
        sender, columns = self._played.clocks[awaiting.sender], awaiting.columns[self._columns]
        needs = self._clocks.needs
        writes, start = np.array([needs[row][0] for row in rows.tolist()]), self._start[rows]
        sending: Sending = sender.part.ops[sender.part.op_of[writes[0]]]
        held_up = np.maximum(sender.landed[sender.write_of[writes]][:, columns] - start, 0)
        return {
            **{"wait": self._end[rows] - start, "held_up": held_up},
            "peer_late": np.clip(sender.starts(writes, columns) + sending.until_posted[columns] - start, 0, held_up),
            "waited_for": np.where(held_up > 0, sender.part.gpus[columns], -1),
            "route": np.where(held_up > 0, sending.pair[columns], -1),
            **{name: awaiting.reaction.count(name, held_up) for name in COUNTS},
        }

    def posted(self, first_phase: Ints) -> list[Columns]:
        """`first_phase` has each GPU's first row in the table of phases."""
        sendings = {op: rows for op, rows in self._part.rows_of.items() if type(op) is Sending}
        return [self._posted(sending, rows, first_phase) for sending, rows in sendings.items()]

    def _posted(self, sending: Sending, rows: Ints, first_phase: Ints) -> Columns:
        clocks, columns, write = self._clocks, self._columns, sending.write
        own = {"src": self._part.places, "dst": sending.dst, "route": sending.pair}
        own |= {"efficiency": sending.efficiency, "max_rate": sending.max_rate}
        table: dict[str, Any] = {name: values[columns] for name, values in own.items()}
        for name, times in ("started", clocks.began), ("left", clocks.left), ("landed", clocks.landed):
            table[name] = times[clocks.write_of[rows]][:, columns]
        table |= {
            "issued": self._start[rows] + sending.until_posted[columns],
            "step_latency": (table["landed"] - table["left"] - sending.latency[columns]) / PS,
            "phase": self._order.position[rows, None] + first_phase,
            **{"stream": self._order.streams[self._order.main], "kernel": -1, "workgroup": -1},
            **{"bytes": write.bytes, "flag": write.flag, "multicast": False, "value": 1, "sets": False},
        }
        shape = len(rows), len(columns)
        return {name: np.broadcast_to(each, shape).ravel() for name, each in typed("posted", table).items()}


def _facts(phase: Phase, part: ScorePart) -> Facts:
    if type(phase) is Compute:
        return compute_facts(phase, part.card)
    name = phase.name or phase.kind if type(phase) is Collective else phase.name
    fixed = picoseconds(phase.duration) if type(phase) is Idle else 0
    return Facts(phase.op, name, getattr(phase, "flag", None), bytes=getattr(phase, "bytes", 0), fixed=fixed)
