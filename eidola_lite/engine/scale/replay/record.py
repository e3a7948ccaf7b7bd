"""The record of a replay. It has the form of a folded run's, with rows for a sample of the GPUs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.collectives.plan import Plan
from eidola_lite.collectives.timetable import Timetable
from eidola_lite.engine.explain.walk import Piece
from eidola_lite.engine.pairs import places_of
from eidola_lite.engine.recording import Recorder, by_field
from eidola_lite.engine.scale.colours import firsts, mix
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Pass
from eidola_lite.engine.scale.replay.messages import Sending
from eidola_lite.engine.scale.replay.parts import Draws, ScorePart
from eidola_lite.engine.scale.replay.path import replayed_path
from eidola_lite.engine.scale.replay.sample import stand_ins, totals_of
from eidola_lite.engine.scale.replay.tables import Calls, SampledRows
from eidola_lite.profiles.metrics import Metrics
from eidola_lite.results.columns import Columns, rows_of, stacked
from eidola_lite.results.record import SCHEMA, Alike, Record, Savings, no_rows
from eidola_lite.results.unfolding import check_rows
from eidola_lite.units import Floats, Ints


class ReplayRecord(Recorder):
    """With `places`, it has rows for just those GPUs, and they stand for no others."""

    def __init__(self, played: Pass, metrics: Metrics | None, places: Ints | None = None) -> None:
        super().__init__(played.score.network, played.makespan, metrics, {})
        self.played, self._score, self._places = played, played.score, places
        self.routes, self.route_shares = self._score.pairs.routes.links, self._score.pairs.routes.shares

    @property
    def replay(self) -> Callable[[], ReplayRecord] | None:
        return (lambda: self) if self._places is None else None

    @cached_property
    def _totals(self) -> dict[ScorePart, Columns]:
        return {part: totals_of(clocks) for part, clocks in self.played.clocks.items()}

    @cached_property
    def played_as(self) -> Ints:
        played_as = np.arange(len(self._network.gpus))
        if self._places is None:
            for part, columns in stand_ins(self.played, self._totals).items():
                played_as[part.places] = part.places[columns]
        return played_as

    @cached_property
    def _columns(self) -> dict[ScorePart, Ints]:
        places = self.played_as if self._places is None else self._places
        return {part: own for part in self._score.parts if len(own := np.flatnonzero(np.isin(part.places, places)))}

    @cached_property
    def _calls(self) -> Calls:
        """They are those of the GPUs with rows. A sample also has one group of each family, for the traffic."""
        groups = {}
        for meeting in self._score.meetings:
            own = [seat.group[self._columns[part]] for part, seat in meeting.seats.items() if part in self._columns]
            found = np.unique(np.concatenate([np.zeros(0, np.int64), *own]))
            if self._places is None:
                lacking = [each.members[0] for each in meeting.families if not np.isin(each.members, found).any()]
                found = np.union1d(found, lacking).astype(np.int64)
            if len(found):
                groups[meeting] = found
        return Calls(self.played, groups)

    @property
    def timetables(self) -> Sequence[Timetable]:
        return self._calls

    @cached_property
    def alike(self) -> Alike | None:
        if self._places is not None:
            return None
        pairs, links = self._score.pairs, self._network.links
        pair_class, totals = np.arange(len(pairs.src)), np.zeros((3, len(self.played_as)))
        role_of = np.full(links.nodes, -1)
        for number, (part, own) in enumerate(self._totals.items()):
            totals[:, part.places], role_of[part.places] = [own["finish"], own["compute"], own["wait"]], number
        for sending in self._score.post.sendings:
            pair_of = np.zeros(len(self.played_as), np.int64)
            pair_of[sending.part.places] = sending.pair
            pair_class[sending.pair] = pair_of[self.played_as[sending.part.places]]
        link_class = firsts(mix(links.sort, role_of[links.src], role_of[links.dst]))
        copies = [
            self._calls.copies(meeting, np.append(group, np.setdiff1d(np.flatnonzero(of_group == group), group)))
            for meeting, of_group in self._group_stand_ins.items()
            for group in self._calls.groups[meeting]
        ]
        group_of_run = np.repeat(np.arange(len(copies)), self._calls.counts)
        return Alike(link_class, pairs.src, pairs.dst, pair_class, copies, group_of_run, totals)

    @cached_property
    def _group_stand_ins(self) -> dict[Meeting, Ints]:
        """A group without rows is stood for by one of its family: that of its first GPU's stand-in, or the first."""
        found = {}
        for meeting, kept in self._calls.groups.items():
            places, family_of = places_of(meeting.gpus, self._network), meeting.family_of
            group_of = np.full(len(self.played_as), kept[0])
            group_of[places] = np.arange(places.shape[1])
            first_kept = kept[np.unique(family_of[kept], return_index=True)[1]][family_of]
            stand_in = group_of[self.played_as[places[0]]]
            found[meeting] = np.where(family_of[stand_in] == family_of, stand_in, first_kept)
            found[meeting][kept] = kept
        return found

    def in_full(self, only_from: int | Ints | None) -> Record:
        if only_from is not None:
            return ReplayRecord(self.played, None, np.unique(only_from))
        check_rows(sum(clocks.ends.size for clocks in self.played.clocks.values()))
        return ReplayRecord(self.played, None, np.arange(len(self.played_as)))

    def earlier_end(self, savings: Savings) -> float:
        """Replay with each row's saving taken off all that the row stands for."""
        phases, draws, delays = self.table("phases"), dict(self.played.draws), dict(self.played.delays)
        shares, on_writes = savings.phases / np.maximum(phases["end"] - phases["start"], 1), 0 * savings.phases
        on_writes[self.table("posted")["phase"]] = savings.writes
        saved: dict[Any, Floats] = {}
        for part, (lateness, factors) in draws.items():
            first, position = self._first_phase[self.played_as[part.places]], part.order.position[:, None]
            if shares[np.unique(first) + position].any():
                factors = (1 - shares[first + position[part.is_compute]]) * (1 if factors is None else factors)
            draws[part] = Draws(np.maximum(lateness - np.rint(savings.late_starts[first]), 0), factors)
            saved |= {op: on_writes[first + position[rows]] for op, rows in part.rows_of.items() if type(op) is Sending}
        for meeting, of_group in self._group_stand_ins.items():
            kept, calls = self._calls.groups[meeting], np.arange(len(self._calls.starts[meeting]))[:, None]
            rows = self._calls.first_row[meeting] + kept.searchsorted(of_group) * len(calls) + calls
            saved[meeting] = savings.collectives[rows]
        delays |= {op: delays.get(op, 0) - np.rint(each) for op, each in saved.items() if each.any()}
        return max(self.makespan - Pass(self._score, draws, delays).makespan, 0)

    def _plans_by_stream(self) -> list[list[Plan]]:
        streams: dict[tuple[ScorePart, int], list[Plan]] = {}
        for meeting in self._score.meetings:
            for part, seat in meeting.seats.items():
                slowest = max(meeting.plans, key=lambda plan: plan.formula_s)
                streams.setdefault((part, part.order.stream[seat.rows[0]]), []).extend([slowest] * len(seat.rows))
        return list(streams.values())

    def _rows(self, part: ScorePart) -> SampledRows:
        return SampledRows(self.played, self.played.clocks[part], self._columns[part], self._calls)

    def _phases(self) -> dict[str, Any]:
        count = sum(len(part.op_of) * len(columns) for part, columns in self._columns.items())
        table: Columns = {name: np.zeros(count, kind) for name, kind in SCHEMA["phases"].items()}
        for part, columns in self._columns.items():
            rows = self._first_phase[part.places[columns]] + part.order.position[:, None]
            for name, values in self._rows(part).phases().items():
                if values.dtype == object or values.any():  # zeros that are left alone take no memory
                    table[name][rows] = values
        return table

    @cached_property
    def _first_phase(self) -> Ints:
        """By a GPU's place, its first row in the table of phases."""
        counts = np.zeros(len(self.played_as), np.int64)
        for part, columns in self._columns.items():
            counts[part.places[columns]] = len(part.op_of)
        return np.cumsum(counts) - counts

    def _posted(self) -> dict[str, Any]:
        tables = [no_rows("posted")]
        for part, columns in self._columns.items():
            tables += self._rows(part).posted(self._first_phase[part.places[columns]])
        table = stacked(tables)
        return rows_of(table, np.argsort(table["phase"]))

    def _collectives(self) -> dict[str, Any]:
        return self._calls.table()

    def _path(self) -> dict[str, Any]:
        return by_field(Piece._fields, replayed_path(self.played))
