"""What the engine asks of a model of the links, and the pipe on which it starts a write."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from eidola_lite.topology.links import Links
from eidola_lite.units import HALF, PS

_numbers = count()
"""Of two writes that end together, the one that started first is told first."""


class Flow(Protocol):
    """Whoever started a write, and wants to hear of its end."""

    def leave(self, time: int) -> None:
        """Called as the write's last byte leaves, if that is sure to arrive one route latency later."""

    def depart(self, time: int) -> None:
        """Called instead of `leave` by a model that cannot tell yet when the last byte will arrive."""

    def arrive(self, time: int, branch: int = 0) -> None:
        """Called after `depart`, and by `time`, when the last byte reaches the receiver.

        A multicast hears this for each `branch` of its tree.
        """


class ReroutedFlow(Flow, Protocol):
    """A flow on links that may be cut."""

    def take_back(self, size: float) -> bool:
        """Say whether so many of its bytes, which have met a cut link, will be sent again by another route."""


class LinkModel(Protocol):
    """Decides how long each write takes to leave, given all the others."""

    is_plain: bool
    """Whether it only ever calls `leave`. Any other model also takes writes of no bytes, which may have to wait."""

    def start(self, pipe: Pipe, size: float, flow: Flow) -> None:
        """Begin to send `size` bytes."""

    def start_all(self, pipes: tuple[Pipe, ...], sizes: Sequence[float], flows: Sequence[Flow]) -> None:
        """Do as `start` does for each. A model may be quicker if it sees the copies of a write together."""

    def withdraw(self, pipe: Pipe, flow: Flow) -> float:
        """Take a write back and return the bytes that it has not sent. Its flow hears of no leaving."""

    def set_scale(self, link: int, scale: float) -> None:
        """From now on the link carries this share of its bandwidth, from 0 to 1. No write may start on one at 0."""

    def load(self, link: int) -> float:
        """Give the share of the link's full bandwidth that is in use now."""

    def writes_on(self, links: Iterable[int]) -> int:
        """Count the writes under way, each once for every one of these links that it crosses."""

    def finish(self) -> None:
        """Called when no event is left. It raises an error if a write is stuck."""


class Memory(Protocol):
    """A GPU's memory, whose bandwidth the writes into it use too."""

    def add_load(self, bytes_per_ps: float, /) -> None:
        """Writes now take this much more of its bandwidth, or less if the amount is negative."""


Memories = tuple[tuple[Memory, float], ...]
"""Each memory that a write loads, and the bytes that it moves there for each of its own."""


class Pipe:
    """A route, and the writes under way on it.

    Writes on one route always get the same rate. So one counter of the bytes that each has been `served` stands for
    them all, and a write ends when that counter reaches the mark that it got at its start.
    """

    __slots__ = (
        *("began", "column", "costs", "demand", "end", "flows", "limit"),
        *("load", "max_rate", "memories", "rate", "served", "since", "top"),
    )

    def __init__(self, costs: list[tuple[int, float]], max_rate: float, memories: Memories = ()) -> None:
        self.costs, self.memories = costs, memories
        """Each link, with the picoseconds of it that one byte takes; and the memories that the bytes pass."""
        self.limit = 1 / max([cost for _, cost in costs])
        """The rate of the slowest link, which all the writes together cannot pass."""
        self.max_rate, self.top = max_rate, min(max_rate, self.limit)
        """The rate of a write that is alone, and the same together with the copies that it may stand for."""
        self.flows: list[tuple[float, int, Flow]] = []
        """A heap of the writes, by their marks."""
        self.served = self.rate = 0.0
        self.since = 0
        """The counter stood at `served` at this time, and has risen at `rate` since."""
        self.began = 0
        """When its newest write started."""
        self.demand = self.load = 0.0
        """The rate that all its writes would take on free links, and the rate that its memories know of."""
        self.end: int | None = None
        """When its next write ends, if that has been scheduled."""
        self.column = -1
        """Its number in the crowd, while it is part of that."""

    def start_alone(self, size: float, flow: Flow, now: int) -> int:
        """Begin the pipe's only write at its top rate, and return how long it will take."""
        self.flows.append((size, next(_numbers), flow))
        self.served, self.rate = 0.0, self.top
        self.since = self.began = now
        if self.memories:
            self.set_load(self.top)
        duration = int(size / self.top + HALF)
        self.end = now + duration
        return duration

    def add(self, size: float, flow: Flow, now: int) -> None:
        if not self.flows:
            self.served, self.since, self.rate = 0.0, now, 0.0
        self.began = now
        heappush(self.flows, (self.served + self.rate * (now - self.since) + size, next(_numbers), flow))

    def set_rate(self, rate: float, now: int) -> int:
        """Give each write this rate from now on, and return when the next will end."""
        self.served = served = self.served + self.rate * (now - self.since)
        self.since, self.rate = now, rate
        if self.memories:
            self.set_load(rate * len(self.flows))
        unsent = self.flows[0][0] - served
        return now + int(unsent / rate + HALF) if unsent > 0 else now

    def unsent(self, now: int) -> float:
        """Return the bytes that the next write to end has yet to send."""
        return self.flows[0][0] - self.served - self.rate * (now - self.since)

    @property
    def next_end(self) -> int:
        return self.since + int((self.flows[0][0] - self.served) / self.rate + HALF)

    def take_ended(self, now: int) -> list[Flow]:
        """Remove the next write, which ends now, and all that end with it."""
        ended = [heappop(self.flows)[2]]
        while self.flows and self.next_end <= now:
            ended.append(heappop(self.flows)[2])
        return ended

    def withdraw(self, flow: Flow, now: int) -> float:
        """Remove one write, and return the bytes that it has not sent."""
        self.end = None
        [entry] = [each for each in self.flows if each[2] is flow]
        self.flows.remove(entry)
        heapify(self.flows)
        return max(entry[0] - self.served - self.rate * (now - self.since), 0.0)

    def set_load(self, load: float) -> None:
        """Load the memories with this many of the pipe's bytes each picosecond."""
        for memory, each in self.memories:
            memory.add_load(load * each - self.load * each)
        self.load = load


def pipe_figures(
    hops: Iterable[tuple[int, float]], wire: Sequence[float], data: float, max_rate: float, memories: Memories
) -> tuple[list[tuple[int, float]], float, Memories]:
    """Work out the arguments of a `Pipe` for writes of `data` bytes. It counts in bytes on its heaviest link.

    Args:
        hops: Each link, with its picoseconds for a byte. Links of -1 are padding.
        wire: What the data weighs on each link, headers included.
        data: The bytes of one write.
        max_rate: The most bytes of data that a write may send in a second.
        memories: Each memory that a write passes, and the bytes that it moves there for a byte of data.
    """
    heaviest = max(wire)
    costs = [(link, cost * (weight / heaviest)) for (link, cost), weight in zip(hops, wire) if link >= 0]
    alone = min(max_rate / PS * heaviest / data, 1 / max([cost for _, cost in costs]))
    if memories and data != heaviest:
        memories = tuple([(memory, each * (data / heaviest)) for memory, each in memories])
    return costs, alone, memories


class Route(NamedTuple):
    """All about the way of a write, for the models that follow packets or look for detours."""

    links: tuple[int, ...]
    shares: tuple[float, ...] | None
    """The part of the bytes that each link carries, unless each carries all."""
    latencies: tuple[int, ...]
    """To the receiver, or to each of a multicast's. Its links are then one up to a switch, and one down to each."""
    data: float
    """The bytes of one write, which matter only if the links charge for headers."""
    efficiency: float
    max_rate: float
    """In bytes of data a second."""
    memories: Memories
    """For each byte of data."""
    by_library: bool


class RoutedPipe(Pipe):
    """A pipe that knows its route. It counts in bytes on its heaviest link, `stretch` of them for a byte of data."""

    __slots__ = ("route", "stretch")

    def __init__(self, links: Links, route: Route) -> None:
        hops = np.array(route.links)
        wire = links.wire_bytes(hops[None], np.array([route.data]))[0] * (route.shares or 1) / route.efficiency
        self.route, self.stretch = route, float(wire.max() / route.data)
        costs = zip(route.links, (PS / links.bandwidth[hops]).tolist())
        super().__init__(*pipe_figures(costs, wire.tolist(), route.data, route.max_rate, route.memories))
