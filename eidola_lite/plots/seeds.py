"""How runs vary over seeds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from eidola_lite.display import style
from eidola_lite.display.names import heading, is_time, shown
from eidola_lite.errors import counted

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def distribution(runs: Series, samples: DataFrame, by: str, name: str, ax: Axes | None) -> Axes:
    """How times spread over seeds. `runs` has a figure for each, and `samples` a row for each GPU or workgroup.

    `by` a run, it is the share of the seeds that have finished by each time. Otherwise it is the median and the
    range of each GPU's finish, or of each workgroup's duration.
    """
    ax = style.axes(ax, 8.5, 3.4)
    if by == "run":
        _cumulative(ax, runs, name)
    elif by == "gpu":
        _ranges(ax, samples, ["gpu"], "finish")
    elif len(samples):
        _ranges(ax, samples, ["gpu", "stream", "kernel", "workgroup"], "duration")
    else:
        return style.nothing(ax, "This work has no kernel with workgroups.")
    what = name if by != "run" else "Makespan" if runs.name == "makespan_s" else heading(str(runs.name))
    style.title(ax, f"{what} over {counted(len(runs), 'seed')}")
    style.grid(ax, "y")
    style.legend(ax)
    return ax


def _cumulative(ax: Axes, runs: Series, name: str) -> None:
    column, times, number = str(runs.name), np.sort(runs), len(ax.lines)
    colour, marker = style.series_colour(number), style.series_marker(number)
    median, p99 = (shown(column, each).replace(" us", " µs") for each in np.quantile(times, [0.5, 0.99]))
    label = f"{style.wrapped(name, 44)}\nmedian {median}, p99 {p99}"
    x, y = np.append(times[0], times), np.linspace(0, 1, len(times) + 1)
    ax.step(x, y, where="post", color=colour, marker=marker, markevery=[(len(times) + 1) // 2], label=label)
    ax.set(ylim=(0, 1.03), ylabel="seeds that have finished" if is_time(column) else "seeds at or under")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if is_time(column):
        style.time_axis(ax.xaxis, ax.dataLim.x1, heading(column))
    else:
        ax.set_xlabel(heading(column))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: shown(column, value)))


def _ranges(ax: Axes, samples: DataFrame, keys: list[str], what: str) -> None:
    times = samples.groupby(keys)[f"{what}_s"]
    median = times.median()
    edges, colour = np.arange(len(median) + 1) - 0.5, style.series_colour(0)
    bands = (
        (times.min(), times.max(), 0.22, "least to most"),
        (times.quantile(0.25), times.quantile(0.75), 0.5, "middle half"),
    )
    for low, high, alpha, label in bands:
        low, high = (np.repeat(each.to_numpy(), 2) for each in (low, high))
        ax.fill_between(np.repeat(edges, 2)[1:-1], low, high, color=colour, alpha=alpha, linewidth=0, label=label)
    ax.stairs(median.to_numpy(), edges, baseline=None, color=style.ink(), linewidth=1.1, label="median")
    gpus, firsts = np.unique(median.index.get_level_values("gpu"), return_index=True)
    ticks = style.round_positions(len(gpus), 6 if style.is_narrow(ax) else 16)
    ax.set_xticks(firsts[ticks], list(map(str, gpus[ticks])))
    ax.set(xlim=(edges[0], edges[-1]), xlabel="GPU" if len(keys) == 1 else "each GPU's workgroups, in order")
    style.time_axis(ax.yaxis, ax.dataLim.y1, what)
