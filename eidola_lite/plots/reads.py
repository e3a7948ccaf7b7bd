"""Flag reads over time. A result counts each wait's reads, and its policy tells when they were issued."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from eidola_lite.display import style
from eidola_lite.results.finished import FinishedRun
from eidola_lite.sync.policy import Policy
from eidola_lite.sync.queue import poll_latency
from eidola_lite.units import PS, Floats, Ints


def flag_reads(run: FinishedRun, ax: Axes | None) -> Axes:
    ax = style.axes(ax, 7.5, 3.2)
    times = np.linspace(0, run.record.makespan, 401)
    label = f"{style.literal(run.sync, 40)}: {run.total('poll_reads'):,}"
    ax.plot(
        times / PS, reads_until(run, times), label=label, zorder=3, clip_on=False, **style.series_line(len(ax.lines))
    )
    right, top = ax.dataLim.x1, ax.dataLim.y1
    ax.set(xlim=(0, right or 1e-9), ylim=(0, max(1.04 * top, 1)))
    ax.locator_params(axis="y", integer=True)
    style.time_axis(ax.xaxis, right)
    style.prefixed_axis(ax.yaxis, "flag reads so far")
    style.title(ax, f"{run.profile.name} on {run.network.name}")
    style.grid(ax, "y")
    style.legend(ax)
    return ax


def reads_until(run: FinishedRun, times: Floats) -> Floats:
    """The reads that all GPUs had issued by each of `times`, in picoseconds."""
    phases = run.record.table("phases")
    rows = np.flatnonzero(phases["poll_reads"])
    waits = {key: phases[key][rows] for key in ("gpu", "end", "wait", "poll_reads")}
    waits["poll_reads"] = waits["poll_reads"].astype(float) * run.copies_of(waits["gpu"])
    # Overflows and spurious wake-ups leave the policy's own rhythm, so those waits are spread evenly.
    is_regular = (phases["overflows"] + phases["spurious_wakeups"] == 0)[rows] & isinstance(run.sync, Policy)
    device = run.network.device
    latency_of = {gpu: poll_latency(run.network.accelerators[gpu], device) for gpu in set(waits["gpu"].tolist())}
    latencies = np.array([latency_of[gpu] for gpu in waits["gpu"].tolist()], np.int64)
    start = waits["end"] - waits["wait"]
    last_read = (waits["wait"] - latencies * (phases["op"][rows] == "wait")).clip(min=0)

    total = np.zeros(len(times))
    for latency in [None, *set(latency_of.values())]:
        chosen = ~is_regular if latency is None else is_regular & (latencies == latency)
        if chosen.any():
            ages, issued = _rhythm(run.sync, latency, int(last_read[chosen].max()))
            total += _spread(times, start[chosen], last_read[chosen], waits["poll_reads"][chosen], ages, issued)
    return total


def _rhythm(policy: Policy | str, read_latency: int | None, longest: int) -> tuple[Ints, Floats]:
    """Some ages of a wait, and how many reads have failed by each. Without a latency, the reads keep an even pace."""
    ages = np.unique(np.append(np.linspace(0, longest, 2000), np.geomspace(1, longest + 1, 500)).astype(np.int64))
    if read_latency is None or isinstance(policy, str):
        return ages, ages.astype(float)
    return ages, np.array([policy.reads_in(age, read_latency) - 1 for age in ages.tolist()], float)


def _spread(times: Floats, start: Ints, last_read: Ints, reads: Floats, ages: Ints, failed: Floats) -> Floats:
    """The reads issued by each of `times`, if each wait spreads its own over its length as `_rhythm` says."""
    whole = np.interp(last_read, ages, failed) + 1
    totals = []
    for time in times.tolist():
        is_done = time >= start + last_read
        is_open = (time > start) & ~is_done
        share = np.interp(time - start[is_open], ages, failed) / whole[is_open]
        totals.append(float(reads[is_done].sum()) + share @ reads[is_open])
    return np.array(totals)
