"""From the requests that were served to their table, and to figures of the steady state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from eidola_lite.profiles.metrics import TOKEN_CAUSES
from eidola_lite.workloads.serving.requests import RequestList
from eidola_lite.workloads.serving.workers import Request

_LEAST_GROWTH, _LEAST_GROWTH_SHARE = 30, 0.025
"""A queue that has grown by fewer requests, or by a smaller share of those that came, may have done so by chance."""


class Served:
    """The requests of a run. Only the `steady` ones are measured, or all if there are none."""

    def __init__(
        self, requests: Sequence[Request], asked: RequestList, steady: slice | None, workers: int, reading_s: float
    ) -> None:
        self._asked, self._workers = asked, workers
        self._is_steady, self._measured = steady is not None, steady or slice(0, None)
        self.table = _table(requests, self._measured, reading_s)

    def figures(self, gpus: int) -> dict[str, float | bool]:
        rows = {name: column[self._measured] for name, column in self.table.items()}
        token_s = rows["token_s"][rows["output"] > 1]
        total_s = float((rows["end_s"] - rows["arrival_s"]).mean())
        if not self._is_steady and not self._is_overloaded:
            rate = len(rows["end_s"]) / float(rows["end_s"].max() - rows["arrival_s"][0])
        else:
            rate = self._asked.users / total_s if self._asked.users else self._served_per_s
        has_rate = not self._asked.users and self._offered_per_s < np.inf
        return {
            "first_token_s": float(rows["first_token_s"].mean()),
            "token_s": float(token_s.mean()) if len(token_s) else 0.0,
            "first_token_p99_s": float(np.percentile(rows["first_token_s"], 99)),
            "token_p99_s": float(np.percentile(token_s, 99)) if len(token_s) else 0.0,
            "total_s": total_s,
            "tokens_per_s_per_gpu": rate * float(rows["output"].mean()) / gpus,
            "tokens_per_s_per_user": 1 / float(token_s.mean()) if len(token_s) else 0.0,
            "requests_per_s": rate,
            "keeps_up": not self._is_overloaded,
            **({"arrivals_per_s": self._offered_per_s} if has_rate else {}),
        }

    @cached_property
    def _served_per_s(self) -> float:
        """The requests served in a second, from the end of the warm-up until a worker has no more to start.

        Each request counts with the share of its service that lay in that time, so waves of requests leave no mark.
        """
        start_s, end_s = self.table["start_s"], self.table["end_s"]
        until_s = start_s[-self._workers :].min()
        from_s = (start_s[0] + until_s) / 2 if self._has_growing_queue else start_s[self._measured.start]
        if from_s >= until_s:
            from_s, until_s = start_s.min(), end_s.max()
        shares = (end_s.clip(from_s, until_s) - start_s.clip(from_s, until_s)) / (end_s - start_s)
        return float(shares.sum() / (until_s - from_s))

    @cached_property
    def _has_growing_queue(self) -> bool:
        """Whether many more requests were waiting when the last one arrived than when half had."""
        arrival_s, start_s = self.table["arrival_s"], self.table["start_s"]
        half = len(arrival_s) // 2
        growth = (start_s > arrival_s[-1]).sum() - (start_s[: half + 1] > arrival_s[half]).sum()
        return not self._asked.users and bool(growth > max(_LEAST_GROWTH, _LEAST_GROWTH_SHARE * half))

    @property
    def _offered_per_s(self) -> float:
        span_s = float(np.ptp(self.table["arrival_s"]))
        return (len(self.table["arrival_s"]) - 1) / span_s if span_s else np.inf

    @property
    def _is_overloaded(self) -> bool:
        return self._has_growing_queue and self._served_per_s < self._offered_per_s < np.inf

    def warnings(self) -> Iterator[str]:
        if self._is_overloaded:
            yield (
                f"The workers cannot hold this rate: {self._offered_per_s:,.4g} requests arrived in a second, and they "
                f"can serve about {self._served_per_s:,.4g}. The queue grows without end, so the time to the first "
                "token depends on how many requests are played."
            )
        elif not (self._is_steady or self._asked.is_trace):
            yield (
                f"{len(self.table['end_s']):,} requests are too few for a steady state, so the figures include the "
                "warm-up. Play more requests."
            )


def _table(requests: Sequence[Request], measured: slice, reading_s: float) -> dict[str, Any]:
    def column(name: str) -> Any:
        return np.array(list(map(attrgetter(name), requests)))

    table = {name: column(name) for name in ("prompt", "output", "arrival_s", "start_s", "end_s")}
    table |= {"gpu": np.array([each.group.gpus[0] for each in requests]), "measured": np.zeros(len(requests), bool)}
    table["measured"][measured] = True
    first_token_at_s, later = column("first_token_at_s"), np.where(table["output"] > 1, table["output"] - 1, np.nan)
    table["first_token_s"] = first_token_at_s - table["arrival_s"]
    table["token_s"] = (table["end_s"] - first_token_at_s) / later
    in_prefill, moving_s = column("in_prefill"), column("moving_s")
    for cause, to_first_s, to_last_s in zip(TOKEN_CAUSES, in_prefill.T, column("in_decode").T):
        table[f"first_token_{cause}_s"] = to_first_s + (reading_s if cause == "host" else 0)
        table[f"token_{cause}_s"] = to_last_s / later
    table["first_token_moving_cache_s"] = moving_s
    rest_s = table["first_token_s"] - in_prefill.sum(axis=1) - moving_s - reading_s
    table["first_token_queueing_s"] = rest_s.round(9).clip(0)
    return table
