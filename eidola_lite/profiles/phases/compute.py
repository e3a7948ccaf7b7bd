"""Phases that keep to their own GPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from eidola_lite import units
from eidola_lite.catalog.accelerator import DTYPES
from eidola_lite.catalog.cost import KERNEL_KINDS
from eidola_lite.errors import InputError
from eidola_lite.profiles.phases.base import Labels, Phase, changed
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice

LATE_START = "a late start"
"""The name of time in which a stream waits for its `at`."""


@dataclass(frozen=True, init=False, repr=False)
class Compute(Phase):
    """Work of a fixed duration, or of FLOPs and bytes that share the GPU with other such work.

    Args:
        duration: The time that it takes, whatever else the GPU does. Give this, or `flops` and `bytes`.
        flops: The arithmetic to do.
        bytes: What it reads from memory and writes to it.
        dtype: The number type, which sets the peak: `fp32`, `fp16`, `bf16`, `fp8` or `fp4`. By default 16 bits.
        kind: `gemm`, `attention` or `elementwise`, to run at the rates measured for such kernels. Without
            a kind it runs at the peaks.
        **labels: Those of any `Phase`.

    Example:
        >>> Compute("10us"), Compute(flops=2e12, bytes="1GB", kind="gemm").bytes
        (Compute(duration=1e-05), 1000000000)
    """

    op = "compute"
    duration: float | None = None
    flops: float = 0
    bytes: float = 0
    dtype: str | None = None
    kind: str | None = None

    def __init__(
        self,
        duration: Quantity | None = None,
        *,
        flops: Quantity | None = None,
        bytes: Quantity | None = None,
        dtype: str | None = None,
        kind: str | None = None,
        **labels: Unpack[Labels],
    ) -> None:
        fields = self._label(labels) if labels else self.__dict__
        if duration is not None:
            if flops or bytes:
                raise InputError("compute takes either a duration, or flops and bytes")
            if dtype is not None or kind is not None:
                raise InputError(f"{'kind' if dtype is None else 'dtype'} has no effect on a fixed duration")
            fields["duration"] = units.seconds(duration, "duration")
            return
        if flops is None and bytes is None:
            raise InputError("compute takes either a duration, or flops and bytes")
        if flops is not None:
            fields["flops"] = units.flops(flops)
        if bytes is not None:
            fields["bytes"] = units.size(bytes)
        if dtype is not None:
            fields["dtype"] = choice(dtype, "dtype", DTYPES)
        if kind is not None:
            fields["kind"] = choice(kind, "kind", KERNEL_KINDS)

    def scaled(self, factor: float) -> Compute:
        """The same phase with more or less work.

        Args:
            factor: What its duration, or its FLOPs and bytes, are multiplied by.

        Returns:
            A new phase.

        Example:
            >>> Compute("10us").scaled(2).duration
            2e-05
        """
        if "_is_timed" in self.__dict__:
            return self
        if self.duration is not None:
            return changed(self, duration=self.duration * factor)
        return changed(self, flops=self.flops * factor, bytes=self.bytes * factor)


def timed_on_the_machine(duration: float, name: str) -> Compute:
    """A phase whose duration a program has found on the run's own machine, and which nothing may scale again."""
    phase = Compute(duration)
    phase.__dict__.update(name=name, _is_timed=True)
    return phase


def ending_collective(phase: Compute, number: int) -> Compute:
    """The phase, with a note that it stands for the end of an expanded collective and is no real compute."""
    return changed(phase, _collective=number)


def collective_ended_by(phase: Compute) -> int | None:
    return phase.__dict__.get("_collective")


@dataclass(frozen=True, init=False, repr=False)
class Idle(Phase):
    """Time that the host takes, in which the stream does nothing.

    Args:
        duration: How long.
        **labels: Those of any `Phase`.

    Example:
        >>> Idle("2ms", name="data loader").duration
        0.002
    """

    op = "idle"
    duration: float = -1

    def __init__(self, duration: Quantity, **labels: Unpack[Labels]) -> None:
        self._label(labels)["duration"] = units.seconds(duration, "duration")
