"""A run that has ended, as the package passes it around. Users get it wrapped in a `Result`."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eidola_lite.errors import InputError
from eidola_lite.profiles import Workload
from eidola_lite.profiles.data import ProfileData
from eidola_lite.results import tables
from eidola_lite.results.columns import Columns
from eidola_lite.results.culprits import Culprit, find_culprits
from eidola_lite.results.gpu_time import GpuTime
from eidola_lite.results.record import TERMS, Record, StoredRecord
from eidola_lite.results.traffic import Traffic
from eidola_lite.results.unfolding import unfolded
from eidola_lite.sync.policy import Policy
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Ints

STEERED = "it was changed or stopped as it ran"
SAVED = "that needs the code of its programs, and a saved result holds none. Simulate the programs again"


@dataclass(frozen=True, eq=False, repr=False)
class FinishedRun:
    """A run's inputs and its record. What follows from the record is worked out once, when it is first asked for."""

    profile: ProfileData
    network: Network
    sync: Policy | str
    """The policy. A user's own policy comes back from a file as its spec alone."""
    seed: int
    expand: bool
    fold: bool
    tolerance: float
    warnings: list[str]
    record: Record
    source: ProfileData | str | None = None
    """Where `profile` only holds what was played: the work with its programs, or why it cannot be run again."""
    saved_machine_spec: str | None = None
    """What a file says of `machine_spec`. It is only shown, since that name may mean another machine by now."""
    workload: Workload | None = None
    """What the profile was built from. It stays in this process, and elsewhere the profile's spec stands for it."""
    stored_culprits: list[Culprit] | None = None
    """Those of a stored replay, which would have to be played again to find them."""

    @property
    def machine_spec(self) -> str | None:
        """The topology as it was typed, if it was."""
        source, options = self.network.origin or (None, {})
        if not isinstance(source, str | os.PathLike) or not all(isinstance(v, str | int) for v in options.values()):
            return self.saved_machine_spec
        keys = ",".join(f"{key}={value}" for key, value in options.items())
        return os.fspath(source) + (keys and f":{keys}")

    @property
    def work(self) -> ProfileData:
        """What to simulate in order to run it again with some change."""
        if isinstance(self.source, str):
            raise InputError(f"this run cannot be made again: {self.source}. result.profile holds what it played")
        return self.source or self.profile

    @property
    def title(self) -> str:
        return f"{self.profile.name} on {self.network.name} with {self.sync}"

    @property
    def makespan_s(self) -> float:
        return self.record.makespan / PS

    @property
    def metrics(self) -> dict[str, float | bool]:
        return dict(self.record.metrics)

    @cached_property
    def roofline_s(self) -> float:
        return tables.roofline_s(self.record, self.network, self.traffic)

    @property
    def breakdown_s(self) -> dict[str, float]:
        return self.breakdown_after(0)

    def breakdown_after(self, time: int) -> dict[str, float]:
        """The seconds of each term on the critical path, from the picosecond `time` on."""
        path = self.record.table("path")
        lengths = path["end"].clip(min=time) - path["start"].clip(min=time)
        return {term: int(lengths[path["term"] == term].sum()) / PS for term in TERMS}

    @cached_property
    def unfolded(self) -> Record:
        """The record with rows for every GPU, also for those that folding did not play."""
        return unfolded(self.record, self.network)

    def copies_of(self, played: Ints) -> Ints:
        """For each of some played GPUs, the number of GPUs that it stands for."""
        return np.bincount(self.record.played_as)[np.searchsorted(self.network.gpus, played)]

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.record, self.network)

    @cached_property
    def gpus(self) -> Columns:
        return tables.gpus(self.record, self.network, self.traffic)

    @cached_property
    def gpu_time(self) -> GpuTime:
        return getattr(self.record, "gpu_time", None) or GpuTime(self.record, self.network)  # its metrics needed one

    @cached_property
    def culprits(self) -> list[Culprit]:
        if self.stored_culprits is not None:
            return self.stored_culprits
        return find_culprits(self.record, self.network, self.profile)

    @cached_property
    def links(self) -> Columns:
        return tables.links(self.record, self.network, self.traffic)

    def total(self, column: str) -> Any:
        """The sum of a column of `gpus`. Counts and bytes are whole numbers, which may be beyond 64 bits."""
        total = sum(self.gpus[column].tolist())
        return total if column.endswith("_s") else round(total)

    @property
    def bytes_sent(self) -> int:
        """The data that was written to peers, by GPUs and by switches that reduce."""
        return round(math.fsum(self.traffic.by_node[2].tolist()))

    @property
    def totals(self) -> dict[str, Any]:
        """All the totals that the run has, by the names that they have in a `Result`."""
        totals = {
            "makespan_s": self.makespan_s,
            "roofline_s": self.roofline_s,
            "formula_s": self.record.formula_s,
            "recorded_s": self.profile.recorded_s,
            **{name: self.total(name) for name in ("wait_s", "poll_reads", "poll_bytes", "memory_bytes")},
            "bytes_sent": self.bytes_sent,
            **{name: self.total(name) for name in ("wakeups", "spurious_wakeups", "overflows")},
        }
        return {name: value for name, value in totals.items() if value is not None}

    @property
    def polling(self) -> dict[str, float | None]:
        """What the flag reads took. A bare machine's all go to memory, and it has no figures for the rest."""
        reads, device = self.total("poll_reads"), self.network.device
        if device is None:
            return {"l2_reads": 0, "memory_reads": reads, "issue_slots": None, "energy_j": None}
        level, slots = device["poll_from"], round(reads * device["poll_instructions"])
        return {
            "l2_reads": reads if level == "l2" else 0,
            "memory_reads": reads if level == "memory" else 0,
            "issue_slots": slots,
            "energy_j": reads * device[f"read_energy.{level}"] + slots * device["instruction_energy"],
        }

    def __getstate__(self) -> dict[str, Any]:
        """A live record holds the whole simulation, so only its tables go to another process."""
        culprits = self.culprits if self.record.replay else None
        return vars(replace(self, record=StoredRecord.of(self.record), workload=None, stored_culprits=culprits))
