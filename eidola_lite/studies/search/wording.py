"""A search's answer in sentences."""

from __future__ import annotations

from collections.abc import Iterator

from eidola_lite.display.names import heading
from eidola_lite.errors import counted, listed
from eidola_lite.studies.measures.margins import LEVEL, Showing, behind, cause, margin
from eidola_lite.studies.measures.metrics import badness, show_metric, whole_time_s
from eidola_lite.studies.outcomes.tables import Document, Record, costs_matter, labels, ranking_metric
from eidola_lite.studies.search.objective import COST
from eidola_lite.units import show_size, show_time

_LEFT_OUT = {
    "invalid": "cannot run",
    "memory": "would not fit in memory",
    "bound": "cannot win even at their lower bound",
    "tie": "can at best tie",
    "unlikely": "could win by at most {gap:.1%}",
    "twin": "are on a machine that is no better than a cheaper one",
    "forecast": "are forecast to lose or to miss a limit, and --exhaustive would run them",
    "failed": "failed",
    "interrupted": "were not reached",
}
_MOST_NAMED_TIES = 2
_NEARLY_FULL = 0.95
"""A design that takes this share of a GPU's memory is said to be close to it."""


def explanation(document: Document) -> str:
    """Say why the best wins, what ties with it, and what was left out."""
    lines = ["Stopped early: this is the best so far."] if document["interrupted"] else []
    lines += [_why(document), *_ties(document), *_close_calls(document), *document["notes"], _tally(document)]
    return "\n".join([*lines, f"Costs are in {document['cost_unit']}."] if costs_matter(document) else lines)


def _showing(row: Record) -> Showing:
    return Showing(_time_s(row), row["metrics"], row["breakdown_s"])


def _name_beside(document: Document, best: Record, other: Record) -> str:
    """Name a design by what it does differently from the best."""
    return f"rank {other['rank']} ({labels(document, [best, other])[1]})"


def _time_s(row: Record) -> float:
    return whole_time_s(row["makespan_s"], row["metrics"])


def _why(document: Document) -> str:
    """Say in one sentence why the best wins."""
    rows, name = document["designs"], document["minimize"]
    best = rows[0]
    if document["best"] is None and (missed := listed(_missed(document, best))):
        return f"No design keeps the limits. The nearest, {best['label']}, has {missed}."
    if document["best"] is None:
        late = _time_s(best) - document["limit_s"]
        return (
            f"No design keeps within {show_time(document['limit_s'])}. The nearest, {best['label']}, takes "
            f"{show_time(_time_s(best))}: {show_time(late)} too long."
        )
    opening = f"The best is {best['label']}"
    if name == COST:
        return f"{opening}: {_why_cheapest(document, best)}."
    metric = ranking_metric(document)
    if metric:
        opening += f", with {heading(metric)} of {show_metric(metric, best['metrics'].get(metric))}"
    else:
        opening += f", at {show_time(_time_s(best))}"
    rivals = [row for row in rows[1:] if row["within"] and (not metric or metric in row["metrics"])]
    if not rivals:
        return f"{opening}: no other design {'keeps up' if rows[1:] else 'was worth a run'}."
    # Between designs that tie, a reason would explain noise.
    rival = next((row for row in rivals if not row["tie"]), rivals[-1])
    if behind(_showing(best), _showing(rival), metric) <= LEVEL:
        return f"{opening}, but all are level: it is first only by a hair, its cost or its place in the list."
    return f"{opening}: {_name_beside(document, best, rival)} {margin(_showing(best), _showing(rival), metric)}."


def _missed(document: Document, row: Record) -> Iterator[str]:
    metrics = row["metrics"]
    for name, limit in document["limits"].items():
        if badness(name, metrics[name]) > badness(name, limit):
            yield f"{heading(name)} of {show_metric(name, metrics[name])} against {show_metric(name, limit)}"
    if not metrics.get("keeps_up", True):
        yield f"a queue that grows, since it serves only {metrics['requests_per_s']:,.4g} requests a second"


def _why_cheapest(document: Document, best: Record) -> str:
    rows = document["designs"]
    fastest = min(rows, key=lambda row: (row["slowdown"], row["cost"]))
    if fastest["cost"] <= best["cost"]:
        reason = "no design that costs more is any faster"
    else:
        reason = (
            f"it costs {1 - best['cost'] / fastest['cost']:.1%} less than the fastest "
            f"({labels(document, [best, fastest])[1]}) and is {best['slowdown'] - 1:.1%} slower"
        )
    if cheaper := [row for row in rows if row["cost"] < best["cost"]]:
        nearest = min(cheaper, key=lambda row: row["slowdown"])
        least = max(nearest["slowdown"] * (1 - document["gap"]) - 1, 0)
        reason += f", while any cheaper one is at least {least:.1%} slower"
        reason += cause(_showing(best), _showing(nearest))
    return reason


def _ties(document: Document) -> Iterator[str]:
    """Name the designs that real hardware might put ahead of the best."""
    best, rows = document["best"], document["designs"]
    error = f"closer than our validated error of {document['error']:.0%}"
    if ties := [_name_beside(document, best, row) for row in rows if row["tie"]]:
        others = " So may some that were not simulated." if document["left_out"]["bound"] else ""
        yield f"It ties with {listed(ties, _MOST_NAMED_TIES)}: they are {error}.{others}"
    misses = [row for row in rows if best and not row["within"] and row["cost"] < best["cost"]]
    if document["minimize"] == COST and misses:
        nearest = min(misses, key=lambda row: row["slowdown"])
        if nearest["slowdown"] <= best["slowdown"] * (1 + document["error"]):
            name = _name_beside(document, best, nearest)
            yield f"In time it ties with {name}, which is cheaper but misses the limit: they are {error}."


def _close_calls(document: Document) -> Iterator[str]:
    """Say if the best is so near to the limit on its time, or to the GPU's memory, that a real run may be over it."""
    if not (best := document["best"]):
        return
    is_its_own_measure = document["within"] is not None and best["slowdown"] == 1
    if document["limit_s"] and not is_its_own_measure:
        slack = 1 - _time_s(best) / document["limit_s"]
        if slack < min(document["error"], (document["within"] or 1) / 2):
            yield (
                f"It is close to the limit: {show_time(_time_s(best))} is only {slack:.1%} under "
                f"{show_time(document['limit_s'])}, so real hardware may miss it."
            )
    for name, limit in document["limits"].items():
        if (slack := 1 - badness(name, best["metrics"][name]) / badness(name, limit)) < document["error"]:
            yield f"Its {heading(name)} is only {slack:.1%} inside the limit, so real hardware may miss that."
    needed, held = best["metrics"].get("peak_memory_bytes", 0), best["memory_bytes"]
    if held and needed > _NEARLY_FULL * held:
        yield f"It is close to the limit of a GPU's memory: it needs {show_size(needed)} of {show_size(held)}."


def _tally(document: Document) -> str:
    reasons = [
        f"{count:,} {_LEFT_OUT[reason].format_map(document)}" for reason, count in document["left_out"].items() if count
    ]
    tally = f"Simulated {len(document['designs']):,} of {counted(document['size'], 'design')}."
    if reasons:
        tally += f" Left out: {listed(reasons)}."
    if document["left_out"]["unlikely"]:
        tally += " --exhaustive (exhaustive=True) leaves no such doubt."
    return tally
