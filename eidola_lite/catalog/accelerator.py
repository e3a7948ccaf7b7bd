"""One kind of accelerator, and its roofline."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from eidola_lite import units
from eidola_lite.catalog import table
from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.catalog.description import described
from eidola_lite.catalog.rates import step_figures
from eidola_lite.display import markup
from eidola_lite.errors import InputError, listed, quoted, unknown
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice, text

DTYPES = ("fp32", "fp16", "bf16", "fp8", "fp4")


def _peak(value: Quantity, name: str) -> float:
    return units.positive(units.flops(value, name), name)


def _software(figures: Any, name: str) -> dict[str, float]:
    if not isinstance(figures, Mapping):
        raise InputError(f"{name} must be a mapping of figures, such as gemm_share: 0.8, not {quoted(figures)}")
    known = step_figures()
    named = {choice(key, "software figure", known): value for key, value in figures.items()}
    # A cost may be nothing, but a rate may not.
    return {key: (units.positive if key.endswith("_share") else units.number)(v, key) for key, v in named.items()}


_COUNT = partial(units.whole, least=1, most=2**24)
FIGURES: dict[str, Callable[[Any, str], Any]] = {
    "memory_bandwidth": units.bandwidth,
    **dict.fromkeys(["peak_flops", *(f"{dtype}_flops" for dtype in DTYPES)], _peak),
    **dict.fromkeys(["compute_units", "occupancy", "link_count", "chips", "cache_line"], _COUNT),
    "clock_hz": units.positive,
    "link": text,
    "link_bandwidth": units.bandwidth,
    "read_latency": units.seconds,
    "launch_cost": units.seconds,
    "software": _software,
}
"""What can be given to an Accelerator, each with what checks it. Bandwidths are per direction."""
_DEFAULTS = {"occupancy": 1, "chips": 1, "cache_line": 64, **table.ASSUMED}


@dataclass(frozen=True, init=False, repr=False)
class Accelerator:
    """A kind of GPU or other accelerator, `count` of them. Figures are per chip, in SI units.

    A name from the catalog brings its figures, which keywords override. An unknown figure is None.

    Args:
        name: One from the catalog, in any case, or your own.
        memory: Its size, such as `40GB`. For a name from the catalog it chooses among the real variants.
        count: How many of them a machine made from this has.
        metadata: Facts that set no figure, such as `year`. Its `architecture` or `vendor` says whose kernel
            rates an unmeasured accelerator borrows.
        form_factor: `SXM`, `PCIe` or `NVL`, which chooses among the real variants too.
        **figures: Any of those in docs/catalog.md, such as `peak_flops` or `memory_bandwidth`.

    Example:
        >>> h100 = Accelerator("H100")
        >>> h100.memory, round(h100.ridge(), 1), h100.bound(flops=1e9, bytes=1e9)
        ('80GB', 295.2, 'memory')
    """

    name: str
    memory: str
    count: float
    metadata: Mapping[str, Any] = field(hash=False)
    memory_bandwidth: float | None
    fp32_flops: float | None
    fp16_flops: float | None
    bf16_flops: float | None
    fp8_flops: float | None
    fp4_flops: float | None
    compute_units: int | None
    occupancy: int
    """Workgroups that one compute unit holds at once."""
    clock_hz: float | None
    link: str | None
    link_count: int | None
    link_bandwidth: float | None
    """Of one link, in one direction."""
    chips: int
    """GPUs that software sees in one unit: 2 for an MI250X, 4 for a TPUv5p_8."""
    read_latency: float
    launch_cost: float
    cache_line: int
    software: dict[str, float] | None = field(hash=False)
    """The figures of training and serving in which the software on it differs from the usual. `calibrate` fits them."""

    def __init__(
        self,
        name: str,
        memory: str = "",
        count: float = 1,
        metadata: Mapping[str, Any] | None = None,
        *,
        form_factor: str | None = None,
        **figures: Quantity,
    ) -> None:
        known: dict[str, Any] = {}
        if candidates := table.variants(text(name, "name")):
            row = table.pick(candidates, memory, form_factor and text(form_factor, "form_factor"))
            name, memory, known = row["name"], f"{row['memory_gb']}GB", table.figures(row)
            metadata = table.metadata(row) | dict(metadata or {})
        elif form_factor:
            metadata = {"form_factor": form_factor, **(metadata or {})}
        self._fill(name, memory, count, metadata or {}, known | _checked(figures))

    def _fill(
        self, name: str, memory: str, count: Quantity, metadata: Mapping[str, Any], figures: Mapping[str, Any]
    ) -> None:
        if memory:
            units.size(memory, "memory")
        if not isinstance(metadata, Mapping):
            raise InputError(f"metadata must be a mapping, not {quoted(metadata)}")
        count = units.positive(count, "count")
        values = {**_DEFAULTS, **figures, "name": text(name, "name"), "memory": str(memory)}
        values |= {"count": int(count) if count.is_integer() else count, "metadata": deepcopy(dict(metadata))}
        vars(self).update({each.name: values.get(each.name) for each in fields(self)})

    @classmethod
    def from_name(cls, name: str, **overrides: Any) -> Accelerator:
        """Look an accelerator up in the catalog.

        Args:
            name: Case and separators don't matter. An unknown name is an error.
            **overrides: The other arguments of an `Accelerator`.

        Returns:
            The accelerator.

        Example:
            >>> str(Accelerator.from_name("rtx 4090", count=2))
            '2xRTX_4090'
        """
        accelerator = cls(name, **overrides)
        if accelerator.name not in table.names():
            raise unknown("accelerator", name, table.names())
        return accelerator

    def with_count(self, count: float) -> Accelerator:
        """Change how many there are.

        Args:
            count: The new number.

        Returns:
            A new accelerator.

        Example:
            >>> str(Accelerator("H100").with_count(8))
            '8xH100'
        """
        return from_figures(self.name, self.memory, count, self.metadata, figures_of(self))

    def with_figures(self, **figures: Quantity | Mapping[str, float]) -> Accelerator:
        """Supply or change some figures.

        Args:
            **figures: Any of those in docs/catalog.md, such as `peak_flops` or `memory_bandwidth`.

        Returns:
            A new accelerator.

        Example:
            >>> Accelerator("H100").with_figures(memory_bandwidth="1TB/s").ridge()
            989.0
        """
        return from_figures(self.name, self.memory, self.count, self.metadata, figures_of(self) | _checked(figures))

    def require(self, figure: str) -> Any:
        """Get a figure that must be known.

        Args:
            figure: Its name.

        Returns:
            Its value. If it is unknown, an error says how to supply it.

        Example:
            >>> Accelerator("H100").require("compute_units")
            132
        """
        value = getattr(self, figure)
        if value is None:
            raise self._lacks(figure)
        return value

    def _lacks(self, figure: str, hint: str = "") -> InputError:
        return InputError(
            f"the {self.name} has no known {figure}. {hint}Supply it with "
            f"accelerator.with_figures({figure}=...), with the spec {self.name}:{figure}=..., or under "
            "`accelerator` in a topology file"
        )

    def peak(self, dtype: str | None = None) -> float:
        """The height of the roofline.

        Args:
            dtype: `fp32`, `fp16`, `bf16`, `fp8` or `fp4`. By default the larger of fp16 and bf16, else fp32.

        Returns:
            Dense FLOP/s.

        Example:
            >>> Accelerator("A100").peak("fp32") / 1e12
            19.5
        """
        if dtype is None:
            peak = max(self.fp16_flops or 0, self.bf16_flops or 0) or self.fp32_flops
            if not peak:
                raise self._lacks("peak_flops")
            return peak
        figure = f"{choice(dtype, 'dtype', DTYPES)}_flops"
        if getattr(self, figure) is None:
            others = [each for each in DTYPES if getattr(self, f"{each}_flops")]
            raise self._lacks(figure, f"It has peaks for {listed(others)}. " if others else "")
        return getattr(self, figure)

    def ridge(self, dtype: str | None = None) -> float:
        """The intensity above which compute binds, and below which memory does.

        Args:
            dtype: As for `peak`.

        Returns:
            FLOPs per byte.

        Example:
            >>> round(Accelerator("A100").ridge())
            153
        """
        return self.peak(dtype) / self.require("memory_bandwidth")

    def attainable(self, intensity: float, dtype: str | None = None) -> float:
        """The roofline at one intensity.

        Args:
            intensity: FLOPs per byte.
            dtype: As for `peak`.

        Returns:
            The most FLOP/s.

        Example:
            >>> Accelerator("H100").attainable(10) / 1e12
            33.5
        """
        return min(self.peak(dtype), units.number(intensity, "intensity") * self.require("memory_bandwidth"))

    def time_s(self, flops: Quantity = 0, bytes: Quantity = 0, dtype: str | None = None) -> float:
        """The time of a phase that has the whole chip to itself, at the peaks.

        Args:
            flops: The arithmetic to do.
            bytes: What it reads from memory and writes to it.
            dtype: As for `peak`.

        Returns:
            Seconds.

        Example:
            >>> Accelerator("H100").time_s(bytes="3.35GB")
            0.001
        """
        return kernel_cost(self, units.flops(flops), units.size(bytes), dtype).alone_s

    def bound(self, flops: Quantity = 0, bytes: Quantity = 0, dtype: str | None = None) -> str:
        """What limits a phase at the peaks.

        Args:
            flops: The arithmetic to do.
            bytes: What it reads from memory and writes to it.
            dtype: As for `peak`.

        Returns:
            `compute` or `memory`.

        Example:
            >>> Accelerator("H100").bound(flops=1e12, bytes="1GB")
            'compute'
        """
        return kernel_cost(self, units.flops(flops), units.size(bytes), dtype).bound

    def __str__(self) -> str:
        return self.name if self.count == 1 else f"{self.count:g}x{self.name}"

    def __repr__(self) -> str:
        return f"Accelerator({self.name!r}, memory={self.memory!r}, count={self.count})"

    def _repr_html_(self) -> str:
        return markup.card(str(self), markup.facts(described(facts_of(self))))


def _checked(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Figures in SI numbers, with `peak_flops` as the two peaks that it stands for."""
    for key in figures.keys() - FIGURES.keys():
        raise unknown("accelerator figure", key, FIGURES)
    checked = {key: FIGURES[key](value, key) for key, value in figures.items()}
    peak = checked.pop("peak_flops", None)
    return {"fp16_flops": peak, "bf16_flops": peak} | checked if peak else checked


def from_figures(
    name: str, memory: str, count: Quantity, metadata: Mapping[str, Any], figures: Mapping[str, Any]
) -> Accelerator:
    """An accelerator with just these figures, whatever the catalog says of its name."""
    accelerator = object.__new__(Accelerator)
    accelerator._fill(name, memory, count, metadata, _checked(figures))
    return accelerator


def figures_of(accelerator: Accelerator) -> dict[str, Any]:
    """Its known figures, by the keywords that set them."""
    return {key: value for key in FIGURES if (value := getattr(accelerator, key, None)) is not None}


def facts_of(card: Accelerator, dtype: str | None = None) -> dict[str, Any]:
    """All that is known of it, with its peak and its ridge for one number type."""
    try:
        peak = card.peak(dtype)
    except InputError:
        peak = None
    return {
        **{"name": card.name, "memory": card.memory, "memory_bytes": units.size(card.memory or 0), **card.metadata},
        **{"peak_flops": peak, "ridge": peak / card.memory_bandwidth if peak and card.memory_bandwidth else None},
        **{f"{key}_s" if key in table.ASSUMED else key: value for key, value in figures_of(card).items()},
    }


def of_row(row: table.Row, count: float = 1) -> Accelerator:
    """The variant that one row of the catalog describes."""
    return Accelerator(row["name"], f"{row['memory_gb']}GB", count, form_factor=table.form_factor_of(row))
