"""The critical path of a replay, found as `explain/walk.py` finds a run's: by walking back from its end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from eidola_lite.engine.explain.collectives import CollectiveTerms
from eidola_lite.engine.explain.critical_path import shared_with_rivals
from eidola_lite.engine.explain.walk import Chain, Piece, Rival
from eidola_lite.engine.phases.compute import kernel_blame
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Clocks, Delays, Pass
from eidola_lite.engine.scale.replay.crowding import crowding
from eidola_lite.engine.scale.replay.messages import Awaiting, Sending
from eidola_lite.engine.scale.replay.parts import OwnWork
from eidola_lite.profiles import Idle
from eidola_lite.profiles.phases.compute import LATE_START
from eidola_lite.units import Floats


class _Cell(NamedTuple):
    """One phase of one GPU."""

    clocks: Clocks
    row: int
    column: int

    @property
    def op(self) -> Any:
        return self.clocks.part.ops[self.clocks.part.op_of.item(self.row)]

    @property
    def phase(self) -> Any:
        return self.clocks.part.order.phases[self.row]

    @property
    def start(self) -> int:
        return self.clocks.start_at(self.row, self.column)

    @property
    def end(self) -> int:
        return int(self.clocks.ends.item(self.row, self.column))

    def of_write(self, times: Floats) -> int:
        return int(times.item(self.clocks.write_of.item(self.row), self.column))


def replayed_path(played: Pass) -> list[Piece]:
    """Give the pieces in the order of time, with the blame for near ties shared."""
    ends = []
    for clocks in played.clocks.values():
        for row in clocks.part.order.last_rows.tolist():
            last = _Cell(clocks, row, int(clocks.ends[row].argmax()))
            ends.append(Rival(played.makespan, last.end, partial(_Retracing.at, cell=last)))
        if clocks.landed.size:
            write, column = divmod(int(clocks.landed.argmax()), clocks.landed.shape[1])
            last = _Cell(clocks, int(clocks.write_of.searchsorted(write)), column)
            ends.append(Rival(played.makespan, last.of_write(clocks.landed), partial(_Retracing.write, cell=last)))
    ends.sort(key=lambda each: -each.time)
    walk = _Retracing(played)
    walk.phases = list(walk.follow(ends[0].first_step(walk)))
    walk.pieces.reverse()
    return shared_with_rivals(walk, ends[1:])


class _Retracing(Chain[_Cell]):
    """Each step explains a cell's time, and gives the cell whose end let it start."""

    def __init__(self, played: Pass) -> None:
        super().__init__(played.makespan)
        self._played, self._terms = played, CollectiveTerms(played.score.planner)
        self._among_alike: dict[str | None, Delays] = {}

    def follow(self, played: _Cell | None) -> Iterator[_Cell]:
        steps = {OwnWork: self._work, Meeting: self._meeting, Awaiting: self._wait, Sending: self.cause}
        while played and self.time:
            yield played
            played = steps.get(type(played.op), self._fence)(played)

    def at(self, cell: _Cell) -> _Cell:
        return cell

    def _explain(self, since: float, term: str, cell: _Cell, what: str) -> None:
        if (since := int(since)) < self.time:
            part = cell.clocks.part
            stream = part.order.streams[part.order.stream.item(cell.row)]
            self.pieces.append(Piece(since, self.time, term, part.role.gpus[cell.column], stream, -1, what))
            self.time = since

    def _split(self, since: int, weights: Mapping[str, float], cell: _Cell, what: str) -> None:
        (first, _), (second, weight) = weights.items()
        if weight:
            self._explain(self.time - round((self.time - since) * weight / sum(weights.values())), second, cell, what)
        self._explain(since, first, cell, what)

    def cause(self, cell: _Cell) -> _Cell | None:
        """What is left of the cell's own time is the cost of issuing or of fencing."""
        if (start := cell.start) < self.time:
            self._explain(start, "latency", cell, cell.phase.name or cell.phase.op)
        if (previous := cell.clocks.only_cause(cell.row)) >= 0:
            return _Cell(cell.clocks, previous, cell.column)
        rows = cell.clocks.part.order.causes[:, cell.row].tolist()
        before = [_Cell(cell.clocks, row, cell.column) for row in rows if row >= 0]
        if len(before) > 1:
            before.sort(key=lambda each: -each.end)
        cause = before.pop(0) if before and before[0].end == start else None
        if before:
            self.note_rival(before[0].end, partial(_Retracing.at, cell=before[0]))
        if not cause:
            self._explain(0, "idle", cell, LATE_START)
        return cause

    def _work(self, cell: _Cell) -> _Cell | None:
        work, phase, start = cell.op, cell.phase, cell.start
        what, began = phase.name or phase.op, start + work.floor
        if work.compute or work.memory:
            factors, draw = cell.clocks.factors, cell.clocks.part.draw_of.item(cell.row)
            factor = 1 if factors is None else factors.item(draw, cell.column)
            if self.time > began + factor * work.time + 2:
                self._explain(began + factor * work.time, "contention", cell, what)
            self._split(began, kernel_blame(work.compute, work.memory), cell, what)
        elif work.time:
            self._explain(began, "compute", cell, what)
        self._explain(start, "idle" if type(phase) is Idle else "launch", cell, what)
        return self.cause(cell)

    def _meeting(self, cell: _Cell) -> _Cell | None:
        """Go to the start of the rank that came last, of those that had come."""
        part, meeting = cell.clocks.part, cell.op
        call, group = part.nth.item(cell.row), meeting.seats[part].group.item(cell.column)
        plan, what = meeting.plans[family := meeting.family_of.item(group)], meeting.phase.name or meeting.phase.kind
        latest, last = -1.0, cell
        for other, seat in meeting.seats.items():
            clocks, row, columns = self._played.clocks[other], seat.rows.item(call), seat.columns_of[group]
            for start, column in zip(clocks.start(row).take(columns).tolist(), columns):
                if latest < start <= self.time:
                    latest, last = start, _Cell(clocks, row, column)
        entry = int(latest) + plan.launch
        self._explain(max(self.time - plan.copy, entry), "memory", cell, f"{what}: local copy")
        if (delays := self._played.delays.get(meeting)) is not None:
            self._explain(max(self.time - delays.item(call, group), entry), "contention", last, what)
        latency, bandwidth = self._terms.alone(meeting.matched[family], plan)
        bandwidth = max(bandwidth, meeting.duration.item(group) + plan.drain - latency)
        self._split(entry, {"bandwidth": bandwidth, "latency": latency}, last, what)
        self._explain(latest, "launch", last, what)
        return self.cause(last)

    def _wait(self, cell: _Cell) -> _Cell | None:
        [row] = cell.clocks.needs[cell.row]
        write = _Cell(self._played.clocks[cell.op.sender], row, cell.op.columns.item(cell.column))
        landed = write.of_write(write.clocks.landed)
        self._explain(max(landed, cell.start), "sync", cell, f"wait for {cell.phase.flag}")
        if landed <= cell.start:
            self.note_rival(landed, partial(_Retracing.write, cell=write))
            return self.cause(cell)
        self.note_rival(cell.start, partial(_Retracing.cause, cell=cell))
        return self.write(write)

    def _fence(self, cell: _Cell) -> _Cell | None:
        writes = [cell._replace(row=row) for row in cell.clocks.needs[cell.row]]
        last = max(writes, key=lambda write: write.of_write(cell.clocks.landed), default=None)
        return self.write(last) if last and last.of_write(cell.clocks.landed) > cell.start else self.cause(cell)

    def _added_by_its_like(self, cell: _Cell) -> float:
        """Writes of one name are one piece of work, so what they cost each other is bandwidth."""
        if (name := cell.phase.name) not in self._among_alike:
            alike = [each for each in self._played.score.post.sendings if name and each.write.name == name]
            self._among_alike[name] = crowding(self._played, alike) if alike else {}
        delays = self._among_alike[name].get(cell.op)
        return 0 if delays is None else delays.item(cell.clocks.part.nth.item(cell.row), cell.column)

    def write(self, cell: _Cell) -> _Cell | None:
        """Go from a write's landing to the phase that sent it, by way of any earlier writes that held it up."""
        while True:
            clocks, sending, began = cell.clocks, cell.op, cell.of_write(cell.clocks.began)
            what = cell.phase.name or f"write to GPU {clocks.part.network.gpus[sending.dst[cell.column]]}"
            self._explain(cell.of_write(clocks.left), "latency", cell, what)
            if self.time > (alone := began + sending.duration.item(cell.column)) + 1:
                self._explain(alone + self._added_by_its_like(cell), "contention", cell, what)
            self._explain(began, "bandwidth", cell, what)
            if began <= cell.start + sending.until_posted.item(cell.column):
                return self.cause(cell)
            cell = cell._replace(row=clocks.needs[cell.row][0])
