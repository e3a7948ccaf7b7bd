"""The GPUs that were slower than their peers: in their kernels, on their host, or to start.

GPUs are *twins* if they ran the same kernels in the same order, as those of one pipeline stage do. Twins are compared
phase by phase. A stage has no twin in another, so all GPUs are also compared by the kernels whose names they share.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eidola_lite.profiles.combine import job_number
from eidola_lite.profiles.phases.compute import LATE_START
from eidola_lite.results.columns import numbered, rows_by_value, starts_of_runs
from eidola_lite.results.culprits.outliers import Scatter, lower_median, outliers
from eidola_lite.results.culprits.precedence import Precedence
from eidola_lite.results.record import Record
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints, show_time

_BLIND_LIMIT = 1.15
"""Two GPUs with one phase each say nothing about noise. One is then slow if it takes so many times as long."""
_HOSTS = Scatter(0.007**2, 8)
"""Healthy hosts are assumed to differ by 0.7% of the makespan, until a run's own show otherwise."""
_FEWEST_NAMES = 3
"""GPUs that share fewer names of kernels do different work."""
_EXCHANGES = ("collective", "write", "wait", "read", "atomic", "kernel")


class SlowGpu(NamedTuple):
    """A played GPU that was slow, and the picoseconds that each of its phases would save at its peers' pace."""

    members: list[int]
    """The GPUs that it stands for."""
    fault: str
    excess: float
    """How slow it was, as a share of its peers' time, or for its host and its start of the makespan."""
    rows: slice
    shorter: Floats
    earlier: Floats


def _nominal_times(order: Precedence, network: Network) -> Floats:
    """Each compute phase's time at its GPU's peak rates. Unlike its duration, this ignores what ran beside it."""
    phases, cards = order.phases, network.accelerators.values()
    memory_rates = np.array([card.memory_bandwidth or math.inf for card in cards]) / PS
    times = phases["fixed"] + np.maximum(phases["flops_time"], phases["bytes"] / memory_rates[order.place])
    return times * order.has_op("compute")


class Peers:
    """Compares the played GPUs, which it numbers from 0. An `excess` is the share of each row that was too much."""

    def __init__(self, order: Precedence, record: Record, network: Network) -> None:
        self._order, self._played_as, self._numbers = order, record.played_as, np.array(network.gpus)
        self._nominal = _nominal_times(order, network)
        self._durations = (order.phases["end"] - order.phases["start"]).astype(float)
        is_new_gpu = starts_of_runs(order.place)
        self._gpu = np.cumsum(is_new_gpu) - 1
        self._copies, self._makespan = np.bincount(record.played_as)[order.place[is_new_gpu]], record.makespan
        self._names, self._name = numbered(order.phases["name"])
        # Two jobs may use one name for different kernels.
        streams = order.phases["stream"][order.first_of_stream]
        job = numbered(np.array([job_number(stream) for stream in streams], object))[1][order.stream]
        self._kind = job * len(self._names) + self._name
        counts = [np.bincount(self._gpu, (job + 1) * order.has_op(op)) for op in _EXCHANGES]
        self._exchanges: list[Hashable] = list(zip(*(each.tolist() for each in counts)))

    def slow_gpus(self) -> Iterator[SlowGpu]:
        """Give each played GPU that stands out in any of the three ways."""
        order, is_idle = self._order, self._order.has_op("idle")
        is_late_start = is_idle & self._is_named(LATE_START)
        lateness = self._durations * is_late_start + order.gap * order.starts_at_set_time
        in_kernels = self._excess_in_kernels()
        on_host = self._excess_in_pauses(self._durations * (is_idle & ~is_late_start), self._name, _HOSTS)
        late = self._excess_in_pauses(lateness, 0 * self._name, Scatter())
        for gpu in np.unique(self._gpu[in_kernels + on_host + late > 0]).tolist():
            rows = slice(*np.searchsorted(self._gpu, [gpu, gpu + 1]))
            own, nominal = self._durations[rows], self._nominal[rows]
            slower = in_kernels[rows] @ nominal / max(float((1 - in_kernels[rows]) @ nominal), 1)
            host_time, late_by = on_host[rows] @ own, late[rows] @ lateness[rows]
            excess, fault = max(
                (slower, f"took {1 + slower:.2f} times as long to compute as its peers"),
                (host_time / self._makespan, f"lost {show_time(host_time / PS)} more to its host than its peers"),
                (late_by / self._makespan, f"started {show_time(late_by / PS)} later than its peers"),
            )
            members = self._numbers[self._played_as == order.place[rows.start]].tolist()
            shorter = (in_kernels[rows] + on_host[rows] + late[rows] * is_late_start[rows]) * own
            yield SlowGpu(members, fault, float(excess), rows, shorter, late[rows] * order.phases["start"][rows])

    def lost_beside_waits(self) -> Floats:
        """Give the picoseconds that each kernel lost, or gained, since a collective beside it waited for a late rank.

        Such a collective holds compute units while it waits, and then moves its data beside other kernels or none. The
        twin that waited least shows each kernel's pace without that.
        """
        phases, lost = self._order.phases, np.zeros(len(self._gpu))
        is_beside = np.bincount(self._order.stream, self._nominal)[self._order.stream] == 0
        waited = np.bincount(self._gpu, phases["peer_late"] * (is_beside & (phases["collective"] >= 0)))
        for rows in self._twins:
            if (own := waited[self._gpu[rows[:, 0]]]).any():
                pace = (self._durations[rows] / self._nominal[rows])[np.argmin(own)]
                lost[rows] = self._durations[rows] - self._nominal[rows] * pace
        return lost

    @cached_property
    def _twins(self) -> list[Ints]:
        """For each family of twins, the rows of its kernels, as a matrix with a line for each GPU."""
        kernels, twins = np.flatnonzero(self._nominal), defaultdict(list)
        for gpu, own in rows_by_value(self._gpu[kernels]).items():
            twins[self._exchanges[gpu], self._kind[kernels[own]].tobytes()].append(kernels[own])
        return list(map(np.array, twins.values()))

    def _is_named(self, name: str | None) -> NDArray[np.bool_]:
        return np.array([each == name for each in self._names])[self._name]

    def _excess_in_kernels(self) -> Floats:
        usual, family = self._nominal.copy(), np.zeros(len(self._copies), np.int64)
        for number, rows in enumerate(self._twins):
            gpus = self._gpu[rows[:, 0]]
            usual[rows], family[gpus] = _at_peers_pace(usual[rows], self._copies[gpus]), number
        if len(self._twins) > 1:
            usual /= self._slowness_by_name(usual, family)[self._gpu]
        return _excess(self._nominal, usual)

    def _excess_in_pauses(self, times: Floats, kinds: Ints, scatter: Scatter) -> Floats:
        """Compare the GPUs that communicate alike. Pauses may be none at all, so they are seen beside the makespan."""
        rows, excess = np.flatnonzero(times), np.zeros(len(times))
        if len(rows):
            column = np.unique(kinds[rows], return_inverse=True)[1]
            sums = self._table(rows, column, times[rows])
            usual = sums.copy()
            for gpus in rows_by_value(numbered(np.fromiter(self._exchanges, object))[1]).values():
                totals = np.log(sums[gpus].sum(axis=1) + max(self._makespan, 1))
                is_slow = outliers(totals, self._copies[gpus], scatter)
                usual[gpus[is_slow]] = np.average(sums[gpus[~is_slow]], axis=0, weights=self._copies[gpus[~is_slow]])
            excess[rows] = _excess(sums, usual)[self._gpu[rows], column]
        return excess

    def _slowness_by_name(self, times: Floats, family: Ints) -> Floats:
        """For each GPU, the factor by which its kernels take longer than others of their names, if most names agree."""
        rows = np.flatnonzero(times * ~self._is_named(None))
        column = np.unique(self._kind[rows], return_inverse=True)[1]
        sums, counts = self._table(rows, column, times[rows]), self._table(rows, column, None)
        ratios = np.full(sums.shape, np.nan)
        for name, gpus in enumerate(map(np.flatnonzero, counts.T)):
            if np.ptp(family[gpus]):
                means = np.log(sums[gpus, name] / counts[gpus, name])
                ratios[gpus, name] = means - lower_median(means, self._copies[gpus])
        slowness, names = np.ones(len(family)), np.isfinite(ratios).sum(axis=1)
        if not len(gpus := np.flatnonzero(names >= _FEWEST_NAMES)):
            return slowness
        low, middle, high = np.nanquantile(ratios[gpus], [0.25, 0.5, 0.75], axis=1)
        # The median of n normal draws has a variance of 0.86 / n times the square of their interquartile range.
        scatter = Scatter(float(np.median(0.86 * (high - low) ** 2 / names[gpus])), names[gpus].min() - 1)
        is_slow = outliers(middle, self._copies[gpus], scatter) & (2 * low > middle)
        slowness[gpus[is_slow]] = np.exp(middle[is_slow])
        return slowness

    def _table(self, rows: Ints, column: Ints, values: Floats | None) -> Floats:
        """Sum the values of some rows by their GPU and their column. Without values, count the rows."""
        shape = len(self._copies), int(column.max(initial=-1)) + 1
        return np.bincount(self._gpu[rows] * shape[1] + column, values, math.prod(shape)).reshape(shape).astype(float)


def _at_peers_pace(times: Floats, copies: Ints) -> Floats:
    """Take a line of kernels' times for each twin, and give them with the slow twins brought down to the others' pace.

    A twin is slow by its sum, which shows one long kernel; or by its mean ratio, in which a few long kernels' noise
    does not drown the evidence of the many short ones.
    """
    if not np.ptp(times, axis=0).any():
        return times
    (gpus, kernels), logs = times.shape, np.log(times)
    ratios = logs - np.median(logs, axis=0)
    pace, freedom = ratios.mean(axis=1), (kernels - 1) * (gpus - 1)
    variance = float(np.median(ratios.var(axis=1))) * gpus * kernels / max(freedom, 1)
    shares = times.sum(axis=0) / times.sum()
    is_slow = outliers(pace, copies, Scatter(variance / kernels, freedom), _BLIND_LIMIT)
    is_slow |= outliers(np.log(times.sum(axis=1)), copies, Scatter(variance * shares @ shares, freedom), _BLIND_LIMIT)
    if is_slow.all():
        return times
    usual, usual_pace = (np.average(each[~is_slow], axis=0, weights=copies[~is_slow]) for each in (times, pace))
    # A slow twin keeps its ordinary noise, but no kernel that stands out from it.
    evenly, noise = times / np.exp(pace - usual_pace)[:, None], math.exp(3 * math.sqrt(variance))
    return np.where(is_slow[:, None], np.clip(evenly, usual / noise, usual * noise), times)


def _excess(times: Floats, usual: Floats) -> Floats:
    return np.maximum(times - usual, 0) / np.where(times > 0, times, 1)
