"""One GPU's streams, written operation by operation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from eidola_lite.profiles import Collective, Compute, Launch, Phase
from eidola_lite.profiles.phases.base import Peers, changed
from eidola_lite.profiles.streams import MAIN
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.operations import (
    CollectiveOp,
    ComputeOp,
    Exchange,
    Gaps,
    Narrowing,
    Operation,
    Overlap,
)

Ticket = tuple[str, ...]
"""The ids that end when something started on another stream is done. It is empty if nothing was started."""


class StageWork:
    """Kernels run on the main stream. What overlaps them runs on a stream named for its kind of parallelism."""

    def __init__(self, mesh: Mesh, rank: int) -> None:
        self._mesh, self.rank = mesh, rank
        self._main: list[Phase] = []
        self.streams = {MAIN: self._main}
        self._awaited: Ticket = ()
        self._ids = 0
        # Repeated layers and microbatches share their phases.
        self._phase_of = cache(self._new_phase)
        self._added: dict[int, tuple[object, list[Phase]]] = {}
        self.group = cache(self._new_group)

    def add(self, operations: Iterable[Operation]) -> None:
        """Run these next, on the main stream."""
        for operation in operations:
            if isinstance(operation, Overlap):
                ticket = self.start(operation.beside)
                self.add(operation.main)
                self.wait_for(ticket)
            elif isinstance(operation, Exchange):
                *others, last = operation.legs
                self.add([Overlap(tuple(others), (last,))])
            else:
                self.add_one(operation)

    def add_again(self, operations: Sequence[Operation]) -> None:
        """The same as `add`, and quicker for one and the same sequence that is added for every microbatch."""
        if id(operations) not in self._added:
            is_plain = not any(isinstance(each, Overlap | Exchange) for each in operations)
            phases = [self._phase_of(each, MAIN) for each in operations] if is_plain else []
            self._added[id(operations)] = operations, phases
        if phases := self._added[id(operations)][1]:
            self.add_phase(phases[0])
            self._main += phases[1:]
        else:
            self.add(operations)

    def add_one(self, operation: ComputeOp | CollectiveOp | Gaps) -> None:
        self.add_phase(self._phase_of(operation, MAIN))

    def add_phase(self, phase: Phase) -> None:
        if self._awaited:
            phase, self._awaited = changed(phase, after=self._awaited), ()
        self._main.append(phase)

    def start(self, operations: Sequence[CollectiveOp | Exchange]) -> Ticket:
        """Run these on streams of their own, once the main stream has come this far."""
        by_stream: dict[str, list[Phase]] = {}
        for operation in operations:
            for number, leg in enumerate(operation.legs if isinstance(operation, Exchange) else [operation]):
                name = f"{leg.axis} relay" if number else leg.axis
                by_stream.setdefault(name, []).append(self._phase_of(leg, name))
        ticket: Ticket = ()
        for name, (first, *rest) in by_stream.items():
            stream = self.streams.setdefault(name, [])
            stream += changed(first, after=self._awaited + self._end_of(self._main)), *rest
            ticket += self._end_of(stream)
        return ticket

    def wait_for(self, ticket: Ticket) -> None:
        """Hold back whatever comes next."""
        self._awaited += ticket

    def _end_of(self, stream: list[Phase]) -> Ticket:
        if not stream:
            return ()
        label = stream[-1].id
        if label is None:
            self._ids += 1
            label = f"done{self._ids}"
            stream[-1] = changed(stream[-1], id=label)
        return (label,)

    def _new_group(self, name: str) -> Peers:
        return self._mesh.group(name, self.rank)

    def _new_phase(self, what: ComputeOp | CollectiveOp | Gaps, stream: str) -> Phase:
        if isinstance(what, ComputeOp):
            return Compute(flops=what.flops, bytes=what.bytes, dtype=what.dtype, kind=what.kind, name=what.name)
        if isinstance(what, Narrowing):
            return Compute(what.duration, name="compute units set aside")
        if isinstance(what, Gaps):
            return Launch(what.duration, name="launching kernels")
        tag = what.axis if stream == MAIN else f"{stream}, overlapped"
        return Collective(what.kind, what.bytes, self.group(what.group), splits=what.splits, tag=tag, name=what.axis)
