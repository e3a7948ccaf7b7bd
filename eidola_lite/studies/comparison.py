"""Workloads, machines and policies side by side."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_lite import units
from eidola_lite.display.frames import frame
from eidola_lite.display.names import heading
from eidola_lite.display.summary import StudyInputs, Summary
from eidola_lite.display.tables import Column
from eidola_lite.errors import counted
from eidola_lite.files.inputs import inputs_of, remembers_inputs
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.requests import has_requests
from eidola_lite.simulation import Result
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike, load_profile, load_topology
from eidola_lite.studies.measures.amounts import amount_of_work, are_token_counts, different_work
from eidola_lite.studies.measures.jobs import as_figures, jobs_of
from eidola_lite.studies.measures.links import link_use, why_unused
from eidola_lite.studies.measures.metrics import metric_columns, own_ranking, show_metric
from eidola_lite.studies.measures.row import about_run
from eidola_lite.studies.measures.warnings import named_warnings
from eidola_lite.studies.runs.options import RunOptions, tolerance_note
from eidola_lite.studies.runs.series import Case, run_series
from eidola_lite.studies.space.labels import by_difference, numbered_if_alike
from eidola_lite.studies.space.repeating import study_inputs
from eidola_lite.studies.space.setups import PARTS, Setup, other_jobs
from eidola_lite.studies.space.space import choices_of
from eidola_lite.studies.standings import Standings
from eidola_lite.studies.summary import Picture, Study
from eidola_lite.sync.naming import load_policy
from eidola_lite.units import Quantity, show_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_CASE = "{workload} on {topology} with {sync}"


@dataclass(frozen=True, repr=False)
class Comparison(Study):
    """What `compare` returns: a result for each combination, in the order given. Index it or iterate over it."""

    _runs: list[FinishedRun]
    labels: list[dict[str, str]]
    """For each result, the names of its `workload`, `topology` and `sync`."""
    notes: list[str]
    """Sentences on why runs came out alike, or cannot be ranked by their makespans."""
    _subject: str
    _differences: dict[str, list[str]]
    """For each of the three parts that varies, what tells each run from the others."""
    _given: StudyInputs

    @cached_property
    def results(self) -> list[Result]:
        """The results, which know the comparison's input files even if another process made them."""
        return [Result(run, inputs_of(self)) for run in self._runs]

    @property
    def names(self) -> list[str]:
        """A short name for each run, which says only what differs."""
        return [", ".join(parts) for parts in zip(*self._differences.values())] or [
            each["sync"] for each in self.labels
        ]

    @property
    def best(self) -> Result | None:
        """The result that wins, among those that fit in memory. None if none fits.

        That is the shortest; or, where the runs differ in their tokens, the one with the most tokens a second.
        """
        return None if self._standings.best is None else self.results[self._standings.best]

    @property
    def warnings(self) -> list[str]:
        """The runs' warnings. One that not all runs have begins with the names of those that do."""
        return named_warnings(zip(self.names, (run.warnings for run in self.results)))

    @property
    def _compares_reads(self) -> bool:
        """A served run counts none of the reads inside its iterations."""
        return "sync" in self._differences and not any(has_requests(each.run) for each in self.results)

    def explain(self) -> str:
        """Say which run wins, by how much and why.

        Returns:
            A few lines. They also name the runs that tie or don't fit in memory, and end with the `notes`.

        Example:
            >>> print(compare("handoff", "pair", ["spin", "monitor"]).explain())
            monitor wins, at 26.45 us.
            The next, spin, is 0.6% slower, mostly from synchronization (600 ns against 450 ns).
            monitor makes 2 flag reads, against 54 for spin.
        """
        return "\n".join([*self._standings.sentences(), *self.notes])

    @cached_property
    def table(self) -> DataFrame:
        """A row for each run: its totals, `roofline_ratio` (the makespan over the roofline), `speed_up` and metrics.

        The speed-up is against the first run that did the same work; or against the very first, in tokens a second.
        """
        rows = []
        for label, run, speed_up, figures in zip(self.labels, self.results, self._standings.speed_ups, self._figures):
            ratio = run.makespan_s / run.roofline_s if run.roofline_s else None
            rows.append(
                label | run.run.totals | {"roofline_ratio": ratio, "speed_up": speed_up} | run.polling | figures
            )
        return frame(rows)

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values.

        Returns:
            What `eidola-lite compare --json` prints: the `runs`, the name of the `best`, the `explanation`, the
            `notes`, the `warnings` and the `inputs`.

        Example:
            >>> [run["name"] for run in compare("handoff", "pair", ["spin", "monitor"]).to_dict()["runs"]]
            ['spin', 'monitor']
        """
        extras = zip(self.names, self._standings.speed_ups, self._jobs)
        runs = [
            run.to_dict() | label | {"name": name, "speed_up": speed_up, "jobs": jobs}
            for run, label, (name, speed_up, jobs) in zip(self.results, self.labels, extras)
        ]
        best = None if self._standings.best is None else self.names[self._standings.best]
        words = {"explanation": self.explain(), "notes": self.notes, "warnings": self.warnings}
        return {"runs": runs, "best": best, **words, "inputs": self._given}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw what the runs are ranked by: each one's time, split into its terms, beside the roofline bound.

        Runs that differ in their tokens are scaled to those of the best. Serving shows tokens a second for each GPU.

        Args:
            ax: Where to draw; by default on a new figure.

        Returns:
            The axes.

        Example:
            >>> ax = compare("all_reduce", ["ring", "switch"]).plot()
        """
        from eidola_lite.display.style import time_text  # matplotlib is slow to import
        from eidola_lite.plots.bars import Bar, axes_for_bars, side_by_side

        standings, metric, bars = self._standings, self._standings.metric, []
        is_scaled, best = are_token_counts(standings.amounts), standings.showings[standings.best or 0]
        entries = zip(self.names, self.results, standings.showings, standings.speed_ups, standings.remarks())
        for name, run, showing, speed_up, remark in entries:
            if metric:
                bar = Bar(name, {metric: run.metrics[metric]}, show_metric(metric, run.metrics[metric]), showing.fits)
            else:
                time_s = showing.time_s * (showing.scale_to(best) if is_scaled else 1)
                scale = time_s / (run.makespan_s or 1)
                parts = {term: time * scale for term, time in showing.terms.items()}
                bar = Bar(name, parts, time_text(time_s), showing.fits, run.roofline_s * scale)
            figures = bar.note + (f", {speed_up:.2f}x" if len(self) > 1 and speed_up else "")
            asides = [counted(run.poll_reads, "read") if self._compares_reads else "", remark]
            bars.append(bar._replace(note=f"{figures}\n{', '.join(filter(None, asides))}".strip()))
        label = f"time for {best.metrics['tokens']:,.0f} tokens" if is_scaled else "makespan"
        ax = axes_for_bars(ax, len(bars))
        return side_by_side(ax, bars, metric or "time_s", heading(metric) if metric else label, self._heading)

    @property
    def _heading(self) -> str:
        return self._subject or counted(len(self), "run")

    @cached_property
    def _standings(self) -> Standings:
        return Standings(self.results, self.names)

    def _pictures(self) -> list[Picture]:
        metric = self._standings.metric
        caption = heading(metric) if metric else "time, split by its causes on the critical path"
        return [Picture(f"Each run's {caption}.", self.plot)]

    def _page(self) -> Summary:
        abouts = {name: " ".join(about_run(run)) for name, run in zip(self.names, self)}
        about = [f"{name}: {each}" for name, each in abouts.items()]
        about = about if len(set(abouts.values())) > 1 else about_run(self[0])
        explanations = {name: result.explain() for name, result in zip(self.names, self)}
        return replace(self._summary(), preface=(), explanations=explanations, inputs=self._given | {"about": about})

    @cached_property
    def _jobs(self) -> list[list[dict[str, Any]]]:
        return [jobs_of(run) for run in self.results]

    @cached_property
    def _figures(self) -> list[dict[str, float | bool]]:
        return [run.metrics | as_figures(jobs) for run, jobs in zip(self.results, self._jobs)]

    def _summary(self) -> Summary:
        runs = self.results
        metrics = metric_columns(self._figures, self._standings.metric)
        columns = [Column.of(*each) for each in (self._differences or {"sync": self.names}).items()]
        columns += [*metrics, Column.named("makespan_s", (run.makespan_s for run in runs))]
        columns.append(Column.of("speed-up", self._standings.speed_ups, "{:,.2f}x".format))
        polling = _polling_columns(runs) if self._compares_reads else []
        has_energy = any(column.title == "energy" for column in polling)
        # Metrics and the costs of polling say more than the bounds do, and the table must fit a screen.
        is_wide = bool(metrics) or has_energy
        bounds = _bound_columns(runs, ["recorded"] if is_wide else ["recorded", "roofline", "formula"])
        waiting = [] if is_wide else [Column.named("wait_s", (run.wait_s for run in runs))]
        legends = {
            "In brackets: the makespan as a multiple of that time.": bounds,
            "The formula is the textbook's latency plus bandwidth, for the collectives alone.": any(
                column.title == "formula" for column in bounds
            ),
            "The time in waits is summed over the GPUs.": waiting,
            "Issue slots, energy and the monitor's timing rest on assumed figures: see docs/polling.md.": has_energy,
        }
        legend = [sentence for sentence, applies in legends.items() if applies]
        legend += [f"Job {number} is {job['job']}." for number, job in enumerate(self._jobs[0], start=1)]
        return Summary(
            heading=self._heading,
            columns=[*columns, *bounds, *waiting, *polling, Column.of("", self._standings.remarks())],
            sentences=self.explain().splitlines(),
            footnotes=[" ".join(legend)] if legend else [],
            preface=[] if "workload" in self._differences else list(runs[0].profile.report),
            warnings=self.warnings,
        )

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, index: int) -> Result:
        return self.results[index]


@remembers_inputs
def compare(
    workload: WorkloadLike | Sequence[WorkloadLike],
    topology: TopologyLike | Sequence[TopologyLike],
    sync: PolicyLike | Sequence[PolicyLike] = "spin",
    *,
    alongside: WorkloadLike | Sequence[WorkloadLike] = (),
    seed: int = 0,
    tolerance: Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
    workers: int | None = 1,
    scheduler: Any = None,
) -> Comparison:
    """Run every combination of some workloads, machines and policies, with the same noise and one tolerance.

    Args:
        workload: One as for `simulate`, or a list.
        topology: One or a list.
        sync: One policy or a list.
        alongside: Other jobs that run at the same time as each workload.
        seed: It settles the noise of every run.
        tolerance: As for `simulate`. If one run falls back on 1%, all use it.
        expand: As for `simulate`.
        fold: As for `simulate`.
        workers: The processes to run in. 1 is this one, and None is one for each core.
        scheduler: The address or the client of a Dask cluster to run on.

    Returns:
        The results and the `best` of them, with a `table`, `explain` and `plot`.

    Example:
        >>> [run.poll_reads for run in compare("handoff", "pair", ["spin", "monitor"])]
        [54, 2]
    """
    arguments = {name: list(each) if isinstance(each, Iterator) else each for name, each in locals().items()}
    policies = _Choices(arguments["sync"], "sync", load_policy)
    machines = _Choices(arguments["topology"], "topology", load_topology)
    parts = _Choices(arguments["workload"], "workload", load_profile), machines, policies
    works = list(map(Setup(alongside=other_jobs(alongside)).with_others, parts[0].things))
    picks = list(itertools.product(*(range(len(part.things)) for part in parts)))
    labels = [{key: part.labels[n] for key, part, n in zip(PARTS, parts, pick)} for pick in picks]
    cases = [
        Case(works[work], machines.things[machine], policies.things[policy], _CASE.format(**label))
        for (work, machine, policy), label in zip(picks, labels)
    ]
    options, seeds = RunOptions.of(tolerance, expand, fold), [units.whole(seed, "seed")]
    results = run_series(cases, seeds, lambda result: result, options, "Comparing", workers, scheduler)
    notes = list(_notes(dict(zip(picks, results)), machines))
    if tolerance is None and results[0].tolerance:
        notes.append(tolerance_note(results[0].tolerance))
    differences = {
        key: [part.differences[pick[position]] for pick in picks]
        for position, (key, part) in enumerate(zip(PARTS, parts))
        if len(part.things) > 1
    }
    subject = " on ".join(part.shared for part in parts[:2] if part.shared)
    runs, given = [result.run for result in results], study_inputs(compare, arguments)
    return Comparison(runs, labels, list(dict.fromkeys(notes)), subject, differences, given)


def _bound_columns(runs: Sequence[Result], names: Sequence[str]) -> list[Column]:
    """Those of the named times that every run has, each with the makespan as a multiple of it."""
    times_by_name = {name: [getattr(run, f"{name}_s") for run in runs] for name in names}
    return [
        Column(name, times, [f"{show_time(time)} ({run.makespan_s / time:,.2f}x)" for time, run in zip(times, runs)])
        for name, times in times_by_name.items()
        if all(times)
    ]


def _polling_columns(runs: Sequence[Result]) -> list[Column]:
    """What waiting cost. Only a machine with a device model knows more than the reads."""
    columns = [Column.named("poll_reads", (run.poll_reads for run in runs))]
    costs = {name: [run.polling[name] for run in runs] for name in runs[0].polling}
    if None in costs["energy_j"]:
        return [*columns, Column.named("poll_bytes", (run.poll_bytes for run in runs), "read traffic")]
    if any(costs["memory_reads"]):
        columns.append(Column.named("memory_reads", costs["memory_reads"], "from memory"))
    energy = Column.of("energy", costs["energy_j"], lambda joules: f"{joules * 1e6:,.3f} uJ")
    return [*columns, Column.named("issue_slots", costs["issue_slots"]), energy]


class _Choices:
    """The workloads, the machines or the policies of a comparison."""

    def __init__(self, given: Any, what: str, load: Callable[[Any], Any]) -> None:
        sources = choices_of(what, given)
        self.things = [load(source) for source in sources]
        written = [
            os.fspath(source) if isinstance(source, str | os.PathLike) else thing
            for source, thing in zip(sources, self.things)
        ]
        self.labels = numbered_if_alike([getattr(each, "name", str(each)) for each in written])
        self.shared, self.differences = by_difference(written)


def _notes(runs: dict[tuple[int, ...], Result], machines: _Choices) -> Iterator[str]:
    """Say what the table alone would hide. The keys of `runs` are the positions of a workload, machine and policy."""
    amounts = [amount_of_work(run) for run in runs.values()] if len(runs) > 1 else []
    if not own_ranking(*(run.metrics for run in runs.values())) and (note := different_work("The runs", amounts)):
        basis = "in tokens a second" if are_token_counts(amounts) else "against the first run that did the same work"
        yield f"{note} The speed-up is {basis}."
    for _, picks in itertools.groupby(runs, lambda pick: pick[:2]):
        rivals = [runs[pick] for pick in picks]
        if len(rivals) > 1 and (note := _why_alike(rivals)):
            yield note
    for (work, machine, policy), run in runs.items():
        alike = [n for n in range(machine) if runs[work, n, policy].makespan_s == run.makespan_s]
        if alike and not policy and (why := why_unused(link_use(runs[work, alike[0], policy]), link_use(run))):
            names = f"{machines.differences[alike[0]]} and {machines.differences[machine]}"
            yield f"No byte crossed the links in which {names} differ: {why}. So this says nothing about them."


def _why_alike(rivals: Sequence[Result]) -> str:
    """Why the policies took the same time, if so."""
    result = rivals[0]
    phases = result.run.record.table("phases")
    if has_requests(result.run):  # its waits are inside its iterations
        return ""
    if (phases["op"] == "wait").any():
        if len({each.makespan_s for each in rivals}) > 1 or any(each.breakdown_s["sync"] for each in rivals):
            return ""
        spread = np.ptp([each.gpus["finish_s"] for each in rivals], axis=0)
        return "The makespans are equal, because no wait lies on the critical path." + (
            f" Off it the policies do differ in time: the finish of {counted(int((spread > 0).sum()), 'GPU')} moves "
            f"by up to {show_time(spread.max())}."
            if spread.any()
            else ""
        )
    if not result.run.record.timetables:
        return "The policies could not differ: this work never waits for a flag."
    shares_memory = phases["bytes"][phases["op"] == "compute"].any()
    verdict = "could differ in time only by the memory bandwidth that their reads take"
    return (
        f"The policies {verdict if shares_memory else 'could not differ in time'}: all the waiting is inside "
        "collectives, whose step latency includes it. With --expand (expand=True) the policy sets their time too."
    )
