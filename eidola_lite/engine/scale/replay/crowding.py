"""What sharing links would add to the collectives and writes of a pass, which played each as if it were alone.

Each loads its links evenly for its own time. Where a link is asked for more than it has, all who are on it are put off
by the excess. That is exact for equal writes that start together, and otherwise an estimate. A collective that fills
a link only in bursts collides with others even on a link that has room, as often as chance has it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eidola_lite.engine.scale.colours import Colours, firsts, in_order, mix, of_floats
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.claims import Claims
from eidola_lite.engine.scale.replay.clocks import Delays, Pass
from eidola_lite.engine.scale.replay.messages import Sending
from eidola_lite.topology.links import Links
from eidola_lite.units import Floats, Ints

_FULL = 1 + 1e-4
_MOST_SPELLS, _SPELLS_AT_ONCE = 20_000_000, 200_000
"""A spell is one user's one time on one link."""

Op = Meeting | Sending


def crowding(played: Pass, among: Sequence[Op] = ()) -> Delays:
    """Give the delays of those that would have slowed each other, among some or by default all."""
    links = played.score.network.links
    claims = _on_contended_links(among or [*played.score.post.sendings, *played.score.meetings], links)
    spans = {op: _spans(played, op) for op in claims}
    # Links that see the same loads at the same times are worked out once.
    users = {op: mix(number, *(in_order(each.T) for each in spans[op])) for number, op in enumerate(claims)}
    colours = np.zeros(len(links), np.uint64)
    for op, own in claims.items():
        np.add.at(colours, own.link, mix(users[op][own.user], of_floats(own.time)))
    stands_for = firsts(colours)
    kept = {op: own.only(stands_for[own.link] == own.link) for op, own in claims.items()}
    delays = {}
    for op, excess in _in_batches(kept, spans).items():
        if (excess := excess[: op.count] if isinstance(op, Meeting) else excess).any():
            user, link = claims[op][:2]
            known, wanted = mix(users[op][kept[op].user], kept[op].link), mix(users[op][user], stands_for[link])
            delays[op] = _worst_of_each(user, _places(wanted, known), excess, len(op.duration))
    return delays


def _on_contended_links(ops: Sequence[Op], links: Links) -> dict[Op, Claims]:
    """Leave out the links that can never be too full, since those that use them take turns.

    A stream's writes to one peer do, and its calls on one group. On a GPU's link to a switch all its calls do. On
    the way back too, but for calls whose other ranks may send while it is still in an earlier one.
    """
    is_port = (links.src < links.gpus) != (links.dst < links.gpus)
    claims, by_turns = {op: op.claims for op in ops}, defaultdict[object, list[Claims]](list)
    for op, own in claims.items():
        if isinstance(op, Sending):
            by_turns[op.part, None, op.write.to].append(own)
        else:
            part, seat = next(iter(op.seats.items()))
            stream = part.order.stream.item(seat.rows[0])
            is_own = (is_port & (links.src < links.gpus) if op.sends_early else is_port)[own.link]
            by_turns[part, stream, ()].append(own.only(is_own))
            by_turns[part, stream, tuple(op.gpus[:, 0])].append(own.only(~is_own))
    most = np.zeros(len(links))
    for turns in by_turns.values():
        most += np.max([np.bincount(each.link, each.peak, len(links)) for each in turns], axis=0)
    contended = {op: own.only(most[own.link] > _FULL) for op, own in claims.items()}
    return {op: own for op, own in contended.items() if len(own.link)}


def _spans(played: Pass, op: Op) -> tuple[Floats, Floats]:
    """Give each user's starts and ends, with a row for each time.

    Early ranks send what they can before the last one comes. If they are done by then, that gets a further row.
    """
    if isinstance(op, Sending):
        clocks = played.clocks[op.part]
        began = clocks.began[clocks.write_of[op.part.rows_of[op]]]
        return began, began + op.duration
    entries = played.starts_of(op) + op.launch
    first, last = entries.min(axis=1), entries.max(axis=1)
    if not op.sends_early:
        return last, last + op.duration
    first[1:] = np.clip(last[:-1] + op.duration, first[1:], last[1:])  # a group's calls take turns
    is_apart = last - first > 2 * op.duration
    rows = is_apart.any(axis=1)
    starts = np.concatenate([np.where(is_apart, last, first), first[rows]])
    return starts, np.concatenate([last + op.duration, (first + op.duration * is_apart)[rows]])


def _in_batches(claims: dict[Op, Claims], spans: dict[Op, tuple[Floats, Floats]]) -> Delays:
    """Give the excesses. A few links at a time take less memory."""
    excesses: Delays = {op: np.zeros((len(spans[op][0]), len(own.link))) for op, own in claims.items()}
    if (spells := sum(each.size for each in excesses.values())) > _MOST_SPELLS:
        raise Irregular
    for batch in range(batches := -(-spells // _SPELLS_AT_ONCE)):
        chosen = {op: mix(own.link) % np.uint64(batches) == batch for op, own in claims.items()}
        blocks = []
        for op, own in claims.items():
            user, link, *asked = own.only(chosen[op])
            blocks.append(np.broadcast_arrays(link, *(each[:, user] for each in spans[op]), *asked))
        excess = _excess(*(np.concatenate([each.ravel() for each in column]) for column in zip(*blocks)))
        for op, block, own_excess in zip(claims, blocks, np.split(excess, np.cumsum([b[0].size for b in blocks]))):
            excesses[op][:, chosen[op]] = own_excess.reshape(block[0].shape)
    return excesses


def _excess(link: Ints, start: Floats, end: Floats, time: Floats, peak: Floats, flows: Floats) -> Floats:
    """For each spell, give the work that its link was asked for meanwhile, beyond what it could do."""
    time = time * (end > start)
    share = time / np.maximum(end - start, 1)
    bursts = share * ((peak > 0.5) & (share < 0.95 * peak))
    times = np.append(start, end) + np.tile(np.cumsum(np.bincount(link) > 0)[link] * 2 * end.max(initial=0), 2)
    order = np.argsort(times, kind="stable")  # one link after another
    lengths, so_far = np.diff(times[order]), np.empty(len(times))

    def load_of(shares: Floats) -> Floats:
        return np.cumsum(np.append(shares, -shares)[order])[:-1]

    def during_each(load: Floats) -> Floats:
        so_far[order] = np.append(0, np.cumsum(np.where(load > _FULL - 1, load, 0) * lengths))[: len(order)]
        return so_far[len(start) :] - so_far[: len(start)]

    load = load_of(share)
    excess = during_each(load - 1)
    if bursts.any():
        met = np.where(bursts > 0, during_each(load) - time, during_each(load_of(bursts)))
        excess = np.maximum(excess, np.minimum(share * met, time))
    is_slowed = excess > 1e-4 * time
    if is_slowed.any() and np.ptp(flows):
        flows_of_others = (during_each(load_of(share * flows)) - time * flows) / np.maximum(during_each(load) - time, 1)
        excess *= np.maximum(flows_of_others / flows, 1)
    return np.where(is_slowed, np.rint(excess), 0)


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
