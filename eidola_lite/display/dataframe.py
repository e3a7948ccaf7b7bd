"""The DataFrame that every table is: numbers in SI units, which are shown with their units."""

from __future__ import annotations

import shutil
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
    """A DataFrame that differs only in how it is shown. `pandas.DataFrame(table)` shows the bare numbers."""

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

    def __repr__(self) -> str:
        if not self._has_units():
            return super().__repr__()
        texts, most = self._in_words()
        return texts.to_string(max_rows=most, line_width=shutil.get_terminal_size((120, 0)).columns) + self._size(most)

    def _repr_html_(self) -> str | None:
        if not self._has_units() or not pandas.get_option("display.notebook_repr_html"):
            return super()._repr_html_()
        texts, most = self._in_words()
        html = texts.to_html(max_rows=most, max_cols=pandas.get_option("display.max_columns") or None, notebook=True)
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}<p>{self._size(most)}</p></div>'

    def _has_units(self) -> bool:
        return self._original is not None and self.columns.nlevels == 1 and not self.empty

    def _in_words(self) -> tuple[pandas.DataFrame, int | None]:
        """The cells as text. Of a long table, give only its ends, and how many rows to show of them."""
        assert self._original
        rows, most, option = self, None, pandas.get_option
        if len(self) > (option("display.max_rows") or len(self)):
            most = min(option("display.min_rows") or len(self), option("display.max_rows"))
            rows = self.iloc[[*range(most), *range(-most, 0)]]  # pandas cuts out the middle
        shows = [self._original.show_for(column) for _, column in self.items()]
        texts = pandas.DataFrame({at: _texts(rows.iloc[:, at], show) for at, show in enumerate(shows)})
        texts.index, texts.columns = rows.index, rows.columns
        return texts, most

    def _size(self, most: int | None) -> str:
        return f"\n{len(self):,} rows × {len(self.columns):,} columns" if most else ""


def _texts(column: pandas.Series, show: Show) -> list[str]:
    return ["" if is_missing else show(value) for value, is_missing in zip(column, column.isna())]
