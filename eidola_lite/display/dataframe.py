"""The DataFrame that every table is: numbers in SI units, which a notebook shows with their units."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas

from eidola_lite.display.names import shown

Show = Callable[[Any], str]


@dataclass(frozen=True)
class _Original:
    """A table's columns of numbers as we made them, and the functions that word those whose names tell no unit."""

    numbers: pandas.DataFrame
    shows: Mapping[str, Show]

    def show_for(self, column: pandas.Series) -> Show:
        """Give a column its unit only if it still holds our figures. pandas keeps a name through any arithmetic."""
        name = str(column.name)
        if column.name not in self.numbers or not self._holds(column):
            return partial(shown, "")
        return self.shows.get(name, partial(shown, name))

    def _holds(self, column: pandas.Series) -> bool:
        """Whole numbers must be in their rows, since a count or a rank can equal one of ours by chance."""
        ours = self.numbers[column.name]
        if column.index.nlevels == 1 and ours.index.is_unique and ours.reindex(column.index).equals(column):
            return True
        return column.dtype.kind == "f" and bool(column.isin(ours).all() and (column % 1 > 0).any())


class UnitFrame(pandas.DataFrame):  # type: ignore[misc]
    """A DataFrame that differs only in how a notebook shows it. `pandas.DataFrame(table)` shows the bare numbers."""

    _metadata = ["_original"]  # noqa: RUF012  (pandas hands these on to what it derives)
    _original: _Original | None = None

    @classmethod
    def of(cls, data: Any, shows: Mapping[str, Show]) -> UnitFrame:
        table = cls(data)
        plain = pandas.DataFrame(table)
        has_figures = [name for name, kind in plain.dtypes.items() if kind.kind in "iuf" or kind == "object"]
        table._original = _Original(plain[has_figures], shows)
        return table

    @property
    def _constructor(self) -> type[UnitFrame]:
        """So that a selection from a table is a table."""
        return UnitFrame

    def _repr_html_(self) -> str | None:
        option, original = pandas.get_option, self._original
        if not original or not option("display.notebook_repr_html") or self.columns.nlevels > 1 or self.empty:
            return super()._repr_html_()
        rows, most = self, None
        if len(self) > (option("display.max_rows") or len(self)):
            most = min(option("display.min_rows") or len(self), option("display.max_rows"))
            rows = self.iloc[[*range(most), *range(-most, 0)]]  # to_html cuts out the middle
        shows = [original.show_for(column) for _, column in self.items()]
        texts = pandas.DataFrame({at: _texts(rows.iloc[:, at], show) for at, show in enumerate(shows)})
        texts.index, texts.columns = rows.index, rows.columns
        html = texts.to_html(max_rows=most, max_cols=option("display.max_columns") or None, notebook=True)
        size = f"<p>{len(self):,} rows × {len(self.columns):,} columns</p>" if most else ""
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}{size}</div>'


def _texts(column: pandas.Series, show: Show) -> list[str]:
    return ["" if is_missing else show(value) for value, is_missing in zip(column, column.isna())]
