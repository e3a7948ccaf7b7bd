"""A profile with a faster or slower host."""

from __future__ import annotations

import math
from dataclasses import replace

from eidola_lite import units
from eidola_lite.errors import InputError, quoted
from eidola_lite.profiles import Idle, Phase
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.base import changed
from eidola_lite.units import Quantity

_NO_HOST_TIME = ("inf", "infinite", "infinity", "∞")


def has_host_time(profile: ProfileData) -> bool:
    """Whether any phase is time that the host takes."""
    return any(type(phase) is Idle and phase.duration > 0 for role in profile.plain_roles for phase in role.phases)


def with_host_speed(profile: ProfileData, speed: Quantity) -> ProfileData:
    """The profile with all its host time divided by `speed`. At `inf` none is left.

    The host still blocks where it did, and the GPU still takes the recorded gap between two queued kernels.
    """
    factor = _checked(speed)
    if not has_host_time(profile) and not profile.has_programs:
        raise InputError("host_speed has no effect: this workload holds no time of the host's")

    def hurried(phase: Phase) -> Phase:
        if type(phase) is not Idle:
            return phase
        return changed(phase, duration=units.seconds(phase.duration / factor, "at this host_speed, a pause"))

    change = "to none at all" if factor == math.inf else f"for a host {factor:g} times as fast"
    return replace(profile.scaled(hurried), report=(*profile.report, f"Changed the host's time {change}."))


def _checked(speed: Quantity) -> float:
    if str(speed).strip().lower() in _NO_HOST_TIME:
        return math.inf
    try:
        return units.positive(speed.lower().removesuffix("x") if isinstance(speed, str) else speed, "host_speed")
    except InputError:
        raise InputError(
            f"host_speed must be a factor above zero, such as 2, or inf for no host time at all, not {quoted(speed)}"
        ) from None
