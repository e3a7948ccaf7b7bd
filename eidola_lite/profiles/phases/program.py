"""Programs: generator functions that stand where phases do, and decide as they run which phases to play."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import isgenerator
from typing import TYPE_CHECKING, Any

import numpy as np
from simpy import Environment

from eidola_lite.errors import InputError, quoted
from eidola_lite.profiles.context import keyed_random
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.topology import Topology
from eidola_lite.units import PS

if TYPE_CHECKING:
    from eidola_lite.profiles.profile import Workload


@dataclass
class HostSide:
    """What the programs of one run share off the GPUs, as the hosts of a serving system share its queue."""

    topology: Topology
    time_of: Callable[[Workload], float]
    """Plays some work by itself, on the run's machine as it is now and with its policy, and gives the seconds."""
    state: dict[Any, Any] = field(default_factory=dict)
    """It is empty at the start of every run."""
    metrics: dict[str, float | bool] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    requests: dict[str, Any] = field(default_factory=dict)
    """The columns of the result's table of requests, if the programs served any."""


class Me:
    """What a program is told about itself.

    Attributes:
        gpu: The number of the GPU that it runs on.
        workgroup: Its number in its kernel, or None if it is a stream.
        host: What it shares with the run's other programs. It is no part of the public interface.
    """

    def __init__(self, gpu: int, workgroup: int | None, env: Environment, key: str, host: HostSide) -> None:
        self.gpu, self.workgroup, self.host, self._env, self._key = gpu, workgroup, host, env, key

    @property
    def now_s(self) -> float:
        """The simulated time."""
        return self._env.now / PS

    @cached_property
    def random(self) -> np.random.Generator:
        """Random numbers that depend on the run's seed and on which program this is, and on nothing else."""
        return keyed_random(self._key)


Phases = Generator[Phase, Any, Any]
ProgramFunction = Callable[[Me], Phases]
Work = Iterable[Phase | ProgramFunction] | ProgramFunction
"""What a stream or a workgroup is given to do."""
Change = Callable[[Phase], Phase]


@dataclass(frozen=True, init=False, repr=False)
class Program(Phase, in_files=False):
    """Stands in a list of phases for all those that its function will yield.

    Noise, combining and what-ifs change the phases of a list before the run. A program keeps those `changes`, to be
    applied to each phase as it is yielded. Each is made anew for every run, since it may draw random numbers.
    """

    op = "program"
    function: Callable[..., Any] = print
    changes: tuple[Callable[[], Change], ...] = ()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__dict__["function"] = function

    def with_change(self, make: Callable[[], Change]) -> Program:
        return changed(self, changes=(*self.changes, make))

    @property
    def title(self) -> str:
        function = self.function.func if isinstance(self.function, partial) else self.function
        return getattr(function, "__name__", type(function).__name__)

    def __repr__(self) -> str:
        return f"<program {self.title}>"


def as_phases(work: Any, name: str) -> tuple[Phase, ...]:
    """Check what a stream or a workgroup was given: a list of phases and programs, or just one program."""
    if _is_function(work):
        return (Program(work),)
    _refuse_started(work, name)
    if not isinstance(work, Iterable) or isinstance(work, str):
        raise InputError(f"{name} must be a list of phases or a generator function, not {quoted(work)}")
    phases = tuple(work)
    if all(issubclass(kind, Phase) for kind in set(map(type, phases))):
        return phases
    for stranger in (each for each in phases if not isinstance(each, Phase) and not _is_function(each)):
        _refuse_started(stranger, name)
        raise InputError(f"{name} must be a list of phases, and {quoted(stranger)} is not one")
    return tuple(each if isinstance(each, Phase) else Program(each) for each in phases)


def _is_function(work: Any) -> bool:
    return callable(work) and not (isinstance(work, type) and issubclass(work, Phase))


def _refuse_started(work: Any, name: str) -> None:
    """A generator runs only once, and nothing could be sent into it. A generator expression is just a list."""
    if isgenerator(work) and (title := work.__name__) != "<genexpr>":
        raise InputError(
            f"{name} is a generator, and a program is the function itself: write {title}, not {title}(...). To give "
            f"it arguments, write lambda me: {title}(me, ...). If it only lists phases, write list({title}(...))"
        )
