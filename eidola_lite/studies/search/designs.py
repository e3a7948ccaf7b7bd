"""The designs of a search, and what is known of each before it runs.

A *variant* is one choice of workload, machine and policy, with a value for each parameter. A *design* is a variant
with one of its layouts; or just the variant, if layouts are not searched. There may be a million, so a design stands
for all its kin until its bound says that one of them might win.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, counted, listed, quoted
from eidola_lite.runtime.gc_pause import collector_paused
from eidola_lite.runtime.progress import progress
from eidola_lite.simulation import simulate
from eidola_lite.specs import TOPOLOGY_KEYS, load_profile, load_topology
from eidola_lite.studies.measures.row import RunRow
from eidola_lite.studies.search.prices import BillLine, MissingPrice, Prices, total
from eidola_lite.studies.search.twins import are_twins
from eidola_lite.studies.space.labels import by_difference
from eidola_lite.studies.space.scales import Spacing
from eidola_lite.studies.space.setups import PARTS, Setup, is_function, other_jobs
from eidola_lite.studies.space.space import Layout, Parameters, Space, Task, choices_of, combinations, typed_values
from eidola_lite.topology import Topology
from eidola_lite.topology.graph import snapshot
from eidola_lite.units.arguments import items
from eidola_lite.workloads.base import Parametric
from eidola_lite.workloads.serving.layouts import ServingLayouts
from eidola_lite.workloads.transformer.layouts import HAS_LAYOUTS, Candidate, Kin, estimate, layouts_by_kin
from eidola_lite.workloads.transformer.memory import capacity

SERVING = "llm_serving"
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
    candidates: dict[Layout, Candidate] = field(default_factory=dict)
    """Those of its layouts that were looked at. Variants of the same work on the same GPUs share them."""
    has_plain_traffic: bool = True
    """Whether its collectives run as the bounds assume: whole, and on the GPUs that the workload would choose."""


@dataclass(eq=False, slots=True)
class Design:
    variant: Variant
    layout: Layout = ()
    candidate: Candidate | None = None
    """Its memory and its tokens, for a workload that can tell them without a run."""
    least_s: float = 0.0
    """No run of it is shorter. At first this bound counts the kernels alone."""
    bounds: Sequence[Callable[[Topology], float]] = ()
    """The tighter ones that have yet to be worked out."""
    kin: Sequence[dict[str, Any]] = ()
    """The layouts that it stands for, if it has none of its own yet."""
    forecast: Mapping[str, float] = field(default_factory=dict)
    """The metrics that are expected of a layout of `llm_serving`, which has no bound."""
    row: RunRow = _NOT_RUN
    """Its run, once it has been simulated."""

    @classmethod
    def of(cls, variant: Variant, candidate: Candidate, **known: Any) -> Design:
        bounds = candidate.bounds if variant.has_plain_traffic else ()
        return cls(variant, candidate=candidate, least_s=candidate.rough_s * variant.luck, bounds=bounds, **known)

    @property
    def count(self) -> int:
        return len(self.kin) or 1

    @property
    def is_ready(self) -> bool:
        """Whether only a run can tell more of it."""
        return not self.bounds and not self.kin

    @property
    def task(self) -> Task:
        return self.variant.task._replace(layout=self.layout)

    @property
    def settings(self) -> dict[str, Any]:
        return self.variant.settings | {f"workload.{key}": value for key, value in self.layout}

    @property
    def fits(self) -> bool:
        return self.candidate is None or bool(self.kin) or self.candidate.fits

    @property
    def pace(self) -> float:
        """Its run's time for each token, if the work has tokens, so that a smaller batch doesn't pass for faster."""
        return self.row.time_s / self.row.work.get("tokens", 1)

    @property
    def least_pace(self) -> float:
        return self.least_s / self.candidate.tokens if self.candidate else 0.0

    def refined(self) -> list[Design]:
        """Work out its next bound; or, if it has no more, give a design for each of its kin."""
        if self.bounds:
            bound, *self.bounds = self.bounds
            with suppress(InputError):  # its run will fail too, and say why
                self.least_s = max(self.least_s, bound(self.variant.machine) * self.variant.luck)
            return [self]
        designs = [_design(self.variant, layout) for layout in self.kin]
        for design in designs:
            design.least_s = max(design.least_s, self.least_s)
        return designs


def _design(variant: Variant, keys: dict[str, Any]) -> Design:
    layout, work = tuple(keys.items()), variant.work
    if layout not in variant.candidates:
        variant.candidates[layout] = estimate(work.name, work.arguments | keys, variant.machine)
    return Design.of(variant, variant.candidates[layout], layout=layout)


def _serving_designs(variant: Variant, policy: Any) -> list[Design]:
    machine, designs = variant.machine, []
    memory_bytes = capacity(machine.accelerator(machine.gpus[0]))
    for each in ServingLayouts(
        variant.work.arguments, machine, lambda work: simulate(work, machine, policy).makespan_s
    ):
        candidate = Candidate(partial(float, each.peak_memory_bytes), memory_bytes, tokens=1, rough_s=0)
        designs.append(Design(variant, tuple(each.keys.items()), candidate, forecast=each.forecast))
    if not designs:
        raise InputError(f"no layout of {SERVING} suits {len(machine.gpus):,} GPUs with the keys that are set")
    return designs


class Designs:
    """All that the arguments of a search ask for. If no design is valid, that is an error."""

    def __init__(
        self, parts: tuple[Any, Any, Any], alongside: Any, over: Parameters, prices: Prices, seed: int, expand: bool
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
        self.prices, self._expand, self.count = prices, expand, 0
        self._shared: dict[object, tuple[list[Kin], dict[Layout, Candidate]]] = {}
        self._size_up(combinations({part: each for part, each in zip(PARTS, differences) if len(each) > 1}), seed)
        if not self.valid:
            raise InputError(self.invalid[0])
        self.twins = self._twins() if self.has_layouts else {}
        """The variants whose layouts need no run, each with the one that costs no more and has the same times."""

    def _size_up(self, names: list[dict[str, str]], seed: int) -> None:
        """`names` has, for each setup, those of its parts that differ from setup to setup."""
        places = itertools.product(*(axis.scales for axis in self.space.axes))
        tasks = [Task(setup, place, seed) for setup, place in itertools.product(range(len(names)), places)]
        with progress("Sizing up designs") as bar, collector_paused():
            for done, task in enumerate(tasks):
                try:
                    designs = self._designs_of(task, names[task.setup] | self.space.entries(task.place))
                except MissingPrice:
                    raise
                except InputError as error:
                    self.invalid.append(str(error))
                else:
                    count = sum(design.count for design in designs)
                    _check_size(self.count + count * (len(tasks) - done), MOST_DESIGNS)
                    self.valid += designs
                    self.count += count
                bar.show(done + 1, len(tasks))

    def _designs_of(self, task: Task, settings: dict[str, Any]) -> list[Design]:
        made, machine, policy = self.space.make(task)
        work, bill = load_profile(made), self.prices.bill(machine)
        if self.has_layouts and isinstance(work, Parametric) and work.name == SERVING:
            return _serving_designs(Variant(task, settings, work, machine, bill, total(bill), 1), policy)
        if not (isinstance(work, Parametric) and work.name in HAS_LAYOUTS):
            if self.has_layouts:
                raise InputError(f"{work.name} has no layouts to search. {', '.join(HAS_LAYOUTS)} and {SERVING} have")
            return [Design(Variant(task, settings, work, machine, bill, total(bill), 1))]
        luck = max(1 - units.number(work.arguments.get("jitter") or 0, "jitter"), 0)
        # Layouts, memory and kernels don't depend on the links, so machines of the same GPUs and nodes share them.
        nodes = machine.network.servers.node_of[: len(machine.gpus)]
        key = repr(work), tuple(machine.network.accelerators.items()), nodes.tobytes()
        if key not in self._shared:
            kins = layouts_by_kin(work.name, work.arguments, machine) if self.has_layouts else [Kin([{}])]
            self._shared[key] = kins, {}
        kins, candidates = self._shared[key]
        if not kins:
            raise InputError(f"no layout of {work.name} suits {len(machine.gpus):,} GPUs with the keys that are set")
        is_plain = not self._expand and not work.arguments.get("placement")
        variant = Variant(
            task, settings, work, snapshot(machine, task.seed), bill, total(bill), luck, candidates, is_plain
        )
        return [Design.of(variant, least, kin=alike) if least else _design(variant, alike[0]) for alike, least in kins]

    def _twins(self) -> dict[Variant, Variant]:
        def is_alike(one: Variant, other: Variant) -> bool:
            differing = (name for name, value in one.settings.items() if other.settings[name] != value)
            is_machine_only = all(name.startswith("topology") for name in differing)
            if not is_machine_only or one.candidates is not other.candidates:
                return False
            return are_twins(one.machine.network, other.machine.network)

        originals: list[Variant] = []
        twins = {}
        for variant in sorted(dict.fromkeys(design.variant for design in self.valid), key=lambda each: each.cost):
            if original := next((each for each in originals if is_alike(each, variant)), None):
                twins[variant] = original
            else:
                originals.append(variant)
        return twins

    def nearest_to_fitting(self, designs: Sequence[Design]) -> str:
        """Say by how much these designs, which are all that are valid, don't fit in memory."""
        sizes = {d: (c.peak_memory_bytes, c.memory_bytes) for d in designs if (c := d.candidate) and c.memory_bytes}
        nearest, (needed, held) = min(sizes.items(), key=lambda item: item[1][0] / item[1][1])
        settings = ", ".join(f"{name.rpartition('.')[2]}={value}" for name, value in nearest.settings.items())
        return (
            f"no design fits in memory, of {counted(self.count, 'valid one')}. The nearest, {settings}, needs "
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
