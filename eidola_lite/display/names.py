"""Figures as people read them. A column's name gives its unit: `_s` is seconds, and `bytes` is a size."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from eidola_lite.units import show_size, show_time

_SHARES = {"utilization", "share", "mfu", "bubble", "gain", "error"}
_NUMBERINGS = {"gpu", "first_gpu", "last_gpu", "waited_for", "workgroup", "kernel", "src", "dst", "seed"}
"""Columns that name something by its number, with -1 for nothing."""
_HEADINGS = {
    "tokens_per_s_per_gpu": "tokens/s per GPU",
    "tokens_per_s_per_user": "tokens/s per user",
    "requests_per_s": "requests a second",
    "arrivals_per_s": "arrivals a second",
    "keeps_up": "keeps up with arrivals",
    "first_token_p99_s": "first token, 99th percentile",
    "token_p99_s": "later token, 99th percentile",
    "first_token_s": "time to first token",
    "token_s": "time per later token",
    **{f"{part}_bytes": f"memory for {part}" for part in ("weights", "gradients", "optimizer", "activations")},
    "kv_cache_bytes": "memory for the KV cache",
    "total_s": "time in all",
    "reserved_bytes": "memory reserved",
    "fits": "fits in memory",
    "bubble": "pipeline bubble",
    "poll_reads": "flag reads",
    "wait_s": "time in waits",
    "waiting_share": "share of all waiting",
    "waited_for_share": "waiting that it caused",
    "link_bytes_per_s": "bandwidth each way",
    "deepest_queue_bytes": "deepest queue",
    "no_credit_s": "time without credit",
    "src": "from",
    "dst": "to",
}
_CAPITALS = {"gpu": "GPU", "gpus": "GPUs", "mfu": "MFU", "flops": "FLOPs", "kv": "KV"}


def is_time(column: str) -> bool:
    return column.endswith("_s") and not column.endswith("_per_s")


def heading(column: str) -> str:
    """A column's name in words, without the unit that its cells show.

    >>> heading("peak_memory_bytes"), heading("first_gpu"), heading("finish_s")
    ('peak memory', 'first GPU', 'finish')
    """
    if column in _HEADINGS:
        return _HEADINGS[column]
    name = column.removesuffix("_s") if is_time(column) else column.replace("memory_bytes", "memory")
    return " ".join(_CAPITALS.get(word, word) for word in name.split("_"))


def shown(column: str, value: Any) -> str:
    """A cell with its unit. What is missing is empty.

    >>> shown("wait_s", 2.5e-6), shown("bytes_sent", 1_600_000), shown("waited_for", -1), shown("mfu", 0.412)
    ('2.5 us', '1.6 MB', '', '41.2%')
    """
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return "" if value is None or str(value) == "<NA>" else str(value)
    number, words = float(value), column.replace(".", "_").split("_")
    if not math.isfinite(number):
        return "" if math.isnan(number) else str(number)
    if column in _NUMBERINGS and number.is_integer():
        return "" if number < 0 else str(int(value))  # type: ignore[call-overload]
    if is_time(column):
        return show_time(number)
    if words[-1] in _SHARES:
        return f"{number:z.1%}"
    if "bytes" in words and number >= 0:
        return show_size(number, "B/s" if column.endswith("_per_s") else "B")
    if column == "flops":
        return show_size(number, "FLOP")
    return f"{number:,.0f}" if isinstance(value, Integral) or 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def metric_texts(metrics: Mapping[str, float | bool]) -> dict[str, str]:
    """A workload's metrics, each under its name in words. Times and sizes of zero are left out.

    >>> metric_texts({"tokens_per_s_per_gpu": 1234.4, "fits": True, "exposed_expert_s": 0.0})
    {'tokens/s per GPU': '1,234', 'fits in memory': 'yes'}
    """
    return {
        heading(name): shown(name, value)
        for name, value in metrics.items()
        if value or not (is_time(name) or name.endswith("_bytes"))
    }


def gpu_names(gpus: Sequence[int], most: int = 3, through: str = "-") -> str:
    """Sorted GPU numbers in a few words: at most so many numbers or ranges, whose ends `through` joins.

    >>> gpu_names([3]), gpu_names([0, 1, 2, 3, 8]), gpu_names(range(0, 64, 8))
    ('3', '0-3, 8', '0, 8, … 56')
    """
    ranges = np.split(gpus, np.flatnonzero(np.diff(gpus) != 1) + 1)
    texts = [str(each[0]) if len(each) == 1 else f"{each[0]}{through}{each[-1]}" for each in ranges]
    return ", ".join(texts) if len(texts) <= most else f"{', '.join(texts[: most - 1])}, … {texts[-1]}"
