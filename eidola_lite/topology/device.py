"""The device model: what a GPU pays to issue, fence and poll, and how much one workgroup can move."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, located, quoted, squash, unknown
from eidola_lite.files.disk import bundled
from eidola_lite.files.documents import as_mapping, fields_of, read_document
from eidola_lite.topology.library import LINK_KINDS, nested
from eidola_lite.units import share
from eidola_lite.units.arguments import choice, text

POLL_LEVELS = ("l2", "memory")
FAMILIES_FILE = Path(__file__).with_name("devices.yaml")


def _each(name: str, parts: tuple[str, ...], read: Callable[[Any, str], Any]) -> dict[str, Callable[[Any, str], Any]]:
    return {f"{name}.{part}": read for part in parts}


FIGURES: dict[str, Callable[[Any, str], Any]] = {
    # The time for which a write, a read or an atomic holds the stream or workgroup that issues it.
    **_each("issue", LINK_KINDS, units.seconds),
    # What raising a flag adds to a write's latency.
    **_each("signal", LINK_KINDS, units.seconds),
    # What a fence adds to the round trip of the last write.
    **_each("fence", LINK_KINDS, units.seconds),
    # The share of a link's rate that a kernel's data reaches.
    **_each("efficiency", LINK_KINDS, share),
    # What one workgroup can store to all its peers together, and load from each of them.
    **_each("workgroup_stores", LINK_KINDS, units.bandwidth),
    **_each("workgroup_loads", LINK_KINDS, units.bandwidth),
    # What one workgroup can draw from memory, as a multiple of one compute unit's even share of the bandwidth.
    "workgroup_memory": units.positive,
    # The copy engine's time to start, and the share of a link's rate that it reaches.
    "copy_start": units.seconds,
    "copy_efficiency": share,
    # A launch in a graph, as a share of the accelerator's launch cost.
    "graph_launch": share,
    # What it takes all the workgroups of a kernel to meet, with the counters and fences that go with that.
    "grid_sync": units.seconds,
    # The compute units that a library's collective holds while it runs.
    "collective_units": units.number,
    # The threads whose reads of one address merge into one.
    "wavefront": partial(units.whole, least=1, most=2**24),
    # The level that serves a poll. A read from memory takes the accelerator's read latency.
    "poll_from": lambda value, name: choice(value, name, POLL_LEVELS),
    "l2_latency": units.seconds,
    # The least time between two of a GPU's polls, at each level.
    **_each("poll_service", POLL_LEVELS, units.seconds),
    # The instructions of one round of a polling loop, and the joules of a read and of an instruction.
    "poll_instructions": units.number,
    **_each("read_energy", POLL_LEVELS, units.number),
    "instruction_energy": units.number,
}
"""Each figure, and what checks it. Those of a link go by the farthest kind of link on the route."""

_LATENCIES = ("issue.", "signal.", "fence.", "copy_start")


@dataclass(frozen=True)
class Device:
    """The figures of one kind of GPU, which `device["issue.peer"]` looks up."""

    values: Mapping[str, Any]
    """Every one of FIGURES, in SI units."""
    basis: Mapping[str, str] = field(default_factory=dict, compare=False)
    """For each figure, whether it is published, fitted or assumed, and from what."""

    def __getitem__(self, figure: str) -> Any:
        return self.values[figure]

    def with_figures(self, given: Mapping[str, Any], basis: str = "given by the user") -> Device:
        """With some figures changed. `issue` stands for `issue.peer`, `issue.pcie` and `issue.network`."""
        checked = {}
        for key, value in _flat(given).items():
            for figure in _figures_named(key):
                checked[figure] = FIGURES[figure](value, key)
        return Device({**self.values, **checked}, {**self.basis, **dict.fromkeys(checked, basis)})

    def with_latency_scaled(self, factor: float) -> Device:
        scaled = {name: value * factor for name, value in self.values.items() if name.startswith(_LATENCIES)}
        return replace(self, values={**self.values, **scaled})


def collective_share(compute_units: int | None, device: Device | None) -> float:
    """Give the share of a GPU's compute units that one collective holds."""
    return device["collective_units"] / (compute_units or 1) if device else 0.0


def _flat(given: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in given.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{part}": each for part, each in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _figures_named(key: str) -> list[str]:
    found = [figure for figure in FIGURES if key.lower() in (figure, figure.partition(".")[0])]
    if not found:
        raise unknown("device figure", key, FIGURES)
    return found


@cache
def _families() -> Mapping[str, Any]:
    return as_mapping(read_document(FAMILIES_FILE), "the device models")


def read_device(entry: Any) -> Device | None:
    """`none`, the name of a preset or of a family of GPUs, or a mapping of figures that changes those of `like`."""
    if entry is None or isinstance(entry, Device):
        return entry
    if isinstance(entry, str):
        return _named(entry)
    if not isinstance(entry, Mapping):
        raise InputError(f"a device model is none, a preset's name or a mapping of figures, not {quoted(entry)}")
    given = fields_of(entry, ("like", "basis", *FIGURES, *(figure.partition(".")[0] for figure in FIGURES)))
    base = _named(text(given.pop("like"), "like")) if "like" in given else None
    notes = _flat(as_mapping(given.pop("basis", {}), "basis"))
    device = (base or Device({})).with_figures(given)
    if missing := [figure for figure in FIGURES if figure not in device.values]:
        raise InputError(f"the device model lacks {missing[0]}. Give it, or start from a preset with `like: dgx-h100`")
    basis = {figure: text(note, "basis") for key, note in notes.items() for figure in _figures_named(key)}
    return replace(device, basis={**device.basis, **basis})


@cache
def _named(name: str) -> Device | None:
    if squash(name) == "none":
        return None
    presets = bundled("topologies")
    known = choice(name, "device model", ["none", *presets, *_families()])
    with located(known):
        if known in _families():
            return _family(_families()[known])
        return read_device(read_document(presets[known]).get("device"))


def _family(entry: Mapping[str, Any]) -> Device | None:
    """A figure that was published or fitted for another family is only assumed for this one."""
    base = _named(entry["like"]) if "like" in entry else None
    carried = {
        figure: note if note.startswith("assumed") else f"assumed: as on {entry['like']}"
        for figure, note in (base.basis if base else {}).items()
    }
    return read_device({**entry, "basis": carried | entry.get("basis", {})})


def device_for(architecture: str | None) -> Device:
    """The model of a family of GPUs, or Hopper's if we have none for it."""
    name = squash(architecture or "").removesuffix("ultra")
    device = _named(name if name in _families() else "hopper")
    assert device is not None
    return device


def device_entry(device: Device) -> dict[str, Any]:
    """A device model as a topology file holds it, with every figure spelled out."""
    exact: dict[object, Callable[[float], str]] = {
        units.seconds: units.exact_time,
        units.bandwidth: units.exact_bandwidth,
    }
    figures = {name: exact[read](device[name]) if read in exact else device[name] for name, read in FIGURES.items()}
    return nested(figures) | {"basis": dict(device.basis)}
