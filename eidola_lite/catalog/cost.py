"""The only place where FLOPs and bytes become time."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from eidola_lite.catalog.rates import rates_of

if TYPE_CHECKING:
    from eidola_lite.catalog.accelerator import Accelerator

KERNEL_KINDS = (
    *("gemm", "attention", "elementwise", "decode", "latent_decode", "experts", "widened_experts"),
    *("sustained_gemm", "sustained_attention"),
)
"""The first seven are kernels timed by themselves. The sustained ones run back to back, as in a training step."""


class KernelCost(NamedTuple):
    """What a kernel takes of a GPU. After the floor, its arithmetic and its memory traffic run side by side."""

    compute_s: float
    """Of all the GPU's compute units."""
    memory_s: float
    """Of all the GPU's memory bandwidth."""
    floor_s: float = 0.0
    """What even the smallest such kernel takes. It is shared with nobody."""

    @property
    def alone_s(self) -> float:
        """The kernel's time with the GPU to itself."""
        return self.floor_s + max(self.compute_s, self.memory_s)

    @property
    def bound(self) -> str:
        return "compute" if self.compute_s >= self.memory_s else "memory"


def kernel_cost(
    accelerator: Accelerator, flops: float, bytes: float, dtype: str | None = None, kind: str | None = None
) -> KernelCost:
    """The cost at the rates measured for this `kind` of kernel, or at the accelerator's peaks without one."""
    compute_s = flops / accelerator.peak(dtype) if flops else 0.0
    memory_s = bytes / accelerator.require("memory_bandwidth") if bytes else 0.0
    if kind is None:
        return KernelCost(compute_s, memory_s)
    rates = rates_of(accelerator, kind, dtype)
    compute_s, memory_s = compute_s / rates.flops_share, memory_s / rates.memory_share
    if compute_s >= memory_s:
        return KernelCost(compute_s + rates.interference * memory_s, memory_s, rates.floor_s)
    return KernelCost(compute_s, memory_s + rates.interference * compute_s, rates.floor_s)
