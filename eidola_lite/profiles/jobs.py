"""Which streams of a profile belong to which of the jobs that run side by side in it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.profiles.combine import as_written, side_by_side
from eidola_lite.profiles.data import ProfileData, regrouped
from eidola_lite.profiles.metrics import Metrics, RunView
from eidola_lite.profiles.streams import Streams
from eidola_lite.units import PS


@dataclass(frozen=True)
class Job:
    """One of the parts that were put `alongside` each other."""

    name: str
    streams: tuple[str, ...]
    """No two jobs have a stream of the same name."""
    metrics: Metrics | None

    def owns(self, streams: NDArray[Any]) -> NDArray[np.bool_]:
        """For each name in a run's table, whether it is one of this job's streams, or was expanded from one."""
        names, own = streams.tolist(), set(self.streams)
        is_own = {name: name in own or re.sub(r"/channel \d+$", "", name) in own for name in set(names)}
        return np.array([is_own[name] for name in names], bool)

    def taken_from(self, profile: ProfileData) -> ProfileData:
        """The job alone, with whatever noise the whole profile was given."""
        own = set(self.streams)

        def work_of(gpu: int) -> Streams:
            return {name: stream for name, stream in profile.gpus[gpu].items() if name in own}

        return replace(profile.with_roles(regrouped([profile], work_of)), name=self.name, metrics=None)


@dataclass(frozen=True)
class SideBySide:
    """The metrics of work side by side are those of the first job that has any, up to that job's own end."""

    jobs: tuple[Job, ...]

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        for job in self.jobs:
            if job.metrics:
                own = job.owns(outcome.phases["stream"])
                phases = {name: column[own] for name, column in outcome.phases.items()}
                phases["stream"] = np.array([as_written(name) for name in phases["stream"].tolist()], object)
                end_s = int(phases["end"].max()) / PS
                return job.metrics(replace(outcome, makespan_s=end_s, phases=phases, copies=outcome.copies[own]))
        return {}


def as_jobs(parts: Sequence[ProfileData]) -> ProfileData:
    """Two profiles side by side. The first keeps the names of its streams, and may be several jobs already."""
    first, second = parts
    joined = side_by_side(parts)
    earlier = jobs_in(first) or (Job(first.name, tuple(sorted(_stream_names(first))), first.metrics),)
    metrics = None if jobs_in(second) else second.metrics
    added = Job(second.name, tuple(sorted(_stream_names(joined) - _stream_names(first))), metrics)
    return replace(joined, metrics=SideBySide((*earlier, added)))


def jobs_in(profile: ProfileData) -> tuple[Job, ...]:
    """The jobs of a profile that `alongside` made, in the order in which they were added. Any other has none."""
    return profile.metrics.jobs if isinstance(profile.metrics, SideBySide) else ()


def _stream_names(profile: ProfileData) -> frozenset[str]:
    return frozenset(name for role in profile.plain_roles for name in role.streams)
