"""For a search: the ways to lay a deployment out on some GPUs, each with a forecast of its metrics."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from operator import attrgetter
from typing import Any

from eidola_lite.errors import InputError
from eidola_lite.profiles import Workload
from eidola_lite.profiles.context import BuildContext
from eidola_lite.topology import Topology
from eidola_lite.workloads.base import Keys, context_asked_for, count_of
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.forecast import DeploymentForecast, WorkerForecast
from eidola_lite.workloads.serving.pools import PREFILL, SIZES
from eidola_lite.workloads.serving.workload import ServingKeys
from eidola_lite.workloads.transformer.keys import tensor_widths

_WIDEST_TENSOR, _WIDEST_WITH_DATA = 16, 4
_PREFILL_SHAPES = 3
"""So many of the prefill workers' shapes that take most prompts for each GPU are tried, and two more."""
_HEADROOMS = (0.9, 1.0, 1.3, 2.0)
"""Prefill workers are tried in the numbers that can take these multiples of the prompts that come."""
_MOST_WORKERS_IN_A_RATIO, _MOST_USERS = 8, 16_384
_STEP = 2 ** (1 / 4)
"""The factor between one number of users that is tried and the next, and so for workers."""
_KNOTS = (1, 64, 4096)
"""For a forecast, the engine times each collective with so many tokens."""


@dataclass(frozen=True)
class ServingLayout:
    keys: dict[str, Any]
    """Those to add to the user's."""
    peak_memory_bytes: float
    forecast: dict[str, float]
    """It is empty if the layout does not fit in memory."""


class ServingLayouts:
    """The keys that the user has set stay fixed. If they set no load, the number of users is part of a layout."""

    def __init__(self, arguments: Keys, topology: Topology, time_of: Callable[[Workload], float]) -> None:
        self._given = {key: value for key, value in arguments.items() if value is not None}
        self._where = context_asked_for(self._given, BuildContext(topology, topology.gpus, seed=0))
        self._serving, self._time_of = ServingKeys(self._given), time_of
        self._requests = self._serving.clients.drawn(self._where)
        self._chooses_load = self._requests.arrivals_s is None and "concurrency" not in self._given
        self._memory: dict[tuple[int, ...], float] = {}
        self._worker = cache(self._new_worker)

    def __iter__(self) -> Iterator[ServingLayout]:
        given, prefillers = self._given, self._prefillers()
        may_share = not any(str(given.get(PREFILL + name, 0)) != "0" for name in SIZES)
        for shape in self._shapes(""):
            if (decoder := self._worker(shape)) is None:
                if shape in self._memory:
                    yield self._layout(dict(zip(SIZES[1:], shape)), {}, shape)
                continue
            for prefiller in [None, *prefillers] if may_share else prefillers:
                yield from self._deployments(decoder, prefiller)

    def _shapes(self, prefix: str) -> list[tuple[int, ...]]:
        """List a worker's `tensor`, `data` and `expert`. Tokens travel only where each GPU has experts of its own."""
        model, gpus = self._serving.model, len(self._where.gpus)
        tensor, data, expert = (count_of(self._given, prefix + name) for name in SIZES[1:])
        sizes = {2**power for power in range(gpus.bit_length())} | {gpus, expert or 1}
        shapes: list[tuple[int, ...]] = []
        for width in [tensor] if tensor else [each for each in tensor_widths(model) if each <= _WIDEST_TENSOR]:
            is_wide = model.has_experts and (tensor or width <= _WIDEST_WITH_DATA)
            groups = sorted({1, *(size // width for size in sizes if is_wide and size % width == 0)})
            for count in [data] if data else groups:
                shares = sorted({width * count, *[1] * (count == 1)}) if model.has_experts else [1]
                shapes += [(width, count, each) for each in ([expert] if expert else shares)]
        return shapes

    def _new_worker(self, shape: tuple[int, ...]) -> WorkerForecast | None:
        """Return None for a shape that the model or the machine does not allow, or that does not fit."""
        with suppress(InputError):
            plan = self._serving.deployment(self._where, dict(zip(SIZES[1:], shape)))
            self._memory[shape] = plan.memory["peak_memory_bytes"]
            if plan.memory["fits"]:
                [(pool, [mesh, *_])], topology = plan.meshes.items(), self._where.topology
                card = topology.accelerator(mesh.gpus[0])
                return WorkerForecast(plan, pool, card, _Roughly(mesh, pool.served_on(card), topology, self._time_of))
        return None

    def _prefillers(self) -> list[WorkerForecast]:
        if str(self._given.get("prefill_workers")) == "0":
            return []
        possible = map(self._worker, self._shapes(PREFILL))
        workers = [each for each in possible if each and each.pool.size < len(self._where.gpus)]
        if not workers:
            return []
        thriftiest = sorted(workers, key=lambda each: -each.prompts_per_s / each.pool.size)[:_PREFILL_SHAPES]
        quickest, smallest = min(workers, key=attrgetter("prefill_s")), min(workers, key=attrgetter("pool.size"))
        return list(dict.fromkeys([*thriftiest, quickest, smallest]))

    def _deployments(self, decoder: WorkerForecast, prefiller: WorkerForecast | None) -> Iterator[ServingLayout]:
        """Try the numbers of workers. With a load of its own choice, only the best ratio of the two kinds counts."""
        room = (len(self._where.gpus) - (prefiller.pool.size if prefiller else 0)) // decoder.pool.size
        if self._chooses_load:
            counts: Iterable[int] = range(1, min(room, _MOST_WORKERS_IN_A_RATIO if prefiller else 1) + 1)
            users_each: Iterable[int | None] = _ladder(1.25 * decoder.most_batch * decoder.pool.data)
        else:
            counts, users_each = sorted({*range(1, min(room, 16) + 1), *_ladder(room)}), [None]
        if fixed := count_of(self._given, "workers"):
            counts = [fixed] * (fixed <= room)
        best: dict[object, ServingLayout] = {}
        for each, workers in product(users_each, counts):
            users = each * workers if each else self._requests.users
            for headroom, deployment in self._with_prefill(DeploymentForecast(decoder, workers, prefiller), users):
                layout = self._forecast(deployment, users)
                rival = best.setdefault(place := (each, headroom) if each else (workers, headroom), layout)
                if layout.forecast["tokens_per_s_per_gpu"] > 1.001 * rival.forecast["tokens_per_s_per_gpu"]:
                    best[place] = layout
        yield from {tuple(layout.keys.values()): layout for layout in best.values()}.values()

    def _with_prefill(self, alone: DeploymentForecast, users: int | None) -> Iterator[tuple[float, DeploymentForecast]]:
        decoder, workers, prefiller = alone.decoder, alone.workers, alone.prefiller
        if self._chooses_load and (users or 0) > _MOST_USERS:
            return
        if not prefiller:
            yield 0, alone
            return
        room = (len(self._where.gpus) - workers * decoder.pool.size) // prefiller.pool.size
        fixed = count_of(self._given, "prefill_workers")
        asked = DeploymentForecast(decoder, workers, prefiller, room).metrics(users, self._requests.rate)
        for headroom in _HEADROOMS:
            count = fixed or min(math.ceil(headroom * asked["requests_per_s"] / prefiller.prompts_per_s), room)
            if count <= room:
                yield headroom, DeploymentForecast(decoder, workers, prefiller, count)

    def _forecast(self, deployment: DeploymentForecast, users: int | None) -> ServingLayout:
        pools = [each.pool for each in (deployment.decoder, deployment.prefiller) if each]
        shapes = [(pool.tensor, pool.data, pool.expert) for pool in pools]
        keys: dict[str, Any] = dict(zip(SIZES, (deployment.workers, *shapes[0])))
        keys["prefill_workers"] = deployment.prefill_workers
        keys |= {PREFILL + name: size for shape in shapes[1:] for name, size in zip(SIZES[1:], shape)}
        keys |= {"concurrency": users} if self._chooses_load else {}
        return self._layout(keys, deployment.metrics(users, self._requests.rate), *shapes)

    def _layout(self, keys: dict[str, Any], forecast: dict[str, float], *shapes: tuple[int, ...]) -> ServingLayout:
        plain = () if self._serving.model.has_experts else ("data", "expert")
        free = {key: size for key, size in keys.items() if key not in self._given and not key.endswith(plain)}
        return ServingLayout(free, max(map(self._memory.__getitem__, shapes)), forecast)


def _ladder(most: float) -> list[int]:
    """List whole numbers from 1 up to `most`, each about a fifth above the last."""
    steps = int(math.log(most, _STEP) + 1e-9) + 1 if most >= 1 else 0
    return sorted({round(_STEP**step) for step in range(steps)} | ({int(most)} if steps else set()))


class _Roughly(WorkerCollectives):
    """Each collective's time on straight lines through three runs of the engine."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for name in ("all_reduce_s", "logits_s", "exchange_s"):
            setattr(self, name, partial(_through_knots, cache(getattr(self, name))))


def _through_knots(time_s: Callable[[int], float], tokens: int) -> float:
    low, high = _KNOTS[:2] if tokens <= _KNOTS[1] else _KNOTS[1:]
    return time_s(low) + (time_s(high) - time_s(low)) * (tokens - low) / (high - low)
