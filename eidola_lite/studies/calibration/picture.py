"""Simulated times beside measured ones: collectives against their size, and kernels against their time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter
from pandas import DataFrame

from eidola_lite.display import style
from eidola_lite.units import show_binary_size
from eidola_lite.units.arguments import choice

Curve = tuple[str, Sequence[dict[str, Any]]]
"""An entry of the legend, and its rows."""


def draw(machine: str, curves: Sequence[Curve], y: str | None, ax: Axes | None, dashed: Curve | None = None) -> Axes:
    """Draw a line through each curve's simulated rows, and a marker for each measured one."""
    _, [first, *_] = curves[0]
    x, is_measured = "bytes" if "bytes" in first else "measured_s", "measured_s" in first
    possible = (["time", "busbw"] if x == "bytes" else []) + (["error"] if is_measured else [])
    y = choice(y or possible[0], "y", possible)
    column, has_both = {"time": "time_s", "busbw": "busbw_gbs", "error": "error"}[y], is_measured and y != "error"
    ax, handles = style.axes(ax), []
    for (label, rows), colour, marker in zip(curves, cycle(style.PALETTE), cycle(style.MARKERS)):
        table = DataFrame(rows).sort_values(x)
        look: dict[str, Any] = {"marker": marker, "markersize": 4.5, "markerfacecolor": "white", "color": colour}
        look["linestyle"] = "-" if x == "bytes" else "none"
        [line] = ax.plot(table[x], table[column], **look)
        if has_both:
            line.set_marker("none")
            measured = table.measured_s if y == "time" else table.busbw_gbs * (1 + table.error)
            ax.plot(table[x], measured, **look)[0].set_linestyle("none")
        handles.append(Line2D([], [], label=style.literal(label), **look))
    if dashed and has_both:
        table = DataFrame(dashed[1]).sort_values(x)
        handles += ax.plot(table[x], table[column], "--", color=style.PALETTE[0], label=style.literal(dashed[0]))
    _label_x(ax, x)
    _label_y(ax, y)
    against = "simulated against measured" if is_measured else "simulated"
    style.title(ax, f"{machine}: {'simulated (line) and measured (markers)' if has_both else against}")
    style.legend(ax, handles, **({"loc": "upper left"} if len(curves) < 6 and y == "time" else {}))
    style.grid(ax)
    return ax


def _label_x(ax: Axes, x: str) -> None:
    if x == "bytes":
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_locator(LogLocator(base=2, numticks=9))
    else:
        ax.set(xscale="log", xlim=ax.dataLim.intervalx * [1 / 3.2, 3.2])  # so wide that a decade is marked
    ax.set_xlabel("size" if x == "bytes" else "measured time")
    show = show_binary_size if x == "bytes" else style.time_text
    ax.xaxis.set_major_formatter(FuncFormatter(lambda at, _: show(at)))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _label_y(ax: Axes, y: str) -> None:
    if y == "time":
        ax.set(yscale="log", ylabel="time")
        ax.yaxis.set_major_formatter(FuncFormatter(lambda time_s, _: style.time_text(time_s)))
    elif y == "busbw":
        ax.set(ylim=(0, None), ylabel="bus bandwidth (GB/s)")
    else:
        ax.axhline(0, color=style.GREY, linewidth=0.8)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylabel("error in time")
