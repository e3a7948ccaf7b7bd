"""The links that were slower than their peers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eidola_lite.results.columns import rows_by_value
from eidola_lite.results.culprits.outliers import LEAST_SLOWNESS
from eidola_lite.results.record import Record
from eidola_lite.topology.library import LINK_KINDS
from eidola_lite.topology.links import Links
from eidola_lite.topology.network import Network
from eidola_lite.units import NEVER, Floats, Ints


@dataclass(frozen=True, eq=False)
class SlowLink:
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
    for link, history in histories_of(network).items():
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
    levels = links.level[links.src] * links.nodes + links.level[links.dst]
    tier = np.unique(levels * len(LINK_KINDS) + links.kind, return_inverse=True)[1]
    thickest = np.zeros(len(links))
    np.maximum.at(thickest, tier, links.bandwidth)
    if (links.bandwidth == thickest[tier]).all():
        return links.bandwidth
    is_even = (2 * np.bincount(tier, links.bandwidth == thickest[tier]) >= np.bincount(tier))[tier]
    (least_at_src, most_at_src), (least_at_dst, most_at_dst) = (_lacking(end, links) for end in (links.src, links.dst))
    lacking = np.where(is_even, np.fmax(most_at_src, most_at_dst), np.fmin(least_at_src, least_at_dst))
    usual = np.minimum(links.bandwidth + lacking, thickest[tier])
    return np.where(usual > LEAST_SLOWNESS * links.bandwidth, usual, links.bandwidth)


def _lacking(ends: Ints, links: Links) -> Floats:
    """For each link, the bandwidth of its kind that this end lacks: beside its peers' lower and upper median.

    It is NaN where the end has no peer.
    """
    _, first, port = np.unique(links.kind * links.nodes + ends, return_index=True, return_inverse=True)
    degree, total, level = np.bincount(port), np.bincount(port, links.bandwidth), links.level[ends[first]]
    lacking = np.full((2, len(first)), np.nan)
    for peers in rows_by_value((degree * links.nodes + level) * len(LINK_KINDS) + links.kind[first]).values():
        if len(peers) > 1:
            medians = np.sort(total[peers])[[(len(peers) - 1) // 2, len(peers) // 2]]
            lacking[:, peers] = medians[:, None] - total[peers]
    return lacking[:, port]


class History(NamedTuple):
    """The times at which a link changed, and the picoseconds of its full bandwidth that it had offered by each."""

    times: Floats
    offered: Floats

    def mean(self, start: Ints, end: Ints) -> Floats:
        """The share of its bandwidth that it had between each start and end."""
        end = np.maximum(end, start + 1)
        return (np.interp(end, *self) - np.interp(start, *self)) / (end - start)


def histories_of(network: Network) -> dict[int, History]:
    """Give the history of each link that changes during a run."""
    changes: dict[int, dict[int, float]] = defaultdict(lambda: {0: 1.0})
    for time, edge, scale in network.link_changes:
        for link in network.links_of(edge):
            changes[link][time] = scale
    histories = {}
    for link, scales in changes.items():
        times = np.array([*scales, NEVER], float)
        histories[link] = History(times, np.append(0, np.cumsum(np.diff(times) * list(scales.values()))))
    return histories
