"""How much earlier a run would have ended, had some of its phases, writes and collectives taken less time.

The run is a graph of events, in which an edge says that one event needed another. The edge's *slack* is for how long
it was ready before the last that the event needed. An event moves forward by its own saving, plus the least that any of
its edges allows, which is that edge's slack plus the gain at its other end. So the gain at the end of the run is the
length of the shortest path through slacks and savings.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from eidola_lite.results.columns import numbered, starts_of_runs
from eidola_lite.results.culprits.precedence import Precedence
from eidola_lite.results.record import Record, Savings
from eidola_lite.units import Ints

_BEGINNING, _END = 0, 1


class Slack:
    """The graph of a run's events. Each method that connects some of them says what needs what."""

    def __init__(self, order: Precedence, record: Record) -> None:
        from scipy.sparse import csr_array  # slow to import, and a healthy run does without

        self._order, self._phases, self._posted = order, order.phases, record.table("posted")
        self._count = 2
        self._edges: list[tuple[Ints, ...]] = []
        self._end, self._has_own_start = self._events(len(order.place)), order.is_first | (order.gap > 0)
        self._has_own_start[order.afters[0]] = True
        self._start = self._end - 1  # most phases need nothing but the end of the one before
        self._start[self._has_own_start] = self._events(int(self._has_own_start.sum()))
        self._set_time = self._events(int(order.starts_at_set_time.sum()))
        self._write = self._events(len(self._posted["src"]))
        self._meeting = self._events(len(record.table("collectives")["end"]))
        self._connect_starts()
        self._connect_ends(record.table("collectives")["last_start"])
        if len(self._write):
            self._connect_writes()
            self._connect_fences()
            self._connect_waits(record.played_as)
        needed, needing, ready = map(np.concatenate, zip(*self._edges))
        latest = np.zeros(self._count, np.int64)
        np.maximum.at(latest, needing, ready)
        ends = needed.astype(np.int32), needing.astype(np.int32)
        # A saving may be negative, and Dijkstra's lengths may not. The time that passes adds as much to every path.
        lengths = (latest[needing] - ready) + (latest[needing] - latest[needed])
        self._graph = csr_array((lengths.astype(float), ends), (self._count, self._count))
        self._lengths, self._time, self._edges = self._graph.data, latest[_END], []

    def earlier_end(self, savings: Savings) -> float:
        """Give the picoseconds by which these savings shorten the run."""
        from scipy.sparse.csgraph import dijkstra

        saved = np.zeros(self._count)
        saved[self._end], saved[self._write], saved[self._meeting] = savings.phases, savings.writes, savings.collectives
        saved[self._set_time] = savings.late_starts[self._order.starts_at_set_time]
        self._graph.data = np.maximum(self._lengths + np.repeat(saved, np.diff(self._graph.indptr)), 0)
        return float(dijkstra(self._graph, indices=_BEGINNING)[_END] - self._time)

    def _events(self, count: int) -> Ints:
        self._count += count
        return np.arange(self._count - count, self._count)

    def _connect(self, needed: Any, needing: Any, ready: Any) -> None:
        self._edges.append(tuple(np.broadcast_arrays(needed, needing, ready)))

    def _connect_starts(self) -> None:
        """A phase needs the one before it, and what released it. A kernel needs its workgroups, and they its start."""
        order, start, end = self._order, self._phases["start"], self._phases["end"]
        later = np.flatnonzero(self._has_own_start & ~order.is_first)
        self._connect(self._end[later - 1], self._start[later], end[later - 1])
        later, earlier = order.afters
        self._connect(self._end[earlier], self._start[later], end[earlier])

        held, moment_of_held, ended, moment_of_ended = order.releases
        moments = self._events(int(moment_of_held.max(initial=-1)) + 1)
        self._connect(self._end[ended], moments[moment_of_ended], end[ended])
        self._connect(moments[moment_of_held], self._start[held], start[held])
        self._connect(_BEGINNING, self._set_time, 0)
        self._connect(self._set_time, self._start[order.starts_at_set_time], start[order.starts_at_set_time])

        launched = order.is_unreleased & ~order.starts_at_set_time
        self._connect(self._start[order.kernel_row[launched]], self._start[launched], start[launched])
        last = np.flatnonzero(np.roll(order.is_first, -1))
        kernel = order.kernel_row[last]
        self._connect(self._end[last], np.where(kernel >= 0, self._end[kernel], _END), end[last])

    def _connect_ends(self, last_start: Ints) -> None:
        """A phase's end needs its start. In a collective it needs all ranks' starts, unless it came before the last."""
        rows = np.flatnonzero(self._phases["collective"] >= 0)
        run = self._phases["collective"][rows]
        self._connect(self._start[rows], self._meeting[run], self._phases["start"][rows])
        stayed = self._phases["end"][rows] >= last_start[run]
        needed, ready = self._start.copy(), self._phases["start"].copy()
        needed[rows[stayed]], ready[rows[stayed]] = self._meeting[run[stayed]], last_start[run[stayed]]
        self._connect(needed, self._end, ready)

    def _connect_writes(self) -> None:
        """A write needs its phase and its actor's last write to the same GPU. A read or an atomic needs its reply."""
        posted, phase = self._posted, self._posted["phase"]
        self._connect(self._start[phase], self._write, posted["issued"])
        self._connect(self._write, _END, posted["landed"])
        is_reply = self._order.has_op("read", "atomic")[phase]
        self._connect(self._write[is_reply], self._end[phase[is_reply]], posted["landed"][is_reply])
        queue = np.lexsort((posted["started"], posted["dst"], self._order.actor[phase]))
        ahead, behind = queue[:-1], queue[1:]
        follows = ~starts_of_runs(posted["dst"][queue], self._order.actor[phase[queue]])[1:]
        follows &= posted["left"][ahead] <= posted["started"][behind]
        self._connect(self._write[ahead[follows]], self._write[behind[follows]], posted["left"][ahead[follows]])

    def _connect_fences(self) -> None:
        """A workgroup's fence needs its own writes. A stream's needs those of its kernels too."""
        order, in_kernel = self._order, self._order.kernel_row >= 0
        for owner, is_chosen in ((order.actor, in_kernel), (order.stream, ~in_kernel)):
            if len(rows := np.flatnonzero(order.has_op("fence") & is_chosen)):
                tally = _Tally(owner[self._posted["phase"]], self._posted["left"])
                self._connect_to_tally(tally, rows, owner[rows], tally.count(owner[rows], self._phases["end"][rows]))

    def _connect_waits(self, played_as: Ints) -> None:
        """A wait needs the writes to its flag up to the one that ended it.

        Of a wait that found its flag ready, the record doesn't say how many it needed. An actor's waits for one flag
        are then taken to use its writes up evenly.
        """
        phases, posted, rows = self._phases, self._posted, np.flatnonzero(self._order.has_op("wait"))
        if not len(rows):
            return
        names, flag = numbered(np.concatenate([phases["flag"][rows], posted["flag"]]))
        flag += len(names) * np.concatenate([self._order.place[rows], played_as[posted["dst"]]])
        awaited, tally = flag[: len(rows)], _Tally(flag[len(rows) :], posted["landed"])
        landed = tally.count(awaited, (phases["start"] + phases["held_up"])[rows])
        series = _Tally(self._order.actor[rows] * len(names) + awaited % len(names), rows)
        turn, turns = (series.count(series.given_keys, until) for until in (rows, rows.max()))
        evenly = -(-turn * tally.count(awaited, posted["landed"].max()) // turns)
        needed = np.where(phases["held_up"][rows] > 0, landed, np.minimum(landed, evenly))
        self._connect_to_tally(tally, rows, awaited, needed)

    def _connect_to_tally(self, tally: _Tally, rows: Ints, keys: Ints, counts: Ints) -> None:
        """Let the ends of these rows need the first so many writes of their keys, through a chain of new events."""
        so_far, times = self._events(len(self._write)), tally.times
        self._connect(self._write[tally.order], so_far, times)
        later = np.flatnonzero(~starts_of_runs(tally.keys))
        self._connect(so_far[later - 1], so_far[later], times[later - 1])
        last = (np.searchsorted(tally.keys, keys) + counts - 1)[counts > 0]
        self._connect(so_far[last], self._end[rows[counts > 0]], times[last])


class _Tally:
    """Things that each have a key and a time, sorted by both."""

    def __init__(self, keys: Ints, times: Ints) -> None:
        self.given_keys, self.order = keys, np.lexsort((times, keys))
        self.keys, self.times = keys[self.order], times[self.order]

    def count(self, keys: Ints, until: Any) -> Ints:
        """For each key, how many of its things have a time up to `until`."""
        moments = np.unique(self.times)
        both = self.keys * len(moments) + np.searchsorted(moments, self.times)
        end = np.searchsorted(both, keys * len(moments) + np.searchsorted(moments, until, "right"))
        return end - np.searchsorted(self.keys, keys)
