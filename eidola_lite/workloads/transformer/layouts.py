"""For a search: every way to split a job over some GPUs, and what each needs, without building its phases."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.rates import step_figures
from eidola_lite.errors import InputError, located
from eidola_lite.profiles.context import BuildContext
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Keys, context_asked_for, count_of
from eidola_lite.workloads.transformer.bounds import (
    layered_step_s,
    least_answer_s,
    least_step_s,
    replicated_step_s,
    rough_step_s,
)
from eidola_lite.workloads.transformer.job import (
    RECOMPUTATIONS,
    SHARDINGS,
    Training,
    job_of,
    most_virtual_stages,
    recipe_of,
    run_in_a_node,
)
from eidola_lite.workloads.transformer.keys import (
    check_dtype,
    divisors,
    model_of,
    tensor_widths,
)
from eidola_lite.workloads.transformer.memory import capacity, training_memory
from eidola_lite.workloads.transformer.models import Model
from eidola_lite.workloads.transformer.placing import placed
from eidola_lite.workloads.transformer.schedules import SCHEDULES
from eidola_lite.workloads.transformer.serving import Serving, request_of

HAS_LAYOUTS = ("transformer_step", "llm_inference")
STEP_ERROR = step_figures()["step_error"]
"""The validated error of a step's time, as a share."""

Layout = dict[str, Any]

_MOST_VIRTUAL_STAGES = 10
_MOST_SPLIT_VIRTUAL_STAGES = 2
"""With more, 1F1B leaves too little of the bubble for another schedule to gain."""
_LEAST_OWN_TOKENS = 1024
"""A search splits no sequence into shorter parts, where a GPU would do little but start kernels."""
_MOST_OWN_TOKENS = 32_768
"""Nor does it put sequences together beyond this, which gains nothing."""


@dataclass(frozen=True)
class Candidate:
    """What is known of a layout without a run. Only its `bounds` depend on the machine's links."""

    _memory: Callable[[], float]
    memory_bytes: float | None
    """What a GPU has, if that is known."""
    tokens: int
    rough_s: float
    """No run without jitter is shorter, on any links."""
    bounds: Sequence[Callable[[Topology], float]] = ()
    """Tighter ones on a machine, the quickest to find first. The last may take many milliseconds."""

    @cached_property
    def peak_memory_bytes(self) -> float:
        return self._memory()

    @property
    def fits(self) -> bool:
        return self.memory_bytes is None or self.peak_memory_bytes <= self.memory_bytes

    def least_s(self, topology: Topology) -> float:
        """The tightest of its bounds."""
        return max([self.rough_s, *(bound(topology) for bound in self.bounds)])


def estimate(name: str, arguments: Keys, topology: Topology) -> Candidate:
    """The memory and the least time of a workload of HAS_LAYOUTS."""
    with located(name):
        where = _context(arguments, topology)
        if name == "llm_inference":
            return _serving_candidate(_answer(arguments, where, topology.accelerator(where.gpus[0])))
        return _step_candidate(job_of(recipe_of(arguments), where), layered_step_s, replicated_step_s, least_step_s)


def _step_candidate(job: Training, *bounds: Callable[[Training, Topology], float]) -> Candidate:
    def memory() -> float:
        return sum(training_memory(job).values())

    on_a_machine = [partial(bound, job) for bound in bounds]
    return Candidate(memory, capacity(job.card), job.step_tokens, rough_step_s(job), on_a_machine)


def _answer(arguments: Keys, where: BuildContext, card: Accelerator) -> Serving:
    answer = Serving(request_of(arguments), where.gpus, card)
    answer.mesh = placed(answer.mesh, where)
    return answer


def _serving_candidate(job: Serving) -> Candidate:
    """Its bound is on the whole answer."""

    def total_s(topology: Topology) -> float:
        first_s, token_s = least_answer_s(job, topology)
        return first_s + token_s * (job.request.output - 1)

    tokens = job.request.batch * job.request.output
    return Candidate(lambda: sum(job.memory.values()), capacity(job.card), tokens, 0.0, [total_s])


class ClosedForm:
    """The least time of a workload of HAS_LAYOUTS, which moves with the software's figures as a simulation does."""

    def __init__(self, name: str, arguments: Keys, topology: Topology, metric: str | None = None) -> None:
        is_step = name == "transformer_step"
        known = ["makespan_s"] if is_step else ["total_s", "first_token_s", "token_s"]
        self._metric = choice(metric or known[0], "metric", known)
        self._arguments, self._where = arguments, _context(arguments, topology)
        self._step = job_of(recipe_of(arguments), self._where) if is_step else None

    def seconds(self, software: Mapping[str, float]) -> float:
        topology = self._where.topology
        card = topology.accelerator(self._where.gpus[0]).with_figures(software=software)
        if self._step:
            return least_step_s(replace(self._step, card=card), topology) * (count_of(self._arguments, "repeat") or 1)
        job = _answer(self._arguments, self._where, card)
        first_s, token_s = least_answer_s(job, topology)
        total_s = first_s + token_s * (job.request.output - 1)
        return {"total_s": total_s, "first_token_s": first_s, "token_s": token_s}[self._metric]


class Kin(NamedTuple):
    """Layouts that differ only in how they trade time for memory, so that a search can rule them out together."""

    layouts: list[Layout]
    least: Candidate | None = None
    """Its bounds hold for all of them, and its memory for none."""


def layouts(name: str, arguments: Keys, topology: Topology) -> list[Layout]:
    """The valid layouts of a workload of HAS_LAYOUTS, each as the keys to add to `arguments`, which stay fixed."""
    return [layout for kin in layouts_by_kin(name, arguments, topology) for layout in kin.layouts]


def layouts_by_kin(name: str, arguments: Keys, topology: Topology) -> list[Kin]:
    with located(name):
        where = _context(arguments, topology)
        if name == "transformer_step":
            found = list(_training_layouts(arguments, where))
        else:
            found = [Kin([layout]) for layout in _serving_layouts(arguments, where)]
    fixed = {key for key, value in arguments.items() if value is not None}
    return [
        Kin([{key: value for key, value in layout.items() if key not in fixed} for layout in alike], least)
        for alike, least in found
        if alike
    ]


def _context(arguments: Keys, topology: Topology) -> BuildContext:
    return context_asked_for({**arguments, "placement": None}, BuildContext(topology, topology.gpus, seed=0))


def _counts(keys: Keys, name: str, possible: Iterable[int]) -> list[int]:
    given = count_of(keys, name)
    return [given] if given else list(possible)


def _serving_layouts(keys: Keys, where: BuildContext) -> list[Layout]:
    """An answer need not use all the GPUs."""
    model, gpus, card = model_of(keys), where.gpus, where.topology.accelerator(where.gpus[0])
    check_dtype(card, request_of(keys).dtype)
    found = []
    for tensor, expert in product(
        _counts(keys, "tensor", tensor_widths(model)), _counts(keys, "expert", divisors(model.experts))
    ):
        layout = {"tensor": tensor, "expert": expert}
        with suppress(InputError):
            Serving(request_of({**keys, **layout}), gpus, card)
            found.append(layout)
    return found


def _training_layouts(keys: Keys, where: BuildContext) -> Iterator[Kin]:
    batch = count_of(keys, "batch")
    if batch is None:
        raise InputError("layouts can only be compared at one global batch. Give batch=, the sequences in a step")
    model, gpus, card = model_of(keys), where.gpus, where.topology.accelerator(where.gpus[0])
    usual = recipe_of(keys, model)
    check_dtype(card, usual.dtype)
    sharded = {"sharding": keys.get("sharding") or "optimizer"}  # so that a `shard_group` is taken
    for split in _splits(keys, model, len(gpus), batch, usual.sequence):
        savings = {key: _among(keys, key, [split["tensor"] > 1])[0] for key in ("sequence_parallel", "tensor_overlap")}
        for order in _orders(keys, split, model, card):
            with suppress(InputError):
                job = job_of(recipe_of({**keys, **sharded, **split, **order, **savings}, model), where)
                if _frameworks_run(job):
                    alike = [split | order | choices | savings for choices in _choices(keys, job, where.topology)]
                    quickest = replace(job, recipe=replace(job.recipe, recompute="none"))
                    yield Kin(alike, _step_candidate(quickest, layered_step_s))


def _splits(keys: Keys, model: Model, count: int, batch: int, sequence: int) -> Iterator[Layout]:
    """The sizes. Those that the user fixed may still not go with the others."""
    contexts = [each for each in divisors(count) if each == 1 or sequence // each >= _LEAST_OWN_TOKENS]
    for tensor, context, pipeline in product(
        _counts(keys, "tensor", tensor_widths(model)),
        _counts(keys, "context", contexts),
        _counts(keys, "pipeline", divisors(count)),
    ):
        data, rest = divmod(count, tensor * context * pipeline)
        if rest or batch % data or count_of(keys, "data") not in (None, data):
            continue
        sizes = [sequence * each for each in divisors(batch // data)]
        sizes = sizes[:1] + [each for each in sizes[1:] if each / context <= _MOST_OWN_TOKENS]
        if microbatches := count_of(keys, "microbatches"):
            sizes = [sequence * max(batch // data // microbatches, 1)]
        most_virtual = min(most_virtual_stages(model, pipeline), _MOST_VIRTUAL_STAGES) if pipeline > 1 else 1
        # Of those that leave chunks of unequal length, only such as use the room of the embedding and the head.
        virtuals = [v for v in range(1, most_virtual + 1) if v == 1 or -len(model.layers) % (pipeline * v) <= 2]
        for expert, virtual, tokens in product(
            _counts(keys, "expert", divisors(model.experts)),
            _counts(keys, "virtual_stages", virtuals),
            _counts(keys, "tokens", sizes),
        ):
            sizes_of_axes = {"tensor": tensor, "context": context, "data": data, "pipeline": pipeline, "expert": expert}
            yield sizes_of_axes | {"virtual_stages": virtual, "sequence": sequence, "tokens": tokens}


def _among(keys: Keys, name: str, possible: Iterable[Any]) -> list[Any]:
    return list(possible) if keys.get(name) is None else [keys[name]]


def _orders(keys: Keys, split: Layout, model: Model, card: Accelerator) -> Iterator[Layout]:
    """The schedules, and the ways to run the experts. Those that do not go with the sizes are refused later."""
    has_bubble = split["pipeline"] > 1 and split["virtual_stages"] <= _MOST_SPLIT_VIRTUAL_STAGES
    schedules = _among(keys, "schedule", SCHEDULES if has_bubble else SCHEDULES[:1])
    if split["expert"] == 1:
        yield from ({"schedule": schedule} for schedule in schedules)
        return
    # Splitting experts saves no more memory than spreading them further would, and costs more traffic.
    can_spread = split["expert"] * split["tensor"] <= model.experts
    # A kernel never sends more across the network, but DeepEP needs a GPU as recent as those that have FP8.
    [dispatch] = _among(keys, "dispatch", ["kernel" if card.fp8_flops else "collective"])
    for schedule, expert_tensor in product(
        schedules, _among(keys, "expert_tensor", [1] if can_spread else sorted({1, split["tensor"]}))
    ):
        order = {"schedule": schedule, "expert_tensor": expert_tensor, "dispatch": dispatch}
        overlaps = {"zero_bubble": [False], "dual_pipe": [True]}.get(schedule, [False, True])
        yield from (order | {"expert_overlap": each} for each in _among(keys, "expert_overlap", overlaps))


def _frameworks_run(job: Training) -> bool:
    """Whether Megatron-LM would take the layout, or PyTorch where the schedule is not 1F1B."""
    recipe, mesh = job.recipe, job.mesh
    is_named = isinstance(recipe.schedule, str)
    if is_named and recipe.virtual_stages > 1 and job.microbatches % mesh.pipeline:
        return False
    if job.model.has_experts and mesh.tensor > 1 and not recipe.sequence_parallel:
        return False
    if recipe.expert_overlap and recipe.schedule == "1f1b":
        return recipe.virtual_stages > 1 if mesh.pipeline > 1 else job.microbatches > 1
    return True


def _choices(keys: Keys, job: Training, topology: Topology) -> Iterator[Layout]:
    """The trades of time for memory, without those that cannot gain either."""
    recipe, mesh = job.recipe, job.mesh
    shardings = list(SHARDINGS) if mesh.replicas > 1 else ["none"]
    if mesh.pipeline > 1:
        shardings = shardings[:3]  # its weights stay gathered in any case
    in_a_node = run_in_a_node(topology.network, tuple(mesh.gpus)) // mesh.tensor
    is_hybrid = 1 < in_a_node < mesh.replicas and mesh.replicas % in_a_node == 0
    for sharding, recompute in product(_among(keys, "sharding", shardings), _among(keys, "recompute", RECOMPUTATIONS)):
        keeps_no_scores = recipe.flash_attention and sharding != "parameters"
        if recompute == "selective" and keeps_no_scores and not keys.get("recompute"):
            continue
        if (recipe.expert_overlap and recompute == "full") or (recipe.shard_group and sharding == "none"):
            continue  # Megatron-LM refuses the first
        choices = {"sharding": sharding, "recompute": recompute}
        yield choices
        if is_hybrid and sharding == "parameters" and not recipe.shard_group:
            yield choices | {"shard_group": in_a_node}
