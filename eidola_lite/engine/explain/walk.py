"""A walk back in time along a chain of causes.

The walk starts at the makespan. Each step gives the time since some earlier moment to one term, such as compute or
latency, and moves to that moment. The pieces therefore add up to the makespan. A phase's handler takes the steps
through that phase, and says which phase caused it. Ties go to the lowest GPU, and then to the lowest stream.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar, cast

from eidola_lite.collectives.matching import Matching
from eidola_lite.engine.explain.collectives import Alone, CollectiveTerms
from eidola_lite.engine.explain.link_use import LinkUse
from eidola_lite.engine.explain.neighbours import Neighbours
from eidola_lite.engine.gpu.resources import workgroup_memory_share
from eidola_lite.engine.phases.kernel import KernelHandler
from eidola_lite.engine.phases.remote import AtomicRequest
from eidola_lite.engine.phases.write import LocalWrite
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import Transfer
from eidola_lite.profiles import Kernel, Write
from eidola_lite.profiles.phases.compute import LATE_START
from eidola_lite.units import HALF

if TYPE_CHECKING:
    from eidola_lite.engine.run import Run

Step = TypeVar("Step")


class Piece(NamedTuple):
    """One stretch of the critical path: its term, and who did what in it."""

    start: int
    end: int
    term: str
    gpu: int
    stream: str
    workgroup: int
    what: str


class Rival(NamedTuple):
    """Another chain of causes, which was done at `time` and which the main chain meets at `joins_at`."""

    joins_at: int
    time: int
    first_step: Callable[[Any], Any]
    """It takes a new walk to the end of a phase, and gives that."""

    @classmethod
    def ending_with(cls, joins_at: int, played: PlayedPhase) -> Rival:
        return cls(joins_at, played.end, lambda _: played)


class Chain(ABC, Generic[Step]):
    """What any walk has. A `Step` is the end of one phase."""

    def __init__(self, time: int) -> None:
        self.time = time
        """All that is later has been explained."""
        self.pieces: list[Piece] = []
        self.phases: list[Step] = []
        """The walk has passed the ends of these phases."""
        self.rivals: list[Rival] = []

    @abstractmethod
    def follow(self, played: Step | None) -> Iterator[Step]:
        """Go on from a phase's end to the start of the run. Each phase is yielded before it is explained."""

    def branch(self, time: int) -> Self:
        """Start a new walk from `time`, which shares what this one has worked out."""
        other = copy.copy(self)
        Chain.__init__(other, time)
        return other

    def note_rival(self, time: int, first_step: Callable[[Self], Step | None]) -> None:
        """Note that something else was awaited here too, and had come at `time`."""
        self.rivals.append(Rival(self.time, time, first_step))


class Walk(Chain[PlayedPhase]):
    """The state of one walk through a run, and the steps that several handlers have in common."""

    def __init__(self, run: Run, expanded: Matching | None) -> None:
        super().__init__(run.makespan)
        self._handlers, self._further = run.handlers, run.link_log.further
        self._expanded = expanded.all if expanded and expanded is not run.matching else []
        self._inside: tuple[int, Alone] | None = None
        """Within an expanded collective, this holds the index of its first piece, and its terms if not expanded."""
        self._kernels = cast(KernelHandler, run.handlers[Kernel])
        self._link_use = LinkUse(run)
        self.neighbours = Neighbours(self._link_use)
        self.collectives = CollectiveTerms((expanded or run.matching).planner, self._link_use)

    def follow(self, played: PlayedPhase | None) -> Iterator[PlayedPhase]:
        while played and self.time:
            yield played
            played = self._handlers[type(played.phase)].explain(self, played, played.phase)
        self.leave_expanded()

    def branch(self, time: int) -> Self:
        other = super().branch(time)
        other._inside = None
        return other

    def note_rival(self, time: int, first_step: Callable[[Self], PlayedPhase | None]) -> None:
        if self._inside is None:
            super().note_rival(time, first_step)

    def explain(self, since: int, term: str, actor: Actor, what: str) -> None:
        """Give the time back to `since`, if there is any, to one term."""
        if since < self.time:
            where = actor.gpu.number, actor.stream, actor.workgroup
            self.pieces.append(Piece(since, self.time, term, *where, what))
            self.time = since

    def split(self, since: int, weights: Mapping[str, float], actor: Actor, what: str) -> None:
        """Share the time back to `since` among several terms, in proportion to their weights."""
        per_weight = (self.time - since) / (sum(weights.values()) or 1)
        first, *others = weights
        for term in reversed(others):
            self.explain(max(self.time - round(weights[term] * per_weight), since), term, actor, what)
        self.explain(since, first, actor, what)

    def to_cause(self, played: PlayedPhase) -> PlayedPhase | None:
        """Go from a phase's start to the phase whose end let it start."""
        actor, position = played
        before = [actor.gpu.ended[label] for label in played.phase.after]
        if position:
            before.insert(0, PlayedPhase(actor, position - 1))
        before.sort(key=lambda each: (-each.end, each.actor.order))
        cause = before.pop(0) if before and before[0].end == self.time else None
        if before:
            self.note_rival(before[0].end, lambda _: before[0])
        if cause:
            return cause
        if actor.kernel and not position and actor.began == self.time:
            return self._kernels.explain_start(self, actor, actor.kernel, cast(Kernel, actor.kernel.phase))
        self.explain(0, "idle", actor, LATE_START)
        return None

    def enter_expanded(self, played: PlayedPhase, number: int) -> bool:
        """Go through the last phase of an expanded collective, which stands for its last chunk and its local copy."""
        # An isolated GPU keeps the phases of collectives that an earlier run expanded.
        matched = self._expanded[number] if number < len(self._expanded) else None
        if matched is None or matched.plan is None:
            return False
        self.leave_expanded()
        what = played.phase.name or matched.plan.kind
        self.explain(self.time - matched.plan.copy, "memory", played.actor, f"{what}: local copy")
        if matched.plan.protocol:
            self._inside = len(self.pieces), self.collectives.alone(matched, matched.plan)
        self.explain(played.start, "bandwidth", played.actor, what)
        return True

    def leave_expanded(self) -> None:
        """Split the time just walked as the whole collective's is. One chain of chunks says little of a pipeline."""
        if self._inside is None:
            return
        (first, alone), self._inside = self._inside, None
        pieces, self.pieces = self.pieces[first:], self.pieces[:first]
        total = sum(piece.end - piece.start for piece in pieces if piece.term in Alone._fields)
        latency_share = alone.latency / max(total, sum(alone), 1)
        for piece in pieces:
            if piece.term not in Alone._fields:
                self.pieces.append(piece)
                continue
            middle = piece.end - round((piece.end - piece.start) * latency_share)
            parts = piece._replace(start=middle, term="latency"), piece._replace(end=middle, term="bandwidth")
            self.pieces += [part for part in parts if part.start < part.end]

    def through_transfer(self, actor: Actor, transfer: Transfer) -> PlayedPhase | None:
        """Go from a landing back to the phase that sent the write, by way of any earlier writes that held it up."""
        played = PlayedPhase(actor, transfer.position)
        if isinstance(transfer, AtomicRequest):
            self.explain(transfer.landed, "latency", actor, _describe(played, transfer))
            self.explain(transfer.arrived, "contention", actor, f"{_describe(played, transfer)}: queueing at the flag")
        if transfer.left + transfer.late < transfer.ready <= self.time:  # the sender was slower than the links
            self.explain(transfer.ready, "latency", actor, _describe(played, transfer))
            if type(played.phase) is Write:
                return played
            self.explain(played.start, "latency", actor, _describe(played, transfer))
            return self.to_cause(played)
        queued = transfer.late - self._further.get(transfer, 0)
        self.explain(transfer.left + max(queued, 0), "latency", actor, _describe(played, transfer))
        while True:
            if isinstance(transfer, LocalWrite):
                self.through_memory(played, transfer.started, transfer.work, _describe(played, transfer))
            else:
                self._through_links(actor, transfer, _describe(played, transfer))
            earlier = transfer.behind
            if earlier is None or earlier.left != self.time or self.time == transfer.issued:
                break
            self.note_rival(played.start, partial(Walk.to_cause, played=played))
            transfer, played = earlier, PlayedPhase(actor, earlier.position)
        self.explain(transfer.issued, "bandwidth", actor, _describe(played, transfer))
        self.explain(played.start, "latency", actor, _describe(played, transfer))
        return self.to_cause(played)

    def through_memory(self, played: PlayedPhase, since: int, work: float, what: str) -> None:
        """Go back through an access to the GPU's own memory, which needs the whole bandwidth for `work`."""
        actor, alone = played.actor, int(work + HALF)
        if actor.kernel:
            alone = int(work / workgroup_memory_share(actor.gpu.accelerator, actor.gpu.device) + HALF)
        if self.time - since > alone + 1 and (not actor.kernel or self.neighbours.disturb(played)):
            self.explain(since + alone, "contention", actor, what)
        self.explain(since, "memory", actor, what)

    def _through_links(self, actor: Actor, transfer: Transfer, what: str) -> None:
        """Go back to the start of a transfer. Of the time that sharing added, only other work's part is contention."""
        pipe = transfer.path.pipe
        alone = int(transfer.size * transfer.path.stretch / pipe.max_rate + HALF) if pipe else 0
        if (added := self.time - transfer.started - alone) > 1:
            by_others = added * self._link_use.share_of_others_with_transfer(actor, transfer, self.time, alone)
            self.explain(self.time - round(by_others), "contention", actor, what)
        self.explain(transfer.started, "bandwidth", actor, what)


def _describe(played: PlayedPhase, transfer: Transfer) -> str:
    if played.phase.name:
        return played.phase.name
    if transfer.path.src == played.actor.gpu.number:
        return f"{played.phase.op} to GPU {transfer.path.dst}"
    return f"{played.phase.op} from GPU {transfer.path.src}"
