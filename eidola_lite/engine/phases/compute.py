"""Compute and idle time, the simplest phases: neither involves another GPU.

A phase with a duration is one timeout. A phase in FLOPs and bytes shares its GPU with whatever else runs there.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from simpy import Event

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.engine.explain.ties import share_of_second
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.gpu.resources import workgroup_memory_share
from eidola_lite.engine.phases.handler import Facts, Handler, Parts
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.profiles import Collective, Compute, Idle
from eidola_lite.profiles.phases.compute import LATE_START, collective_ended_by
from eidola_lite.sync.policy import Steps
from eidola_lite.units import HALF, PS, picoseconds

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


class Demand(NamedTuple):
    """For how many picoseconds a kernel needs all the compute units and all the memory, after its fixed floor."""

    compute: float
    memory: float
    floor: int


class ComputeHandler(Handler[Compute], plays=Compute):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._work: dict[tuple[int, int], Demand] = {}
        self.at_measured_rates: dict[int, tuple[Accelerator, list[Compute]]] = {}
        """This has each accelerator with the kernels that ran at its measured rates."""

    def check(self, phase: Compute, gpu: GPU) -> None:
        if phase.duration is None:
            self.work(phase, gpu)
            gpu.need_resources()

    def work(self, phase: Compute, gpu: GPU) -> Demand:
        """Give the phase's demand, which is worked out once however many layers and GPUs repeat it."""
        key = id(phase), id(gpu.accelerator)
        if (work := self._work.get(key)) is None:
            cost = kernel_cost(gpu.accelerator, phase.flops, phase.bytes, phase.dtype, phase.kind)
            work = self._work[key] = Demand(cost.compute_s * PS, cost.memory_s * PS, picoseconds(cost.floor_s))
            if phase.kind:
                self.at_measured_rates.setdefault(key[1], (gpu.accelerator, []))[1].append(phase)
        return work

    def play(self, actor: Actor, phase: Compute) -> Iterable[Event]:
        if (duration := phase.duration) is not None:
            return (self.env.timeout(int(duration * PS + HALF)),) if duration else ()
        compute, memory, floor = self.work(phase, actor.gpu)
        if floor and not actor.kernel:  # a workgroup's phase is a tile, not a kernel
            return self._after_floor(actor.gpu, compute, memory, floor)
        return (actor.gpu.need_resources().run(compute, memory, actor.kernel is not None),)

    def _after_floor(self, gpu: GPU, compute: float, memory: float, floor: int) -> Steps:
        yield self.env.timeout(floor)
        yield gpu.need_resources().run(compute, memory, in_workgroup=False)

    def facts(self, phase: Compute, gpu: GPU) -> Facts:
        return compute_facts(phase, gpu.accelerator)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Compute) -> PlayedPhase | None:
        actor, what = played.actor, phase.name or phase.op
        if phase.duration is not None:
            if (number := collective_ended_by(phase)) is None or not walk.enter_expanded(played, number):
                walk.explain(played.start, "compute", actor, what)
            return walk.to_cause(played)
        compute, memory, floor = self.work(phase, actor.gpu)
        began = played.start if actor.kernel else played.start + floor
        if actor.kernel:
            compute, memory = self._within_kernel(walk, played, compute, memory)
        alone = int(max(compute, memory) + HALF)
        # Rounding can leave a picosecond or two that no sharing caused.
        if walk.time - began > alone + 1 and (not actor.kernel or walk.neighbours.disturb(played)):
            walk.explain(began + alone, "contention", actor, what)
        walk.split(began, kernel_blame(compute, memory), actor, what)
        walk.explain(played.start, "launch", actor, what)
        return walk.to_cause(played)

    def _within_kernel(self, walk: Walk, played: PlayedPhase, compute: float, memory: float) -> tuple[float, float]:
        """Give the times of a workgroup's FLOPs and of its bytes, if it shared the GPU with its own kernel alone."""
        gpu = played.actor.gpu
        all_compute, all_memory = walk.neighbours.work_of_kernel(played, self.work)
        one_unit = compute * gpu.accelerator.require("compute_units")
        one_workgroup = memory / workgroup_memory_share(gpu.accelerator, gpu.device)
        return max(one_unit, all_compute) if compute else 0, max(one_workgroup, all_memory) if memory else 0


def compute_facts(phase: Compute, accelerator: Accelerator) -> Facts:
    if collective_ended_by(phase) is not None:
        return Facts(Collective.op, phase.name)
    if phase.duration is not None:
        return Facts(phase.op, phase.name, fixed=picoseconds(phase.duration))
    at_peak = kernel_cost(accelerator, phase.flops, 0, phase.dtype)
    return Facts(phase.op, phase.name, flops=phase.flops, bytes=phase.bytes, flops_time=at_peak.compute_s * PS)


def kernel_blame(compute: float, memory: float) -> dict[str, float]:
    """Blame the longer of the two. The other takes up to half as it comes near, since it would be the limit next."""
    second = share_of_second(max(compute, memory), min(compute, memory))
    if compute >= memory:
        return {"compute": 1 - second, "memory": second}
    return {"memory": 1 - second, "compute": second}


class IdleHandler(Handler[Idle], plays=Idle):
    def play(self, actor: Actor, phase: Idle) -> Iterable[Event]:
        return (self.env.timeout(picoseconds(phase.duration)),) if phase.duration else ()

    def facts(self, phase: Idle, gpu: GPU) -> Facts:
        """A late start is no work, so it is no part of the roofline bound."""
        return Facts(phase.op, phase.name, fixed=0 if phase.name == LATE_START else picoseconds(phase.duration))

    def explain(self, walk: Walk, played: PlayedPhase, phase: Idle) -> PlayedPhase | None:
        walk.explain(played.start, "idle", played.actor, phase.name or phase.op)
        return walk.to_cause(played)
