"""A machine as a poor setup leaves it: with no peer-to-peer, no reduction in the switch, or one thread for all GPUs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.topology.graph import Topology
from eidola_lite.topology.library import PROTOCOLS, SWITCH_PROTOCOLS
from eidola_lite.topology.machines import PCIE4_BANDWIDTH
from eidola_lite.units.arguments import boolean

FAULT_KEYS = ("p2p", "host_bandwidth", "nvls", "launch_gap")
_PCIE_X16 = {
    **dict.fromkeys(["Pascal", "Volta", "Turing"], 15.75e9),
    **dict.fromkeys(["Hopper", "Blackwell", "Blackwell Ultra", "CDNA3"], 63e9),
}
_HOST_LATENCY_S = 400e-9  # assumed, as on pcie-4090


def with_faults(machine: Topology, options: Mapping[str, Any]) -> Topology:
    """The machine with those of `FAULT_KEYS` that `options` holds."""
    if not boolean(options.get("p2p", True), "p2p"):
        rate = units.bandwidth(options.get("host_bandwidth", pcie_bandwidth(machine)), "host_bandwidth")
        machine = _without_nvls(_through_the_host(machine, rate))
    elif "host_bandwidth" in options:
        raise InputError("host_bandwidth needs p2p=false, which sends a node's traffic through its host")
    if "nvls" in options:
        if not boolean(options["nvls"], "nvls"):
            machine = _without_nvls(machine)
        elif not (machine.library and "NVLS" in machine.library.protocols):
            raise InputError(f"nvls=true: the topology {machine.name} has no library that reduces in the switch")
    if "launch_gap" in options:
        if machine.library is None:
            raise InputError("launch_gap needs a topology with a library: add library=nccl to its spec")
        gap_s = units.seconds(options["launch_gap"], "launch_gap")
        machine = machine.with_library(machine.library.with_values({"launch_gap": gap_s}))
    return machine


def pcie_bandwidth(machine: Topology) -> float:
    """The rate of sixteen lanes of the PCIe generation that came with the machine's GPUs."""
    return _PCIE_X16.get(machine.accelerator().metadata.get("architecture", ""), PCIE4_BANDWIDTH)


def _without_nvls(machine: Topology) -> Topology:
    if machine.library is None:
        return machine
    return machine.with_library(machine.library.only(set(PROTOCOLS) - set(SWITCH_PROTOCOLS)))


def _through_the_host(machine: Topology, rate: float) -> Topology:
    """Without the links from GPU to GPU. Each node keeps the PCIe that it has, and a host joins the pieces."""
    graph = machine.network.graph.copy()
    nodes = _joined_by(graph, ("peer", "pcie"))
    graph.remove_edges_from([(a, b) for a, b, kind in graph.edges(data="kind") if kind == "peer"])
    graph.remove_nodes_from([switch for switch in machine.switches if not graph.degree(switch)])
    for _, _, link in graph.edges(data=True):
        if link["kind"] == "pcie":
            link["bandwidth"] = min(link["bandwidth"], rate)
    pieces = _joined_by(graph, ("pcie",))
    for number, node in enumerate(nodes):
        inside = [piece for piece in pieces if piece[0] in node]
        if len(inside) == 1:
            continue
        host = "host" if len(nodes) == 1 else f"node{number}.host"
        for piece in inside:
            top = piece[-1]  # its last switch, or the GPU itself
            if top != host:
                graph.add_edge(top, host, bandwidth=rate, latency=_HOST_LATENCY_S, kind="pcie")
                graph.add_edge(host, top, **graph.edges[top, host])
    nx.set_node_attributes(graph, dict.fromkeys(machine.gpus, False), "forward")
    graph.graph["layout"] = "layers"
    return Topology(graph)


def _joined_by(graph: nx.Graph, kinds: tuple[str, ...]) -> list[list[Hashable]]:
    """The parts that hold a GPU and that links of these kinds join, each with its GPUs first."""
    joined = nx.Graph([(a, b) for a, b, kind in graph.edges(data="kind") if kind in kinds])
    joined.add_nodes_from(graph)
    parts = [
        sorted(part, key=lambda node: (0, node) if isinstance(node, int) else (1, str(node)))
        for part in nx.connected_components(joined)
    ]
    return sorted((part for part in parts if isinstance(part[0], int)), key=lambda part: part[0])
