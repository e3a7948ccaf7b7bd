"""The columns of a result's tables, in seconds and with the topology's own names."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.results.columns import (
    Columns,
    covered,
    pick,
    rows_of,
    starts_of_runs,
    sum_by,
)
from eidola_lite.results.record import Record
from eidola_lite.results.traffic import Traffic
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints

COUNTS = ("poll_reads", "wakeups", "spurious_wakeups", "overflows")


def _in_seconds(table: Columns, *names: str) -> Columns:
    return {f"{name}_s": table[name] / PS for name in names}


def _ends(src: Ints, dst: Ints, network: Network) -> Columns:
    """The columns `src` and `dst` for nodes at these positions: GPU numbers, or objects if a switch is among them."""
    names = np.array([node if isinstance(node, int) else str(node) for node in network.nodes], object)
    return {
        end: (np.array(network.gpus) if places.max(initial=0) < len(network.gpus) else names)[places]
        for end, places in (("src", src), ("dst", dst))
    }


def _whole_if_possible(sizes: Floats) -> NDArray[Any]:
    rounded = np.rint(sizes)
    is_whole = np.allclose(sizes, rounded, rtol=1e-13, atol=1e-9) and rounded.max(initial=0) < 2**62
    return rounded.astype(np.int64) if is_whole else sizes


def phases(record: Record) -> Columns:
    table = record.table("phases")
    return {
        **pick(table, "gpu", "stream", "workgroup", "op", "name"),
        **_in_seconds(table, "start", "end"),
        "duration_s": (table["end"] - table["start"]) / PS,
        **_in_seconds(table, "wait"),
        **pick(table, "flag", "flops", "bytes", *COUNTS, "waited_for"),
    }


def gpus(record: Record, network: Network, traffic: Traffic) -> Columns:
    table, count = record.table("phases"), len(network.nodes)
    owner = np.searchsorted(network.gpus, table["gpu"])
    computing, waiting = table["op"] == "compute", table["wait"] > 0
    # A collective's wait lies between its launch and its copy; for the total only its length matters.
    wait_end = table["end"][waiting]
    src, dst, sizes = traffic.by_node
    finish = np.zeros(count, np.int64)
    np.maximum.at(finish, owner, table["end"])
    totals: Columns = {
        "finish_s": finish / PS,
        "compute_s": covered(owner[computing], table["start"][computing], table["end"][computing], count) / PS,
        "wait_s": covered(owner[waiting], wait_end - table["wait"][waiting], wait_end, count) / PS,
        **{name: sum_by(owner, table[name], count) for name in COUNTS},
    }
    totals = rows_of(totals, record.played_as)
    if record.alike and record.alike.own_totals is not None:
        own_finish, compute, wait = record.alike.own_totals
        ratio = wait / np.maximum(wait[record.played_as], 1)
        totals |= {"finish_s": own_finish / PS, "compute_s": compute / PS, "wait_s": totals["wait_s"] * ratio}
        totals["poll_reads"] = np.rint(totals["poll_reads"] * ratio).astype(np.int64)
    sent, received = (np.bincount(end, sizes, count)[: len(network.gpus)].astype(float) for end in (src, dst))
    computed = sum_by(owner[computing], table["bytes"][computing], count)[record.played_as]
    read_to_send = sent if network.device else 0
    totals |= {"bytes_sent": sent, "bytes_received": received, "memory_bytes": computed + received + read_to_send}
    has_phases, receives = np.bincount(owner, minlength=count)[record.played_as], np.bincount(dst, minlength=count)
    in_use = np.flatnonzero(has_phases + receives[: len(network.gpus)] + (sent > 0))
    numbers = np.array(network.gpus)[in_use]
    totals = rows_of(totals, in_use)
    totals["poll_bytes"] = totals["poll_reads"] * [float(network.accelerators[g].cache_line) for g in numbers.tolist()]
    return {"gpu": numbers, **{k: _whole_if_possible(v) if "bytes" in k else v for k, v in totals.items()}}


def in_kernels(phases: Columns) -> tuple[Ints, Ints]:
    """The rows of the phases that workgroups played, and for each one the row of its kernel."""
    kernels, inside = np.flatnonzero(phases["op"] == "kernel"), np.flatnonzero(phases["workgroup"] >= 0)

    def kernel_of(rows: Ints) -> zip[tuple[Any, ...]]:
        return zip(*(phases[key][rows].tolist() for key in ("gpu", "stream", "kernel")))

    kernel_rows = dict(zip(kernel_of(kernels), kernels.tolist()))
    return inside, np.array([kernel_rows[kernel] for kernel in kernel_of(inside)], np.int64)


def workgroups(record: Record, network: Network) -> Columns:
    everything = record.table("phases")
    inside, kernel = in_kernels(everything)
    table = rows_of(everything, inside)
    is_first = starts_of_runs(kernel, table["workgroup"])
    owner, first = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    end = np.zeros(len(first), np.int64)
    np.maximum.at(end, owner, table["end"])
    times = {"start": table["start"][first], "end": end, "duration": end - table["start"][first]}
    times["compute"] = sum_by(owner, (table["end"] - table["start"]) * (table["op"] == "compute"), len(first))
    times["wait"] = sum_by(owner, table["wait"], len(first))
    clock_hz = np.array([network.accelerators[gpu].clock_hz or np.nan for gpu in table["gpu"][first].tolist()])
    return {
        **{key: table[key][first] for key in ("gpu", "stream", "kernel")},
        "name": everything["name"][kernel[first]],
        "workgroup": table["workgroup"][first],
        **_in_seconds(times, *times),
        **{f"{name}_cycles": np.rint(values / PS * clock_hz) for name, values in times.items()},
        "poll_reads": sum_by(owner, table["poll_reads"], len(first)),
    }


def writes(table: Columns, network: Network) -> Columns:
    return {
        **_ends(table["src"], table["dst"], network),
        "bytes": _whole_if_possible(table["bytes"]),
        "flag": table["flag"],
        **_in_seconds(table, "issued", "left", "landed"),
        **pick(table, "stream", "workgroup"),
    }


def links(record: Record, network: Network, traffic: Traffic) -> Columns:
    ends = network.links
    data, wire, counts = traffic.by_link
    ports, deepest = record.table("ports"), np.zeros(len(ends))
    np.maximum.at(deepest, ports["link"], ports["deepest"])
    return {
        **_ends(ends.src, ends.dst, network),
        "bytes": _whole_if_possible(data),
        "header_bytes": _whole_if_possible(wire - data),
        # Rounding to picoseconds could put a full link a hair above 1.
        "utilization": _unless_rounding(wire / ends.bandwidth * PS, record.makespan, counts) / max(record.makespan, 1),
        "deepest_queue_bytes": _whole_if_possible(deepest),
        "no_credit_s": np.bincount(ports["link"], ports["no_credit"], len(ends)) / PS,
    }


def collectives(record: Record) -> Columns:
    table = record.table("collectives")
    return {
        **pick(table, "kind", "bytes", "ranks", "first_gpu", "algorithm", "protocol", "chunks"),
        **_in_seconds(table, "first_start", "last_start", "end"),
        "time_s": (table["end"] - table["last_start"]) / PS,
        "formula_s": table["formula_s"],
    }


def critical_path(record: Record) -> Columns:
    table = record.table("path")
    return {
        **_in_seconds(table, "start", "end"),
        "duration_s": (table["end"] - table["start"]) / PS,
        **pick(table, "term", "gpu", "stream", "workgroup", "what"),
    }


def roofline_s(record: Record, network: Network, traffic: Traffic) -> float:
    """The largest of a stream's fixed durations, a GPU's FLOPs and its bytes at peak, and a link's at its rate."""
    table, count = record.table("phases"), len(network.gpus)
    owner = np.searchsorted(network.gpus, table["gpu"])
    moved = sum_by(owner, table["bytes"] * (table["op"] == "compute"), count)
    cards = network.accelerators
    memory_s = [kernel_cost(cards[gpu], 0, size).memory_s if size else 0 for gpu, size in zip(network.gpus, moved)]
    data, _, link_writes = traffic.by_link
    phase_counts = np.bincount(owner, minlength=count)
    bounds = [
        _unless_rounding(sum_by(owner, table["flops_time"], count), record.makespan, phase_counts),
        _unless_rounding(np.array(memory_s, float) * PS, record.makespan, phase_counts),
        _unless_rounding(data / network.links.bandwidth * PS, record.makespan, link_writes),
    ]
    return float(max(_longest_fixed(table), *(bound.max(initial=0) for bound in bounds))) / PS


def _unless_rounding(bound: Floats, makespan: int, roundings: NDArray[Any]) -> Floats:
    """A bound, less any excess over the makespan that rounding each duration by half a picosecond explains."""
    return np.where(bound <= makespan * (1 + 1e-12) + roundings / 2, np.minimum(bound, makespan), bound)


def _longest_fixed(table: Columns) -> int:
    """The largest sum of the fixed durations in one stream. A kernel counts with its longest workgroup."""
    kernel = np.where(table["workgroup"] >= 0, table["kernel"], -1)
    is_new_stream = starts_of_runs(table["gpu"], table["stream"])
    is_new_kernel = is_new_stream | starts_of_runs(kernel)
    is_new_workgroup = is_new_kernel | starts_of_runs(table["workgroup"])
    by_workgroup = np.add.reduceat(table["fixed"], np.flatnonzero(is_new_workgroup))
    by_kernel = np.maximum.reduceat(by_workgroup, np.flatnonzero(is_new_kernel[is_new_workgroup]))
    return int(np.add.reduceat(by_kernel, np.flatnonzero(is_new_stream[is_new_kernel])).max())
