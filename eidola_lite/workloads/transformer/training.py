"""A transformer's training step, from its sizes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Unpack

from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.catalog.rates import nearest_kin
from eidola_lite.files.disk import PathLike
from eidola_lite.profiles import Fence, Phase, Wait, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.roles import Role
from eidola_lite.workloads.base import Builder, workload
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.job import Training, job_of, recipe_of
from eidola_lite.workloads.transformer.keys import ModelKeys, with_model_keys
from eidola_lite.workloads.transformer.layers import Layers
from eidola_lite.workloads.transformer.memory import memory_metrics, memory_warnings, training_memory
from eidola_lite.workloads.transformer.mesh import pair_with, peer_in
from eidola_lite.workloads.transformer.metrics import BUBBLE, StepMetrics
from eidola_lite.workloads.transformer.placing import straddling
from eidola_lite.workloads.transformer.program import StageWork, Ticket
from eidola_lite.workloads.transformer.schedules import BACKWARD, FORWARD
from eidola_lite.workloads.transformer.state import State
from eidola_lite.workloads.transformer.turns import SlotWork

MEASURED_ACCELERATORS = ("A100", "H100", "H200", "B200", "GB200")
_MOST_MEASURED_GPUS = 2048
_MOST_MEASURED_EXPERT = 64
_FAR = 4
"""How many times the largest measured size counts as far beyond it."""
_ADVICE = {
    "weights_bytes": "the weights: raise tensor or pipeline, or use sharding=parameters",
    "gradients_bytes": "the gradients: raise tensor or pipeline, or use sharding=gradients",
    "optimizer_bytes": "the optimizer's state: use sharding=optimizer with more replicas, or raise tensor or pipeline",
    "activations_bytes": "the activations: lower tokens, raise context, or use sequence_parallel or recompute=full",
}


@workload
@with_model_keys
def transformer_step(
    model: PathLike | None = None,
    *,
    tensor: int | None = None,
    pipeline: int | None = None,
    data: int | None = None,
    expert: int = 1,
    context: int = 1,
    virtual_stages: int | None = None,
    schedule: PathLike = "1f1b",
    batch: int | None = None,
    microbatches: int | None = None,
    tokens: int | None = None,
    sequence: int | None = None,
    sharding: str = "none",
    shard_group: int | None = None,
    sequence_parallel: bool = False,
    recompute: str = "none",
    flash_attention: bool = True,
    dtype: str | None = None,
    gradient_dtype: str | None = None,
    overlap: bool = True,
    tensor_overlap: bool = False,
    expert_tensor: int | None = None,
    dispatch: str = "collective",
    nodes_per_token: int | None = None,
    expert_overlap: bool | None = None,
    expert_skew: float = 0,
    efficiency: str = "measured",
    **keys: Unpack[ModelKeys],
) -> Builder:
    """One training step of a transformer, with every kind of parallelism as real traffic.

    `tensor` x `context` x `data` x `pipeline` is the number of GPUs, in that order from near to far.

    Args:
        model: A name such as `llama3-70b`, or a Hugging Face `config.json`. By default `llama3-8b`, or a
            GPT-style model if `hidden` is given.
        tensor: The GPUs that split each layer's matrices. By default what the others leave, up to 8.
        pipeline: The stages, each of which holds some of the layers. By default 1, or the rows of a `schedule` file.
        data: The replicas, each with its own sequences. By default as many as there is room for.
        expert: The shares in which the experts lie, each on GPUs of its own. They need not divide the experts.
        context: The GPUs that split each sequence, by ring attention.
        virtual_stages: The chunks of layers on each stage. More than one interleaves the pipeline.
        schedule: The order of each stage's turns: `1f1b`, `zero_bubble`, `dual_pipe`, or a CSV file in the format of
            `torch.distributed.pipelining`.
        batch: The sequences in a step, over all replicas. It sets `microbatches`.
        microbatches: How many each replica takes in a step. Without a `batch`, by default the fewest that the
            schedule allows.
        tokens: In a microbatch. By default one sequence with a `batch`, and 4,096 without.
        sequence: The tokens in a sequence. By default `tokens`, up to 8,192.
        sharding: What the replicas share out: `none`, `optimizer` (ZeRO-1), also `gradients` (ZeRO-2), or also
            `parameters` (ZeRO-3 and FSDP). In a pipeline, weights stay gathered through the step.
        shard_group: So many replicas share the shards, and the others keep copies: hybrid sharding. By default all do.
        sequence_parallel: Whether the tensor group also splits the tokens between blocks.
        recompute: What the backward pass works out again: `none`, `selective` (attention itself, as in Megatron-LM;
            with sharded parameters, every second GEMM, as in torchtitan), `all_but_gemms` or `full`.
        flash_attention: Without it, attention writes and reads its whole matrix of scores.
        dtype: `bf16`, `fp16`, `fp32`, or `fp8` for the layers' GEMMs. By default 16 bits.
        gradient_dtype: As gradients are kept and reduced. By default `fp32`, but 16 bits in `fp16` or when sharded.
        overlap: Whether the traffic of replicas and stages runs beside the kernels.
        tensor_overlap: Whether the tensor group's collectives run beside their GEMMs.
        expert_tensor: The GPUs that split each expert. By default `tensor` if `expert` divides the replicas, else 1.
        dispatch: `collective` sends a copy of a token for each of its experts, by an all-to-all. `kernel` sends one to
            each node and on from there, in FP8 if the step is, as DeepEP and HybridEP do.
        nodes_per_token: The most nodes that hold a token's experts. It saves copies with `dispatch=kernel`.
        expert_overlap: Whether one microbatch's exchange of tokens runs beside another's kernels. By default it does
            only if the schedule pairs their turns, as `dual_pipe` does.
        expert_skew: The first GPU of each expert group gets this much more than the mean: 0.5 is half as much again.
        efficiency: `measured` rates, or `peak` for the ideal.

    Example:
        >>> step = transformer_step("llama3-8b", layers=2, batch=16, tensor=2, sharding="optimizer")
        >>> el.simulate(step, "dgx-h100").collectives.kind.unique().tolist()
        ['all_gather', 'all_reduce', 'reduce_scatter']
    """
    recipe = recipe_of({**locals(), **keys})

    def build(where: BuildContext) -> ProfileData:
        return _profile(job_of(recipe, where), where)

    return build


def _profile(job: Training, where: BuildContext) -> ProfileData:
    memory = training_memory(job)
    gpus = len(job.mesh.gpus)
    ideal_s = kernel_cost(job.card, model_flops(job) / gpus, 0, job.recipe.dtype).alone_s
    metrics = StepMetrics(job.step_tokens, gpus, ideal_s, job.mesh.pipeline > 1, memory_metrics(memory, job.card))
    doubts = [*memory_warnings(memory, job.card, _ADVICE), *job.model.doubts, *_beyond_the_measured(job)]
    doubts += straddling(job.mesh, where.topology)
    return ProfileData(list(_roles(job)), metrics=metrics, report=[_about(job)], warnings=doubts)


def model_flops(job: Training) -> float:
    """Of a step: 2 for each weight that a token meets, causal attention, and twice both backward."""
    model, whole = job.model, Shard(job.model)
    weights = whole.active_parameters + whole.head.parameters
    attention = sum(count * whole.of(layer).mixing_flops(job.recipe.sequence) for layer, count in model.kinds.items())
    return 3 * (2 * weights + attention) * job.step_tokens


def _about(job: Training) -> str:
    mesh, rates = job.mesh, "peak" if job.recipe.at_peak else "measured"
    return (
        f"A synthetic step of a model of {Shard(job.model).parameters / 1e9:.1f} billion parameters, at {rates} rates: "
        f"{job.step_tokens:,} tokens, as microbatches {job.microbatches} x tokens {job.tokens:,} on tensor "
        f"{mesh.tensor} x context {mesh.context} x data {mesh.data} x pipeline {mesh.pipeline}."
    )


def _beyond_the_measured(job: Training) -> Iterator[str]:
    if job.recipe.at_peak:
        return
    if job.card.name == nearest_kin(job.card) and job.card.name not in MEASURED_ACCELERATORS:
        yield f"No training step was measured on the {job.card.name}: only its single kernels were."
    if len(job.mesh.gpus) > _FAR * _MOST_MEASURED_GPUS:
        yield f"This is far beyond what was measured: the largest measured step had {_MOST_MEASURED_GPUS:,} GPUs."
    if job.mesh.expert >= _FAR * _MOST_MEASURED_EXPERT:
        yield f"This is far beyond what was measured: no measured step had expert above {_MOST_MEASURED_EXPERT}."


def _roles(job: Training) -> Iterator[Role]:
    """The GPUs of a stage are alike, unless their experts differ in number or in load."""
    mesh, routing = job.mesh, job.routing
    members: dict[object, list[int]] = {}
    for each, load in enumerate(routing.loads):
        members.setdefault((job.experts_held[each], load, routing.node_loads(each)), []).append(each)
    for alike in members.values():
        layers = Layers(job, alike[0])
        units = (unit for chunk in range(job.outline.chunks) for unit in layers.units(chunk))
        each_microbatch = sum(len(unit.passes[FORWARD]) + len(unit.passes[BACKWARD]) for unit in units)
        check_playable(len(members) * job.microbatches * each_microbatch, "Use fewer, larger microbatches")
        work, wanted = SlotWork(job, layers), set(alike)
        for stage in range(mesh.pipeline):
            in_stage = range(mesh.first_rank(stage), mesh.first_rank(stage + 1))
            ranks = [each for each in in_stage if mesh.expert_rank(each) in wanted]
            roles = mesh.roles(ranks, partial(_streams, job, work, stage), _groups_in_use(job, stage))
            title = f"stage {stage + 1} of {mesh.pipeline}" if mesh.pipeline > 1 else ""
            yield from (replace(role, title=title) for role in roles)


def _groups_in_use(job: Training, stage: int) -> list[str]:
    within = {span: name for name, span in job.mesh.spans.items() if span[1] > 1}
    receivers = {each for each in map(job.outline.receiver, job.outline.turns(stage)) if each is not None}
    twin = job.twin_of(stage)
    return [*within.values(), *map(peer_in, sorted(receivers)), *([] if twin is None else [pair_with(twin)])]


def _streams(job: Training, work: SlotWork, stage: int, rank: int) -> dict[str, list[Phase]]:
    """With `overlap`, a unit's weights are fetched during the one before, and its gradients reduced behind it."""
    program, recipe, schedule = StageWork(job.mesh, rank), job.recipe, job.schedule
    slots = [(slot, work.visits(schedule.tasks(slot))) for slot in schedule.rows[stage]]
    fetches = (visit.gathers if recipe.overlap else () for _, visits in slots for visit in visits)
    weights = program.start(next(fetches))
    reduced: Ticket = ()
    sending, on_receiving = cache(partial(_sending, job, program)), work.on_receiving()
    for slot, visits in slots:
        for turn in slot:
            if count := schedule.arrivals.get(turn.result):
                program.add_phase(Wait(_flag(job, turn.kind, turn.chunk), count, name=BUBBLE))
                program.add(on_receiving)
        for number, visit in enumerate(visits, start=1):
            program.wait_for(weights)
            weights = program.start(next(fetches, ()))
            if not recipe.overlap:
                program.add(visit.gathers)
            program.add_again(visit.operations)
            for turn in slot if number == len(visits) else ():
                for phase in sending(turn.kind, turn.chunk + turn.heading, schedule.receiver(turn)):
                    program.add_phase(phase)
            if not recipe.overlap:
                program.add(visit.reductions)
            elif visit.reductions:
                reduced = program.start(visit.reductions)
    program.wait_for(reduced)
    state = State.of(job, job.holdings[stage], job.mesh.expert_rank(rank))
    if not recipe.overlap and not recipe.shards("gradients"):
        program.add(state.reductions())
    program.add(state.update(stage))
    return program.streams


def _sending(job: Training, program: StageWork, kind: str, to_chunk: int, to_stage: int | None) -> list[Phase]:
    """Each GPU of a tensor group sends its own part of the hidden state."""
    if to_stage is None:
        return []
    to, size = program.group(peer_in(to_stage)), job.hidden_bytes / job.mesh.tensor
    write = Write(to, size, _flag(job, kind, to_chunk), name="pipeline")
    return [write] if job.recipe.overlap else [write, Fence(name="pipeline")]


def _flag(job: Training, kind: str, receiving_chunk: int) -> str:
    name = "activations" if kind == FORWARD else "gradients"
    return f"{name}{receiving_chunk}" if job.recipe.virtual_stages > 1 or job.outline.is_mirrored else name
