"""What a worker's GPUs send each other in one layer, each as a piece of work for the engine to time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from eidola_lite.profiles import Collective, Phase, Profile, Workload
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.roles import alike
from eidola_lite.topology import Topology
from eidola_lite.workloads.kernels.allreduce import (
    LARGEST_FLAG_ALLREDUCE,
    flag_allreduce_phases,
    flag_allreduce_relations,
)
from eidola_lite.workloads.kernels.experts import moe_exchange
from eidola_lite.workloads.kernels.ranks import nodes_of
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.models import Layer
from eidola_lite.workloads.transformer.served_shard import ServedShard
from eidola_lite.workloads.transformer.weights import number_bytes

_MOST_LOW_LATENCY_TOKENS = 256
"""With more on each GPU, an engine may change to the exchange that is built for throughput. Assumed."""


class WorkerCollectives:
    """Each method gives the seconds of one call, from a run of the engine on the worker's own GPUs and links."""

    def __init__(self, mesh: Mesh, served: ServedShard, topology: Topology, time_of: Callable[[Workload], float]):
        self._mesh, self._served, self._time_of = mesh, served, time_of
        self._groups = [mesh.group("tensor", rank) for rank in range(len(mesh.gpus))]
        self._has_own_all_reduce = all(len(nodes_of(topology, group)) == 1 for group in set(self._groups))
        self._with_experts = next((layer for layer in served.model.kinds if layer.experts), Layer())
        self.dispatches = mesh.data > 1 and mesh.expert == len(mesh.gpus)
        """Whether each token is sent to its own experts. Where GPUs split an expert, they gather all tokens instead."""

    def all_reduce_s(self, tokens: int) -> float:
        """Within a node, engines use a flag-based kernel of their own for all but the largest."""
        mesh, size = self._mesh, self._served.hidden_bytes(tokens)
        if mesh.tensor == 1:
            return 0.0
        if not self._has_own_all_reduce or size > LARGEST_FLAG_ALLREDUCE:
            return self._in_tensor_groups_s("all_reduce", size)
        places = {gpu: (self._groups[rank], rank % mesh.tensor) for rank, gpu in enumerate(mesh.gpus)}
        peers = zip(*(flag_allreduce_relations(*place) for place in places.values()))
        roles = alike(mesh.gpus, lambda gpu: flag_allreduce_phases(*places[gpu], size, "summed"), list(peers))
        return self._time_of(Profile(ProfileData(roles)))

    def logits_s(self, sequences: int) -> float:
        """Each GPU of a tensor group has worked out a part of the vocabulary."""
        if self._mesh.tensor == 1 or not self._served.model.vocabulary:
            return 0.0
        return self._in_tensor_groups_s("all_gather", self._served.logit_bytes(sequences))

    def exchange_s(self, tokens: int) -> float:
        """Return the time to the experts and back, if each tensor group has so many tokens."""
        mesh, served = self._mesh, self._served
        if mesh.data == 1:
            return 0.0
        if not self.dispatches:
            size = mesh.data * tokens * served.shard.of(self._with_experts).expert_hidden * served.item
            calls: list[Phase] = [Collective(kind, size, mesh.gpus) for kind in ("all_gather", "reduce_scatter")]
            return self._time_of(Profile(dict.fromkeys(mesh.gpus, calls)))
        own = math.ceil(tokens / mesh.tensor)
        modes = ["low_latency", "throughput"] if own > _MOST_LOW_LATENCY_TOKENS else ["low_latency"]
        return min(self._dispatch_and_combine_s(mode, own) for mode in modes)

    def _dispatch_and_combine_s(self, mode: str, tokens: int) -> float:
        served, layer = self._served, self._with_experts
        sizes: dict[str, Any] = {"hidden": served.shard.of(layer).expert_hidden, "experts": served.model.experts}
        sizes["experts_per_token"] = served.model.experts_per_token

        def step_s(step: str) -> float:
            return self._time_of(moe_exchange(step, mode, tokens, group=self._mesh.gpus, **sizes))

        # Experts that multiply in 16 bits get their tokens in 16 bits, as their answers come back.
        is_narrow = number_bytes(served.arithmetic(layer.precisions.experts)) < 2
        return step_s("dispatch") + step_s("combine") if is_narrow else 2 * step_s("combine")

    def _in_tensor_groups_s(self, kind: str, size: float) -> float:
        calls = {group: [Collective(kind, size, group)] for group in set(self._groups)}
        return self._time_of(Profile({gpu: calls[group] for gpu, group in zip(self._mesh.gpus, self._groups)}))
