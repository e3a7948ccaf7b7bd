"""A language model that answers a batch of prompts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Unpack

from eidola_lite.errors import counted
from eidola_lite.files.disk import PathLike
from eidola_lite.profiles import Phase
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.periods import PeriodicRoles
from eidola_lite.profiles.roles import Role, alike
from eidola_lite.topology import Topology
from eidola_lite.workloads.base import Builder, workload
from eidola_lite.workloads.kernels.allreduce import (
    LARGEST_FLAG_ALLREDUCE,
    flag_allreduce_phases,
    flag_allreduce_relations,
)
from eidola_lite.workloads.kernels.ranks import nodes_of
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.keys import ModelKeys, with_model_keys
from eidola_lite.workloads.transformer.memory import memory_metrics, memory_warnings
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.metrics import SAMPLING, ServingMetrics
from eidola_lite.workloads.transformer.operations import CollectiveOp, ComputeOp, Gaps
from eidola_lite.workloads.transformer.placing import placed, straddling
from eidola_lite.workloads.transformer.program import StageWork
from eidola_lite.workloads.transformer.serving import Serving, request_of

_MEASURED_ACCELERATORS = ("A100", "H100", "H200", "B200", "B300", "GB200", "GB300", "MI300X", "MI355X")
_ADVICE = {
    "weights_bytes": "the weights: raise tensor or expert, or use dtype=fp8 or fp4",
    "kv_cache_bytes": "the KV cache: lower batch, prompt or output, raise tensor, or use kv_dtype=fp8",
}


@workload
@with_model_keys
def llm_inference(
    model: PathLike | None = None,
    *,
    tensor: int | None = None,
    expert: int = 1,
    batch: int = 1,
    prompt: int = 1024,
    output: int = 128,
    dtype: str | None = None,
    expert_dtype: str | None = None,
    kv_dtype: str | None = None,
    all_reduce: str = "flags",
    expert_skew: float = 0,
    efficiency: str = "measured",
    **keys: Unpack[ModelKeys],
) -> Builder:
    """The prefill of a batch of prompts, and the decoding of their answers token by token.

    The makespan is the whole answer's. The prefill and two later tokens are played, and the other tokens are counted.

    Args:
        model: A name such as `llama3-70b`, or a Hugging Face `config.json`. By default `llama3-8b`, or a
            GPT-style model if `hidden` is given.
        tensor: The GPUs that split each layer's matrices. By default all there are, up to 8.
        expert: Into how many shares the experts are split. With `tensor` x `expert` GPUs, each share has a
            tensor group with its own sequences, and tokens travel. With fewer, one tensor group holds all shares.
        batch: The sequences, over all GPUs.
        prompt: The tokens in each prompt.
        output: The tokens in each answer.
        dtype: The type of the layers' weights and GEMMs: `bf16`, `fp16`, `fp32`, `fp8` or `fp4`. By default each
            part is as the config's quantization has it, or else in 16 bits.
        expert_dtype: The type of the routed experts, where it differs from `dtype`.
        kv_dtype: The type of the KV cache. By default it is `dtype` unless that is `fp4`, or else the config's.
        all_reduce: `flags` for the engines' own kernels, which serve up to 8 MiB within a node, or `library`.
        expert_skew: The first share of the experts gets this much more than the mean: 0.5 is half as much again.
        efficiency: `measured` rates, or `peak` for the ideal.

    Example:
        >>> result = el.simulate(llm_inference("llama3-8b", tensor=1, prompt=128), "dgx-h100")
        >>> round(result.metrics["weights_bytes"] / 1e9), result.metrics["token_s"] > 15e9 / 3350e9
        (16, True)
    """
    request = request_of({**locals(), **keys})

    def build(where: BuildContext) -> ProfileData:
        job = Serving(request, where.gpus, where.topology.accelerator(where.gpus[0]))
        job.mesh = placed(job.mesh, where)
        memory = memory_metrics(job.memory, job.card)
        metrics = ServingMetrics(request.batch, request.output, len(job.mesh.gpus), memory)
        doubts = [*memory_warnings(job.memory, job.card, _ADVICE), *job.model.doubts, *_cautions(job, where.topology)]
        by_flags = uses_flags(job, where.topology)
        roles: Sequence[Role] = [role for load in dict.fromkeys(job.loads) for role in _roles(job, load, by_flags)]
        if max(request.played_counts, default=1) > 1:
            roles = PeriodicRoles(ProfileData(roles), SAMPLING, (1, *request.played_counts))
        return ProfileData(roles, metrics=metrics, report=[_about(job)], warnings=doubts)

    return build


def uses_flags(job: Serving, topology: Topology) -> bool:
    """The engines' own kernels reach only the GPUs of one node."""
    groups = (job.mesh.group("tensor", first) for first in range(0, len(job.mesh.gpus), job.mesh.tensor))
    return job.request.all_reduce == "flags" and all(len(nodes_of(topology, group)) == 1 for group in groups)


def is_by_flags(exchange: CollectiveOp) -> bool:
    """Whether an engine that has its own all-reduce would use it for this."""
    return exchange.kind == "all_reduce" and exchange.bytes <= LARGEST_FLAG_ALLREDUCE


def _about(job: Serving) -> str:
    request, mesh = job.request, job.mesh
    about = (
        f"A synthetic answer of a model of {Shard(job.model).parameters / 1e9:.1f} billion parameters to "
        f"{counted(request.batch, 'prompt')}, on {counted(len(mesh.gpus), 'GPU')}: tensor {mesh.tensor}"
    )
    if request.expert == 1:
        return f"{about}."
    return about + (f" x expert {mesh.expert}." if mesh.expert > 1 else f", in {request.expert} shares of the experts.")


def _cautions(job: Serving, topology: Topology) -> Iterator[str]:
    request = job.request
    yield from straddling(job.mesh, topology)
    if request.all_reduce == "flags" and not uses_flags(job, topology):
        yield "A tensor group spans nodes, so its all-reduces are the library's and not the flag-based kernels."
    if not request.at_peak and job.card.name not in _MEASURED_ACCELERATORS:
        yield f"No serving was measured on the {job.card.name}."


def _roles(job: Serving, load: float, by_flags: bool) -> list[Role]:
    """The roles of the GPUs whose experts get this load."""
    mesh = job.mesh
    parts = [part for one_pass in job.passes(load) for part in one_pass]
    # A layer has two all-reduces, in which a flag-based kernel writes to each peer.
    cost = sum(count * (len(operations) + by_flags * 4 * (mesh.tensor + 1)) for count, operations in parts)
    check_playable(len(set(job.loads)) * cost, "Use fewer layers")
    rank_of = {gpu: rank for rank, gpu in enumerate(mesh.gpus) if job.load_at(rank) == load}

    def streams_of(gpu: int) -> dict[str, list[Phase]]:
        program = (_FlagProgram if by_flags else StageWork)(mesh, rank_of[gpu])
        for count, operations in parts:
            program.add(operations * count)
        return program.streams

    peers = [_peers(mesh, rank, by_flags) for rank in rank_of.values()]
    return alike(list(rank_of), streams_of, list(zip(*peers)))


def _peers(mesh: Mesh, rank: int, by_flags: bool) -> list[tuple[int, ...]]:
    """All that a GPU's phases may name."""
    tensor_group = mesh.group("tensor", rank)
    peers = [group for group in (tensor_group, mesh.group("expert", rank)) if len(group) > 1]
    return peers + flag_allreduce_relations(tensor_group, rank % mesh.tensor) if by_flags and mesh.tensor > 1 else peers


class _FlagProgram(StageWork):
    """Its small all-reduces are the flag-based kernel."""

    calls = 0

    def add_one(self, operation: ComputeOp | CollectiveOp | Gaps) -> None:
        if not isinstance(operation, CollectiveOp) or not is_by_flags(operation):
            super().add_one(operation)
            return
        group = self.group("tensor")
        self.calls += 1
        rank, flag = self.rank % len(group), f"tensor{self.calls}"
        for phase in flag_allreduce_phases(group, rank, operation.bytes, flag, name="tensor"):
            self.add_phase(phase)
