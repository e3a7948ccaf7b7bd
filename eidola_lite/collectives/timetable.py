"""When each step of a collective leaves, if every lane's step takes a known time.

Then the times follow a max-plus recurrence, one vector operation a round, however skewed the ranks' starts are.
What other traffic cost a run is kept as a warp of the lanes' clocks. Times are picoseconds.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eidola_lite.collectives.warp import Warp
from eidola_lite.units import NEVER, Floats, Ints

_PERIOD = 16
"""Rounds between two looks for a steady state. It may repeat every 1, 2, 4, 8 or 16."""
_STEPS_IN_MEMORY = 2_000_000
PER_LANE = ("src", "dst", "routes", "first", "steps", "bytes", "alone", "duration", "delay")
"""The arrays of a `Timing` that have an entry for each lane, apart from its gates."""


@dataclass(frozen=True, eq=False)
class Timing:
    """A plan's lanes as plain arrays. `bytes`, `alone` and `duration` are those of one chunk of one step."""

    src: Ints
    dst: Ints
    src_gate: Ints
    dst_gate: Ints
    gate_rank: Ints
    routes: Ints
    first: Ints
    steps: Ints
    bytes: Floats
    alone: Ints
    duration: Ints
    delay: Ints
    """From a chunk's leaving until its receiver can act on it."""
    chunks: int
    shares: Floats | None = None
    """As in `Routes`."""
    pairs_on_link: Floats | None = None
    """For an all-to-all in bulk, in which every rank sends `bytes` to every other, and the lanes only set the time."""

    @cached_property
    def lane_bytes(self) -> Floats:
        return self.bytes * self.steps * self.chunks

    def bytes_by_rank(self, gates: Ints, ranks: int) -> Floats:
        """Give what each rank receives, for `dst_gate`, or sends, for `src_gate`. A switch is no rank."""
        return np.bincount(self.gate_rank[gates] + 1, self.lane_bytes, ranks + 1)[1:].astype(float)

    @cached_property
    def offsets(self) -> Ints:
        """Where each lane's writes begin in an array of all writes; the last entry is their number."""
        return np.append(0, np.cumsum(self.steps * self.chunks))

    @cached_property
    def write_count(self) -> int:
        if self.pairs_on_link is not None:
            return len(self.gate_rank) * (len(self.gate_rank) - 1)
        return int(self.offsets[-1])

    def by_rank(self, gate_finishes: Ints, starts: Ints) -> Ints:
        """When each rank is done: with the last of its gates, or at its start if it has none."""
        finishes = np.append(starts, 0)
        np.maximum.at(finishes, self.gate_rank, gate_finishes)
        return finishes[:-1]

    def time_alone(self) -> int:
        """How long it takes if all ranks start together, and each step takes its `duration`."""
        if self.rounds == 1:
            return int((self.duration * self.chunks + self.delay).max())
        return int(Timetable(self, np.zeros(self.gate_rank.max() + 1, np.int64)).finishes().max())

    @cached_property
    def rounds(self) -> int:
        return int((self.first + self.steps).max())

    @cached_property
    def stages(self) -> list[Stage]:
        """In every schedule, lanes that start together end together, and others don't overlap them."""
        order = np.argsort(self.first, kind="stable")
        return [Stage(self, lanes) for lanes in np.split(order, np.flatnonzero(np.diff(self.first[order])) + 1)]


class Stage:
    """A run of rounds in which the same lanes send. Arrays have a row for each lane and a column for each chunk."""

    def __init__(self, timing: Timing, lanes: Ints) -> None:
        self.lanes = lanes
        self.begin = int(timing.first[lanes[0]])
        self.end = self.begin + int(timing.steps[lanes[0]])
        chunk = np.arange(timing.chunks)
        self.src_cells = timing.src_gate[lanes, None] * timing.chunks + chunk
        self.dst_cells = timing.dst_gate[lanes, None] * timing.chunks + chunk
        self.duration, self.delay = timing.duration[lanes, None], timing.delay[lanes, None]
        self._queueing = self.duration * chunk
        self._first_writes = timing.offsets[lanes, None] + chunk

    def writes(self, round: int) -> Ints:
        """The places of a round's writes in an array of all writes."""
        return self._first_writes + (round - self.begin) * self._first_writes.shape[1]

    def leaving(self, ready: Ints) -> tuple[Ints, Ints]:
        """When a round's writes start and leave. `ready` says when each chunk of each gate may go on."""
        start = ready[self.src_cells]
        if start.shape[1] > 1:  # a lane's chunks leave one after another
            start = np.maximum.accumulate(start - self._queueing, axis=1) + self._queueing
        return start, start + self.duration

    def leaving_slowed(self, ready: Ints, warp: Warp) -> tuple[Ints, Ints]:
        """The same for lanes that lose time."""
        start, left = self.leaving(ready)
        rows = np.flatnonzero(warp.is_slowed(self.lanes))
        if len(rows) and left.max() > warp.quiet_until(int(start.min())):
            released = ready[self.src_cells[rows]]
            left[rows] = slowed = warp.lefts(self.lanes[rows], released, self.duration[rows])
            start[rows, 1:] = np.maximum(released[:, 1:], slowed[:, :-1])
        return start, left

    def pass_on(self, round: int, ready: Ints, left: Ints) -> None:
        """Bring `ready` up to date with a round whose writes leave at `left`."""
        if round + 1 < self.end:  # a lane's steps leave one after another
            ready[self.src_cells] = left[:, -1:]
        else:
            np.maximum.at(ready, self.src_cells.ravel(), left.ravel())
        np.maximum.at(ready, self.dst_cells.ravel(), (left + self.delay).ravel())


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """For each chunk of each gate, when all that it awaited before `round` was done."""

    round: int
    ready: Ints


@dataclass(frozen=True, eq=False)
class Timetable:
    """One run of a collective whose ranks start at `starts`."""

    timing: Timing
    starts: Ints
    recorded: tuple[Ints, Ints] | None = None
    """When each write started and left, for a run whose own writes slowed each other unevenly."""
    warp: Warp | None = None
    """What its lanes lost, for a run that was played on the fabric for a while."""
    landed: Ints | None = None
    """When each write landed, for a `recorded` run in which queues or detours made some late."""

    @property
    def beginning(self) -> Checkpoint:
        return Checkpoint(0, np.repeat(np.append(self.starts, 0)[self.timing.gate_rank], self.timing.chunks))

    def times(self, stage: Stage, round: int, ready: Ints) -> tuple[Ints, Ints]:
        """When one round's writes start and leave."""
        if self.recorded:
            writes = stage.writes(round)
            return self.recorded[0][writes], self.recorded[1][writes]
        return stage.leaving_slowed(ready, self.warp) if self.warp else stage.leaving(ready)

    def checkpoint(self, time: int | None = None, since: Checkpoint | None = None) -> Checkpoint:
        """Before the first round with a write that has not left by `time`; without a time, after the last round."""
        since = since or self.beginning
        round, ready = since.round, since.ready.copy()
        for stage in self.timing.stages:
            before = None
            while (round := max(round, stage.begin)) < stage.end:
                if (stage.end - 1 - round) % _PERIOD == 0:
                    if before is not None and (repeats := self._repeats(before, ready, time)):
                        repeats = min(repeats, (stage.end - 1 - round) // _PERIOD)
                        ready += (ready - before) * repeats
                        round, before = round + repeats * _PERIOD, None
                        continue
                    before = ready.copy()
                left = self.times(stage, round, ready)[1]
                if time is not None and left.max() > time:
                    return Checkpoint(round, ready)
                stage.pass_on(round, ready, left)
                round += 1
        return Checkpoint(round, ready)

    def _repeats(self, before: Ints, after: Ints, time: int | None = None) -> int:
        """If some rounds only moved all times by the same amount: how often they will do so again, by `time`."""
        shift = after - before
        if self.recorded or np.ptp(shift):
            return 0
        limit = self.warp.quiet_until(int(before.min())) if self.warp else NEVER
        if time is not None:
            limit = min(limit, time)
        if limit == NEVER:
            return NEVER
        return max((limit - int(after.max())) // max(int(shift[0]), 1), 0)

    def gate_finishes(self, since: Checkpoint | None = None) -> Ints:
        """When each gate has sent and received everything."""
        return self.checkpoint(None, since).ready.reshape(-1, self.timing.chunks).max(axis=1)

    def finishes(self) -> Ints:
        """When each rank has sent and received everything."""
        return self.timing.by_rank(self.gate_finishes(), self.starts)

    def forward(self) -> Iterator[tuple[Stage, int, Ints, Ints]]:
        """Each round's stage and number, and when its writes start and leave."""
        ready = self.beginning.ready
        for stage in self.timing.stages:
            for round in range(stage.begin, stage.end):
                yield stage, round, *self._play(stage, round, ready)

    def _play(self, stage: Stage, round: int, ready: Ints) -> tuple[Ints, Ints]:
        start, left = self.times(stage, round, ready)
        stage.pass_on(round, ready, left)
        return start, left

    def backward(self) -> Iterator[tuple[Stage, Ints, Ints, int]]:
        """From the last round to the first: its stage, when its writes start and leave, and a time to add to both.

        Rounds are replayed from checkpoints, to keep memory bounded. Those that repeat an earlier one are not played.
        """
        span = max(_STEPS_IN_MEMORY * self.timing.rounds // self.timing.write_count, 1)
        if self.timing.offsets[-1] <= _STEPS_IN_MEMORY:
            yield from ((stage, start, left, 0) for stage, _, start, left in reversed(list(self.forward())))
            return
        ready, blocks = self.beginning.ready, []
        for stage in self.timing.stages:
            begin = stage.begin
            while begin < stage.end:
                rounds, checkpoint = range(begin, min(begin + span, stage.end)), ready.copy()
                for round in rounds:
                    before = ready.copy()
                    self._play(stage, round, ready)
                period = int(ready[0] - before[0])
                repeats = max(stage.end - 1 - rounds.stop, 0) if self._repeats(before, ready) == NEVER else 0
                blocks.append((stage, rounds, checkpoint, repeats, period))
                ready += period * repeats
                begin = rounds.stop + repeats
        for stage, rounds, checkpoint, repeats, period in reversed(blocks):
            played = [self._play(stage, round, checkpoint) for round in rounds]
            yield from ((stage, *played[-1], period * number) for number in range(repeats, 0, -1))
            yield from ((stage, start, left, 0) for start, left in reversed(played))

    def all_writes(self) -> tuple[Ints, Ints]:
        """When each write starts and leaves, lane by lane."""
        if self.recorded:
            return self.recorded
        starts, lefts = np.empty((2, self.timing.offsets[-1]), np.int64)
        for stage, round, start, left in self.forward():
            writes = stage.writes(round)
            starts[writes], lefts[writes] = start, left
        return starts, lefts
