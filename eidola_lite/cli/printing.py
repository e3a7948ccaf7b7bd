"""A run on the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eidola_lite.cli import output
from eidola_lite.display.names import metric_texts
from eidola_lite.display.tables import Column
from eidola_lite.results.columns import rows_of
from eidola_lite.results.explain import explain
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.overview import culprits_table, savings_table, shares_table, time_accounts, total_texts
from eidola_lite.results.requests import has_requests
from eidola_lite.units import PS

_MOST_GPUS, _LAST_GPUS, _BUSIEST_LINKS = 16, 8, 4
_GPU_COLUMNS = ("gpu", "finish_s", "computing_s", "communicating_s", "waiting_s", "poll_reads", "bytes_sent")


def print_run(run: FinishedRun) -> None:
    """The metrics, the totals and the explanation, and then where the time went, by term, by GPU and by link."""
    _print_facts(metric_texts(run.metrics))
    output.bullets(run.profile.report)
    _print_facts(total_texts(run))
    output.say(f"{explain(run)}\n")
    if run.culprits:
        output.table(culprits_table(run))
        output.say()
    for title, times in time_accounts(run).items():
        output.table(shares_table(title, times))
        output.say()
    if not has_requests(run):  # of which only each worker's first GPU has phases
        _print_gpus(run)
        _print_links(run)


def _print_facts(facts: Mapping[str, str]) -> None:
    if facts:
        width = max(14, 2 + max(map(len, facts)))
        output.say("".join(f"{name:<{width}}{text}\n" for name, text in facts.items()))


def _print_gpus(run: FinishedRun) -> None:
    places = np.searchsorted(run.network.gpus, run.gpus["gpu"])
    gpus = run.gpus | {f"{use}_s": times[places] / PS for use, times in run.gpu_time.by_use.items()}
    if len(gpus["gpu"]) > _MOST_GPUS:
        output.say(f"The last {_LAST_GPUS} of {len(gpus['gpu']):,} GPUs to finish:")
        gpus = rows_of(gpus, np.argsort(-gpus["finish_s"], kind="stable")[:_LAST_GPUS])
    output.table([Column.named(name, gpus[name]) for name in _GPU_COLUMNS])


def _print_links(run: FinishedRun) -> None:
    used = rows_of(run.links, run.links["bytes"] > 0)
    links = rows_of(used, np.argsort(-used["utilization"], kind="stable")[:_BUSIEST_LINKS])
    if names := [f"{src} > {dst}" for src, dst in zip(links["src"], links["dst"])]:
        figures = Column.named("bytes", links["bytes"], "carried"), Column.named("utilization", links["utilization"])
        output.say()
        output.table([Column.of("busiest links", names), *figures])


def print_savings(run: FinishedRun, savings: Sequence[Mapping[str, Any]]) -> None:
    output.say()
    output.table(savings_table(run, savings))
    for note in filter(None, (row["note"] for row in savings)):
        output.say(note)
