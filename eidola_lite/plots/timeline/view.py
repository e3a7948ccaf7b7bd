"""What a timeline shows, for the drawn one and the report's alike. Times are picoseconds, as in the record."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.errors import InputError
from eidola_lite.plots.timeline.rows import GpuRow
from eidola_lite.results.columns import Columns, pick, rows_by_value, rows_of, stacked, starts_of_runs
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.gpu_time import launch_times
from eidola_lite.results.tables import in_kernels
from eidola_lite.results.traffic import WRITE_COLUMNS, scheduled_writes
from eidola_lite.units import Ints

VIEWS = ("gpu", "stream", "workgroup")
MOST_LANES_IN_DETAIL = 32
MOST_SCHEDULED_WRITES = 200_000
MOST_BARS = 5_000_000
_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Lane:
    """A row, or one stream of it. Workgroups divide their lane's height."""

    row: GpuRow
    stream: str | None
    workgroups: int = 0

    @property
    def about(self) -> str:
        """Its stage and its stream, as far as it has them."""
        return ", ".join(filter(None, [self.row.title, self.stream]))


class TimelineView:
    """Lanes, and what lies in them between two times.

    Args:
        run: The run.
        rows: As `rows_to_show` gives them.
        window: The first and the last time in view.
        by: One of VIEWS. By default by workgroup, or by GPU if that would take many lanes.
    """

    def __init__(self, run: FinishedRun, rows: list[GpuRow], window: tuple[int, int], by: str | None = None) -> None:
        phase_counts = np.bincount(run.record.table("phases")["gpu"], minlength=run.network.gpus[-1] + 1)
        if sum(phase_counts[gpu] for row in rows for gpu in row.played) > MOST_BARS:
            raise InputError(f"this timeline would have over {MOST_BARS:,} bars: choose some GPUs with `gpus`")
        self._record, self._gpus = run.record, np.array(run.network.gpus)
        if run.record.replay and all(len(row.gpus) == 1 for row in rows):  # then none needs a stand-in's times
            rows = [replace(row, played=row.gpus) for row in rows]
            self._record = run.record.replay().in_full(np.searchsorted(self._gpus, [row.gpus[0] for row in rows]))
        self.phases, self.rows, self.window = self._record.table("phases"), rows, window
        self._phase_rows = rows_by_value(self.phases["gpu"])
        streams = [self._streams_of(row) for row in rows]
        is_detailed = sum(map(len, streams)) <= MOST_LANES_IN_DETAIL
        self.by = by or ("workgroup" if is_detailed else "gpu")
        if self.by == "gpu" or all(len(names) == 1 for names in streams):
            streams = [[None]] * len(rows)
        self.lanes = [Lane(row, name) for row, names in zip(rows, streams) for name in names]
        self._first_lanes = np.cumsum([0, *map(len, streams)]).tolist()
        self._stream_places = [{name: place for place, name in enumerate(names)} for names in streams]
        self._row_of_gpu = {gpu: number for number, row in enumerate(rows) for gpu in row.gpus}
        if self.by == "workgroup":
            counts = np.zeros(len(self.lanes), np.int64)
            np.maximum.at(counts, self._all_bars["lane"], self._all_bars["workgroup"] + 1)
            self.lanes = [replace(lane, workgroups=count) for lane, count in zip(self.lanes, counts.tolist())]

    def _phases_of(self, gpu: int) -> Ints:
        return self._phase_rows.get(gpu, _NO_ROWS)

    def _streams_of(self, row: GpuRow) -> list[str | None]:
        if len(row.played) > 1:
            return [None]
        return list(dict.fromkeys(self.phases["stream"][self._phases_of(row.played[0])].tolist())) or [None]

    def _lane(self, row: int, stream: str | None) -> int:
        return self._first_lanes[row] + self._stream_places[row].get(stream, 0)

    def lanes_of(self, gpus: Ints, streams: NDArray[Any]) -> Ints:
        """The lane of each GPU and stream, or -1 if the GPU is not shown. An unknown stream gives its first."""
        rows = (self._row_of_gpu.get(gpu, -1) for gpu in gpus.tolist())
        return np.array([self._lane(*at) if at[0] >= 0 else -1 for at in zip(rows, streams.tolist())], np.int64)

    def _in_lanes(self, table: Columns) -> Columns:
        """A table of the played GPUs, with a `lane`. A row stands twice if its GPU is shown for two others.

        `is_own` is false where it stands for another GPU, whose peers are not the same.
        """
        of_gpu = rows_by_value(table["gpu"])
        shown = [(number, gpu) for number, row in enumerate(self.rows) for gpu in row.played]
        parts = [of_gpu.get(gpu, _NO_ROWS) for _, gpu in shown]
        placed, lengths = rows_of(table, np.concatenate(parts)), list(map(len, parts))
        rows = np.repeat([number for number, _ in shown], lengths).tolist()
        placed["lane"] = np.array(list(map(self._lane, rows, placed["stream"].tolist())), np.int64)
        placed["is_own"] = np.repeat([self._row_of_gpu.get(gpu) == number for number, gpu in shown], lengths)
        return placed

    @cached_property
    def _all_bars(self) -> Columns:
        kinds = np.array([*self._record.table("collectives")["kind"], None], object)[self.phases["collective"]]
        of_collectives = {"kind": kinds, "launch": launch_times(self._record)}
        return self._in_lanes(self.phases | _kernels_as_launches(self.phases) | of_collectives)

    @cached_property
    def bars(self) -> Columns:
        """The record's phases that take time in the window, with their `lane` and their kernel's name, `within`.

        A collective also has its `kind`, and the time of its `launch`.
        """
        bars, (first, last) = self._all_bars, self.window
        bars = rows_of(bars, np.minimum(bars["end"], last) > np.maximum(bars["start"], first))
        bars["waited_for"] = np.where(bars["is_own"], bars["waited_for"], -1)
        return bars

    @cached_property
    def writes(self) -> Columns:
        """The writes in the window, with their `lane`, and the GPU that they go `to` (-1 for a switch).

        A collective's go to the stream `to_stream`. They are left out if they are very many.
        """
        posted = pick(self._record.table("posted"), *WRITE_COLUMNS)
        table = stacked([posted | {"to_stream": np.full(len(posted["dst"]), None)}, *self._scheduled()])
        first, last = self.window
        table = rows_of(table, (table["landed"] >= first) & (table["issued"] <= last))
        table["gpu"] = np.append(self._gpus, -1)[table["src"].clip(max=len(self._gpus))]
        table["to"] = np.append(self._gpus, -1)[table["dst"].clip(max=len(self._gpus))]
        return self._in_lanes(table)

    def _scheduled(self) -> list[Columns]:
        """The writes of each collective in the window, with the streams from which their two ends called it."""
        runs, (first, last) = self._record.table("collectives"), self.window
        in_view = np.flatnonzero((runs["end"] >= first) & (runs["first_start"] <= last)).tolist()
        timetables = self._record.timetables
        if sum(timetables[run].timing.write_count for run in in_view) > MOST_SCHEDULED_WRITES:
            return []
        calls, parts = rows_by_value(self.phases["collective"]), []
        for run in in_view:
            writes, phases = scheduled_writes(timetables[run]), calls.get(run, _NO_ROWS)
            stream_at = np.full(len(self._gpus) + 1, None)  # the last place is every switch's
            stream_at[np.searchsorted(self._gpus, self.phases["gpu"][phases])] = self.phases["stream"][phases]
            streams = (stream_at[writes[end].clip(max=len(self._gpus))] for end in ("src", "dst"))
            parts.append(writes | dict(zip(("stream", "to_stream"), streams)))
        return parts

    @cached_property
    def sending(self) -> Columns:
        """The stretches in which bytes leave a lane: `lane`, `start`, `end`, and their `writes` and `bytes`."""
        writes = rows_of(self.writes, np.lexsort((self.writes["issued"], self.writes["lane"])))
        is_first = np.ones(len(writes["lane"]), bool)
        for rows in rows_by_value(writes["lane"]).values():
            is_first[rows[1:]] = writes["issued"][rows[1:]] > np.maximum.accumulate(writes["left"][rows[:-1]])
        firsts = np.flatnonzero(is_first)
        return {
            "lane": writes["lane"][firsts],
            "start": writes["issued"][firsts],
            "end": np.maximum.reduceat(writes["left"], firsts),
            "writes": np.diff(np.append(firsts, len(is_first))),
            "bytes": np.add.reduceat(writes["bytes"], firsts),
        }

    @cached_property
    def path(self) -> Columns:
        """The critical path in the window: `lane`, `workgroup`, `start` and `end` of each stay in one place."""
        path, (first, last) = self._record.table("path"), self.window
        path = rows_of(path, (path["end"] > first) & (path["start"] < last))
        lane = self.lanes_of(path["gpu"], path["stream"])
        workgroup = path["workgroup"] if self.by == "workgroup" else np.full(len(lane), -1)
        firsts = np.flatnonzero(starts_of_runs(lane, workgroup))
        return {
            "lane": lane[firsts],
            "workgroup": workgroup[firsts],
            "start": path["start"][firsts],
            "end": np.maximum.reduceat(path["end"], firsts),
        }


def _kernels_as_launches(phases: Columns) -> Columns:
    """A kernel's `end` is that of its launch, as its workgroups show the rest. They get its name, as `within`."""
    end, within = phases["end"].copy(), np.full(len(phases["end"]), None)
    inside, owners = in_kernels(phases)
    np.minimum.at(end, owners, phases["start"][inside])
    within[inside] = phases["name"][owners]
    return {"end": end, "within": within}
