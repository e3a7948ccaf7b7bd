"""The report of one run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eidola_lite.display.colours import GREY, TERM_COLOURS, USE_COLOURS
from eidola_lite.display.markup import facts, paragraph
from eidola_lite.display.names import heading, metric_texts
from eidola_lite.display.tables import Column, Markup, columns_of
from eidola_lite.errors import counted
from eidola_lite.plots.report import digests, inputs, page, tables
from eidola_lite.plots.report.figures import figure
from eidola_lite.plots.report.inputs import Specs
from eidola_lite.plots.report.timeline import PageTimeline
from eidola_lite.plots.runs import ResultPlots
from eidola_lite.plots.timeline import drawing
from eidola_lite.results.columns import pick, rows_of
from eidola_lite.results.explain import explain
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.overview import (
    culprits_table,
    mean_gpu_time,
    path_terms,
    savings_table,
    shares_table,
    total_texts,
)
from eidola_lite.results.requests import has_requests, token_accounts

MOST_ROWS = 500
MOST_DRAWN_GPUS = 1024
"""A picture of a larger machine is a blur."""

_DETAILS = re.compile(r"exposed_.*|tokens|(?!peak).*_bytes")
_CAPTIONS = {
    "topology": "Each half of a link has the colour of the load that the node at that end put on it.",
    "link_use": "The share of each link's bandwidth that data took, with each write at its mean rate.",
    "queues": "The bytes that waited for the links with the deepest queues.",
    "traffic_matrix": "The bytes that each GPU wrote to each other.",
    "flag_reads": "The running total of flag reads on all GPUs.",
    "roofline": "The rate that each phase or kernel with FLOPs reached, under what its accelerator allows.",
}
_BY_NAME = (
    "Summed over all GPUs and streams. Waiting is the time in which a whole GPU stood still for a late peer. The time "
    "in waits also has the data's travel, and the waits that ran beside other work."
)
_OF_REQUESTS = ("arrival_s", "prompt", "output", "gpu", "first_token_s", "token_s", "measured")
_REQUESTS = "The GPU is the first of the tensor group that decoded it. Those of the warm-up are not measured."
_TIMELINE = "What each GPU did. The line is the critical path: the chain of causes that ends at the makespan."

Records = Sequence[Mapping[str, Any]]


def run_report(
    run: FinishedRun, savings: Records, specs: Specs | None = None, more_tables: Mapping[str, Records] = {}
) -> str:
    """The page about a run.

    Args:
        run: The run.
        savings: The rows of `what_if`, if it was run.
        specs: The workload and the machine as they were typed. By default as the run remembers them.
        more_tables: Other studies of the run, by their headings.
    """
    timeline, specs = PageTimeline(run), specs or Specs.behind(run)
    sections = {
        "Summary": [*inputs.settings(run, specs), *_summary(run, savings, more_tables)],
        "Timeline": [timeline.html(), f"<noscript>{_still_timeline(run, timeline)}</noscript>"],
        "Tables": _tables(run, timeline),
        "Pictures": [page.columns(_pictures(run))],
        "Inputs": inputs.repetition(run, specs),
    }
    return page.report(run.title, sections, has_timeline=True)


def _summary(run: FinishedRun, savings: Records, more_tables: Mapping[str, Records]) -> Iterator[str]:
    totals = total_texts(run)
    times = {name: totals.pop(name, None) for name in ("makespan", "recorded")}
    details = {name: value for name, value in run.metrics.items() if _DETAILS.fullmatch(name)}
    leading = {name: value for name, value in run.metrics.items() if name not in details}
    yield facts(metric_texts(leading) | times, "headline")
    yield facts(metric_texts(details))
    yield page.warnings(run.warnings)
    yield paragraph(explain(run))
    yield _culprits(run)
    accounts = _tokens(run) if has_requests(run) else [_critical_path(run), _gpu_time(run)]
    yield page.columns([*accounts, _what_would_help(run, savings)])
    yield facts(totals)
    for title, rows in more_tables.items():
        yield f"<h3>{title}</h3>" + tables.sortable(title, columns_of(rows))
    yield page.preface(run.profile.report)


def _culprits(run: FinishedRun) -> str:
    """Their table, in which a GPU leads to its row of the timeline."""
    if not run.culprits:
        return ""
    names, *others = culprits_table(run)
    is_gpu = re.compile(r"GPU \d+").fullmatch
    texts = [Markup(f"<button data-search>{name}</button>") if is_gpu(name) else name for name in names.texts]
    return "<h3>What held the run up</h3>" + tables.sortable("Culprits", [replace(names, texts=texts), *others])


def _tokens(run: FinishedRun) -> list[str]:
    return [
        tables.of_shares(title.capitalize(), shares_table("cause", causes), [GREY] * len(causes))
        for title, causes in token_accounts(run).items()
    ]


def _critical_path(run: FinishedRun) -> str:
    terms = path_terms(run)
    table = shares_table("term", {words: time_s for _, words, time_s in terms})
    return tables.of_shares("The critical path", table, [TERM_COLOURS[term] for term, _, _ in terms])


def _gpu_time(run: FinishedRun) -> str:
    uses = mean_gpu_time(run)
    return tables.of_shares(
        "Where a GPU's time went", shares_table("on average", uses), [USE_COLOURS[use] for use in uses]
    )


def _what_would_help(run: FinishedRun, savings: Records) -> str:
    if not savings:
        advice = "Give --what-if, or what_if=True, to run it again on better machines and see what each would save."
        return f"<h3>What would help</h3>{paragraph(advice, 'note')}"
    ranked = sorted(savings, key=lambda row: row.get("total_s", row["makespan_s"]))
    change, time, *_, share = savings_table(run, ranked)
    table = tables.of_shares("What would help", [change, time, replace(share, title="saves")], [GREY] * len(ranked))
    return table + "".join(paragraph(row["note"], "note") for row in ranked if row["note"])


def _still_timeline(run: FinishedRun, timeline: PageTimeline) -> str:
    """The timeline as a picture, for a viewer that runs no script, such as a mail program's preview."""
    return figure(
        "still", lambda: drawing.timeline(run, timeline.view, None, arrows=True, critical_path=True), _TIMELINE
    )


def _tables(run: FinishedRun, timeline: PageTimeline) -> Iterator[str]:
    """The run's tables. Each is listed with the column that picks the rows of a long one, and with a note."""
    if run.record.replay and (kept := len(np.unique(run.record.played_as))) < len(run.network.gpus):
        yield paragraph(
            f"Of this large run's {len(run.network.gpus):,} GPUs, the tables and the timeline have the phases of "
            f"{kept:,}. Each other GPU counts as one of those that fared much the same.",
            "note",
        )
    of_packets = () if run.network.has_packets else ("deepest_queue_bytes", "no_credit_s")
    links = {name: column for name, column in run.links.items() if name not in of_packets}
    listed = {
        "Requests": (pick(run.record.table("requests"), *_OF_REQUESTS), "first_token_s", _REQUESTS),
        "Time by name": (digests.by_name(run), "total_s", _BY_NAME),
        "Collectives": (
            digests.collectives(run),
            "time_s",
            "The time runs from the latest rank's call. Of groups that are alike, one's are listed.",
        ),
        "GPUs": (
            digests.gpus(run),
            "waited_for_share",
            "Waiting is for a peer that is late. GPUs that were equally late share the waiting that they caused.",
        ),
        "Links": (
            rows_of(links, links["bytes"] > 0),
            "utilization",
            "A row for each direction that carried data.",
        ),
        "Critical path": (digests.critical_path(run), "duration_s", "The chain of causes, piece by piece."),
        "Phases": (digests.phases(run), "duration_s", "Of GPUs that are alike, one's are listed."),
    }
    for number, (title, (table, order, note)) in enumerate(listed.items()):
        count = len(table[order])
        summary = f"{title}: {counted(count, 'row')}"
        if count > MOST_ROWS:
            summary += f", of which the first {MOST_ROWS} by {heading(order)}"
        if count > MOST_ROWS or title in ("Time by name", "Links"):
            table = rows_of(table, np.argsort(-table[order], kind="stable")[:MOST_ROWS])
        if count:
            columns = {key: Column.named(key, each.tolist()) for key, each in table.items() if key[:3] != "at_"}
            if "name" in columns:
                columns["name"] = replace(columns["name"], texts=timeline.links(table))
            body = tables.sortable(title, list(columns.values()))
            yield page.folded(summary, paragraph(note, "note") + body, is_open=number < 4)


def _pictures(run: FinishedRun) -> Iterator[str]:
    has_content = dict.fromkeys(["link_use", "traffic_matrix"], run.bytes_sent)
    has_content |= {"flag_reads": run.total("poll_reads"), "roofline": bool(run.record.table("phases")["flops"].any())}
    has_content["queues"] = bool(run.links["deepest_queue_bytes"].any())
    has_content["topology"] = len(run.network.gpus) <= MOST_DRAWN_GPUS
    for name, caption in _CAPTIONS.items():
        if has_content.get(name, True):
            yield figure(name, getattr(ResultPlots(run), name), caption)
