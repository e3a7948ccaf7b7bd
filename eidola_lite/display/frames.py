"""Tables for programs: as a DataFrame, or as the rows of a JSON document."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(data: Any, shows: Mapping[str, Callable[[Any], str]] = {}) -> DataFrame:
    """A DataFrame of these columns or rows, which a notebook shows with units.

    A column's name gives its unit, unless `shows` has a function that words its cells. That function must pickle.
    """
    from eidola_lite.display.dataframe import UnitFrame  # pandas is slow to import

    return UnitFrame.of(data, shows)


def json_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Arrays by name, turned into rows of plain values. JSON has no NaN, so that becomes None."""
    values = ([None if each != each else each for each in column.tolist()] for column in columns.values())
    return [dict(zip(columns, row)) for row in zip(*values)]
