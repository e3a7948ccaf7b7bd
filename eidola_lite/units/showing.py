"""Quantities as text: rounded for people to read, or exact for files."""

import math
from decimal import Decimal


def exact_time(time_s: float) -> str:
    """Text that `seconds` reads back as the very same float."""
    return _exact(time_s, ((0, "s"), (-3, "ms"), (-6, "us"), (-9, "ns"))) if time_s else "0s"


def exact_bandwidth(rate: float) -> str:
    """Text that `bandwidth` reads back as the very same float."""
    return _exact(rate, ((9, "GB/s"), (6, "MB/s"), (0, "B/s")))


def _exact(value: float, scales: tuple[tuple[int, str], ...]) -> str:
    digits = Decimal(repr(float(value)))
    exponent, unit = next((scale for scale in scales if digits.adjusted() >= scale[0]), scales[-1])
    shifted = digits.scaleb(-exponent).normalize()
    return f"{shifted:f}{unit}" if abs(shifted.adjusted()) < 20 else f"{shifted}{unit}"


def time_scale(time_s: float) -> tuple[float, str]:
    """The unit in which a time reads best, as (seconds in it, its name)."""
    scales = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"))
    return next((scale for scale in scales if abs(time_s) >= scale[0]), (1e-9, "ns"))


def show_time(time_s: float) -> str:
    """A time for people: '26.45 us'."""
    scale, unit = time_scale(time_s)
    return f"{_figures(time_s / scale)} {unit}" if time_s else "0"


def show_size(amount: float, unit: str = "B") -> str:
    """Bytes, or any other unit, with a decimal prefix: '1.6 MB', '450 GB/s'."""
    power = min(max(int(math.log10(amount) // 3), 0), 6) if amount > 0 else 0
    return f"{_figures(amount / 1000**power)} {' kMGTPE'[power].strip()}{unit}"


def show_binary_size(size: float) -> str:
    """Bytes with a binary prefix, in which benchmarks choose their sizes: '64 KiB'."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{_figures(size / 1024**power)} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _figures(value: float) -> str:
    return f"{value:.4g}" if abs(value) < 9999 else f"{value:,.0f}"
