"""Where the lead changes, in the simulation and in the formula; and how fast each term grows."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.sweeps.points import Point


def lead_changes(points: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """The last point of one leader and the first of the next. Ties between them belong to neither."""
    decided = [point for point in points if point.leader != TIE]
    return ((low, high) for low, high in zip(decided, decided[1:]) if low.leader != high.leader)


def crossovers(points: Sequence[Point], axis: Axis) -> list[dict[str, Any]]:
    """Make a row for each change of leader, with where it lies and how well that is known."""
    rows = []
    for before, after in lead_changes(points):
        old, new, low, high = before.leader, after.leader, before.x, after.x
        span = [point for point in points if low <= point.x <= high]
        if ties := span[1:-1]:
            low, high = ties[0].x, ties[-1].x
        if level := [point.x for point in ties if not point.lead(old, new).mean]:
            at = statistics.median_low(level)
        else:
            leads = [(point.x, point.lead(old, new).mean) for point in span]
            (x, ahead), (next_x, behind) = next(pair for pair in itertools.pairwise(leads) if pair[1][1] < 0)
            at = axis.zero(x, next_x, ahead, behind)
            low, high = min(low, x), max(high, next_x)
        found = {
            "at": at,
            "low": low,
            "high": high,
            "ci_low": max((p.x for p in points if p.x <= at and _is_ahead(p, old, new)), default=None),
            "ci_high": min((p.x for p in points if p.x >= at and _is_ahead(p, new, old)), default=None),
            "analytical": min(_formula_zeros(points, old, new, axis), key=lambda x: abs(x - at), default=None),
        }
        rows.append({"from": old, "to": new} | {key: None if x is None else axis.entry(x) for key, x in found.items()})
    return rows


def _is_ahead(point: Point, name: str, other: str) -> bool:
    lead = point.lead(name, other)
    return lead.mean > lead.error()


def formula_lead(point: Point, name: str, other: str) -> float:
    sign = -1 if point.alternatives else 1
    return sign * (point.formula.get(name, 0.0) - point.formula.get(other, 0.0))


def formula_knows(points: Sequence[Point], *names: str) -> bool:
    return all(any(point.formula.get(name) for point in points) for name in names)


def _formula_zeros(points: Sequence[Point], old: str, new: str, axis: Axis) -> Iterator[float]:
    for low, high in zip(points, points[1:]) if formula_knows(points, old, new) else ():
        if (ahead := formula_lead(low, old, new)) > 0 >= (behind := formula_lead(high, old, new)):
            yield axis.zero(low.x, high.x, ahead, behind)


def exponent(points: Sequence[Point], name: str) -> float | None:
    """The log-log slope over the upper half of the scales, where a term's constant part matters least."""
    upper = points[max(min(len(points) // 2, len(points) - 2), 0) :]
    logs = [(math.log(point.x), math.log(time)) for point in upper if point.x and (time := point.time(name).mean)]
    if len({x for x, _ in logs}) < 2:
        return None
    return round(statistics.linear_regression([x for x, _ in logs], [y for _, y in logs]).slope, 4) + 0.0
