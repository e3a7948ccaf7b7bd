"""Support for a policy that reads its flag in a loop, with a SimPy event for each round.

The built-in policies count their reads by arithmetic, and need none of this. A loop raises two problems. Its reads
must cost what theirs do, which `PollingLoop` sees to. And it never runs out of events, so the `Watchdog` must notice
when its flag can no longer come.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from simpy import Event
from simpy.core import EmptySchedule

from eidola_lite.engine.clock import Clock, Signal
from eidola_lite.errors import InputError, quoted

if TYPE_CHECKING:
    from eidola_lite.engine.waiting import Waiting
    from eidola_lite.sync.policy import Steps

MOST_LOOKS_IN_AN_INSTANT = 10_000
PATIENCE = 1_000_000
"""If only a waiter that gives up its slot could help, so many of the waiters' timers may ring before we give up."""


class PollingLoop:
    """The reads that one wait's policy makes for itself.

    They are the ones that it adds to `reads`. If it counts none, but looks at the flag again after a failed look
    and a sleep, each such look is a read. Reads take their share of the GPU's poll queue during the sleep that follows
    them. That sleep gets longer by as much as the queue is overfull, and ends only when it is the next read's turn.
    The wait does not end before the read that saw the flag is back.
    """

    def __init__(self, waiting: Waiting, watchdog: Watchdog) -> None:
        self._waiting, self._gpu, self._watchdog = waiting, waiting.actor.gpu, watchdog
        self._rounds, self._has_slept, self._paid = 1, False, 0
        self._looked_at, self._looks_in_instant = waiting.actor.starts[-1], 0
        self._served_at: int | None = None
        self._seen_at: int | None = None
        self._gap = 0
        """This is the time from the last look that failed, or from the start of the wait, to the next look."""

    @property
    def _reads(self) -> int:
        return self._waiting.reads - self._waiting.priced_reads or (self._rounds if self._rounds > 1 else 0)

    @property
    def unpaid(self) -> int:
        """The number of reads that have been made since the last sleep."""
        return max(self._reads - self._paid, 0)

    def look(self) -> bool:
        """Say whether a read has seen the flag as it is wanted."""
        waiting, now = self._waiting, self._gpu.env.now
        self._looks_in_instant = self._looks_in_instant + 1 if now == self._looked_at else 1
        if self._looks_in_instant > MOST_LOOKS_IN_AN_INSTANT:
            raise InputError(
                f"GPU {waiting.gpu}: the policy reads flag {quoted(waiting.flag)} again and again while no time "
                "passes. Yield `waiter.read()` or a sleep in each round, with a read_latency above zero"
            )
        gap, self._looked_at = now - self._looked_at, now
        if self._seen_at is None:
            self._gap = gap
            self._rounds, self._has_slept = self._rounds + self._has_slept, False
            waiting.sighting = None
            self._seen_at = now if waiting.has_landed() else None
        return self._seen_at is not None

    def sleep(self, delay: int, value: bool | None = None) -> Event:
        """Give the event that ends a sleep of at least `delay`, which pays for the reads since the last one."""
        waiting, gpu, env, unpaid = self._waiting, self._gpu, self._gpu.env, self.unpaid
        self._has_slept |= self._looked_at == env.now
        is_first, self._paid = not self._paid, self._paid + unpaid
        if not unpaid or self._seen_at is not None or waiting.gap:
            return self._watchdog.watch(env.timeout(delay, value), waiting)
        reads, woken = unpaid * waiting.reads_a_round, Signal(env, value)
        gap = max(delay, reads * gpu.polls.service)

        def queue_next_read(_: Event) -> None:
            gpu.poll(reads, gap, None)
            ahead = gpu.polls.join(env.now, reads)
            self._served_at = env.now + ahead
            self._watchdog.watch(woken.fire(ahead), waiting)

        if is_first:  # no sleep has queued this read
            gpu.polls.join(env.now, reads)
        gpu.poll(reads, None, gap)
        self._watchdog.watch(env.timeout(round(gap * gpu.polls.crowding)), waiting).callbacks.append(queue_next_read)
        return woken

    def finish(self) -> Steps:
        """Hold a waiter whose policy has ended until its last read is back. Such reads are served in turn."""
        waiting, reads = self._waiting, self._reads
        waiting.reads = waiting.priced_reads + reads
        if not reads or self._seen_at is None:
            return
        yield waiting.until(max(self._seen_at, self._fair_sighting()) + waiting.read_latency)
        has_queued = waiting.has_joined_queue or self._seen_at in (self._served_at, waiting.actor.starts[-1])
        if not has_queued and not waiting.exact_phase:
            yield waiting.take_turn()
            yield waiting.until(waiting.now + waiting.join_queue())

    def _fair_sighting(self) -> int:
        """Give the earliest time at which the loop may see the landing.

        With a device model no loop keeps an exact rhythm, so the built-in ones see a flag half a gap after it lands.
        A played loop must not beat them merely because one of its reads happened to fall just after the landing.
        """
        waiting = self._waiting
        if waiting.exact_phase or waiting.has_watched:
            return 0
        start = waiting.actor.starts[-1]
        assert waiting.sighting
        flag, landed = waiting.sighting
        cause = flag.count_when_first(waiting.wanted, landed, start)
        landing = flag.times[cause - 1] if cause else start
        gap = min(self._gap, waiting.read_latency)
        return landing + min(gap // 2, landing - start)


class Watchdog:
    """Ends a run in which the only events left are timers of waiters whose flags nothing will raise."""

    def __init__(self, env: Clock) -> None:
        self._env = env
        self._timers: dict[Event, tuple[Waiting, int]] = {}
        """This holds each timer's wait and its position, since a timer may outlast its wait."""
        self._last_ring = self._unchecked_rings = self._idle_rings = 0
        self._progress = 0
        self.is_on = False
        """It is off while a run is only stepped, since the user may yet launch what the waiters need."""

    def watch(self, timer: Event, waiting: Waiting) -> Event:
        """Note an event that a policy has scheduled, and hand it back."""
        self._timers[timer] = waiting, waiting.actor.position
        timer.callbacks.append(self._ring)
        return timer

    def is_in_vain(self, event: Event) -> bool:
        """Say whether this is the timer of a waiter whose flag nothing has been sent to."""
        return event in self._timers and not self._timers[event][0].may_end()

    def _ring(self, timer: Event) -> None:
        """Check at the start of an instant, and only once for each round of all the timers, which keeps it cheap."""
        self._unchecked_rings += 1
        if self._env.now > self._last_ring and self._unchecked_rings >= len(self._timers):
            if self.is_on and self._is_deadlock():
                raise EmptySchedule  # as SimPy does when no event is left
            self._unchecked_rings = 0
        self._last_ring = self._env.now
        del self._timers[timer]

    def _is_deadlock(self) -> bool:
        if self._env.pending >= len(self._timers):  # the timer that is ringing is no longer pending
            return False
        waits = [each for each, position in self._timers.values() if each.actor.position == position]
        if not waits or any(each.may_end() for each in waits):
            return False
        if not any(each.actor.holds_slot and each.actor.gpu.slots.has_queue for each in waits):
            return True
        # A policy may yet give up its slot to a workgroup that raises the flag, and only playing on can tell.
        progress = max(each.actor.starts[-1] for each in waits)
        self._idle_rings = self._idle_rings + self._unchecked_rings if progress == self._progress else 0
        self._progress = progress
        return self._idle_rings > PATIENCE
