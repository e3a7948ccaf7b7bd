"""Reads and atomics. Each sends a request to a GPU's memory, and ends when the reply is back."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING

from simpy import Event

from eidola_lite.engine.clock import ATOMICS, Clock, Signal
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.gpu.costs import device_channel, issue_time
from eidola_lite.engine.gpu.flags import FLAG_BYTES
from eidola_lite.engine.paths import PLAIN, Path
from eidola_lite.engine.phases.handler import Facts, Handler, Parts
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import FREE, Transfer
from eidola_lite.profiles import Atomic, Read
from eidola_lite.sync.policy import Steps
from eidola_lite.units import picoseconds

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


class _Countdown(Signal):
    """An event that fires once `count_one` has been called so many times."""

    def __init__(self, env: Clock, remaining: int) -> None:
        super().__init__(env)
        self._remaining = remaining

    def count_one(self) -> None:
        self._remaining -= 1
        if not self._remaining:
            self.fire()


class _Reply(Transfer):
    """The data that another GPU sends for a read."""

    __slots__ = ("all_left",)
    all_left: _Countdown

    def leave(self, time: int) -> None:
        self.left = time
        self.arrive(time + self.path.latency)

    def depart(self, time: int) -> None:
        self.left = time

    def arrive(self, time: int, branch: int = 0) -> None:
        self.late = time - self.left - self.path.latency
        self.landed = self.left + self.late + self.path.delay
        self.all_left.count_one()


class ReadHandler(Handler[Read], plays=Read):
    """A request to another GPU takes the route's latency and no bandwidth, and its reply is a transfer.

    A read of the GPU's own memory takes that memory's latency, and then shares its bandwidth as compute does. The
    handler notes the last reply, unless the read of the GPU's own memory took longer.
    """

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._links, self._paths, self._accelerators = parts.links, parts.paths, parts.network.accelerators

    def check(self, phase: Read, gpu: GPU) -> None:
        if gpu.number in phase.source and _memory_work(phase, gpu):
            gpu.need_resources()

    def play(self, actor: Actor, phase: Read) -> Steps:
        env, gpu, start = self.env, actor.gpu, self.env.now
        sources = [source for source in self._paths.played_among(gpu.number, phase.source) if source != gpu.number]
        kinds = {self._paths.kind(gpu.number, source) for source in sources}
        issue, all_left = issue_time(gpu.device, kinds), _Countdown(env, len(sources))
        replies = [self._ask(actor, source, phase, issue, all_left) for source in sources]
        actor.outbox.sent += replies
        if gpu.number in phase.source:
            yield env.timeout(picoseconds(gpu.accelerator.read_latency))
            if work := _memory_work(phase, gpu):
                yield gpu.need_resources().run(0, work, in_workgroup=actor.kernel is not None)
        if not replies:
            return
        local_end = env.now
        yield all_left
        last = max(replies, key=lambda reply: reply.landed)
        end = last.landed
        if gpu.device and actor.kernel:  # a workgroup has only so many loads in flight
            rate = min(gpu.device[f"workgroup_loads.{kind}"] for kind in kinds)
            end = max(end, start + picoseconds(phase.bytes / rate))
        if end > local_end:
            actor.details[actor.position] = last
            yield env.timeout(end - env.now)

    def _ask(self, actor: Actor, source: int, read: Read, issue: int, all_left: _Countdown) -> Transfer:
        """Make the reply from one GPU, which starts when the request has got there."""
        gpu, channel = actor.gpu, PLAIN
        delay = issue + self._paths.latency(gpu.number, source)
        if gpu.device:
            delay += picoseconds(self._accelerators[source].read_latency)
            channel = device_channel(gpu.device, self._paths.kind(source, gpu.number), signals=False)
        path = self._paths.between(source, gpu.number, channel, read.bytes)
        reply = _Reply(actor.outbox, path, read.bytes, None, actor.position, self.env.now + delay, FREE)
        reply.all_left = all_left
        self.env.timeout(delay).callbacks.append(partial(self._answer, reply))
        return reply

    def _answer(self, reply: Transfer, _: Event) -> None:
        if not reply.start(self._links, self.env.now):
            reply.leave(self.env.now)

    def facts(self, phase: Read, gpu: GPU) -> Facts:
        return Facts(phase.op, phase.name, bytes=phase.bytes)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Read) -> PlayedPhase | None:
        actor, last, what = played.actor, played.detail, phase.name or phase.op
        if last is None:
            answered = played.start + picoseconds(actor.gpu.accelerator.read_latency)
            walk.through_memory(played, answered, _memory_work(phase, actor.gpu), what)
            walk.explain(played.start, "latency", actor, what)
        elif last.landed < played.end:
            walk.explain(played.start, "bandwidth", actor, f"{what}: the workgroup's loads")
        else:
            return walk.through_transfer(actor, last)
        return walk.to_cause(played)


def _memory_work(read: Read, gpu: GPU) -> float:
    """Give the memory's time for a local read. The latency covers one that is no larger than a flag."""
    return gpu.memory_time(read.bytes) if read.bytes > FLAG_BYTES and gpu.number in read.source else 0


class _Answered(Signal):
    """The event of an atomic's last reply being back. Its value is the request that this reply is to."""

    unserved = back_at = 0


class AtomicRequest(Transfer):
    """An atomic on its way. It travels as a write does, but lands only when its flag has served the earlier ones."""

    __slots__ = ("answered", "arrived", "reply_time")
    answered: _Answered
    arrived: int
    """It reaches the flag at this time."""
    reply_time: int

    def land(self, landing: int) -> None:
        super().land(landing)
        env, actor, self.arrived = self.answered.env, self.outbox.actor, self.landed
        priority = ATOMICS + (actor.gpu.number << 60) + actor.order
        env.timeout(self.arrived - env.now, None, priority).callbacks.append(self._serve)

    def _serve(self, _: Event) -> None:
        """Queue at the flag, and change it for the time at which the turn comes."""
        flags, answered, self.flag = self.path.flags, self.answered, self.change.flag
        flag = flags[str(self.flag)]
        self.landed = max(self.arrived, flag.busy_until)
        flag.busy_until = self.landed + flags.atomic_time
        flag.add(self)
        if self.landed + self.reply_time >= answered.back_at:
            answered.back_at, answered._value = self.landed + self.reply_time, self
        answered.unserved -= 1
        if not answered.unserved:
            answered.fire(answered.back_at - answered.env.now)


class AtomicHandler(Handler[Atomic], plays=Atomic):
    """A flag serves its atomics in the order of their arrival, each for as long as its GPU takes to serve a poll.

    The reply takes the latency of the route back, or that of a poll if the flag is the GPU's own. The handler notes
    the request whose reply came last.
    """

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._links, self._paths, self._ways = parts.links, parts.paths, cache(self._work_out)

    def play(self, actor: Actor, phase: Atomic) -> Steps:
        outbox, position, now = actor.outbox, len(actor.ends), self.env.now
        issue, ways = self._ways(actor.gpu, phase.to)
        ready, answered = now + issue if actor.gpu.device else FREE, _Answered(self.env)
        answered.unserved = len(ways)
        for path, reply_time in ways:
            request = AtomicRequest(outbox, path, FLAG_BYTES, None, position, now, ready)
            request.answered, request.reply_time = answered, reply_time
            outbox.post(self._links, request)
        actor.details[position] = yield answered

    def _work_out(self, gpu: GPU, to: tuple[int, ...]) -> tuple[int, list[tuple[Path, int]]]:
        """Give the time that it takes to issue an atomic, and for each receiver the path there and the time back."""
        src, paths, ways = gpu.number, self._paths, []
        kinds = {dst: paths.kind(src, dst) for dst in to if dst != src}
        for dst in paths.played_among(src, to):
            channel = device_channel(gpu.device, kinds[dst], signals=True) if gpu.device and dst in kinds else PLAIN
            reply_time = gpu.polls.latency if dst == src else paths.latency(dst, src)
            ways.append((paths.between(src, dst, channel, FLAG_BYTES), reply_time))
        return issue_time(gpu.device, kinds.values()), ways

    def gives(self, actor: Actor, phase: Atomic) -> int | tuple[int, ...]:
        if len(phase.to) == 1:
            return (request := actor.outbox.sent[-1]).path.flags[phase.flag].value_before(request)
        return tuple(each.path.flags[phase.flag].value_before(each) for each in actor.outbox.sent[-len(phase.to) :])

    def facts(self, phase: Atomic, gpu: GPU) -> Facts:
        return Facts(phase.op, phase.name, phase.flag, bytes=FLAG_BYTES)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Atomic) -> PlayedPhase | None:
        return walk.through_transfer(played.actor, played.detail)
