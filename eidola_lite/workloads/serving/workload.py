"""The workload `llm_serving`: its keys, and which program runs on which GPU."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from typing import Unpack

from eidola_lite import units
from eidola_lite.catalog import Accelerator
from eidola_lite.errors import InputError, counted
from eidola_lite.files.disk import PathLike
from eidola_lite.profiles import Compute
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.metrics import AsReported
from eidola_lite.profiles.phases.program import Work
from eidola_lite.profiles.roles import checked_roles
from eidola_lite.profiles.streams import MAIN
from eidola_lite.workloads.base import Builder, Keys, workload
from eidola_lite.workloads.serving.front_end import Deployment
from eidola_lite.workloads.serving.pools import WorkerPool, placed_workers, pools_of
from eidola_lite.workloads.serving.requests import Clients, RequestList
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.keys import ModelKeys, checked, model_of, with_model_keys
from eidola_lite.workloads.transformer.memory import Memory, capacity, fits, memory_metrics
from eidola_lite.workloads.transformer.placing import straddling
from eidola_lite.workloads.transformer.served_shard import check_types
from eidola_lite.workloads.transformer.serving import as_served
from eidola_lite.workloads.transformer.weights import PRECISIONS

_DTYPES = ("dtype", "expert_dtype", "kv_dtype")
_USUAL_MAX_BATCH, _USUAL_CHUNK = 1024, 8192
"""These are vLLM's defaults on a GPU of 80 GB or more."""


@workload
@with_model_keys
def llm_serving(
    model: PathLike | None = None,
    *,
    workers: int = 1,
    tensor: int | None = None,
    data: int = 1,
    expert: int = 1,
    prefill_workers: int = 0,
    prefill_tensor: int | None = None,
    prefill_data: int | None = None,
    prefill_expert: int | None = None,
    prompt: int | None = None,
    output: int | None = None,
    spread: float = 0,
    concurrency: int | None = None,
    rate: float | None = None,
    requests: int | PathLike | None = None,
    max_batch: int = _USUAL_MAX_BATCH,
    chunk: int = _USUAL_CHUNK,
    dtype: str | None = None,
    expert_dtype: str | None = None,
    kv_dtype: str | None = None,
    **keys: Unpack[ModelKeys],
) -> Builder:
    """A language model that serves a stream of requests, with continuous batching and chunked prefill.

    The metrics, such as `first_token_s`, `token_s` and `tokens_per_s_per_gpu`, leave the warm-up out.
    `result.requests` has a row for each request.

    Args:
        model: A name such as `llama3-70b`, or a Hugging Face `config.json`. By default `llama3-8b`.
        workers: The copies of the model. Each has `tensor` x `data` GPUs.
        tensor: The GPUs that split the attention of the same requests. By default 1 if `data` is given, and
            otherwise all that a worker can have, up to 8.
        data: A worker's tensor groups, each of which has its own requests.
        expert: Into how many shares a worker's experts are split. The GPUs of one share split its matrices.
        prefill_workers: Further workers that only prefill, and send the caches on. The others then only decode.
        prefill_tensor: Their `tensor`. By default they are laid out as the others are.
        prefill_data: Their `data`.
        prefill_expert: Their `expert`.
        prompt: The mean number of tokens in a prompt, by default 1,024.
        output: The mean number of tokens in an answer, by default 128.
        spread: Lengths are drawn evenly from 1 - `spread` to 1 + `spread` times their mean.
        concurrency: So many users, each of whom asks again at once. By default 32.
        rate: In place of users who wait, so many Poisson arrivals a second.
        requests: How many to play, by default enough for steady figures; or a CSV of arrival times and lengths.
        max_batch: The most requests in a tensor group's iteration.
        chunk: The most tokens in it. A longer prompt is taken in pieces.
        dtype: The type of the layers' weights and GEMMs: `bf16`, `fp16`, `fp32`, `fp8` or `fp4`. By default each
            part is as the config's quantization has it, or else in 16 bits.
        expert_dtype: The type of the routed experts, where it differs from `dtype`.
        kv_dtype: The type of the KV cache. By default it is `dtype` unless that is `fp4`, or else the config's.

    Example:
        >>> metrics = el.simulate(llm_serving("llama3-8b", tensor=1, concurrency=8), "dgx-h100").metrics
        >>> metrics["token_s"] > 15e9 / 3350e9  # each iteration reads the weights
        True
    """
    return ServingKeys({**locals(), **keys}).build


class ServingKeys:
    """The keys of `llm_serving`, checked as far as they can be without a machine."""

    def __init__(self, keys: Keys) -> None:
        given = checked(keys, ("max_batch", "chunk"), **dict.fromkeys(_DTYPES, tuple(PRECISIONS)))
        self._keys = {**keys, **given}
        self.model, self.clients = as_served(model_of(keys), *map(given.get, _DTYPES)), Clients(keys)
        self._chunk = given.get("chunk", _USUAL_CHUNK)
        self._max_batch = min(given.get("max_batch", _USUAL_MAX_BATCH), self._chunk)

    def deployment(self, where: BuildContext, sizes: Keys | None = None) -> Deployment:
        """Lay the workers out by the keys, or else by `sizes`."""
        card = where.topology.accelerator(where.gpus[0])
        check_types(card, self._keys.get("dtype"), self._keys.get("expert_dtype"))
        pools = pools_of(sizes or self._keys, self.model, self._keys.get("dtype"), len(where.gpus))
        requests = self.clients.drawn(where)
        needs = self._least_memory(pools, card, requests)
        rooms = {pool: _room(memory, card) for pool, memory in needs.items()}
        fullest = max(needs.values(), key=lambda memory: sum(memory.values()))
        memory = {name: value for name, value in memory_metrics(fullest, card).items() if name != "kv_cache_bytes"}
        meshes = placed_workers(pools, where)
        return Deployment(requests, meshes, rooms, self._max_batch, self._chunk, where.stragglers, memory)

    def _least_memory(
        self, pools: list[WorkerPool], card: Accelerator, requests: RequestList
    ) -> dict[WorkerPool, Memory]:
        """Return what a GPU of each pool needs in order to serve the longest request by itself."""
        needs = {}
        for pool in pools:
            served, prefills = pool.served_on(card), pool is pools[-1]
            longest = int((requests.prompts if pool.prefix else requests.prompts + requests.outputs).max())
            needs[pool] = served.memory(served.cache_bytes(longest), self._chunk if prefills else self._max_batch)
        return needs

    def build(self, where: BuildContext) -> ProfileData:
        if where.is_noisy:
            raise InputError("skew and jitter have no meaning for a stream of requests. Use spread, or rate")
        plan, card = self.deployment(where), where.topology.accelerator(where.gpus[0])
        streams: dict[int, dict[str, Work]] = defaultdict(dict)
        doubts = list(self.model.doubts)
        for pool, least in self._least_memory(list(plan.meshes), card, plan.requests).items():
            doubts += _misfit(pool, least, card)
            for mesh in plan.meshes[pool]:
                doubts += straddling(mesh, where.topology)
                # The iterations hold a straggler's delay. Noise wants a phase on each, or it refuses them as idle.
                streams |= {gpu: {MAIN: [Compute(0)]} for gpu in mesh.gpus if gpu in where.stragglers}
                streams[mesh.gpus[0]][MAIN] = plan.work
                for gpu in mesh.gpus if pool.prefix else ():
                    streams[gpu]["caches"] = plan.send_caches
        if not plan.requests.users:
            streams[min(streams)]["arrivals"] = plan.arrive
        return ProfileData(checked_roles(streams), metrics=AsReported(), report=[self._about(plan)], warnings=doubts)

    def _about(self, plan: Deployment) -> str:
        users, rate = self.clients.users, self.clients.rate
        load = counted(users, "user") if users else f"{rate:g} requests a second" if rate else "a file of requests"
        return (
            f"A model of {Shard(self.model).parameters / 1e9:.1f} billion parameters serves {load}, on "
            f"{' and '.join(map(str, plan.meshes))}. Each worker's first GPU plays the iterations for all of its GPUs."
        )


def _room(least: Memory, card: Accelerator) -> float:
    """Return the bytes that are left for caches. A model that does not fit is played as if memory had no limit."""
    most = capacity(card)
    if most is None or not fits(least, card):
        return math.inf
    return most - sum(least.values()) + least["kv_cache_bytes"] + 1  # the spare byte is for rounding


def _misfit(pool: WorkerPool, least: Memory, card: Accelerator) -> list[str]:
    if fits(least, card):
        return []
    needed, most, prefix = sum(least.values()), capacity(card) or 0, pool.prefix
    sizes = f"{prefix}tensor" + (f" or {prefix}data" if pool.model.has_experts else "")
    message = (
        f"The model does not fit in memory, by {units.show_size(needed - most)}: a GPU of the "
        f"{'prefill ' if prefix else ''}workers needs {units.show_size(needed)}, of which "
        f"{units.show_size(least['weights_bytes'])} are weights and {units.show_size(least['kv_cache_bytes'])} the "
        f"cache of the longest request, and the {card.name} has {units.show_size(most)}. Raise {sizes}, or use a "
        "narrower dtype. The figures are those of GPUs whose memory has no limit."
    )
    warnings.warn(message, stacklevel=2)
    return [message]
