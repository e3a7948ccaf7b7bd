"""The `Result` of a run."""

from __future__ import annotations

from collections.abc import Set
from functools import cached_property
from typing import TYPE_CHECKING, Any
from warnings import warn

from eidola_lite.display.frames import frame, json_rows
from eidola_lite.errors import InputError
from eidola_lite.files.disk import PathLike, as_path, make_folder, write_text
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.files.outputs import check_output
from eidola_lite.files.sheets import write_sheet
from eidola_lite.profiles import Profile
from eidola_lite.results import tables
from eidola_lite.results.chrome import write_chrome_trace
from eidola_lite.results.culprits import culprit_table
from eidola_lite.results.explain import explain
from eidola_lite.results.files import read_result, write_result
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.link_events import changes_by_time
from eidola_lite.results.overview import notebook_html
from eidola_lite.results.unfolding import MOST_ROWS
from eidola_lite.simulation.changes import quick_savings, savings_of
from eidola_lite.simulation.play import with_replay
from eidola_lite.sync.policy import Policy
from eidola_lite.topology import Topology
from eidola_lite.units import show_time
from eidola_lite.units.arguments import boolean

if TYPE_CHECKING:
    from pandas import DataFrame

    from eidola_lite.plots.runs import ResultPlots

TABLES = (
    "gpus",
    "phases",
    "workgroups",
    "writes",
    "links",
    "collectives",
    "critical_path",
    "gpu_time",
    "culprits",
    "requests",
)
CSV_FILES = [f"{name}.csv" for name in TABLES]


@remembers_inputs
def load_result(path: PathLike) -> Result:
    """Open what `Result.save` wrote. Nothing is simulated again, and no code is run.

    Args:
        path: The file.

    Returns:
        The result, with its inputs.

    Example:
        >>> el.simulate("handoff", "pair").save("run.eidola")
        >>> load_result("run.eidola").poll_reads
        54
    """
    return Result(read_result(path))


class Result:
    """A run's inputs, totals and tables. docs/results.md describes every column.

    Only the makespan is known at first. The rest is worked out when it is asked for.

    Attributes:
        run: The plain run inside, which the rest of the package reads. It may change from release to release.

    Example:
        >>> result = el.simulate("handoff", "pair", "ideal")
        >>> result.makespan_s, result.breakdown_s["bandwidth"], len(result.phases)
        (2.6e-05, 1e-05, 4)
    """

    def __init__(self, run: FinishedRun, inputs: Set[str] = frozenset()) -> None:
        self.run = with_replay(run)
        self._inputs = inputs
        """The files that the run was made from, which no saver may replace."""

    @property
    def profile(self) -> Profile:
        """The phases that were played. Of a program, these are the ones that it yielded."""
        return Profile(self.run.profile)

    @cached_property
    def topology(self) -> Topology:
        """The machine, as it was then."""
        return Topology(self.run.network)

    @property
    def sync(self) -> Policy | str:
        """The policy. In a loaded result it is just its spec, if it was the user's own."""
        return self.run.sync

    @property
    def seed(self) -> int:
        """The seed that was given to `simulate`."""
        return self.run.seed

    @property
    def expand(self) -> bool:
        """Whether collectives were turned into plain writes and waits."""
        return self.run.expand

    @property
    def fold(self) -> bool:
        """Whether GPUs that are alike were allowed to be played once."""
        return self.run.fold

    @property
    def tolerance(self) -> float:
        """The tolerance that the run made use of. 0 is exact."""
        return self.run.tolerance

    @property
    def warnings(self) -> list[str]:
        """Sentences on what to doubt."""
        return self.run.warnings

    @property
    def makespan_s(self) -> float:
        """The time until every stream is done and every write has landed."""
        return self.run.makespan_s

    @property
    def recorded_s(self) -> float | None:
        """The measured time, if the profile came from a trace."""
        return self.profile.recorded_s

    @property
    def roofline_s(self) -> float:
        """The time at peak rates, with perfect overlap and no waiting. No run beats it."""
        return self.run.roofline_s

    @property
    def formula_s(self) -> float | None:
        """The textbook's latency plus bandwidth, summed over the collectives of the stream that has most."""
        return self.run.record.formula_s

    @property
    def breakdown_s(self) -> dict[str, float]:
        """The critical path, split into eight terms that add up to the makespan."""
        return self.run.breakdown_s

    @property
    def metrics(self) -> dict[str, float | bool]:
        """The workload's own figures, such as `tokens_per_s_per_gpu`. Many workloads have none."""
        return self.run.metrics

    @property
    def poll_reads(self) -> int:
        """The reads of flags, by all waiters."""
        return self.run.total("poll_reads")

    @property
    def poll_bytes(self) -> int:
        """The traffic of the flag reads, at the level that serves them: a cache line each."""
        return self.run.total("poll_bytes")

    @property
    def polling(self) -> dict[str, float | None]:
        """What the flag reads took: `l2_reads`, `memory_reads`; with a device model, `issue_slots` and `energy_j`."""
        return self.run.polling

    @property
    def memory_bytes(self) -> int:
        """All other memory traffic: compute phases, arriving writes and, with a device model, leaving ones."""
        return self.run.total("memory_bytes")

    @property
    def bytes_sent(self) -> int:
        """The data that GPUs sent to their peers."""
        return self.run.bytes_sent

    @property
    def wait_s(self) -> float:
        """The time that GPUs spent waiting for flags or in collectives, summed over the GPUs."""
        return self.run.total("wait_s")

    @property
    def wakeups(self) -> int:
        """How often a monitor woke a waiter."""
        return self.run.total("wakeups")

    @property
    def spurious_wakeups(self) -> int:
        """The wake-ups that came before the flag had reached its count."""
        return self.run.total("spurious_wakeups")

    @property
    def overflows(self) -> int:
        """How many waiters found the monitor's table full."""
        return self.run.total("overflows")

    @cached_property
    def gpus(self) -> DataFrame:
        """A row for each GPU: its finish, its compute and waiting, its reads and its bytes."""
        return frame(self.run.gpus)

    @cached_property
    def gpu_time(self) -> DataFrame:
        """Where each GPU's time went. A row's columns add up to the makespan."""
        return frame(self.run.gpu_time.table())

    @cached_property
    def phases(self) -> DataFrame:
        """A row for each phase of each GPU."""
        return frame(tables.phases(self.run.unfolded))

    @cached_property
    def workgroups(self) -> DataFrame:
        """A row for each workgroup, with its times in seconds and in cycles."""
        return frame(tables.workgroups(self.run.unfolded, self.run.network))

    @cached_property
    def writes(self) -> DataFrame:
        """Every write, those inside collectives included."""
        if (count := self.run.traffic.write_count) > MOST_ROWS:
            raise InputError(
                f"this run has {count:,} writes, and a table holds up to {MOST_ROWS:,}. "
                "Use writes_from(gpu), or the totals in `gpus` and `links`"
            )
        return frame(tables.writes(self.run.traffic.writes(), self.run.network))

    def writes_from(self, gpu: int) -> DataFrame:
        """One GPU's rows of `writes`, however large the run.

        Args:
            gpu: The sender's number.

        Returns:
            A DataFrame, in the order of issue.

        Example:
            >>> el.simulate("handoff", "pair").writes_from(0).landed_s.tolist()
            [2.1e-05]
        """
        self.run.network.check_gpus([gpu])
        return frame(tables.writes(self.run.traffic.writes(self.run.network.place_of[gpu]), self.run.network))

    @cached_property
    def links(self) -> DataFrame:
        """A row for each direction of each link."""
        return frame(self.run.links)

    @cached_property
    def collectives(self) -> DataFrame:
        """A row for each collective, with the algorithm that ran."""
        return frame(tables.collectives(self.run.unfolded))

    @cached_property
    def critical_path(self) -> DataFrame:
        """A row for each stretch of the chain of causes that ends at the makespan."""
        return frame(tables.critical_path(self.run.record))

    @cached_property
    def requests(self) -> DataFrame:
        """A row for each request that `llm_serving` served, with its times and their causes."""
        return frame(self.run.record.table("requests"))

    @cached_property
    def culprits(self) -> DataFrame:
        """A row for each GPU or link that held the run up beyond its peers, the dearest first."""
        return frame(culprit_table(self.run.culprits))

    def explain(self) -> str:
        """Say why the run took its time.

        Returns:
            A few sentences: the first culprit, the leading term, where the GPUs' time went, the busiest link, and
            how much communication was hidden.

        Example:
            >>> el.simulate("handoff", "pair").explain()[:21]
            'The run took 26.6 us,'
        """
        return explain(self.run)

    @property
    def plot(self) -> ResultPlots:
        """Pictures of the run: `result.plot.timeline()`."""
        from eidola_lite.plots.runs import ResultPlots  # matplotlib is slow to import

        return ResultPlots(self.run)

    def to_dict(self) -> dict[str, Any]:
        """The totals, the explanation and the tables `culprits`, `gpus` and `links`, as plain values.

        Returns:
            What `eidola-lite run --json` prints.

        Example:
            >>> el.simulate("handoff", "pair").to_dict()["poll_reads"]
            54
        """
        return {
            **{"workload": self.profile.name, "topology": self.topology.name, "sync": str(self.sync)},
            **{"seed": self.seed, "expand": self.expand, "tolerance": self.tolerance},
            **self.run.totals,
            "metrics": self.metrics,
            "polling": self.polling,
            "breakdown_s": self.breakdown_s,
            "explanation": self.explain(),
            "culprits": json_rows(culprit_table(self.run.culprits)),
            "gpus": json_rows(self.run.gpus),
            "links": json_rows(self.run.links),
            "import_report": list(self.profile.report),
            "warnings": list(self.warnings),
        }

    def save(self, path: PathLike) -> None:
        """Write the result and its inputs to one file, which `load_result` opens.

        Args:
            path: The file. By custom its name ends in `.eidola`.

        Example:
            >>> el.simulate("handoff", "pair").save("run.eidola")
        """
        check_output(self, path, rewrites="result")
        write_result(self.run, path)

    def save_chrome_trace(self, path: PathLike) -> None:
        """Write a trace for Perfetto: a row for each stream and workgroup, and arrows from writes to waits.

        Args:
            path: The JSON file.

        Example:
            >>> el.simulate("handoff", "pair").save_chrome_trace("run.json")
        """
        check_output(self, path)
        write_chrome_trace(self.run.unfolded, self.run.network, changes_by_time(self.run), path)

    def save_csv(self, folder: PathLike) -> None:
        """Write each table to a CSV file. One of more than 20 million rows is left out, with a warning.

        Args:
            folder: Where to put them. It is made if need be.

        Example:
            >>> el.simulate("handoff", "pair").save_csv("tables")
        """
        check_output(self, folder, holds=CSV_FILES)
        make_folder(folder)
        for name, file in zip(TABLES, CSV_FILES):
            try:
                table = getattr(self, name)
            except InputError as error:
                warn(f"{file} is left out: {error}", stacklevel=2)
                continue
            if name == "requests" and table.empty:
                continue
            write_sheet(as_path(folder) / file, list(table.columns), table.itertuples(index=False))

    def save_report(self, path: PathLike, *, what_if: bool | None = None) -> None:
        """Write one HTML file to explore the run in: its settings, metrics and cause, a timeline, tables and pictures.

        Args:
            path: The file. It needs no network.
            what_if: Whether to run again on better machines, to say what would help. By default only a small run is.

        Example:
            >>> el.simulate("handoff", "pair").save_report("run.html")
        """
        from eidola_lite.plots.report.run import run_report  # matplotlib is slow to import

        check_output(self, path)
        if what_if is None:
            savings = quick_savings(self.run)
        else:
            savings = savings_of(self.run) if boolean(what_if, "what_if") else []
        write_text(path, run_report(self.run, savings))

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.run, self._inputs)

    def __repr__(self) -> str:
        return f"<Result {self.run.title}: {show_time(self.makespan_s)}>"

    def _repr_html_(self) -> str:
        return notebook_html(self.run)
