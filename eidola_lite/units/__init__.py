"""Values on their way in and out: what users type is checked here, and what they read is worded here."""

from eidola_lite.units.numbers import HALF, NEVER, PS, Floats, Ints, picoseconds
from eidola_lite.units.parsing import (
    LONGEST_S,
    Quantity,
    bandwidth,
    flops,
    frequency,
    number,
    positive,
    seconds,
    share,
    size,
    whole,
)
from eidola_lite.units.showing import exact_bandwidth, exact_time, show_binary_size, show_size, show_time, time_scale

__all__ = [
    "HALF",
    "LONGEST_S",
    "NEVER",
    "PS",
    "Floats",
    "Ints",
    "Quantity",
    "bandwidth",
    "exact_bandwidth",
    "exact_time",
    "flops",
    "frequency",
    "number",
    "picoseconds",
    "positive",
    "seconds",
    "share",
    "show_binary_size",
    "show_size",
    "show_time",
    "size",
    "time_scale",
    "whole",
]
