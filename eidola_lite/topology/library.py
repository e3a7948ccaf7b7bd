"""The model of a collective library such as NCCL: a few physical parameters for each protocol."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, located, quoted
from eidola_lite.files.disk import bundled
from eidola_lite.files.documents import as_list, fields_of, read_document
from eidola_lite.units import share
from eidola_lite.units.arguments import choice, text

LINK_KINDS = ("peer", "pcie", "network")
"""From near to far: GPU-to-GPU links such as NVLink, xGMI or ICI; PCIe; and what joins nodes."""

CHANNEL_PROTOCOLS = ("LL", "LL128", "Simple")
SWITCH_PROTOCOLS = ("NVLS",)
SEND_PROTOCOLS = ("SendLL", "Send")
PROTOCOLS = CHANNEL_PROTOCOLS + SWITCH_PROTOCOLS + SEND_PROTOCOLS

# NCCL's own constants (v2.30, src/graph/tuning.cc) in microseconds: launch, then a step on each link kind.
_NCCL_US = {
    "LL": (6.6, 0.6, 1.0, 2.7),
    "LL128": (14.0, 1.9, 2.5, 4.0),
    "Simple": (8.4, 3.4, 5.7, 14.0),
    "NVLS": (5.0, 5.0, 5.0, 20.9),  # its 25 us for a whole operation, spread over the launch and four steps
    "SendLL": (6.6, 0.6, 1.0, 2.7),
    "Send": (8.4, 3.4, 5.7, 14.0),
}
# Assumed: the share of a link's rate that each protocol reaches on each link kind.
_EFFICIENCY = {
    "LL": (0.35, 0.25, 0.25),
    "LL128": (0.7, 0.6, 0.8),
    "Simple": (0.8, 0.7, 0.93),
    "NVLS": (0.7, 0.7, 0.93),
    "SendLL": (0.05, 0.1, 0.1),
    "Send": (0.8, 0.7, 0.92),
}
NCCL_BUFFER = 4 * 2**20
"""The default of NCCL_BUFFSIZE (v2.30, src/init.cc)."""
_SHARED = {
    "launch_gap": 0.0,
    "ramp_cost": 1.5e-6,
    "chunk_cost": 2e-6,
    "copy_efficiency": 0.4,
    "tree_efficiency": 0.8,
    "multi_node_efficiency": 0.8,
    "one_peer_efficiency": 1.0,
    "wide_switch_efficiency": 1.0,
}


@dataclass(frozen=True)
class Measured:
    """The largest runs that a library was fitted to. Both counts are 0 for a machine that nobody measured."""

    gpus: int
    nodes: int
    """As the network parts them: a rack that is one NVLink domain counts as one."""


@dataclass(frozen=True)
class Library:
    """Parameters by name, in seconds or as shares of 1.

    - `<protocol>.launch`: from a rank's call until it sends.
    - `<protocol>.step.<link kind>`: a receiver's time to act on a step, beyond the route's latency.
    - `<protocol>.efficiency.<link kind>`: the share of a link's rate that carries data.
    - `launch_gap`: the time from one GPU's launch to the next one's, where one thread drives all GPUs of a node.
    - `ramp_cost`: what a launch at full width costs more than the smallest. It grows with a block of up to 8 KiB.
    - `chunk_cost`: the pause between two chunks of a step.
    - `copy_efficiency`: the share of memory bandwidth at which a rank copies its own block.
    - `tree_efficiency`: what is left of the network's efficiency when a tree spans over two nodes.
    - `multi_node_efficiency`: what is left of the peer links' efficiency when a ring or a tree spans nodes,
      for which the library runs fewer channels.
    - `one_peer_efficiency`: what is left of the network's efficiency when a GPU sends to one peer only.
    - `wide_switch_efficiency`: what is left of NVLS's efficiency for each doubling of the GPUs on a switch past eight.
    """

    values: Mapping[str, float]
    fitted: tuple[str, ...] = ()
    """The parameters that measurements determined. The others are assumed."""
    source: str = field(default="assumed, after the constants of NCCL 2.30", compare=False)
    measured: Measured | None = field(default=None, compare=False)
    """None where the library makes no claim about a real machine."""
    channel_buffer: int = NCCL_BUFFER
    """The bytes that a channel may have in flight. It sends more only once the receiver has freed them."""

    @classmethod
    def assumed(cls, protocols: tuple[str, ...] = CHANNEL_PROTOCOLS + SEND_PROTOCOLS) -> Library:
        """Where a fit starts."""
        values = dict(_SHARED)
        for protocol in protocols:
            launch, *steps = (float(f"{time_us}e-6") for time_us in _NCCL_US[protocol])
            values[f"{protocol}.launch"] = launch
            for kind, step, efficiency in zip(LINK_KINDS, steps, _EFFICIENCY[protocol]):
                values[f"{protocol}.step.{kind}"] = step
                values[f"{protocol}.efficiency.{kind}"] = efficiency
        return cls(values)

    @property
    def protocols(self) -> tuple[str, ...]:
        """Those that it has parameters for."""
        return tuple(protocol for protocol in PROTOCOLS if f"{protocol}.launch" in self.values)

    def only(self, protocols: Collection[str]) -> Library:
        """Without the other protocols."""
        kept = {k: v for k, v in self.values.items() if k in _SHARED or k.partition(".")[0] in protocols}
        return replace(self, values=kept, fitted=tuple(name for name in self.fitted if name in kept))

    def with_values(self, values: Mapping[str, float]) -> Library:
        """With some parameters set to other values."""
        return replace(self, values={**self.values, **values})

    def with_latency_scaled(self, factor: float) -> Library:
        """With every step's latency multiplied."""
        return replace(self, values={k: v * factor if ".step." in k else v for k, v in self.values.items()})


def is_time(parameter: str) -> bool:
    """Whether a parameter is in seconds. The others are shares of 1."""
    return "efficiency" not in parameter


def is_across_nodes(parameter: str) -> bool:
    """Whether only a collective that spans nodes depends on a parameter."""
    return parameter.endswith(("network", "tree_efficiency", "multi_node_efficiency", "one_peer_efficiency"))


def most_efficiency(parameter: str) -> float:
    """LL spends 4 of every 8 bytes on flags, and LL128 8 of every 128."""
    return {"LL": 4 / 8, "SendLL": 4 / 8, "LL128": 120 / 128}.get(parameter.partition(".")[0], 1.0)


def rising_pairs() -> list[tuple[str, str]]:
    """Pairs of parameters whose first is the smaller: a later protocol buys bandwidth with latency."""
    ladders = [*pairwise(CHANNEL_PROTOCOLS), ("LL", "Simple"), SEND_PROTOCOLS]
    names = [f"{name}.{kind}" for name in ("step", "efficiency") for kind in LINK_KINDS]
    return [(f"{early}.{name}", f"{late}.{name}") for early, late in ladders for name in names]


def library_entry(library: Library) -> dict[str, Any]:
    """A library as a topology file holds it."""
    entry: dict[str, Any] = {"source": library.source}
    if library.measured is not None:
        entry["measured"] = asdict(library.measured) if library.measured.gpus else "nothing"
    if library.channel_buffer != NCCL_BUFFER:
        entry["channel_buffer"] = library.channel_buffer
    figures = {name: units.exact_time(value) if is_time(name) else value for name, value in library.values.items()}
    return entry | nested(figures) | {"fitted": list(library.fitted)}


def nested(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Figures as files hold them, with a level for each part of a dotted name."""
    entry: dict[str, Any] = {}
    for name, value in figures.items():
        *path, last = name.split(".")
        reduce(lambda holder, key: holder.setdefault(key, {}), path, entry)[last] = value
    return entry


def read_library(entry: Any) -> Library | None:
    """`nccl`, a preset's name, `none`, or a mapping of figures, in which what is left out is assumed."""
    if entry is None or isinstance(entry, Library):
        return entry
    if isinstance(entry, str):
        return _named(entry)
    everything = Library.assumed(PROTOCOLS).values
    given = fields_of(entry, {*PROTOCOLS, *_SHARED, "channel_buffer", "source", "measured", "fitted"})
    named = tuple(protocol for protocol in PROTOCOLS if protocol in given)
    library = Library.assumed(named) if named else Library.assumed()
    if not set(library.protocols) & set(CHANNEL_PROTOCOLS):
        raise InputError("a library needs one of the protocols LL, LL128 and Simple")
    source = text(given.pop("source", "the topology file"), "source")
    measured = _read_measured(given.pop("measured")) if "measured" in given else None
    fitted = tuple(choice(name, "parameter", everything) for name in as_list(given.pop("fitted", []), "fitted"))
    buffer = buffer_size(given.pop("channel_buffer", NCCL_BUFFER))
    for protocol in named:
        with located(protocol):
            given |= _protocol_values(protocol, given.pop(protocol))
    values = {name: units.seconds(v, name) if is_time(name) else share(v, name) for name, v in given.items()}
    return Library({**library.values, **values}, fitted, source, measured, buffer)


def _named(name: str) -> Library | None:
    presets = bundled("topologies")
    known = choice(name, "library", ["nccl", "none", *presets])
    if known not in presets:
        return Library.assumed() if known == "nccl" else None
    lent = read_library(read_document(presets[known]).get("library"))
    return lent and replace(lent, source=f"assumed: carried over from {known}", measured=Measured(0, 0))


def buffer_size(value: units.Quantity) -> int:
    """Read the figure `channel_buffer`."""
    return units.whole(units.size(value, "channel_buffer"), "channel_buffer", least=1, most=2**50)


def _protocol_values(protocol: str, entry: Any) -> dict[str, Any]:
    """By their full names. A lone step or efficiency holds for every kind of link."""
    values = {}
    for key, value in fields_of(entry, ("launch", "step", "efficiency")).items():
        if key == "launch":
            values[f"{protocol}.launch"] = value
        else:
            by_kind = fields_of(value, LINK_KINDS) if isinstance(value, Mapping) else dict.fromkeys(LINK_KINDS, value)
            values |= {f"{protocol}.{key}.{kind}": each for kind, each in by_kind.items()}
    return values


def _read_measured(entry: Any) -> Measured:
    if entry == "nothing":
        return Measured(0, 0)
    with located("measured"):
        if not isinstance(entry, Mapping):
            raise InputError(f"write `nothing`, or the largest run as {{gpus: 16, nodes: 2}}, not {quoted(entry)}")
        given = fields_of(entry, ("gpus", "nodes"), ["gpus", "nodes"])
        return Measured(units.whole(given["gpus"], "gpus", least=1), units.whole(given["nodes"], "nodes", least=1))
