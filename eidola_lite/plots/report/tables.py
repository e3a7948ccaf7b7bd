"""A report's two kinds of table: those that sort by any column, and those of shares."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from eidola_lite.display.tables import Column, Markup, html_table


def sortable(name: str, columns: Sequence[Column]) -> str:
    """A table that tables.js sorts, without its empty columns."""
    kept = [column for column in columns if any(column.texts)]
    return f'<div class="scrolls" role="region" aria-label="{escape(name)}" tabindex="0">{html_table(kept)}</div>'


def of_shares(title: str, columns: Sequence[Column], colours: Sequence[str]) -> str:
    """A table whose last column is a share. Each row ends in a bar of that length, in its colour."""
    shares = columns[-1].values
    bars = [Markup(f'<i style="width:{max(share, 0):.1%};background:{c}"></i>') for share, c in zip(shares, colours)]
    return f'<h3>{escape(title)}</h3><div class="shares">{html_table([*columns, Column("", shares, bars)])}</div>'
