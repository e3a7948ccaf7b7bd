"""What sharing links would add to the collectives and writes of a pass, which played each as if it were alone.

Each loads its links evenly for its own time. Where a link is asked for more than it has, all who are on it are put off
by the excess. That is exact for equal writes that start together, and otherwise an estimate.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from eidola_lite.engine.scale.colours import Colours, firsts, in_order, mix, of_floats
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Delays, Pass
from eidola_lite.engine.scale.replay.messages import Sending
from eidola_lite.units import Floats, Ints

_FULL = 1 + 1e-4
_MOST_SPELLS, _SPELLS_AT_ONCE = 20_000_000, 200_000
"""A spell is one user's one time on one link."""


class _Claims(NamedTuple):
    """Each time that one of an op's groups or senders is at work, it takes a share of some links."""

    user: Ints
    link: Ints
    share: Floats

    def only(self, chosen: np.ndarray) -> _Claims:
        return _Claims(self.user[chosen], self.link[chosen], self.share[chosen])


def crowding(played: Pass, *, only_writes: bool = False) -> Delays:
    """Give the delays of those that would have slowed each other."""
    ops: list[Meeting | Sending] = [*played.score.post.sendings, *([] if only_writes else played.score.meetings)]
    claims = _on_contended_links(ops, len(played.score.network.links))
    starts = {op: _starts(played, op) for op in claims}
    # Links that see the same loads at the same times are worked out once.
    users = {op: mix(number, in_order(starts[op].T), op.duration) for number, op in enumerate(claims)}
    colours = np.zeros(len(played.score.network.links), np.uint64)
    for op, (user, link, share) in claims.items():
        np.add.at(colours, link, mix(users[op][user], of_floats(share)))
    stands_for = firsts(colours)
    kept = {op: own.only(stands_for[own.link] == own.link) for op, own in claims.items()}
    delays = {}
    for op, excess in _in_batches(kept, starts).items():
        if excess.any():
            user, link, _ = claims[op]
            known, wanted = mix(users[op][kept[op].user], kept[op].link), mix(users[op][user], stands_for[link])
            delays[op] = _worst_of_each(user, _places(wanted, known), excess, len(op.duration))
    return delays


def _on_contended_links(ops: list[Meeting | Sending], links: int) -> dict[Meeting | Sending, _Claims]:
    """Leave out the links that can never be too full. A stream's collectives take turns, as do its writes to a peer."""
    claims, by_turns = {}, defaultdict(list)
    for op in ops:
        user, link, time = op.link_times
        claims[op] = _Claims(user, link, time / np.maximum(op.duration[user], 1))
        if isinstance(op, Sending):
            by_turns[op.part, op.write.to].append(claims[op])
        else:
            part, seat = next(iter(op.seats.items()))
            by_turns[part, part.order.stream[seat.rows[0]]].append(claims[op])
    most = np.zeros(links)
    for turns in by_turns.values():
        most += np.max([np.bincount(each.link, each.share, links) for each in turns], axis=0)
    contended = {op: own.only(most[own.link] > _FULL) for op, own in claims.items()}
    return {op: own for op, own in contended.items() if len(own.link)}


def _starts(played: Pass, op: Meeting | Sending) -> Floats:
    if isinstance(op, Meeting):
        return played.starts_of(op).max(axis=1) + op.launch
    clocks = played.clocks[op.part]
    return clocks.began[clocks.write_of[op.part.rows_of[op]]]


def _in_batches(claims: dict[Meeting | Sending, _Claims], starts: Delays) -> Delays:
    """Give the excesses. A few links at a time take less memory."""
    excesses = {op: np.zeros((len(starts[op]), len(own.link))) for op, own in claims.items()}
    if (spells := sum(each.size for each in excesses.values())) > _MOST_SPELLS:
        raise Irregular
    for batch in range(batches := -(-spells // _SPELLS_AT_ONCE)):
        chosen = {op: mix(own.link) % np.uint64(batches) == batch for op, own in claims.items()}
        for op, excess in _excesses({op: own.only(chosen[op]) for op, own in claims.items()}, starts).items():
            excesses[op][:, chosen[op]] = excess
    return excesses


def _excesses(claims: dict[Meeting | Sending, _Claims], starts: Delays) -> Delays:
    """For each time and each claim, give the work that its link was asked for meanwhile, beyond what it can do."""
    spells = [
        np.broadcast_arrays(link, starts[op][:, user], op.duration[user], share)
        for op, (user, link, share) in claims.items()
    ]
    link, start, duration, share = (np.concatenate([each.ravel() for each in column]) for column in zip(*spells))
    start = start + np.cumsum(np.bincount(link) > 0)[link] * (start + duration).max(initial=0) * 2
    times = np.append(start, start + duration)  # one link after another
    order = np.argsort(times, kind="stable")
    beyond = np.cumsum(np.append(share, -share)[order])[:-1] - 1
    so_far = np.empty(len(times))
    so_far[order] = np.append(0, np.cumsum(np.where(beyond + 1 > _FULL, beyond, 0) * np.diff(times[order])))
    excess = np.rint(so_far[len(start) :] - so_far[: len(start)])
    each_op = np.split(excess, np.cumsum([spell[0].size for spell in spells]))
    return {op: own.reshape(spell[0].shape) for op, own, spell in zip(claims, each_op, spells)}


def _places(wanted: Colours, known: Colours) -> Ints:
    order = np.argsort(known)
    return order[np.searchsorted(known, wanted, sorter=order)]


def _worst_of_each(user: Ints, column: Ints, excess: Floats, users: int) -> Floats:
    """Each user is put off by the worst of its claims, which are columns of `excess`."""
    user, column = np.divmod(np.unique(user * excess.shape[1] + column), excess.shape[1])
    present, begins = np.unique(user, return_index=True)
    worst = np.zeros((len(excess), users))
    worst[:, present] = np.maximum.reduceat(excess[:, column], begins, axis=1)
    return worst
