"""Where things go on a drawn timeline. A lane is one unit high, and lane 0 is at the top."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.plots.timeline.view import TimelineView
from eidola_lite.results.columns import Stretches
from eidola_lite.units import Floats, Ints

BAR_TOP, BAR_HEIGHT = 0.08, 0.72
"""The part of a lane that phases fill. Writes go under it."""


def span(view: TimelineView, lane: Ints, workgroup: Ints) -> tuple[Floats, Floats]:
    """The top and the height of a workgroup's row, or of the whole bar for what is no workgroup's."""
    workgroups = np.array([each.workgroups for each in view.lanes])[lane]
    is_divided = (workgroup >= 0) & (workgroups > 0)
    height = BAR_HEIGHT / np.where(is_divided, workgroups, 1)
    return lane + BAR_TOP + height * workgroup * is_divided, height


def level(view: TimelineView, lane: Ints, workgroup: Ints) -> Floats:
    """The height at which a line passes through each place, under the bar's name. NaN if it is not shown."""
    top, height = span(view, lane, workgroup)
    return np.where(lane >= 0, top + height * np.where(height < BAR_HEIGHT, 0.5, 0.78), np.nan)


def shares(stretches: Stretches, op: NDArray[Any], ops: list[str]) -> Iterator[tuple[str, Floats, Floats]]:
    """For each op, the top and the height of its share of the bar in each stretch. Idle shows only alone."""
    counts = {name: stretches.total(op == name) for name in ops}
    if "idle" in counts:
        counts["idle"] *= counts["idle"] == sum(counts.values())
    everything, top = sum(counts.values()), stretches.owner + BAR_TOP
    for name, count in counts.items():
        height = BAR_HEIGHT * count / np.maximum(everything, 1)
        yield name, top, height
        top = top + height
