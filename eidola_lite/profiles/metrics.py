"""A workload's own figures, such as tokens a second, which it reads off a finished run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.units import PS

TOKEN_CAUSES = ("weights", "cache", "exchange", "all_reduce", "host", "other_prefills")
"""The causes among which a served request's time for a token is split."""
FIRST_TOKEN_CAUSES = (*TOKEN_CAUSES, "queueing", "moving_cache")


@dataclass(frozen=True)
class RunView:
    """A finished run, as its workload sees it."""

    makespan_s: float
    phases: Mapping[str, NDArray[Any]]
    """The record's table of phases, in picoseconds. Of GPUs that are alike, only one may have rows.

    It has two more columns, `communicating` and `waiting`, with each phase's part of those uses of its GPU's time.
    """
    copies: NDArray[Any]
    """For each row, the number of GPUs that it stands for."""
    reported: Mapping[str, float | bool]
    """The metrics that its programs worked out as they ran, if any."""

    def mean_s(self, column: str, name: str, gpus: int) -> float:
        """The seconds in a column of all the phases of this name, for each of so many GPUs."""
        rows = self.phases["name"] == name
        return float(self.phases[column][rows] / PS @ self.copies[rows]) / gpus


Metrics = Callable[[RunView], dict[str, float | bool]]
"""It travels with its profile to other processes and into result files.

So it must be a dataclass of plain data, which `results.stored_metrics` lists.
"""


@dataclass(frozen=True)
class AsReported:
    """The metrics of programs that work them out themselves."""

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        return dict(outcome.reported)


@dataclass(frozen=True)
class OfFirstIteration:
    """The metrics of work that is repeated."""

    metrics: Metrics
    roles: Sequence[tuple[Sequence[int], Mapping[str, int]]]
    """The GPUs of each role, and the phases of one iteration on each of its streams."""

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        table = outcome.phases
        is_new = (table["gpu"][1:] != table["gpu"][:-1]) | (table["stream"][1:] != table["stream"][:-1])
        first_rows = np.append(0, np.flatnonzero(is_new) + 1)
        counts = np.diff(first_rows, append=len(table["gpu"]))
        of_gpu = {gpu: by_stream for gpus, by_stream in self.roles for gpu in gpus}
        lengths = [of_gpu[table["gpu"][row]].get(table["stream"][row], 0) for row in first_rows]
        in_stream = np.arange(len(table["gpu"])) - np.repeat(first_rows, counts)
        own = np.where(table["workgroup"] < 0, in_stream, table["kernel"]) < np.repeat(lengths, counts)
        phases = {name: column[own] for name, column in table.items()}
        return self.metrics(RunView(int(phases["end"].max()) / PS, phases, outcome.copies[own], outcome.reported))
