"""Work that goes through a few periods, each of them many times, as the tokens of an answer do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from eidola_lite.profiles.data import VariedRoles, regrouped
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import MAIN, Stream, Streams


@dataclass(frozen=True, eq=False)
class PeriodicRoles(VariedRoles):
    """`base` has each period once, on the main stream alone. No flag is used in two periods, and no phase has an id."""

    last: str
    """The name of the phase that ends each period."""
    times: Sequence[int]
    """How often each period is played."""

    @property
    def plain(self) -> Sequence[Role]:
        return self.base.plain_roles

    @cached_property
    def phase_count(self) -> int:
        return sum(len(role.gpus) * self._length(role) for role in self.plain)

    def _length(self, role: Role) -> int:
        return sum(len(period) * times for period, times in zip(self._periods(role.streams[MAIN]), self.times))

    def _periods(self, stream: Stream) -> list[Stream]:
        ends = [at + 1 for at, phase in enumerate(stream) if phase.name == self.last]
        return [stream[first:end] for first, end in zip([0, *ends], ends)]

    def work_of(self, gpu: int) -> Streams:
        periods = zip(self._periods(self.base.gpus[gpu][MAIN]), self.times, strict=True)
        return {MAIN: tuple(phase for period, times in periods for phase in _repeated(period, times))}

    @cached_property
    def spelled_out(self) -> list[Role]:
        check_playable(sum(map(self._length, self.base.roles)), "Use a shorter output, or run it alone at a tolerance")
        return regrouped([self.base], self.gpus.__getitem__)


def _repeated(period: Stream, times: int) -> Iterator[Phase]:
    yield from period
    for turn in range(1, times):
        for phase in period:
            yield changed(phase, flag=f"{flag}.{turn}") if (flag := getattr(phase, "flag", None)) else phase
