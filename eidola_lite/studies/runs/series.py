"""Runs that are all known beforehand: a comparison, a what-if or a distribution."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

from eidola_lite.errors import DeadlockError, EidolaError
from eidola_lite.profiles import Workload
from eidola_lite.runtime.progress import progress
from eidola_lite.simulation import Result
from eidola_lite.specs import PolicyLike
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.workers import Workers
from eidola_lite.topology import Topology

T = TypeVar("T")
_FEW = 8
"""So few runs in this process are better served by their own progress bars."""
_WORTH_WORKERS_S = 2.0
"""About what it takes to start fresh interpreters."""


class Case(NamedTuple):
    """What one run of a series simulates."""

    work: Workload
    machine: Topology
    policy: PolicyLike
    name: str = ""
    """What the message of a deadlock calls it."""


def run_series(
    cases: Sequence[Case],
    seeds: Sequence[int],
    keep: Callable[[Result], T],
    options: RunOptions,
    label: str,
    workers: int | Literal["auto"] | None = 1,
    scheduler: Any = None,
) -> list[T]:
    """Run each case with each seed, and list what `keep` takes from the results. The first error is raised.

    If one run falls back on a tolerance, the series starts again with it, so that small differences are real.
    With `auto` workers, the first run is made here, and its time decides whether the others get every core.
    """

    def run(task: tuple[int, int]) -> tuple[float, T]:
        work, machine, policy, name = cases[task[0]]
        try:
            result = options.simulate(work, machine, policy, task[1])
        except DeadlockError as error:
            raise DeadlockError(f"{name}: {error}" if name else str(error)) from None
        return result.tolerance, keep(result)

    tasks = list(itertools.product(range(len(cases)), seeds))
    kept: dict[tuple[int, int], T] = {}
    count = None if scheduler is not None and workers in (1, "auto") else workers
    if count == "auto":
        began = time.perf_counter()
        tolerance, kept[tasks[0]] = run(tasks[0])
        count = None if (time.perf_counter() - began) * (len(tasks) - 1) > _WORTH_WORKERS_S else 1
        if tolerance and options.tolerance is None:
            return run_series(cases, seeds, keep, replace(options, tolerance=tolerance), label, count)
    with Workers(run, count, scheduler) as pool, progress(label, visible=len(tasks) > _FEW or count != 1) as bar:
        for task, answer in pool.map(tasks[len(kept) :]):
            if answer is None:
                raise EidolaError("a run's worker died twice, perhaps for lack of memory")
            tolerance, kept[task] = answer
            if tolerance and options.tolerance is None:
                break
            bar.show(len(kept), len(tasks))
        else:
            return [kept[task] for task in tasks]
    return run_series(cases, seeds, keep, replace(options, tolerance=tolerance), label, count, scheduler)
