"""Tables for people. A table is a list of columns, which one function writes as text and another as HTML."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any

from eidola_lite.display.names import heading, shown
from eidola_lite.display.terminal import printable
from eidola_lite.errors import counted

_LOOK = "margin-left:0;text-align:right;border-spacing:1em 0.2em"
_LONG_TEXT = 24
"""A page may cut a longer text short, so it repeats that text in a tooltip."""


class Markup(str):
    """A cell that is HTML already. Any other text is escaped."""


@dataclass(frozen=True)
class Column:
    """One column of a table. It keeps each value beside its text, so that a page can sort 900 ns before 2 us."""

    title: str
    values: Sequence[Any]
    texts: Sequence[str]

    @classmethod
    def named(cls, name: str, values: Iterable[Any], title: str | None = None) -> Column:
        """A column whose name, such as `wait_s`, gives its unit, and by default its title."""
        return cls.of(heading(name) if title is None else title, values, lambda value: shown(name, value))

    @classmethod
    def of(cls, title: str, values: Iterable[Any], show: Callable[[Any], str] = str) -> Column:
        """A column whose values `show` puts into words. None and NaN give an empty cell."""
        listed = list(values)
        return cls(title, listed, ["" if each is None or _is_nan(each) else show(each) for each in listed])

    @property
    def is_numeric(self) -> bool:
        """Whether it holds any number. Numbers are aligned right, and text left."""
        return any(isinstance(value, Real) for value in self.values)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    """The table of these rows, whose keys give the titles and the units."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [Column.named(name, (row.get(name) for row in rows)) for name in names]


def text_table(columns: Sequence[Column]) -> str:
    """The table for a terminal. No cell is ever cut short.

    >>> print(text_table(columns_of([{"name": "ring", "time_s": 9e-7}, {"name": "tree", "time_s": 2e-6}])))
    name    time
    ----  ------
    ring  900 ns
    tree    2 us
    """
    from rich.cells import cell_len  # some letters are twice as wide as others

    padded = []
    for column in columns:
        cells = [printable(text).replace("\n", r"\n") for text in (column.title, *column.texts)]
        width, is_numeric = max(map(cell_len, cells)), column.is_numeric
        cells.insert(1, "-" * width if column.title else "")
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        padded.append([gap + cell if is_numeric else cell + gap for gap, cell in zip(gaps, cells)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded))


def html_table(columns: Sequence[Column], most: int | None = None) -> str:
    """The table for a notebook or a report: up to `most` rows, and a count of the others."""
    if not columns:
        return ""
    head, body = [], []
    for column in columns:
        look = "" if column.is_numeric else ' class="text" style="text-align:left"'
        head.append(f'<th scope="col"{look}>{escape(column.title)}</th>')
        body.append([_cell(text, value, look) for text, value in zip(column.texts[:most], column.values)])
    rows = "".join(f"<tr>{''.join(cells)}</tr>" for cells in zip(*body))
    table = f'<table style="{_LOOK}"><thead><tr>{"".join(head)}</tr></thead><tbody>{rows}</tbody></table>'
    hidden = len(columns[0].texts) - len(body[0])
    return table + (f"<p>and {counted(hidden, 'more row')}</p>" if hidden else "")


def _cell(text: str, value: Any, look: str) -> str:
    if isinstance(value, Real) and math.isfinite(value):
        look += f' data-value="{float(value):.12g}"'
    elif isinstance(value, str) and len(value) > _LONG_TEXT:
        look += f' title="{escape(value)}"'
    return f"<td{look}>{text if isinstance(text, Markup) else escape(text)}</td>"
