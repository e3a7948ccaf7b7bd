"""The interface between the engine and a synchronization policy. Times are whole picoseconds."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Hashable, Sequence
from dataclasses import Field, fields, is_dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from simpy import Event

from eidola_lite import units
from eidola_lite.errors import squash

Steps = Generator[Event, Any, None]


class Waiter(Protocol):
    """One wait in progress, as its policy sees it. The engine makes one for each wait that it plays.

    Most policies need only `read`, `until` and `until_reached`. A policy counts as if there were one waiter, and the
    engine multiplies the counts by `wavefronts`. The same methods serve `equals` and `WaitAny`: the flag is "reached"
    while any of the flags is as the wait wants it, and one read stands for a round over all of them.

    Attributes:
        gpu: The number of the GPU that waits.
        workgroup: The number of the workgroup in its kernel, or None if a stream waits.
        flag: The flag's name as the profile's author wrote it. Of several flags, it is the first.
        flags: The names of all the flags, of which any but a `WaitAny` has one.
        address: The flag's name within this run. It tells apart flags that parts of a workload gave the same name.
        conditions: For each flag, a key that is equal for waits which want the same of the same flag.
        count: The value that the flag must reach.
        equals: The value that the flag must have exactly, which is then the `count` too; or None.
        waiters: The threads that wait.
        wavefronts: The reads that they make in one round. Without a device model, each thread makes its own.
        read_latency: The time from the issue of such a round to the return of its last read.
        now: The simulated time.
        random: Random numbers that depend on the run's seed and on which wait this is, and on nothing else.
        shared: One dict for all the waits of a GPU in a run, for the hardware's state and for what a policy learns.
        reads: The reads of the flag so far. One that a policy adds here loads the GPU as one by `read` does.
        wakeups: How often the waiter was woken.
        spurious_wakeups: How often it was woken for nothing.
        overflows: How often it found the hardware's table full.
        exact_phase: Whether reads keep to an exact rhythm. With a device model they don't, and a policy that counts
            them by arithmetic takes the mean delay.
        time_in_queue: How much of the last spell of `poll_every` went on queueing behind other waits' reads.
        slowdown: How many times longer than its own gap a round of polling took at the end of that spell.

    Example:
        >>> class Nosy(el.sync.Ideal):
        ...     def wait(self, waiter):
        ...         print(waiter.gpu, waiter.workgroup, waiter.flag, waiter.count)
        ...         yield waiter.until_reached()
        >>> _ = el.simulate("handoff", "pair", Nosy())
        1 None ready 1
    """

    read_latency: int
    reads: int
    wakeups: int
    spurious_wakeups: int
    overflows: int
    exact_phase: bool
    time_in_queue: int
    slowdown: float

    @property
    def count(self) -> int: ...
    @property
    def equals(self) -> int | None: ...
    @property
    def waiters(self) -> int: ...
    @property
    def gpu(self) -> int: ...
    @property
    def workgroup(self) -> int | None: ...
    @property
    def flag(self) -> str: ...
    @property
    def flags(self) -> Sequence[str]: ...
    @property
    def address(self) -> str: ...
    @property
    def conditions(self) -> Sequence[Hashable]: ...
    @property
    def wavefronts(self) -> int: ...
    @property
    def now(self) -> int: ...
    @property
    def random(self) -> np.random.Generator: ...
    @property
    def shared(self) -> dict[Any, Any]: ...

    def read(self) -> Event:
        """Read the flag once. The read is counted, and queues with the GPU's other polls.

        Returns:
            The event of its return. To yield it gives True if the flag had reached its count as the read was issued.
        """

    def is_reached(self) -> bool:
        """Say whether a read issued now would succeed. A policy that asks this in a loop pays for a read each round."""

    def has_landed(self) -> bool:
        """Say whether the flag has reached its count, as hardware that watches it would know. This is never a read."""

    def sees_at(self, time: int) -> bool:
        """Say whether a read that was issued earlier succeeded. It serves policies that count reads by arithmetic.

        Args:
            time: When it was issued, which must not lie ahead.
        """

    def first_chance(self, since: int) -> int | None:
        """Give the earliest time up to now at which a read would have succeeded, or None if there was none.

        Args:
            since: Earlier times don't count.
        """

    def until(self, time: int) -> Event:
        """Give an event that fires at a time, or later if the reads before it had to queue.

        Args:
            time: When it fires. If that has passed, it fires now.
        """

    def until_reached(self, deadline: int | None = None) -> Event:
        """Give an event that fires as the flag reaches its count.

        Args:
            deadline: A time at which it fires in any case.
        """

    def until_line_written(self, after: int) -> Event:
        """Give an event that fires once a write has landed on the flag's cache line.

        Args:
            after: Only writes that land later than this time count.
        """

    def give_up_slot(self) -> bool:
        """Let another workgroup have this one's slot. Return False if the waiter is a stream, which has none."""

    def regain_slot(self) -> Event:
        """Give an event that fires once the workgroup holds a slot again."""

    def take_turn(self) -> Event:
        """Give an event that fires later in this instant, in the order of streams and workgroups, to settle ties."""

    def poll_every(self, gap: int | None) -> None:
        """Load the cache or the memory with a steady stream of reads, without playing them.

        Args:
            gap: The time from one read to the next. None ends the spell of polling.
        """

    def count_reads(self, reads: int) -> None:
        """Count reads whose time and load the policy has allowed for itself, so that they are not charged again.

        Args:
            reads: How many.
        """

    def join_queue(self) -> int:
        """Queue the reads that end this wait, and return the time for which others hold them up. Take a turn first."""


class Policy(ABC):
    """How a GPU waits for a flag. Every subclass can be named in a spec: `MyPolicy` as `my_policy`.

    Example:
        >>> class Interrupt(Policy):
        ...     def wait(self, waiter):
        ...         yield waiter.until_reached()
        ...         yield waiter.until(waiter.now + 2_000_000)  # a handler of 2 us
        ...     def reads_in(self, duration, read_latency):
        ...         return 0
        >>> el.simulate("handoff", "pair", Interrupt()).makespan_s
        2.8e-05
    """

    _named: ClassVar[dict[str, type[Policy]]] = {}

    def __init_subclass__(cls) -> None:
        known = Policy._named.get(squash(cls.__name__))
        if known is None or not known.__module__.startswith("eidola_lite."):
            Policy._named[squash(cls.__name__)] = cls

    @abstractmethod
    def wait(self, waiter: Waiter) -> Steps:
        """Play one wait. To end before the flag has reached its count is an error.

        Args:
            waiter: The wait, which makes the events to yield and keeps the counts.

        Returns:
            A SimPy generator that ends when the waiter resumes.

        Example:
            >>> class Prompt(el.sync.Ideal):
            ...     def wait(self, waiter):
            ...         yield waiter.until_reached()
        """

    @abstractmethod
    def reads_in(self, duration: int, read_latency: int) -> int:
        """Count the reads of a wait without playing it. Waits inside collectives are counted by this.

        Args:
            duration: The picoseconds from the start of the wait until its flag lands.
            read_latency: The picoseconds that one read takes.

        Returns:
            The reads, up to the first that succeeds.

        Example:
            >>> el.sync.Spin().reads_in(1_000_000, 400_000)  # at 0, 0.4, 0.8 and 1.2 us
            4
        """

    def steady_gap(self, read_latency: int) -> int | None:
        """Give the pace of reads deep into a long wait.

        Args:
            read_latency: The picoseconds that one read takes.

        Returns:
            The picoseconds from one read to the next, or None if the policy sleeps by then.

        Example:
            >>> el.sync.Backoff(cap="256ns").steady_gap(400_000)
            656000
        """
        return None

    def _treats_gpus_alike(self) -> bool:
        return False

    def _check_fits(self, gpus: Collection[int], flags: Callable[[], Collection[str]]) -> None:
        """Refuse a run in which a setting would have no effect. `flags` gives those that are waited for."""
        return

    def _in_collectives(self, gpu: int) -> Policy:
        return self

    def __str__(self) -> str:
        """Give the spec of this policy, with the settings that differ from their defaults."""
        given: tuple[Field[Any], ...] = fields(self) if is_dataclass(self) else ()
        settings = [
            f"{each.name}={units.exact_time(value) if each.metadata.get('time') else _as_text(value)}"
            for each in given
            if (value := getattr(self, each.name)) != each.default
        ]
        return spec_name(type(self)) + (":" + ",".join(settings) if settings else "")


def treats_gpus_alike(policy: Policy) -> bool:
    """Say whether the policy is sure to wait in the same way on every GPU, and to draw no random numbers.

    Only `wait` learns which GPU it is on. If that is a user's, it may do anything.
    """
    return (
        getattr(type(policy).wait, "__globals__", {}).get("__name__", "").startswith("eidola_lite.")
        and policy._treats_gpus_alike()
    )


def check_fits(policy: Policy, gpus: Collection[int], flags: Callable[[], Collection[str]]) -> None:
    policy._check_fits(gpus, flags)


def in_collectives(policy: Policy, gpu: int) -> Policy:
    """Give the policy that counts the reads of this GPU's collectives, whose flags have no names."""
    return policy._in_collectives(gpu)


def spec_name(kind: type[Policy]) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in kind.__name__).lstrip("_")


def nested(spec: str) -> str:
    """Make a spec fit to be a value in another. Commas would be the outer spec's, so each level adds a semicolon."""
    return re.sub(";+", r"\g<0>;", spec).replace(",", ";")


def unnested(value: str) -> str:
    return re.sub(";+", lambda run: run[0][1:] or ",", value)


def _as_text(value: object) -> str:
    if isinstance(value, Policy):
        return nested(str(value))
    if isinstance(value, Listed):
        return "+".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class Listed(tuple[Any, ...]):
    """A setting with several values, which a spec joins with plus signs."""
