"""The one record of a run, from which every table, plot and explanation is made. Times are picoseconds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

import numpy as np

from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.profiles.metrics import FIRST_TOKEN_CAUSES, TOKEN_CAUSES
from eidola_lite.results.columns import Columns, rows_by_value
from eidola_lite.units import Floats, Ints

TERMS = ("launch", "compute", "memory", "latency", "bandwidth", "contention", "sync", "idle")

# Each table's columns and their types. -1 stands for none, and GPUs and switches in `src` and `dst` are
# places in the topology's list of nodes.
SCHEMA: dict[str, dict[str, type]] = {
    "phases": {
        **{"gpu": int, "stream": object, "kernel": int, "workgroup": int, "op": object, "name": object},
        **{"start": int, "end": int, "flag": object, "flops": float, "bytes": float, "fixed": int},
        **{"flops_time": float, "wait": int, "waited_for": int, "held_up": int},
        **dict.fromkeys(["poll_reads", "wakeups", "spurious_wakeups", "overflows"], int),
        # The part of `held_up` before the peer had sent or joined.
        **{"peer_late": int},
        # For a wait, the route of the write that ended it. For a collective, its row in `collectives`.
        **{"route": int, "collective": int},
    },
    "posted": {
        **{"src": int, "dst": int, "stream": object, "kernel": int, "workgroup": int, "bytes": float},
        **{"flag": object, "issued": int, "started": int, "left": int, "landed": int, "route": int},
        **{"efficiency": float, "max_rate": float, "step_latency": float},
        # The row in `phases` of the phase that caused it.
        **{"phase": int, "multicast": bool},
        # What it added to its flag; or, if it `sets` the flag, the new value.
        **{"value": int, "sets": bool},
    },
    "collectives": {
        **{"kind": object, "bytes": float, "ranks": int, "first_gpu": int, "algorithm": object},
        **{"protocol": object, "chunks": int, "first_start": int, "last_start": int, "end": int, "formula_s": float},
    },
    "path": {
        **{"start": int, "end": int, "term": object, "gpu": int, "stream": object, "workgroup": int},
        "what": object,
    },
    # With packets, short spells of each link: the data that it sent from `start` until `end`, the most bytes that
    # waited, those that were left waiting until its next spell, and the time for which it had had no credit.
    "ports": {"link": int, "start": int, "end": int, "bytes": float, "deepest": float, "left": float, "no_credit": int},
    # What cut links changed: data, and data with headers, to add to a link's or, if negative, to take away from it.
    "detours": {"link": int, "start": int, "end": int, "bytes": float, "wire": float},
    # What `llm_serving` served, in seconds. Its `first_token_s` and `token_s` are each split among their causes.
    "requests": {
        **{"prompt": int, "output": int, "gpu": int, "measured": bool},
        **dict.fromkeys(["arrival_s", "start_s", "end_s", "first_token_s", "token_s"], float),
        **{f"first_token_{cause}_s": float for cause in FIRST_TOKEN_CAUSES},
        **{f"token_{cause}_s": float for cause in TOKEN_CAUSES},
    },
}


class GroupCopies(NamedTuple):
    """The groups that one played group stands for. Each has a row, and the played one's is the first."""

    gpus: Ints
    links: Ints
    """The links that a collective of each group uses."""


@dataclass(frozen=True, eq=False)
class Alike:
    """What the rows of a folded run stand for. The first of each class was played."""

    link_class: Ints
    pair_src: Ints
    pair_dst: Ints
    pair_class: Ints
    """A pair is a sender and a receiver. These three arrays have an entry for each of the record's `routes`."""
    groups: list[GroupCopies]
    group_of_run: Ints
    """For each row of `collectives`, its entry in `groups`."""
    own_totals: Floats | None = None
    """In a replay, GPUs only fare much as those do that stand for them. This has a column for each GPU's place, with
    its own finish, its time in compute phases, and the sum of its waits."""


class Savings(NamedTuple):
    """The picoseconds that are taken off each row of the record's tables."""

    phases: Floats
    late_starts: Floats
    """By so much earlier a phase may start, if it starts at a set time."""
    writes: Floats
    collectives: Floats


class Replay(Protocol):
    """A replay knows the times of all GPUs, though its record has rows for only a sample."""

    def in_full(self, only_from: int | Ints | None) -> Record:
        """A record with rows of their own for all GPUs, or for those at one or more places."""

    def earlier_end(self, savings: Savings) -> float:
        """The picoseconds by which these savings shorten the run."""


class Record(Protocol):
    """What is kept of a run. The engine builds each table only when it is asked for."""

    @property
    def makespan(self) -> int: ...

    def table(self, name: str) -> Columns:
        """One of SCHEMA's tables. `posted` holds the writes of write phases, and `path` the critical path."""

    @property
    def played_as(self) -> Ints:
        """For each GPU of the topology, by place, the place of the GPU that was played for it.

        Of GPUs that are alike, only that one has rows in the tables.
        """

    @property
    def alike(self) -> Alike | None:
        """None unless the run was folded. `unfolding.unfolded` gives a record with rows for every GPU."""

    @property
    def replay(self) -> Callable[[], Replay] | None:
        """None unless the run was replayed. A stored record has to replay it anew."""

    @property
    def routes(self) -> Ints:
        """The links of each route that `posted` names."""

    @property
    def route_shares(self) -> Floats | None:
        """The part of a write's bytes that each of those links carries. None where each carries all."""

    @property
    def timetables(self) -> Sequence[Timetable]:
        """For each row of `collectives`: its writes, as the schedule from which they follow."""

    @property
    def formula_s(self) -> float | None: ...

    @property
    def formula_terms(self) -> dict[str, float]:
        """The textbook's launch, latency and bandwidth seconds of the collectives of the stream that has most."""

    @property
    def metrics(self) -> dict[str, float | bool]: ...


@dataclass(frozen=True)
class StoredRecord:
    """A record with all its tables built, as it goes into a file or to another process."""

    makespan: int
    tables: dict[str, Columns]
    played_as: Ints
    alike: Alike | None
    routes: Ints
    route_shares: Floats | None
    timetables: Sequence[Timetable]
    formula_s: float | None
    formula_terms: dict[str, float]
    metrics: dict[str, float | bool]
    replay: Callable[[], Replay] | None = None

    @classmethod
    def of(cls, record: Record) -> StoredRecord:
        others = {field.name: getattr(record, field.name) for field in fields(cls) if field.name != "tables"}
        others |= {"replay": None, "timetables": list(record.timetables)}
        return cls(tables={name: record.table(name) for name in SCHEMA}, **others)

    def table(self, name: str) -> Columns:
        return self.tables[name]


def runs_by_timing(record: Record) -> dict[Timing, Ints]:
    """The rows of `collectives` that have each timing. In a folded run those of one group have the same."""
    if record.alike:
        by_group = rows_by_value(record.alike.group_of_run).values() if len(record.timetables) else ()
        return {record.timetables[rows[0]].timing: rows for rows in by_group}
    runs: dict[Timing, list[int]] = {}
    for row, timetable in enumerate(record.timetables):
        runs.setdefault(timetable.timing, []).append(row)
    return {timing: np.array(rows) for timing, rows in runs.items()}


def no_rows(table: str) -> Columns:
    return {name: np.zeros(0, kind) for name, kind in SCHEMA[table].items()}


def typed(table: str, given: Mapping[str, Any]) -> Columns:
    """Columns as arrays of the schema's types, in its order. A count too large for 64 bits stays a float."""
    columns = {}
    for name, kind in SCHEMA[table].items():
        if name in given:
            is_huge = name == "poll_reads" and given[name].dtype == float
            columns[name] = given[name] if is_huge else np.asarray(given[name], kind)
    return columns
