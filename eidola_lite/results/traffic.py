"""Who sent what over which links, from posted writes and from collectives' schedules alike."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.results.columns import (
    Columns,
    pick,
    rows_of,
    stacked,
)
from eidola_lite.results.record import Record, runs_by_timing
from eidola_lite.results.unfolding import lanes_of_all, members_of, unfolded
from eidola_lite.topology.network import Network
from eidola_lite.units import Floats, Ints

WRITE_COLUMNS = ("src", "dst", "bytes", "issued", "left", "landed", "flag", "stream", "workgroup")


@dataclass(frozen=True)
class _Batch:
    """Writes of `bytes` each, `times` over."""

    src: Ints
    dst: Ints
    routes: Ints
    shares: Floats | None
    bytes: Floats
    times: Ints | int


@dataclass(frozen=True)
class _Bulk:
    """A write of `bytes` from each of `gpus` to each other, `times` over."""

    gpus: Ints
    pairs_on_link: Floats
    bytes: float
    times: int

    def pairs(self) -> tuple[Ints, Ints, Floats]:
        src, dst = np.nonzero(~np.eye(len(self.gpus), dtype=bool))
        return self.gpus[src], self.gpus[dst], np.broadcast_to(self.bytes * self.times, len(src))

    def sums(self) -> tuple[Ints, Ints, Floats]:
        return self.gpus, self.gpus, np.full(len(self.gpus), self.bytes * self.times * (len(self.gpus) - 1))


class Traffic:
    """A run's writes, summed by pair, by link or over time. A node is named by its position in the topology's list."""

    def __init__(self, record: Record, network: Network) -> None:
        self._record, self._network, self._links = record, network, network.links

    @cached_property
    def _batches(self) -> list[_Batch]:
        batches = [self._posted_batch()]
        for timing, rows in self._runs_by_timing.items():
            if timing.pairs_on_link is not None:
                continue
            src, dst, routes = timing.src, timing.dst, timing.routes
            if alike := self._record.alike:
                src, dst, routes = lanes_of_all(timing, alike.groups[alike.group_of_run[rows[0]]], self._links)
            copies = src.size // len(timing.src)
            shares = None if timing.shares is None else np.tile(timing.shares, (copies, 1))
            sizes, times = np.tile(timing.bytes, copies), np.tile(timing.steps * timing.chunks * len(rows), copies)
            batches.append(_Batch(src.ravel(), dst.ravel(), routes.reshape(src.size, -1), shares, sizes, times))
        return batches

    def _posted_batch(self) -> _Batch:
        record, posted = self._record, self._record.table("posted")
        src, dst, route, sizes = (posted[name] for name in ("src", "dst", "route", "bytes"))
        times: Ints | int = 1
        if alike := record.alike:
            (route, sizes), counts = np.unique([route, sizes], axis=1, return_counts=True)
            row, route = members_of(route.astype(np.int64), alike.pair_class)
            src, dst, sizes, times = alike.pair_src[route], alike.pair_dst[route], sizes[row], counts[row]
        shares = None if record.route_shares is None else record.route_shares[route]
        return _Batch(src, dst, record.routes[route], shares, sizes, times)

    @cached_property
    def _runs_by_timing(self) -> dict[Timing, Ints]:
        return runs_by_timing(self._record)

    @cached_property
    def _in_bulk(self) -> list[_Bulk]:
        return [
            _Bulk(timing.dst[: len(timing.gate_rank)], timing.pairs_on_link, timing.bytes[0], len(rows))
            for timing, rows in self._runs_by_timing.items()
            if timing.pairs_on_link is not None
        ]

    @cached_property
    def write_count(self) -> int:
        listed = sum(int(np.broadcast_to(batch.times, batch.src.shape).sum()) for batch in self._batches)
        return listed + sum(len(each.gpus) * (len(each.gpus) - 1) * each.times for each in self._in_bulk)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Floats]:
        """Sources, destinations and bytes. A pair may stand several times."""
        return self._with_listed_pairs([each.pairs() for each in self._in_bulk])

    @cached_property
    def by_node(self) -> tuple[Ints, Ints, Floats]:
        """Like `pairs`, and far shorter for an all-to-all in bulk: only each node's two sums are right."""
        return self._with_listed_pairs([each.sums() for each in self._in_bulk]) if self._in_bulk else self.pairs

    def _with_listed_pairs(self, more: list[tuple[Ints, Ints, Floats]]) -> tuple[Ints, Ints, Floats]:
        src, dst, sizes = zip(*((batch.src, batch.dst, batch.bytes * batch.times) for batch in self._batches), *more)
        return np.concatenate(src), np.concatenate(dst), np.concatenate(sizes)

    @cached_property
    def by_link(self) -> tuple[Floats, Floats, Floats]:
        """Each link's data, its data and headers, and its number of writes."""
        totals = np.zeros((3, len(self._links) + 1))
        for batch in self._batches:
            times = np.broadcast_to(batch.times, batch.src.shape)[:, None]
            wire = self._links.wire_bytes(batch.routes, batch.bytes)
            shares = 1 if batch.shares is None else batch.shares
            for total, each in zip(totals, (batch.bytes[:, None] * shares, wire * shares, 1)):
                weights = np.broadcast_to(each * times, wire.shape).ravel()
                total += np.bincount(batch.routes.ravel() + 1, weights, len(total))
        for bulk in self._in_bulk:
            every_link = np.arange(len(self._links))[:, None]
            wire = self._links.wire_bytes(every_link, np.full(len(every_link), bulk.bytes))[:, 0]
            for total, each in zip(totals, (bulk.bytes, wire, 1)):
                total[1:] += np.asarray(each) * bulk.pairs_on_link * bulk.times
        if len((detours := self._record.table("detours"))["link"]):
            for total, name in zip(totals, ("bytes", "wire")):
                moved = np.bincount(detours["link"] + 1, detours[name], len(total))
                total[:] = np.where(total + moved > 1e-9 * total, (total + moved).round(2), 0)
            totals[2] += np.bincount(detours["link"] + 1, minlength=totals.shape[1])
        return totals[0, 1:], totals[1, 1:], totals[2, 1:]

    def writes(self, src: int | None = None) -> Columns:
        """Every write, or every write of one node, in the order of issue."""
        record = unfolded(self._record, self._network, src)
        posted = pick(record.table("posted"), *WRITE_COLUMNS)
        parts = [posted if src is None else rows_of(posted, posted["src"] == src)]
        for timetable in record.timetables:
            if src is None or src in timetable.timing.src or timetable.timing.pairs_on_link is not None:
                parts.append(scheduled_writes(timetable, src))
        writes = stacked(parts)
        return rows_of(writes, np.argsort(writes["issued"], kind="stable"))

    def over_time(self, edges: Floats) -> Floats:
        """The bytes on each link between each two of `edges`, taking each write at its mean rate."""
        bins, width = len(edges) - 1, edges[1] - edges[0]
        alike = self._record.alike
        # In a folded run, each link gets the mean of its class.
        classes, row_of = np.unique(alike.link_class if alike else np.arange(len(self._links)), return_inverse=True)
        row_of_hop = np.append(row_of + 1, 0)
        # A write is a ramp in the link's cumulative bytes; ramps add up through their changes of slope.
        slopes = np.zeros((len(classes) + 1) * (bins + 2))
        for routes, carried, start, left in self._intervals():
            begin = (start - edges[0]) / width
            end = np.maximum((left - edges[0]) / width, begin + 1e-4)
            for time, sign in ((begin, 1), (end, -1)):
                cell = np.minimum(time.astype(np.int64), bins)
                for row, sizes in zip(row_of_hop[routes].T, np.broadcast_to(carried, routes.shape).T):
                    rate = sign * sizes / (end - begin)
                    np.add.at(slopes, row * (bins + 2) + cell, rate * (1 - (time - cell)))
                    np.add.at(slopes, row * (bins + 2) + cell + 1, rate * (time - cell))
        moved = np.maximum(np.cumsum(slopes.reshape(-1, bins + 2), axis=1)[1:, :bins], 0)
        if alike and alike.own_totals is not None:  # a replay's links are only much alike, so each gets its own bytes
            return (moved / np.maximum(moved.sum(axis=1, keepdims=True), 1))[row_of] * self.by_link[0][:, None]
        return (moved / np.bincount(row_of)[:, None])[row_of] if alike else moved

    def _intervals(self) -> Iterator[tuple[Ints, Floats, Ints, Ints]]:
        """Played writes: their routes, the bytes that they stand for on each hop, their starts and their ends."""
        record, alike = self._record, self._record.alike
        spells = record.table("ports" if self._network.has_packets else "detours")
        yield spells["link"][:, None], spells["bytes"][:, None], spells["start"], spells["end"]
        if self._network.has_packets:
            return
        posted = record.table("posted")
        route = posted["route"]
        carried: Any = (posted["bytes"] * (np.bincount(alike.pair_class)[route] if alike else 1))[:, None]
        if record.route_shares is not None:
            carried = carried * record.route_shares[route]
        yield record.routes[route], carried, posted["started"], posted["left"]
        is_small = (self.write_count <= 500_000 and len(record.timetables) <= 2000) or len(spells["link"])
        spans = record.table("collectives")
        for timing, rows in self._runs_by_timing.items():
            copies = len(alike.groups[alike.group_of_run[rows[0]]].gpus) if alike else 1
            carried = copies * timing.bytes[:, None] * (1 if timing.shares is None else timing.shares)
            if timing.pairs_on_link is not None:
                for row in rows.tolist():
                    start, left = (
                        np.full(len(self._links), each.max()) for each in record.timetables[row].all_writes()
                    )
                    yield np.arange(len(start))[:, None], timing.pairs_on_link[:, None] * timing.bytes[0], start, left
            elif is_small:
                lane = np.repeat(np.arange(len(timing.src)), np.diff(timing.offsets))
                for row in rows.tolist():
                    start, left = record.timetables[row].all_writes()
                    yield timing.routes[lane], carried[lane], start, left
            else:  # too many to follow: spread each lane's bytes over its collective
                carried = carried * (timing.steps * timing.chunks)[:, None]
                links, which = np.unique(timing.routes, return_inverse=True)
                totals: Any = np.bincount(which.ravel(), np.broadcast_to(carried, timing.routes.shape).ravel())
                if alike:
                    links, which = np.unique(np.append(alike.link_class, -1)[links], return_inverse=True)
                    totals = np.bincount(which, totals)
                link, run = (grid.ravel() for grid in np.meshgrid(np.arange(len(links)), rows))
                yield links[link, None], totals[link, None], spans["last_start"][run], spans["end"][run]


def scheduled_writes(timetable: Timetable, src: int | None = None) -> Columns:
    """The writes of one run of a collective, or only those that leave the node `src`."""
    timing = timetable.timing
    if timing.pairs_on_link is None:
        rounds = []
        for stage, round, start, left in timetable.forward():
            rows = slice(None) if src is None else timing.src[stage.lanes] == src
            landed = left + stage.delay if timetable.landed is None else timetable.landed[stage.writes(round)]
            times = (each[rows].ravel() for each in (start, left, landed))
            rounds.append((np.repeat(stage.lanes[rows], timing.chunks), *times))
        lane, start, left, landed = map(np.concatenate, zip(*rounds))
        senders = timing.src[lane]
    else:  # a lane stands for all the writes to one rank, which are taken to leave together
        gpus = timing.dst[: len(timing.gate_rank)]
        ranks = np.arange(len(gpus)) if src is None else np.flatnonzero(gpus == src)
        row, lane = np.nonzero(ranks[:, None] != np.arange(len(gpus)))
        senders, start, left = gpus[ranks[row]], timetable.starts[ranks[row]], timetable.all_writes()[1][lane]
        landed = left + timing.delay[lane]
    nothing = np.full(len(lane), None)
    return {
        **{"src": senders, "dst": timing.dst[lane], "bytes": timing.bytes[lane]},
        **{"issued": start, "left": left, "landed": landed},
        **{"flag": nothing, "stream": nothing, "workgroup": np.full(len(lane), -1)},
    }
