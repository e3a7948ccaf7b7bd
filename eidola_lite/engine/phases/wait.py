"""Waits for flags. The run's policy decides how a GPU waits, so the handler only hands the wait over to it.

The rest of this module serves the record. It finds the write that ended each wait, and so who was waited for.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, cast

from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.gpu.flags import Flag, wanted_by
from eidola_lite.engine.phases.handler import Facts, Handler, Parts, Waited
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import Transfer
from eidola_lite.engine.waiting import Waiting, Waits
from eidola_lite.errors import InputError, listed, quoted
from eidola_lite.profiles import Wait, WaitAny
from eidola_lite.profiles.combine import as_written
from eidola_lite.profiles.data import ProfileData, does_more_than_count
from eidola_lite.profiles.phases.wait import flags_awaited_by
from eidola_lite.sync.policy import Steps
from eidola_lite.units import PS, show_time

if TYPE_CHECKING:
    from eidola_lite.engine.deadlock import Suppliers
    from eidola_lite.engine.explain.walk import Walk


class WaitHandler(Handler[Any], plays=Wait):
    """It notes which flag a wait saw and after how many writes, when it queued for a slot, and its counts."""

    waits_for_peers = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._policy, self._waits = parts.policy, Waits(parts.env, parts.seed, parts.watchdog)
        self._first_among_ties = cache(_first_among_ties)

    def play(self, actor: Actor, phase: Wait | WaitAny) -> Steps:
        if actor.gpu.number in actor.outbox.tails:
            yield from _follow_own_writes(actor, phase)
        waiting = Waiting(actor, phase, self._waits)
        yield from _one_read(waiting) if phase.count == 0 else self._policy.wait(waiting)
        if not (waiting.sighting or waiting.has_landed() or waiting.was_ever_so()):
            state = f"had reached {phase.count}" if phase.equals is None else f"was {phase.equals}"
            raise InputError(
                f"GPU {actor.gpu.number}: the policy {self._policy} resumed before flag {quoted(waiting.flag)} "
                f"{state}. Its `wait` must not end until `is_reached()`"
            )
        if waiting.loop:
            yield from waiting.loop.finish()
        if actor.kernel and not actor.holds_slot:
            yield waiting.regain_slot()
        # To keep only a plain tuple of names and numbers makes a long run smaller and quicker.
        flag, landed = waiting.sighting  # type: ignore[misc]
        actor.details[len(actor.ends)] = (
            flag.name,
            landed,
            waiting.queued,
            waiting.reads * waiting.reads_a_round,
            waiting.wakeups * waiting.wavefronts,
            waiting.spurious_wakeups * waiting.wavefronts,
            waiting.overflows * waiting.wavefronts,
        )

    def gives(self, actor: Actor, phase: Any) -> Any:
        seen = actor.details[len(actor.ends) - 1]
        return actor.gpu.flags[seen[0]].value_after(seen[1])

    def facts(self, phase: Wait | WaitAny, gpu: GPU) -> Facts:
        return Facts(Wait.op, phase.name, flags_awaited_by(phase)[0])

    def _releasing(self, played: PlayedPhase) -> Transfer | None:
        """Find the write that made the flag as the wait saw it, unless it needed none."""
        flag, landed = played.actor.gpu.flags[played.detail[0]], played.detail[1]
        if not (count := flag.count_when_first(wanted_by(cast(Wait, played.phase)), landed, played.start)):
            return None
        return self._first_among_ties(flag, flag.times[count - 1]) if flag.only_counts else flag.writes[count - 1]

    def waited(self, played: PlayedPhase) -> Waited:
        cause, waited = self._releasing(played), Waited(played.end - played.start, -1, 0, *played.detail[3:])
        if cause is None or cause.landed <= played.start:
            return waited
        held_up, peer_late = cause.landed - played.start, max(cause.issued - played.start, 0)
        return waited._replace(
            waited_for=cause.outbox.actor.gpu.number, held_up=held_up, peer_late=peer_late, route=cause.path.route
        )

    def explain(self, walk: Walk, played: PlayedPhase, phase: Wait | WaitAny) -> PlayedPhase | None:
        actor, queued, cause = played.actor, played.detail[2], self._releasing(played)
        since, what = max(cause.landed if cause else 0, played.start), f"wait for {flag_seen_by(played)}"
        if queued and queued[1] > since:
            walk.explain(queued[1], "sync", actor, what)
            walk.explain(max(queued[0], since), "contention", actor, f"{what}: queueing for a slot")
        walk.explain(since, "sync", actor, what)
        if cause and cause.landed > played.start:
            walk.note_rival(played.start, lambda other: other.to_cause(played))
            return walk.through_transfer(cause.outbox.actor, cause)
        if cause:
            walk.note_rival(cause.landed, lambda other: other.through_transfer(cause.outbox.actor, cause))
        return walk.to_cause(played)

    def state(self, played: PlayedPhase) -> str:
        names = flags_awaited_by(played.phase)
        return "has no slot" if _only_lacks_a_slot(played) else f"waits for {listed(map(quoted, names), 3)}"

    def plight(self, played: PlayedPhase, since: str, suppliers: Suppliers) -> str | None:
        if _only_lacks_a_slot(played):
            return None
        names, gpu = flags_awaited_by(played.phase), played.actor.gpu
        wait = cast(Wait, played.phase)
        wanted = f"reach {wait.count}" if wait.equals is None else f"be {wait.equals}"
        values = listed(flag.value_after(len(flag.times)) for flag in map(gpu.flags.__getitem__, names))
        if len(names) == 1:
            what = f"flag {quoted(names[0])} to {wanted}; it is at {values}"
        else:
            what = f"one of the flags {listed(map(quoted, names))} to {wanted}; they are at {values}"
        return " ".join([f"waits {since} for {what}.", *_missed(played), suppliers(gpu.number, names)])


class WaitAnyHandler(WaitHandler, plays=WaitAny):
    """The record calls it a wait for the flag that ended it."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.ended: list[PlayedPhase] = []

    def play(self, actor: Actor, phase: Wait | WaitAny) -> Steps:
        yield from super().play(actor, phase)
        self.ended.append(PlayedPhase(actor, actor.position))

    def gives(self, actor: Actor, phase: WaitAny) -> str:
        return flag_seen_by(self.ended[-1])


def _follow_own_writes(actor: Actor, wait: Wait | WaitAny) -> Steps:
    """A read never overtakes its actor's write to the same flag. A counter's wait can poll until that has landed."""
    write: Transfer | None = actor.outbox.tails[actor.gpu.number]
    while write:
        if write.flag in flags_awaited_by(wait) and (does_more_than_count(wait) or does_more_than_count(write.change)):
            yield from actor.gpu.flags[write.flag].until_landed(write)
        write = write.behind


def _one_read(waiting: Waiting) -> Steps:
    """A count of 0 is a plain load, which leaves the policy nothing to decide."""
    issued = waiting.now
    waiting.count_reads(1)
    yield waiting.until(issued + waiting.read_latency)
    waiting.sees_at(issued)


def flag_seen_by(played: PlayedPhase) -> str:
    """Give the name of the flag that ended a wait."""
    return played.detail[0]


def _first_among_ties(flag: Flag, time: int) -> Transfer:
    """Of the writes that landed together, the lowest GPU's takes the blame."""
    together = flag.writes[flag.count_at(time - 1) : flag.count_at(time)]
    return min(reversed(together), key=lambda write: (write.outbox.actor.gpu.number, write.outbox.actor.order))


def _only_lacks_a_slot(played: PlayedPhase) -> bool:
    return played.actor.kernel is not None and played.actor.gpu.slots.is_wanted_by(played.actor.order)


def _missed(played: PlayedPhase) -> list[str]:
    """Say so if a stuck wait had its chance, and did not see it."""
    wanted = wanted_by(cast(Wait, played.phase))
    for name in flags_awaited_by(played.phase):
        flag = played.actor.gpu.flags[name]
        for landed in range(flag.count_at(played.start), len(flag.times)):
            if flag.is_as(wanted, landed):
                return [f"It missed that value, which was overwritten at {show_time(flag.times[landed] / PS)}."]
    return []


def flags_waited_for(profile: ProfileData) -> set[str]:
    """Give the flags that a profile waits for, by their names as its author wrote them."""
    phases = (phase for role in profile.plain_roles for phase in role.phases)
    return {as_written(flag) for phase in phases for flag in flags_awaited_by(phase)}
