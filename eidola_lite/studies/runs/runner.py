"""Having each run of a space made once: by the workers, unless the store holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from eidola_lite.files.disk import PathLike
from eidola_lite.runtime.progress import Progress, progress
from eidola_lite.studies.measures.row import FAILED, OK, RunRow
from eidola_lite.studies.measures.warnings import named_warnings
from eidola_lite.studies.runs.experiment import Experiment
from eidola_lite.studies.runs.options import tolerance_note
from eidola_lite.studies.runs.store import Store
from eidola_lite.studies.runs.workers import Workers
from eidola_lite.studies.space.space import Task

T = TypeVar("T")


class _FellBackOnTolerance(Exception):
    """A run was too costly to make exactly. The study starts again with that tolerance for all its runs."""


@dataclass
class Runner:
    """A study asks it for runs with `make`, and then reads them in `rows`."""

    experiment: Experiment
    workers: Workers[Task, RunRow]
    store: Store | None
    bar: Progress
    must_be_exact: bool
    rows: dict[Task, RunRow] = field(default_factory=dict)
    reused: int = 0
    """How many rows came from the store."""
    notes: list[str] = field(default_factory=list)

    def make(self, tasks: Iterable[Task], to_follow: int = 0) -> None:
        """Put the row of each task into `rows`. The progress bar expects `to_follow` more after them."""
        missing = []
        for task in dict.fromkeys(task for task in tasks if task not in self.rows):
            if self.store and (row := self.store.get(task)):
                self._keep(task, row)
                self.reused += 1
            else:
                missing.append(task)
        total = len(self.rows) + len(missing) + to_follow
        for task, row in self.workers.map(missing):
            if self.store and row:
                self.store.add(task, row)
            self._keep(task, row or RunRow(FAILED, "its worker died twice, perhaps for lack of memory"))
            self.bar.show(len(self.rows), total)

    def _keep(self, task: Task, row: RunRow) -> None:
        if row.tolerance and self.must_be_exact and not row.is_own:
            raise _FellBackOnTolerance(row.tolerance)
        self.rows[task] = row

    def warnings(self, rows: Iterable[tuple[str, RunRow]]) -> list[str]:
        """Gather the warnings of some named rows, and add those about how the runs were made."""
        found = named_warnings((name, row.warnings) for name, row in rows if row.status == OK) + self.notes
        if self.store and self.store.doubt:
            found.append(
                f"The store cannot tell whether some runs are up to date, as {self.store.doubt}. It keeps none of them."
            )
        return found


def conduct(
    experiment: Experiment,
    study: Callable[[Runner], T],
    label: str,
    store: PathLike | None,
    workers: int | None,
    scheduler: Any,
    *,
    one_tolerance: bool = True,
) -> T:
    """Call `study` with a runner for the experiment.

    With `one_tolerance`, a run that falls back on a tolerance makes the study start again with it, so that small
    differences between runs are real.
    """
    experiment, notes = replace(experiment, is_stored=store is not None), list[str]()
    while True:
        with Workers(experiment.run, workers, scheduler) as pool, progress(label) as bar:
            kept = None if store is None else Store(store, experiment)
            must_be_exact = one_tolerance and experiment.options.tolerance is None
            try:
                return study(Runner(experiment, pool, kept, bar, must_be_exact, notes=notes))
            except _FellBackOnTolerance as signal:
                experiment = replace(experiment, options=replace(experiment.options, tolerance=signal.args[0]))
                notes = [tolerance_note(signal.args[0])]
