"""By how much one run beats another, and why. Comparisons, sweeps and searches all say it in these words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eidola_lite.errors import listed
from eidola_lite.results.requests import CAUSES_IN_WORDS, has_requests, request_terms
from eidola_lite.simulation import Result
from eidola_lite.studies.measures.metrics import Figures, badness, own_ranking, show_metric, whole_time_s
from eidola_lite.units import show_time

LEVEL = 0.001
"""Runs tie if they are within this share of each other, or within the tolerance to which they were found."""
_THE_REST = "the rest"
_TERMS = {"idle": "idle time", "sync": "synchronization", "launch": "launches"}


class Showing(NamedTuple):
    """How a run did."""

    time_s: float
    metrics: Figures
    terms: Mapping[str, float]

    @property
    def fits(self) -> bool:
        return self.metrics.get("fits") is not False

    def scale_to(self, other: Showing) -> float:
        """The factor by which its times become those for as many tokens as the other run has."""
        own, others = self.metrics.get("tokens"), other.metrics.get("tokens")
        return others / own if own and others else 1.0


def showing_of(result: Result) -> Showing:
    terms = request_terms(result.run) if has_requests(result.run) else result.breakdown_s
    return Showing(whole_time_s(result.makespan_s, result.metrics), result.metrics, terms)


def behind(best: Showing, rival: Showing, metric: str | None = None) -> float:
    """The share by which the rival is worse: in a metric, or else in its time for the same number of tokens."""
    if metric:
        ours, theirs = (badness(metric, each.metrics[metric]) for each in (best, rival))
    else:
        ours, theirs = best.time_s, rival.time_s * rival.scale_to(best)
    return 0.0 if ours == theirs else theirs / ours - 1 if ours else float("inf")


def margin(best: Showing, rival: Showing, metric: str | None = None) -> str:
    """What a sentence says of the rival, such as 'is 5.2% slower, mostly from latency (4 us against 3 us)'."""
    share = behind(best, rival, metric)
    if metric:
        ours, theirs = (show_metric(metric, each.metrics[metric]) for each in (best, rival))
        ratio = rival.metrics[metric] / best.metrics[metric] if best.metrics[metric] else None
        change = "" if ratio is None else f", which is {abs(ratio - 1):.1%} {'more' if ratio > 1 else 'less'}"
        why = cause(best, rival) if own_ranking(best.metrics, rival.metrics) and rival.time_s > best.time_s else ""
        return f"gives {theirs} against {ours}{change}" + why
    slower = f"is {share:.1%} slower" if share < 2 else f"takes {share + 1:,.1f} times as long"
    return slower + ("" if rival.scale_to(best) == 1 else " for the same tokens") + cause(best, rival)


def cause(best: Showing, rival: Showing) -> str:
    """Say where most of the rival's extra time goes, for as many tokens as the best has."""
    ours, theirs = where_time_goes(best), where_time_goes(rival)
    scale = rival.scale_to(best)
    extra = {what: max(time * scale - ours.get(what, 0), 0) for what, time in theirs.items()}
    what = max(extra, key=extra.__getitem__)
    if what == _THE_REST or (_THE_REST in ours) != (_THE_REST in theirs):
        # The critical path says more about the kernels, and suits any kind of work.
        tokens = (each._replace(metrics={"tokens": each.metrics.get("tokens", 0)}) for each in (best, rival))
        return cause(*tokens)
    if not extra[what]:
        return ""
    how = "mostly" if 2 * extra[what] > sum(extra.values()) else "above all"
    return f", {how} from {what} ({show_time(theirs[what] * scale)} against {show_time(ours.get(what, 0))})"


def where_time_goes(run: Showing) -> dict[str, float]:
    """Split a run's time, in the workload's own words if its metrics do that, and else by the critical path."""
    metrics = run.metrics
    if own_ranking(metrics):
        return {f"{CAUSES_IN_WORDS.get(term, term)} in a request": time for term, time in run.terms.items()}
    exposed = {name: time for name, time in metrics.items() if name.startswith("exposed_")}
    if not exposed:
        return {_TERMS.get(term, term): time for term, time in run.terms.items()}
    times = {f"exposed {name.split('_')[1]}-parallel traffic": time for name, time in exposed.items()}
    times["the pipeline's bubble"] = metrics["bubble"] * run.time_s
    return times | {_THE_REST: run.time_s - sum(times.values())}


def together(names: Sequence[str], most: int = 4) -> str:
    """Join the names of runs, which may have commas of their own.

    >>> together(["spin", "monitor"]), together(["ring, spin", "tree, spin"])
    ('spin and monitor', '(ring, spin) and (tree, spin)')
    """
    texts = [f"({name})" if ", " in name and len(names) > 1 else name for name in names]
    if len(texts) > most or len(texts) == 1:
        return listed(texts, most)
    return f"{', '.join(texts[:-1])} and {texts[-1]}"
