"""Kernel times on another accelerator, estimated from the rates that such kernels reach on the two."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import Any

from eidola_lite.catalog import Accelerator, load_accelerator, table
from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.catalog.rates import borrowed_note
from eidola_lite.errors import InputError, listed, located, quoted, squash
from eidola_lite.importers.replay.events import COPY, HOST, Event, Ranks
from eidola_lite.importers.replay.script import Retime
from eidola_lite.importers.report import Report

_ATTENTION = re.compile(r"fmha|flash|attention|attn|sdpa", re.IGNORECASE)
_MATRIX = re.compile(
    r"gemm|matmul|cijk_|nvjet|xmma|cutlass|conv(?!ert)|[wd]grad|fprop|winograd|scudnn|\d{3,5}cudnn", re.IGNORECASE
)
_DTYPES = {
    "fp32": re.compile(r"sgemm|scudnn|simt|_f32f32_f32f32", re.IGNORECASE),
    "fp8": re.compile(r"e4m3|e5m2|fp8", re.IGNORECASE),
}
_MUCH = 1e15
"""FLOPs or bytes, to ask the cost model for a rate."""


def retimer(ranks: Ranks, target: Any, recorded_on: Any, report: Report) -> Retime:
    """Make the function that gives a kernel's time on the `target` accelerator.

    GEMMs and attention are taken as bound by FLOP/s, and all other kernels by memory bandwidth.
    """
    with located("retime"):
        new = load_accelerator(target)
    with located("recorded_on"):
        old = _recorded_accelerator(ranks) if recorded_on is None else load_accelerator(recorded_on)

    @cache
    def change(kind: str, dtype: str | None) -> tuple[float, float, float]:
        """The factor on such a kernel's time above its floor, and that floor on the old GPU and on the new."""
        flops, size = (0, _MUCH) if kind == "elementwise" else (_MUCH, 0)
        # A GPU without the type would run the kernel in 16 bits.
        dtype = dtype if dtype and getattr(old, f"{dtype}_flops") else None
        new_dtype = dtype if dtype and getattr(new, f"{dtype}_flops") else None
        before, after = kernel_cost(old, flops, size, dtype, kind), kernel_cost(new, flops, size, new_dtype, kind)
        return (after.alone_s - after.floor_s) / (before.alone_s - before.floor_s), before.floor_s, after.floor_s

    gemm, attention, rest = (change(kind, None)[0] for kind in ("gemm", "attention", "elementwise"))
    report.say(
        f"Changed kernel times from the {old.name} to the {new.name}, at the rates measured for each: by {gemm:.3g} "
        f"for GEMMs, {attention:.3g} for attention and {rest:.3g} for the rest, above each kernel's floor."
    )
    report.warn(
        f"Kernel times are an estimate: they were retimed from the {old.name} to the {new.name} by each kernel's kind, "
        "which its name tells."
    )

    for card in (old, new):
        if note := borrowed_note(card, [(kind, None) for kind in ("gemm", "attention")]):
            report.warn(note)

    def retimed(event: Event, time_s: float) -> float:
        is_traffic = event.call and not (event.rule and event.rule.compute)
        leaves_the_gpu = event.kind == COPY and not re.search(r"DtoD|Device-to-Device", event.name)
        if is_traffic or leaves_the_gpu or event.kind == HOST:
            return time_s
        factor, old_floor_s, new_floor_s = change(*_kind_of(event.name))
        if time_s < old_floor_s:  # a kernel that is quicker than the floor changes as the floor does
            return time_s * new_floor_s / old_floor_s
        return new_floor_s + (time_s - old_floor_s) * factor

    return retimed


@lru_cache(maxsize=4096)
def _kind_of(kernel: str) -> tuple[str, str | None]:
    """The kind of a kernel and its number type, by its name. None stands for 16 bits."""
    if _ATTENTION.search(kernel):
        kind = "attention"
    elif _MATRIX.search(kernel):
        kind = "gemm"
    else:
        return "elementwise", None
    return kind, next((dtype for dtype, pattern in _DTYPES.items() if pattern.search(kernel)), None)


def _recorded_accelerator(ranks: Ranks) -> Accelerator:
    names = sorted({trace.device_name for trace in ranks.values() if trace.device_name})
    found = {accelerator_named(name) for name in names}
    if len(found) != 1 or (only := found.pop()) is None:
        said = f"the trace names its GPU {listed(map(quoted, names))}" if names else "the trace doesn't name its GPU"
        raise InputError(f"{said}, so retiming needs one from the catalog, as in recorded_on=A100")
    return only


def accelerator_named(device: str) -> Accelerator | None:
    """The catalog's entry for a driver's name, such as 'NVIDIA A100-SXM4-80GB'."""
    words = re.findall(r"[a-z0-9]+", device.lower())[:12]
    runs = {"".join(words[first:last]) for last in range(len(words) + 1) for first in range(last)}
    name = max((name for name in table.names() if squash(name) in runs), key=len, default=None)
    if name is None:
        return None
    forms = {re.sub(r"^sxm\d$", "sxm", word) for word in words}
    row = max(
        table.variants(name),
        key=lambda row: (f"{row['memory_gb']}gb" in words) + (table.form_factor_of(row).lower() in forms),
    )
    return Accelerator(name, f"{row['memory_gb']}GB", form_factor=table.form_factor_of(row))
