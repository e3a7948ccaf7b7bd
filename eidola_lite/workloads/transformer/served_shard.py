"""One GPU's part of a model as an inference engine runs it: the kernels for so many tokens, and the memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from eidola_lite.catalog import Accelerator
from eidola_lite.workloads.base import item_bytes
from eidola_lite.workloads.transformer import blocks
from eidola_lite.workloads.transformer.blocks import Shard, Sublayer, activation_dtype, elementwise
from eidola_lite.workloads.transformer.keys import check_dtype
from eidola_lite.workloads.transformer.memory import Memory, reserved_bytes
from eidola_lite.workloads.transformer.metrics import SAMPLING
from eidola_lite.workloads.transformer.models import Layer
from eidola_lite.workloads.transformer.operations import ComputeOp
from eidola_lite.workloads.transformer.weights import PRECISIONS, Precision, number_bytes

PromptPiece = tuple[int, int]
"""The tokens of a prompt that an iteration takes: from the first number up to the second."""


def check_types(card: Accelerator, *dtypes: str | None) -> None:
    for dtype in dtypes:
        check_dtype(card, dtype if dtype != "fp4" else None)  # any card can widen 4 bits as it reads them


class ServedShard:
    """A layer runs its `projections`, its mixing, its `feeding` and then its `experts`."""

    def __init__(self, shard: Shard, card: Accelerator, dtype: str | None) -> None:
        self.shard, self.card, self.model, self._dtype = shard, card, shard.model, dtype
        self.item = item_bytes(activation_dtype(dtype))
        """The bytes of one number of the hidden state."""
        self._cache_item = number_bytes(self.model.kv_dtype)
        self._cache_arithmetic = self.arithmetic(PRECISIONS["fp8"]) if self._cache_item < 2 else activation_dtype(dtype)

    def hidden_bytes(self, tokens: float) -> float:
        return tokens * self.model.hidden * self.item

    def logit_bytes(self, sequences: float) -> float:
        return sequences * max(self.model.vocabulary, 1) * self.item

    def arithmetic(self, precision: Precision) -> str | None:
        """Return the type of a GEMM. A card that lacks the checkpoint's type widens the weights as it reads them."""
        has_it = precision.dtype and getattr(self.card, f"{precision.dtype}_flops")
        return precision.dtype if has_it else activation_dtype(self._dtype)

    def projections(self, layer: Layer, tokens: float) -> list[ComputeOp]:
        """Return the kernels before and after the mixing."""
        mixer, stored = self.shard.of(layer).mixer, layer.precisions
        if not mixer:
            return []
        return [self._norm(tokens), *self._block(mixer, tokens, stored.mixer_input, last=stored.mixer_output)]

    def prefill_mixing(self, layer: Layer, pieces: Sequence[PromptPiece]) -> ComputeOp:
        """Return the attention or the scan over pieces of prompts. Each is a longer prompt's less a shorter one's."""
        own, signs = self.shard.of(layer), Counter(end for _, end in pieces)
        signs.subtract(first for first, _ in pieces if first)
        kernels = [own.mixing(times * length, length, self._dtype) for length, times in signs.items()]
        return replace(kernels[0], flops=sum(k.flops for k in kernels), bytes=sum(k.bytes for k in kernels))

    def decode_mixing(self, layer: Layer, sequences: float, length: float) -> ComputeOp:
        """Return the same for one more token of each sequence, which has `length` tokens in its cache."""
        return self.shard.of(layer).decoding(sequences, length, self.model.kv_dtype, self._cache_arithmetic)

    def feeding(self, layer: Layer, tokens: float) -> list[ComputeOp]:
        """Return the kernels of the feed-forward block that all tokens go through, and of the router."""
        own = self.shard.of(layer)
        kernels = self._block(own.mlp, tokens, layer.precisions.dense) if own.mlp else []
        kernels += [blocks.gemm("router", each, tokens, activation_dtype(self._dtype)) for each in own.router]
        return [self._norm(tokens), *kernels] if kernels else []

    def experts(self, layer: Layer, tokens: float, load: float) -> list[ComputeOp]:
        """Return the kernels of the routed experts. `tokens` are those of all the GPUs that share the experts.

        This GPU's experts get `load` times the mean number of them.
        """
        own, shard, picks = self.shard.of(layer), self.shard, self.model.experts_per_token
        if not own.one_expert:
            return []
        rows = tokens * picks * load / shard.expert
        # Only the weights of experts that get a token are read. Each token chooses at random.
        passed_over = max(1 - load * picks / (shard.expert * shard.experts), 0) ** tokens
        own_tokens = tokens * shard.tensor / (shard.expert * shard.expert_tensor)
        stored, touched = layer.precisions.experts, shard.experts * (1 - passed_over)
        return [own.fused_experts(own_tokens * picks, rows, touched, self.arithmetic(stored), stored.bytes)]

    def head(self, sequences: float) -> list[ComputeOp]:
        """Only each sequence's last token needs logits."""
        if not self.model.vocabulary:
            return []
        stored = self.model.head_precision
        return [blocks.gemm("head", self.shard.head, sequences, self.arithmetic(stored), 1, stored.bytes)]

    def sampling(self, sequences: float) -> ComputeOp:
        return ComputeOp(SAMPLING, None, 0, self.logit_bytes(sequences))

    def _norm(self, tokens: float) -> ComputeOp:
        """Engines fuse it with the residual's sum, which makes two reads and two writes."""
        return elementwise(4 * self.hidden_bytes(tokens))

    def _block(
        self, block: Sublayer, rows: float, precision: Precision, last: Precision | None = None
    ) -> list[ComputeOp]:
        precisions = [*[precision] * len(block.first), last or precision]
        gemms = [
            blocks.gemm(block.name, matrix, rows, self.arithmetic(each), 1, each.bytes)
            for matrix, each in zip(block.matrices, precisions)
        ]
        narrow = sum(each.dtype != activation_dtype(each.dtype) for each in gemms)
        casts = [elementwise(0, kernels=narrow)] if narrow else []
        return [*gemms, elementwise(rows * block.inner_width * self.item), *casts]

    def cache_bytes(self, length: float) -> float:
        """Return this GPU's part of the cache of one sequence."""
        kinds = ((count, self.shard.of(layer).own_heads) for layer, count in self.model.kinds.items())
        return sum(count * heads.cache_bytes(length, self._cache_item) for count, heads in kinds if heads)

    def memory(self, cache_bytes: float, tokens: float) -> Memory:
        """Return what the GPU needs with such a cache, if it takes at most so many tokens at once."""
        widest = 0.0
        for own in map(self.shard.of, self.model.kinds):
            uses = (own.mixer, 1), (own.mlp, 1), (own.one_expert, self.model.experts_per_token)
            widest = max(widest, *(times * block.inner_width for block, times in uses if block))
        return {
            "weights_bytes": self._weights_bytes,
            "kv_cache_bytes": cache_bytes,
            "activations_bytes": tokens * (2 * self.model.hidden + widest) * self.item,
            "reserved_bytes": reserved_bytes(self.card),
        }

    @cached_property
    def _weights_bytes(self) -> float:
        model, shard = self.model, self.shard
        head = 0 if model.tied else shard.head.parameters * model.head_precision.bytes
        in_layers = sum(count * self._layer_bytes(layer) for layer, count in model.kinds.items())
        return shard.embedding_parameters * self.item + head + in_layers

    def _layer_bytes(self, layer: Layer) -> float:
        """Return the bytes of a layer's weights. Routers and convolutions are never quantized."""
        own, stored = self.shard.of(layer), layer.precisions
        parts = [(own.expert_parameters, stored.experts), (own.mlp.parameters if own.mlp else 0, stored.dense)]
        if own.mixer:
            parts += [(each.parameters, stored.mixer_input) for each in own.mixer.first]
            parts.append((own.mixer.last.parameters, stored.mixer_output))
        others = own.parameters - sum(count for count, _ in parts)
        return sum(count * precision.bytes for count, precision in parts) + others * self.item
