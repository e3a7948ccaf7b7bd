"""The order in which a record's phases had to run."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from eidola_lite.profiles.data import ProfileData
from eidola_lite.results.columns import numbered, rows_by_value, starts_of_runs
from eidola_lite.results.record import Record
from eidola_lite.topology.network import Network
from eidola_lite.units import Ints


class Precedence:
    """Arrays have an entry for each phase. A GPU's rows lie together, and so do a stream's and an actor's."""

    def __init__(self, record: Record, network: Network, profile: ProfileData) -> None:
        self._profile = profile
        self.phases = phases = record.table("phases")
        self.place = np.searchsorted(network.gpus, phases["gpu"])
        is_new_stream = starts_of_runs(self.place, phases["stream"])
        kernel = np.where(phases["workgroup"] >= 0, phases["kernel"], -1)
        self.is_first = is_new_stream | starts_of_runs(kernel, phases["workgroup"])
        """Whether it is the first phase of a stream or of a workgroup."""
        self.stream, self.actor = np.cumsum(is_new_stream) - 1, np.cumsum(self.is_first) - 1
        self.first_of_stream = np.flatnonzero(is_new_stream)
        self.kernel_row = np.where(kernel >= 0, self.first_of_stream[self.stream] + kernel, -1)
        self.gap = phases["start"] - np.where(self.is_first, 0, np.roll(phases["end"], 1))
        """The time since its actor's last phase ended, or since the run began."""
        self._ops, self.op = numbered(phases["op"])

    def has_op(self, *ops: str) -> NDArray[np.bool_]:
        return np.array([op in ops for op in self._ops], bool)[self.op]

    @cached_property
    def afters(self) -> Ints:
        """The rows of the phases with an `after` in another stream, and below them the rows of what that names.

        Only the profile tells of one that had ended in time. A stream that was played as other phases is left out.
        """
        pairs, phases = list[tuple[int, int]](), self.phases
        lengths = np.bincount(self.stream, self.kernel_row < 0)
        for gpu, streams in rows_by_value(phases["gpu"][self.first_of_stream]).items():
            written, row_of, awaited = self._profile.role_of(gpu).streams, dict[str, int](), []
            for first, length in zip(self.first_of_stream[streams].tolist(), lengths[streams]):
                if len(stream := written.get(phases["stream"][first], ())) == length:
                    row_of |= {phase.id: row for row, phase in enumerate(stream, first) if phase.id}
                    awaited += [(row, name) for row, phase in enumerate(stream, first) for name in phase.after]
            pairs += {(row, row_of[name]) for row, name in awaited if name in row_of}
        later, earlier = np.array(pairs, np.int64).reshape(-1, 2).T
        is_kept = (self.stream[later] != self.stream[earlier]) & (phases["end"][earlier] <= phases["start"][later])
        return np.array([later[is_kept], earlier[is_kept]])

    @cached_property
    def releases(self) -> tuple[Ints, Ints, Ints, Ints]:
        """A phase that starts after a gap was released by those of its GPU that ended just then.

        This gives the rows of such phases and the numbers of their moments, and then the same for those that ended.
        """
        start, end = self.phases["start"], self.phases["end"]
        held = np.flatnonzero(self.gap > 0)
        times = np.unique(start[held])
        at = np.searchsorted(times, end)
        ended = np.flatnonzero((np.append(times, -1)[at] == end) & (end > start))
        of_held = self.place[held] * len(times) + np.searchsorted(times, start[held])
        of_ended = self.place[ended] * len(times) + at[ended]
        moments = np.intersect1d(of_held, of_ended)
        was_released, did_release = np.isin(of_held, moments), np.isin(of_ended, moments)
        return (
            *(held[was_released], np.searchsorted(moments, of_held[was_released])),
            *(ended[did_release], np.searchsorted(moments, of_ended[did_release])),
        )

    @cached_property
    def is_unreleased(self) -> NDArray[np.bool_]:
        """Whether no phase's end explains its start. It then began at a set time, or with its kernel."""
        is_unreleased = self.is_first | (self.gap > 0)
        is_unreleased[self.releases[0]] = False
        return is_unreleased

    @cached_property
    def starts_at_set_time(self) -> NDArray[np.bool_]:
        return self.is_unreleased & ~(self.is_first & (self.kernel_row >= 0))
