"""A run's row: all that a sweep, a limit or a search keeps of one simulation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from eidola_lite.errors import listed
from eidola_lite.results.explain import in_words
from eidola_lite.results.requests import has_requests, request_terms
from eidola_lite.simulation import Result
from eidola_lite.studies.measures.amounts import amount_of_work
from eidola_lite.studies.measures.formula import textbook_terms
from eidola_lite.studies.measures.jobs import as_figures, job_ends, jobs_of
from eidola_lite.studies.measures.links import LinkSummary, link_use, why_unused
from eidola_lite.studies.measures.margins import Showing
from eidola_lite.studies.measures.metrics import whole_time_s
from eidola_lite.studies.measures.terms import Terms, Times
from eidola_lite.units import PS

OK, DEADLOCK, FAILED = "ok", "deadlock", "failed"


@dataclass(frozen=True)
class RunRow:
    """It holds plain values only, so that it can come from another process or from a store."""

    status: str = OK
    reason: str | None = None
    """What went wrong, unless the status is `ok`."""
    makespan_s: float = 0.0
    warmup_s: float = 0.0
    poll_reads: int | None = None
    terms: Times = field(default_factory=dict)
    """How the time after the warm-up divides among its causes."""
    formula: Times = field(default_factory=dict)
    """The same terms as a textbook would have them."""
    metrics: dict[str, float | bool] = field(default_factory=dict)
    work: dict[str, float] = field(default_factory=dict)
    """How much was done, from `amount_of_work`."""
    links: LinkSummary | None = None
    idle_cause: str = "idle"
    """What a sentence calls the term `idle`: the host, or a late start."""
    about: list[str] = field(default_factory=list)
    """What the specs came to, from `about_run`."""
    phases: int = 0
    """How many were played. That measures the run's effort in the same way on every computer."""
    tolerance: float = 0.0
    warnings: list[str] = field(default_factory=list)
    random: bool = False
    """Whether another seed might give another run."""
    is_own: bool = False
    """Whether a function of the user's made the run itself, and returned a result or times."""
    made: str | None = None
    """For a store: a hash of the workload, machine or policy that the user's functions returned."""
    files: dict[str, str] = field(default_factory=dict)
    """For a store: a hash of each file that the run read."""

    @property
    def time_s(self) -> float:
        """The time that runs are ranked by. It is rounded, so that runs which differ only in their warm-up tie."""
        if self.warmup_s:
            return round(self.makespan_s - self.warmup_s, 12)
        return whole_time_s(self.makespan_s, self.metrics)

    @property
    def showing(self) -> Showing:
        """The exposed times of a step are those of all its iterations, so they are left out with a warm-up."""
        metrics = {name: each for name, each in self.metrics.items() if not (self.warmup_s and "exposed" in name)}
        return Showing(self.time_s, metrics, self.terms)


def about_run(result: Result) -> list[str]:
    """Say what a run's specs came to: the machine's GPUs, and then how the work was made."""
    network = result.run.network
    cards = dict.fromkeys(card.name for card in network.accelerators.values())
    return [f"The machine has {len(network.gpus):,} x {listed(cards, 3)}.", *result.run.profile.report]


def row_of(result: Result, terms: Terms | None, warm_up: Result | None = None) -> RunRow:
    """Measure a run. `warm_up` is a run of the iterations to leave out. Without `terms`, no formula is worked out."""
    warm = 0
    if warm_up:  # work that runs alongside may go on for longer, and is no part of the warm-up
        warm, *_ = job_ends(warm_up) or [warm_up.run.record.makespan]
    is_queue = has_requests(result.run)
    breakdown = request_terms(result.run) if is_queue else result.run.breakdown_after(warm)
    return RunRow(
        makespan_s=result.makespan_s,
        warmup_s=warm / PS,
        poll_reads=result.poll_reads,
        terms=terms.measured(breakdown, result, warm_up) if terms else breakdown,
        formula=terms.summed(textbook_terms(result)) if terms and not is_queue else {},
        metrics=result.metrics | as_figures(jobs_of(result)),
        work=amount_of_work(result),
        links=link_use(result),
        idle_cause="idle" if is_queue else in_words(result.run, "idle"),
        about=about_run(result),
        phases=len(result.run.record.table("phases")["end"]),
        tolerance=result.tolerance,
        warnings=list(result.warnings),
    )


def why_alike(groups: Iterable[Sequence[RunRow]]) -> str | None:
    """Say why a setting of the machine could not matter, if it changes only links that carried no byte.

    The runs of each group differ in that setting alone. If it mattered in any group, this gives None.
    """
    why = None
    for first, *others in groups:
        is_level = others and all(row.makespan_s == first.makespan_s for row in others)
        if not (is_level and (why := why_unused(first.links, others[-1].links))):
            return None
    return why
