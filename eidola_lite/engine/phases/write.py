"""Writes. A write is *posted*: the actor puts one transfer for each receiver in its outbox, and goes on.

On a bare machine that takes no time. With a device model, the actor is first held for as long as it takes to issue
the write, and a workgroup for as long as it takes to store the bytes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from simpy import Event

from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.gpu.costs import device_channel, issue_time, store_time
from eidola_lite.engine.gpu.flags import FLAG_BYTES
from eidola_lite.engine.links import LinkModel, Pipe
from eidola_lite.engine.paths import PLAIN, Path
from eidola_lite.engine.phases.handler import Facts, Handler, Parts
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import FREE, Multicast, Transfer
from eidola_lite.errors import located
from eidola_lite.profiles import Channel, Write
from eidola_lite.sync.policy import Steps
from eidola_lite.units import HALF

if TYPE_CHECKING:
    from eidola_lite.engine.explain.walk import Walk


class LocalWrite(Transfer):
    """A write to the writer's own GPU. It crosses no link, and shares the memory's bandwidth as compute does."""

    actor: Actor
    work: float
    """It needs the whole bandwidth for so many picoseconds."""

    def start(self, links: LinkModel, time: int) -> bool:
        self.started, gpu = time, self.actor.gpu
        if self.work:
            stored = gpu.need_resources().run(0, self.work, in_workgroup=self.actor.kernel is not None)
            stored.callbacks.append(lambda _: self.leave(gpu.env.now))
        return self.work > 0


def _memory_work(write: Write, gpu: GPU) -> float:
    """Give the memory's time for a local write. With a device model, any write reads its bytes as well."""
    if gpu.device:
        return gpu.memory_time(2 * write.bytes)
    return gpu.memory_time(write.bytes) if write.bytes > FLAG_BYTES else 0


@dataclass
class _Delivery:
    """How one GPU sends one kind of write to one set of receivers. It is worked out once, and used many times."""

    pays: bool
    """If this is set, the device model charges for the write."""
    paths: list[Path] = field(default_factory=list)
    """There is one for each receiver but the writer itself, whose path is `local`."""
    local: Path | None = None
    tree: tuple[Pipe, float] | None = None
    """A multicast has the pipe of its whole tree here, and the bytes on the wire for each byte of data."""
    through_nic: bool = False
    issue_time: int = 0
    store_time: float = 0
    """A workgroup takes so many picoseconds to store one byte to all the receivers."""


class WriteHandler(Handler[Write], plays=Write):
    """It notes the `LocalWrite` for which a workgroup had to wait, if any."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._links, self._paths = parts.links, parts.paths
        self._has_headers = parts.network.links.has_headers
        self._deliveries: dict[tuple[object, ...], _Delivery] = {}
        self._eidolons: dict[int, bool] = {}

    def check(self, phase: Write, gpu: GPU) -> None:
        if gpu.number in phase.to and _memory_work(phase, gpu):
            gpu.need_resources()

    def play(self, actor: Actor, phase: Write) -> Iterable[Event]:
        delivery = self._delivery(actor, phase)
        if delivery.pays:
            return self._pay_and_post(actor, phase, delivery)
        self._post(actor, phase, delivery, FREE)
        return ()

    def _pay_and_post(self, actor: Actor, write: Write, delivery: _Delivery) -> Steps:
        """Hold the actor while it issues the write. A workgroup also stores every byte, and they go out as it does."""
        env, outbox, held = self.env, actor.outbox, delivery.issue_time
        if actor.kernel:
            held = max(held, int(write.bytes * delivery.store_time + HALF))
        ready = env.now + held
        if delivery.through_nic:  # which starts only when it has been told to
            yield env.timeout(delivery.issue_time)
        self._post(actor, write, delivery, ready)
        if delivery.local and actor.kernel and write.engine != "copy" and actor.gpu.number in outbox.tails:
            actor.details[actor.position] = outbox.tails[actor.gpu.number]
            yield outbox.when_drained(env, actor.gpu.number)
        if ready > env.now:
            yield env.timeout(ready - env.now)

    def _post(self, actor: Actor, write: Write, delivery: _Delivery, ready: int) -> None:
        """Put a transfer for each receiver in the actor's outbox. None of them lands before `ready`."""
        outbox, position, now = actor.outbox, len(actor.ends), self.env.now
        size, flag = write.bytes, write.flag
        paths, multicast = delivery.paths, None
        if delivery.tree and (size or not self._links.is_plain):
            multicast = Multicast(delivery.tree[0], size * delivery.tree[1], len(paths))
        if len(paths) > 1 and not multicast:
            outbox.post_all(self._links, [Transfer(outbox, path, size, flag, position, now, ready) for path in paths])
        else:
            for path in paths:
                transfer = Transfer(outbox, path, size, flag, position, now, ready)
                transfer.multicast = multicast
                outbox.post(self._links, transfer)
        if delivery.local:
            local = LocalWrite(outbox, delivery.local, size, flag, position, now, ready)
            local.actor, local.work = actor, _memory_work(write, actor.gpu)
            outbox.post(self._links, local)

    def _delivery(self, actor: Actor, write: Write) -> _Delivery:
        pays = actor.gpu.device is not None and write.channel is None and not self._is_eidolon(actor)
        size = write.bytes if self._has_headers else None
        key = actor.gpu, write.to, size, write.channel, pays, write.flag is None, write.engine, write.multicast
        if (delivery := self._deliveries.get(key)) is None:
            delivery = self._deliveries[key] = self._work_out(actor.gpu, write, pays)
        return delivery

    def _is_eidolon(self, actor: Actor) -> bool:
        """Say whether this is a stream of nothing but timed writes, whose times already hold what the sender paid."""
        if actor.kernel:
            return False
        key = id(actor.script)
        if key not in self._eidolons:
            are_timed = (type(each) is Write and (each.at is not None or each.after) for each in actor.script)
            self._eidolons[key] = all(are_timed)
        return self._eidolons[key]

    def _work_out(self, gpu: GPU, write: Write, pays: bool) -> _Delivery:
        src, paths, delivery = gpu.number, self._paths, _Delivery(pays)
        others = [dst for dst in write.to if dst != src]

        def channel_to(dst: int) -> Channel:
            if not pays or not gpu.device:
                return write.channel or PLAIN
            signals, by_copy_engine = write.flag is not None, write.engine == "copy"
            return device_channel(gpu.device, paths.kind(src, dst), signals=signals, by_copy_engine=by_copy_engine)

        if src in write.to:
            delivery.local = paths.between(src, src, write.channel or PLAIN, write.bytes)
        if write.multicast and others:
            with located(f"GPU {src}, {write.name or 'a write'}"):
                pipe, stretch, delivery.paths = paths.multicast(src, others, channel_to(others[0]), write.bytes)
            delivery.tree = pipe, stretch
        else:
            for dst in paths.played_among(src, others):
                delivery.paths.append(paths.between(src, dst, channel_to(dst), write.bytes))
        if pays and gpu.device and write.engine != "copy":
            kinds = [paths.kind(src, dst) for dst in (others[:1] if write.multicast else others)]
            delivery.through_nic = "network" in kinds
            delivery.issue_time, delivery.store_time = issue_time(gpu.device, kinds), store_time(gpu.device, kinds)
        return delivery

    def facts(self, phase: Write, gpu: GPU) -> Facts:
        return Facts(phase.op, phase.name, phase.flag, bytes=phase.bytes)

    def explain(self, walk: Walk, played: PlayedPhase, phase: Write) -> PlayedPhase | None:
        actor, local, what = played.actor, played.detail, phase.name or phase.op
        if local and local.left == walk.time:
            return walk.through_transfer(actor, local)
        issued = played.start + self._delivery(actor, phase).issue_time
        walk.explain(issued, "bandwidth", actor, f"{what}: the workgroup's stores")
        walk.explain(played.start, "latency", actor, f"{what}: issue")
        return walk.to_cause(played)
