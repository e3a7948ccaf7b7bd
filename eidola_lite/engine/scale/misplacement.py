"""How wrong it was to load each class of links with its mean, while a collective shared them.

The mean is right if the links of a class all carry as many of the collective's writes at every moment. That holds for
a ring that keeps all its links busy, and not for a tree, whose levels take turns. It only matters while other work is
on those links, or while the collective's own writes slow each other.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from eidola_lite.collectives.timetable import Timetable
from eidola_lite.engine.collective import CollectiveRun, Prepared
from eidola_lite.engine.links import Pipe
from eidola_lite.engine.scale.folded_run import FoldedRun
from eidola_lite.units import Floats, Ints

_SAMPLES = np.sort(np.arange(1, 129) * (5**0.5 - 1) / 2 % 1)
"""Moments in a span of time. They are spread evenly but not periodically, so that no schedule keeps step with them."""


class Misplacement:
    """Measures it for the collectives of one run."""

    def __init__(self, run: FoldedRun) -> None:
        self._run = run
        self._users: dict[Pipe | Prepared, int] = {}
        self._meets: dict[Prepared, np.ndarray] = {}
        self._found: dict[object, float] = {}

    def of(self, collective: CollectiveRun) -> float:
        """Return for how long the worst link carried another number of its writes than its class's mean."""
        since, until = min(collective.starts), max(collective.finishes)
        starts, ends = np.array([since]), np.array([until])
        if collective.prepared.undisturbed.is_exclusive:
            starts, ends = self._with_others(collective, since, until)
        # Layers and microbatches bring the same situation again and again.
        times = np.concatenate([collective.starts, collective.finishes, starts, ends]) - since
        if (key := (collective.prepared, times.tobytes())) not in self._found:
            self._found[key] = self._during(collective, starts, ends - starts)
        return self._found[key]

    def _during(self, collective: CollectiveRun, starts: Ints, lengths: Ints) -> float:
        if not lengths.any():
            return 0.0
        along, before = _SAMPLES * lengths.sum(), np.cumsum(lengths) - lengths
        span = np.searchsorted(before, along, "right") - 1
        moments = starts[span] + along - before[span]
        return _worst_share(collective.timetable, moments, self._run.folding.link_class) * int(lengths.sum())

    def _with_others(self, collective: CollectiveRun, since: int, until: int) -> tuple[Ints, Ints]:
        """Return the spans, without overlaps, in which other work was on the collective's links."""
        nearby = slice(self._latest_ends.searchsorted(since, "right"), self._traffic[0].searchsorted(until))
        (start, end, user), prepared = self._traffic[:, nearby], collective.prepared
        if prepared not in self._meets:
            self._meets[prepared] = np.array([*map(set(prepared.links).intersection, map(_links, self._users))], bool)
        [rows] = ((end > since) & self._meets[prepared][user]).nonzero()
        is_itself = (start[rows] == since) & (end[rows] == until) & (user[rows] == self._users[prepared])
        rows = np.delete(rows, is_itself.argmax()) if is_itself.any() else rows
        reached = np.maximum.accumulate(np.append(since, np.minimum(end[rows], until)))
        return np.minimum(np.maximum(start[rows], reached[:-1]), reached[1:]), reached[1:]

    @cached_property
    def _traffic(self) -> Ints:
        """The start, the end and the number in `_users` of every transfer and collective, by their starts."""
        spans: list[tuple[int, int, Pipe | Prepared | None]] = [
            (each.started, each.left, each.path.pipe) for actor in self._run.actors() for each in actor.outbox.sent
        ]
        for started in self._run.collective_handler.started.values():
            spans.append((min(started.run.starts), max(started.run.finishes), started.run.prepared))
        users = self._users
        rows = sorted((start, end, users.setdefault(user, len(users))) for start, end, user in spans if user)
        return np.array(rows).T.copy()

    @cached_property
    def _latest_ends(self) -> Ints:
        return np.maximum.accumulate(self._traffic[1])


def _links(user: Pipe | Prepared) -> Iterable[int]:
    return user.links if isinstance(user, Prepared) else [link for link, _ in user.costs]


def _worst_share(timetable: Timetable, moments: Floats, link_class: Ints) -> float:
    """Return by what share, on average over these moments, the worst link's writes differ from its class's mean."""
    timing = timetable.timing
    changes = np.zeros((len(timing.src), len(moments) + 1))
    for stage, _, start, left in timetable.forward():
        if start.min() > moments[-1] and stage is timing.stages[-1]:
            break
        if left.max() >= moments[0]:
            np.add.at(changes, (stage.lanes[:, None], moments.searchsorted(start)), 1)
            np.add.at(changes, (stage.lanes[:, None], moments.searchsorted(left)), -1)
    lane, hop = np.nonzero(timing.routes >= 0)
    links, link_of_hop = np.unique(timing.routes[lane, hop], return_inverse=True)
    writes = _sums(np.cumsum(changes, axis=1)[lane, :-1], link_of_hop)
    class_of = np.unique(link_class[links], return_inverse=True)[1]
    mean = (_sums(writes, class_of) / np.bincount(class_of)[:, None])[class_of]
    return float((np.abs(writes - mean) / np.maximum(np.maximum(writes, mean), 1)).mean(axis=1).max())


def _sums(rows: Floats, group_of_row: Ints) -> Floats:
    order = np.argsort(group_of_row, kind="stable")
    return np.add.reduceat(rows[order], np.flatnonzero(np.diff(group_of_row[order], prepend=-1)))
