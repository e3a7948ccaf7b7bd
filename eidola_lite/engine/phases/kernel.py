"""Launches, and kernels. Each workgroup of a kernel is played as an actor of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from simpy import Event

from eidola_lite.catalog import Accelerator
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.phases.handler import Handler, Parts
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.profiles import Kernel, Launch
from eidola_lite.sync.policy import Steps
from eidola_lite.topology.device import Device
from eidola_lite.units import picoseconds

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


def launch_cost(accelerator: Accelerator, device: Device | None, given: float | None, in_graph: bool) -> int:
    if given is not None:
        return picoseconds(given)
    share = device["graph_launch"] if in_graph and device else 1
    return picoseconds(accelerator.launch_cost * share)


def _launch_cost(gpu: GPU, given: float | None, in_graph: bool) -> int:
    return launch_cost(gpu.accelerator, gpu.device, given, in_graph)


class LaunchHandler(Handler[Launch], plays=Launch):
    def play(self, actor: Actor, phase: Launch) -> Iterable[Event]:
        return (self.env.timeout(_launch_cost(actor.gpu, phase.duration, phase.graph)),)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Launch) -> PlayedPhase | None:
        walk.leave_expanded()  # each begins with a launch
        walk.explain(played.start, "launch", played.actor, phase.name or phase.op)
        return walk.to_cause(played)


class KernelHandler(Handler[Kernel], plays=Kernel):
    """A kernel pays for its launch, starts all its workgroups, and ends with the last. It notes the list of them."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._start = parts.start

    def check(self, phase: Kernel, gpu: GPU) -> None:
        gpu.accelerator.require("compute_units")

    def play(self, actor: Actor, phase: Kernel) -> Steps:
        self.check(phase, actor.gpu)  # nobody has, if a program yielded it
        yield self.env.timeout(_launch_cost(actor.gpu, phase.launch_cost, phase.graph))
        kernel = PlayedPhase(actor, actor.position)
        workgroups = actor.details[actor.position] = [
            Actor(actor.gpu, actor.stream, actor.stream_number, phases, kernel, number)
            for number, phases in enumerate(phase.workgroups)
        ]
        actor.workgroups += workgroups
        yield self.env.all_of([self._start(workgroup, actor.feed is not None) for workgroup in workgroups])

    def explain(self, walk: Walk, played: PlayedPhase, phase: Kernel) -> PlayedPhase | None:
        last = max(played.detail, key=lambda workgroup: workgroup.ends[-1])
        return PlayedPhase(last, len(last.phases) - 1)

    def explain_start(self, walk: Walk, workgroup: Actor, kernel: PlayedPhase, phase: Kernel) -> PlayedPhase | None:
        """Go back from the moment at which a workgroup got its slot, to the one that freed it or to the launch."""
        launched = kernel.start + _launch_cost(workgroup.gpu, phase.launch_cost, phase.graph)
        what = phase.name or phase.op
        if launched < walk.time:
            for earlier in kernel.detail:
                if earlier.ends[-1] == walk.time and earlier.began < walk.time:
                    return PlayedPhase(earlier, len(earlier.phases) - 1)
        walk.explain(launched, "contention", kernel.actor, f"{what}: queueing for a slot")
        walk.explain(kernel.start, "launch", kernel.actor, what)
        return walk.to_cause(kernel)

    def state(self, played: PlayedPhase) -> str:
        return "is in a kernel that cannot end"
