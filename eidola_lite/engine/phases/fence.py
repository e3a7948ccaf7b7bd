"""The fence, which waits for the writes that an actor has posted. A stream's include those of its kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from eidola_lite.engine.phases.handler import Handler, Parts
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import FREE, Transfer
from eidola_lite.profiles import Fence
from eidola_lite.sync.policy import Steps
from eidola_lite.units import picoseconds

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


class _Awaited(NamedTuple):
    """The write for which a fence waited longest."""

    until: int
    sender: Actor
    transfer: Transfer


class FenceHandler(Handler[Fence], plays=Fence):
    """A fence first waits for the writes to leave. Once their landings are known, the rest is one timeout."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._workgroups_fenced: dict[Actor, int] = {}

    def play(self, actor: Actor, phase: Fence) -> Steps:
        senders = [actor, *actor.workgroups[self._workgroups_fenced.get(actor, 0) :]]
        end, cost = self.env.now, 0
        for sender in senders:
            if sender.outbox.tails:
                last_to_leave = list(sender.outbox.tails.values())
                yield sender.outbox.when_drained(self.env)
                transfer = max(last_to_leave, key=lambda each: each.left)
                actor.details[actor.position] = _Awaited(transfer.left, sender, transfer)
        if phase.until == "left":
            return
        self._workgroups_fenced[actor] = len(actor.workgroups)
        for sender in senders:
            if sender.outbox.in_flight:
                yield sender.outbox.when_landings_known(self.env)
            for transfer in sender.outbox.take_unfenced():
                known_at, path = transfer.landed, transfer.path
                if transfer.ready != FREE and path.src != path.dst and actor.gpu.device:
                    known_at += path.latency  # the acknowledgement comes back
                    cost = max(cost, picoseconds(actor.gpu.device[f"fence.{path.kind}"]))
                if known_at > end:
                    end, actor.details[actor.position] = known_at, _Awaited(known_at, sender, transfer)
        if (delay := end + cost - self.env.now) > 0:
            yield self.env.timeout(delay)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Fence) -> PlayedPhase | None:
        awaited, what = played.detail, phase.name or phase.op
        if awaited is None or awaited.until <= played.start:
            walk.explain(played.start, "latency", played.actor, what)
            return walk.to_cause(played)
        walk.explain(awaited.transfer.landed, "latency", played.actor, what)
        walk.note_rival(played.start, lambda other: other.to_cause(played))
        return walk.through_transfer(awaited.sender, awaited.transfer)
