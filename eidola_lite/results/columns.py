"""Tables as arrays by name, and the few operations on them that everything else builds on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.units import Floats, Ints

Columns = dict[str, NDArray[Any]]


def rows_of(table: Columns, chosen: NDArray[Any]) -> Columns:
    """The rows that a mask or a list of positions picks."""
    return {key: values[chosen] for key, values in table.items()}


def pick(table: Columns, *names: str) -> Columns:
    """The columns of these names."""
    return {name: table[name] for name in names}


def stacked(tables: Sequence[Columns]) -> Columns:
    """One table under another, with the columns of the first."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def sum_by(owner: Ints, values: NDArray[Any], owners: int) -> NDArray[Any]:
    """For each of so many owners, the sum of its values. Whole numbers stay exact, unlike in `np.bincount`."""
    total = np.zeros(owners, values.dtype)
    np.add.at(total, owner, values)
    return total


def rows_by_value(values: Ints) -> dict[int, Ints]:
    """For each value, the positions at which it stands, in order."""
    order = np.argsort(values, kind="stable")
    distinct, firsts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, firsts[1:])))


def starts_of_runs(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row, whether it is the first or differs from the one before in any of the columns."""
    return np.append(True, np.any([each[1:] != each[:-1] for each in columns], axis=0))[: len(columns[0])]


def numbered(texts: NDArray[np.object_]) -> tuple[list[str | None], Ints]:
    """The distinct texts in the order of their first use, and each row's place among them."""
    listed = texts.tolist()
    places = {text: place for place, text in enumerate(dict.fromkeys(listed))}
    return list(places), np.fromiter(map(places.__getitem__, listed), np.int64, len(listed))


class Stretches:
    """Intervals that overlap, cut at each start and end. In a stretch, the same ones of its owner are open throughout.

    >>> stretches = Stretches(owner=np.array([0, 0]), start=np.array([0, 3]), end=np.array([5, 9]))
    >>> stretches.start.tolist(), stretches.total(np.array([1, 10])).tolist()
    ([0, 3, 5], [1, 11, 10])
    """

    def __init__(self, owner: Ints, start: NDArray[Any], end: NDArray[Any]) -> None:
        times, owners = np.concatenate([start, end]), np.concatenate([owner, owner])
        self._order = _by_owner_and_time(owners, times)
        steps = np.where(self._order < len(start), np.int8(1), np.int8(-1))
        times, is_open = times[self._order], np.cumsum(steps, dtype=np.int32)[:-1] > 0
        self._kept = np.flatnonzero(is_open & (np.diff(times) > 0))
        self.owner, self.start, self.end = owners[self._order[self._kept]], times[self._kept], times[self._kept + 1]

    def total(self, values: NDArray[Any]) -> Ints:
        """For each stretch, the sum of a whole number over the intervals that are open in it."""
        numbers: NDArray[Any] = values.astype(np.int8 if values.dtype == bool else np.int64)
        return np.cumsum(np.concatenate([numbers, -numbers])[self._order], dtype=np.int64)[self._kept]

    def within_each(self, values: Floats) -> Floats:
        """For each interval, the sum of a number over the stretches that it is open in."""
        steps, before = np.zeros((2, len(self._order)))
        steps[self._kept + 1] = values
        before[self._order] = np.cumsum(steps)
        at_start, at_end = np.split(before, 2)
        return at_end - at_start


def _by_owner_and_time(owners: Ints, times: NDArray[Any]) -> Ints:
    """One key is sorted several times as fast as two, since it is mostly in order already."""
    span = int(np.abs(times).max(initial=0)) * 2 + 1
    if times.dtype == float or span * (int(owners.max(initial=0)) + 1) >= 2**63:
        return np.lexsort((times, owners))
    return np.argsort(owners * span + times, kind="stable")


def covered(owner: Ints, start: Ints, end: Ints, owners: int) -> Ints:
    """For each of so many owners, the time during which at least one of its intervals is open."""
    stretches = Stretches(owner, start, end)
    return sum_by(stretches.owner, stretches.end - stretches.start, owners)


def covered_during(intervals: Columns, windows: Columns) -> Floats:
    """For each window, the time in which an interval of its owner is open. Both have `owner`, `start` and `end`.

    >>> intervals = {"owner": np.array([0, 0]), "start": np.array([0, 3]), "end": np.array([5, 9])}
    >>> covered_during(intervals, {"owner": np.array([0, 1]), "start": np.array([2, 2]), "end": np.array([20, 20])})
    array([7., 0.])
    """
    both, count = stacked([intervals, windows]), len(intervals["owner"])
    stretches = Stretches(both["owner"], both["start"], both["end"])
    is_covered = stretches.total(np.arange(len(both["owner"])) < count) > 0
    return stretches.within_each((stretches.end - stretches.start) * is_covered.astype(float))[count:]
