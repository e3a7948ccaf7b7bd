"""Why served requests took their time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from eidola_lite.errors import counted
from eidola_lite.profiles.metrics import FIRST_TOKEN_CAUSES, TOKEN_CAUSES
from eidola_lite.results.columns import rows_of
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import show_time

_CAUSES = {"token": TOKEN_CAUSES, "first_token": FIRST_TOKEN_CAUSES}
_IN_WORDS = {
    "all_reduce": "all-reduce",
    "host": "the host",
    "other_prefills": "others' prefills",
    "moving_cache": "moving the cache",
}
_LEAST_SHARE = 0.005


def has_requests(run: FinishedRun) -> bool:
    return bool(len(run.record.table("requests")["measured"]))


def causes_of(run: FinishedRun, time: str) -> Counter[str]:
    """Split the measured requests' mean time for a `token` or to the `first_token`. The causes are in words."""
    table = run.record.table("requests")
    table = rows_of(table, table["measured"] & ~np.isnan(table[f"{time}_s"]))
    count = max(len(table["measured"]), 1)
    return Counter({_IN_WORDS.get(each, each): table[f"{time}_{each}_s"].sum() / count for each in _CAUSES[time]})


def about_requests(run: FinishedRun) -> str:
    measured, metrics = run.record.table("requests")["measured"], run.metrics
    which = "" if measured.all() else f", of which {measured.sum():,} were measured in the steady state"
    sentences = [f"It served {counted(len(measured), 'request')} in {show_time(run.makespan_s)}{which}."]
    if "requests_per_s" in metrics:  # beside another job, the metrics may be that job's
        rate = f"{metrics['requests_per_s']:,.4g} requests a second"
        per_gpu = f"{metrics['tokens_per_s_per_gpu']:,.0f} tokens a second on each GPU"
        if metrics["keeps_up"]:
            sentences.append(f"That is {rate}, and {per_gpu}.")
        else:
            sentences.append(f"The workers cannot hold the rate of arrivals: they can serve {rate}, or {per_gpu}.")
    for time, subject in ("token", "Each later token"), ("first_token", "The first token"):
        causes = causes_of(run, time)
        if total_s := sum(causes.values()):
            shares = ((cause, time_s / total_s) for cause, time_s in causes.most_common())
            parts = ", ".join(f"{cause} {share:.0%}" for cause, share in shares if share >= _LEAST_SHARE)
            sentences.append(f"{subject} takes {show_time(total_s)}: {parts}.")
    return " ".join(sentences)
