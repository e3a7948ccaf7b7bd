"""A pool is some workers of one layout. A deployment has one that decodes, and may have one that only prefills."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from eidola_lite.catalog import Accelerator
from eidola_lite.errors import InputError, counted, located
from eidola_lite.profiles.context import BuildContext
from eidola_lite.workloads.base import Keys, count_of
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.keys import check_tensor, divisors, experts_layout, nearest, widest_tensor
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.models import Model
from eidola_lite.workloads.transformer.placing import scheduled
from eidola_lite.workloads.transformer.served_shard import ServedShard

SIZES = ("workers", "tensor", "data", "expert")
PREFILL = "prefill_"
"""What stands before the name of a size for the workers that only prefill."""


@dataclass(frozen=True)
class WorkerPool:
    """Each worker has `data` tensor groups of `tensor` GPUs, and its experts lie in `expert` shares over them all."""

    model: Model
    dtype: str | None
    workers: int
    tensor: int
    data: int
    expert: int
    prefix: str = ""
    """It is `PREFILL` if the workers only prefill."""

    @property
    def size(self) -> int:
        """The GPUs of one worker."""
        return self.tensor * self.data

    @property
    def gpu_count(self) -> int:
        return self.workers * self.size

    def served_on(self, card: Accelerator) -> ServedShard:
        return ServedShard(Shard(self.model, self.tensor, self.expert, self.size // self.expert), card, self.dtype)

    def __str__(self) -> str:
        shares = f", with the experts in {self.expert} shares" if self.expert > 1 else ""
        kind = "prefill worker" if self.prefix else "worker"
        return f"{counted(self.workers, kind)} of tensor {self.tensor} x data {self.data}{shares}"


def pools_of(keys: Keys, model: Model, dtype: str | None, gpus: int) -> list[WorkerPool]:
    """Return the pool that decodes, and then the one that prefills, if any. Prefill workers are alike by default."""
    workers, tensor, data = (count_of(keys, name) for name in SIZES[:3])
    prefill_workers = count_of(keys, "prefill_workers") if keys.get("prefill_workers") not in (0, "0") else None
    room = gpus // ((workers or 1) + (prefill_workers or 0))
    tensor = tensor or (1 if (data or 1) > 1 else widest_tensor(model, room))
    pools = [_checked(WorkerPool(model, dtype, workers or 1, tensor, data or 1, count_of(keys, "expert") or 1))]
    given = {name: size for name in SIZES[1:] if (size := count_of(keys, PREFILL + name))}
    if prefill_workers:
        first = pools[0]
        tensor, data = given.get("tensor", first.tensor), given.get("data", first.data)
        usual = tensor * data if 1 < first.expert == first.size else math.gcd(first.expert, tensor * data)
        sizes = prefill_workers, tensor, data, given.get("expert", usual)
        with located("the prefill workers"):
            pools.append(_checked(WorkerPool(model, dtype, *sizes, PREFILL)))
    elif given:
        raise InputError(f"{PREFILL}{next(iter(given))} has no effect without prefill_workers. Give that too")
    if (needed := sum(pool.gpu_count for pool in pools)) > gpus:
        raise InputError(
            f"{' and '.join(map(str, pools))}: that is {needed:,} GPUs, and there are {gpus:,}. "
            "Lower some of these, or use a larger machine"
        )
    return pools


def _checked(pool: WorkerPool) -> WorkerPool:
    check_tensor(pool.model, pool.tensor)
    experts_layout({"expert": pool.expert}, pool.model)
    if pool.size % pool.expert:
        raise InputError(
            f"expert ({pool.expert}) must divide a worker's GPUs, which are tensor {pool.tensor} x data {pool.data}. "
            f"Use {pool.prefix}expert={nearest(pool.expert, divisors(pool.size))}, or raise {pool.prefix}data"
        )
    return pool


def placed_workers(pools: list[WorkerPool], where: BuildContext) -> dict[WorkerPool, list[Mesh]]:
    """Give each worker its GPUs, inside one scale-up domain if there is room. The largest workers choose first."""
    meshes: dict[WorkerPool, list[Mesh]] = {pool: [] for pool in pools}
    for pool in sorted(pools, key=lambda pool: -pool.size):
        for _ in range(pool.workers):
            gpus = scheduled(where, pool.size, pool.size, pool.tensor)
            meshes[pool] += _in_step(pool, gpus)
            left = ([gpu for gpu in each if gpu not in gpus] for each in (where.gpus, where.free))
            where = replace(where, gpus=tuple(next(left)), free=tuple(next(left)))
    return meshes


def _in_step(pool: WorkerPool, gpus: tuple[int, ...]) -> Iterator[Mesh]:
    """Only shared experts make tensor groups take their iterations together. Otherwise each is a worker by itself."""
    if pool.model.has_experts:
        yield Mesh(gpus, pool.tensor, data=pool.data, expert=pool.expert, expert_split=pool.size // pool.expert)
    else:
        yield from (Mesh(gpus[first : first + pool.tensor], pool.tensor) for first in range(0, len(gpus), pool.tensor))
