"""What every reader of a recorded trace produces. Times are whole nanoseconds on the rank's own clock."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from eidola_lite.importers.replay.annotations import Rule

KERNEL, COPY, MEMSET, HOST = "kernel", "copy", "memset", "host"
POINT_TO_POINT = "send and receive"
ROOTED = ("broadcast", "reduce", "gather", "scatter")
UNEVEN = ("all_to_all", "gather", "scatter")
"""The collectives whose members may give different sizes."""
NS_IN_S = 1e9
SLACK = 3_000
"""Profilers round to microseconds, so an event can seem to start this long before the one that it waited for ends."""

Group = tuple[int, ...]


@dataclass(slots=True, eq=False)
class SendOrRecv:
    """One side of a message between two ranks."""

    is_send: bool
    peer: int | None
    bytes: float | None
    tag: str = ""
    flag: str | None = None
    """Set once the other side is found, to a name that both share."""
    is_handshake: bool = False
    """Whether the sender waits until the receiver is ready."""
    communicator: str | None = None
    """Set where `peer` counts within this communicator, whose members only all the ranks together show."""


class SplitList(NamedTuple):
    """One side of an uneven all-to-all, as PyTorch records it."""

    rows: tuple[int | None, ...]
    """The rows of the tensor for each member. None stands for an entry that was cut from the list."""
    bytes: float
    """The size of all the rows together."""


@dataclass(slots=True, eq=False)
class CommCall:
    """What a communication kernel does. None stands for what the trace doesn't say."""

    kind: str | None
    bytes: float | None = None
    is_shard: bool = False
    """Whether `bytes` is one member's part of the whole."""
    group: Group | None = None
    group_name: str | None = None
    group_size: int | None = None
    root: int | None = None
    """The root's position in the group."""
    may_be_uneven: bool = False
    """Whether it is an all-gather or a reduce-scatter in which the members' parts may differ."""
    sent: SplitList | None = None
    received: SplitList | None = None
    splits: tuple[float, ...] | None = None
    """The bytes for each member, once they are worked out."""
    sequence: int | None = None
    transfers: tuple[SendOrRecv, ...] = ()
    series: int | None = None
    """Set once it is matched across ranks, to a number that the calls of one communicator share."""


@dataclass(slots=True, eq=False)
class Event:
    """A kernel, a copy or a memset on the GPU."""

    name: str
    kind: str
    stream: str
    start: int
    end: int
    launch: int | None = None
    """When the host handed it over, if that was recorded."""
    thread: object = None
    call: CommCall | None = None
    peer_copy: SendOrRecv | None = None
    awaits_copies: tuple[str, ...] = ()
    """The flags of other GPUs' copies that it starts after."""
    rule: Rule | None = None
    issued: int = 0
    """The launch, or a guess at it, never later than that of the next event on the stream."""
    after: tuple[Event, ...] = ()
    """The events of other streams that it waits for."""
    label: str | None = None
    """Its id in the profile, if anything waits for it."""
    work: tuple[float, float] | None = None
    """Its FLOPs and bytes, where the trace gives those in place of a time."""


class BlockingCall(NamedTuple):
    """A call in which the host may have waited for the GPU."""

    start: int
    end: int
    thread: object
    scope: str
    """What it waits for: the whole 'device', a 'stream', or one 'event'."""
    stream: str | None = None
    before: int | None = None
    """With `stream`: it waits for what was launched there before this time."""


class StreamWait(NamedTuple):
    """A call that makes one stream wait for another. Few traces name the streams."""

    time: int
    thread: object
    is_for_collective: bool = False
    stream: str | None = None
    on_stream: str | None = None
    before: int = 0


@dataclass(eq=False)
class RankTrace:
    """All that is kept of one rank's file."""

    source: str
    events: list[Event]
    rank: int | None = None
    world: int | None = None
    device_name: str | None = None
    origin: int = 0
    """Where its clock's zero lies, on the clock that the ranks share."""
    steps: dict[int, tuple[int, int]] = field(default_factory=dict)
    blocks: list[BlockingCall] = field(default_factory=list)
    stream_waits: list[StreamWait] = field(default_factory=list)
    is_graph: bool = False
    """Whether `after` was given, and the times are only estimates."""

    @property
    def span(self) -> tuple[int, int]:
        """The start of its first event and the end of its last, on the shared clock."""
        return self.origin + min(e.start for e in self.events), self.origin + max(e.end for e in self.events)


Ranks = dict[int, RankTrace]


def calls_in(ranks: Ranks) -> list[tuple[int, Event, CommCall]]:
    """Every communication kernel of every rank, with the rank and what the kernel does."""
    return [(rank, event, event.call) for rank, trace in ranks.items() for event in trace.events if event.call]
