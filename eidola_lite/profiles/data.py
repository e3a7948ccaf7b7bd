"""The plain inside of a profile, which is what the rest of the package passes around."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from eidola_lite.errors import InputError
from eidola_lite.profiles.metrics import Metrics
from eidola_lite.profiles.phases.base import Phase
from eidola_lite.profiles.phases.program import Program
from eidola_lite.profiles.phases.remote import Atomic
from eidola_lite.profiles.phases.transfer import Write
from eidola_lite.profiles.phases.wait import Wait, WaitAny
from eidola_lite.profiles.roles import Role, StreamsByGpu, alike, checked_roles
from eidola_lite.profiles.streams import Streams, rewrite_alike
from eidola_lite.topology import Topology


@dataclass(frozen=True, eq=False, repr=False)
class ProfileData:
    """The phases of every GPU, kept once for each role, and what is known about them. `Profile` describes the rest."""

    roles: Sequence[Role]
    """In the order of their lowest GPUs."""
    name: str = "profile"
    recorded_s: float | None = None
    report: Sequence[str] = ()
    warnings: Sequence[str] = ()
    metrics: Metrics | None = None
    spec: str | None = None
    """The spec of the named workload that it was built from, unless its work has been changed since."""
    clock: Topology | None = None
    """The machine in whose cycles its times are saved, if it was made from a run."""

    def __post_init__(self) -> None:
        self.__dict__.update(report=tuple(dict.fromkeys(self.report)), warnings=tuple(dict.fromkeys(self.warnings)))
        if not isinstance(self.roles, VariedRoles):
            if not self.roles:
                raise InputError("the profile is empty: no GPU has a phase")
            self.__dict__["roles"] = sorted(self.roles, key=lambda role: min(role.gpus))

    @property
    def plain_roles(self) -> Sequence[Role]:
        """The roles before noise told their GPUs apart, and with each period once. They have every kind of phase."""
        return self.roles.plain if isinstance(self.roles, VariedRoles) else self.roles

    @cached_property
    def _positions(self) -> dict[int, tuple[Role, int]]:
        """Each GPU's role, and its position among the role's GPUs."""
        found = {gpu: (role, position) for role in self.roles for position, gpu in enumerate(role.gpus)}
        return {gpu: found[gpu] for gpu in sorted(found)}

    def role_of(self, gpu: int) -> Role:
        return self._positions[gpu][0]

    @cached_property
    def gpus(self) -> Mapping[int, Streams]:
        """Each GPU's streams, in the order of the GPUs."""
        if isinstance(self.roles, VariedRoles):
            return self.roles.gpus
        positions = self._positions
        streams = StreamsByGpu(positions, partial(_streams_at, positions))
        return streams if any(role.relations for role in self.roles) else dict(streams)

    @cached_property
    def phase_count(self) -> int:
        if isinstance(self.roles, VariedRoles):
            return self.roles.phase_count
        return sum(role.phases_each * len(role.gpus) for role in self.roles)

    @cached_property
    def has_programs(self) -> bool:
        return any(Program in map(type, role.phases) for role in self.plain_roles)

    @cached_property
    def flags_only_rise(self) -> bool:
        """Whether all its flags are known to be counters, which writes raise and waits await one at a time."""
        return not any(map(does_more_than_count, (phase for role in self.plain_roles for phase in role.phases)))

    @cached_property
    def eidolons(self) -> tuple[int, ...]:
        """The GPUs that do nothing but write at set times."""
        return tuple(sorted(gpu for role in self.plain_roles if _only_writes_on_time(role) for gpu in role.gpus))

    def with_roles(self, roles: Sequence[Role]) -> ProfileData:
        """The same profile with other work."""
        return replace(self, roles=roles, spec=None)

    def with_work(self, gpus: Mapping[int, Any]) -> ProfileData:
        """The same profile with other work, given as `Profile` takes it."""
        return self.with_roles(checked_roles(gpus))

    def rewritten(self, change: Callable[[Phase], Phase], gpus: Iterable[int] | None = None) -> ProfileData:
        """Apply `change` to every phase of some GPUs, by default all. It must leave a phase's peers alone."""
        is_chosen = dict.fromkeys(self.gpus if gpus is None else gpus, True)

        def work_of(gpu: int) -> Streams:
            return rewrite_alike(self.gpus[gpu], change) if gpu in is_chosen else self.gpus[gpu]

        return self.with_roles(regrouped([self], work_of, is_chosen))

    def scaled(self, change: Callable[[Phase], Phase]) -> ProfileData:
        """Apply a change that only scales phases. That may come before noise as well as after, and is cheaper there."""
        if isinstance(self.roles, VariedRoles):
            return self.with_roles(replace(self.roles, base=self.roles.base.scaled(change)))
        return self.rewritten(change)


@dataclass(frozen=True, eq=False)
class VariedRoles(Sequence[Role]):
    """The roles of work that follows from `base` by a rule. They may be large, and are made only if needed."""

    base: ProfileData

    @property
    def plain(self) -> Sequence[Role]:
        return self.base.roles

    @cached_property
    def phase_count(self) -> int:
        return self.base.phase_count

    @abstractmethod
    def work_of(self, gpu: int) -> Streams: ...

    @cached_property
    @abstractmethod
    def spelled_out(self) -> list[Role]: ...

    @cached_property
    def gpus(self) -> Mapping[int, Streams]:
        return StreamsByGpu(self.base.gpus, self.work_of)

    def __getitem__(self, index: Any) -> Any:
        return self.spelled_out[index]

    def __len__(self) -> int:
        return len(self.spelled_out)


def _streams_at(positions: Mapping[int, tuple[Role, int]], gpu: int) -> Streams:
    role, position = positions[gpu]
    return role.streams_at(position)


def does_more_than_count(phase: Phase) -> bool:
    """Say whether a phase may treat a flag as anything but a counter that rises until a wait is over."""
    if type(phase) is Wait:
        return not phase.count
    if type(phase) is Write or type(phase) is Atomic:
        return phase.add is None or phase.add < 1
    return type(phase) in (WaitAny, Program)


def _only_writes_on_time(role: Role) -> bool:
    return all(type(phase) is Write and phase.at is not None for each in role.streams.values() for phase in each)


def regrouped(
    sources: Sequence[ProfileData], work_of: Callable[[int], Any], kind_of: Mapping[int, object] | None = None
) -> list[Role]:
    """Find the roles of work that is made from that of some profiles.

    GPUs stay together if they share a role in every source, and `kind_of` does not tell them apart. They keep their
    title, unless the sources disagree on it.
    """
    positions = [source._positions for source in dict.fromkeys(sources)]
    together: dict[tuple[object, ...], list[int]] = {}
    for gpu in sorted({gpu for each in positions for gpu in each}):
        roles = [each[gpu][0] if gpu in each else None for each in positions]
        together.setdefault((kind_of.get(gpu) if kind_of else None, *roles), []).append(gpu)
    found = []
    for gpus in together.values():
        present = [(each[gpus[0]][0], each) for each in positions if gpus[0] in each]
        relations = []
        if len(gpus) > 1 and any(role.relations for role, _ in present):
            for role, each in present:
                own = [each[gpu][1] for gpu in gpus]
                relations += [[relation[position] for position in own] for relation in role.all_relations()]
        titles = {role.title for role, _ in present} - {""}
        title = titles.pop() if len(titles) == 1 else ""
        found += [replace(role, title=title) for role in alike(gpus, work_of, relations)]
    return found
