"""The front end takes in requests, and gives each to the tensor group that has fewest, once there is room for it.

It runs on the hosts, so the workers' programs call it as plain Python. Each run of a deployment has its own.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from operator import attrgetter

from eidola_lite.catalog.rates import borrowed_note, step_figures
from eidola_lite.profiles import Idle
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import PS
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.figures import Served
from eidola_lite.workloads.serving.iterations import BatchShape, IterationTimer
from eidola_lite.workloads.serving.pools import WorkerPool
from eidola_lite.workloads.serving.requests import LEAST_ARRIVALS, RequestList
from eidola_lite.workloads.serving.workers import PrefillWorker, Request, ServingWorker, TensorGroup
from eidola_lite.workloads.transformer.mesh import Mesh

_TURNOVERS = 6
"""By default Poisson arrivals go on until there were so many times as many as were ever served at once."""
_PROBE_TOKENS = 256
"""Workers share their times if their collectives take equally long with so many tokens."""


@dataclass(frozen=True, eq=False)
class Deployment:
    """All that is known before a run. Its methods are the programs of the streams."""

    requests: RequestList
    meshes: dict[WorkerPool, list[Mesh]]
    """The GPUs of each pool's workers. The pool that decodes comes first."""
    rooms: dict[WorkerPool, float]
    """The bytes that each GPU has for caches."""
    max_batch: int
    chunk: int
    stragglers: Mapping[int, float]
    memory: dict[str, float | bool]

    def work(self, me: Me) -> Phases:
        yield from self._front_end(me, "work").worker_of[me.gpu].play(me)

    def send_caches(self, me: Me) -> Phases:
        worker = self._front_end(me, "send").worker_of[me.gpu]
        assert isinstance(worker, PrefillWorker)
        yield from worker.send_caches(me)

    def arrive(self, me: Me) -> Phases:
        yield from self._front_end(me, "arrive").arrivals(me)

    def _front_end(self, me: Me, program: str) -> FrontEnd:
        """Return that of this run. If the workload is repeated, each time has its own."""
        front_ends, starts = me.host.state.setdefault(self, ([], {}))
        turn = starts[me.gpu, program] = starts.get((me.gpu, program), -1) + 1
        if turn == len(front_ends):
            front_ends.append(FrontEnd(self, me))
        return front_ends[turn]


class FrontEnd:
    """A request waits in one queue for room in a decoding group's cache, and then in another for a prefill group's."""

    def __init__(self, plan: Deployment, me: Me) -> None:
        self.plan, self._me, self._host = plan, me, me.host
        card = me.host.topology.accelerator(me.gpu)
        self.cache_bytes = {pool: cache(pool.served_on(card).cache_bytes) for pool in plan.meshes}
        self._reading_s = step_figures(card)["request_us"] * 1e-6
        layouts = [(pool, mesh, plan.rooms[pool]) for pool, meshes in plan.meshes.items() for mesh in meshes]
        self._decoders = [ServingWorker(self, *each) for each in layouts if not each[0].prefix]
        self._prefillers = [PrefillWorker(self, *each) for each in layouts if each[0].prefix]
        self.worker_of = {gpu: worker for worker in (*self._decoders, *self._prefillers) for gpu in worker.mesh.gpus}
        self._decode_groups, self._prefill_groups = map(_in_turn, (self._decoders, self._prefillers))
        self._lengths = zip(plan.requests.prompts.tolist(), plan.requests.outputs.tolist())
        self._requests: list[Request] = []
        self._for_decoders: deque[Request] = deque()
        self._for_prefillers: deque[Request] = deque()
        self._to_wake: dict[ServingWorker, None] = {}
        self._may_route = False
        """Whether a request has come, or room has been freed, since the queues were last looked at."""
        self._total, self._first_tokens, self._finished, self._most_at_once = len(plan.requests), 0, 0, 0
        self._next_arrival_s = math.inf if plan.requests.users else self.now_s
        self._link_changes_s = [each.time / PS for each in me.host.topology.network.link_changes] + [math.inf]
        self._timer = cache(self._new_timer)
        self._alike: dict[tuple[object, ...], IterationTimer] = {}
        self._shortest_answer_s = cache(self._least_answer_s)
        for _ in range(min(plan.requests.users or 0, self._total)):
            self._ask()
        self._route()

    @property
    def now_s(self) -> float:
        return self._me.now_s

    @property
    def is_done(self) -> bool:
        return self._finished == self._total

    def arrivals(self, me: Me) -> Phases:
        """The program of the requests that come at their own times."""
        requests, start_s = self.plan.requests, me.now_s
        assert requests.arrivals_s is not None
        for arrival_s in requests.arrivals_s.tolist():
            self._next_arrival_s = start_s + arrival_s
            if self._next_arrival_s > me.now_s:
                yield Idle(self._next_arrival_s - me.now_s, name="until the next request")
            self._ask()
            if requests.may_stop_early and len(self._requests) >= self._enough():
                self._total = len(self._requests)
            yield from self.hand_out(me)
            if len(self._requests) == self._total:
                break
        self._next_arrival_s = math.inf

    def _enough(self) -> int:
        return max(LEAST_ARRIVALS, _TURNOVERS * self._most_at_once)

    def _ask(self) -> None:
        now_s = self.now_s
        request = Request(len(self._requests), *next(self._lengths), now_s, now_s + self._reading_s)
        self._requests.append(request)
        self._for_decoders.append(request)
        self._may_route = True

    def hand_out(self, me: Me) -> Phases:
        """Route the requests that can be, and wake the workers that have got something to do."""
        self._route()
        while self._to_wake:
            yield from self._to_wake.popitem()[0].wake()

    def _route(self) -> None:
        """A request is promised room for its whole answer, so that none ever has to give its cache up."""
        if not self._may_route:
            return
        self._may_route = False
        # With prefill workers, a decoding group holds more than its batch, so that the next requests are on their way.
        places = self.plan.max_batch * (2 if self._prefillers else 1)
        while self._for_decoders:
            request = self._for_decoders[0]
            if not (group := self._seat(self._decode_groups, request.prompt + request.output, places)):
                break
            request.group = group
            if self._prefillers:
                group.worker.coming += 1
                self._for_prefillers.append(request)
            else:
                self._give(group, request)
            self._for_decoders.popleft()
        while self._for_prefillers and (group := self._seat(self._prefill_groups, self._for_prefillers[0].prompt)):
            self._give(group, self._for_prefillers.popleft())
        in_service = len(self._requests) - self._finished - len(self._for_decoders)
        self._most_at_once = max(self._most_at_once, in_service)

    def _seat(self, groups: list[TensorGroup], tokens: int, places: float = math.inf) -> TensorGroup | None:
        """Reserve a cache of so many tokens in the group that holds fewest requests, of those with room."""
        size = self.cache_bytes[groups[0].worker.pool](tokens)
        group = min([each for each in groups if each.room >= size], key=attrgetter("held"), default=None)
        if group is None or group.held >= places:
            return None
        group.room, group.held = group.room - size, group.held + 1
        return group

    def _free(self, group: TensorGroup, tokens: int) -> None:
        group.room, group.held = group.room + self.cache_bytes[group.worker.pool](tokens), group.held - 1
        self._may_route = True

    def _give(self, group: TensorGroup, request: Request) -> None:
        group.worker.give(group, request)
        self._to_wake[group.worker] = None

    def deliver(self, request: Request, source: TensorGroup) -> None:
        """Note that a request's cache has landed where it will be decoded."""
        self._free(source, request.prompt)
        request.group.worker.coming -= 1
        self._give(request.group, request)

    def note_first_token(self) -> None:
        self._first_tokens += 1

    def finish(self, request: Request, now_s: float) -> None:
        """Note that an answer is complete. In a closed loop its user asks again at once."""
        request.end_s, self._finished = now_s, self._finished + 1
        self._free(request.group, request.prompt + request.output)
        if self.plan.requests.users and len(self._requests) < self._total:
            self._ask()
        if self.is_done:
            self._to_wake = dict.fromkeys(self.worker_of.values())
            self._sum_up()

    def quiet_until_s(self, worker: ServingWorker) -> float:
        """Return a time before which a decoding worker gets no request, and no link changes."""
        now_s = self.now_s
        times_s = [self._next_arrival_s, self._link_changes_s[self._epoch]]
        if worker.coming:
            times_s += [each.next_landing_s for each in self._prefillers]
        if len(self._decoders) > 1:  # an answer that ends elsewhere brings the next request, or makes room for one
            times_s += [other.next_end_s for other in self._decoders if other is not worker]
            if self._first_tokens < len(self._requests):
                times_s.append(now_s + self._shortest_answer_s(self._epoch))
        return min(times_s)

    def _least_answer_s(self, epoch: int) -> float:
        alone_s = min(sum(self._timer(worker, epoch)(BatchShape(1, 1, 1, 1, 1))) for worker in self._decoders)
        return (int(self.plan.requests.outputs.min()) - 1) * alone_s

    @property
    def _epoch(self) -> int:
        """How many changes the links have been through."""
        return bisect_right(self._link_changes_s, self.now_s)

    def timer_of(self, worker: ServingWorker) -> IterationTimer:
        return self._timer(worker, self._epoch)

    def _new_timer(self, worker: ServingWorker, epoch: int) -> IterationTimer:
        host, pool, gpus = self._host, worker.pool, worker.mesh.gpus
        served = pool.served_on(host.topology.accelerator(gpus[0]))
        collectives = WorkerCollectives(worker.mesh, served, host.topology, host.time_of)
        slowness = max(self.plan.stragglers.get(gpu, 1.0) for gpu in gpus)
        likeness: tuple[object, ...] = pool, epoch, id(served.card), slowness
        if len(self.plan.meshes[pool]) > 1:
            likeness += collectives.all_reduce_s(_PROBE_TOKENS), collectives.exchange_s(_PROBE_TOKENS)
        if likeness not in self._alike:
            timer = self._alike[likeness] = IterationTimer(served, collectives, slowness)
            note = borrowed_note(served.card, dict.fromkeys((each.kind, each.dtype) for each in timer.kernels))
            host.warnings += [note] if note and note not in host.warnings else []
        return self._alike[likeness]

    def _sum_up(self) -> None:
        served = Served(self._requests, self.plan.requests, self._most_at_once, self._reading_s)
        host = self._host
        if not host.requests:  # of several deployments in one run, the first to end reports
            host.requests, host.metrics = served.table, served.figures(len(self.worker_of)) | self.plan.memory
            host.warnings += served.warnings()


def _in_turn(workers: Sequence[ServingWorker]) -> list[TensorGroup]:
    """List the tensor groups so that requests which find them equally full go to different workers."""
    return [group for group in chain.from_iterable(zip_longest(*(each.groups for each in workers))) if group]
