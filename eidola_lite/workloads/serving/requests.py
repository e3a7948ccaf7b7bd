"""Who asks for what, and when: a closed loop of users, Poisson arrivals, or a file of requests."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from eidola_lite import units
from eidola_lite.errors import InputError, located, quoted
from eidola_lite.files.disk import PathLike, exists, read_text
from eidola_lite.files.sheets import Sheet, column_key, find_header, read_sheet
from eidola_lite.profiles.context import BuildContext
from eidola_lite.units import Floats, Ints
from eidola_lite.workloads.base import Keys, at_least_one, count_of

MOST_REQUESTS = 200_000
_USUAL_USERS, _USUAL_PROMPT, _USUAL_OUTPUT = 32, 1024, 128
_ROUNDS, _LEAST_MEASURED, _MOST_MEASURED = 8, 200, 2048
"""By default a closed loop measures 8 requests for each user, within these bounds."""
LEAST_ROUND = 0.25
"""Figures are steady only if so many requests were measured for each one that is served at once."""
LEAST_ARRIVALS, _MOST_USUAL_ARRIVALS = 4000, 40_000
"""Between these lies the number of Poisson arrivals that are played by default."""

_TIMES = ("arrival_s", "TIMESTAMP", "arrived_at", "arrival", "arrival_time", "time_s")
_PROMPTS = ("prompt", "ContextTokens", "num_prefill_tokens", "prompt_tokens", "input_tokens")
_OUTPUTS = ("output", "GeneratedTokens", "num_decode_tokens", "output_tokens")
"""Each column's title in our own table of requests, in Azure's traces, and in Vidur's; and then other usual ones."""


@dataclass(frozen=True, eq=False)
class RequestList:
    """The lengths of requests in the order of their arrival, and either their times or the users who ask them."""

    prompts: Ints
    outputs: Ints
    arrivals_s: Floats | None = None
    users: int | None = None
    is_trace: bool = False
    """Whether the times are a file's. A trace has no steady state, so all its requests are measured."""
    may_stop_early: bool = False
    """Whether only as many need be played as make the figures steady."""

    def __len__(self) -> int:
        return len(self.prompts)

    @property
    def starts_under_way(self) -> bool:
        """Whether a closed loop is long enough for a steady state. Users who all began at once would stay in step."""
        return len(self) >= (2 + LEAST_ROUND) * (self.users or math.inf)

    def under_way(self, user: int) -> tuple[int, int]:
        """Return the tokens in a user's cache at the start, and those still to come. Users are evenly far along."""
        prompt, output = self.mean_lengths
        left = 1 + math.ceil((output - 1) * user / (self.users or 1))
        return prompt + output - left, left

    @cached_property
    def mean_lengths(self) -> tuple[int, int]:
        return int(self.prompts.mean()), int(self.outputs.mean())

    @property
    def rate(self) -> float:
        """The mean arrivals in a second. A closed loop has none."""
        if self.arrivals_s is None:
            return 0.0
        return len(self) / float(self.arrivals_s[-1]) if self.arrivals_s[-1] else math.inf


class Clients:
    """The keys of `llm_serving` that describe its load, checked."""

    def __init__(self, keys: Keys) -> None:
        given = keys.get("requests")
        is_file = isinstance(given, os.PathLike) or (
            isinstance(given, str) and (exists(given) or ".csv" in given.lower())
        )
        self._file = read_requests(given) if is_file and given else None
        self._count = len(self._file) if self._file else count_of(keys, "requests")
        self.users = count_of(keys, "concurrency")
        rate = keys["rate"].removesuffix("/s") if isinstance(keys.get("rate"), str) else keys.get("rate")
        self.rate = None if rate is None else units.positive(rate, "rate")
        if self.users and self.rate:
            raise InputError("give concurrency or rate, not both: users either wait for their answers or do not")
        if self._file and not (self._file.is_trace or self.users or self.rate):
            raise InputError(f"{given}: it has no times. Add the column arrival_s, or give concurrency or rate")
        if not (self.users or self.rate or self._file):
            self.users = _USUAL_USERS
        if self._file and (unused := [key for key in ("prompt", "output", "spread") if keys.get(key)]):
            raise InputError(f"{unused[0]} has no effect, since the file of requests has the lengths. Leave it out")
        self._means = count_of(keys, "prompt") or _USUAL_PROMPT, count_of(keys, "output") or _USUAL_OUTPUT
        self._spread = units.number(keys.get("spread") or 0, "spread")
        if self._spread > 1:
            raise InputError(f"spread is a share from 0 to 1, not {self._spread:g}")
        if (count := self._total) > MOST_REQUESTS:
            raise InputError(
                f"this is {count:,} requests to play, and the limit is {MOST_REQUESTS:,}. Use fewer requests or users"
            )

    @property
    def _total(self) -> int:
        if self._count or not self.users:
            return self._count or _MOST_USUAL_ARRIVALS
        measured = max(min(_ROUNDS * self.users, _MOST_MEASURED), _LEAST_MEASURED, math.ceil(LEAST_ROUND * self.users))
        return measured + 2 * self.users  # with one round to warm up, and one to keep the load up until the end

    def drawn(self, where: BuildContext) -> RequestList:
        """Return the requests of the run with this seed."""
        count = self._total
        if self._file and not (self.users or self.rate):
            return self._file
        if self._file:
            prompts, outputs = self._file.prompts, self._file.outputs
        else:
            prompts, outputs = (self._lengths(where, *each) for each in zip(("prompts", "outputs"), self._means))
        if not self.rate:
            return RequestList(prompts, outputs, users=self.users, may_stop_early=not self._count)
        # Each block of arrivals takes exactly its expected time, so that chance does not change the load.
        blocks = where.random("arrivals").exponential(size=count).reshape(-1, self._count or LEAST_ARRIVALS)
        gaps_s = (blocks / blocks.mean(axis=1, keepdims=True)).ravel() / self.rate
        return RequestList(prompts, outputs, gaps_s.cumsum() - gaps_s[0], may_stop_early=not self._count)

    def _lengths(self, where: BuildContext, purpose: str, mean: int) -> Ints:
        if not self._spread:
            return np.full(self._total, mean)
        factors = where.random(purpose).uniform(1 - self._spread, 1 + self._spread, self._total)
        return np.rint(mean * factors).astype(np.int64).clip(min=1)


def read_requests(path: PathLike) -> RequestList:
    """Read a CSV with a row for each request. Times count from the earliest, and may be left out."""

    def is_header(columns: list[str]) -> bool:
        return all(any(column_key(title) in columns for title in titles) for titles in (_PROMPTS, _OUTPUTS))

    with located(path):
        content = read_text(path)
        if find_header(content, is_header) is None:
            layouts = "; or ".join(", ".join(titles) for titles in zip(_TIMES[:3], _PROMPTS, _OUTPUTS))
            raise InputError(f"no header row names the columns of requests, which are {layouts}")
        sheet = read_sheet(content, is_header)
        if not sheet.rows:
            raise InputError("the file has no request under its header")
        time, prompt, output = (
            next((title for title in titles if column_key(title) in sheet.columns), "")
            for titles in (_TIMES, _PROMPTS, _OUTPUTS)
        )
        rows = []
        for line, cells in sheet.rows:
            with located(f"line {line}"):
                arrival_s = _seconds(sheet, cells[column_key(time)], time) if time else 0.0
                rows.append((arrival_s, _tokens(sheet, cells, prompt), _tokens(sheet, cells, output)))
    arrivals_s, prompts, outputs = map(np.array, zip(*sorted(rows, key=lambda row: row[0])))
    return RequestList(prompts, outputs, arrivals_s - arrivals_s[0], is_trace=bool(time))


def _tokens(sheet: Sheet, cells: dict[str, str], title: str) -> int:
    """Traces have requests with no tokens. Even those take one iteration, which reads a token and makes one."""
    return at_least_one(float(sheet.number(cells[column_key(title)], title, whole=True)) or 1, title)


def _seconds(sheet: Sheet, cell: str, title: str) -> float:
    if ":" not in cell:
        return units.number(float(sheet.number(cell, title)), title)
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        raise InputError(
            f"{title} must be seconds or a time such as 2023-11-16 18:17:03.98, not {quoted(cell)}"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
