"""Where each GPU's time went, and whom it waited for. The critical path shows only one chain through them."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from eidola_lite.profiles.streams import MAIN
from eidola_lite.results.columns import Columns, Stretches, covered_during, rows_of, stacked, starts_of_runs, sum_by
from eidola_lite.results.record import Record, runs_by_timing
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints

USES = ("computing", "communicating", "waiting", "launching", "idle")
"""What a GPU can spend its time on. Every figure for waiting, exposed communication or a bubble comes from these."""

_COMPUTING, _COMMUNICATING, _WAITING, _LAUNCHING = range(4)
_EXCHANGES = ["write", "read", "atomic", "fence", "wait", "collective"]
_BESIDE = 3
"""What is added to the priority of a use on any stream but the main one."""
_USE_BY_PRIORITY = np.array([_COMPUTING, *[_COMMUNICATING, _WAITING, _LAUNCHING] * 2, _COMMUNICATING], np.int8)
_IN_FLIGHT = len(_USE_BY_PRIORITY) - 1


class GpuTime:
    """Splits each GPU's time among `USES`, and blames the waiting on those that were late.

    Each moment counts once. A GPU with any compute phase is computing. Otherwise its main stream decides, then its
    other streams, and then the writes in flight to or from it. Among equals, the first of `USES` wins.

    Times are picoseconds. Unless it says otherwise, an array has an entry for each of the topology's GPUs.
    """

    def __init__(self, record: Record, network: Network) -> None:
        self._record, self._gpus = record, np.array(network.gpus)
        self._phases = record.table("phases")
        self._place = np.searchsorted(self._gpus, self._phases["gpu"])
        self._copies = np.bincount(record.played_as, minlength=len(self._gpus))
        self.has_work = np.isin(record.played_as, self._place)

    def table(self) -> Columns:
        return rows_of({"gpu": self._gpus, **{f"{use}_s": self.by_use[use] / PS for use in USES}}, self.has_work)

    def mean_s(self, times: Ints) -> float:
        """The seconds of the average GPU, among those that have work."""
        return float(times[self.has_work].mean()) / PS

    @cached_property
    def by_use(self) -> dict[str, Ints]:
        """The time of each use."""
        busy = [self._time_in(self._uses == use) for use in range(len(USES) - 1)]
        return dict(zip(USES, [*busy, self._record.makespan - np.sum(busy, axis=0)]))

    @cached_property
    def by_phase(self) -> Columns:
        """For each of the record's phases, its part of its GPU's `communicating` and `waiting`. Equals share."""
        parts, stretches, (priority, equals) = self._parts, self._stretches, self._winners
        won = np.zeros(len(parts["row"]))
        for each in np.unique(priority[np.isin(self._uses, [_COMMUNICATING, _WAITING])]).tolist():
            shares = (priority == each) * (stretches.end - stretches.start) / equals
            won += stretches.within_each(shares) * (parts["priority"] == each)
        uses, count = _USE_BY_PRIORITY[parts["priority"]], len(self._place)
        owner = np.where(parts["row"] < 0, count, parts["row"])
        return {USES[use]: sum_by(owner, won * (uses == use), count + 1)[:-1] for use in (_COMMUNICATING, _WAITING)}

    @cached_property
    def hidden(self) -> Ints:
        """The time in which a collective or a write was under way, while the GPU computed or launched."""
        is_under_way = self._stretches.total(self._parts["moves_data"]) > 0
        return self._time_in(is_under_way & np.isin(self._uses, [_COMPUTING, _LAUNCHING]))

    @cached_property
    def _parts(self) -> Columns:
        """The intervals that compete for a GPU's time. The lowest `priority` wins, and `row` is the phase, or -1."""
        phases, played_as = self._phases, self._record.played_as
        is_compute, is_exchange = phases["op"] == "compute", np.isin(phases["op"], _EXCHANGES)
        is_collective, beside = phases["op"] == "collective", _BESIDE * (phases["stream"] != MAIN)
        launched = phases["start"] + launch_times(self._record)
        peer_came = launched + phases["peer_late"]
        overdue = phases["end"] - self._exposed_by_lateness(peer_came, is_compute, is_on_main=beside == 0)

        def part(chosen: NDArray[np.bool_], use: int, start: Ints, end: Ints, *, moves_data: bool = False) -> Columns:
            rows = np.flatnonzero(chosen & (end > start))
            priority = (use + beside[rows] * (use != _COMPUTING)).astype(np.int8)
            times = {"place": self._place[rows], "start": start[rows], "end": end[rows]}
            return times | {"row": rows, "priority": priority, "moves_data": is_collective[rows] & moves_data}

        launching_until = np.where(is_exchange, launched, phases["end"])
        parts = [
            part(is_compute, _COMPUTING, phases["start"], phases["end"]),
            part(is_exchange, _COMMUNICATING, peer_came, overdue, moves_data=True),
            part(is_exchange, _WAITING, launched, peer_came),
            part(is_exchange, _WAITING, overdue, phases["end"], moves_data=True),
            part(~is_compute & (phases["op"] != "idle"), _LAUNCHING, phases["start"], launching_until),
        ]
        posted = self._record.table("posted")
        writes = rows_of(posted, posted["src"] != posted["dst"])
        count = len(writes["src"])
        flights = {"start": writes["issued"], "end": writes["landed"]}
        flights |= {"priority": np.full(count, _IN_FLIGHT, np.int8), "moves_data": np.full(count, True)}
        parts.append(flights | {"place": played_as[writes["src"]], "row": writes["phase"]})
        parts.append(flights | {"place": played_as[writes["dst"]], "row": np.full(count, -1)})
        return stacked(parts)

    def _exposed_by_lateness(
        self, peer_came: Ints, is_compute: NDArray[np.bool_], is_on_main: NDArray[np.bool_]
    ) -> Ints:
        """For each phase, the time at its end that is waiting although all ranks of its collective have joined.

        A late rank delays a collective, and those queued behind it, until the other ranks have no work left to hide
        it. It still hides behind the late rank's own work, so a rank that stands still meanwhile is waiting for that.
        """
        phases, exposed = self._phases, np.zeros(len(self._place), np.int64)
        rows = np.flatnonzero(phases["collective"] >= 0)
        late, run = phases["peer_late"][rows], phases["collective"][rows]
        if is_on_main[rows].all() or not late.any():
            return exposed
        is_queued = ~starts_of_runs(rows - np.arange(len(rows))) & (phases["start"][rows] == phases["end"][rows - 1])
        so_far = np.cumsum(late.astype(float))
        delay = so_far - np.maximum.accumulate((so_far - late) * ~is_queued)
        busy = {
            "owner": self._place,
            "start": np.where(is_compute, phases["start"], peer_came - phases["peer_late"]),
            "end": np.where(is_compute, phases["end"], peer_came),
        }
        windows = rows_of({"owner": self._place, "start": peer_came, "end": phases["end"]}, rows)
        hidden = covered_during(rows_of(busy, (is_compute | is_on_main) & (busy["end"] > busy["start"])), windows)
        most_hidden = np.zeros(run.max() + 1)
        np.maximum.at(most_hidden, run, hidden)
        exposed[rows] = np.minimum(np.minimum(most_hidden[run], windows["end"] - windows["start"]) - hidden, delay)
        return exposed

    @cached_property
    def _stretches(self) -> Stretches:
        return Stretches(self._parts["place"], self._parts["start"], self._parts["end"])

    @cached_property
    def _winners(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """For each stretch, the lowest priority that is open in it, and the number of parts that have it."""
        priority, equals = np.zeros((2, len(self._stretches.owner)), np.int32)
        for each in np.flatnonzero(np.bincount(self._parts["priority"]))[::-1].tolist():
            count = self._stretches.total(self._parts["priority"] == each)
            priority[count > 0], equals[count > 0] = each, count[count > 0]
        return priority, equals

    @cached_property
    def _uses(self) -> NDArray[np.int8]:
        return _USE_BY_PRIORITY[self._winners[0]]

    def _time_in(self, chosen: NDArray[np.bool_]) -> Ints:
        lengths = (self._stretches.end - self._stretches.start) * chosen
        return sum_by(self._stretches.owner, lengths, len(self._gpus))[self._record.played_as]

    @cached_property
    def blame(self) -> Floats:
        """The waiting that each GPU caused by being late. GPUs that were equally late share it."""
        caused = self._blame_in_collectives() + self._blame_for_flags()
        return (caused / np.maximum(self._copies, 1))[self._record.played_as]

    def _blame_in_collectives(self) -> Floats:
        """The waiting in collectives that each played GPU caused, together with all the GPUs that it stands for."""
        rows = np.flatnonzero(self._phases["collective"] >= 0)
        run, place = self._phases["collective"][rows], self._place[rows]
        waited = np.bincount(run, self._phases["peer_late"][rows] * self._copies[place])
        was_last = self._phases["start"][rows] == self._record.table("collectives")["last_start"][run]
        weight = was_last * self._copies[place]
        shares = weight / np.maximum(np.bincount(run, weight), 1)[run]
        return np.bincount(place, waited[run] * shares, len(self._gpus)).astype(float)

    def _blame_for_flags(self) -> Floats:
        phases, posted, played_as = self._phases, self._record.table("posted"), self._record.played_as
        rows = np.flatnonzero((phases["op"] == "wait") & (phases["peer_late"] > 0))
        landed = (phases["start"] + phases["held_up"])[rows]
        ending = rows_of(posted, np.isin(posted["landed"], landed))
        senders = defaultdict(set)
        sources, receivers = played_as[ending["src"]].tolist(), played_as[ending["dst"]].tolist()
        for src, *key in zip(sources, receivers, ending["flag"], ending["landed"].tolist()):
            senders[tuple(key)].add(src)
        caused = np.zeros(len(self._gpus))
        waited = phases["peer_late"][rows] * self._copies[self._place[rows]]
        for time, *key in zip(*(each.tolist() for each in (waited, self._place[rows], phases["flag"][rows], landed))):
            for src in (tied := senders[tuple(key)]):
                if src != key[0] or self._copies[src] > 1:  # else it waited for itself
                    caused[src] += time / len(tied)
        return caused


def launch_times(record: Record) -> Ints:
    """For each of a record's phases, the time before it can wait for a peer. Only a collective has any."""
    last_starts = record.table("collectives")["last_start"]
    launch = np.zeros(len(last_starts) + 1, np.int64)
    for rows in runs_by_timing(record).values():
        launch[rows] = record.timetables[rows[0]].starts.max() - last_starts[rows[0]]
    return launch[record.table("phases")["collective"]]
