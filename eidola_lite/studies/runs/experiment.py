"""One run of a sweep, a limit or a search: from a task to its row."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

from eidola_lite.errors import DeadlockError, EidolaError, InputError, counted, listed
from eidola_lite.files.inputs import digest, files_read
from eidola_lite.profiles import Profile, Workload
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.profile import build_in, first_iterations, iterations_in
from eidola_lite.results.requests import has_requests
from eidola_lite.simulation import Result
from eidola_lite.specs import load_profile
from eidola_lite.studies.measures.row import DEADLOCK, FAILED, RunRow, row_of
from eidola_lite.studies.measures.terms import Terms, checked_times
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.space.fingerprints import InDoubt, fingerprint
from eidola_lite.studies.space.setups import PARTS
from eidola_lite.studies.space.space import Space, Task


@dataclass(frozen=True)
class Experiment:
    """All that a worker needs in order to make any run of a space."""

    space: Space
    options: RunOptions
    terms: Terms | None = None
    """The terms that compete in a sweep."""
    warmup: int | None = 0
    """How many iterations are left out. None stands for the first of several."""
    is_stored: bool = False
    """Whether rows note what they were made from, as a store needs."""

    def run(self, task: Task) -> RunRow:
        """Make one run. Whatever goes wrong becomes the row's reason."""
        began, made = time.time(), None
        with files_read() as files:
            try:
                parts = self.space.make(task)
                made = self.hash_of_made(task, parts) if self.is_stored else None
                row = self._measure(task, *parts)
            except DeadlockError as error:
                row = RunRow(DEADLOCK, str(error))
            except EidolaError as error:
                row = RunRow(FAILED, str(error))
            except (Exception, SystemExit) as error:
                row = RunRow(FAILED, f"{type(error).__name__}: {error}")
        hashes = {file.name: _as_read(file.name, began) for file in files if self.is_stored}
        return replace(row, made=made, files=hashes)

    def hash_of_made(self, task: Task, parts: tuple[Any, Any, Any]) -> str | None:
        """Hash those of a run's parts that the user's functions made. This gives None if the hash is in doubt."""
        functions = self.space.setups[task.setup].functions
        with suppress(InDoubt):
            if not _is_finished(parts[0]):
                return fingerprint([made for part, made in zip(PARTS, parts) if part in functions])
        return None

    def warm_up(self, work: Workload) -> Workload | None:
        """Take the iterations of a workload that are to be left out, if there are any."""
        times = iterations_in(work)
        count = int(times > 1) if self.warmup is None else self.warmup
        if count >= times:
            raise InputError(f"a warm-up of {count} leaves nothing of {counted(times, 'iteration')}: raise repeat")
        return first_iterations(work, count) if count else None

    def _measure(self, task: Task, made: Any, machine: Any, policy: Any) -> RunRow:
        setup, seed = self.space.setups[task.setup], task.seed
        if _is_finished(made):
            if unused := setup.unused(self.space.values(task.place)):
                raise InputError(f"{listed(unused)} has no effect: the function takes no topology or sync argument")
            if setup.alongside or self.warmup:
                wish = "other work can run alongside" if setup.alongside else "a warm-up can be left out"
                raise InputError(f"{wish} only if the function returns a workload")
            return replace(self._adopt(made), random=setup.takes_seed, is_own=True)
        if machine is None:
            raise InputError("the function returns a workload, so the sweep needs a topology")
        work, context = load_profile(made, **dict(task.layout)), BuildContext(machine, machine.gpus, seed)
        result = self.options.simulate(Profile(build_in(setup.with_others(work), context)), machine, policy, seed)
        first = self.warm_up(work)
        warm_up = self.options.simulate(setup.with_others(first), machine, policy, seed) if first else None
        is_random = setup.takes_seed or bool(context.draws) or result.run.work.has_programs
        is_random &= not has_requests(result.run)  # its figures are means over many draws already
        return replace(row_of(result, self.terms, warm_up), random=is_random)

    def _adopt(self, made: Any) -> RunRow:
        if isinstance(made, Result):
            return row_of(made, self.terms)
        times = checked_times(made if isinstance(made, Mapping) else {"time": made})
        return RunRow(makespan_s=sum(times.values()), terms=(self.terms or Terms()).measured(times, None, None))


def _is_finished(made: Any) -> bool:
    """Whether a workload's function made the run itself, and returned a result, times by name or just a time."""
    return isinstance(made, Result | Real) or (isinstance(made, Mapping) and any(isinstance(key, str) for key in made))


def _as_read(name: str, began: float) -> str:
    """Hash a file that a run has read. One that was edited meanwhile gets a hash that nothing will match."""
    content, path = digest(name), Path(name)
    return "edited" if path.exists() and began <= path.stat().st_mtime <= time.time() else content
