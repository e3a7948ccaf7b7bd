"""The columns of a run report's tables. They come from the GPUs that were played, so they stay small at any scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.display.colours import op_name
from eidola_lite.display.names import gpu_names
from eidola_lite.plots.timeline.rows import rows_to_show
from eidola_lite.results import tables
from eidola_lite.results.columns import Columns, covered, numbered, pick, rows_of, sum_by
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import PS

MOST_SINGLE_GPUS = 256


def by_name(run: FinishedRun) -> Columns:
    """The time of each name, summed over all GPUs. A kernel counts as a whole, with the waits of its workgroups."""
    phases = run.record.table("phases")
    count, (inside, kernel) = len(phases["op"]), tables.in_kernels(phases)
    whole = np.arange(count)
    whole[inside] = kernel
    waits = {"wait": covered(whole, phases["end"] - phases["wait"], phases["end"], count)}
    phases = phases | waits | {"waiting": sum_by(whole, run.gpu_time.by_phase["waiting"], count)}
    phases = rows_of(phases, (phases["workgroup"] < 0) & (phases["op"] != "idle") & (phases["end"] > phases["start"]))
    copies, times = run.copies_of(phases["gpu"]), (phases["end"] - phases["start"]) / PS
    (names, name), (ops, op) = numbered(phases["name"]), numbered(phases["op"])
    _, firsts, group = np.unique(name * len(ops) + op, return_index=True, return_inverse=True)
    calls, total, longest = np.bincount(group, copies), np.bincount(group, times * copies), np.zeros(len(firsts))
    np.maximum.at(longest, group, times)
    kinds = ["kernel" if each == "kernel" else op_name(each) for each in phases["op"][firsts].tolist()]
    return {
        "name": np.array([names[each] or f"({kind})" for each, kind in zip(name[firsts], kinds)], object),
        "kind": np.array(kinds, object),
        "total_s": total,
        "share": total / (total.sum() or 1),
        "calls": calls.astype(np.int64),
        "mean_s": total / np.maximum(calls, 1),
        "longest_s": longest,
        **{f"{column}_s": np.bincount(group, phases[column] / PS * copies) for column in ("waiting", "wait")},
    }


def collectives(run: FinishedRun) -> Columns:
    """Each collective that was played, with the rank that came last and how long after the first it came."""
    runs, phases = run.record.table("collectives"), run.record.table("phases")
    calls = rows_of(phases, phases["collective"] >= 0)
    names, latest = runs["kind"].copy(), np.full(len(runs["kind"]), -1)
    names[calls["collective"]] = calls["name"]
    np.maximum.at(latest, calls["collective"], calls["waited_for"])
    bars = {"gpu": runs["first_gpu"], "start": runs["last_start"], "end": runs["end"]}
    return {
        **_leading_to_bars(bars | {"workgroup": np.full(len(names), -1)}),
        "name": names,
        **pick(runs, "bytes", "ranks"),
        "start_s": runs["first_start"] / PS,
        "latest_rank": np.array([f"GPU {gpu}" if gpu >= 0 else "none later" for gpu in latest.tolist()], object),
        "late_by_s": (runs["last_start"] - runs["first_start"]) / PS,
        "time_s": (runs["end"] - runs["last_start"]) / PS,
        **pick(runs, "formula_s", "kind", "algorithm", "protocol"),
    }


def gpus(run: FinishedRun) -> Columns:
    """Each GPU's use of its time, and its shares of the waiting. Of many GPUs, those that are alike share a row."""
    totals, gpu_time = run.gpus, run.gpu_time
    listed = set(totals["gpu"].tolist())
    groups = [[gpu] for gpu in sorted(listed)]
    if len(groups) > MOST_SINGLE_GPUS:
        groups = [list(row.gpus) for row in rows_to_show(run, span=0) if listed.issuperset(row.gpus)]
    numbers = np.array(run.network.gpus)
    places = [np.searchsorted(numbers, group) for group in groups]
    firsts = rows_of(totals, np.searchsorted(totals["gpu"], [group[0] for group in groups]))

    def shares_of(times: NDArray[Any]) -> NDArray[Any]:
        return np.array([times[each].sum() for each in places]) / (times.sum() or 1)

    return {
        "gpu": np.array([gpu_names(group) for group in groups], object),
        **({"count": np.array(list(map(len, groups)))} if len(groups) < len(listed) else {}),
        "waiting_share": shares_of(gpu_time.by_use["waiting"]),
        "waited_for_share": shares_of(gpu_time.blame),
        **{f"{use}_s": times[[each[0] for each in places]] / PS for use, times in gpu_time.by_use.items()},
        **pick(firsts, "finish_s", "bytes_sent", "bytes_received", "poll_reads"),
    }


def critical_path(run: FinishedRun) -> Columns:
    path = tables.critical_path(run.record)
    shown = pick(path, "term", "start_s", "duration_s", "gpu", "stream", "workgroup")
    return {"name": path["what"]} | shown | _leading_to_bars(run.record.table("path"))


def phases(run: FinishedRun) -> Columns:
    names = ("name", "op", "gpu", "stream", "workgroup", "start_s", "duration_s", "flag", "waited_for")
    return pick(tables.phases(run.record), *names) | _leading_to_bars(run.record.table("phases"))


def _leading_to_bars(table: Columns) -> Columns:
    """The columns by which `PageTimeline.links` finds each row's bar. They are not shown."""
    return {"at_gpu": table["gpu"], "at_time": (table["start"] + table["end"]) // 2, "at_workgroup": table["workgroup"]}
