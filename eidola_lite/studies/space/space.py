"""A space of settings: some setups, and the values of the parameters that vary in each of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from eidola_lite.errors import InputError
from eidola_lite.studies.space.axes import MOST_POINTS, Axis
from eidola_lite.studies.space.labels import by_difference
from eidola_lite.studies.space.scales import Spacing, lay_out
from eidola_lite.studies.space.setups import Setup, parameter_name

Parameters = Mapping[str, Any] | str | Iterable[str | Mapping[str, Any]]
"""Parameters with their values, as `vary` and `over` take them."""
Place = tuple[float, ...]
"""A position on each axis."""
Layout = tuple[tuple[str, Any], ...]
"""Keys of the workload with their values, which say how a model is split over the GPUs."""

_MOST_COARSE_SCALES = 12


class Task(NamedTuple):
    """One run in a space."""

    setup: int
    """The position of its setup in the space's list."""
    place: Place
    seed: int
    layout: Layout = ()


@dataclass(frozen=True)
class Space:
    """All that a sweep, a limit or a search may run."""

    setups: list[Setup]
    axes: list[Axis]

    @classmethod
    def of(cls, setups: Sequence[Setup], typed: Mapping[str, Any], spacing: Spacing, *, coarse: bool) -> Space:
        """Check the parameters against every setup, and lay out their axes.

        `typed` has the values of each parameter as the user gave them. A `coarse` space, in which the axes multiply,
        takes larger steps through a long range.
        """
        for setup in setups:
            with setup.named_in_errors():
                setup.check_names(list(typed))
        # A monitor's wake latency can be varied against spinning, which has none and so ignores it.
        shared = [name for name in typed if name.startswith("sync.") and any(each.policy_has(name) for each in setups)]
        setups = [replace(each, ignored=frozenset(n for n in shared if not each.policy_has(n))) for each in setups]
        axes = []
        for name, values in typed.items():
            owner = next(setup for setup in setups if name not in setup.ignored)
            axes.append(lay_out(name, values, owner, spacing, _MOST_COARSE_SCALES if coarse else MOST_POINTS))
        return cls(list(setups), axes)

    @property
    def place_count(self) -> int:
        return math.prod(len(axis.scales) for axis in self.axes)

    def subject(self, setups: Sequence[Setup]) -> str:
        """Name the workload and the machine of some setups with their keys, as far as those stay the same."""
        shared = []
        for part in ("workload", "topology"):
            things = [(part == "workload" and each.source) or getattr(each, part) for each in setups]
            varied = [axis.name.removeprefix(f"{part}.") for axis in self.axes]
            shared.append(things[0] is not None and by_difference(things, varied)[0])
        return " on ".join(name for name in shared if name)

    def name_of(self, place: Place) -> str:
        return ", ".join(f"{axis.name}={axis.show(x)}" for axis, x in zip(self.axes, place))

    def values(self, place: Place) -> dict[str, Any]:
        """What each parameter is set to at a place."""
        return {axis.name: axis.value(x) for axis, x in zip(self.axes, place)}

    def entries(self, place: Place) -> dict[str, Any]:
        """What a table holds for each parameter at a place."""
        return {axis.name: axis.entry(x) for axis, x in zip(self.axes, place)}

    def make(self, task: Task) -> tuple[Any, Any, Any]:
        """Make the task's workload, machine and policy. A user's function may give a result in place of the first."""
        setup, values = self.setups[task.setup], self.values(task.place)
        machine, policy = setup.machine(values, task.seed), setup.policy(values, task.seed)
        return setup.work(values, task.seed, machine, policy), machine, policy


def typed_values(given: Parameters) -> dict[str, Any]:
    """Take `vary` or `over` apart into each parameter's values, as they were typed. One without values gets None.

    >>> typed_values(["topology.gpus=2+4", {"policy.interval": ["1us"]}, "layout"])
    {'topology.gpus': '2+4', 'sync.interval': ['1us'], 'layout': None}
    """
    found: dict[str, Any] = {}
    for entry in [given] if isinstance(given, str | Mapping) or not isinstance(given, Iterable) else given:
        key, sign, text = str(entry).partition("=")
        for name, values in entry.items() if isinstance(entry, Mapping) else [(key, text if sign else None)]:
            if parameter_name(name) in found:
                raise InputError(f"{parameter_name(name)} is given twice")
            found[parameter_name(name)] = values
    return found


def choices_of(part: str, given: Any) -> list[Any]:
    """Turn the argument for the workload, the topology or the policy into a list, if it is not one."""
    choices = list(given) if isinstance(given, list | tuple) else [given]
    if not choices:
        raise InputError(f"{part} is an empty list")
    return choices


def combinations(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """List every way to pick one choice for each name. The last name changes fastest."""
    return [dict(zip(choices, picked)) for picked in itertools.product(*choices.values())]
