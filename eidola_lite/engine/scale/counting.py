"""The record of work whose periods were each played once. The other times are counted.

It is the record of a run in which every phase of a period is as long, and does as much, as all that it stands for. So
whatever sums a record up needs to know nothing of periods.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.collectives.plan import Plan
from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.engine.recording import Recorder, Recording
from eidola_lite.profiles.metrics import Metrics
from eidola_lite.profiles.periods import PeriodicRoles
from eidola_lite.results.columns import Columns, starts_of_runs
from eidola_lite.results.record import Alike
from eidola_lite.results.tables import COUNTS
from eidola_lite.units import Ints


class CountedRecord(Recorder):
    replay = None

    def __init__(self, played: Recording, periods: PeriodicRoles, metrics: Metrics | None) -> None:
        self._played, self._times, phases = played, np.array(periods.times), played.table("phases")
        is_last = phases["name"] == periods.last
        period = (np.cumsum(is_last) - is_last) % len(self._times)
        self._of_phase = self._times[period]
        self._edges = np.append(0, phases["end"][is_last].reshape(-1, len(self._times)).max(axis=0))
        """A period is over when it is for the last GPU."""
        self._edges[-1] = played.makespan
        self._new_edges = np.append(0, np.cumsum(np.diff(self._edges) * self._times))
        super().__init__(played.run.network, int(self._new_edges[-1]), metrics, {})
        self.played_as, self.routes, self.route_shares = played.played_as, played.routes, played.route_shares

    def _period_at(self, times: Ints) -> Ints:
        return np.minimum(self._edges.searchsorted(times, "right"), len(self._times)) - 1

    def _when(self, times: Ints) -> Ints:
        period = self._period_at(times)
        return self._new_edges[period] + (times - self._edges[period]) * self._times[period]

    def _changed(self, name: str, moments: Iterable[str], amounts: Iterable[str] = (), times: Any = 1) -> Columns:
        table = self._played.table(name)
        return table | {key: self._when(table[key]) for key in moments} | {key: table[key] * times for key in amounts}

    def _phases(self) -> Columns:
        played = self._played.table("phases")
        table = self._changed("phases", ["start", "end"], ["flops", "bytes", "flops_time", *COUNTS], self._of_phase)
        longer = (table["end"] - table["start"]) / np.maximum(played["end"] - played["start"], 1)
        return table | {key: np.rint(played[key] * longer) for key in ("fixed", "wait", "held_up", "peer_late")}

    def _posted(self) -> Columns:
        times = self._of_phase[self._played.table("posted")["phase"]]
        return self._changed("posted", ["issued", "started", "left", "landed"], ["bytes", "step_latency"], times)

    def _collectives(self) -> Columns:
        return self._changed("collectives", ["first_start", "last_start", "end"], ["bytes", "formula_s"], self._of_call)

    def _path(self) -> Columns:
        return self._changed("path", ["start", "end"])

    def _ports(self) -> Columns:
        times = self._times[self._period_at(self._played.table("ports")["start"])]
        return self._changed("ports", ["start", "end"], ["bytes", "no_credit"], times)

    @cached_property
    def _of_call(self) -> Ints:
        call, times = self._played.table("phases")["collective"], np.ones(len(self._played.timetables) + 1, np.int64)
        times[call] = self._of_phase
        return times[:-1]

    def _plans_by_stream(self) -> Iterable[list[Plan]]:
        phases, plans = self._played.table("phases"), self._played.plans
        rows = np.flatnonzero(phases["collective"] >= 0)
        for own in np.split(rows, np.flatnonzero(starts_of_runs(phases["gpu"][rows]))):
            yield [plans[call] for call in np.repeat(phases["collective"][own], self._of_phase[own]).tolist()]

    @cached_property
    def alike(self) -> Alike | None:
        """A group's calls must all have one timing, so each number of times gets a group of its own."""
        if not (alike := self._played.alike) or not len(alike.group_of_run):
            return alike
        kinds, group_of_run = np.unique([alike.group_of_run, self._of_call], axis=1, return_inverse=True)
        return replace(alike, groups=[alike.groups[each] for each in kinds[0]], group_of_run=group_of_run.ravel())

    @cached_property
    def timetables(self) -> list[Timetable]:
        timings: dict[tuple[Timing, int], Timing] = {}
        last_starts, found = (each.table("collectives")["last_start"].tolist() for each in (self._played, self)), []
        for own, times, before, now in zip(self._played.timetables, self._of_call.tolist(), *last_starts):
            if (own.timing, times) not in timings:
                scaled = {name: getattr(own.timing, name) * times for name in ("bytes", "alone", "duration", "delay")}
                timings[own.timing, times] = replace(own.timing, **scaled)
            moments = own.starts, *(own.all_writes() if own.recorded or own.warp else (None, None)), own.landed
            starts, began, left, landed = (None if each is None else now + (each - before) * times for each in moments)
            recorded = None if began is None or left is None else (began, left)
            found.append(Timetable(timings[own.timing, times], np.asarray(starts), recorded, landed=landed))
        return found
