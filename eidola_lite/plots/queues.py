"""The queues of packets over time."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from eidola_lite.display import style
from eidola_lite.errors import counted
from eidola_lite.plots.timeline.overlays import link_changes
from eidola_lite.results.columns import Columns, rows_of
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import PS, Floats

MOST_LINES = 6
_BINS = 400


def queues(run: FinishedRun, ax: Axes | None) -> Axes:
    ax = style.axes(ax, 7.5, 3.2)
    deepest = run.links["deepest_queue_bytes"]
    if not deepest.any():
        style.title(ax, run.title)
        return style.nothing(
            ax, "No packet had to wait." if run.network.has_packets else "Only switching=packets has queues."
        )
    spells, edges = run.record.table("ports"), np.linspace(0, run.record.makespan, _BINS + 1)
    shown = np.argsort(-deepest, kind="stable")[: min(np.count_nonzero(deepest), MOST_LINES)]
    for number, link in enumerate(shown.tolist()):
        depth = depth_over_time(rows_of(spells, spells["link"] == link), edges)
        ends = (run.network.nodes[end[link]] for end in (run.network.links.src, run.network.links.dst))
        label = " → ".join(style.literal(f"GPU {end}" if isinstance(end, int) else end, 24) for end in ends)
        ax.plot(
            edges / PS, np.append(depth, depth[-1]), drawstyle="steps-post", label=label, **style.series_line(number)
        )
    ax.set(xlim=(0, run.makespan_s), ylim=(0, 1.08 * deepest.max()))
    style.time_axis(ax.xaxis, run.makespan_s)
    style.prefixed_axis(ax.yaxis, "waiting for the link", "B")
    style.title(ax, run.title)
    style.grid(ax, "y")
    count = np.count_nonzero(deepest)
    title = f"the deepest of {counted(int(count), 'queue')}" if count > len(shown) else None
    style.legend(ax, [*ax.get_legend_handles_labels()[0], *link_changes(ax, run)], title=title)
    return ax


def depth_over_time(spells: Columns, edges: Floats) -> Floats:
    """The most bytes that waited for one link between each two of `edges`, from that link's rows of `ports`."""
    before = np.searchsorted(spells["start"], edges[:-1]) - 1
    depth = np.append(spells["left"], 0)[before]
    bins = np.searchsorted(edges, spells["start"], "right") - 1
    np.maximum.at(depth, bins.clip(max=len(depth) - 1), spells["deepest"])
    return depth
