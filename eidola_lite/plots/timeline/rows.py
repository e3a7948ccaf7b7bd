"""Which GPUs a picture may show as one: those that were played as one, and those that only look the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eidola_lite.display.names import gpu_names
from eidola_lite.errors import counted
from eidola_lite.results.columns import Columns, numbered, rows_by_value
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import Ints

MOST_EIDOLON_LANES = 8
ALIKE_WITHIN = 0.001
"""The share of the time in view by which GPUs may differ and still share a row: about a pixel."""
_TIMES_AT_ONCE = 64


@dataclass(frozen=True)
class GpuRow:
    """GPUs that are shown as one."""

    gpus: tuple[int, ...]
    played: tuple[int, ...]
    """Whose phases are drawn: one GPU's, or those of all the eidolons that share the row."""
    noun: str = "GPU"
    title: str = ""
    """What the workload calls all of them, such as "stage 2 of 4"."""

    @property
    def label(self) -> str:
        if len(self.gpus) == 1:
            return f"GPU {self.gpus[0]}"
        return f"{counted(len(self.gpus), self.noun)} ({gpu_names(self.gpus, most=2)})"


def rows_to_show(run: FinishedRun, span: int, gpus: Sequence[int] | None = None, fold: bool = True) -> list[GpuRow]:
    """A row for each of `gpus`, or else for each set of GPUs that look alike when `span` picoseconds are in view."""
    title_of = {gpu: role.title for role in run.profile.plain_roles for gpu in role.gpus}

    def titled(row: GpuRow) -> GpuRow:
        title, *others = {title_of.get(gpu, "") for gpu in row.gpus}
        return row if others else replace(row, title=title)

    return list(map(titled, _rows(run, span, gpus, fold)))


def _rows(run: FinishedRun, span: int, gpus: Sequence[int] | None, fold: bool) -> list[GpuRow]:
    played = dict(zip(run.network.gpus, np.array(run.network.gpus)[run.record.played_as].tolist()))
    if gpus or not fold:
        return [GpuRow((gpu,), (played[gpu],)) for gpu in gpus or _gpus_in_use(run, played)]
    eidolons = set(run.profile.eidolons)
    if not MOST_EIDOLON_LANES < len(eidolons) < len(run.profile.gpus):  # many would crowd out the live GPUs
        eidolons = set()
    stands_for: dict[int, list[int]] = {}
    for gpu in _gpus_in_use(run, played):
        if gpu not in eidolons:
            stands_for.setdefault(played[gpu], []).append(gpu)
    phases = run.record.table("phases")
    phase_rows = rows_by_value(phases["gpu"])
    culprits, groups = {played[each.gpu] for each in run.culprits if not each.link}, []
    for gpus_apart in (sorted(stands_for.keys() - culprits), sorted(stands_for.keys() & culprits)):
        rows_of_gpu = {gpu: phase_rows.get(gpu, np.zeros(0, np.int64)) for gpu in gpus_apart}
        groups += _look_alike(phases, rows_of_gpu, ALIKE_WITHIN * span)
    groups.sort()
    rows = [GpuRow(tuple(sorted(gpu for each in group for gpu in stands_for[each])), (group[0],)) for group in groups]
    if eidolons:
        rows.append(GpuRow(tuple(sorted(eidolons)), tuple(sorted({played[gpu] for gpu in eidolons})), "eidolon"))
    return rows


def _gpus_in_use(run: FinishedRun, played: dict[int, int]) -> list[int]:
    """Those that have work, or that are written to."""
    numbers, targets = np.array(run.network.gpus), np.unique(run.record.table("posted")["dst"])
    receivers = {played[gpu] for gpu in numbers[targets[targets < len(numbers)]].tolist()}
    return [gpu for gpu in played if gpu in run.profile.gpus or played[gpu] in receivers]


def _look_alike(phases: Columns, rows_of_gpu: dict[int, Ints], within: float) -> list[list[int]]:
    """Groups of GPUs that have the same phases, at times no further than `within` from those of the group's first."""
    what = np.stack([phases["workgroup"], *(numbered(phases[key])[1] for key in ("stream", "op", "name"))], 1)
    when = np.stack([phases["start"], phases["end"], phases["peer_late"]], 1)
    same_work = defaultdict(list)
    for gpu, rows in rows_of_gpu.items():
        same_work[what[rows].tobytes()].append(gpu)
    groups = []
    for gpus in same_work.values():
        times = np.stack([when[rows_of_gpu[gpu]].ravel() for gpu in gpus])
        groups += [[gpus[each] for each in group] for group in _near_rows(times, within)]
    return groups


def _near_rows(times: Ints, within: float) -> Iterator[list[int]]:
    means = times.mean(axis=1) if times.shape[1] else np.zeros(len(times))
    is_free = np.ones(len(times), bool)
    for first in range(len(times)):
        if not is_free[first]:
            continue
        # Rows that are near have near means, and most of the others differ within a few columns.
        near = np.flatnonzero(is_free & (np.abs(means - means[first]) <= within + 1))
        for column in range(0, times.shape[1], _TIMES_AT_ONCE):
            if len(near) == 1:
                break
            part = times[:, column : column + _TIMES_AT_ONCE]
            near = near[(np.abs(part[near] - part[first]) <= within).all(axis=1)]
        is_free[near] = False
        yield near.tolist()
