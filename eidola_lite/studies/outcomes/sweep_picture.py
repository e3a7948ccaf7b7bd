"""A sweep's terms against its parameter, a regime map, and a limit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from eidola_lite.display import style
from eidola_lite.display.colours import GREY, TERM_COLOURS
from eidola_lite.display.names import heading, is_time, shown
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.outcomes.tables import Document, Record, axes_of, shown_names, subject
from eidola_lite.studies.space.axes import Axis
from eidola_lite.units import Floats

_MOST_LABELS = 4
_DECADES_SHOWN = 6


def draw(document: Document, ax: Axes | None) -> Axes:
    """Draw curves against the parameter, or for two parameters a map of what leads where."""
    ax, (axis, *second) = style.axes(ax), axes_of(document)
    rows = [row for row in (*document["points"], *document.get("extra_points", ())) if row["status"] == "ok"]
    rows.sort(key=lambda row: _position(axis, row[axis.name]))
    if not rows:
        style.nothing(ax, "No point ran to its end.")
    else:
        _label(ax, axis, "x")
        (_regimes if second else _limit if "target" in document else _curves)(ax, document, rows, axis, *second)
    style.title(ax, ": ".join(filter(None, [subject(document), document.get("verdict")])))
    return ax


def _limit(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    metric, target = document["metric"] or "makespan_s", document["target"]
    _metric(ax, axis, rows, metric)
    ax.axhline(target, color=style.ink(), linestyle="--", linewidth=1, label=f"target, {_text(metric, target)}")
    if (value := document["value"]) is not None:
        label = style.literal(f"{document['bound']}: {axis.show(value)}")
        ax.axvline(_position(axis, value), color=style.ink(), linewidth=0.8, label=label)
    style.legend(ax)
    style.grid(ax)


def _curves(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    if document.get("follows_metric"):
        _metric(ax, axis, rows, document["metric"])
    else:
        # Markers go on the scales that were asked for, as those that narrow a crossover would pile up.
        asked = set(map(id, document["points"][:: len(document["points"]) // 40 + 1]))
        marks = {"markevery": [id(row) in asked for row in rows]}
        looks = {name: look | marks for name, look in _looks(shown_names(document)).items()}
        (_gains if document["alternatives"] else _terms)(ax, _positions(axis, rows), rows, looks)
    if document["within"]:
        low, high = (_position(axis, end) for end in document["within"])
        ax.axvspan(low, high, color=GREY, alpha=0.12, linewidth=0, label="within", zorder=0)
    _mark_crossovers(ax, axis, [] if document.get("follows_metric") else document["crossovers"])
    style.legend(ax)
    style.grid(ax)


def _metric(ax: Axes, axis: Axis, rows: list[Record], metric: str) -> None:
    values = _column(rows, metric)
    ax.plot(_positions(axis, rows), values, "o-", color=style.series_colour(0), ms=3.5, label=heading(metric))
    if is_time(metric) and values.max() > 10 * values.min() > 0:
        ax.set_yscale("log")
    else:
        ax.update_datalim([(_position(axis, rows[0][axis.name]), 0)])
    ax.set_ylabel(heading(metric))
    _format(ax.yaxis, lambda value: _text(metric, value) if value >= 0 else "")


def _text(metric: str, value: float) -> str:
    return style.time_text(value) if is_time(metric) else shown(metric, value)


def _terms(ax: Axes, xs: Floats, rows: list[Record], looks: dict[str, dict[str, Any]]) -> None:
    makespans = _column(rows, "makespan_s")
    ax.plot(xs, makespans, color=style.ink(), linewidth=0.9, linestyle="--", label="makespan")
    for name, look in looks.items():
        times, error = _column(rows, f"{name}_s"), np.nan_to_num(_column(rows, f"{name}_ci_s"))
        times[times <= 0] = np.nan
        ax.plot(xs, times, **look)
        if error.any():
            ax.fill_between(xs, np.maximum(times - error, times / 10), times + error, color=look["color"], alpha=0.2)
    ax.set(yscale="log", ylabel="time")
    _format(ax.yaxis, style.time_text)
    ax.set_ylim(bottom=max(ax.get_ylim()[0], makespans.min() / 10**_DECADES_SHOWN))


def _gains(ax: Axes, xs: Floats, rows: list[Record], looks: dict[str, dict[str, Any]]) -> None:
    for name, look in looks.items():
        ax.plot(xs, _column(rows, f"{name}_gain"), **look)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("time saved against the run as given")


def _mark_crossovers(ax: Axes, axis: Axis, crossovers: list[Record]) -> None:
    for number, row in enumerate(crossovers):
        at = _position(axis, row["at"])
        ax.axvline(at, color=style.ink(), linewidth=0.8, label=None if number else "crossover")
        if len(crossovers) <= _MOST_LABELS:
            low, high = ax.get_xlim()
            is_right = at > (np.sqrt(low * high) if _is_log(axis) else (low + high) / 2)
            offset = -3 if is_right else 3, -2 - 1.2 * number * style.points(style.SMALL)
            text = ax.annotate(
                style.literal(axis.show(row["at"])), (at, 1), offset, ("data", "axes fraction"), "offset points"
            )
            text.set(ha="right" if is_right else "left", va="top", size=style.SMALL)
    for number, at in enumerate(row["analytical"] for row in crossovers if row["analytical"] is not None):
        label = None if number else "the formula's"
        ax.axvline(_position(axis, at), color=style.ink(), linewidth=2, linestyle=":", label=label)


def _regimes(ax: Axes, document: Document, rows: list[Record], axis: Axis, across: Axis) -> None:
    """Draw a band for each value of the second parameter, which changes colour at the narrowed crossovers."""
    _label(ax, across, "y")
    looks = _looks(shown_names(document))
    looks |= {TIE: {"label": TIE, "color": style.paper(), "marker": ".", "markeredgecolor": style.ink()}}
    edges, (left, *_, right) = _edges(across, across.scales), _edges(axis, axis.scales)
    for value, bottom, top in zip(map(across.entry, across.scales), edges, edges[1:]):
        band = [row for row in rows if row[across.name] == value]
        sides = [left, *_edges(axis, list(_positions(axis, band)))[1:-1], right] if band else []
        for leader, run in itertools.groupby(enumerate(band), lambda each: each[1]["leader"]):
            places = [place for place, _ in run]
            ends = [sides[places[0]], sides[places[-1] + 1]]
            ax.fill_between(ends, bottom, top, color=looks[leader]["color"], alpha=0.55, linewidth=0)
    handles = []
    for name, look in looks.items():
        if any(row["leader"] == name for row in rows):
            led = [row for row in document["points"] if row["leader"] == name]
            handles += ax.plot(_positions(axis, led), _positions(across, led), linestyle="none", **look)
    ax.margins(0)
    style.legend(ax, handles, title="fastest" if document["alternatives"] else "leading term")


def _edges(axis: Axis, centres: Sequence[float]) -> list[float]:
    """Put edges halfway between neighbours as the axis is drawn, and as far again beyond the ends."""
    places = np.log(centres) if _is_log(axis) else np.array(centres, float)
    first, last = (places[1] - places[0], places[-1] - places[-2]) if len(places) > 1 else (1, 1)
    edges = np.r_[places[0] - first / 2, (places[1:] + places[:-1]) / 2, places[-1] + last / 2]
    return list(np.exp(edges) if _is_log(axis) else edges)


def _looks(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The terms keep the colours that they have in other pictures. Only idle's is too pale for a line."""
    are_terms = set(names) <= TERM_COLOURS.keys()
    colours = (
        [GREY if name == "idle" else TERM_COLOURS[name] for name in names]
        if are_terms
        else map(style.series_colour, itertools.count())
    )
    rim = {"markersize": 4.5, "markeredgecolor": style.ink(), "markeredgewidth": 0.4}
    return {
        name: {"label": style.literal(name, 30), "color": colour, "marker": marker, **rim}
        for name, colour, marker in zip(names, colours, itertools.cycle(style.MARKERS))
    }


def _is_log(axis: Axis) -> bool:
    return axis.spacing == "geometric" and axis.unit != "label"


def _position(axis: Axis, entry: Any) -> float:
    return axis.read(entry, axis.name) if axis.unit == "label" else float(entry)


def _positions(axis: Axis, rows: list[Record]) -> Floats:
    return np.array([_position(axis, row[axis.name]) for row in rows], float)


def _column(rows: list[Record], name: str) -> Floats:
    return np.array([row[name] for row in rows], float)


def _label(ax: Axes, axis: Axis, side: Literal["x", "y"]) -> None:
    """Give one side of the picture a parameter's name, scale and ticks."""
    drawn: PlotAxis = getattr(ax, f"{side}axis")
    drawn.set_label_text(style.literal(axis.name))
    if axis.unit == "label":
        letters = style.letters_in(0.7 * style.room_in_points(ax) / len(axis.labels))
        drawn.set_ticks(axis.scales, [style.wrapped(label, letters, 4) for label in axis.labels])
        return
    if _is_log(axis):
        ax.set(**{f"{side}scale": "log"})
    elif axis.is_whole:
        drawn.set_major_locator(MaxNLocator(4 if style.is_narrow(ax) else 8, integer=True))
    else:
        drawn.set_major_locator(MaxNLocator(3 if style.is_narrow(ax) else 6))
    are_round = _is_log(axis) and all(map(_is_round, axis.scales))
    _format(drawn, lambda x: axis.show(x).replace(" us", " µs") if x >= 0 else "", axis.scales if are_round else ())


def _is_round(value: float) -> bool:
    """Whether a value looks typed, as those of 1+2+4+8 or 400Gb/s do."""
    return np.log2(value) % 1 == 0 or any(float(f"{each:.2g}") == each for each in (value, 8 * value))


def _format(drawn: PlotAxis, show: Callable[[float], str], preferred: Sequence[float] = ()) -> None:
    drawn.set_major_formatter(FuncFormatter(lambda x, _: show(x)))
    if drawn.get_scale() == "log":
        is_in_bits = show(1e9).endswith("b/s")
        drawn.set_major_locator(style.RoundLogLocator(1 / 8 if is_in_bits else 1, preferred))
        drawn.set_minor_locator(NullLocator())
