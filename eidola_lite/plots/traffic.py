"""Traffic: who sent to whom, and how busy the links were."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter

from eidola_lite.display import style
from eidola_lite.display.colours import ON_DARK, ON_LIGHT, PALE
from eidola_lite.errors import counted
from eidola_lite.plots.timeline.overlays import link_changes
from eidola_lite.results.finished import FinishedRun
from eidola_lite.topology.network import Network
from eidola_lite.topology.picture import family
from eidola_lite.units import Floats, Ints, show_size

MOST_CELLS = 128
MOST_NAMED_LINKS = 24
_MOST_ROWS_IN_A_BAND = 64
_MOST_BANDS = 12


def matrix(run: FinishedRun, ax: Axes | None) -> Axes:
    ax = style.axes(ax, 5.8, 4.6)
    src, dst, sizes = run.traffic.pairs
    if not sizes.any():
        return _no_data(run, ax)
    gpus = run.network.gpus
    block = -(-len(gpus) // MOST_CELLS)
    side = -(-len(gpus) // block)
    # Writes to and from switches, which reduce in some collectives, share a last row and column.
    row, column = (np.where(node < len(gpus), node // block, side) for node in (src, dst))
    cells = max(side, row.max() + 1, column.max() + 1)
    sent = np.bincount(row * cells + column, sizes, cells**2).reshape(cells, cells)
    image = ax.imshow(np.ma.masked_equal(sent, 0), cmap=style.load_colours(), vmin=0, interpolation="nearest")
    between = "bytes sent" if block == 1 else f"bytes sent between\nblocks of {block} GPUs"
    style.prefixed_axis(style.colour_bar(ax, image), between, "B")

    most_ticks = style.letters_in(0.8 * min(style.size_in_points(ax))) // (len(str(gpus[-1])) + 1)
    step = 2 ** max(int(np.ceil(np.log2(side / np.clip(most_ticks, 2, 16 if side <= 16 else 8)))), 0)
    ticks = {cell: str(gpus[cell * block]) for cell in range(0, side - (step - 1) * (cells > side), step)}
    ticks |= {side: "sw."} if cells > side else {}
    for axis, label in ((ax.xaxis, "to GPU"), (ax.yaxis, "from GPU")):
        axis.set_ticks(list(ticks), list(ticks.values()))
        axis.set_label_text(label + (" (sw.: switches)" if cells > side else ""))
    ax.spines[:].set(visible=True, color=PALE)
    style.title(ax, run.title)
    has_room = min(style.size_in_points(ax)) / cells > 3 * style.points(style.SMALL)
    for row, column in zip(*np.nonzero(sent * has_room)):
        text = show_size(float(f"{sent[row, column]:.3g}")).replace(" ", "\n" if cells > 5 else " ")
        colour = ON_DARK if np.mean(image.cmap(sent[row, column] / sent.max())[:3]) < 0.45 else ON_LIGHT
        ax.text(column, row, text, ha="center", va="center", size=style.SMALL, color=colour)
    return ax


def link_use(run: FinishedRun, ax: Axes | None) -> Axes:
    machine, links = run.network, run.network.links
    used = np.flatnonzero(run.traffic.by_link[0])
    bands = _bands(machine, used, MOST_NAMED_LINKS)
    ax = style.axes(ax, 9, 1.4 + (0.2 if len(used) <= MOST_NAMED_LINKS else 0.65) * max(len(bands), 4))
    lines = int(style.size_in_points(ax)[1] / style.points(style.SMALL))
    if len(bands) > lines or (len(bands) > 4 and style.is_narrow(ax)):
        bands = _bands(machine, used, 4)
    if not len(used) or not run.makespan_s:
        return _no_data(run, ax)
    bins = int(np.clip(8e6 // len(links), 8, 400))
    edges = np.linspace(0, run.record.makespan, bins + 1)
    moved = run.traffic.over_time(edges)
    for number, rows in enumerate(bands.values()):
        use = _busiest_of_neighbours(moved[rows] / links.bandwidth[rows, None] / (run.makespan_s / bins))
        extent = (0, run.makespan_s, number + 0.94, number + 0.06)
        quiet = np.ma.masked_less(use, 1e-7 * use.max())
        ax.imshow(quiet, style.load_colours(), vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    ax.set(xlim=(0, run.makespan_s), ylim=(len(bands), 0))
    labels = [label.replace(" → ", " →\n") if style.is_narrow(ax) and len(bands) <= 4 else label for label in bands]
    ax.set_yticks(np.arange(len(bands)) + 0.5, labels, size=style.SMALL)
    style.title(ax, run.title)
    ax.tick_params(axis="y", length=0)
    style.time_axis(ax.xaxis, run.makespan_s)
    link_changes(ax, run)
    axis = style.colour_bar(ax, ScalarMappable(Normalize(0, 1), style.load_colours()))
    axis.set_major_locator(MaxNLocator(4, steps=[2.5]))
    axis.set_major_formatter(PercentFormatter(1))
    axis.set_label_text("share of bandwidth")
    return ax


def _no_data(run: FinishedRun, ax: Axes) -> Axes:
    style.title(ax, run.title)
    return style.nothing(ax, "No data crossed a link.")


def _bands(machine: Network, used: Ints, most_named: int) -> dict[str, Ints]:
    """A band for each link in use. Of many, a band for each family, such as all from a GPU to a leaf."""
    src, dst = machine.links.src[used], machine.links.dst[used]
    names = [f"GPU {node}" if isinstance(node, int) else str(node) for node in machine.nodes]
    if len(used) <= most_named:
        labels = [f"{style.literal(names[a], 24)} → {style.literal(names[b], 24)}" for a, b in zip(src, dst)]
        if len(set(labels)) == len(labels):
            return {label: used[[row]] for row, label in enumerate(labels)}
    plain = list(map(family, names))
    families = list(dict.fromkeys(plain))
    numbers = {name: number for number, name in enumerate(families)}
    kin = np.array([numbers[name] for name in plain])
    kinds, band = np.unique(kin[src] * len(families) + kin[dst], return_inverse=True)
    if len(kinds) > _MOST_BANDS:
        return {counted(len(used), "link"): used}
    bands = {}
    for number, kind in enumerate(kinds.tolist()):
        ends = (style.literal(families[end], 24) for end in divmod(kind, len(families)))
        bands[f"{' → '.join(ends)}\n{counted(int((band == number).sum()), 'link')}"] = used[band == number]
    return bands


def _busiest_of_neighbours(use: Floats) -> Floats:
    """Merge rows until each can be seen, keeping the busiest. The mean would hide one hot link among idle ones."""
    return np.maximum.reduceat(use, np.arange(0, len(use), -(-len(use) // _MOST_ROWS_IN_A_BAND)))
