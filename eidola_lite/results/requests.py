"""Why served requests took their time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from eidola_lite.display.names import shown
from eidola_lite.errors import counted
from eidola_lite.profiles.metrics import FIRST_TOKEN_CAUSES, TOKEN_CAUSES
from eidola_lite.results.columns import rows_of
from eidola_lite.results.finished import FinishedRun
from eidola_lite.units import show_time

_ACCOUNTS = {"each later token": ("token", TOKEN_CAUSES), "the first token": ("first_token", FIRST_TOKEN_CAUSES)}
CAUSES_IN_WORDS = {
    "all_reduce": "all-reduce",
    "host": "the host",
    "other_prefills": "others' prefills",
    "moving_cache": "moving the cache",
}
_LEAST_SHARE = 0.005


def has_requests(run: FinishedRun) -> bool:
    return bool(len(run.record.table("requests")["measured"]))


def token_accounts(run: FinishedRun) -> dict[str, dict[str, float]]:
    """Split the measured requests' mean times for a later token and for the first, with the largest cause first."""
    table, accounts = run.record.table("requests"), {}
    for title, (time, causes) in _ACCOUNTS.items():
        rows = rows_of(table, table["measured"] & ~np.isnan(table[f"{time}_s"]))
        if len(rows["measured"]):
            means = Counter({CAUSES_IN_WORDS.get(each, each): rows[f"{time}_{each}_s"].mean() for each in causes})
            accounts[title] = {cause: float(time_s) for cause, time_s in means.most_common() if time_s}
    return accounts


def request_terms(run: FinishedRun) -> dict[str, float]:
    """Split the mean time of a whole request. For studies these take the place of the critical path's terms."""
    table = run.record.table("requests")
    rows = rows_of(table, table["measured"])
    later = {cause: np.nan_to_num(rows[f"token_{cause}_s"]) * (rows["output"] - 1) for cause in TOKEN_CAUSES}
    return {cause: float(np.mean(rows[f"first_token_{cause}_s"] + later.get(cause, 0))) for cause in FIRST_TOKEN_CAUSES}


def about_requests(run: FinishedRun) -> str:
    measured, metrics = run.record.table("requests")["measured"], run.metrics
    which = "" if measured.all() else f", of which {measured.sum():,} were measured in the steady state"
    sentences = [f"It served {counted(len(measured), 'request')} in {show_time(run.makespan_s)}{which}."]
    if "requests_per_s" in metrics:  # beside another job, the metrics may be that job's
        rate = f"{shown('requests', metrics['requests_per_s'])} requests a second"
        per_gpu = f"{shown('tokens', metrics['tokens_per_s_per_gpu'])} tokens a second on each GPU"
        if metrics["keeps_up"]:
            sentences.append(f"That is {rate}, and {per_gpu}.")
        else:
            sentences.append(f"The workers cannot hold the rate of arrivals: they can serve {rate}, or {per_gpu}.")
    for title, causes in token_accounts(run).items():
        total_s = sum(causes.values())
        parts = (f"{cause} {each / total_s:.0%}" for cause, each in causes.items() if each >= _LEAST_SHARE * total_s)
        sentences.append(f"{title.capitalize()} takes {show_time(total_s)}: {', '.join(parts)}.")
    return " ".join(sentences)
