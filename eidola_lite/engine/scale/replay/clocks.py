"""One pass of a replay: each part's clocks go through its rows, and stop only where they need another part's."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from eidola_lite.engine.gpu.resources import LEAST_SHARE
from eidola_lite.engine.scale.colours import in_order, mix
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.messages import Awaiting, Sending
from eidola_lite.engine.scale.replay.parts import Draws, OwnWork, ScorePart
from eidola_lite.engine.scale.replay.score import Score
from eidola_lite.profiles import Write
from eidola_lite.units import Floats, Ints

Delays = dict[Meeting | Sending, Floats]
"""What sharing adds to collectives and writes, with a row for each time and a column for each group or sender."""


class Pass:
    """It is played when it is made."""

    def __init__(self, score: Score, draws: Mapping[ScorePart, Draws], delays: Delays) -> None:
        self.score, self.draws, self.delays = score, draws, delays
        self.clocks = {part: Clocks(part, self) for part in score.parts}
        self.steps = 0
        """It rises with whatever any part gets done."""
        self.arrivals: dict[tuple[Meeting, int], dict[ScorePart, Floats]] = {}
        """The starts of the parts that have come to a meeting of several."""
        running = [clocks.play() for clocks in self.clocks.values()]
        before = -1
        while running := [each for each in running if next(each, False)]:
            if self.steps == before:  # a deadlock, which the engine will explain
                raise Irregular
            before = self.steps
        self.finishes = np.concatenate([clocks.finishes() for clocks in self.clocks.values()])
        """When each GPU is done and its writes have landed, part by part."""
        self.makespan = int(self.finishes.max())

    def starts_of(self, meeting: Meeting, groups: Ints | None = None) -> Floats:
        """Give the starts of the ranks of some groups, by default all. The first axis counts the meeting's calls."""
        groups = np.arange(meeting.gpus.shape[1]) if groups is None else groups
        starts = np.empty((meeting.count, len(meeting.gpus), len(groups)))
        for part, seat in meeting.seats.items():
            own = np.flatnonzero(np.isin(seat.group, groups))
            starts[:, seat.rank[own], groups.searchsorted(seat.group[own])] = self.clocks[part].starts(seat.rows, own)
        return starts


class _Load(NamedTuple):
    """From `since` until `until`, a collective beside the main stream takes a share of something from its kernels."""

    since: Floats
    until: Floats
    share: Floats | float


class Clocks:
    """The times of one part. `ends` has one more row, for the GPUs' starts. Those of writes go by `write_of` a row."""

    def __init__(self, part: ScorePart, whole: Pass) -> None:
        self.part, self._whole, self._order = part, weakref.proxy(whole), part.order  # so that memory is freed at once
        self.lateness, self.factors = whole.draws[part]
        self.needs, self._previous = whole.score.post.needs[part], part.order.causes[0]
        self.ends = np.empty((len(part.op_of) + 1, len(part.gpus)))
        self.ends[-1] = self.lateness
        is_write = part.is_of(Write)
        self.write_of = np.cumsum(is_write) - 1
        self.began, self.left, self.landed = np.empty((3, is_write.sum(), len(part.gpus)))
        self.done = 0
        """The rows that have been played."""
        self._last_beside: dict[int, int] = {}
        """For each other stream than the main one, its last row that was played."""
        self._on_units: list[_Load] = []
        self._on_memory: list[_Load] = []

    def start(self, row: int) -> Floats:
        start = self.ends[self._previous.item(row)]
        for cause in self._order.after.get(row, ()):
            start = np.maximum(start, self.ends[cause])
        return np.maximum(start, self._order.at[row] + self.ends[-1]) if row in self._order.at else start

    def only_cause(self, row: int) -> int:
        """Give the row before this one on its stream, if it waits for nothing else. Otherwise give -1."""
        return -1 if row in self._order.after or row in self._order.at else self._previous.item(row)

    def start_at(self, row: int, column: int) -> int:
        cause = self.only_cause(row)
        return int(self.ends.item(cause, column) if cause >= 0 else self.start(row).item(column))

    def starts(self, rows: Ints, columns: Ints) -> Floats:
        """The same for many rows at once, in some columns."""
        previous, *others = self._order.causes[:, rows, None]
        starts = self.ends[previous, columns]
        for causes in others:
            held = np.flatnonzero(causes >= 0)
            starts[held] = np.maximum(starts[held], self.ends[causes[held], columns])
        for at in np.flatnonzero(np.isin(rows, list(self._order.at))) if self._order.at else ():
            starts[at] = self.start(rows[at])[columns]
        return starts

    def finishes(self) -> Floats:
        return np.maximum(self.ends[self._order.last_rows].max(axis=0), self.landed.max(axis=0, initial=0))

    def play(self) -> Iterator[bool]:
        """Yield whenever the next row needs what another part has yet to play.

        A stretch that needs no other part is played once: if it comes again with the clocks as far apart, it is copied.
        """
        part, ends, clocks = self.part, self.ends, self._whole.clocks
        played: dict[tuple[int, bytes], tuple[int, float]] = {}
        for first, end, content in self._stretches():
            op = part.ops[part.op_of.item(first)]
            if type(op) is Awaiting:
                while clocks[op.sender].done <= self.needs[first][0]:
                    yield True
            elif type(op) is Meeting and len(op.seats) > 1:
                yield from self._meet(first, op)
                continue
            self._whole.steps += 1
            key = None
            if content and self._is_quiet(start := self.start(first)):
                key = content, (start - (base := start.item(0))).tobytes()
            if key in played:
                source, then = played[key]
                np.add(ends[source : source + end - first], base - then, out=ends[first:end])
            else:
                for row in range(first, end):
                    self._play(row)
                if key and self._is_quiet(ends[self._order.last_main(end)]):
                    played[key] = first, base
            self.done = end

    def _stretches(self) -> Iterator[tuple[int, int, int]]:
        """Give each one's first row, its end, and a number that only equal ones share, or 0 if none will."""
        firsts, contents, may_repeat = self._whole.score.stretches[self.part]
        for op, rows in self.part.rows_of.items():
            if type(op) is Meeting and op in self._whole.delays:
                delays = self._whole.delays[op]
                contents = contents.copy()
                contents[rows] = mix(contents[rows], in_order(delays.astype(np.int64)))
        sums = np.add.reduceat(contents, firsts) * (may_repeat & self._whole.draws[self.part].are_steady)
        return zip(firsts.tolist(), [*firsts[1:].tolist(), len(contents)], sums.tolist())

    def _is_quiet(self, now: Floats) -> bool:
        """Say whether all that ran beside the main stream is over."""
        return all((self.ends[row] <= now).all() for row in self._last_beside.values())

    def _play(self, row: int) -> None:
        part, start = self.part, self.start(row)
        op = part.ops[part.op_of.item(row)]
        if type(op) is OwnWork:
            self.ends[row] = self._after_work(row, op, start)
            if (stream := self._order.stream.item(row)) != self._order.main:
                self._last_beside[stream] = row
        elif type(op) is Meeting:
            self._leave(row, op, start, start[op.column_at])
        elif type(op) is Sending:
            self._send(row, op, start)
        elif type(op) is Awaiting:
            self.ends[row] = np.maximum(start + op.reaction.at_once, self.landing(row, op) + op.reaction.late)
        else:
            self._fence(row, start)

    def _after_work(self, row: int, work: OwnWork, start: Floats) -> Floats:
        part = self.part
        factor = None
        if self.factors is not None and part.is_compute[row]:
            factor = self.factors[part.draw_of.item(row)].astype(float)
        if not (self._on_units or self._on_memory) or not (work.compute or work.memory):
            return start + (work.floor + work.time if factor is None else np.rint(factor * work.time + work.floor))
        start, scale = start + work.floor, 1.0 if factor is None else factor
        computed = _slowed(start, work.compute * scale, self._on_units)
        return np.rint(np.maximum(computed, _slowed(start, work.memory * scale, self._on_memory)))

    def _meet(self, row: int, meeting: Meeting) -> Iterator[bool]:
        start, key = self.start(row), (meeting, self.part.nth.item(row))
        arrived = self._whole.arrivals.setdefault(key, {})
        arrived[self.part] = start
        self._whole.steps += 1
        while len(arrived) < len(meeting.seats):
            yield True
        starts = np.empty(meeting.gpus.shape)
        for part, seat in meeting.seats.items():
            starts[seat.rank, seat.group] = arrived[part]
        self._leave(row, meeting, start, starts)
        self.done = row + 1
        self._whole.steps += 1

    def _leave(self, row: int, meeting: Meeting, start: Floats, starts: Floats) -> None:
        part, seat, ends = self.part, meeting.seats[self.part], meeting.ends(starts)
        if (delays := self._whole.delays.get(meeting)) is not None:
            ends = np.maximum(ends + delays[part.nth.item(row)], starts)
        end = ends.take(seat.cell, out=self.ends[row])
        if (stream := self._order.stream.item(row)) == self._order.main:
            return
        self._last_beside[stream] = row
        units, polls, traffic = self._whole.score.loads[meeting, part]
        entry, last_entry = start + meeting.launch[seat.group], (starts.max(axis=0) + meeting.launch)[seat.group]
        self._on_units += [_Load(entry, end, units)] if units else []
        self._on_memory += [_Load(entry, end, polls)] if polls else []
        self._on_memory.append(_Load(last_entry, last_entry + meeting.busy[seat.group], traffic))

    def _send(self, row: int, sending: Sending, start: Floats) -> None:
        write, began = self.write_of.item(row), start + sending.until_posted
        for earlier in self.needs[row]:
            began = np.maximum(began, self.left[self.write_of.item(earlier)])
        self.began[write] = began
        left = np.add(began, sending.duration, out=self.left[write])
        if (delays := self._whole.delays.get(sending)) is not None:
            left += delays[self.part.nth.item(row)]
        issued = np.add(start, sending.issue, out=self.ends[row])
        np.add(np.maximum(left, issued), sending.delay, out=self.landed[write])

    def landing(self, row: int, awaiting: Awaiting) -> Floats:
        """Give the landing of the write that ends a wait."""
        sender = self._whole.clocks[awaiting.sender]
        return sender.landed[sender.write_of.item(self.needs[row][0])][awaiting.columns]

    def _fence(self, row: int, end: Floats) -> None:
        cost: Floats | float = 0.0
        for write in self.needs[row]:
            sending = self.part.ops[self.part.op_of.item(write)]
            end = np.maximum(end, self.landed[self.write_of.item(write)] + sending.acknowledgement)
            cost = np.maximum(cost, sending.fence_cost)
        np.add(end, cost, out=self.ends[row])


def _slowed(start: Floats, work: Floats | float, loads: list[_Load]) -> Floats:
    """Give the end of work that gets what some loads leave. Those that are over by then are forgotten."""
    end = start + work
    loads[:] = [load for load in loads if (load.until > start).any()]
    for since, until, share in loads:
        since = np.maximum(since, start)
        together = np.minimum(until - since, (end - since) / np.maximum(1 - share, LEAST_SHARE))
        end += np.maximum(together, 0) * np.minimum(share, 1 - LEAST_SHARE)
    return end
