"""The time of one iteration of a worker, from the shape of its batch.

A layer's kernels and collectives run one after another, and every collective waits for all its GPUs. So a pass takes
the sum of their times. Each of them depends on one number of the shape, such as the tokens, and is cached by it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from eidola_lite.catalog.rates import step_figures
from eidola_lite.workloads.kernels.routing import expert_loads
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.interpolation import interpolated
from eidola_lite.workloads.transformer.models import Layer
from eidola_lite.workloads.transformer.operations import ELEMENTWISE, ComputeOp
from eidola_lite.workloads.transformer.served_shard import PromptPiece, ServedShard

_KERNEL_TOLERANCE, _COLLECTIVE_TOLERANCE = 0.005, 0.03
"""How far from straight a time may be between two numbers of tokens. Half of that interval is then used."""


class BatchShape(NamedTuple):
    """A worker's tensor groups move in step, so all but the experts take as long as they do on the busiest group."""

    tokens: int
    """Those of the busiest tensor group: one for each sequence that decodes, and the pieces of prompts."""
    all_tokens: int
    """Those of all the groups, which share the experts."""
    decoding: int
    """The sequences that decode in the group with most tokens in its cache."""
    length: float
    """The mean number of tokens in their caches."""
    sequences: int
    """The most that any group samples a token for."""
    pieces: tuple[PromptPiece, ...] = ()
    """The pieces of prompts in the group that has most."""


class IterationTime(NamedTuple):
    """The seconds of an iteration, by their cause."""

    weights: float
    """All kernels that take tokens through weights, whether reading or multiplying is what limits them."""
    cache: float
    """Attention, or a recurrence's scan."""
    exchange: float
    all_reduce: float
    host: float


class IterationTimer:
    """Times the iterations of all workers that are alike."""

    def __init__(self, served: ServedShard, collectives: WorkerCollectives | None = None, slowness: float = 1) -> None:
        """`slowness` is that of the worker's slowest GPU, for which the others wait in every layer.

        Without `collectives`, traffic takes no time.
        """
        self._served, self._slowness, self._figures = served, slowness, step_figures(served.card)
        self.admission_iterations = self._figures["admission_iterations"]
        self._kinds = kinds = served.model.kinds
        self._load = max(expert_loads(served.model.experts, served.shard.expert, 0))
        alike = {layer.mixer: layer for layer in kinds if layer.mixer}
        self._mixing = Counter(alike[layer.mixer] for layer in served.model.layers if layer.mixer)
        self._with_experts = sum(count for layer, count in kinds.items() if layer.experts)
        self._all_reduces = sum(count * served.shard.of(layer).norms for layer, count in kinds.items())
        self._own_s = interpolated(self._own_kernels_s, _KERNEL_TOLERANCE)
        self._experts_s = interpolated(self._expert_kernels_s, _KERNEL_TOLERANCE)
        self._head_s = cache(self._head_kernels_s)
        self._decode_mixing_s = lru_cache(maxsize=2**16)(self._decode_mixing_kernels_s)
        self._prefill_mixing_s = lru_cache(maxsize=1024)(self._prefill_mixing_kernels_s)
        traffic = (collectives.all_reduce_s, collectives.logits_s, collectives.exchange_s) if collectives else ()
        timed = [interpolated(each, _COLLECTIVE_TOLERANCE) for each in traffic] or [lambda tokens: 0.0] * 3
        self._all_reduce_s, self._logits_s, self._exchange_s = timed
        self.kernels = [
            *(each for layer, count in kinds.items() for each in self._kernels_of(layer) * count),
            *served.head(1),
        ]
        """Those of a pass with one token. Any other pass has as many."""
        self._gaps_s = sum(each.kernels for each in self.kernels) * self._figures["graph_gap_us"] * 1e-6
        self._launches = sum(each.kind != ELEMENTWISE for each in self.kernels)

    def __call__(self, shape: BatchShape) -> IterationTime:
        weights = self._own_s(shape.tokens) + self._experts_s(shape.all_tokens) + self._head_s(shape.sequences)
        mixing = self._decode_mixing_s(shape.decoding, round(shape.length)) if shape.decoding else 0.0
        host = self._gaps_s
        if shape.pieces:  # no graph has this shape, so the host launches each kernel, and may not keep up
            mixing += self._prefill_mixing_s(shape.pieces)
            host = max(host, self._launches * self._figures["engine_host_us"] * 1e-6 - weights - mixing)
        return IterationTime(
            weights * self._slowness,
            mixing * self._slowness,
            self._with_experts * self._exchange_s(shape.tokens),
            self._all_reduces * self._all_reduce_s(shape.tokens) + self._logits_s(shape.sequences),
            host + self._figures["token_gap_us"] * 1e-6,
        )

    def _kernels_of(self, layer: Layer) -> list[ComputeOp]:
        served = self._served
        mixing = [served.decode_mixing(layer, 1, 1)] if layer.mixer else []
        return [
            *served.projections(layer, 1),
            *mixing,
            *served.feeding(layer, 1),
            *served.experts(layer, 1, self._load),
        ]

    def _own_kernels_s(self, tokens: int) -> float:
        served, total_s = self._served, 0.0
        for layer, count in self._kinds.items():
            kernels = served.projections(layer, tokens) + served.feeding(layer, tokens)
            total_s += count * (self._seconds(kernels) + kernels[0].cost(served.card).floor_s)
        return total_s

    def _expert_kernels_s(self, tokens: int) -> float:
        kinds = self._kinds.items()
        return sum(count * self._seconds(self._served.experts(layer, tokens, self._load)) for layer, count in kinds)

    def _head_kernels_s(self, sequences: int) -> float:
        return self._seconds([*self._served.head(sequences), self._served.sampling(sequences)])

    def _decode_mixing_kernels_s(self, sequences: int, length: float) -> float:
        served, total_s = self._served, 0.0
        for layer, count in self._mixing.items():
            total_s += count * served.decode_mixing(layer, sequences, length).cost(served.card).alone_s
        return total_s

    def _prefill_mixing_kernels_s(self, pieces: Sequence[PromptPiece]) -> float:
        kinds = self._mixing.items()
        return sum(count * self._seconds([self._served.prefill_mixing(layer, pieces)]) for layer, count in kinds)

    def _seconds(self, kernels: Iterable[ComputeOp]) -> float:
        """Leave out the floor of elementwise kernels. As in `operations.merged`, a layer has only one."""
        costs = ((each.kind, each.cost(self._served.card)) for each in kernels)
        return sum(cost.alone_s - (cost.floor_s if kind == ELEMENTWISE else 0) for kind, cost in costs)
