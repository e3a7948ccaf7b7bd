"""The public faces of work: a `Workload` fits itself to a machine, and a `Profile` is the same on every one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast, overload

from eidola_lite import units
from eidola_lite.errors import InputError, counted, quoted
from eidola_lite.files.disk import PathLike
from eidola_lite.files.outputs import check_output
from eidola_lite.profiles.combine import in_sequence, repeated
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.eidolon_csv import is_csv_name, write_eidolons
from eidola_lite.profiles.files import write_profile
from eidola_lite.profiles.jobs import as_jobs
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.noise import Noise
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.profiles.phases.program import Work
from eidola_lite.profiles.roles import checked_roles
from eidola_lite.profiles.streams import Streams
from eidola_lite.topology import Topology
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import GPUs, gpu_list

_Join = Callable[[Sequence[ProfileData]], ProfileData]


class Workload(ABC):
    """Anything that can be simulated. A Profile is the simplest: it is the same on every machine.

    `el.workloads` and `el.load_profile` make them, and the methods combine them.

    Example:
        >>> el.workloads.all_reduce("1MB").repeat(3).with_noise(skew="5us")
        <Workload all_reduce>
    """

    name: str

    _iteration: tuple[Workload, int] | None = None
    """What was repeated and how often, so that a sweep can leave the warm-up out."""

    def build(self, topology: Topology, seed: int = 0) -> Profile:
        """Work out the phases of every GPU.

        Args:
            topology: The machine to fit.
            seed: It settles all noise.

        Returns:
            The profile that `simulate` would play.

        Example:
            >>> el.workloads.all_reduce("1MB").build(el.load_topology("switch:gpus=4"))
            <Profile all_reduce: 4 GPUs, 4 phases>
        """
        return Profile(self._build(BuildContext(topology, topology.gpus, units.whole(seed, "seed"))))

    @abstractmethod
    def _build(self, context: BuildContext) -> ProfileData: ...

    def _iterations(self) -> int:
        return self._iteration[1] if self._iteration else 1

    def _first_iterations(self, count: int) -> Workload:
        return self._iteration[0].repeat(count) if self._iteration else self

    def _without_noise(self, key: str) -> Workload:
        return self

    def then(self, other: Workload) -> Workload:
        """This work, and on each GPU other work once that GPU is done.

        Args:
            other: What follows. An `at` in it counts from the moment that its GPU gets to it.

        Returns:
            A workload; a profile if both are profiles.

        Example:
            >>> half = el.workloads.reduce_scatter("8MB").then(el.workloads.all_gather("8MB"))
            >>> el.simulate(half, "switch:gpus=8,bandwidth=100GB/s,latency=1us").makespan_s
            0.000168
        """
        return _combined(in_sequence, [self, other])

    def alongside(self, other: Workload) -> Workload:
        """This work and another job at once, on streams of their own. `el.jobs` reports on each.

        Each part keeps the flags that it both writes and waits for. Flags that a part only writes, or
        waits for in vain, are shared: that is how a producer reaches a consumer. Where these repeat,
        each iteration of the consumer waits for new writes. Programs share their flags with parts on other GPUs only.

        Args:
            other: The other job.

        Returns:
            A workload; a profile if both are profiles. Its metrics are those of the first job that has any.

        Example:
            >>> el.workloads.all_reduce().alongside(el.workloads.traffic("uniform"))
            <Workload all_reduce + traffic>
        """
        return _combined(as_jobs, [self, other])

    def repeat(self, times: int) -> Workload:
        """This work several times in a row, with fresh noise each time.

        Args:
            times: The number of iterations.

        Returns:
            A workload; a profile if this is one.

        Example:
            >>> el.load_profile("handoff").repeat(2)
            <Profile handoff: 2 GPUs, 8 phases>
        """
        whole = _combined(repeated, [self] * units.whole(times, "repeat", least=1, most=1_000_000))
        whole._iteration = self, int(times)
        return whole

    def with_noise(
        self, *, skew: Quantity = 0, jitter: float = 0, stragglers: Mapping[int, float] | str | None = None
    ) -> Workload:
        """This work on imperfect GPUs.

        Args:
            skew: Each GPU starts late by a uniform random share of this time.
            jitter: Each compute phase varies by about this share: 0.1 is 10%.
            stragglers: Slow GPUs. `{3: 1.5}`, or `"3@1.5"`, gives GPU 3 half as much again to compute.
                Text may hold ranges, as in `"0..7@1.2"`.

        Returns:
            A workload, whose draws follow from the run's seed.

        Example:
            >>> from eidola_lite.profiles import Compute
            >>> slow = el.Profile({0: [Compute("10us")]}).with_noise(stragglers={0: 2})
            >>> el.simulate(slow, "pair").makespan_s
            2e-05
        """
        return _Noisy(self, Noise(skew, jitter, stragglers))

    def __repr__(self) -> str:
        return f"<Workload {self.name}>"


class Profile(Workload):
    """What each GPU does. It is the same on every machine.

    Args:
        gpus: For each GPU's number, a list of phases or a program; or a mapping from stream names to such.
        name: What results call it.
        recorded_s: The measured time of the run that the profile came from.
        report: Sentences on how it was made.
        warnings: Sentences on what to doubt. Results repeat them.

    Example:
        >>> from eidola_lite.profiles import Compute, Wait, Write
        >>> Profile({0: [Compute("10us"), Write(to=1, bytes="1MB", flag="ready")], 1: [Wait("ready")]})
        <Profile profile: 2 GPUs, 3 phases>
    """

    def __init__(
        self,
        gpus: Mapping[int, Work | Mapping[str, Work]] | ProfileData,
        *,
        name: str = "profile",
        recorded_s: float | None = None,
        report: Iterable[str] = (),
        warnings: Iterable[str] = (),
    ) -> None:
        if not isinstance(gpus, ProfileData):
            gpus = ProfileData(checked_roles(gpus), name, recorded_s, tuple(report), tuple(warnings))
        self.data = gpus
        """The plain object that the rest of the package works with. It is no part of the public interface."""

    @property
    def name(self) -> str:
        """What results call it."""
        return self.data.name

    @name.setter
    def name(self, name: str) -> None:
        self.data = replace(self.data, name=name)

    @property
    def recorded_s(self) -> float | None:
        """The measured time of the run that it came from."""
        return self.data.recorded_s

    @property
    def report(self) -> Sequence[str]:
        """Sentences on how it was made."""
        return self.data.report

    @property
    def warnings(self) -> Sequence[str]:
        """Sentences on what to doubt."""
        return self.data.warnings

    def _build(self, context: BuildContext) -> ProfileData:
        return self.data

    @property
    def gpus(self) -> Mapping[int, Streams]:
        """For each GPU's number, its streams by their names."""
        return self.data.gpus

    @property
    def phase_count(self) -> int:
        """All phases, those of workgroups included. A program counts as one."""
        return self.data.phase_count

    @overload
    def then(self, other: Profile) -> Profile: ...
    @overload
    def then(self, other: Workload) -> Workload: ...
    def then(self, other: Workload) -> Workload:
        return super().then(other)

    @overload
    def alongside(self, other: Profile) -> Profile: ...
    @overload
    def alongside(self, other: Workload) -> Workload: ...
    def alongside(self, other: Workload) -> Workload:
        return super().alongside(other)

    def repeat(self, times: int) -> Profile:
        return cast(Profile, super().repeat(times))

    @property
    def eidolons(self) -> tuple[int, ...]:
        """The GPUs that do nothing but write at set times."""
        return self.data.eidolons

    def delay_writes(self, by: Quantity, gpus: GPUs | None = None) -> Profile:
        """Make eidolons late.

        Args:
            by: How much later each of their writes is issued.
            gpus: The eidolons to delay. By default all.

        Returns:
            A new profile.

        Example:
            >>> from eidola_lite.profiles import Write
            >>> Profile({1: [Write(0, at="2us")]}).delay_writes("2us").gpus[1]["main"][0].at
            4e-06
        """
        delay = units.seconds(by, "by")
        chosen = self._eidolons_among(gpus)
        return Profile(self.data.rewritten(lambda write: changed(write, at=(write.at or 0) + delay), chosen))

    def scale_writes(self, factor: float, gpus: GPUs | None = None) -> Profile:
        """Make eidolons send more or less.

        Args:
            factor: What the bytes of their writes are multiplied by.
            gpus: The eidolons to change. By default all.

        Returns:
            A new profile.

        Example:
            >>> from eidola_lite.profiles import Write
            >>> Profile({1: [Write(0, 100, at="1us")]}).scale_writes(3).gpus[1]["main"][0].bytes
            300
        """
        times = units.number(factor, "factor")

        def scale(write: Any) -> Phase:
            return changed(write, bytes=units.size(write.bytes * times))

        return Profile(self.data.rewritten(scale, self._eidolons_among(gpus)))

    def drop_writes(self, gpus: GPUs | None = None) -> Profile:
        """Leave eidolons out.

        Args:
            gpus: The eidolons to drop. By default all.

        Returns:
            A new profile.

        Example:
            >>> from eidola_lite.profiles import Write
            >>> Profile({1: [Write(0, at="1us")], 2: [Write(0, at="2us")]}).drop_writes(1).eidolons
            (2,)
        """
        dropped = set(self._eidolons_among(gpus))
        return Profile(self.data.with_work({gpu: work for gpu, work in self.gpus.items() if gpu not in dropped}))

    def _eidolons_among(self, gpus: GPUs | None) -> tuple[int, ...]:
        eidolons = self.eidolons
        if not eidolons:
            raise InputError("the profile has no eidolon: no GPU does only writes with `at`")
        chosen = eidolons if gpus is None else gpu_list(gpus, "gpus")
        if strangers := set(chosen) - set(eidolons):
            raise InputError(f"gpus: GPU {min(strangers)} is no eidolon of this profile")
        return chosen

    def save(self, path: PathLike, *, clock: Topology | Quantity | None = None) -> None:
        """Write a profile file, which `load_profile` opens.

        Args:
            path: The file. It is JSON if the name ends in `.json` or `.json.gz`, a table of the eidolons' writes
                if it ends in `.csv`, and YAML otherwise.
            clock: For a `.csv` in cycles: a frequency such as `1.7GHz`, or a topology whose GPUs have one. By
                default that of the run which `isolate` made the profile from; others are saved in nanoseconds.

        Example:
            >>> from eidola_lite.profiles import Write
            >>> Profile({1: [Write(0, "1MB")]}).save("one_write.yaml")
        """
        check_output(self, path, rewrites="eidolons" if is_csv_name(path) else "profile")
        if is_csv_name(path):
            write_eidolons(self.data, path, self.data.clock if clock is None else clock)
        elif clock is None:
            write_profile(self.data, path)
        else:
            raise InputError(f"{path}: clock is for a table of writes in cycles, whose name ends in .csv")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self.gpus == other.gpus

    def __hash__(self) -> int:
        return hash(tuple(self.gpus))

    def __repr__(self) -> str:
        return f"<Profile {self.name}: {counted(len(self.gpus), 'GPU')}, {counted(self.phase_count, 'phase')}>"


def _combined(join: _Join, parts: Sequence[Workload]) -> Workload:
    """Join profiles at once, and other workloads when they meet a machine."""
    if not isinstance(parts[-1], Workload):
        raise InputError(f"only profiles and workloads combine, not {quoted(parts[-1])}: use load_profile on it")
    profiles = [part.data for part in parts if isinstance(part, Profile)]
    return Profile(join(profiles)) if len(profiles) == len(parts) else _Combination(join, parts)


class _Combination(Workload):
    def __init__(self, join: _Join, parts: Sequence[Workload]) -> None:
        self._join, self._parts = join, parts
        self.name = " + ".join(dict.fromkeys(part.name for part in parts))

    def _build(self, context: BuildContext) -> ProfileData:
        draws, entered, times = context.draws.total(), context.entered.copy(), len(self._parts)
        first = self._parts[0]._build(context)
        if self._join is repeated:
            # A GPU that differs has a late start in each iteration too.
            check_playable(times * sum(role.cost_each + 1 for role in first.roles), "Repeat it fewer times")
            if context.draws.total() == draws:
                # One build serves for all. Later work still draws as if each iteration had been built.
                for name, each in (context.entered - entered).items():
                    context.entered[name] += each * (times - 1)
                return repeated([first] * times)
        elif self._join is as_jobs:
            context = replace(context, taken=context.taken | first.gpus.keys())
        return self._join([first, *(part._build(context) for part in self._parts[1:])])

    def _without_noise(self, key: str) -> Workload:
        quieter = {id(part): part._without_noise(key) for part in self._parts}
        if all(quieter[id(part)] is part for part in self._parts):
            return self
        return _Combination(self._join, [quieter[id(part)] for part in self._parts])


class _Noisy(Workload):
    def __init__(self, work: Workload, noise: Noise) -> None:
        self._work, self._noise, self.name = work, noise, work.name

    def _build(self, context: BuildContext) -> ProfileData:
        quiet = self._work._build(self._noise.announced_in(context))
        return self._noise.apply(quiet, context.enter(f"noise on {self.name}"))

    def _iterations(self) -> int:
        return self._work._iterations()

    def _first_iterations(self, count: int) -> Workload:
        return _Noisy(self._work._first_iterations(count), self._noise)

    def _without_noise(self, key: str) -> Workload:
        work, noise = self._work._without_noise(key), self._noise
        if work is self._work and not getattr(noise, key):
            return self
        keys: dict[str, Any] = {"skew": noise.skew, "jitter": noise.jitter, "stragglers": noise.stragglers, key: 0}
        return work.with_noise(**keys)


def build_in(work: Workload, context: BuildContext) -> ProfileData:
    """Build work that is part of something larger."""
    return work._build(context)


def without_noise(work: Workload, key: str) -> Workload | None:
    """The work without its `skew`, `jitter` or `stragglers`, and with the same other draws. None if it has none."""
    quieter = work._without_noise(key)
    return None if quieter is work else quieter


def iterations_in(work: Workload) -> int:
    """How often the work repeats itself; 1 if it doesn't."""
    return work._iterations()


def first_iterations(work: Workload, count: int) -> Workload:
    """The work cut short, with the same noise."""
    return work._first_iterations(count)
