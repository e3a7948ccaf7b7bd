"""Skew, jitter and stragglers, for any workload."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.profiles.context import BuildContext, keyed_random
from eidola_lite.profiles.data import ProfileData, regrouped
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.profiles.phases.compute import Compute
from eidola_lite.profiles.phases.program import Change, Program
from eidola_lite.profiles.streams import Streams, has_programs, rewrite, rewrite_alike, sequences
from eidola_lite.units import Quantity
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

    def lateness(self, context: BuildContext, gpus: tuple[int, ...]) -> dict[int, float]:
        """How late each GPU starts. A GPU's draw doesn't depend on how many others there are."""
        shares = context.random("skew").random(max(gpus) + 1).tolist()
        return {gpu: shares[gpu] * self.skew for gpu in gpus}

    def work_factors(self, context: BuildContext, gpu: int, count: int) -> list[float]:
        """Log-normal factors with a mean of 1 and a standard deviation of `jitter`, times the GPU's slowness."""
        return self._draw(context.random("jitter", gpu), gpu, count)

    def _draw(self, random: np.random.Generator, gpu: int, count: int) -> list[float]:
        sigma = math.sqrt(math.log1p(self.jitter**2))
        return (self.stragglers.get(gpu, 1.0) * random.lognormal(-(sigma**2) / 2, sigma, count)).tolist()

    def _varied(self, streams: Streams, factors: list[float], key: str, gpu: int) -> Streams:
        vary = self._varying(iter(factors), key, gpu)
        return {name: rewrite(stream, vary) for name, stream in streams.items()}

    def _varying(self, factors: Iterator[float], key: str, gpu: int) -> Change:
        """Give the change that scales each compute phase by the next factor. Each program draws its own as it runs."""
        programs = itertools.count()

        def vary(phase: Phase) -> Phase:
            if type(phase) is Program:
                return phase.with_change(partial(self._varying_yielded, f"{key}/{next(programs)}", gpu))
            return phase.scaled(next(factors)) if type(phase) is Compute else phase

        return vary

    def _varying_yielded(self, key: str, gpu: int) -> Change:
        batches = map(self._draw, itertools.repeat(keyed_random(key)), itertools.repeat(gpu), itertools.repeat(32))
        vary = self._varying(itertools.chain.from_iterable(batches), key, gpu)
        return lambda phase: rewrite((phase,), vary)[0]

    def apply(self, profile: ProfileData, context: BuildContext) -> ProfileData:
        if not (self.skew or self.jitter or self.stragglers):
            return profile
        context.topology.network.check_gpus(profile.gpus)
        self._check_effect(profile)
        lateness = self.lateness(context, tuple(profile.gpus))
        eidolons = set(profile.eidolons)

        def work_of(gpu: int) -> Streams:
            streams, slowness = profile.gpus[gpu], self.stragglers.get(gpu)
            if slowness is not None and gpu in eidolons:
                streams = _retimed(streams, slowness, 0)
            elif self.jitter:
                factors = self.work_factors(context, gpu, _count_computes(streams))
                streams = self._varied(streams, factors, f"{context.seed}/{context.label}/jitter/{gpu}", gpu)
            elif slowness is not None:
                streams = rewrite_alike(streams, lambda phase: _slowed(phase, slowness))
            return _retimed(streams, 1, lateness[gpu]) if self.skew else streams

        kind_of: Mapping[int, object] = self.stragglers
        if self.skew or self.jitter:
            check_playable(
                sum(role.cost_each * len(role.gpus) for role in profile.roles),
                "With skew or jitter every GPU differs, so use fewer GPUs, or a few stragglers in their place",
            )
            kind_of = {gpu: gpu for gpu in profile.gpus}
        return profile.with_roles(regrouped([profile], work_of, kind_of))

    def _check_effect(self, profile: ProfileData) -> None:
        for gpu in self.stragglers:
            if gpu not in profile.eidolons and not _may_compute(profile.gpus.get(gpu, {})):
                raise InputError(f"stragglers: GPU {gpu} has no compute phase to slow down. Use skew to make GPUs late")
        if self.jitter and not any(_may_compute(role.streams) for role in profile.roles):
            raise InputError("jitter has no effect: the workload has no compute phase. Use skew to make GPUs late")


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
