"""The record of a folded run as if every GPU had been played: each played row, once for all that it stands for."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.errors import InputError
from eidola_lite.results.columns import Columns, rows_by_value, rows_of
from eidola_lite.results.record import Alike, GroupCopies, Record
from eidola_lite.topology.links import Links
from eidola_lite.topology.network import Network
from eidola_lite.units import Ints

MOST_ROWS = 20_000_000


def unfolded(record: Record, network: Network, only_from: int | None = None) -> Record:
    """A record with rows for every GPU. `only_from` is a node's position: other nodes' writes may then be left out."""
    if record.alike is None:
        return record
    if record.replay:
        return record.replay().in_full(only_from)
    return _Unfolded(record, record.alike, network, only_from)


def check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(
            f"with a row for every GPU this table has {count:,} rows, and the limit is {MOST_ROWS:,}. "
            "Use `gpus`, `links`, `gpu_time`, `critical_path` or writes_from(gpu), or the report"
        )


def members_of(wanted: Ints, class_of: Ints) -> tuple[Ints, Ints]:
    """Every member of each wanted class: the position in `wanted`, and the member."""
    order = np.argsort(class_of, kind="stable")
    first, end = (np.searchsorted(class_of[order], wanted, side) for side in ("left", "right"))
    counts = end - first
    check_rows(counts.sum())
    position = np.repeat(np.arange(len(wanted)), counts)
    return position, order[np.arange(len(position)) + (first - np.cumsum(counts) + counts)[position]]


def lanes_of_all(timing: Timing, groups: GroupCopies, links: Links) -> tuple[Ints, Ints, Ints]:
    """The sources, destinations and routes of a played collective's lanes, with a first axis for the alike groups."""
    order = np.argsort(groups.links[0])
    column = order[np.searchsorted(groups.links[0], timing.routes, sorter=order)]
    routes = np.where(timing.routes >= 0, groups.links[:, column], -1)
    lanes = np.arange(len(timing.src))
    first = np.argmax((timing.routes >= 0) & (links.src[timing.routes] == timing.src[:, None]), axis=1)
    last = np.argmax((timing.routes >= 0) & (links.dst[timing.routes] == timing.dst[:, None]), axis=1)
    return links.src[routes[:, lanes, first]], links.dst[routes[:, lanes, last]], routes


class _Unfolded:
    alike = None

    def __init__(self, record: Record, alike: Alike, network: Network, only_from: int | None) -> None:
        self._record, self._alike, self._only_from = record, alike, only_from
        self._gpus, self._links = np.array(network.gpus), network.links
        self.played_as = np.arange(len(self._gpus))

    def __getattr__(self, name: str) -> Any:
        """Whatever does not depend on the folding is the folded record's."""
        return getattr(self._record, name)

    def table(self, name: str) -> Columns:
        return self._record.table(name) if name in ("path", "ports", "detours") else getattr(self, f"_{name}")

    @cached_property
    def _played_places(self) -> Ints:
        return np.searchsorted(self._gpus, self._record.table("phases")["gpu"])

    @cached_property
    def _phases(self) -> Columns:
        place, row = members_of(self._record.played_as, self._played_places)
        table = rows_of(self._record.table("phases"), row)
        table["gpu"] = self._gpus[place]
        self._name_senders(table, place)
        self._name_collectives(table, place)
        return table

    def _name_senders(self, table: Columns, place: Ints) -> None:
        """A wait was ended by the lowest GPU that writes to this one as the played sender does."""
        alike, rows = self._alike, np.flatnonzero(table["route"] >= 0)
        keys, first = np.unique(alike.pair_class * len(self._gpus) + alike.pair_dst, return_index=True)
        pair = first[np.searchsorted(keys, table["route"][rows] * len(self._gpus) + place[rows])]
        table["route"][rows], table["waited_for"][rows] = pair, self._gpus[alike.pair_src[pair]]

    def _name_collectives(self, table: Columns, place: Ints) -> None:
        """Each GPU's collective is the copy that it is in, and it waited for the same rank there."""
        alike, rows = self._alike, np.flatnonzero(table["collective"] >= 0)
        group_of_row = alike.group_of_run[table["collective"][rows]]
        for number, positions in rows_by_value(group_of_row).items():
            own = rows[positions]
            members = alike.groups[number].gpus
            copy_of, rank_of = np.zeros((2, len(self._gpus)), np.int64)
            copy_of[members], rank_of[members[0]] = np.arange(len(members))[:, None], np.arange(members.shape[1])
            copy, awaited = copy_of[place[own]], table["waited_for"][own]
            rank = rank_of[np.searchsorted(self._gpus, awaited)]
            table["waited_for"][own] = np.where(awaited >= 0, self._gpus[members[copy, rank]], -1)
            table["collective"][own] = self._first_copies[table["collective"][own]] + copy

    @cached_property
    def _copies(self) -> Ints:
        return self._group_sizes[self._alike.group_of_run]

    @cached_property
    def _first_copies(self) -> Ints:
        return np.cumsum(self._copies) - self._copies

    @cached_property
    def _posted(self) -> Columns:
        alike, played = self._alike, self._record.table("posted")
        classes = alike.pair_class
        if self._only_from is not None:
            classes = np.where(alike.pair_src == self._only_from, classes, -1)
        row, pair = members_of(played["route"], classes)
        table = rows_of(played, row)
        is_reply = self._played_places[table["phase"]] != table["src"]
        table["src"], table["dst"], table["route"] = alike.pair_src[pair], alike.pair_dst[pair], pair
        issuer = np.where(is_reply, table["dst"], table["src"])
        played_counts = np.bincount(self._played_places, minlength=len(self._gpus))
        counts = played_counts[self._record.played_as]
        first_row, first_played_row = np.cumsum(counts) - counts, np.cumsum(played_counts) - played_counts
        table["phase"] = table["phase"] - first_played_row[self._record.played_as[issuer]] + first_row[issuer]
        return rows_of(table, np.argsort(table["phase"], kind="stable"))

    @cached_property
    def _collectives(self) -> Columns:
        alike = self._alike
        run, _ = members_of(alike.group_of_run, np.repeat(np.arange(len(alike.groups)), self._group_sizes))
        table = rows_of(self._record.table("collectives"), run)
        if len(run):
            table["first_gpu"] = self._gpus[np.concatenate([alike.groups[n].gpus[:, 0] for n in alike.group_of_run])]
        return table

    @property
    def _group_sizes(self) -> Ints:
        return np.array([len(groups.gpus) for groups in self._alike.groups], np.int64)

    @cached_property
    def timetables(self) -> list[Timetable]:
        timings: dict[Timing, list[Timing]] = {}
        everyone = []
        for timetable, number in zip(self._record.timetables, self._alike.group_of_run.tolist()):
            timing = timetable.timing
            if timing not in timings:
                lanes = zip(*lanes_of_all(timing, self._alike.groups[number], self._links))
                timings[timing] = [
                    replace(timing, src=src, dst=dst, routes=routes)
                    for src, dst, routes in lanes
                    if self._only_from is None or self._only_from in src
                ]
            everyone += [replace(timetable, timing=each) for each in timings[timing]]
        return everyone
