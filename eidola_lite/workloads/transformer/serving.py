"""The job of `llm_inference`: its keys, the operations of each pass through the model, and its memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.rates import step_figures
from eidola_lite.errors import InputError, counted
from eidola_lite.workloads.base import Keys
from eidola_lite.workloads.kernels.routing import expert_loads
from eidola_lite.workloads.transformer.blocks import Shard, activation_dtype
from eidola_lite.workloads.transformer.keys import (
    check_tensor,
    checked,
    experts_layout,
    is_at_peak,
    model_of,
    nearest_multiples,
    tensor_widths,
    widest_tensor,
)
from eidola_lite.workloads.transformer.memory import Memory
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.models import Layer, Model
from eidola_lite.workloads.transformer.operations import (
    CollectiveOp,
    ComputeOp,
    Gaps,
    Operation,
    all_to_alls,
    at_peak,
    launched,
    merged,
)
from eidola_lite.workloads.transformer.served_shard import ServedShard, check_types
from eidola_lite.workloads.transformer.weights import PRECISIONS, Precision, Precisions, number_bytes

_MOST_PLAYED_TOKENS = 2
_PREFILL_CHUNK = 8192
"""Engines take long prompts in parts of about this many tokens, which bounds their activations. Assumed."""


@dataclass(frozen=True)
class InferenceKeys:
    """The keys of `llm_inference`, checked."""

    model: Model
    """Its parts have the precisions in which they are served."""
    expert: int
    expert_skew: float
    at_peak: bool
    tensor: int | None = None
    batch: int = 1
    prompt: int = 1024
    output: int = 128
    dtype: str | None = None
    expert_dtype: str | None = None
    kv_dtype: str | None = None
    all_reduce: str = "flags"

    @property
    def played_counts(self) -> list[int]:
        """For how many of the tokens after the first each of those stands that are played."""
        later = self.output - 1
        played = min(later, _MOST_PLAYED_TOKENS)
        return [(later + number) // played for number in range(played)]

    @property
    def played_lengths(self) -> list[float]:
        """The cache's length at each token that is played, which is the mean of those that it stands for."""
        ends = accumulate(self.played_counts)
        return [self.prompt + end - (count - 1) / 2 for count, end in zip(self.played_counts, ends)]


def request_of(keys: Keys) -> InferenceKeys:
    model = model_of(keys)
    dtypes = dict.fromkeys(["dtype", "expert_dtype", "kv_dtype"], tuple(PRECISIONS))
    given = checked(keys, ("tensor", "batch", "prompt", "output"), all_reduce=("flags", "library"), **dtypes)
    check_tensor(model, given.get("tensor", 1))
    model = as_served(model, *map(given.get, dtypes))
    return InferenceKeys(model, *experts_layout(keys, model), is_at_peak(keys), **given)


def as_served(model: Model, dtype: str | None, expert_dtype: str | None, kv_dtype: str | None) -> Model:
    """Return the model with the types that the keys give. The others stay as its checkpoint has them."""
    if model.unread_quantization and not dtype:
        raise InputError(f"{model.unread_quantization}. Say what its weights are with dtype=")
    if expert_dtype and not model.has_experts:
        raise InputError("expert_dtype has no effect on a model without experts. Use dtype")
    served = {}
    for layer in model.kinds:
        precisions = Precisions(*[PRECISIONS[dtype]] * 4) if dtype else layer.precisions
        if expert_dtype:
            precisions = precisions._replace(experts=PRECISIONS[expert_dtype])
        served[layer] = replace(layer, precisions=precisions)
    head = PRECISIONS.get(activation_dtype(dtype) or "", Precision()) if dtype else model.head_precision
    kv_dtype = kv_dtype or (dtype if dtype != "fp4" else None) or model.kv_dtype
    return replace(model, layers=tuple(map(served.__getitem__, model.layers)), head_precision=head, kv_dtype=kv_dtype)


def _mesh(request: InferenceKeys, gpus: Sequence[int]) -> Mesh:
    """With room for them, `expert` tensor groups each take some sequences. Otherwise one holds all the experts."""
    expert = request.expert
    tensor = request.tensor or widest_tensor(request.model, len(gpus) // expert)
    if tensor * expert <= len(gpus):
        if request.batch % expert:
            raise InputError(
                f"batch ({request.batch}) must be a multiple of expert ({expert}), whose GPUs each take their own "
                f"sequences. Use batch={nearest_multiples(request.batch, expert)}"
            )
        return Mesh(gpus[: tensor * expert], tensor, data=expert, expert=expert)
    if tensor <= len(gpus) and tensor % expert == 0:
        return Mesh(gpus[:tensor], tensor)
    widest = max((each for each in tensor_widths(request.model) if each * expert <= len(gpus)), default=0)
    raise InputError(
        f"tensor {tensor} x expert {expert} is {tensor * expert} GPUs, and the machine has "
        f"{counted(len(gpus), 'GPU')}. "
        + (f"Use tensor={widest}" if widest else f"Use expert={math.gcd(len(gpus), request.model.experts)}")
    )


class Serving:
    """A batch that has been fitted to some GPUs. It gives the operations of each pass, and the memory."""

    def __init__(self, request: InferenceKeys, gpus: Sequence[int], card: Accelerator) -> None:
        self.request, self.card, self.model = request, card, request.model
        check_types(card, request.dtype, request.expert_dtype)
        self.mesh = _mesh(request, gpus)
        self.sequences = request.batch // self.mesh.data
        """Those of one tensor group."""
        self._shard = Shard(self.model, self.mesh.tensor, request.expert, len(self.mesh.gpus) // request.expert)
        self._served = ServedShard(self._shard, card, request.dtype)
        self.loads = expert_loads(self.model.experts, request.expert, request.expert_skew)

    def load_at(self, rank: int) -> float:
        """The tokens that a GPU's experts get, as a multiple of the mean."""
        return self.loads[rank // self._shard.expert_tensor]

    def passes(self, load: float) -> list[list[tuple[int, list[Operation]]]]:
        """The prefill, and each later token that is played. Each part of a pass comes with how often it is run."""
        return [self._prefill(load), *(self._decode(load, length) for length in self.request.played_lengths)]

    def _prefill(self, load: float) -> list[tuple[int, list[Operation]]]:
        """The whole prompt of every sequence, launched from the host."""
        request, figures = self.request, step_figures(self.card)
        tokens = self.sequences * request.prompt
        mixing = partial(self._served.prefill_mixing, pieces=[(0, request.prompt)] * self.sequences)
        return self._pass(tokens, mixing, load, figures["graph_gap_us"], figures["engine_host_us"])

    def _decode(self, load: float, length: float) -> list[tuple[int, list[Operation]]]:
        """One more token of every sequence, in a graph, with `length` tokens in each one's cache."""
        mixing = partial(self._served.decode_mixing, sequences=self.sequences, length=length)
        return self._pass(self.sequences, mixing, load, step_figures(self.card)["graph_gap_us"], host_us=0)

    def _pass(
        self, tokens: int, mixing: Callable[[Layer], ComputeOp], load: float, gap_us: float, host_us: float
    ) -> list[tuple[int, list[Operation]]]:
        parts = [(count, self._layer(layer, tokens, mixing, load)) for layer, count in self.model.kinds.items()]
        parts.append((1, self._head()))
        if self.request.at_peak:
            timed = [(count, merged(at_peak(part), self.card)) for count, part in parts]
        else:
            timed = [(count, launched(part, self.card, gap_us, 0, host_us)) for count, part in parts]
            timed.append((1, [Gaps(step_figures(self.card)["token_gap_us"] * 1e-6)]))
        return [*timed, (1, [self._served.sampling(self.sequences)])]

    def _layer(self, layer: Layer, tokens: int, mixing: Callable[[Layer], ComputeOp], load: float) -> list[Operation]:
        served, size = self._served, self._served.hidden_bytes(tokens)
        summed = [CollectiveOp("tensor", "tensor", "all_reduce", size)] if self.mesh.tensor > 1 else []
        operations: list[Operation] = (
            [*served.projections(layer, tokens), mixing(layer), *summed] if layer.mixer else []
        )
        feeding: list[Operation] = [*served.feeding(layer, tokens)]
        if layer.experts:
            feeding += self._experts(layer, tokens, load)
        return [*operations, *feeding, *summed] if feeding else operations

    def _experts(self, layer: Layer, tokens: int, load: float) -> list[Operation]:
        mesh, served = self.mesh, self._served
        experts = served.experts(layer, tokens * mesh.data, load)
        if mesh.expert == 1:
            return [*experts]
        # Tokens go out in the GEMMs' type and come back in 16 bits. Each GPU of a tensor group sends its own part.
        token_bytes = self._shard.of(layer).expert_hidden * served.item
        back_bytes = tokens * token_bytes * self.model.experts_per_token / mesh.tensor
        narrowing = number_bytes(served.arithmetic(layer.precisions.experts)) / served.item
        mean = back_bytes / mesh.expert
        there, back = all_to_alls("expert", [mean * each * narrowing for each in self.loads], mean * load)
        if mesh.tensor == 1:
            return [there, *experts, back]
        got = back_bytes * mesh.tensor * load
        shared = CollectiveOp("tensor", "tensor", "all_gather", got * narrowing)
        return [there, shared, *experts, CollectiveOp("tensor", "tensor", "reduce_scatter", got), back]

    def _head(self) -> list[Operation]:
        operations: list[Operation] = [*self._served.head(self.sequences)]
        if operations and self.mesh.tensor > 1:
            operations.append(CollectiveOp("tensor", "tensor", "all_gather", self._served.logit_bytes(self.sequences)))
        return operations

    @cached_property
    def memory(self) -> Memory:
        request = self.request
        at_once = min(self.sequences * request.prompt, _PREFILL_CHUNK)
        return self._served.memory(self.sequences * self._served.cache_bytes(request.prompt + request.output), at_once)
