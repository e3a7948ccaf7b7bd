"""Where the time of a run went."""

from __future__ import annotations

from matplotlib.axes import Axes

from eidola_lite.display import style
from eidola_lite.display.colours import TERM_COLOURS
from eidola_lite.results.finished import FinishedRun


def breakdown(run: FinishedRun, ax: Axes | None) -> Axes:
    ax = style.axes(ax, 7, 2.9)
    terms = run.breakdown_s
    bars = ax.barh(list(terms), list(terms.values()), 0.72, color=[TERM_COLOURS[term] for term in terms])
    labels = [f"{style.time_text(time)} ({time / run.makespan_s:.1%})" if time else "" for time in terms.values()]
    ax.bar_label(bars, labels, padding=4, size=style.SMALL)
    ax.set(xlim=(0, (2.1 if style.is_narrow(ax) else 1.3) * max(terms.values()) or 1e-9), ylim=(len(terms) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    style.time_axis(ax.xaxis, max(terms.values()), "time on the critical path")
    style.title(ax, f"{style.time_text(run.makespan_s)}: {run.title}")
    return ax
