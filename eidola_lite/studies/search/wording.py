"""A search's answer in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eidola_lite.display.names import heading
from eidola_lite.errors import counted, listed
from eidola_lite.studies.measures.metrics import show_metric, whole_time_s
from eidola_lite.studies.outcomes.tables import Document, Record, costs_matter, differing_settings
from eidola_lite.studies.search.objective import COST, MAKESPAN
from eidola_lite.studies.space.setups import PARTS
from eidola_lite.units import show_time

_LEFT_OUT = {
    "invalid": "cannot run",
    "memory": "don't fit in memory",
    "bound": "cannot win even at their lower bound",
    "tie": "can at best tie",
    "unlikely": "seem unlikely to win",
    "failed": "failed",
    "interrupted": "were not reached",
}
_TERMS = {"idle": "a late start or the host", "sync": "synchronization", "launch": "launches"}


def explanation(document: Document) -> str:
    """Say why the best wins, what ties with it, and what was left out."""
    lines = ["Stopped early: this is the best so far."] if document["interrupted"] else []
    lines += [*document["notes"], _why(document), *_ties(document), _tally(document)]
    return "\n".join([*lines, f"Costs are in {document['cost_unit']}."] if costs_matter(document) else lines)


def labels(document: Document, rows: Sequence[Record]) -> list[str]:
    """Name each of some designs by the settings in which they differ."""
    columns = [
        (("" if each.title in PARTS else f"{each.title}="), each.texts) for each in differing_settings(document, rows)
    ]
    return [", ".join(key + texts[n] for key, texts in columns if texts[n]) for n in range(len(rows))]


def _time_s(row: Record) -> float:
    return whole_time_s(row["makespan_s"], row["metrics"])


def _why(document: Document) -> str:
    """Say in one sentence why the best wins."""
    rows, name = document["designs"], document["minimize"]
    best = rows[0]
    if document["best"] is None:
        late = _time_s(best) - document["limit_s"]
        return (
            f"No design keeps within {show_time(document['limit_s'])}. The nearest, {best['label']}, takes "
            f"{show_time(_time_s(best))}: {show_time(late)} too long."
        )
    opening = f"The best is {best['label']}"
    if name == COST:
        return f"{opening}: {_why_cheapest(document, best)}."
    if len(rows) == 1:
        return f"{opening}, at {show_time(_time_s(best))}: no other design could beat it."
    # Between designs that tie, a reason would explain noise.
    rival = next((row for row in rows[1:] if not row["tie"]), rows[-1])
    rival_name = f"rank {rival['rank']} ({labels(document, [best, rival])[1]})"
    if name != MAKESPAN:
        ours, theirs = (show_metric(name, row["metrics"].get(name)) for row in (best, rival))
        return f"{opening}: its {heading(name)} is {ours}, against {theirs or 'none'} for {rival_name}."
    if rival["slowdown"] == best["slowdown"]:
        return f"{opening}, only by its cost or its place in the list: all take {show_time(_time_s(best))}."
    ahead = rival["slowdown"] / best["slowdown"] - 1
    return f"{opening}: {rival_name} is {ahead:.1%} slower{_cause(best, rival)}."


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
        reason += f", while any cheaper one is at least {nearest['slowdown'] - 1:.1%} slower{_cause(best, nearest)}"
    return reason


def _cause(best: Record, rival: Record) -> str:
    """Say where most of the rival's extra time goes, for as many tokens as the best does."""
    ours, theirs = _where_time_goes(best), _where_time_goes(rival)
    scale = best["metrics"].get("tokens", 1) / rival["metrics"].get("tokens", 1)
    extra = {what: theirs.get(what, 0) * scale - time for what, time in ours.items()}
    what = max(extra, key=extra.__getitem__)
    if extra[what] <= 0:
        return ""
    return f", mostly from {what} ({show_time(theirs[what] * scale)} against {show_time(ours[what])})"


def _where_time_goes(row: Record) -> dict[str, float]:
    metrics = row["metrics"]
    exposed = {name: time for name, time in metrics.items() if name.startswith("exposed_")}
    if "total_s" in metrics:  # the terms are those of a sample, which is mostly the prefill
        return {
            "the prefill": metrics["first_token_s"],
            "the later tokens": metrics["total_s"] - metrics["first_token_s"],
        }
    if not exposed:
        return {_TERMS.get(term, term): time for term, time in row["breakdown_s"].items()}
    times = {f"exposed {name.split('_')[1]}-parallel traffic": time for name, time in exposed.items()}
    times["the pipeline's bubble"] = metrics["bubble"] * row["makespan_s"]
    return times | {"longer kernels and late peers": row["makespan_s"] - sum(times.values())}


def _ties(document: Document) -> Iterator[str]:
    error = f"our validated error of {document['error']:.0%}"
    if ties := sum(row["tie"] for row in document["designs"]):
        others = "and so may some that were not simulated" if document["left_out"]["bound"] else ""
        yield f"It ties with {counted(ties, 'other design')}, closer than {error}{others and ', ' + others}."
    best = document["best"]
    misses = [row for row in document["designs"] if best and not row["within"] and row["cost"] < best["cost"]]
    if document["minimize"] == COST and any(
        row["slowdown"] <= best["slowdown"] * (1 + document["error"]) for row in misses
    ):
        yield f"In time it ties with a cheaper design that misses the limit: they are closer than {error}."


def _tally(document: Document) -> str:
    reasons = [f"{count:,} {_LEFT_OUT[reason]}" for reason, count in document["left_out"].items() if count]
    tally = f"Simulated {len(document['designs']):,} of {counted(document['size'], 'design')}."
    if reasons:
        tally += f" Left out: {listed(reasons)}."
    if document["gap"] > 0:
        tally += f" No design that fits is over {document['gap']:.1%} faster than a simulated one that costs no more;"
        tally += " --exhaustive (exhaustive=True) leaves no such doubt."
    return tally
