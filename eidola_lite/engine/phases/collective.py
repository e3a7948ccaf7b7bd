"""A GPU's part in a collective. The collective itself runs in `engine/collective`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, cast

from eidola_lite.collectives.matching import MatchedCollective
from eidola_lite.collectives.plan import Plan
from eidola_lite.engine.clock import Signal
from eidola_lite.engine.collective import CollectiveRun, Collectives, Prepared
from eidola_lite.engine.collective.effort import Effort
from eidola_lite.engine.collective.reservations import ReservableLinks
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.phases.handler import Facts, Handler, Parts, Waited
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.errors import listed
from eidola_lite.profiles import Collective
from eidola_lite.sync.policy import Policy, Steps, in_collectives
from eidola_lite.units import NEVER

if TYPE_CHECKING:
    from eidola_lite.engine.deadlock import Suppliers
    from eidola_lite.engine.explain.walk import Walk


@dataclass(eq=False)
class Started:
    """A collective that a rank has entered."""

    number: int
    matched: MatchedCollective
    run: CollectiveRun
    callers: list[tuple[Sequence[int], PlayedPhase]] = field(default_factory=list)
    """Each phase that has entered, after the ranks that it stands for."""

    @property
    def gpus(self) -> tuple[int, ...]:
        return self.matched.members.gpus

    def caller_of(self, rank: int) -> PlayedPhase:
        return next(played for ranks, played in self.callers if rank in ranks)

    @cached_property
    def last_rank(self) -> int:
        """Of those that came last, the one on the lowest GPU."""
        run = self.run
        return min(
            (rank for rank, start in enumerate(run.starts) if start == run.last_start), key=self.gpus.__getitem__
        )


class CollectiveHandler(Handler[Collective], plays=Collective):
    """Its detail is the `Started`, and the ranks that the GPU stands for. A group of one has none."""

    waits_for_peers = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._parts, self._policy = parts, parts.policy
        self._upcoming = {stream: iter(calls) for stream, calls in parts.matching.by_stream.items()}
        self._upcoming_ranks = {stream: iter(ranks) for stream, ranks in parts.matching.ranks_by_stream.items()}
        self._prepared: dict[Plan, Prepared] = {}
        self._reads_in = cache(lambda gpu, duration: self._policy_of(gpu).reads_in(duration, gpu.polls.latency))
        self._expected: set[MatchedCollective] = set()
        self._planned: dict[MatchedCollective, Signal] = {}
        self._unplanned: dict[Actor, MatchedCollective] = {}
        self.started: dict[MatchedCollective, Started] = {}

    def prepare(self, other_writes: int) -> Effort:
        """Before the run, lay each plan onto the links, and refuse a run that needs too many writes."""
        runs = [self._prepared_for(matched, matched.plan) for matched in self._parts.matching.all if matched.plan]
        for stream, calls in self._parts.matching.by_stream.items():
            for matched, ranks in zip(calls, self._parts.matching.ranks_by_stream[stream]):
                if matched.plan and len(ranks) > 1:
                    self._prepared[matched.plan].together.add(ranks)
        self._collectives = Collectives(self.env, cast(ReservableLinks, self._parts.links), runs, other_writes)
        return self._collectives.effort

    def _prepared_for(self, matched: MatchedCollective, plan: Plan) -> Prepared:
        if plan not in self._prepared:
            parts, paths, gpus = self._parts, self._parts.paths, matched.members.gpus
            self._prepared[plan] = Prepared(plan, parts.leeway, paths.pipes, paths.copies_of_group(gpus))
            memories = [parts.gpus[paths.played_for(gpu)].resources for gpu in gpus]
            self._prepared[plan].load_memories(memories, reads=parts.network.device is not None)
        return self._prepared[plan]

    def _plan_late(self, actor: Actor, matched: MatchedCollective) -> Steps:
        """A call from a feed was not known before the run. One with splits must wait to learn those of the others."""
        if None in matched.phases:
            self._unplanned[actor] = matched
            yield self._planned.setdefault(matched, Signal(self.env))
            del self._unplanned[actor]
        elif matched in self._planned:
            self._planned.pop(matched).fire()
        if matched.plan and matched not in self._expected:
            self._expected.add(matched)
            self._collectives.effort.expect(self._prepared_for(matched, matched.plan))

    def play(self, actor: Actor, phase: Collective) -> Steps:
        gpu, stream = actor.gpu, (actor.gpu.number, actor.stream)
        if actor.feed:
            matched = actor.feed.match(phase)
            yield from self._plan_late(actor, matched)
            ranks: tuple[int, ...] = (matched.members.rank_of[gpu.number],)
        else:
            matched, ranks = next(self._upcoming[stream]), next(self._upcoming_ranks[stream])
        if matched.plan is None:
            return
        if matched.plan.launch:
            yield self.env.timeout(matched.plan.launch)
        if (started := self.started.get(matched)) is None:
            run = self._collectives.start(self._prepared[matched.plan])
            started = self.started[matched] = Started(len(self.started), matched, run)
        position = actor.position
        started.callers.append((ranks, PlayedPhase(actor, position)))
        actor.details[position] = started, ranks
        if (resources := gpu.resources) is None:
            yield started.run.enter(ranks)
            return
        gap = self._policy_of(gpu).steady_gap(gpu.polls.latency)
        polls = gpu.polls.memory_bytes / gap if gap else 0.0
        resources.add_load(polls)
        resources.hold_for_collectives(1)
        yield started.run.enter(ranks, lambda: resources.add_load(-polls))
        resources.hold_for_collectives(-1)

    def facts(self, phase: Collective, gpu: GPU) -> Facts:
        return Facts(phase.op, phase.name or phase.kind, bytes=phase.bytes)

    def _policy_of(self, gpu: GPU) -> Policy:
        return in_collectives(self._policy, gpu.number)

    def waited(self, played: PlayedPhase) -> Waited:
        started, ranks = played.detail
        run = started.run
        start, finish = run.starts[ranks[0]], played.end - run.plan.copy - run.plan.drain
        reads = self._reads_in(played.actor.gpu, finish - start)
        if (late := min(run.last_start, finish) - start) <= 0:
            return Waited(finish - start, poll_reads=reads, collective=started.number)
        return Waited(
            finish - start, started.gpus[started.last_rank], late, reads, peer_late=late, collective=started.number
        )

    def explain(self, walk: Walk, played: PlayedPhase, phase: Collective) -> PlayedPhase | None:
        """From one rank's end, back to the start of the rank that set the pace."""
        if played.detail is None:
            return walk.to_cause(played)
        (started, ranks), what = played.detail, phase.name or phase.kind
        run = started.run
        walk.explain(walk.time - run.plan.copy, "memory", played.actor, f"{what}: local copy")
        rank = walk.collectives.pace_setter(started, ranks, walk.time)
        caller = started.caller_of(rank)
        weights = walk.collectives.blame(started, run.starts[rank], walk.time)
        walk.split(run.starts[rank], weights, caller.actor, what)
        walk.explain(caller.start, "launch", caller.actor, what)
        return walk.to_cause(caller)

    def state(self, played: PlayedPhase) -> str:
        return f"waits in {cast(Collective, played.phase).kind}"

    def plight(self, played: PlayedPhase, since: str, suppliers: Suppliers) -> str | None:
        if matched := self._unplanned.get(played.actor):
            present = {rank for rank, phase in enumerate(matched.phases) if phase}
        else:
            matched, present = (
                played.detail[0].matched,
                {rank for ranks, _ in played.detail[0].callers for rank in ranks},
            )
        absent = (gpu for rank, gpu in enumerate(matched.members.gpus) if rank not in present)
        return (
            f"waits {since} in {cast(Collective, played.phase).kind} for GPU {listed(absent)}, which never joined it."
        )

    def drop_unfinished(self, end: int) -> list[PlayedPhase]:
        """In a deadlock that was cut short at `end`, forget the collectives that had not ended. Give their calls."""
        unfinished = [
            matched
            for matched, started in self.started.items()
            if NEVER in started.run.starts or any(played.end == end for _, played in started.callers)
        ]
        calls = [played for matched in unfinished for _, played in self.started.pop(matched).callers]
        for number, started in enumerate(self.started.values()):
            started.number = number
        return calls
