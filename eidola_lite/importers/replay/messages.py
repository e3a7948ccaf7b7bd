"""Sends and receives: pairing the two sides of each message, and joining those that ran together into an exchange.

An exchange becomes one collective, so that the machine's library model times it.
"""

from __future__ import annotations

from collections import defaultdict

import networkx as nx

from eidola_lite.importers.replay.alignment import SAME_CLOCK, Alignment, Moment, align
from eidola_lite.importers.replay.events import CommCall, Event, Ranks, SendOrRecv, calls_in
from eidola_lite.topology.library import NCCL_BUFFER

_Side = list[tuple[Moment, SendOrRecv]]


def pair_messages(ranks: Ranks) -> list[tuple[int, int, int]]:
    """Give both sides of each message one flag. Returns the offsets between clocks that the pairs prove."""
    _find_peers(ranks)
    sides: dict[tuple[int, int, str], tuple[_Side, _Side]] = defaultdict(lambda: ([], []))
    for rank, event, call in calls_in(ranks):
        for transfer in call.transfers:
            if transfer.peer is not None and transfer.peer != rank:
                ends = (rank, transfer.peer) if transfer.is_send else (transfer.peer, rank)
                moment = Moment(ranks[rank].origin + event.start, ranks[rank].origin + event.end, True)
                sides[*ends, transfer.tag][not transfer.is_send].append((moment, transfer))
    offsets, messages = [], 0
    for (source, target, _), (sends, receives) in sides.items():
        if not (sends and receives and (found := _align(sends, receives, ranks[source].is_graph))):
            continue
        pairs = list(zip(sends[max(0, -found.shift) :], receives[max(0, found.shift) :]))
        offset = found.offset if found.offset and any(_needs_two_clocks(*pair) for pair in pairs) else 0
        offsets += [(source, target, offset)] if offset else []
        for (sent, send), (received, receive) in pairs:
            if (size := receive.bytes if send.bytes is None else send.bytes) is not None:
                messages += 1
                send.bytes = receive.bytes = size
                send.flag = receive.flag = f"message {messages}"
                waited = found.offset is not None and received.start - offset <= sent.end
                send.is_handshake = receive.is_handshake = waited
    return offsets


def _find_peers(ranks: Ranks) -> None:
    """Turn positions in a communicator into ranks, and drop what a rank sends to itself or is of no size."""
    users: dict[str | None, set[int]] = defaultdict(set)
    highest: dict[str | None, int] = defaultdict(int)
    for rank, _, call in calls_in(ranks):
        users[call.group_name].add(rank)
        for transfer in call.transfers:
            users[transfer.communicator].add(rank)
            highest[transfer.communicator] = max(highest[transfer.communicator], transfer.peer or 0)
    # Frameworks number a communicator's members in the order of their ranks. That helps only if all are recorded.
    members = {name: sorted(own) for name, own in users.items() if name and len(own) > max(highest[name], 1)}
    for rank, _, call in calls_in(ranks):
        for transfer in call.transfers:
            if transfer.communicator and transfer.peer is not None:
                group = members.get(transfer.communicator)
                transfer.peer, transfer.communicator = group[transfer.peer] if group else None, None
        if not ranks[rank].is_graph:
            moving = tuple(each for each in call.transfers if each.peer != rank and each.bytes != 0)
            call.transfers = moving or call.transfers


def _align(sends: _Side, receives: _Side, is_graph: bool) -> Alignment | None:
    def agree(i: int, j: int) -> bool:
        sizes = sends[i][1].bytes, receives[j][1].bytes
        return None in sizes or sizes[0] == sizes[1]

    if is_graph:
        return Alignment(0, None, True)
    first, second = ([moment for moment, _ in side] for side in (sends, receives))
    # A short send ends whenever it likes, so its end is a poor guide where the counts agree.
    is_one_to_one = len(first) == len(second) and all(agree(i, i) for i in range(len(first)))
    return align(first, second, int.__eq__ if is_one_to_one else agree)


def _needs_two_clocks(sent: tuple[Moment, SendOrRecv], received: tuple[Moment, SendOrRecv]) -> bool:
    """Whether one side ended before the other began, in a way that cannot happen on one clock."""
    (send, transfer), (receive, _) = sent, received
    is_long = (transfer.bytes or 0) > NCCL_BUFFER  # so it cannot end before its receive has begun
    return receive.end < send.start - SAME_CLOCK or (is_long and send.end < receive.start - SAME_CLOCK)


def join_exchanges(ranks: Ranks, first_series: int) -> None:
    """Give the kernels of each exchange a series of their own. They keep their transfers, for GPUs that mirror them."""
    sides = defaultdict(list)
    for rank, event, call in calls_in(ranks):
        for transfer in () if ranks[rank].is_graph else call.transfers:
            sides[transfer.flag].append((rank, event, call))
    messages = nx.Graph([pair for flag, pair in sides.items() if flag])
    for series, kernels in enumerate(nx.connected_components(messages), start=first_series):
        if _is_exchange(kernels, ranks):
            _make_collective({rank: call for rank, _, call in kernels}, series)


def _is_exchange(kernels: set[tuple[int, Event, CommCall]], ranks: Ranks) -> bool:
    """Whether kernels that messages connect are one on each rank, and were all running at one moment."""
    transfers = [transfer for _, _, call in kernels for transfer in call.transfers]
    if len({rank for rank, _, _ in kernels}) < len(kernels) or not all(transfer.flag for transfer in transfers):
        return False
    if len(transfers) == 2 and (transfers[0].bytes or 0) <= NCCL_BUFFER:
        return False  # a lone short send is left in the buffer, and its sender goes on
    last_start = max(ranks[rank].origin + event.start for rank, event, _ in kernels)
    return last_start <= min(ranks[rank].origin + event.end for rank, event, _ in kernels) + SAME_CLOCK


def _make_collective(calls: dict[int, CommCall], series: int) -> None:
    """Make the calls a `sendrecv` where equal messages go round a ring, and otherwise an all-to-all with splits."""
    sent: dict[int, dict[int, float]] = {rank: defaultdict(float) for rank in sorted(calls)}
    for rank, call in calls.items():
        for transfer in call.transfers:
            if transfer.is_send:
                sent[rank][transfer.peer or 0] += transfer.bytes or 0
    ring = _ring(sent)
    for rank, call in calls.items():
        call.kind, call.series, call.group = "sendrecv" if ring else "all_to_all", series, ring or tuple(sent)
        call.bytes = sum(sent[rank].values())
        call.splits = None if ring else tuple(sent[rank].get(peer, 0) for peer in sent)


def _ring(sent: dict[int, dict[int, float]]) -> tuple[int, ...] | None:
    """The ranks in the order of the ring, if each sends the same size to the next and nothing else."""
    if len({size for own in sent.values() for size in own.values()}) > 1 or set(map(len, sent.values())) != {1}:
        return None
    cycle = nx.find_cycle(nx.DiGraph({rank: list(own) for rank, own in sent.items()}), min(sent))
    return tuple(rank for rank, _ in cycle) if len(cycle) == len(sent) else None
