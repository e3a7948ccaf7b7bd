"""From a machine to what a topology file holds. `files` reads it back."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import networkx as nx

from eidola_lite import units
from eidola_lite.catalog.loading import accelerator_entry
from eidola_lite.topology.device import device_entry
from eidola_lite.topology.library import library_entry
from eidola_lite.topology.link_changes import change_entries
from eidola_lite.topology.network import ORDER, Network

VERSION = 3
FORMAT = f"eidola-topology/{VERSION}"
_MODELS = ("library", "device", "routing", "pxn", "switching", "link_changes")


def short_document(network: Network) -> dict[str, Any]:
    """A machine that came from a file keeps that form, so that `nodes` still works on it."""
    if not network.recipe:
        return topology_document(network)
    recipe = {key: value for key, value in network.recipe.items() if key not in _MODELS}
    return _with_numbers(recipe) | {"format": FORMAT} | _models_of(network)


def _with_numbers(value: Any) -> Any:
    """Our reader keeps numbers as text, which YAML would write in quotes."""
    if isinstance(value, Mapping):
        return {_with_numbers(key): _with_numbers(_with_unit(str(key), item)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,9}", value) else value


def _with_unit(key: str, value: Any) -> Any:
    """In Python a rate or a time may be a plain number, but in a file it needs its unit."""
    if isinstance(value, Real) and key.endswith(("bandwidth", "latency")):
        return (units.exact_bandwidth if key.endswith("bandwidth") else units.exact_time)(float(value))
    return value


def _models_of(network: Network) -> dict[str, Any]:
    """They are spelled out, so that a file keeps its meaning when the presets are fitted anew."""
    settings = network.graph.graph
    models = {key: settings[key] for key in ("routing", "pxn", "switching")}
    models["link_changes"] = change_entries(network.link_changes, _names(network)) or None
    models["library"] = network.library and library_entry(network.library)
    models["device"] = network.device and device_entry(network.device)
    return {key: value for key, value in models.items() if value is not None}


def topology_document(network: Network) -> dict[str, Any]:
    """Every node, link and figure spelled out."""
    graph, gpus = network.graph, network.gpus
    names = _names(network)
    document: dict[str, Any] = {
        "format": FORMAT,
        "name": network.name,
        "layout": graph.graph.get("layout", "auto"),
        "accelerator": accelerator_entry(graph.graph["accelerator"]),
        "gpus": len(gpus) if gpus[-1] == len(gpus) - 1 else list(gpus),
        "switches": [names[switch] for switch in network.switches],
    }
    kinds: dict[Any, list[str]] = {}
    for gpu, kind in network.accelerators.items():
        if kind != graph.graph["accelerator"]:
            kinds.setdefault(kind, []).append(str(gpu))
    if kinds:
        document["accelerators"] = {"+".join(owners): accelerator_entry(kind) for kind, owners in kinds.items()}
    if closed := [name for name, forwards in zip(names.values(), network.forwards) if not forwards]:
        document["forward"] = False if tuple(closed) == gpus else dict.fromkeys(closed, False)
    if nx.get_node_attributes(graph, ORDER):
        document["order"] = [names[node] for node in network.order]
    if nx.get_node_attributes(graph, "tiers"):  # the file is one node, so any reach below its size marks its switches
        document["reach"] = 1
    if graph.is_directed():
        document["directed"] = True
    document["links"] = [
        {"between": [names[a], names[b]], **link}
        | {"bandwidth": units.exact_bandwidth(link["bandwidth"]), "latency": units.exact_time(link["latency"])}
        for a, b, link in graph.edges(data=True)
    ]
    return document | _models_of(network)


def _names(network: Network) -> dict[Hashable, int | str]:
    return {node: node if isinstance(node, int) else _switch_name(node) for node in network.nodes}


def _switch_name(node: Hashable) -> str:
    name = str(node)
    return f"switch{name}" if name.isdecimal() or name in ("all", "") else name
