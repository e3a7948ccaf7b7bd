"""The rates that kernels reach on each accelerator: measured on a few, and borrowed from kin by the rest.

`kernels.csv` has the fits to single kernels, and `steps.csv` those to whole training and serving steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from eidola_lite.catalog import table

if TYPE_CHECKING:
    from eidola_lite.catalog.accelerator import Accelerator

KERNELS_FILE = Path(__file__).with_name("kernels.csv")
STEPS_FILE = Path(__file__).with_name("steps.csv")

_KIN_BY_ARCHITECTURE = {
    **dict.fromkeys(["Kepler", "Pascal", "Volta", "Turing", "Ampere"], "A100"),
    "Ada Lovelace": "L40S",
    "Hopper": "H100",
    "Blackwell": "B200",
    "Blackwell Ultra": "B200",
}
_KIN_BY_VENDOR = {"AMD": "MI300X"}
_SHARE_IN_AN_ENGINE = {
    **dict.fromkeys(["decode", "latent_decode"], "decode_share"),
    **dict.fromkeys(["experts", "widened_experts"], "experts_share"),
}
_LAST_RESORT = "H100"
_MI300X_LARGE_GEMM_SHARE = 0.474
"""Published in stas00/ml-engineering: 616 TFLOP/s sustained in bf16."""
_BEST_GEMM_SHARE = {"MI300X": 0.514, "MI325X": 0.604, "MI355X": 0.68}
"""From the same source: the share of its peak that each reaches on its best shape. The later two draw more power."""


@dataclass(frozen=True)
class Rates:
    """How fast one kind of kernel runs. The defaults are the peaks."""

    floor_s: float = 0.0
    flops_share: float = 1.0
    memory_share: float = 1.0
    interference: float = 0.0
    """Of a kernel's arithmetic and its memory traffic, the shorter adds this multiple of its time to the longer."""
    measured_on: str | None = None


@cache
def _measured() -> dict[tuple[str, str, int], Rates]:
    """By accelerator, kind of kernel and bits in a number."""
    return {
        (row["accelerator"], row["kind"], int(row["bits"])): Rates(
            float(row["floor_us"]) * 1e-6,
            **{name: float(row[name]) for name in ("flops_share", "memory_share", "interference")},
            measured_on=row["accelerator"],
        )
        for row in table.rows(KERNELS_FILE)
    }


@cache
def _usual_figures() -> dict[str, float]:
    return {row["name"]: float(row["value"]) for row in table.rows(STEPS_FILE)}


def step_figures(accelerator: Accelerator | None = None) -> Mapping[str, float]:
    """The figures of `steps.csv` by name, but for those that the accelerator's own software changes."""
    return _usual_figures() | accelerator.software if accelerator and accelerator.software else _usual_figures()


def rates_of(accelerator: Accelerator, kind: str | None, dtype: str | None = None) -> Rates:
    """The rates of a kind of kernel, or the peaks where there is no kind."""
    if kind is None:
        return Rates()
    kin, bits = nearest_kin(accelerator), {"fp8": 8, "fp4": 4}.get(dtype or "", 16)
    software = tuple((accelerator.software or {}).items())
    if kind in _SHARE_IN_AN_ENGINE:
        return _in_an_engine(kin, kind, bits, software)
    if not kind.startswith("sustained_"):
        return _alone(kin, kind, bits)
    rates = _sustained(kin, kind, bits, software)
    if best := _BEST_GEMM_SHARE.get(accelerator.name):
        return replace(rates, flops_share=rates.flops_share * best / _BEST_GEMM_SHARE["MI300X"])
    return rates


@lru_cache(maxsize=1024)
def _in_an_engine(kin: str, kind: str, bits: int, software: tuple[tuple[str, float], ...]) -> Rates:
    """Each serving engine has kernels of its own, which are faster or slower than the mean of those measured."""
    alone, share = _alone(kin, kind, bits), (_usual_figures() | dict(software))[_SHARE_IN_AN_ENGINE[kind]]
    flops_share, memory_share = min(alone.flops_share * share, 1), min(alone.memory_share * share, 1)
    return replace(alone, floor_s=alone.floor_s / share, flops_share=flops_share, memory_share=memory_share)


@lru_cache(maxsize=1024)
def _sustained(kin: str, kind: str, bits: int, software: tuple[tuple[str, float], ...]) -> Rates:
    """In a step the chip runs at its power limit, and the step itself pays for starting its kernels."""
    figures = _usual_figures() | dict(software)
    if kin == "MI300X":
        # Its measured GEMMs are all small, or scaled by blocks. So it takes the H100's rates, slowed.
        other = _sustained("H100", kind, bits, software)
        flops_share = other.flops_share * _MI300X_LARGE_GEMM_SHARE / _alone("H100", "gemm", 16).flops_share
        memory_share = _sustained("B200", "sustained_gemm", 16, software).memory_share
        return replace(other, flops_share=flops_share, memory_share=memory_share)
    if kind == "sustained_attention":
        # The GB200's attention was timed as much slower than the same chip's in a B200. A step takes the better.
        alone = _alone("B200" if kin == "GB200" else kin, "attention", bits)
        return replace(alone, floor_s=0.0, flops_share=min(alone.flops_share * figures["attention_share"], 1))
    name = "fp8_share" if bits <= 8 else "gemm_share"
    held = figures[name] * (figures[f"blackwell_{name}"] if kin in ("B200", "GB200") else 1)
    return Rates(
        flops_share=min(_alone(kin, "gemm", bits).flops_share * held, 1),
        memory_share=min(_alone(kin, "gemm", 16).memory_share * figures["streaming_share"], 1),
        interference=figures["gemm_interference"],
        measured_on=_alone(kin, "gemm", bits).measured_on,
    )


@cache
def _alone(kin: str, kind: str, bits: int) -> Rates:
    """The rates of a kernel that was timed by itself."""
    measured = _measured()
    gemm = measured[kin, "gemm", 16]
    if kind == "elementwise":  # it streams through memory as a GEMM of one row does
        return gemm
    if (kin, kind, bits) in measured:
        return measured[kin, kind, bits]
    if bits < 16 and (_LAST_RESORT, kind, bits) not in measured:
        return _alone(kin, kind, 2 * bits)  # such numbers run at the shares of the next wider ones
    # Another chip's, slowed as much as this one's GEMMs are against that chip's.
    other = measured[_LAST_RESORT, kind, bits]
    slowdown = min(gemm.flops_share / measured[_LAST_RESORT, "gemm", 16].flops_share, 1)
    return replace(other, flops_share=other.flops_share * slowdown)


def nearest_kin(accelerator: Accelerator) -> str:
    """The name of the measured accelerator whose rates this one runs at: its own, if it was measured."""
    if (accelerator.name, "gemm", 16) in _measured():
        return accelerator.name
    facts = accelerator.metadata
    if "architecture" not in facts and (rows := table.variants(accelerator.name)):
        facts = rows[0]
    by_vendor = _KIN_BY_VENDOR.get(str(facts.get("vendor")), _LAST_RESORT)
    return _KIN_BY_ARCHITECTURE.get(str(facts.get("architecture")), by_vendor)


def borrowed_note(accelerator: Accelerator, kinds_and_dtypes: Iterable[tuple[str | None, str | None]]) -> str | None:
    """The sentence that says whose rates these kernels borrow, or None if all were measured on this accelerator."""
    used = [(kind, dtype) for kind, dtype in kinds_and_dtypes if kind]
    if not used:
        return None
    name, kin = accelerator.name, nearest_kin(accelerator)
    form = accelerator.metadata.get("form_factor")
    if kin == name and form and form != table.form_factor_of(table.variants(name)[0]):
        name = f"{name} {form}"
    if kin != name:
        return f"Kernel rates were not measured on the {name}: it borrows the shares of peak that the {kin} reaches."
    if any(dtype == "fp32" for _, dtype in used):
        return f"Kernel rates were not measured in fp32: the {name} borrows its shares of peak in 16 bits."
    if any(dtype == "fp4" and kind != "experts" for kind, dtype in used):
        return f"Kernel rates were not measured in fp4: the {name} borrows its shares of peak in fp8."
    for kind, dtype in used:
        kind = kind.removeprefix("sustained_")
        lender = rates_of(accelerator, kind, dtype).measured_on
        if lender != name:
            return f"The rates of {kind} kernels were not measured on the {name}: it borrows the {lender}'s, scaled."
    return None
