"""A varied parameter: its unit, the values that it takes, and how they read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, unknown

MOST_POINTS = 100_000
NARROW = 0.02
"""Two values count as one when the larger is within this share of the smaller."""

READERS: dict[str, Callable[[Any, str], float]] = {
    **{"B": units.size, "s": units.seconds, "B/s": units.bandwidth, "FLOP": units.flops},
    **{"count": units.whole, "number": units.number},
}
"""For each unit, the function that turns what a user typed into a number."""


@dataclass(frozen=True)
class Axis:
    """One varied parameter. A position `x` on it is the parameter's value in SI units.

    Values that are no quantities, such as the names of algorithms, are *labels*. Their positions are 0, 1, 2 and so on.
    """

    name: str
    unit: str
    """One of `READERS`, or `label`."""
    spacing: str = "geometric"
    scales: Sequence[float] = ()
    """The positions that the user asked for, in rising order."""
    labels: Sequence[Any] = ()
    typed_unit: str | None = None
    """The unit, such as Gb/s, in which the user wrote a rate, and in which it is shown."""

    def to_dict(self) -> dict[str, Any]:
        """Describe the axis for an outcome's list of `parameters`."""
        described = {"name": self.name, "unit": self.unit, "spacing": self.spacing, "typed_unit": self.typed_unit}
        return described | {"scales": list(map(self.entry, self.scales))}

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> Axis:
        """Undo `to_dict`. The parameters of an older search have no spacing and no scales."""
        entries = given.get("scales", ())
        scales, labels = (range(len(entries)), entries) if given["unit"] == "label" else (entries, ())
        return cls(given["name"], given["unit"], given.get("spacing", ""), scales, labels, given.get("typed_unit"))

    @property
    def is_whole(self) -> bool:
        return self.unit in ("B", "count", "label")

    @property
    def is_discrete(self) -> bool:
        """Whether a value between two that ran may not exist, as with 57.27 GPUs."""
        return self.unit in ("count", "label")

    def read(self, given: Any, name: str) -> float:
        """Find the position of a value that a user typed. `name` is the argument's, for an error."""
        if self.unit != "label":
            return READERS[self.unit](given, name)
        texts = [str(label) for label in self.labels]
        if str(given) not in texts:
            raise unknown(f"value of {self.name}", given, texts)
        return texts.index(str(given))

    def value(self, x: float) -> Any:
        """What the parameter is set to at `x`."""
        return self.labels[int(x)] if self.unit == "label" else x

    def entry(self, x: float) -> Any:
        """What a table holds for `x`: the number, or the label's text."""
        return str(self.value(x)) if self.unit == "label" else x

    def show(self, x: float | str) -> str:
        """Write a position, or a table's entry, for people."""
        if self.unit == "label" or isinstance(x, str):
            return x if isinstance(x, str) else self.entry(x)
        if self.unit == "s":
            return units.show_time(x)
        if self.typed_unit:
            return f"{_plain_number(x / units.bandwidth(f'1 {self.typed_unit}'))} {self.typed_unit}"
        if self.unit == "B":
            for power, prefix in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
                if 1 <= x / 2**power < 1024 and x % 2**power == 0 and x % 1000:
                    return f"{int(x) >> power} {prefix}B"
        return _plain_number(x) if self.unit in ("count", "number") else units.show_size(x, self.unit)

    def spec(self, x: float) -> str:
        """Write the value at `x` exactly, as a spec would give it."""
        if self.unit == "s":
            return units.exact_time(x)
        if self.unit == "B/s":
            short = self.show(x).replace(" ", "").replace(",", "")
            return short if units.bandwidth(short) == x else units.exact_bandwidth(x)
        return str(self.value(x)).removesuffix(".0")

    def spread(self, low: float, high: float, points: int | None, most: int = MOST_POINTS) -> list[float]:
        """Lay out `points` positions from `low` to `high`. By default they double, unless that makes over `most`."""
        if self.spacing == "linear":
            steps = (points or 11) - 1
            inner = [low + (high - low) * step / steps for step in range(1, steps)]
        elif low == 0:
            raise InputError(f"{self.name}: geometric scales cannot start at 0. Start above it, or use linear spacing")
        else:
            octaves = math.log2(high) - math.log2(low)
            doublings = math.ceil(octaves - 1e-9)
            if points is None and self.unit == "count" and doublings < most:
                return [low * 2**step for step in range(doublings)] + [high]
            steps = points - 1 if points else max(math.ceil(doublings / math.ceil(doublings / (most - 1) or 1)), 4)
            inner = [low * 2 ** (octaves * step / steps) for step in range(1, steps)]
        return sorted({low, *map(self.rounded, inner), high})

    def rounded(self, x: float) -> float:
        return round(x) if self.is_whole else float(f"{x:.12g}")

    def is_narrow(self, low: float, high: float) -> bool:
        """Whether two positions are so close that nothing between them is worth a run."""
        return high <= low * (1 + NARROW) or (self.is_whole and high - low <= 1)

    def between(self, low: float, high: float) -> float:
        """Pick a position near the middle. Of whole numbers it takes the roundest, which most machines accept."""
        if low and self.spacing == "geometric":
            first, middle, last = (low * (high / low) ** share for share in (0.3, 0.5, 0.7))
        else:
            first, middle, last = (low + (high - low) * share for share in (0.3, 0.5, 0.7))
        if not self.is_whole:
            return self.rounded(middle)
        for power in range(int(high).bit_length(), 0, -1):
            if first <= (candidate := round(middle / 2**power) * 2**power) <= last:
                return candidate
        return min(max(round(middle), math.floor(low) + 1), math.ceil(high) - 1)

    def zero(self, low: float, high: float, at_low: float, at_high: float) -> float:
        """Find where a straight line through two values of opposite signs is zero.

        On a discrete axis this is the first of the two positions at which it has got there.
        """
        if self.is_discrete:
            return high if at_low else low
        if at_low == at_high:
            return low
        return self.rounded(float(f"{low + (high - low) * at_low / (at_low - at_high):.6g}"))


def _plain_number(x: float) -> str:
    return f"{x:,.0f}" if x >= 1000 else f"{x:.4g}"
