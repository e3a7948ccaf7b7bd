"""A finished run, turned into the record from which every table, picture and sentence is made.

The record is a few tables of numpy columns. Each is worked out when it is first asked for, by the method of its name.
"""

from __future__ import annotations

import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from eidola_lite.collectives.matching import Matching
from eidola_lite.collectives.plan import Plan
from eidola_lite.collectives.timetable import Timetable
from eidola_lite.engine.explain.critical_path import critical_path
from eidola_lite.engine.explain.walk import Piece
from eidola_lite.engine.pairs import places_of
from eidola_lite.engine.phases.handler import Facts, Waited
from eidola_lite.engine.phases.wait import WaitAnyHandler, flag_seen_by
from eidola_lite.engine.run import Run
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.engine.transfers import Transfer
from eidola_lite.profiles import Kernel, WaitAny
from eidola_lite.profiles.metrics import AsReported, Metrics, RunView
from eidola_lite.profiles.phases.changing import takes_effect
from eidola_lite.results.columns import Columns
from eidola_lite.results.gpu_time import GpuTime
from eidola_lite.results.record import SCHEMA, Alike, Record, no_rows, typed
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints


class Recorder(ABC):
    """What a run's record and a replay's share. `results.record.Record` describes each member."""

    def __init__(self, network: Network, makespan: int, metrics: Metrics | None, reported: Mapping[str, Any]) -> None:
        self._network, self.makespan, self._metrics, self._reported = network, makespan, metrics, reported
        self._tables: dict[str, Columns] = {}

    def table(self, name: str) -> Columns:
        if name not in self._tables:
            make = getattr(self, f"_{name}", partial(no_rows, name))
            self._tables[name] = typed(name, make())
        return self._tables[name]

    @abstractmethod
    def _plans_by_stream(self) -> Iterable[list[Plan]]: ...

    @cached_property
    def _slowest_stream(self) -> list[Plan]:
        return max(self._plans_by_stream(), key=lambda plans: sum(plan.formula_s for plan in plans), default=[])

    @cached_property
    def formula_s(self) -> float | None:
        return sum(plan.formula_s for plan in self._slowest_stream) if self._slowest_stream else None

    @cached_property
    def formula_terms(self) -> dict[str, float]:
        if not (plans := self._slowest_stream):
            return {}
        return {
            "launch": sum(plan.launch for plan in plans) / PS,
            "latency": sum(plan.formula_s - plan.busiest_link_s for plan in plans),
            "bandwidth": sum(plan.busiest_link_s for plan in plans),
        }

    @cached_property
    def gpu_time(self) -> GpuTime:
        return GpuTime(weakref.proxy(self), self._network)  # a cycle would keep a large run in memory

    @cached_property
    def metrics(self) -> dict[str, float | bool]:
        if self._metrics is None or isinstance(self._metrics, AsReported):  # neither needs the table of phases
            return dict(self._reported)
        record, phases = cast(Record, self), self.table("phases")
        copies = np.bincount(record.played_as)[places_of(phases["gpu"], self._network)]
        return self._metrics(RunView(self.makespan / PS, phases | self.gpu_time.by_phase, copies, self._reported))


class Recording(Recorder):
    """The record of a run of the engine."""

    replay = None

    def __init__(self, run: Run, matching: Matching, metrics: Metrics | None) -> None:
        """`matching` holds the profile's collectives, even if they were played as plain writes."""
        super().__init__(run.network, run.makespan, metrics, run.host.metrics)
        self.run, self._matching = run, matching
        self._started = list(run.collective_handler.started.values())

    @property
    def played_as(self) -> Ints:
        return self.run.played_as

    @cached_property
    def alike(self) -> Alike | None:
        return self.run.alike()

    @cached_property
    def _all_routes(self) -> tuple[Ints, Floats | None]:
        return self.run.paths.all_routes()

    @property
    def routes(self) -> Ints:
        return self._all_routes[0]

    @property
    def route_shares(self) -> Floats | None:
        return self._all_routes[1]

    @property
    def plans(self) -> list[Plan]:
        """For each row of `collectives`."""
        return [started.run.plan for started in self._started]

    @cached_property
    def timetables(self) -> list[Timetable]:
        return [started.run.timetable for started in self._started]

    @cached_property
    def formula_s(self) -> float | None:
        return super().formula_s or 0.0 if self.run.matching.by_stream else None

    def _plans_by_stream(self) -> Iterable[list[Plan]]:
        return ([each.plan for each in stream if each.plan] for stream in self._matching.by_stream.values())

    @cached_property
    def _first_rows(self) -> dict[Actor, int]:
        """This maps each actor to the row of its first phase in the table of phases."""
        actors = self.run.actors()
        return dict(zip(actors, np.cumsum([0, *(len(actor.phases) for actor in actors)]).tolist()))

    def _path(self) -> dict[str, Any]:
        return by_field(Piece._fields, critical_path(self.run, self._matching))

    def _phases(self) -> dict[str, Any]:
        actors = list(self._first_rows)
        lengths = [len(actor.phases) for actor in actors]
        table = {
            "gpu": np.repeat([actor.gpu.number for actor in actors], lengths),
            "stream": np.repeat(np.array([actor.stream for actor in actors], object), lengths),
            "kernel": np.repeat([actor.kernel.position if actor.kernel else -1 for actor in actors], lengths),
            "workgroup": np.repeat([actor.workgroup for actor in actors], lengths),
            "start": np.fromiter(chain.from_iterable(actor.starts for actor in actors), np.int64),
            "end": np.fromiter(chain.from_iterable(actor.ends for actor in actors), np.int64),
            **self._facts(actors),
            **self._waits(sum(lengths)),
        }
        self._name_flags_seen(table["flag"])
        positions = np.arange(sum(lengths)) - np.repeat(list(self._first_rows.values()), lengths)
        table["kernel"] = np.where(table["op"] == Kernel.op, positions, table["kernel"])
        return table

    def _name_flags_seen(self, flags: NDArray[Any]) -> None:
        """The row of a `WaitAny` names the flag that ended it."""
        for played in cast(WaitAnyHandler, self.run.handlers[WaitAny]).ended:
            flags[self._first_rows[played.actor] + played.position] = flag_seen_by(played)

    def _facts(self, actors: list[Actor]) -> Columns:
        """Give the columns that the profile decides. Actors often share phases, so each is asked about only once."""
        numbers: dict[tuple[int, int], int] = {}
        rows: list[Facts] = []
        of_sequence: dict[tuple[int, int], list[int]] = {}
        for actor in actors:
            card = id(actor.gpu.accelerator)
            if (id(actor.phases), card) not in of_sequence:
                for phase in actor.phases:
                    if numbers.setdefault((id(phase), card), len(rows)) == len(rows):
                        rows.append(self.run.handlers[type(phase)].facts(phase, actor.gpu))
                of_sequence[id(actor.phases), card] = [numbers[id(phase), card] for phase in actor.phases]
        order = np.concatenate([of_sequence[id(actor.phases), id(actor.gpu.accelerator)] for actor in actors])
        distinct = by_field(Facts._fields, rows)
        return {name: values[order] for name, values in typed("phases", distinct).items()}

    def _waits(self, length: int) -> Columns:
        rows, waits = [], []
        for actor, first_row in self._first_rows.items():
            for position in actor.details:
                handler = self.run.handlers[type(actor.phases[position])]
                if handler.waits_for_peers:
                    rows.append(first_row + position)
                    waits.append(handler.waited(PlayedPhase(actor, position)))
        table = {}
        for name, values in by_field(Waited._fields, waits).items():
            is_huge = max(values, default=0) >= 2**63  # more reads than 64 bits hold
            table[name] = np.full(length, Waited._field_defaults.get(name, 0), float if is_huge else np.int64)
            table[name][rows] = values
        return table

    def _posted(self) -> dict[str, Any]:
        actors = [actor for actor in self._first_rows if actor.outbox.sent]
        counts = [len(actor.outbox.sent) for actor in actors]
        transfers = [transfer for actor in actors for transfer in actor.outbox.sent]
        numbers = {path: number for number, path in enumerate(dict.fromkeys(each.path for each in transfers))}
        path_of = np.array([numbers[each.path] for each in transfers], np.int64)

        def by_actor(values: list[Any], kind: type = int) -> Any:
            return np.repeat(np.array(values, kind), counts)

        def by_path(values: list[Any], kind: type = int) -> Any:
            return np.array(values, kind)[path_of]

        left, landed = np.array([each.left for each in transfers]), np.array([each.landed for each in transfers])
        late, place_of = np.array([each.late for each in transfers]), self.run.network.place_of
        return {
            "src": by_path([place_of[path.src] for path in numbers]),
            "dst": by_path([place_of[path.dst] for path in numbers]),
            "route": by_path([path.route for path in numbers]),
            "efficiency": by_path([path.channel.efficiency for path in numbers], float),
            "max_rate": by_path([path.channel.max_rate or math.inf for path in numbers], float),
            "step_latency": (landed - left - late - by_path([path.latency for path in numbers])) / PS,
            "stream": by_actor([actor.stream for actor in actors], object),
            "kernel": by_actor([actor.kernel.position if actor.kernel else -1 for actor in actors]),
            "workgroup": by_actor([actor.workgroup for actor in actors]),
            "phase": by_actor([self._first_rows[actor] for actor in actors]) + [t.position for t in transfers],
            "bytes": [each.size for each in transfers],
            "flag": [each.flag for each in transfers],
            **by_field(("value", "sets"), [_effect(each) if each.flag else (1, False) for each in transfers]),
            "multicast": [each.multicast is not None for each in transfers],
            "issued": [each.issued for each in transfers],
            "started": [each.started for each in transfers],
            "left": left,
            "landed": landed,
        }

    def _requests(self) -> dict[str, Any]:
        return self.run.host.requests or _by_column("requests", [])

    def _ports(self) -> dict[str, Any]:
        return _by_column("ports", self.run.link_log.ports)

    def _detours(self) -> dict[str, Any]:
        return _by_column("detours", self.run.link_log.detours)

    def _collectives(self) -> dict[str, Any]:
        runs = [started.run for started in self._started]
        plans = self.plans
        return {
            "kind": [plan.kind for plan in plans],
            "bytes": [plan.size for plan in plans],
            "ranks": [len(run.starts) for run in runs],
            "first_gpu": [started.gpus[0] for started in self._started],
            "algorithm": [plan.layout.algorithm for plan in plans],
            "protocol": [plan.protocol for plan in plans],
            "chunks": [plan.chunks for plan in plans],
            "first_start": [min(run.starts) - run.plan.launch for run in runs],
            "last_start": [run.last_start - run.plan.launch for run in runs],
            "end": [max(run.finishes) + run.plan.copy + run.plan.drain for run in runs],
            "formula_s": [plan.formula_s for plan in plans],
        }


def _by_column(table: str, rows: Sequence[float]) -> dict[str, Any]:
    return dict(zip(SCHEMA[table], np.array(rows, float).reshape(-1, len(SCHEMA[table])).T))


def _effect(write: Transfer) -> tuple[int, bool]:
    """Give what a write added to its flag, or what it set it to, and which of the two. A failed swap adds nothing."""
    change = write.change
    if change.set is None:
        return change.add or 0, False
    old = write.path.flags[str(write.flag)].value_before(write)
    return (change.set, True) if takes_effect(change, old) else (0, False)


def by_field(names: tuple[str, ...], rows: list[Any]) -> dict[str, Any]:
    return dict(zip(names, zip(*rows) if rows else [()] * len(names), strict=True))
