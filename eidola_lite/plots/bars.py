"""Runs side by side, with a bar for each: those of a comparison, or the best designs of a search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from eidola_lite.display import style
from eidola_lite.display.colours import GREY, TERM_COLOURS
from eidola_lite.display.names import is_time, shown


class Bar(NamedTuple):
    name: str
    parts: Mapping[str, float]
    """Its length, split into terms. A metric is one part."""
    note: str
    """What stands at its end."""
    can_win: bool = True
    roofline_s: float | None = None


def axes_for_bars(ax: Axes | None, bars: int) -> Axes:
    return style.axes(ax, 9.5, min(max(1.1 + 0.5 * bars, 2.4), 16), has_rows=True)


def side_by_side(ax: Axes, bars: Sequence[Bar], column: str, label: str, title: str) -> Axes:
    """Draw the bars from the top down. The name `column` gives their unit, and `label` is that of the axis."""
    terms = list(dict.fromkeys(term for bar in bars for term in bar.parts))
    lengths = np.array([[bar.parts.get(term, 0.0) for term in terms] for bar in bars], float)
    rows, longest = np.arange(len(bars)), lengths.sum(axis=1).max()
    legend: list[Artist] = []
    for term, widths, lefts in zip(terms, lengths.T, (lengths.cumsum(axis=1) - lengths).T):
        if widths.any():
            colour = TERM_COLOURS.get(term, GREY)
            drawn = ax.barh(rows, widths, 0.62, lefts, color=colour, edgecolor=style.paper(), linewidth=0.5)
            for patch, bar in zip(drawn, bars):
                patch.set_hatch("" if bar.can_win else "////")
            legend += [Patch(color=colour, label=term)] if term in TERM_COLOURS else []
    for row, (bar, length) in enumerate(zip(bars, lengths.sum(axis=1))):
        ax.text(length + 0.02 * longest, row, bar.note, va="center", size=style.SMALL)
    if bounds := [bar.roofline_s for bar in bars if bar.roofline_s is not None]:
        ax.vlines(bounds, rows - 0.42, rows + 0.42, color=style.ink(), linewidth=1.6, zorder=3)
        legend.append(Line2D([], [], color=style.ink(), marker="|", ms=11, mew=1.6, lw=0, label="roofline bound"))
    letters = style.letters_in(0.4 * style.room_in_points(ax), style.SMALL)
    ax.set_yticks(rows, _distinct_labels([bar.name for bar in bars], letters), size=style.SMALL)
    longest_note = max(len(line) for bar in bars for line in bar.note.splitlines())
    for_notes = (longest_note + 2) / max(style.letters_in(0.6 * style.room_in_points(ax), style.SMALL), 1)
    ax.set(xlim=(0, longest / max(1 - for_notes, 0.5) or 1e-9), ylim=(len(bars) - 0.45, -0.55))
    ax.tick_params(axis="y", length=0)
    if is_time(column):
        style.time_axis(ax.xaxis, longest, label)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(2 if style.is_narrow(ax) else 5, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: shown(column, value)))
        ax.set_xlabel(label)
    style.title(ax, title)
    if legend:
        style.legend(ax, legend)
    return ax


def _distinct_labels(names: Sequence[str], letters: int) -> list[str]:
    """Names are cut to three lines, unless that would make two the same."""
    labels = [style.wrapped(name, letters) for name in names]
    if len(set(labels)) < len(set(names)):
        return [style.wrapped(name, max(letters, len(name) // 2), most_lines=6) for name in names]
    return labels
