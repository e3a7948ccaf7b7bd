"""The front end deals requests out to the workers in turn, and seats each in a tensor group once there is room.

It runs on the hosts, so the workers' programs call it as plain Python. Each run of a deployment has its own.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, cycle, islice, zip_longest
from operator import attrgetter

from eidola_lite.catalog.rates import borrowed_note, step_figures
from eidola_lite.display.names import gpu_names
from eidola_lite.errors import DeadlockError, InputError
from eidola_lite.profiles import Idle
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import PS
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.figures import Served
from eidola_lite.workloads.serving.iterations import BatchShape, IterationTimer
from eidola_lite.workloads.serving.pools import WorkerPool
from eidola_lite.workloads.serving.requests import LEAST_ARRIVALS, LEAST_ROUND, RequestList
from eidola_lite.workloads.serving.workers import PrefillWorker, Request, ServingWorker, TensorGroup
from eidola_lite.workloads.transformer.mesh import Mesh

_TURNOVERS = 6
"""By default Poisson arrivals go on until there were so many times as many as were ever served at once."""
_SHORT_WARM_UP, _LEVEL_QUEUE = 2048, 1.3
"""A warm-up may end after so many requests, if their queue has grown by at most this factor since the first half."""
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
    """A request waits for room in the cache of the worker that will decode it, and then for a prefill worker's.

    In a closed loop it is the users who are dealt out, and each stays with a worker.
    """

    def __init__(self, plan: Deployment, me: Me) -> None:
        self.plan, self._me, self._host = plan, me, me.host
        card = me.host.topology.accelerator(me.gpu)
        self.cache_bytes = {pool: cache(pool.served_on(card).cache_bytes) for pool in plan.meshes}
        figures = step_figures(card)
        self._reading_s, self.admission_iterations = figures["request_us"] * 1e-6, figures["admission_iterations"]
        layouts = [(pool, mesh, plan.rooms[pool]) for pool, meshes in plan.meshes.items() for mesh in meshes]
        self._decoders = [ServingWorker(self, *each) for each in layouts if not each[0].prefix]
        self._prefillers = [PrefillWorker(self, *each) for each in layouts if each[0].prefix]
        self.worker_of = {gpu: worker for worker in (*self._decoders, *self._prefillers) for gpu in worker.mesh.gpus}
        # In this order, requests that find the prefill groups equally full go to different workers.
        in_turn = chain.from_iterable(zip_longest(*(each.groups for each in self._prefillers)))
        self._prefill_groups = list(in_turn)

        self._lengths = zip(plan.requests.prompts.tolist(), plan.requests.outputs.tolist())
        self._requests: list[Request] = []
        self._total = len(plan.requests) - (plan.requests.users or 0) * plan.requests.may_stop_early
        """The run ends once the first so many requests have. Any later ones only keep the load up until then."""
        self._finished = self._at_once = self._most_at_once = 0
        self._warm_up = plan.requests.users or 0
        self._for_decoder = {worker: deque[Request]() for worker in self._decoders}
        self._for_prefillers: deque[Request] = deque()
        self._to_wake: dict[ServingWorker, None] = {}
        self._next_arrival_s = dict.fromkeys(self._decoders, math.inf if plan.requests.users else self.now_s)

        self._link_changes_s = [each.time / PS for each in me.host.topology.network.link_changes] + [math.inf]
        self._timer, self._is_parted = cache(self._new_timer), cache(self._cannot_run)
        self._alike: dict[tuple[object, ...], IterationTimer] = {}
        for user, worker in enumerate(islice(cycle(self._decoders), min(plan.requests.users or 0, self._total))):
            if user and plan.requests.starts_under_way:
                self._resume(worker, user)
            else:
                self._ask(worker)

    @property
    def now_s(self) -> float:
        return self._me.now_s

    @property
    def is_done(self) -> bool:
        return self._finished == self._total

    def arrivals(self, me: Me) -> Phases:
        """The program of the requests that come at their own times."""
        requests, turn = self.plan.requests, len(self._decoders)
        assert requests.arrivals_s is not None
        arrivals_s = [*(me.now_s + requests.arrivals_s).tolist(), *[math.inf] * turn]
        self._next_arrival_s = dict(zip(self._decoders, arrivals_s))
        for number, worker in enumerate(cycle(self._decoders)):
            if number == self._total:
                break
            if arrivals_s[number] > me.now_s:
                yield Idle(arrivals_s[number] - me.now_s, name="until the next request")
            self._next_arrival_s[worker] = arrivals_s[number + turn]
            self._ask(worker)
            if requests.may_stop_early and number + 1 >= max(LEAST_ARRIVALS, _TURNOVERS * self._most_at_once):
                self._total = number + 1
            yield from self.wake_workers()
        self._next_arrival_s = dict.fromkeys(self._decoders, math.inf)

    def wake_workers(self) -> Phases:
        """Wake those that have been given something to do. Any program that has called the front end does this."""
        while self._to_wake:
            yield from self._to_wake.popitem()[0].wake()

    def _ask(self, worker: ServingWorker) -> None:
        now_s = self.now_s
        request = Request(len(self._requests), *next(self._lengths), now_s, now_s + self._reading_s)
        self._requests.append(request)
        self._for_decoder[worker].append(request)
        self._admit(worker)

    def _resume(self, worker: ServingWorker, user: int) -> None:
        """Begin a user in the middle of an earlier answer, which is no part of the run's requests."""
        cached, left = self.plan.requests.under_way(user)
        self._for_decoder[worker].append(Request(-user, cached, left, self.now_s, self.now_s, prefilled=cached))
        self._admit(worker)

    def _admit(self, worker: ServingWorker) -> None:
        """A request is promised room for its whole answer, so that none ever has to give its cache up."""
        # With prefill workers a group holds more than its batch, so that the next requests are on their way.
        queue, places = self._for_decoder[worker], self.plan.max_batch * (2 if self._prefillers else 1)
        while queue and (group := self._seat(worker.groups, queue[0].prompt + queue[0].output, places)):
            request = queue.popleft()
            request.group, self._at_once = group, self._at_once + 1
            self._most_at_once = max(self._most_at_once, self._at_once)
            if self._prefillers and not request.prefilled:
                worker.coming += 1
                self._for_prefillers.append(request)
            else:
                self._give(group, request)
        self._admit_to_prefill()

    def _admit_to_prefill(self) -> None:
        queue = self._for_prefillers
        while queue and (group := self._seat(self._prefill_groups, queue[0].prompt)):
            self._give(group, queue.popleft())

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

    def _give(self, group: TensorGroup, request: Request) -> None:
        group.worker.give(group, request)
        self._to_wake[group.worker] = None

    def deliver(self, request: Request, source: TensorGroup) -> None:
        """Note that a request's cache has landed where it will be decoded."""
        self._free(source, request.prompt)
        request.group.worker.coming -= 1
        self._give(request.group, request)
        self._admit_to_prefill()

    def finish(self, request: Request, now_s: float) -> None:
        """Note that an answer is complete. In a closed loop its user asks again at once."""
        request.end_s, self._at_once = now_s, self._at_once - 1
        counts = 0 <= request.number < self._total
        self._finished += counts
        self._free(request.group, request.prompt + request.output)
        if self.plan.requests.users and len(self._requests) < len(self.plan.requests):
            self._ask(request.group.worker)
            if len(self._requests) == _SHORT_WARM_UP < self._warm_up and self.plan.requests.may_stop_early:
                self._cut_warm_up_short()
        else:
            self._admit(request.group.worker)
        if counts and self.is_done:
            self._to_wake = dict.fromkeys(self.worker_of.values())
            self._sum_up()

    def _cut_warm_up_short(self) -> None:
        """Many users began evenly far along, so they are steady already, unless a queue is building up."""
        half = self._requests[: _SHORT_WARM_UP // 2]
        then = sum(not 0 < each.first_token_at_s <= half[-1].arrival_s for each in half)
        if sum(not each.first_token_at_s for each in self._requests) <= _LEVEL_QUEUE * then:
            self._total, self._warm_up = self._total - self._warm_up + _SHORT_WARM_UP, _SHORT_WARM_UP

    def quiet_until_s(self, worker: ServingWorker) -> float:
        """Return a time before which nothing from outside reaches a decoding worker, and no link changes."""
        landings_s = [each.next_landing_s for each in self._prefillers] if worker.coming else []
        return min(self._next_arrival_s[worker], self._link_changes_s[self._epoch], *landings_s)

    @property
    def _epoch(self) -> int:
        """How many changes the links have been through."""
        return bisect_right(self._link_changes_s, self.now_s)

    def cut_off_s(self, worker: ServingWorker) -> float:
        """Return the time until the links next change, if cuts have parted a worker's GPUs. Otherwise it is 0."""
        if not (epoch := self._epoch) or not self._is_parted(worker, epoch):
            return 0.0
        if self._link_changes_s[epoch] == math.inf:
            raise InputError(f"cut links part the worker on GPUs {gpu_names(sorted(worker.mesh.gpus))} for good")
        return self._link_changes_s[epoch] - self.now_s

    def _cannot_run(self, worker: ServingWorker, epoch: int) -> bool:
        try:
            self._timer(worker, epoch)(BatchShape(1, 1, 1, 1, 1))
        except DeadlockError:
            return True
        return False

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
        asked, count = self.plan.requests, self._total
        if asked.users:
            cool_down = 0 if asked.may_stop_early else asked.users
            steady = slice(self._warm_up, count - cool_down) if asked.starts_under_way else None
        else:
            steady = None if asked.is_trace else _steady_arrivals(count, self._most_at_once)
        served = Served(self._requests[:count], asked, steady, len(self._decoders), self._reading_s)
        host = self._host
        if not host.requests:  # of several deployments in one run, the first to end reports
            host.requests, host.metrics = served.table, served.figures(len(self.worker_of)) | self.plan.memory
            host.warnings += served.warnings()


def _steady_arrivals(count: int, most_at_once: int) -> slice | None:
    """The first arrivals find an empty system, and the last ones an emptying one. Return the others, if enough."""
    first, end = max(2 * most_at_once, count // 10), count - most_at_once
    return slice(first, end) if end - first >= LEAST_ROUND * most_at_once else None
