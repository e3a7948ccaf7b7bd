"""The timeline: phases, waits, writes and the critical path."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from eidola_lite import units
from eidola_lite.display import style
from eidola_lite.display.colours import in_legend_order, legend_of, op_colour
from eidola_lite.errors import InputError, counted
from eidola_lite.plots.timeline import overlays
from eidola_lite.plots.timeline.lanes import BAR_HEIGHT, BAR_TOP, shares, span
from eidola_lite.plots.timeline.rows import rows_to_show
from eidola_lite.plots.timeline.view import VIEWS, Lane, TimelineView
from eidola_lite.results.columns import Columns, Stretches, pick, rows_of, stacked
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import PS, Floats, Quantity
from eidola_lite.units.arguments import GPUs, choice, gpu_list

_MOST_VECTOR_BARS = 2000
_BARS_IN_A_PATH = 20_000


def chosen_gpus(run: FinishedRun, gpus: GPUs | None) -> tuple[int, ...] | None:
    chosen = None if gpus is None else gpu_list(gpus, "gpus")
    run.network.check_gpus(chosen or ())
    return chosen


def chosen_view(
    run: FinishedRun, by: str | None, gpus: GPUs | None, start: Quantity, end: Quantity | None, fold: bool
) -> TimelineView:
    """The part of a run that a user's arguments ask for."""
    first = units.picoseconds(units.seconds(start, "start"))
    last = units.picoseconds((run.makespan_s or 1e-9) if end is None else units.seconds(end, "end"))
    if first >= last:
        raise InputError(f"start must come before the end, which is {units.show_time(last / PS)}")
    rows = rows_to_show(run, last - first, chosen_gpus(run, gpus), fold)
    return TimelineView(run, rows, (first, last), None if by is None else choice(by, "by", VIEWS))


def timeline(run: FinishedRun, view: TimelineView, ax: Axes | None, *, arrows: bool, critical_path: bool) -> Axes:
    inches_a_lane = 0.9 if max(lane.workgroups for lane in view.lanes) > 8 else 0.5
    ax = style.axes(ax, 9, min(max(1.1 + inches_a_lane * len(view.lanes), 2.3), 6.5), has_rows=True)
    ax.set(xlim=np.array(view.window) / PS, ylim=(len(view.lanes), 0))
    style.time_axis(ax.xaxis, view.window[1] / PS)
    _label_lanes(ax, view.lanes)
    style.title(ax, run.title)

    drawn = _draw_phases(ax, view) | _draw_sending(ax, view)
    handles: list[Artist] = [Patch(color=colour, label=name) for name, colour in legend_of(drawn).items()]
    if arrows:
        handles += overlays.arrows(ax, view)
    if critical_path:
        handles += overlays.critical_path(ax, view)
    handles += overlays.link_changes(ax, run)
    if handles:
        style.legend(ax, handles)
    return ax


def _label_lanes(ax: Axes, lanes: list[Lane]) -> None:
    """Label as many lanes as there is room for, each with as many lines as fit."""
    room = max(int(0.85 * style.size_in_points(ax)[1] / (1.15 * style.points(style.SMALL))), 2)
    shown = np.arange(len(lanes)) if len(lanes) <= room else style.round_positions(len(lanes), min(room // 2, 12))
    labels = []
    for lane in (lanes[number] for number in shown):
        lines = [", ".join(filter(None, [lane.row.label, lane.about]))]
        if room >= 2 * len(lanes):
            lines = [lane.row.label, *filter(None, [lane.about])]
            if lane.workgroups > 1 and room >= (len(lines) + 1) * len(lanes):
                lines.append(counted(lane.workgroups, "workgroup"))
        labels.append("\n".join(style.literal(line, 20 if style.is_narrow(ax) else 36) for line in lines))
    size = {} if style.is_set("ytick.labelsize") else {"size": style.SMALL}
    ax.set_yticks(shown + BAR_TOP + BAR_HEIGHT / 2, labels, **size)  # type: ignore[arg-type]
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _phases_to_draw(view: TimelineView) -> Columns:
    """The phases in seconds, cut to the window. Waits and collectives are split as `gpu_time` splits them."""
    bars = pick(view.bars, "op", "name", "flag", "lane", "workgroup", "start", "end")
    launched = bars["start"] + view.bars["launch"]
    peer_came, launch = launched + view.bars["peer_late"], np.full(len(launched), "launch", object)
    is_early = (bars["op"] == "collective") & (peer_came > launched)
    names = bars["name"].copy()
    names[is_early] = [f"wait for GPU {gpu}" if gpu >= 0 else None for gpu in view.bars["waited_for"][is_early]]
    parts = [
        {"op": launch, "name": launch, "end": launched},
        {"op": np.full(len(launched), "wait", object), "name": names, "start": launched, "end": peer_came},
        {"op": np.where(bars["op"] == "wait", "receive", bars["op"]), "start": peer_came},
    ]
    phases = stacked([bars | part for part in parts])
    phases |= {key: phases[key].clip(*view.window) / PS for key in ("start", "end")}
    return rows_of(phases, phases["end"] > phases["start"])


def _draw_phases(ax: Axes, view: TimelineView) -> set[str]:
    """Workgroups with rows of their own are drawn there. Other phases that run at once share their lane's bar."""
    phases = _phases_to_draw(view)
    has_row = (phases["workgroup"] >= 0) & (view.by == "workgroup")
    own, shared = rows_of(phases, has_row), rows_of(phases, ~has_row)
    top, height = span(view, own["lane"], own["workgroup"])
    gap = 0.12 * height * (sum(lane.workgroups for lane in view.lanes) <= 64)
    drawn = set(own["op"])
    for op in sorted(drawn):
        rows = own["op"] == op
        _bars(ax, op, own["start"][rows], own["end"][rows], top[rows], (height - gap)[rows])

    stretches = Stretches(shared["lane"], shared["start"], shared["end"])
    for op, top, height in shares(stretches, shared["op"], in_legend_order(set(shared["op"]))):
        if len(view.lanes) > 100:  # the gaps between lanes would only make a moiré
            top, height = stretches.owner + (top - stretches.owner - BAR_TOP) / BAR_HEIGHT, height / BAR_HEIGHT
        if (rows := height > 0).any():
            _bars(ax, op, stretches.start[rows], stretches.end[rows], top[rows], height[rows])
            drawn.add(op)
    overlays.names(ax, stretches, shared)
    return drawn


def _draw_sending(ax: Axes, view: TimelineView) -> set[str]:
    """A strip under each lane while its bytes leave, never too short to see."""
    sending, (first, last) = view.sending, view.window
    if not len(sending["lane"]):
        return set()
    end = np.maximum(sending["end"], sending["start"] + (last - first) / 600)
    top = sending["lane"] + BAR_TOP + BAR_HEIGHT + 0.025
    _bars(ax, "write", sending["start"] / PS, end / PS, top, np.full(len(top), 0.09))
    return {"write"}


def _bars(ax: Axes, op: str, start: Floats, end: Floats, top: Floats, height: Floats) -> None:
    """Many rectangles as a few paths, which draw far faster than a patch each and leave no seams."""
    x, y = np.stack([start, end, end, start], 1), top[:, None] + height[:, None] * [0, 0, 1, 1]
    corners = np.stack([x, y], 2)
    for first in range(0, len(corners), _BARS_IN_A_PATH):
        path = Path.make_compound_path_from_polys(corners[first : first + _BARS_IN_A_PATH])
        patch = PathPatch(path, facecolor=op_colour(op), linewidth=0, snap=False, label=f"_{op}")
        patch.set_rasterized(len(corners) > _MOST_VECTOR_BARS)
        patch.set_in_layout(False)
        ax.add_artist(patch)  # add_patch would walk every vertex to update the limits
