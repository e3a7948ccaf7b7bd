"""The stand-in for a phase that a deadlock kept from ending. It lets the run so far be recorded and drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.phases.handler import Facts, Handler, Parts, Waited
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.profiles import Collective, Phase, Wait
from eidola_lite.profiles.phases.wait import flags_awaited_by

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


class Stuck(Phase, in_files=False):
    op = "stuck"
    phase: Phase

    def __init__(self, phase: Phase) -> None:
        self.__dict__.update(phase=phase, name=phase.name, after=phase.after)


class StuckHandler(Handler[Stuck], plays=Stuck):
    waits_for_peers = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._policy = parts.policy

    def play(self, actor: Actor, phase: Stuck) -> NoReturn:
        raise AssertionError("it takes a phase's place only after the run")

    def facts(self, phase: Stuck, gpu: GPU) -> Facts:
        flags = flags_awaited_by(phase.phase)
        return Facts(Wait.op, phase.name, flags[0]) if flags else Facts(phase.phase.op, phase.name)

    def waited(self, played: PlayedPhase) -> Waited:
        phase, polls, duration = played.detail, played.actor.gpu.polls, played.end - played.start
        if not flags_awaited_by(phase) and type(phase) is not Collective:
            return Waited(0)
        reads_a_round = (len(flags_awaited_by(phase)) or 1) * polls.polls_of(getattr(phase, "waiters", 1))
        reads = self._policy.reads_in(duration, polls.latency) * reads_a_round
        return Waited(duration, poll_reads=reads, peer_late=duration)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Stuck) -> PlayedPhase | None:
        walk.explain(played.start, "sync", played.actor, "stuck for good")
        return walk.to_cause(played)
