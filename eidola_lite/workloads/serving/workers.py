"""The workers, each of which is a program: it forms an iteration from its requests, and yields that iteration's time.

A worker's first GPU plays the iterations for all of its GPUs, which move in step. The caches that a prefill worker
makes leave from each GPU that holds a part of them.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import add, sub
from typing import TYPE_CHECKING

from eidola_lite.profiles import Fence, Idle, Wait, Write
from eidola_lite.profiles.metrics import TOKEN_CAUSES
from eidola_lite.profiles.phases.compute import timed_on_the_machine
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.workloads.serving.iterations import BatchShape, IterationTime, IterationTimer
from eidola_lite.workloads.serving.pools import WorkerPool
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.served_shard import PromptPiece

if TYPE_CHECKING:
    from eidola_lite.workloads.serving.front_end import FrontEnd

WAKE, SEND = "requests", "caches to send"
"""The flags on which an idle worker waits, and the streams that send caches."""
_NO_TIME = (0.0,) * len(TOKEN_CAUSES)
_INSTANT_S = 1e-9
"""Times that are closer than this count as one, whatever rounding has done to them."""


@dataclass(eq=False, slots=True)
class Request:
    """A request and the moments of its life. Each tuple of times is by `TOKEN_CAUSES`."""

    number: int
    """It is negative for an answer that was under way when the run began."""
    prompt: int
    output: int
    arrival_s: float
    ready_s: float
    """From then on a worker may take it: the front end has read it, or its cache has landed."""
    group: TensorGroup = field(init=False)
    """The one that decodes it."""
    prefilled: int = 0
    start_s: float = 0.0
    moving_s: float = 0.0
    first_token_at_s: float = 0.0
    end_s: float = 0.0
    in_prefill: Sequence[float] = _NO_TIME
    in_decode: Sequence[float] = _NO_TIME


@dataclass(eq=False)
class TensorGroup:
    """GPUs that split the attention of the same requests, and hold their caches."""

    worker: ServingWorker
    gpus: tuple[int, ...]
    room: float
    """The bytes of each GPU's cache that no request has been promised."""
    held: int = 0
    """The requests that it has been given, and that have not left it."""
    waiting: deque[Request] = field(default_factory=deque)
    """Those of them that have yet to be prefilled here, or to join the batch with a cache that has come."""


Pieces = dict[TensorGroup, list[tuple[Request, PromptPiece]]]


class ServingWorker:
    """It prefills and decodes in one batch. Each iteration takes a token of every answer, and fills up with prompts."""

    def __init__(self, front_end: FrontEnd, pool: WorkerPool, mesh: Mesh, room: float) -> None:
        self.front_end, self.pool, self.mesh = front_end, pool, mesh
        firsts = range(0, len(mesh.gpus), mesh.tensor)
        self.groups = [TensorGroup(self, mesh.group("tensor", first), room) for first in firsts]
        self.has_waiting: dict[TensorGroup, None] = {}
        """The groups whose `waiting` is not empty."""
        self.coming = 0
        """The requests that it will decode, and whose caches prefill workers have yet to deliver."""
        self.busy_until_s = math.inf
        """When its iterations under way will end."""
        self._iterations = 0
        self._formed_s = 0.0
        """Engines form an iteration while the one before runs, so it has only the requests that were ready by then."""
        self._decoding_s = 0.0
        """The time of the latest iteration's decoding part."""
        self._decoding = dict.fromkeys(self.groups, 0)
        self._cached = dict.fromkeys(self.groups, 0)
        """The tokens in the caches of a group's decoding requests, less one for each of them and each iteration."""
        self._ends: list[tuple[int, int, Request]] = []
        """A heap of the decoding requests, by the iteration after which each is done."""
        self._spent: Sequence[float] = _NO_TIME
        """What a request would have spent that had been decoding all along."""
        self._is_asleep, self._wakes = False, 0

    def play(self, me: Me) -> Phases:
        while not self.front_end.is_done:
            if (self._ends or self.has_waiting) and (stalled_s := self.front_end.cut_off_s(self)):
                self._spent = tuple(map(add, self._spent, (*IterationTime(0, 0, 0, stalled_s, 0), 0)))
                yield Idle(stalled_s + _INSTANT_S, name="cut off")
                continue
            pieces = self._take(self._formed_s)
            if not (pieces or self._ends):
                pieces = self._take(me.now_s)
            yield from self.front_end.wake_workers()
            if pieces:
                yield from self._prefill(me, pieces)
            elif self._ends:
                yield from self._decode(me)
            elif not self.front_end.is_done:
                yield from self._sleep(me)
            while self._ends and self._ends[0][0] == self._iterations:
                self._leave_batch(heapq.heappop(self._ends)[2], me.now_s)
        yield from self.front_end.wake_workers()

    def give(self, group: TensorGroup, request: Request) -> None:
        if self._ends:  # a busy engine looks for new requests only now and then
            request.ready_s += self.front_end.admission_iterations * self._decoding_s
        group.waiting.append(request)
        self.has_waiting[group] = None

    def wake(self) -> Phases:
        if self._is_asleep:
            self._is_asleep = False
            yield Write(self.mesh.gpus[0], flag=WAKE, name="wake")

    def _sleep(self, me: Me) -> Phases:
        self.busy_until_s = math.inf
        if self.has_waiting:
            yield Idle(max(self._next_ready_s() - me.now_s, _INSTANT_S), name="reading a request")
        else:
            self._is_asleep, self._wakes = True, self._wakes + 1
            yield Wait(WAKE, self._wakes, name="no requests")

    def _next_ready_s(self) -> float:
        """The soonest that a waiting request could be taken into a batch that has a place for it."""
        free = (group for group in self.has_waiting if self._decoding[group] < self.front_end.plan.max_batch)
        return min((group.waiting[0].ready_s for group in free), default=math.inf)

    def _take(self, by_s: float) -> Pieces:
        """Take the requests that were ready by then, first come first served, as far as the batch has room."""
        plan, pieces = self.front_end.plan, Pieces()
        for group in list(self.has_waiting):
            waiting, tokens = group.waiting, plan.chunk - self._decoding[group]
            places = plan.max_batch - self._decoding[group]
            while waiting and tokens and places and (request := waiting[0]).ready_s <= by_s + _INSTANT_S:
                taken = min(request.prompt - request.prefilled, tokens)
                if taken:
                    pieces.setdefault(group, []).append((request, (request.prefilled, request.prefilled + taken)))
                    request.prefilled += taken
                else:  # its cache was made elsewhere, or before the run
                    self._join_batch(request, self.front_end.now_s)
                tokens, places = tokens - taken, places - 1
                if request.prefilled == request.prompt:
                    waiting.popleft()
            if not waiting:
                del self.has_waiting[group]
        return pieces

    def _decoding_shape(self, later: float = 0) -> BatchShape:
        """Return the shape of the batch's decoding part, so many iterations from now."""
        iterations, counts = self._iterations + later, self._decoding.values()
        cached, count = max([(base + count * iterations, count) for base, count in zip(self._cached.values(), counts)])
        most = max(counts)
        return BatchShape(most, len(self._ends), count, cached / count if count else 0, most)

    def _prefill(self, me: Me, pieces: Pieces) -> Phases:
        """Play one iteration with pieces of prompts in it."""
        timer, alone, start_s = self.front_end.timer_of(self), self._decoding_shape(), me.now_s
        prompt_tokens = {group: sum(end - first for _, (first, end) in own) for group, own in pieces.items()}
        busiest = max(prompt_tokens, key=prompt_tokens.__getitem__)
        time = timer(
            alone._replace(
                tokens=max(alone.tokens, *(self._decoding[group] + tokens for group, tokens in prompt_tokens.items())),
                all_tokens=alone.all_tokens + sum(prompt_tokens.values()),
                sequences=max(alone.sequences, *(self._decoding[group] + len(own) for group, own in pieces.items())),
                pieces=tuple(piece for _, piece in pieces[busiest]),
            )
        )
        total_s = sum(time)
        if self._ends:
            # A decoding request blames the prompts for all that the iteration takes beyond its decoding part.
            without = IterationTime(*map(min, timer(alone), time))
            self._decoding_s = sum(without)
            self._spent = tuple(map(add, self._spent, (*without, total_s - self._decoding_s)))
        self._formed_s, self.busy_until_s = start_s, start_s + total_s
        yield timed_on_the_machine(total_s, "prefill")
        self._iterations += 1
        done = []
        for group, own in pieces.items():
            for request, (first, end) in own:
                share = (end - first) / prompt_tokens[busiest]
                spent = *(each * share for each in time), total_s * (1 - share)
                request.in_prefill = tuple(map(add, request.in_prefill, spent)) if first else spent
                request.start_s = request.start_s if first else start_s
                if end == request.prompt:
                    done.append((group, request))
        yield from self._pass_on(me, done)

    def _pass_on(self, me: Me, prefilled: list[tuple[TensorGroup, Request]]) -> Phases:
        for _, request in prefilled:
            self._join_batch(request, me.now_s)
        yield from ()

    def _decode(self, me: Me) -> Phases:
        """Play as many iterations at once as pass before the batch can change. They differ only in their caches."""
        timer, start_s, left = self.front_end.timer_of(self), me.now_s, self._ends[0][0] - self._iterations
        time = last = timer(self._decoding_shape())
        first_s, count = sum(time), 1
        quiet_s = min(self.front_end.quiet_until_s(self), self._next_ready_s()) - start_s
        if left > 1 and quiet_s > first_s:
            count, time, last = self._longest_run(timer, time, math.ceil(min(quiet_s / first_s, left)), quiet_s)
        total_s = count * sum(time)
        self._spent = tuple(map(add, self._spent, (*(count * each for each in time), 0)))
        self.busy_until_s = start_s + total_s
        self._formed_s, self._decoding_s = self.busy_until_s - sum(last), sum(last)
        yield timed_on_the_machine(total_s, "decode")
        self._iterations += count

    def _longest_run(
        self, timer: IterationTimer, first: IterationTime, count: int, quiet_s: float
    ) -> tuple[int, IterationTime, IterationTime]:
        """Return how many iterations to play, up to `count`, with the mean one and the last.

        The last must start within `quiet_s`. Their times must rise in a straight line, which those of a cache that
        outgrows its window do not.
        """
        while count > 1:
            mean, last = (timer(self._decoding_shape(later)) for later in ((count - 1) / 2, count - 1))
            if abs(first.cache + last.cache - 2 * mean.cache) > 1e-4 * sum(mean):
                count //= 2
            elif (over_s := count * sum(mean) - sum(last) - quiet_s) >= 0:
                count -= int(over_s / sum(first)) + 1
            else:
                return count, mean, last
        return 1, first, first

    def _join_batch(self, request: Request, now_s: float) -> None:
        """Its first token reaches the user now, and each iteration from now on makes one more."""
        request.first_token_at_s = now_s
        if request.output == 1:
            self.front_end.finish(request, now_s)
            return
        request.in_decode = self._spent
        self._decoding[request.group] += 1
        self._cached[request.group] += request.prompt + 1 - self._iterations
        heapq.heappush(self._ends, (self._iterations + request.output - 1, request.number, request))

    def _leave_batch(self, request: Request, now_s: float) -> None:
        request.in_decode = tuple(map(sub, self._spent, request.in_decode))
        self._decoding[request.group] -= 1
        self._cached[request.group] -= request.prompt + request.output - self._iterations
        self.front_end.finish(request, now_s)


class PrefillWorker(ServingWorker):
    """It only prefills. Each of its GPUs has a stream that writes its part of the caches to those that will decode."""

    def __init__(self, front_end: FrontEnd, pool: WorkerPool, mesh: Mesh, room: float) -> None:
        super().__init__(front_end, pool, mesh, room)
        self.shipments = 0
        """Those that have yet to land."""
        self._to_send: dict[int, deque[Shipment]] = {gpu: deque() for gpu in mesh.gpus}

    def play(self, me: Me) -> Phases:
        yield from super().play(me)
        yield Write(self.mesh.gpus, flag=SEND, name="wake")  # with nothing to send, the streams end

    @property
    def next_landing_s(self) -> float:
        """No cache from this worker lands before then."""
        if self.shipments:
            return 0.0
        return self._next_ready_s() if self.busy_until_s == math.inf else self.busy_until_s

    def _pass_on(self, me: Me, prefilled: list[tuple[TensorGroup, Request]]) -> Phases:
        shipments: dict[TensorGroup, Shipment] = {}
        for group, request in prefilled:
            shipments.setdefault(group, Shipment(group, me.now_s, len(group.gpus))).requests.append(request)
        for group, shipment in shipments.items():
            for gpu in group.gpus:
                self._to_send[gpu].append(shipment)
        self.shipments += len(shipments)
        if shipments:
            yield Write([gpu for group in shipments for gpu in group.gpus], flag=SEND, name="wake")

    def send_caches(self, me: Me) -> Phases:
        """The program of each GPU's stream. The copy engine moves the bytes, while the next iteration runs."""
        queue, sent = self._to_send[me.gpu], 0
        while True:
            yield Wait(SEND, sent := sent + 1, name="no caches")
            if not queue:
                return
            shipment = queue.popleft()
            for gpu, size in shipment.parts_from(me.gpu, self.front_end).items():
                yield Write(gpu, size, engine="copy", name="cache")
            yield Fence(name="cache")
            shipment.senders -= 1
            if not shipment.senders:
                self.shipments -= 1
                for request in shipment.requests:
                    request.moving_s, request.ready_s = me.now_s - shipment.made_s, me.now_s
                    self.front_end.deliver(request, shipment.source)
                yield from self.front_end.wake_workers()


@dataclass
class Shipment:
    """The caches that one tensor group has finished in one iteration."""

    source: TensorGroup
    made_s: float
    senders: int
    """The GPUs whose writes have yet to land."""
    requests: list[Request] = field(default_factory=list)

    def parts_from(self, gpu: int, front_end: FrontEnd) -> dict[int, float]:
        """Return the bytes for each receiver. A receiver's part of a cache comes from the senders opposite it."""
        senders, sizes = len(self.source.gpus), defaultdict[int, float](float)
        place = self.source.gpus.index(gpu)
        for request in self.requests:
            receivers = request.group.gpus
            size = front_end.cache_bytes[request.group.worker.pool](request.prompt)
            pairs = math.lcm(senders, len(receivers))
            for pair in range(place * pairs // senders, (place + 1) * pairs // senders):
                sizes[receivers[pair * len(receivers) // pairs]] += size * len(receivers) / pairs
        return sizes
