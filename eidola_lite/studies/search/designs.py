"""The designs of a search, and what is known of each before it runs.

A *variant* is one choice of workload, machine and policy, with a value for each parameter. A *design* is a variant
with one of its layouts; or just the variant, if layouts are not searched.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, counted, listed, quoted
from eidola_lite.runtime.progress import progress
from eidola_lite.specs import TOPOLOGY_KEYS, load_profile, load_topology
from eidola_lite.studies.measures.row import RunRow
from eidola_lite.studies.search.prices import BillLine, MissingPrice, Prices, total
from eidola_lite.studies.space.labels import by_difference
from eidola_lite.studies.space.scales import Spacing
from eidola_lite.studies.space.setups import PARTS, Setup, is_function, other_jobs
from eidola_lite.studies.space.space import Layout, Parameters, Space, Task, choices_of, combinations, typed_values
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import items
from eidola_lite.workloads.base import Parametric
from eidola_lite.workloads.transformer.layouts import HAS_LAYOUTS, Candidate, estimate, layouts

MOST_VARIANTS = 5_000
MOST_DESIGNS = 1_000_000
_NOT_RUN = RunRow()


@dataclass(frozen=True, eq=False)
class Variant:
    task: Task
    settings: dict[str, Any]
    """What tables hold for it, by parameter."""
    work: Any
    machine: Topology
    bill: Sequence[BillLine]
    cost: float
    luck: float
    """The share of its time that noise leaves at least. Jitter shortens only half the phases, so this is generous."""


@dataclass(eq=False, slots=True)
class Design:
    variant: Variant
    layout: Layout = ()
    candidate: Candidate | None = None
    """Its memory and its tokens, for a workload that can tell them without a run."""
    least_s: float = 0.0
    """No run of it is shorter. At first this bound counts the kernels alone."""
    is_tight: bool = True
    """Whether `least_s` is as high as it will get."""
    row: RunRow = _NOT_RUN
    """Its run, once it has been simulated."""

    @property
    def task(self) -> Task:
        return self.variant.task._replace(layout=self.layout)

    @property
    def settings(self) -> dict[str, Any]:
        return self.variant.settings | {f"workload.{key}": value for key, value in self.layout}

    @property
    def fits(self) -> bool:
        return self.candidate is None or self.candidate.fits

    @property
    def pace(self) -> float:
        """Its run's time for each token, if the work has tokens, so that a smaller batch doesn't pass for faster."""
        return self.row.time_s / self.row.work.get("tokens", 1)

    @property
    def least_pace(self) -> float:
        return self.least_s / self.candidate.tokens if self.candidate else 0.0

    def tighten(self) -> None:
        """Count the traffic in the bound too, which takes fifty times as long."""
        work, machine = self.variant.work, self.variant.machine
        with suppress(InputError):  # its run will fail too, and say why
            self.least_s = estimate(work.name, work.arguments | dict(self.layout), machine).least_s * self.variant.luck
        self.is_tight = True


class Designs:
    """All that the arguments of a search ask for. If no design is valid and fits in memory, that is an error."""

    def __init__(
        self, parts: tuple[Any, Any, Any], alongside: Any, over: Parameters, prices: Prices, seed: int
    ) -> None:
        typed, self.has_layouts = _searched(over)
        choices = {part: _choices(part, given, typed.pop(part, None)) for part, given in zip(PARTS, parts)}
        if not (self.has_layouts or typed or any(len(each) > 1 for each in choices.values())):
            raise InputError("there is nothing to search: give over, such as layout or topology.nics=2+4+8")
        _check_size(math.prod(map(len, choices.values())), MOST_VARIANTS)
        choices["topology"] = [_without_keys(each, typed) for each in choices["topology"]]
        differences = [by_difference(each)[1] for each in choices.values()]
        self.given = combinations(choices)
        """For each setup, its three parts as the user gave them."""
        self.alongside = list(alongside) if isinstance(alongside, list | tuple) else [alongside]
        base = Setup(alongside=other_jobs(self.alongside))
        self.space = Space.of([base.changed(each) for each in self.given], typed, Spacing(), coarse=True)
        if any(setup.topology is None for setup in self.space.setups):
            raise InputError("a search needs a topology")
        _check_size(len(self.given) * self.space.place_count, MOST_VARIANTS)
        self.valid: list[Design] = []
        self.invalid: list[str] = []
        """Why each of the combinations that cannot run was refused."""
        self.prices, self._candidates = prices, dict[object, list[tuple[Layout, Candidate]]]()
        self._size_up(combinations({part: each for part, each in zip(PARTS, differences) if len(each) > 1}), seed)
        if not any(design.fits for design in self.valid):
            raise InputError(self._nearest_to_fitting() if self.valid else self.invalid[0])

    def _size_up(self, names: list[dict[str, str]], seed: int) -> None:
        """`names` has, for each setup, those of its parts that differ from setup to setup."""
        places = itertools.product(*(axis.scales for axis in self.space.axes))
        tasks = [Task(setup, place, seed) for setup, place in itertools.product(range(len(names)), places)]
        with progress("Sizing up designs") as bar:
            for done, task in enumerate(tasks):
                try:
                    designs = self._designs_of(task, names[task.setup] | self.space.entries(task.place))
                except MissingPrice:
                    raise
                except InputError as error:
                    self.invalid.append(str(error))
                else:
                    _check_size(len(self.valid) + len(designs) * (len(tasks) - done), MOST_DESIGNS)
                    self.valid += designs
                bar.show(done + 1, len(tasks))

    def _designs_of(self, task: Task, settings: dict[str, Any]) -> list[Design]:
        made, machine, _ = self.space.make(task)
        work, bill = load_profile(made), self.prices.bill(machine)
        if not (isinstance(work, Parametric) and work.name in HAS_LAYOUTS):
            if self.has_layouts:
                raise InputError(f"{work.name} has no layouts to search. {' and '.join(HAS_LAYOUTS)} have")
            return [Design(Variant(task, settings, work, machine, bill, total(bill), 1))]
        luck = max(1 - units.number(work.arguments.get("jitter") or 0, "jitter"), 0)
        variant = Variant(task, settings, work, machine, bill, total(bill), luck)
        # Layouts, memory and kernels don't depend on the links, so machines of the same GPUs share them.
        key = repr(work), tuple(machine.network.accelerators.items())
        if key not in self._candidates:
            splits = layouts(work.name, work.arguments, machine) if self.has_layouts else [{}]
            self._candidates[key] = [
                (tuple(s.items()), estimate(work.name, work.arguments | s, machine)) for s in splits
            ]
        if not self._candidates[key]:
            raise InputError(f"no layout of {work.name} suits {len(machine.gpus):,} GPUs with the keys that are set")
        return [
            Design(variant, layout, candidate, candidate.rough_s * luck if candidate.fits else 0.0, is_tight=False)
            for layout, candidate in self._candidates[key]
        ]

    def _nearest_to_fitting(self) -> str:
        sizes = {d: (c.peak_memory_bytes, c.memory_bytes) for d in self.valid if (c := d.candidate) and c.memory_bytes}
        nearest, (needed, held) = min(sizes.items(), key=lambda item: item[1][0] / item[1][1])
        settings = ", ".join(f"{name.rpartition('.')[2]}={value}" for name, value in nearest.settings.items())
        return (
            f"no design fits in memory, of {counted(len(self.valid), 'valid one')}. The nearest, {settings}, needs "
            f"{units.show_size(needed)} on a GPU that has {units.show_size(held)}: "
            f"{units.show_size(max(needed - held, 0))} too much. Add GPUs, or fix fewer of the workload's keys"
        )


def _check_size(designs: int, most: int) -> None:
    if designs > most:
        raise InputError(
            f"the space has {designs:,} designs{'' if most == MOST_DESIGNS else ' before any layout'}, and the limit "
            f"is {most:,}. Give fewer values, or fix some of the workload's keys"
        )


def _searched(over: Parameters) -> tuple[dict[str, Any], bool]:
    """Take `over` apart into the parameters with their values, and whether layouts are searched."""
    typed = typed_values(over)
    asked = [typed.pop(name) for name in list(typed) if name.lower() in ("layout", "layouts")]
    if any(values not in (None, True) for values in asked):
        raise InputError("layout takes no values. To hold a part of it, set that key of the workload")
    for name in (name for name, values in typed.items() if values is None):
        example = "topology.nics=2+4+8"
        raise InputError(f"over takes layout, or a parameter with its values such as {example}, not {quoted(name)}")
    return typed, bool(asked)


def _choices(part: str, given: Any, from_over: Any) -> list[Any]:
    """List the workloads, machines or policies. A list in `over` takes the place of a single argument."""
    if from_over is not None and len(choices_of(part, given)) > 1:
        raise InputError(f"give several of {part} as a list or in over, not both: {listed(given)}")
    return choices_of(part, given if from_over is None else items(from_over, part))


def _without_keys(machine: Any, searched: Iterable[str]) -> Any:
    """A searched `bandwidth_scale` replaces the machine's own, as in the spec that runs the design again."""
    keys = {name.removeprefix("topology.") for name in searched} & set(TOPOLOGY_KEYS)
    if not keys or machine is None or is_function(machine):
        return machine
    source, own = load_topology(machine).network.origin or (None, {})
    if keys.isdisjoint(own):
        return machine
    return load_topology(source, **{key: value for key, value in own.items() if key not in keys})
