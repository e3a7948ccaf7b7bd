"""The links that were slower than their peers, and the time that they added to each write and collective."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eidola_lite.collectives.timetable import Timing
from eidola_lite.results.columns import numbered, rows_by_value, rows_of
from eidola_lite.results.culprits.outliers import LEAST_SLOWNESS
from eidola_lite.results.record import Record
from eidola_lite.topology.library import LINK_KINDS
from eidola_lite.topology.links import Links, along
from eidola_lite.topology.network import Network
from eidola_lite.units import NEVER, PS, Floats, Ints

_TINY = 1e-9


class SlowLink(NamedTuple):
    """A link that was slow in either direction, with those that are alike in a folded run."""

    members: list[str]
    """Their names."""
    fault: str
    excess: float
    """The share of its peers' bandwidth that it lacked."""
    links: Ints
    usual: Floats
    """The bandwidth that each of `links` would have if it were like its peers."""


def slow_links(record: Record, network: Network) -> Iterator[SlowLink]:
    """Give the links that have less bandwidth than their peers, or that had less for a time."""
    links = network.links
    usual, whole_run = _usual_bandwidths(links), np.array([[0], [max(record.makespan, 1)]])
    share = links.bandwidth / usual
    for link, history in _histories(network).items():
        share[link] *= history.mean(*whole_run)[0]
    slow = np.flatnonzero((share < 1) if network.link_changes else (share * LEAST_SLOWNESS < 1))
    class_of, back = record.alike.link_class if record.alike else np.arange(len(links)), _reverse(links, slow)
    for positions in rows_by_value(np.minimum(class_of[slow], class_of[back])).values():
        own, first = slow[positions], slow[positions[0]]
        names = [network.link_name(link) for link in own.tolist() if not link > _reverse(links, link) in own]
        fault = f"had {share[first]:.0%} of its peers' bandwidth"
        if usual[first] == links.bandwidth[first]:
            fault = "was slow or cut for a time"
        yield SlowLink(names, fault, 1 - share[first], own, usual[own])


def _reverse(links: Links, chosen: Ints) -> Ints:
    """The other direction of each link, or the link itself if it has none."""
    back = links.between(np.atleast_1d(links.dst[chosen]), np.atleast_1d(links.src[chosen]))
    return np.where(back >= 0, back, chosen)


def _usual_bandwidths(links: Links) -> Floats:
    """Give each link the bandwidth that its ends lack, beside other nodes of their tier with as many links.

    Links alone would not tell, since many a healthy machine has thick and thin ones. Where most links between two tiers
    are of the thickest, one end that lacks bandwidth is proof enough. Elsewhere it takes both.
    """
    tier = np.unique([links.kind, links.level[links.src], links.level[links.dst]], axis=1, return_inverse=True)[1].ravel()
    thickest = np.zeros(len(links))
    np.maximum.at(thickest, tier, links.bandwidth)
    is_even = (2 * np.bincount(tier, links.bandwidth == thickest[tier]) >= np.bincount(tier))[tier]
    at_ends = _lacking_at(links.src, links), _lacking_at(links.dst, links)
    usual = np.minimum(links.bandwidth + np.where(is_even, np.fmax(*at_ends), np.fmin(*at_ends)), thickest[tier])
    return np.where(usual > LEAST_SLOWNESS * links.bandwidth, usual, links.bandwidth)


def _lacking_at(ends: Ints, links: Links) -> Floats:
    """For each link, how much less bandwidth of its kind this end has than its peers. NaN if they don't tell."""
    _, first, port = np.unique(links.kind * links.nodes + ends, return_index=True, return_inverse=True)
    degree, total, level = np.bincount(port), np.bincount(port, links.bandwidth), links.level[ends[first]]
    lacking = np.full(len(first), np.nan)
    for peers in rows_by_value((degree * links.nodes + level) * len(LINK_KINDS) + links.kind[first]).values():
        ranked = np.sort(total[peers])
        lower, upper = ranked[(len(peers) - 1) // 2], ranked[len(peers) // 2]
        # A board may be built with two sorts of GPU in equal numbers, but switches of one tier are alike.
        if len(peers) > 1 and (level[peers[0]] or upper < LEAST_SLOWNESS * lower):
            lacking[peers] = upper - total[peers]
    return lacking[port]


class _History(NamedTuple):
    """The times at which a link changed, and the picoseconds of its full bandwidth that it had offered by each."""

    times: Floats
    offered: Floats

    def mean(self, start: Ints, end: Ints) -> Floats:
        """The share of its bandwidth that it had between each start and end."""
        end = np.maximum(end, start + 1)
        return (np.interp(end, *self) - np.interp(start, *self)) / (end - start)


def _histories(network: Network) -> dict[int, _History]:
    changes: dict[int, dict[int, float]] = defaultdict(lambda: {0: 1.0})
    for time, edge, scale in network.link_changes:
        for link in network.links_of(edge):
            changes[link][time] = scale
    histories = {}
    for link, scales in changes.items():
        times = np.array([*scales, NEVER], float)
        histories[link] = _History(times, np.append(0, np.cumsum(np.diff(times) * list(scales.values()))))
    return histories


def time_saved(record: Record, network: Network, mended: Sequence[SlowLink]) -> tuple[Floats, Floats]:
    """Give the picoseconds that each posted write, and each collective, would save on mended links."""
    writes, runs = np.zeros(len(record.table("posted")["src"])), np.zeros(len(record.table("collectives")["end"]))
    if not mended:
        return writes, runs
    mending = _Mending(record, network, mended)
    return mending.of_writes() if len(writes) else writes, mending.of_collectives() if len(runs) else runs


class _Mending:
    """A write or a collective goes at the pace of its busiest link, so it gains what that link does."""

    def __init__(self, record: Record, network: Network, mended: Sequence[SlowLink]) -> None:
        self._record, self._links = record, np.concatenate([each.links for each in mended])
        self._before, self._after = network.links.bandwidth / PS, network.links.bandwidth / PS
        self._after[self._links] = np.concatenate([each.usual for each in mended]) / PS
        self._histories = {link: each for link, each in _histories(network).items() if link in self._links}

    def of_writes(self) -> Floats:
        record, posted = self._record, self._record.table("posted")
        crosses = np.append(np.isin(record.routes, self._links).any(axis=1), False)[posted["route"]]
        writes = rows_of(posted, crosses)
        routes, start, left = record.routes[writes["route"]], writes["started"], writes["left"]
        shares = 1.0 if record.route_shares is None else np.maximum(record.route_shares[writes["route"]], _TINY)
        before, after = (along(each, routes, np.inf) / shares for each in (self._before, self._after))
        for link, history in self._histories.items():
            write, hop = np.nonzero(routes == link)
            before[write, hop] *= history.mean(start[write], left[write])
        alone = writes["bytes"] / np.minimum(after.min(axis=1) * writes["efficiency"], writes["max_rate"] / PS)
        saved = np.zeros(len(crosses))
        saved[crosses] = left - start - np.maximum((left - start) * before.min(axis=1) / after.min(axis=1), alone)
        return np.maximum(saved, 0)

    def of_collectives(self) -> Floats:
        """Other traffic stretches a collective. Once mended, it is stretched no more than its like on sound links."""
        table, timetables = self._record.table("collectives"), self._record.timetables
        start, end = np.array([each.starts.max() for each in timetables]), table["end"]
        timings, timing_of = numbered(np.fromiter((each.timing for each in timetables), object))
        before, after, sending = np.zeros((3, len(start)))
        for timing, rows in zip(timings, rows_by_value(timing_of).values()):
            before[rows], after[rows] = self._slowest_lane(timing, start[rows], end[rows])
            taken = end[rows] - start[rows]
            sending[rows] = np.maximum(taken - timing.rounds * timing.delay.mean(), np.minimum(before[rows], taken))
        stretch, is_sound = sending / np.maximum(before, 1), before <= after
        like = np.unique([numbered(table["kind"])[1], table["bytes"], table["ranks"]], axis=1, return_inverse=True)[1]
        sums, counts = (np.bincount(like.ravel(), each * is_sound)[like.ravel()] for each in (stretch, 1))
        usual_stretch = np.where(counts, sums / np.maximum(counts, 1), np.inf)
        return np.maximum(sending - after * np.clip(stretch, 1, np.maximum(usual_stretch, 1)), 0) * ~is_sound

    def _slowest_lane(self, timing: Timing, start: Ints, end: Ints) -> tuple[Floats, float]:
        """The time for a collective's bytes with nothing beside it: in each of some runs, and once mended."""
        routes = timing.routes
        carried = timing.lane_bytes[:, None] * (routes >= 0) * (1 if timing.shares is None else timing.shares)
        if timing.pairs_on_link is None:
            load = np.bincount(routes.ravel() + 1, carried.ravel(), len(self._before) + 1)[1:]
            busiest, mended = (along(load / each, routes).max(axis=1) for each in (self._before, self._after))
            # A lane's own time is at least that of its bytes. What it has beyond is the protocol's, or its pace.
            own, least = timing.alone * timing.steps * timing.chunks, (carried / self._before[routes]).max(axis=1)
            overhead = np.where(own >= busiest, own / np.maximum(busiest, 1), own / np.maximum(least, 1))
        else:
            load, routes = timing.pairs_on_link * timing.bytes[0], np.arange(len(self._before))[:, None]
            busiest, mended, overhead = load / self._before, load / self._after, np.ones(len(load))
        before = np.full(len(start), (busiest * overhead).max())
        for link, history in self._histories.items():
            at_full_rate = load[link] / self._before[link] * overhead[(routes == link).any(axis=1)].max(initial=0)
            before = np.maximum(before, at_full_rate / np.maximum(history.mean(start, end), _TINY))
        return before, (mended * overhead).max()
