"""The time that each write and each collective would have saved on links like their peers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.collectives.plan import Plan, Planner
from eidola_lite.collectives.timetable import Timing
from eidola_lite.errors import InputError
from eidola_lite.profiles.collective_kinds import KINDS
from eidola_lite.results.columns import numbered, rows_by_value, rows_of
from eidola_lite.results.culprits.links import SlowLink, histories_of
from eidola_lite.results.record import Record
from eidola_lite.topology.checks import with_checked_links
from eidola_lite.topology.links import along
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints


class Mending:
    """A run's traffic with some links mended. Times are picoseconds."""

    def __init__(self, record: Record, network: Network, mended: Sequence[SlowLink]) -> None:
        self._record, self._network = record, network
        self._usual = {link: usual for each in mended for link, usual in zip(each.links.tolist(), each.usual.tolist())}
        self._links = np.array(list(self._usual), np.int64)
        self._histories = {link: each for link, each in histories_of(network).items() if link in self._usual}

    def saved_by_writes(self) -> Floats:
        """A write gains as its route's slowest link does, until it is as fast as it could be alone."""
        record, posted = self._record, self._record.table("posted")
        saved = np.zeros(len(posted["route"]))
        if not (self._usual and len(saved)):
            return saved
        crosses = np.append(np.isin(record.routes, self._links).any(axis=1), False)[posted["route"]]
        writes, mended = rows_of(posted, crosses), self._network.links.bandwidth.copy()
        mended[self._links] = list(self._usual.values())
        routes, start, left = record.routes[writes["route"]], writes["started"], writes["left"]
        shares = 1.0 if record.route_shares is None else np.where(routes < 0, 1, record.route_shares[writes["route"]])
        before, after = (along(each, routes, np.inf) / shares for each in (self._network.links.bandwidth, mended))
        for link, history in self._histories.items():
            write, hop = np.nonzero(routes == link)
            before[write, hop] *= history.mean(start[write], left[write])
        # The writes of an expanded collective are paced to fit their links, so their limit would rise too.
        is_expanded = record.formula_terms and not len(record.timetables)
        limit = np.inf if is_expanded else writes["max_rate"]
        alone = writes["bytes"] * PS / np.minimum(after.min(axis=1) * writes["efficiency"], limit)
        saved[crosses] = left - start - np.maximum((left - start) * before.min(axis=1) / after.min(axis=1), alone)
        return np.maximum(saved, 0)

    def saved_by_collectives(self) -> Floats:
        """A collective is planned anew, since a library may choose other rings or another algorithm on sound links.

        Other traffic stretches it as much as before, but no more than it stretched its like elsewhere.
        """
        table = self._record.table("collectives")
        start, end = table["last_start"], table["end"]
        if not (self._usual and len(start)):
            return np.zeros(len(start))
        like = _combinations(numbered(table["kind"])[1], table["bytes"], table["ranks"])
        before, after, is_timed = np.zeros(len(start)), np.zeros(len(start)), np.zeros(len(start), bool)
        for rows in rows_by_value(self._plan_numbers(like)).values():
            timing = self._record.timetables[rows[0]].timing
            if self._may_use_links(timing):
                with suppress(InputError):  # a loaded result lacks the user's own algorithm
                    before[rows], after[rows] = self._times_alone(timing, rows[0])
                for link in self._histories:
                    if link in timing.routes:
                        is_timed[rows] |= self._histories[link].mean(start[rows], end[rows]) < 1 - 1e-9
        is_sound, taken = (before <= after) & ~is_timed, end - start
        # The like on sound links would take as long alone as the mended collective, unless its ranks lie nearer.
        sums, counts = (np.bincount(like, each * is_sound)[like] for each in (taken, 1))
        of_like = np.where(counts, sums / np.maximum(counts, 1), np.where(is_timed, 0, np.inf))
        mended = np.minimum(taken * after / np.maximum(before, 1), np.maximum(after, of_like))
        return np.maximum(taken - mended, 0) * ~is_sound

    def _plan_numbers(self, like: Ints) -> Ints:
        """Number the collectives, so that those with one number have one plan."""
        if alike := self._record.alike:
            return _combinations(like, alike.group_of_run)
        return numbered(np.fromiter((each.timing for each in self._record.timetables), object))[1]

    def _may_use_links(self, timing: Timing) -> bool:
        """Whether a collective passes both ends of a mended link. It may have gone round the link itself."""
        links, used = self._network.links, timing.routes[timing.routes >= 0]
        passed = np.union1d(links.src[used], links.dst[used])
        passes_both = np.isin(links.src[self._links], passed) & np.isin(links.dst[self._links], passed)
        return timing.pairs_on_link is not None or bool(passes_both.any())

    def _times_alone(self, timing: Timing, row: int) -> tuple[int, int]:
        """Give a collective's time with the links to itself, before and after."""
        table, (now, mended) = self._record.table("collectives"), self._planners
        call = _call_behind(timing, table["kind"][row], table["ranks"][row], self._network)
        call |= {"kind": table["kind"][row], "size": float(table["bytes"][row])}
        if now.plan(**call).layout.algorithm != table["algorithm"][row]:  # the user chose it
            call["algorithm"] = table["algorithm"][row]
        return _time_alone(now.plan(**call)), _time_alone(mended.plan(**call))

    @cached_property
    def _planners(self) -> tuple[Planner, Planner]:
        network, graph = self._network, self._network.graph.copy()
        for link, usual in self._usual.items():
            graph[network.nodes[network.links.src[link]]][network.nodes[network.links.dst[link]]]["bandwidth"] = usual
        return Planner(network), Planner(with_checked_links(graph).with_settings(network.seed))


def _combinations(*columns: Any) -> Ints:
    """Number the distinct rows of some columns."""
    return np.unique(columns, axis=1, return_inverse=True)[1].ravel()


def _call_behind(timing: Timing, kind: str, ranks: int, network: Network) -> dict[str, Any]:
    """Read a collective's `gpus` off its lanes, and its `root` or its `splits` if it has any."""
    senders, receivers = timing.gate_rank[timing.src_gate], timing.gate_rank[timing.dst_gate]
    places = np.zeros(ranks + 1, np.int64)  # the last is for switches
    places[senders], places[receivers] = timing.src, timing.dst
    call: dict[str, Any] = {"gpus": tuple(network.gpus[place] for place in places[:ranks].tolist())}
    if KINDS[kind].root:  # it only sends or only receives
        roots = np.setdiff1d(np.arange(ranks), receivers if KINDS[kind].root == "from" else senders)
        call["root"] = int(roots[0]) if len(roots) else 0
    elif KINDS[kind].sends == "all" and timing.pairs_on_link is None:
        splits = np.bincount(senders * ranks + receivers, timing.lane_bytes, ranks**2).reshape(ranks, ranks)
        if timing.rounds == 1 and np.ptp(splits[~np.eye(ranks, dtype=bool)]) > 1:
            call["splits"] = tuple(map(tuple, splits.tolist()))
    return call


def _time_alone(plan: Plan) -> int:
    """Lanes that send in the same rounds, or in one pipeline, are taken to share their links throughout."""
    layout, timing = plan.layout, plan.timing
    if not plan.is_exclusive:
        duration = timing.duration.copy()
        for lanes in [slice(None)] if layout.pipelined else [stage.lanes for stage in timing.stages]:
            steps = np.zeros(len(duration))
            steps[lanes] = layout.steps[lanes]
            shared_s = layout.worst_on_route(layout.on_links(plan.hop_s * steps[:, None])) / layout.steps
            duration[lanes] = np.maximum(duration, shared_s * PS)[lanes]
        timing = replace(timing, duration=duration)
    return plan.launch + timing.time_alone() + plan.copy + plan.drain
