"""Redraw the pictures in docs/images: all, or those that are named."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import experiments
import matplotlib.pyplot as plt
import pandas as pd
import polling_study
import serving_study
from matplotlib.axes import Axes

import eidola_lite as el
from eidola_lite.display import style

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def lines(ax: Axes, table: pd.DataFrame, x: str, y: str, by: str = "sync", scale: float = 1, **labels: str) -> None:
    """Each line is thinner than the last, so that one which lies on another leaves it visible."""
    looks = zip(style.PALETTE, style.MARKERS, (2.6, 1.8, 1.2, 0.8))
    for (name, rows), (colour, marker, width) in zip(table.groupby(by, sort=False), looks):
        look = {"color": colour, "marker": marker, "markersize": 2 + 2 * width, "linewidth": width}
        ax.plot(rows[x], rows[y] * scale, label=name, **look)  # type: ignore[arg-type]
    ax.set(**labels)
    ax.set_ylim(bottom=0)
    style.legend(ax, loc="best")
    style.grid(ax)


def late_peers(left: Axes, right: Axes) -> None:
    table, delay = experiments.late_peers(), "delay of the peers' flags (µs)"
    lines(left, table, "delay_us", "poll_reads", xlabel=delay, ylabel="flag reads")
    lines(right, table, "delay_us", "memory_bytes", scale=1e-6, xlabel=delay, ylabel="other memory traffic (MB)")
    right.set_ylim(0, table.memory_bytes.max() * 1.2e-6)


def variability(left: Axes, right: Axes) -> None:
    groups = dict(list(experiments.variability().groupby(["skew", "order"])))
    names = [f"{order.replace('_', ' ')}\nskew {skew.replace('us', ' µs')}" for skew, order in groups]
    for ax, column, label in (
        (left, "makespan_s", "makespan of each run (µs)"),
        (right, "workgroup_spread_s", "longest less shortest workgroup (µs)"),
    ):
        for place, rows in enumerate(groups.values()):
            ax.plot([place] * len(rows), rows[column] * 1e6, "o", color=style.PALETTE[place % 2], alpha=0.5)
        ax.set(xticks=range(len(names)), xticklabels=names, ylabel=label, xlim=(-0.5, len(names) - 0.5))
        style.grid(ax, "y")


def jitter_and_size(ax: Axes) -> None:
    step = "transformer_step:model=llama3-70b,tensor=8,pipeline=4,microbatches=16,tokens=8192"
    step += ",sharding=optimizer,sequence_parallel=true"
    sizes, rows = [32, 128, 512, 2048], []
    for jitter, gpus in itertools.product([0, 0.02, 0.05, 0.1], sizes):
        result = el.simulate(f"{step},jitter={jitter}", f"dgx-h100:nodes={gpus // 8}")
        rows.append(
            {"jitter": f"jitter of {jitter:.0%}" if jitter else "no jitter", "gpus": gpus, "s": result.makespan_s}
        )
    lines(ax, pd.DataFrame(rows), "gpus", "s", "jitter", xscale="log", xlabel="GPUs", ylabel="step time (s)")
    ax.set_xticks(sizes, [f"{gpus:,}" for gpus in sizes])
    ax.minorticks_off()
    ax.autoscale(axis="y")
    style.title(ax, "Llama 3 70B on H100s, with the same work for each GPU")
    style.legend(ax)


def fusion(ax: Axes) -> None:
    labels = {"xlabel": "compute for each byte sent, against the default size", "ylabel": "time saved by fusing (%)"}
    lines(ax, experiments.fusion(), "factor", "saved", "kernel", 100, xscale="log", **labels)
    for saving, colour in zip(experiments.PUBLISHED_SAVINGS.values(), style.PALETTE):
        ax.axhline(100 * saving, color=colour, linestyle=":")
    ax.set_xticks([0.5, 1, 2, 4], ["½", "1", "2", "4"])
    ax.minorticks_off()
    style.title(ax, "Simulated (lines) and the published means (dotted)")
    style.legend(ax)


def oversubscription(ax: Axes) -> None:
    table = experiments.oversubscription()
    lines(ax, table, "workgroups", "makespan_s", scale=1e6, xlabel="workgroups on each GPU", ylabel="makespan (µs)")
    stuck = table[table.makespan_s.isna()].workgroups
    ax.plot(stuck, [0.5] * len(stuck), "x", color=style.PALETTE[0], label="spin: deadlock")
    ax.axvline(104, color=style.GREY, linewidth=0.8, label="104 slots")
    style.legend(ax)


def where_monitors_lose(ax: Axes) -> None:
    table = polling_study.wake_ups()
    labels = {"xlabel": "the monitor's wake-up (ns)", "ylabel": "time lost against the best polling (%)"}
    lines(ax, table, "wake_ns", "saved", "kernel", -100, **labels)
    ax.set_ylim(bottom=-2)


def where_monitors_win(left: Axes, right: Axes) -> None:
    labels = {"xlabel": "delay of the peer (µs)", "ylabel": "until both streams are done (µs)"}
    lines(left, polling_study.held_units(), "delay_us", "makespan_s", scale=1e6, **labels)
    style.title(left, "Waiting workgroups beside a product")
    labels = {"xlabel": "other wavefronts that wait", "ylabel": "until its tenth trip is done (µs)"}
    lines(right, polling_study.bystanders(), "wavefronts", "end_s", scale=1e6, **labels)
    style.title(right, "A ping-pong in a crowd")


def busy_neighbour(ax: Axes) -> None:
    labels = {"xlabel": "threads that wait", "ylabel": "the neighbour's time (µs)"}
    lines(ax, experiments.busy_neighbour(), "waiters", "neighbour_s", "machine", scale=1e6, **labels)


def timeline(ax: Axes) -> None:
    el.simulate("gemv_allreduce:m=2048,k=2048,workgroups=6,skew=12us,jitter=0.1", "mi210", seed=2).plot.timeline(ax)


def rack_against_nodes(ax: Axes) -> None:
    labels = {"xlabel": "tokens/s per user", "ylabel": "tokens/s per GPU"}
    colours = dict(zip(serving_study.CURVES, style.PALETTE))
    for number, (name, rows) in enumerate(serving_study.curves().groupby("curve", sort=False)):
        ax.plot(rows.per_user, rows.per_gpu, label=name, color=colours[str(name)], marker=style.MARKERS[number], ms=3.5)
    published = serving_study.published()
    ax.scatter(
        published.per_user, published.per_gpu, 130, published.curve.map(colours), marker="*", edgecolors=style.ink()
    )
    ax.plot([], [], "*", ms=11, color=style.paper(), markeredgecolor=style.ink(), label="measured by InferenceX")
    ax.set(xlim=(0, None), ylim=(0, None), **labels)
    style.legend(ax)
    style.grid(ax)


PICTURES: list[Callable[..., None]] = [
    late_peers,
    variability,
    fusion,
    oversubscription,
    where_monitors_lose,
    where_monitors_win,
    busy_neighbour,
    jitter_and_size,
    timeline,
    rack_against_nodes,
]


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for draw in PICTURES:
        if sys.argv[1:] and draw.__name__ not in sys.argv[1:]:
            continue
        if draw is rack_against_nodes and not serving_study.RUNS.exists():
            print(f"{draw.__name__}.png is kept, since there is no {serving_study.RUNS}. EIDOLA_DATA names the data.")
            continue
        panels = draw.__code__.co_argcount
        figure, axes = plt.subplots(1, panels, figsize=(8.5, 3.4), layout="constrained", squeeze=False)
        draw(*(style.axes(ax) for ax in axes[0]))
        figure.savefig(FOLDER / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main()
