"""Work that ran alongside other work, job by job: its own end, and its slowdown against running alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_lite.display.frames import frame
from eidola_lite.errors import DeadlockError
from eidola_lite.profiles import Profile
from eidola_lite.profiles.jobs import jobs_in
from eidola_lite.simulation import Result, simulate
from eidola_lite.units import PS

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = ("job", "gpus", "end_s", "alone_s", "slowdown")


def jobs(result: Result) -> DataFrame:
    """How each job fared in a run of `a.alongside(b)`. Each is simulated once more, with the machine to itself.

    Args:
        result: A run, as `simulate` or `load_result` returned it.

    Returns:
        A row for each `job`, with the number of its `gpus`, its `end_s`, its `alone_s`, and `slowdown`, the one
        over the other. The last two are missing for a job that waits for another's writes. A run of one job
        gives no rows.

    Example:
        >>> from eidola_lite.profiles import Write
        >>> small, large = (el.Profile({0: [Write(1, size)]}, name=size) for size in ("1MB", "3MB"))
        >>> shared = el.simulate(small.alongside(large), "switch:bandwidth=100GB/s,latency=0")
        >>> el.jobs(shared).slowdown.round(2).tolist()  # 20 us for 10, and 40 us for 30
        [2.0, 1.33]
    """
    return frame(jobs_of(result)).reindex(columns=_COLUMNS)


def jobs_of(result: Result) -> list[dict[str, Any]]:
    """The rows of `jobs`."""
    options: dict[str, Any] = {name: getattr(result, name) for name in ("seed", "tolerance", "expand", "fold")}
    rows = []
    for job, end in zip(jobs_in(result.run.profile), job_ends(result)):
        alone = Profile(job.taken_from(result.run.work))
        try:
            alone_s = simulate(alone, result.topology, result.sync, **options).makespan_s
        except DeadlockError:
            alone_s = None
        slowdown = end / PS / alone_s if alone_s else None
        rows.append(dict(zip(_COLUMNS, (job.name, len(alone.gpus), end / PS, alone_s, slowdown))))
    return rows


def as_figures(rows: list[dict[str, Any]]) -> dict[str, float | bool]:
    """The rows of `jobs` as metrics: `job1_end_s`, `job1_slowdown`, `job2_end_s` and so on."""
    return {
        f"job{number}_{name}": row[name]
        for number, row in enumerate(rows, start=1)
        for name in ("end_s", "slowdown")
        if row[name] is not None
    }


def job_ends(result: Result) -> list[int]:
    """The picosecond at which each job's last phase had ended and its last write had landed."""
    ends = []
    for job in jobs_in(result.run.profile):
        end = 0
        for name, column in (("phases", "end"), ("posted", "landed")):
            table = result.run.record.table(name)
            end = max(end, int(np.max(table[column][job.owns(table["stream"])], initial=0)))
        ends.append(end)
    return ends
