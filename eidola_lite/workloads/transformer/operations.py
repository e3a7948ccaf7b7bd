"""What one GPU does in a layer, before it is known which GPU: kernels, collectives, and what runs side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.cost import KernelCost, kernel_cost

GEMM, ATTENTION, ELEMENTWISE = "sustained_gemm", "sustained_attention", "elementwise"
DECODE, LATENT_DECODE, EXPERTS, WIDENED_EXPERTS = "decode", "latent_decode", "experts", "widened_experts"


@dataclass(frozen=True)
class ComputeOp:
    """One or more kernels of a kind."""

    name: str
    kind: str | None
    flops: float
    bytes: float
    dtype: str | None = None
    kernels: int = 1
    host_us: float = 0
    """What the host needs to launch it, beyond the usual."""
    ideal: tuple[float, float] | None = None
    """The FLOPs and the bytes that would do at the peaks, where the real kernel needs more."""

    def cost(self, card: Accelerator) -> KernelCost:
        return kernel_cost(card, self.flops, self.bytes, self.dtype, self.kind)

    def plus(self, other: ComputeOp) -> ComputeOp:
        name = self.name if other.name in self.name else f"{self.name} + {other.name}"
        flops, moved = self.flops + other.flops, self.bytes + other.bytes
        return ComputeOp(name, self.kind, flops, moved, self.dtype, self.kernels + other.kernels)


class WeightGradient(ComputeOp):
    """A kernel of the backward pass for which no earlier layer waits, so that a schedule may put it off."""

    @classmethod
    def of(cls, kernel: ComputeOp) -> WeightGradient:
        return cls(**vars(kernel))


@dataclass(frozen=True)
class CollectiveOp:
    """A collective. Its `axis` is the kind of parallelism that causes it, and its `group` one of the mesh's."""

    axis: str
    group: str
    kind: str
    bytes: float
    splits: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Exchange:
    """Tokens go to their experts, or come back. Its legs pass them on piece by piece, and so run side by side."""

    legs: tuple[CollectiveOp, ...]


def all_to_alls(group: str, there: Sequence[float], back: float) -> list[CollectiveOp]:
    """To the experts with so many bytes for each member of the group, and back with so many for every one."""
    is_even = min(there) == max(there)
    return [
        CollectiveOp("expert", group, "all_to_all", sum(sizes), None if is_even else tuple(sizes))
        for sizes in (there, [back] * len(there))
    ]


@dataclass(frozen=True)
class Gaps:
    """The time between a layer's kernels, all together."""

    duration: float


class Narrowing(Gaps):
    """What some kernels take longer since they are launched on only a part of the compute units."""


@dataclass(frozen=True)
class Overlap:
    """`beside` runs on another stream while `main` runs. What follows waits for both."""

    beside: tuple[CollectiveOp | Exchange, ...]
    main: tuple[Operation, ...]


Operation = ComputeOp | CollectiveOp | Exchange | Gaps | Overlap


def leaves(operations: Iterable[Operation]) -> Iterator[ComputeOp | CollectiveOp | Gaps]:
    for operation in operations:
        if isinstance(operation, Overlap):
            yield from leaves(operation.beside + operation.main)
        elif isinstance(operation, Exchange):
            yield from operation.legs
        else:
            yield operation


def merged(operations: Iterable[Operation], card: Accelerator) -> list[Operation]:
    """The same work in fewer operations, each of which will be a phase to simulate.

    Kernels between two collectives become one if their costs simply add: those of a kind and with the same bound.
    All elementwise kernels become one, at the start.
    """
    done: list[Operation] = []
    elementwise: ComputeOp | None = None
    open_at: dict[tuple[object, ...], int] = {}
    for operation in operations:
        if not isinstance(operation, ComputeOp):
            if isinstance(operation, Overlap):
                operation = Overlap(operation.beside, tuple(merged(operation.main, card)))
            done.append(operation)
            open_at.clear()
        elif operation.kind == ELEMENTWISE:
            elementwise = elementwise.plus(operation) if elementwise else operation
        else:
            index = open_at.setdefault((operation.kind, operation.dtype, operation.cost(card).bound), len(done))
            if index < len(done) and isinstance(earlier := done[index], ComputeOp):
                done[index] = earlier.plus(operation)
            else:
                done.append(operation)
    return [elementwise, *done] if elementwise else done


def at_peak(operations: Iterable[Operation]) -> list[Operation]:
    """The ideal: every kernel at the peaks, and elementwise work fused into its neighbours at no cost."""
    ideal: list[Operation] = []
    for each in operations:
        if isinstance(each, Overlap):
            ideal.append(Overlap(each.beside, tuple(at_peak(each.main))))
        elif not isinstance(each, ComputeOp):
            ideal.append(each)
        elif each.kind != ELEMENTWISE:
            ideal.append(ComputeOp(each.name, None, *(each.ideal or (each.flops, each.bytes)), each.dtype))
    return ideal


def launched(
    operations: Sequence[Operation], card: Accelerator, kernel_us: float, collective_us: float, host_us: float
) -> list[Operation]:
    """Merged, and with the time for which the GPU runs none of them.

    That is a gap at each kernel and at each collective that kernels wait for, and the wait for a host that cannot
    keep up. The host needs `host_us` for each GEMM or attention kernel, with the small kernels around it.
    """
    kernels = [each for each in leaves(operations) if isinstance(each, ComputeOp)]
    blocking = sum(isinstance(each, CollectiveOp | Exchange) for each in operations)
    gaps_s = sum(each.kernels for each in kernels) * kernel_us * 1e-6
    fewer = merged(operations, card)
    running_s = sum(each.cost(card).alone_s for each in leaves(fewer) if isinstance(each, ComputeOp))
    host_s = sum((each.kind != ELEMENTWISE) * host_us + each.host_us for each in kernels) * 1e-6
    return [Gaps(max(gaps_s, host_s - running_s) + blocking * collective_us * 1e-6), *fewer]
