"""A sweep over the load on `llm_serving` gives curves of tokens a second for each GPU against those for each user."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from eidola_lite.studies.outcomes.tables import Document, Record, axes_of
from eidola_lite.studies.space.changes import AS_GIVEN

PER_USER, PER_GPU = "tokens_per_s_per_user", "tokens_per_s_per_gpu"
_LOADS = ("concurrency", "rate")
_ROUND_SPEEDS = [digit * 10**power for power in range(4) for digit in (1, 2, 3, 5)]
_MOST_SPEEDS = 3


class CurvePoint(NamedTuple):
    """The means over the seeds at one load."""

    load: float
    per_user: float
    per_gpu: float
    fits: bool


def serving_curves(document: Document) -> dict[str, list[CurvePoint]]:
    """Give a curve for each alternative, condition and value of a second parameter. Other sweeps have none."""
    axis, *second = axes_of(document)
    if axis.name.rpartition(".")[2] not in _LOADS:
        return {}
    runs: dict[str, dict[float, list[Record]]] = {}
    for row in document.get("runs", ()):
        is_asked = row[axis.name] in axis.scales  # the others only narrow a crossover down
        if is_asked and row.get(PER_USER) and row["alternative"] in (document["alternatives"] or [AS_GIVEN]):
            parts = [row["alternative"]] if document["alternatives"] else []
            parts += [row["condition"]] if row["condition"] != AS_GIVEN else []
            parts += [f"{each.name}={each.show(row[each.name])}" for each in second]
            runs.setdefault(", ".join(parts) or AS_GIVEN, {}).setdefault(row[axis.name], []).append(row)
    return {name: [_point(load, seeds) for load, seeds in sorted(line.items())] for name, line in runs.items()}


def _point(load: float, seeds: list[Record]) -> CurvePoint:
    per_user, per_gpu = (fmean(row[name] for row in seeds) for name in (PER_USER, PER_GPU))
    return CurvePoint(load, per_user, per_gpu, all(row["fits"] for row in seeds))


def at_equal_speeds(document: Document) -> Iterator[str]:
    """Compare the curves where users are served equally fast, which they are not at an equal load."""
    curves = {name: line for name, line in serving_curves(document).items() if all(point.fits for point in line)}
    if len(curves) < 2:
        return
    slowest = max(min(point.per_user for point in line) for line in curves.values())
    fastest = min(max(point.per_user for point in line) for line in curves.values())
    speeds = [speed for speed in _ROUND_SPEEDS if slowest <= speed <= fastest]
    for speed in speeds[-_MOST_SPEEDS:]:
        served = sorted(((_most_per_gpu(line, speed), name) for name, line in curves.items()), reverse=True)
        (most, best), (next_most, _) = served[:2]
        others = ", ".join(f"{per_gpu:,.0f} for {name}" for per_gpu, name in served[1:])
        yield (
            f"At {speed:,} tokens/s per user, {best} serves about {most:,.0f} tokens/s per GPU against {others}: "
            f"{most / next_most:.2f} times as many."
        )


def _most_per_gpu(line: list[CurvePoint], per_user: float) -> float:
    """Read a curve between its points. Those that another beats in both are left out."""
    front: list[CurvePoint] = []
    for point in sorted(line, key=lambda point: -point.per_user):
        front += [point] if not front or point.per_gpu > front[-1].per_gpu else []
    slowness, per_gpu = np.log([[1 / point.per_user, point.per_gpu] for point in front]).T
    return float(np.exp(np.interp(-np.log(per_user), slowness, per_gpu)))
