"""One GPU's part of a model's weights, and the kernels that take tokens through them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

from eidola_lite.workloads.base import item_bytes
from eidola_lite.workloads.transformer.mixers import Attention, Mixer
from eidola_lite.workloads.transformer.models import FeedForward, Layer, Model
from eidola_lite.workloads.transformer.operations import (
    ATTENTION,
    DECODE,
    ELEMENTWISE,
    EXPERTS,
    GEMM,
    LATENT_DECODE,
    WIDENED_EXPERTS,
    ComputeOp,
)
from eidola_lite.workloads.transformer.weights import Weights, number_bytes

_KEY_TILE = 128
"""Starting on a sequence costs a decoding kernel as much as so many more keys. Fitted, to the nearest power of two."""


@dataclass(frozen=True)
class Sublayer:
    """A mixer or a feed-forward block. Tensor parallelism splits the columns of `first` and the rows of `last`."""

    name: str
    first: tuple[Weights, ...]
    last: Weights

    @property
    def matrices(self) -> tuple[Weights, ...]:
        return *self.first, self.last

    @cached_property
    def parameters(self) -> float:
        return sum(matrix.parameters for matrix in self.matrices)

    @property
    def inner_width(self) -> float:
        """The numbers for each token that come out of `first` or go into `last`."""
        return sum(matrix.outputs for matrix in self.first) + self.last.inputs


@dataclass(frozen=True)
class Shard:
    """What one of `tensor` GPUs holds of a model, with one of `expert` shares of the experts."""

    model: Model
    tensor: int = 1
    expert: int = 1
    expert_tensor: int = 1
    """The GPUs that split one expert."""
    splits_kv: bool = False
    """Whether more GPUs than KV heads split their weights, as in training. Otherwise each keeps a copy of one."""

    def of(self, layer: Layer) -> LayerShard:
        return self._layers[layer]

    @cached_property
    def _layers(self) -> dict[Layer, LayerShard]:
        return {layer: LayerShard(self, layer) for layer in self.model.kinds}

    @property
    def experts(self) -> int:
        """How many of a layer's experts the largest share has."""
        return math.ceil(self.model.experts / self.expert)

    @cached_property
    def head(self) -> Weights:
        return Weights(self.model.hidden, self.model.vocabulary / self.tensor)

    @property
    def embedding_parameters(self) -> float:
        """The embedding, which has the head's size, and the other tables that are looked up with it."""
        return self.head.parameters + self.model.lookups / self.tensor if self.model.vocabulary else 0

    @property
    def parameters(self) -> float:
        in_layers = sum(count * self.of(layer).parameters for layer, count in self.model.kinds.items())
        return in_layers + self.embedding_parameters + (0 if self.model.tied else self.head.parameters)

    @property
    def active_parameters(self) -> float:
        """The weights of the layers that one token meets."""
        return sum(count * self.of(layer).active_parameters for layer, count in self.model.kinds.items())


class LayerShard:
    """What a shard holds of one layer. A part that the layer lacks is None."""

    def __init__(self, shard: Shard, layer: Layer) -> None:
        hidden, experts = shard.model.hidden, layer.experts
        self.own_heads: Mixer | None = layer.mixer.split(shard.tensor) if layer.mixer else None
        self.mixer: Sublayer | None = None
        self.mlp: Sublayer | None = None
        """The block that every token goes through. In a layer with experts, that is the shared experts."""
        self.one_expert: Sublayer | None = None
        self.router: tuple[Weights, ...] = ()
        """The router, and the projections to and from the experts' latent space. Every GPU holds them whole."""
        self.expert_hidden = experts.latent_size if experts and experts.latent_size else hidden
        """The numbers in a token as it is sent to an expert."""
        self.gathered_width = 0.0
        """The queries, keys and values of a token, if the GPUs must gather them since none makes a whole KV head."""
        if self.own_heads:
            *first, last = self.own_heads.projections(hidden)
            whole = layer.mixer
            if shard.splits_kv and isinstance(whole, Attention) and whole.kv_heads < shard.tensor and not whole.latent:
                self.gathered_width = whole.projections(hidden)[0].outputs
                first[0] = Weights(hidden, self.gathered_width / shard.tensor)
            self.mixer = Sublayer("projections", tuple(first), last)
        if layer.dense:
            self.mlp = _feed_forward("shared experts" if experts else "mlp", layer.dense, hidden, shard.tensor)
        if experts:
            self.one_expert = _feed_forward("experts", experts.block, self.expert_hidden, shard.expert_tensor)
            self.router = (Weights(hidden, experts.count),)
            if experts.latent_size:
                self.router += Weights(hidden, experts.latent_size), Weights(experts.latent_size, hidden)
        self.common_parameters: float = sum(each.parameters for each in (self.mixer, self.mlp, *self.router) if each)
        """All but those of the routed experts."""
        self.common_parameters += self.own_heads.other_parameters if self.own_heads else 0
        in_expert = self.one_expert.parameters if self.one_expert else 0
        self.expert_parameters = shard.experts * in_expert
        self.parameters = self.common_parameters + self.expert_parameters
        self.active_parameters = self.common_parameters + shard.model.experts_per_token * in_expert

    @property
    def heads(self) -> int:
        """This GPU's heads of attention. A recurrence has none."""
        return self.own_heads.heads if isinstance(self.own_heads, Attention) else 0

    @property
    def norms(self) -> int:
        """How many norms the layer has: one before its mixer, and one before its feed-forward blocks."""
        return bool(self.mixer) + bool(self.mlp or self.one_expert)

    def mixing(self, tokens: float, sequence: float, dtype: str | None) -> ComputeOp:
        """Return the kernel between the mixer's projections, for `tokens` in causal sequences."""
        assert self.own_heads
        work = self.own_heads.prefill(tokens, sequence, item_bytes(activation_dtype(dtype)))
        return ComputeOp(self.own_heads.name, ATTENTION, *work, activation_dtype(dtype))

    def decoding(self, sequences: float, length: float, cache_dtype: str | None, dtype: str | None) -> ComputeOp:
        """Return that kernel for one more token of each sequence, which has `length` tokens in its cache.

        `dtype` is the type of the arithmetic, which is the cache's where the GPU has that type.
        """
        heads, item = self.own_heads, number_bytes(cache_dtype)
        assert heads
        flops, moved = (sequences * each for each in heads.decode(length, item))
        if not isinstance(heads, Attention):
            return ComputeOp(heads.name, DECODE, flops, moved, activation_dtype(dtype))
        start, kind = heads.decode(_KEY_TILE, item), LATENT_DECODE if heads.latent else DECODE
        real = flops + sequences * start.flops, moved + sequences * start.bytes
        return ComputeOp(heads.name, kind, *real, dtype, ideal=(flops, moved))

    def fused_experts(
        self, picks: float, rows: float, touched: float, dtype: str | None, weight_bytes: float
    ) -> ComputeOp:
        """Return a serving engine's kernels for the routed experts, from the router's scores to the weighted sum.

        This GPU sees tokens that made so many `picks`. Of those, `rows` go to its own experts, and to `touched`
        different ones. The weights have `weight_bytes` each, and `dtype` is the type of the arithmetic.
        """
        expert, item = self.one_expert, item_bytes(activation_dtype(dtype))
        assert expert
        gemms = [gemm(expert.name, matrix, rows, dtype, touched, weight_bytes) for matrix in expert.matrices]
        # Each row is read and written to sort it by expert, and the weighted sum reads a place for every pick.
        around = (rows * expert.inner_width + (2 * rows + picks) * self.expert_hidden) * item
        kind = WIDENED_EXPERTS if weight_bytes < 1 and dtype != "fp4" else EXPERTS
        flops, moved = sum(each.flops for each in gemms), sum(each.bytes for each in gemms)
        return ComputeOp(expert.name, kind, flops, moved + around, dtype, ideal=(flops, moved))

    def mixing_flops(self, sequence: float) -> float:
        """Return the mixer's FLOPs for the mean token of a sequence, without its projections."""
        return self.own_heads.flops(sequence) if self.own_heads else 0


def _feed_forward(name: str, block: FeedForward, hidden: int, split: int) -> Sublayer:
    width = block.width / split
    return Sublayer(name, (Weights(hidden, width * (2 if block.gated else 1)),), Weights(width, hidden))


shard_of = lru_cache(maxsize=256)(Shard)
"""A search meets the same few shards thousands of times."""


def activation_dtype(dtype: str | None) -> str | None:
    """Only a layer's GEMMs run in FP8 or FP4. The rest keeps 16 bits."""
    return None if dtype in ("fp8", "fp4") else dtype


def gemm(
    name: str, matrix: Weights, rows: float, dtype: str | None, copies: float = 1, weight_bytes: float | None = None
) -> ComputeOp:
    """Multiply `rows` tokens by a matrix, or share them out among `copies` matrices, as experts are.

    A weight has the size of a number of `dtype`, unless `weight_bytes` gives another.
    """
    item = number_bytes(dtype)
    read = copies * matrix.parameters * (weight_bytes or item) + rows * matrix.inputs * item
    written = rows * matrix.outputs * item_bytes(activation_dtype(dtype))
    return ComputeOp(name, GEMM, 2 * rows * matrix.parameters, read + written, dtype)


def elementwise(moved: float, kernels: int = 1) -> ComputeOp:
    return ComputeOp("elementwise", ELEMENTWISE, 0, moved, kernels=kernels)
