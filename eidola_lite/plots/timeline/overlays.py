"""What a timeline draws over its bars: names, arrows for writes, the critical path and the links' changes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke

from eidola_lite.display import style
from eidola_lite.display.colours import text_colour
from eidola_lite.plots.timeline.lanes import BAR_HEIGHT, BAR_TOP, level
from eidola_lite.plots.timeline.view import MOST_LANES_IN_DETAIL, TimelineView
from eidola_lite.results.columns import Columns, Stretches, rows_of
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.link_events import changes_by_time
from eidola_lite.units import PS, Floats

MOST_ARROWS = 32
SAMPLED_ARROWS = 12
_MOST_JUMPS = 40


def names(ax: Axes, stretches: Stretches, phases: Columns) -> None:
    """Part the phases that have their lane to themselves, and name those that have the room."""
    (first, last), lanes = ax.get_xlim(), ax.get_ylim()[0]
    width, height = style.size_in_points(ax)
    if height / lanes < 12:
        return
    is_work = phases["op"] != "idle"
    is_alone = stretches.total(is_work) == 1
    # Where one phase is open, the sum of the open phases' numbers is its number.
    rows = stretches.total(np.arange(len(is_work)) * is_work)[is_alone]
    start, end = np.full(len(is_work), np.inf), np.full(len(is_work), -np.inf)
    alone_s = np.bincount(rows, (stretches.end - stretches.start)[is_alone], len(is_work))
    np.minimum.at(start, rows, stretches.start[is_alone])
    np.maximum.at(end, rows, stretches.end[is_alone])
    points = np.where(alone_s > 0.999 * (end - start), alone_s, 0) / (last - first) * width * 0.8

    parted = points > 5
    top = phases["lane"] + BAR_TOP
    ax.vlines(phases["end"][parted], top[parted], top[parted] + BAR_HEIGHT, color=style.paper(), linewidth=0.6)
    for row in np.flatnonzero(points > 18).tolist() if height / lanes >= 2.6 * style.points(style.SMALL) else ():
        op, flag, letters = phases["op"][row], phases["flag"][row], style.letters_in(0.93 * points[row], style.SMALL)
        name = phases["name"][row] or (flag and f"wait for {flag}")
        name = {"kernel": "launch", "receive": f"receive flag {flag}"}.get(op, name)
        if name and letters >= min(len(name), 9):
            place = (start[row] + end[row]) / 2, top[row] + 0.38 * BAR_HEIGHT
            text = ax.text(*place, style.literal(name, letters), size=style.SMALL, color=text_colour(op), clip_on=True)
            text.set(ha="center", va="center", in_layout=False)


def arrows(ax: Axes, view: TimelineView) -> list[Artist]:
    """Draw an arrow from each write's issue to its landing. Of many, draw a sample over time that prefers flags."""
    if len(view.lanes) > MOST_LANES_IN_DETAIL:
        return []
    writes, nowhere = view.writes, np.full(len(view.writes["to"]), None)
    from_row, to_row = (view.lanes_of(writes[end], nowhere) for end in ("gpu", "to"))
    rows = np.flatnonzero(writes["is_own"] & (to_row >= 0) & (to_row != from_row))
    if not (total := len(rows)):
        return []
    if total > MOST_ARROWS:
        flagged = rows[writes["flag"][rows] != nowhere[rows]]
        rows = flagged if len(flagged) else rows
        rows = rows[np.argsort(writes["landed"][rows], kind="stable")]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, SAMPLED_ARROWS).round().astype(int))]
    chosen = rows_of(writes, rows)
    tails = zip(chosen["issued"] / PS, level(view, chosen["lane"], chosen["workgroup"]))
    heads = zip(chosen["landed"] / PS, _landing_levels(view, chosen))
    for tail, head in zip(tails, heads):
        arrow = FancyArrowPatch(tail, head, arrowstyle="-|>", mutation_scale=8, shrinkA=0, shrinkB=0, zorder=4)
        arrow.set(color=style.ink(), linewidth=0.7, in_layout=False)
        arrow.set_path_effects([withStroke(linewidth=1.8, foreground=style.paper(), alpha=0.7)])
        ax.add_artist(arrow)
    label = "write" if len(rows) == total else f"write ({len(rows)} of {total:,})"
    return [Line2D([], [], color=style.ink(), linewidth=0.7, marker=">", markersize=3.5, label=label)]


def _landing_levels(view: TimelineView, writes: Columns) -> Floats:
    """A write lands at the first wait for its flag that it did not come too late for, or else on its GPU."""
    waits = rows_of(view.bars, view.bars["op"] == "wait")
    lane, workgroup = view.lanes_of(writes["to"], writes["to_stream"]), np.full(len(writes["to"]), -1)
    for number, (flag, landed) in enumerate(zip(writes["flag"], writes["landed"])):
        is_there = np.isin(waits["gpu"], view.lanes[lane[number]].row.played)
        if len(matches := np.flatnonzero(is_there & (waits["flag"] == flag) & (waits["end"] >= landed))):
            first = matches[waits["end"][matches].argmin()]
            if waits["is_own"][first]:
                lane[number], workgroup[number] = waits["lane"][first], waits["workgroup"][first]
    return level(view, lane, workgroup)


def critical_path(ax: Axes, view: TimelineView) -> list[Artist]:
    """A line through the lanes where the path runs. Its jumps between lanes are drawn while they are few."""
    path = view.path
    levels = level(view, path["lane"], path["workgroup"])
    if np.isnan(levels).all():
        return []
    times = np.stack([path["start"], path["end"]], 1) / PS
    points = np.stack([times, np.stack([levels, levels], 1)], 2)
    if len(points) > _MOST_JUMPS:
        points = np.pad(points, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    [line] = ax.plot(*points.reshape(-1, 2).T, color=style.ink(), linewidth=1.7, zorder=3, label="critical path")
    line.set(solid_capstyle="butt", path_effects=[withStroke(linewidth=3, foreground=style.paper())])
    return [line]


def link_changes(ax: Axes, run: FinishedRun) -> list[Artist]:
    """A dashed line at each time when links changed. It says what happened, unless the next is too near."""
    (first, last), (width, height) = ax.get_xlim(), style.size_in_points(ax)
    changes = {time / PS: what for time, what in changes_by_time(run).items() if first <= time / PS <= last}
    look: dict[str, Any] = {"color": style.ink(), "linestyle": "--", "linewidth": 1.1}
    for (time_s, what), next_s in zip(changes.items(), [*list(changes)[1:], last]):
        ax.axvline(time_s, zorder=5, **look)
        if (next_s - time_s) / (last - first) * width > 2 * style.points(style.SMALL):
            words = style.literal(what, style.letters_in(0.9 * height, style.SMALL))
            text = ax.annotate(
                words, (time_s, 1), (3, -3), xycoords=ax.get_xaxis_transform(), textcoords="offset points"
            )
            text.set(rotation=90, ha="left", va="top", size=style.SMALL, color=style.ink(), zorder=5, in_layout=False)
            text.set_bbox({"facecolor": style.paper(), "edgecolor": "none", "alpha": 0.85, "pad": 1})
    return [Line2D([], [], label="links change", **look)] if changes else []
