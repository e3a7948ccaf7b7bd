"""Where each GPU stands in a job, and which GPUs it works with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from eidola_lite.profiles.phases.base import Peers
from eidola_lite.profiles.roles import Role, alike

AXES = ("tensor", "context", "expert", "pipeline", "data")
"""The kinds of parallelism."""

RAIL, NODE = "experts on a rail", "experts in a node"
"""The two groups into which an expert group falls: its members at one place in their nodes, and those in one node."""


def peer_in(stage: int) -> str:
    """The name of the group that has only the GPU at the same place in this stage."""
    return f"peer in stage {stage}"


def pair_with(stage: int) -> str:
    """The name of the group of a GPU and that peer."""
    return f"pair with stage {stage}"


@dataclass(frozen=True)
class Mesh:
    """A GPU's rank is its position in `gpus`. Ranks run through tensor, context, data and pipeline, as in Megatron-LM.

    The `context` x `data` GPUs that hold the same weights are *replicas*. For the experts, a stage's GPUs are
    numbered anew: each run of `expert_tensor` splits the same experts, and `expert` such runs share them all out.
    """

    gpus: Sequence[int]
    tensor: int = 1
    context: int = 1
    data: int = 1
    pipeline: int = 1
    expert: int = 1
    expert_split: int | None = None
    """The `expert_tensor` that was asked for, if any."""
    shard_group: int | None = None
    experts_in_a_node: int = 1
    """The members of an expert group that share a node."""

    @property
    def replicas(self) -> int:
        return self.context * self.data

    @property
    def expert_tensor(self) -> int:
        """The GPUs that split one expert. By default the tensor group does, if there are replicas enough."""
        return self.expert_split or (1 if self.replicas % self.expert else self.tensor)

    @property
    def shards(self) -> int:
        """The replicas that share out whatever is sharded."""
        return self.shard_group or self.replicas

    @property
    def expert_shards(self) -> int:
        """The same for experts: those of their replicas that lie among `shards` replicas of the rest."""
        return math.gcd(self.expert_replicas, max(self.tensor * self.shards // (self.expert_tensor * self.expert), 1))

    @property
    def expert_replicas(self) -> int:
        """The GPUs that hold the same part of the same experts."""
        return self.tensor * self.replicas // (self.expert_tensor * self.expert)

    @property
    def block(self) -> int:
        """So many GPUs in a row wait for each other in every layer."""
        return math.lcm(self.tensor * self.context, self.expert * self.expert_tensor)

    def expert_rank(self, rank: int) -> int:
        return rank // self.expert_tensor % self.expert

    def first_rank(self, stage: int) -> int:
        """The rank of a stage's first GPU."""
        return stage * self.replicas * self.tensor

    def gpus_of(self, stage: int) -> Peers:
        return tuple(self.gpus[self.first_rank(stage) : self.first_rank(stage + 1)])

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        """The stride and the size of each group within a stage, by its name."""
        split, all_experts = self.expert_tensor, self.expert_tensor * self.expert
        return {
            "tensor": (1, self.tensor),
            "context": (self.tensor, self.context),
            "shards": (self.tensor, self.shards),
            "same shard": (self.tensor * self.shards, self.replicas // self.shards),
            "expert tensor": (1, split),
            "expert": (split, self.expert),
            NODE: (split, self.experts_in_a_node),
            RAIL: (split * self.experts_in_a_node, self.expert // self.experts_in_a_node),
            "expert shards": (all_experts, self.expert_shards),
            "same expert shard": (all_experts * self.expert_shards, self.expert_replicas // self.expert_shards),
        }

    def group(self, name: str, rank: int) -> Peers:
        """The GPUs of one of the `spans`, of a `peer_in` or of a `pair_with`, for the GPU at `rank`."""
        return tuple(self.gpus[each] for each in self._ranks(name, rank))

    def _ranks(self, name: str, rank: int) -> range:
        if name in self.spans:
            stride, size = self.spans[name]
            first = rank - rank // stride % size * stride
            return range(first, first + stride * size, stride)
        stage = int(name.rpartition(" ")[2])
        peer = self.first_rank(stage) + rank % self.first_rank(1)
        if name == peer_in(stage):
            return range(peer, peer + 1)
        return range(min(rank, peer), max(rank, peer) + 1, abs(rank - peer))

    def roles(self, ranks: Sequence[int], work_at: Callable[[int], Any], groups: Sequence[str]) -> list[Role]:
        """Roles for the GPUs at `ranks`, whose work differs only in who is in these `groups`."""
        as_gpus = cache(lambda span: tuple(self.gpus[each] for each in span))
        relations = [[as_gpus(self._ranks(name, rank)) for rank in ranks] for name in groups]
        rank_of = {self.gpus[rank]: rank for rank in ranks}
        return alike(list(rank_of), lambda gpu: work_at(rank_of[gpu]), relations)
