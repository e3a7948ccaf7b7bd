"""Skew, jitter and stragglers, for any workload."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.profiles.context import BuildContext, keyed_random
from eidola_lite.profiles.data import ProfileData, VariedRoles, regrouped
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.periods import PeriodicRoles
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.profiles.phases.compute import Compute
from eidola_lite.profiles.phases.program import Change, Program
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import Streams, has_programs, rewrite, rewrite_alike, sequences
from eidola_lite.units import Floats, Quantity
from eidola_lite.units.arguments import factors, gpu_list


class Noise:
    """The draws behind `Workload.with_noise`."""

    def __init__(self, skew: Quantity, jitter: float, stragglers: Mapping[int, float] | str | None) -> None:
        self.skew = units.seconds(skew, "skew")
        self.jitter = units.number(jitter, "jitter")
        if self.jitter > 10:
            raise InputError(f"jitter is a share, such as 0.1 for 10%, and at most 10, not {self.jitter:g}")
        slow = factors(stragglers, "stragglers") if stragglers else []
        self.stragglers = {gpu: factor for gpus, factor in slow for gpu in gpu_list(gpus, "stragglers")}

    def announced_in(self, context: BuildContext) -> BuildContext:
        """The context in which to build the work that will get this noise."""
        slower = {gpu: context.stragglers.get(gpu, 1.0) * factor for gpu, factor in self.stragglers.items()}
        is_noisy = context.is_noisy or bool(self.skew or self.jitter)
        return replace(context, is_noisy=is_noisy, stragglers=context.stragglers | slower)

    def apply(self, profile: ProfileData, context: BuildContext) -> ProfileData:
        if not (self.skew or self.jitter or self.stragglers):
            return profile
        if isinstance(periodic := profile.roles, PeriodicRoles):  # a period has the same noise each time
            return profile.with_roles(replace(periodic, base=self.apply(periodic.base, context)))
        context.topology.network.check_gpus(profile.gpus)
        self._check_effect(profile)
        context.draws["noise"] += bool(self.skew or self.jitter)
        return profile.with_roles(NoisyRoles(profile, self, f"{context.seed}/{context.label}"))

    def _check_effect(self, profile: ProfileData) -> None:
        for gpu in self.stragglers:
            if gpu not in profile.eidolons and not _may_compute(profile.gpus.get(gpu, {})):
                raise InputError(f"stragglers: GPU {gpu} has no compute phase to slow down. Use skew to make GPUs late")
        if self.jitter and not any(_may_compute(role.streams) for role in profile.roles):
            raise InputError("jitter has no effect: the workload has no compute phase. Use skew to make GPUs late")


@dataclass(frozen=True, eq=False)
class NoisyRoles(VariedRoles):
    """Work with noise. The noise stays beside the roles as draws, until somebody asks for a GPU's own phases."""

    noise: Noise
    key: str
    """It settles the draws."""

    @property
    def is_random(self) -> bool:
        return bool(self.noise.skew or self.noise.jitter)

    def steady(self) -> NoisyRoles:
        """The same with only its stragglers."""
        return replace(self, noise=Noise(0, 0, self.noise.stragglers))

    @cached_property
    def lateness(self) -> Floats:
        """How late each GPU starts, by its number. A GPU's draw doesn't depend on how many others there are."""
        return keyed_random(f"{self.key}/skew/0").random(max(self.base.gpus) + 1) * self.noise.skew

    def factors(self, gpu: int, count: int) -> Floats:
        """What each of a GPU's compute phases is multiplied by."""
        return self._draw(keyed_random(f"{self.key}/jitter/{gpu}"), gpu, count)

    def _draw(self, random: np.random.Generator, gpu: int, count: int) -> Floats:
        """Log-normal factors with a mean of 1 and a standard deviation of `jitter`, times the GPU's slowness."""
        sigma = math.sqrt(math.log1p(self.noise.jitter**2))
        return self.noise.stragglers.get(gpu, 1.0) * random.lognormal(-(sigma**2) / 2, sigma, count)

    def work_of(self, gpu: int) -> Streams:
        streams, slowness = self.base.gpus[gpu], self.noise.stragglers.get(gpu)
        if slowness is not None and gpu in self.base.eidolons:
            streams = _retimed(streams, slowness, 0)
        elif self.noise.jitter:
            factors = self.factors(gpu, _count_computes(streams)).tolist()
            vary = self._varying(iter(factors), f"{self.key}/jitter/{gpu}", gpu)
            streams = {name: rewrite(stream, vary) for name, stream in streams.items()}
        elif slowness is not None:
            streams = rewrite_alike(streams, lambda phase: _slowed(phase, slowness))
        return _retimed(streams, 1, self.lateness.item(gpu)) if self.noise.skew else streams

    def _varying(self, factors: Iterator[float], key: str, gpu: int) -> Change:
        """Give the change that scales each compute phase by the next factor. Each program draws its own as it runs."""
        programs = itertools.count()

        def vary(phase: Phase) -> Phase:
            if type(phase) is Program:
                return phase.with_change(partial(self._varying_yielded, f"{key}/{next(programs)}", gpu))
            return phase.scaled(next(factors)) if type(phase) is Compute else phase

        return vary

    def _varying_yielded(self, key: str, gpu: int) -> Change:
        batches = (self._draw(random, gpu, 32).tolist() for random in itertools.repeat(keyed_random(key)))
        vary = self._varying(itertools.chain.from_iterable(batches), key, gpu)
        return lambda phase: rewrite((phase,), vary)[0]

    def check_affordable(self) -> None:
        """Refuse to give every GPU phases of its own, if there would be too many to play."""
        if self.is_random:
            check_playable(
                sum(role.cost_each * len(role.gpus) for role in self.base.roles),
                "With skew or jitter every GPU differs, and this work cannot be replayed within the tolerance. "
                "Use fewer GPUs, or a few stragglers in their place",
            )

    @cached_property
    def spelled_out(self) -> list[Role]:
        self.check_affordable()
        kind_of = {gpu: gpu for gpu in self.base.gpus} if self.is_random else self.noise.stragglers
        return sorted(regrouped([self.base], self.gpus.__getitem__, kind_of), key=lambda role: min(role.gpus))


def _count_computes(streams: Streams) -> int:
    return sum(type(phase) is Compute for each in sequences(streams) for phase in each)


def _may_compute(streams: Streams) -> bool:
    return bool(_count_computes(streams)) or has_programs(streams)


def _slowed(phase: Phase, factor: float) -> Phase:
    return phase.scaled(factor) if type(phase) is Compute else phase


def _retimed(streams: Streams, factor: float, delay: float) -> Streams:
    def shift(phase: Phase) -> Phase:
        return phase if phase.at is None else changed(phase, at=phase.at * factor + delay)

    with_start = {name: (changed(first, at=first.at or 0.0), *rest) for name, (first, *rest) in streams.items()}
    return rewrite_alike(with_start, shift)
