"""A run at a glance, in the words that the terminal, a notebook and the report all use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eidola_lite.display.markup import card, facts, paragraph
from eidola_lite.display.names import heading, metric_texts
from eidola_lite.display.tables import Column, columns_of
from eidola_lite.errors import counted
from eidola_lite.results.explain import explain, in_words
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.requests import has_requests, token_accounts
from eidola_lite.units import show_size, show_time, time_scale

_HEADLINES = ("tokens_per_s_per_gpu", "token_s", "round_trip_s", "job1_end_s")
_MOST_WARNINGS, _MOST_CULPRITS = 5, 8


def headline(names: Iterable[str]) -> str | None:
    """Of these metrics, the one that answers "how fast?" in the user's terms."""
    known = set(names)
    return next((name for name in _HEADLINES if name in known), None)


def total_texts(run: FinishedRun) -> dict[str, str]:
    """The run's totals with their units, under their names in words."""
    totals = run.totals
    texts = {"makespan": show_time(run.makespan_s)}
    if has_requests(run):  # the record has whole iterations, and not the traffic or the waits inside them
        moved = {"caches moved": show_size(totals["bytes_sent"])}
        return texts | moved if run.record.table("requests")["first_token_moving_cache_s"].any() else texts
    for name in ("recorded", "roofline", "formula"):
        if time_s := totals.get(f"{name}_s"):
            is_comparable = name != "formula" or not run.total("compute_s")
            ratio = f" (the makespan is {run.makespan_s / time_s:,.2f}x)" if is_comparable else ""
            texts[name] = show_time(time_s) + ratio
    if "formula" in texts:
        texts["formula"] += ", for the collectives alone"
    texts[heading("wait_s")] = f"{show_time(totals['wait_s'])}, summed over the GPUs"
    texts["flag reads"] = _reads_text(run) if totals["poll_reads"] else "0"
    if totals["wakeups"] or totals["overflows"]:
        overflows = counted(totals["overflows"], "overflow")
        texts["wake-ups"] = f"{totals['wakeups']:,} ({totals['spurious_wakeups']:,} spurious); {overflows}"
    return texts | {"other memory": show_size(totals["memory_bytes"]), "sent": show_size(totals["bytes_sent"])}


def _reads_text(run: FinishedRun) -> str:
    costs = run.polling
    parts = [f"{show_size(run.total('poll_bytes'))} {'from L2' if costs['l2_reads'] else 'of memory traffic'}"]
    if costs["issue_slots"]:
        parts.append(f"{costs['issue_slots']:,.0f} issue slots")
    if joules := costs["energy_j"]:
        scale, unit = time_scale(joules)  # for its prefixes below 1
        parts.append(f"about {joules / scale:,.1f} {unit.replace('s', 'J')} by assumed figures")
    return f"{run.total('poll_reads'):,} ({', '.join(parts)})"


def path_terms(run: FinishedRun) -> list[tuple[str, str, float]]:
    """The terms that take time on the critical path, the largest first: each with its name in words and its seconds."""
    return [(term, in_words(run, term), time_s) for term, time_s in Counter(run.breakdown_s).most_common() if time_s]


def mean_gpu_time(run: FinishedRun) -> dict[str, float]:
    """Where the time went, in seconds, as the mean over the GPUs that have work. The largest use comes first."""
    means = {use: run.gpu_time.mean_s(times) for use, times in run.gpu_time.by_use.items()}
    return {use: mean for use, mean in Counter(means).most_common() if mean}


def time_accounts(run: FinishedRun) -> dict[str, dict[str, float]]:
    """The two ways in which a run's time is split, by their titles."""
    if has_requests(run):
        return token_accounts(run)
    terms = {words: time_s for _, words, time_s in path_terms(run)}
    return {"critical path": terms, "a GPU's time, on average": mean_gpu_time(run)}


def shares_table(title: str, times: Mapping[str, float]) -> list[Column]:
    """Named parts of a time, each with its seconds and its share."""
    shares = [time_s / sum(times.values()) for time_s in times.values()]
    return [Column.of(title, times), Column.named("time_s", times.values()), Column.named("share", shares)]


def culprits_table(run: FinishedRun) -> list[Column]:
    """The dearest culprits, and one row for all the others. A healthy run has no columns."""
    rows = [(each.link or f"GPU {each.gpu}", each.cost_s, each.fault) for each in run.culprits]
    if len(rows) > _MOST_CULPRITS + 1:
        others = rows[_MOST_CULPRITS:]
        rows[_MOST_CULPRITS:] = [(f"{len(others):,} more", sum(cost_s for _, cost_s, _ in others), "")]
    return columns_of(
        [
            {"culprit": name, "cost_s": cost_s, "share": cost_s / run.makespan_s, "fault": fault}
            for name, cost_s, fault in rows
        ]
    )


def savings_table(run: FinishedRun, savings: Sequence[Mapping[str, Any]]) -> list[Column]:
    """The rows of `what_if`. For a queue the savings are of a request's time, and not of the makespan."""
    time, share = ("total_s", "total_saved_share") if "total_s" in savings[0] else ("makespan_s", "saved_share")
    whole_s, figures = run.metrics.get(time, run.makespan_s), list(filter(None, [time, headline(savings[0])]))
    rows = [
        {
            "what_if": row["change"],
            **{name: row[name] for name in figures},
            "saves_s": whole_s * row[share],
            "share": row[share],
        }
        for row in savings
    ]
    return columns_of(rows)


def notebook_html(run: FinishedRun) -> str:
    accounts = {
        title: ", ".join(f"{part} {show_time(time_s)}" for part, time_s in times.items()) or None
        for title, times in time_accounts(run).items()
    }
    words = [explain(run), *(f"Warning: {each}" for each in run.warnings[:_MOST_WARNINGS])]
    if len(run.warnings) > _MOST_WARNINGS:
        words.append(f"See `warnings` for {len(run.warnings) - _MOST_WARNINGS:,} more.")
    return card(run.title, facts(metric_texts(run.metrics) | total_texts(run) | accounts), *map(paragraph, words))
