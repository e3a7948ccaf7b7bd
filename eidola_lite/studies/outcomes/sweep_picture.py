"""A sweep's terms against its parameter, a regime map, and a limit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.ticker import FixedLocator, FuncFormatter, Locator, NullFormatter, NullLocator, PercentFormatter

from eidola_lite.display import style
from eidola_lite.display.colours import GREY, TERM_COLOURS
from eidola_lite.display.names import heading, is_time, shown
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.outcomes.serving_curves import PER_GPU, PER_USER, CurvePoint, serving_curves
from eidola_lite.studies.outcomes.tables import Document, Record, axes_of, shown_names, subject
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.summary import Picture
from eidola_lite.units import Floats

_MOST_LABELS = 4
_MOST_TICKS = 64
_DECADES_SHOWN = 6
_LABEL_ROOM = (0.07, 0.05)
"""The shares of the width and of the height that a point's label takes."""
_LEAST_GAIN = 0.01
"""The axis of gains reaches at least so far each way, so that a tie looks like one."""


def pictures(document: Document) -> dict[str, Picture]:
    """The pictures that suit a sweep or a limit, by their kind. The first shows what its answer ranks by."""
    if curves := serving_curves(document):
        caption = "What a GPU serves against how fast each user is served. The numbers are the loads."
        return {"curve": Picture(caption, partial(_serving_curves, document, curves))} | _against_parameter(document)
    return _against_parameter(document)


def _against_parameter(document: Document) -> dict[str, Picture]:
    def picture(caption: str, content: Callable[..., None]) -> Picture:
        return Picture(caption, partial(_draw, document, content))

    axis, *second = axes_of(document)
    metric = document.get("metric")
    if "target" in document:
        return {"metric": picture(f"The {heading(metric or 'makespan')} at each value that was tried.", _limit)}
    if document.get("competes_on") and not second:
        return {"metric": picture(f"Each alternative's {heading(str(metric))}.", _contested_metric)}
    if document["alternatives"] and not second:
        return {"terms": picture("The time that each alternative saves.", _gains)}
    terms = {"terms": picture("The time, split by its causes.", _terms)}
    if second:
        terms = {"terms": picture("What leads at each pair of values.", _regimes)}
    if not metric or document["alternatives"]:
        return terms
    followed = {"metric": picture(f"The {heading(metric)} at each value of {axis.name}.", _followed_metric)}
    is_about_terms = (document["predict"] or second) and not document.get("follows_metric")
    return terms | followed if is_about_terms else followed | terms


def _draw(document: Document, content: Callable[..., None], ax: Axes | None) -> Axes:
    """Set up the axes, and let `content` draw the points that ran, in the order of the first parameter."""
    ax, (axis, *second) = style.axes(ax), axes_of(document)
    rows = [row for row in (*document["points"], *document.get("extra_points", ())) if row["status"] == "ok"]
    rows.sort(key=lambda row: _position(axis, row[axis.name]))
    if not rows:
        style.nothing(ax, "No point ran to its end.")
    else:
        _label(ax, axis, "x")
        content(ax, document, rows, axis, *second)
        if content is not _regimes:
            if span := document.get("within"):
                ends = (_position(axis, end) for end in span)
                ax.axvspan(*ends, color=GREY, alpha=0.12, linewidth=0, label="within", zorder=0)
            style.legend(ax)
            style.grid(ax)
    style.title(ax, ": ".join(filter(None, [subject(document), document.get("verdict")])))
    return ax


def _serving_curves(document: Document, curves: dict[str, list[CurvePoint]], ax: Axes | None) -> Axes:
    ax, axis = style.axes(ax), axes_of(document)[0]
    for number, (name, line) in enumerate(curves.items()):
        look = {"marker": style.series_marker(number), "color": style.series_colour(number), "ms": 4}
        _, per_user, per_gpu, _ = zip(*line)
        ax.plot(per_user, per_gpu, label=style.literal(name, 40), **look)
    points = [(point, number) for number, line in enumerate(curves.values()) for point in line]
    if too_large := [(point.per_user, point.per_gpu) for point, _ in points if not point.fits]:
        ax.plot(*zip(*too_large), "x", color=style.ink(), ms=8, label="doesn't fit in memory")
    ax.set(xlim=(0, 1.1 * ax.dataLim.x1), xlabel=heading(PER_USER))
    _metric_axis(ax, PER_GPU)
    named: list[Floats] = []
    for point, number in points:  # a load is named only where there is room for it
        place = ax.transLimits.transform((point.per_user, point.per_gpu))
        if all((abs(place - other) > _LABEL_ROOM).any() for other in named):
            text = ax.annotate(axis.show(point.load), (point.per_user, point.per_gpu), (4, 3), "data", "offset points")
            text.set(size=style.SMALL, color=style.series_colour(number))
            named.append(place)
    if len(ax.lines) > 1:
        style.legend(ax)
    style.grid(ax)
    style.title(ax, f"{subject(document)}, by {axis.name}")
    return ax


def _limit(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    metric, target = document["metric"] or "makespan_s", document["target"]
    _followed_metric(ax, {"metric": metric}, rows, axis)
    ax.axhline(target, color=style.ink(), linestyle="--", linewidth=1, label=f"target, {_text(metric, target)}")
    if (value := document["value"]) is not None:
        label = style.literal(f"{document['bound']}: {axis.show(value)}")
        ax.axvline(_position(axis, value), color=style.ink(), linewidth=0.8, label=label)


def _followed_metric(ax: Axes, document: Document, rows: list[Record], axis: Axis, across: Axis | None = None) -> None:
    """Draw a metric against the parameter, with a line for each value of the second."""
    metric, lines = document["metric"], dict[str, list[Record]]()
    for row in rows:
        name = f"{across.name}={across.show(row[across.name])}" if across else heading(metric)
        lines.setdefault(name, []).append(row)
    for number, (name, line) in enumerate(lines.items()):
        look = {"marker": style.series_marker(number), "color": style.series_colour(number), "linestyle": _line(axis)}
        ax.plot(_positions(axis, line), _column(line, metric), label=style.literal(name), ms=3.5, **look)
    if too_large := [row for row in rows if row.get("fits") is False]:
        look = {"marker": "x", "color": style.ink(), "ms": 8, "linestyle": "none"}
        ax.plot(_positions(axis, too_large), _column(too_large, metric), label="doesn't fit in memory", **look)
    _metric_axis(ax, metric)


def _contested_metric(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    metric = document["competes_on"]
    for name, look in _curve_looks(document, rows, axis).items():
        ax.plot(_positions(axis, rows), _column(rows, f"{name}_{metric}"), **look)
    _metric_axis(ax, metric)
    _mark_crossovers(ax, axis, document["crossovers"])


def _metric_axis(ax: Axes, metric: str) -> None:
    """Label the axis of the curves that were drawn. It starts at zero, unless they are times far apart."""
    if is_time(metric) and ax.dataLim.y1 > 10 * ax.dataLim.y0 > 0:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.08 * ax.dataLim.y1 or 1)
    ax.set_ylabel(heading(metric))
    _format(ax.yaxis, partial(_text, metric))


def _curve_looks(document: Document, rows: list[Record], axis: Axis) -> dict[str, dict[str, Any]]:
    """Markers go on the scales that were asked for, as those that narrow a crossover would pile up."""
    asked = set(map(id, document["points"][:: len(document["points"]) // 40 + 1]))
    marks = {"markevery": [id(row) in asked for row in rows], "linestyle": _line(axis)}
    return {name: look | marks for name, look in _looks(document).items()}


def _line(axis: Axis) -> str:
    """Nothing lies between two labels, so no line joins them."""
    return "none" if axis.unit == "label" else "-"


def _text(metric: str, value: float) -> str:
    return style.time_text(value) if is_time(metric) else shown(metric, value)


def _terms(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    whole = "total_s" if PER_USER in rows[0] else "makespan_s"  # the terms of a queue are those of one request
    xs, makespans = _positions(axis, rows), _column(rows, whole)
    look = {"linestyle": "none", "marker": "_", "ms": 14} if axis.unit == "label" else {"linestyle": "--"}
    ax.plot(xs, makespans, color=style.ink(), linewidth=0.9, label=heading(whole), **look)
    for name, look in _curve_looks(document, rows, axis).items():
        times, error = _column(rows, f"{name}_s"), np.nan_to_num(_column(rows, f"{name}_ci_s"))
        times[times <= 0] = np.nan
        ax.plot(xs, times, **look)
        if error.any():
            ax.fill_between(xs, np.maximum(times - error, times / 10), times + error, color=look["color"], alpha=0.2)
    ax.set(yscale="log", ylabel="time")
    _format(ax.yaxis, style.time_text)
    ax.set_ylim(bottom=max(ax.get_ylim()[0], makespans.min() / 10**_DECADES_SHOWN))
    _mark_crossovers(ax, axis, document["crossovers"])


def _gains(ax: Axes, document: Document, rows: list[Record], axis: Axis) -> None:
    for name, look in _curve_looks(document, rows, axis).items():
        ax.plot(_positions(axis, rows), _column(rows, f"{name}_gain"), **look)
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, -_LEAST_GAIN), max(high, _LEAST_GAIN))
    _mark_crossovers(ax, axis, document["crossovers"])
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("time saved against the run as given")


def _mark_crossovers(ax: Axes, axis: Axis, crossovers: list[Record]) -> None:
    crossovers = [] if axis.unit == "label" else crossovers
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
    looks = _looks(document)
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


def _looks(document: Document) -> dict[str, dict[str, Any]]:
    """The terms keep the colours that they have in other pictures. Only idle's is too pale for a line."""
    names, labels = shown_names(document), {"idle": document.get("idle_cause", "idle")}
    are_terms = set(names) <= TERM_COLOURS.keys()
    colours = (
        [GREY if name == "idle" else TERM_COLOURS[name] for name in names]
        if are_terms
        else map(style.series_colour, itertools.count())
    )
    rim = {"markersize": 4.5, "markeredgecolor": style.ink(), "markeredgewidth": 0.4}
    return {
        name: {"label": style.literal(labels.get(name, name), 30), "color": colour, "marker": marker, **rim}
        for name, colour, marker in zip(names, colours, itertools.cycle(style.MARKERS))
    }


def _is_log(axis: Axis) -> bool:
    return axis.spacing == "geometric" and axis.unit != "label"


def _position(axis: Axis, entry: Any) -> float:
    return axis.read(entry, axis.name) if axis.unit == "label" else float(entry)


def _positions(axis: Axis, rows: list[Record]) -> Floats:
    return np.array([_position(axis, row[axis.name]) for row in rows], float)


def _column(rows: list[Record], name: str) -> Floats:
    return np.array([row.get(name) for row in rows], float)


def _label(ax: Axes, axis: Axis, side: Literal["x", "y"]) -> None:
    """Give one side of the picture a parameter's name, scale and ticks."""
    drawn: PlotAxis = getattr(ax, f"{side}axis")
    drawn.set_label_text(style.literal(axis.name))
    if axis.unit == "label":
        letters = style.letters_in(0.7 * style.room_in_points(ax) / len(axis.labels))
        drawn.set_ticks(axis.scales, [style.wrapped(label, letters, 4) for label in axis.labels])
        ax.set(**{f"{side}lim": (-0.5, len(axis.labels) - 0.5)})
        return
    if _is_log(axis):
        ax.set(**{f"{side}scale": "log"})
    drawn.set_major_formatter(FuncFormatter(lambda x, _: axis.show(x).replace(" us", " µs")))
    drawn.set_major_locator(_SweptTicks(axis.scales))
    drawn.set_minor_formatter(NullFormatter())
    drawn.set_minor_locator(FixedLocator(axis.scales, nbins=_MOST_TICKS))


class _SweptTicks(Locator):
    """Ticks at the values that were swept, without those whose labels would touch the one before."""

    def __init__(self, scales: Sequence[float]) -> None:
        self._scales = scales[:: len(scales) // _MOST_TICKS + 1]

    def __call__(self) -> list[float]:
        drawn: Any = self.axis
        along = int(drawn.axis_name == "y")
        places = drawn.axes.transData.transform([(x, x) for x in self._scales])[:, along] * 72 / drawn.figure.dpi
        letters = max(len(drawn.get_major_formatter()(x)) for x in self._scales)
        room = style.points() * (1.5 if along else 0.56 * letters + 0.8)
        ticks, last = [], -np.inf
        for x, place in zip(self._scales, places):
            if place - last >= room:
                ticks.append(x)
                last = place
        return ticks


def _format(drawn: PlotAxis, show: Callable[[float], str]) -> None:
    drawn.set_major_formatter(FuncFormatter(lambda x, _: show(x)))
    if drawn.get_scale() == "log":
        drawn.set_major_locator(style.RoundLogLocator())
        drawn.set_minor_locator(NullLocator())
