"""Who wins a comparison, by how much, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eidola_lite.display.names import heading
from eidola_lite.errors import counted
from eidola_lite.results.requests import has_requests
from eidola_lite.simulation import Result
from eidola_lite.studies.measures.amounts import amount_of_work, are_token_counts, differing_measure
from eidola_lite.studies.measures.margins import LEVEL, behind, margin, showing_of, together
from eidola_lite.studies.measures.metrics import own_ranking, show_metric
from eidola_lite.units import show_size, show_time


class Standings:
    """The order of a comparison's runs, which it knows by their positions. Only runs of the same work are rivals."""

    def __init__(self, runs: Sequence[Result], names: Sequence[str]) -> None:
        self._runs, self._names = runs, names
        self.showings = list(map(showing_of, runs))
        self.metric = own_ranking(*(run.metrics for run in runs))
        """What the runs are ranked by, if not by their time."""
        self.amounts = [amount_of_work(run) for run in runs]
        self.baselines = [0] * len(runs)
        """For each run, the first of its rivals, which may be itself."""
        if not (self.metric or are_token_counts(self.amounts)):
            self.baselines = [
                next(first for first, its in enumerate(self.amounts) if not differing_measure([amount, its]))
                for amount in self.amounts
            ]
        fitting = self._ranked([number for number, each in enumerate(self.showings) if each.fits])
        self.best = fitting[0] if fitting else None

    @property
    def speed_ups(self) -> list[float | None]:
        ratios = (1 + self._behind(first, number) for number, first in enumerate(self.baselines))
        return [1 / ratio if ratio else None for ratio in ratios]

    def _behind(self, best: int, rival: int) -> float:
        return behind(self.showings[best], self.showings[rival], self.metric)

    def _ranked(self, numbers: Sequence[int]) -> list[int]:
        return sorted(numbers, key=lambda number: self._behind(numbers[0], number))

    def _contests(self) -> Iterator[list[int]]:
        """The runs of each work that fit in memory, the best first."""
        for first in dict.fromkeys(self.baselines):
            if rivals := [n for n, its in enumerate(self.baselines) if its == first and self.showings[n].fits]:
                yield self._ranked(rivals)

    def _level_with_first(self, ranked: Sequence[int]) -> list[int]:
        level = max(LEVEL, *(self._runs[number].tolerance for number in ranked))
        return sorted(number for number in ranked if self._behind(ranked[0], number) <= level)

    def remarks(self) -> list[str]:
        """For each run, `best`, `tie`, `doesn't fit` or nothing."""
        remarks = ["" if each.fits else "doesn't fit" for each in self.showings]
        for ranked in self._contests():
            winners = self._level_with_first(ranked)
            for number in winners if self.baselines.count(self.baselines[ranked[0]]) > 1 else ():
                remarks[number] = "tie" if len(winners) > 1 else "best"
        return remarks

    def sentences(self) -> Iterator[str]:
        contests = list(self._contests())
        if self.best is None:
            yield "No run fits in memory, so none wins."
        elif 1 < len(contests) == sum(map(len, contests)):  # no run has a rival
            yield f"The shortest run is {self._names[self.best]}, {self._figure(self.best)}."
        for ranked in contests:
            if len(ranked) > 1 or len(contests) == 1:
                yield from self._verdict(ranked)
        for name, run in zip(self._names, self.showings):
            if not run.fits:
                needs = run.metrics.get("peak_memory_bytes")
                aside = f", as it needs {show_size(needs)} on a GPU" if needs else ""
                yield f"{name} cannot win: it doesn't fit in memory{aside}."

    def _figure(self, number: int) -> str:
        run = self.showings[number]
        if self.metric:
            return f"with {show_metric(self.metric, run.metrics[self.metric])} {heading(self.metric)}"
        tokens = f" for {run.metrics['tokens']:,.0f} tokens" if are_token_counts(self.amounts) else ""
        return f"at {show_time(run.time_s)}{tokens}"

    def _verdict(self, ranked: Sequence[int]) -> Iterator[str]:
        """Name the winners of one contest, and set the next and the last run against the first."""
        best, winners = ranked[0], self._level_with_first(ranked)
        who = together([self._names[number] for number in winners])
        if len(self._runs) == 1:
            yield f"{who} is the only run, {self._figure(best)}."
        elif len(winners) == 1:
            yield f"{who} wins, {self._figure(best)}."
        else:
            spread = max(self._behind(best, number) for number in winners)
            how = f": they are within {max(spread, LEVEL):.1%}" if spread else ""
            yield f"{who} tie, {self._figure(best)}{how}{', and so within the tolerance' * (spread > LEVEL)}."
        losers = ranked[len(winners) :]
        titles = {losers[-1]: "The last, {},", losers[0]: "The next, {},"} if losers else {}
        for number in sorted(titles, key=losers.index):
            said = margin(self.showings[best], self.showings[number], self.metric)
            yield f"{titles[number].format(self._names[number])} {said}."
        yield from self._reads(ranked)

    def _reads(self, ranked: Sequence[int]) -> Iterator[str]:
        """Policies often differ more in what their waiting costs than in time."""
        least, most = (pick(ranked, key=lambda number: self._runs[number].poll_reads) for pick in (min, max))
        few, many = self._runs[least], self._runs[most]
        if str(few.sync) != str(many.sync) and few.poll_reads < many.poll_reads and not has_requests(few.run):
            reads = counted(few.poll_reads, "flag read")
            yield f"{self._names[least]} makes {reads}, against {many.poll_reads:,} for {self._names[most]}."
