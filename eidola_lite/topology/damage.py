"""What `slow_links` and `cut_links` took from a machine, so that a what-if can give it back.

It is kept in the graph's attribute `damage`, as plain values that a result file can hold. A node stands there by its
name as text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import networkx as nx

from eidola_lite.topology.checks import checked_network
from eidola_lite.topology.link_changes import Edge
from eidola_lite.topology.network import Network

Kind = Literal["slow", "cut"]


def note_damage(graph: nx.Graph, kind: Kind, edge: Edge, what: Any) -> None:
    """Remember the factor by which a link was slowed, or the attributes of one that was cut."""
    graph.graph["damage"] = [*(graph.graph.get("damage") or ()), [kind, *map(str, edge), what]]


def scale_cut_links(graph: nx.Graph, bandwidth: float, latency: float) -> None:
    """Let the links that were cut change as all others do."""
    damage = graph.graph.pop("damage", None) or ()
    for kind, a, b, what in damage:
        if kind == "cut":
            what = what | {"bandwidth": what["bandwidth"] * bandwidth, "latency": what["latency"] * latency}
        note_damage(graph, kind, (a, b), what)


def mended(network: Network, kind: Kind) -> Network | None:
    """Give the machine without its slow links or without its cuts, for good or for a time. None if it has none."""
    changes = [each for each in network.link_changes if each.scale < 1 and (each.scale == 0) == (kind == "cut")]
    if not (changes or any(_damage(network, kind))):
        return None
    graph = network.graph.copy()
    for edge, what in _damage(network, kind):
        if kind == "cut":
            graph.add_edge(*edge, **what)
        elif graph.has_edge(*edge):
            graph.edges[edge]["bandwidth"] /= what
    graph.graph["damage"] = [each for each in graph.graph.get("damage") or () if each[0] != kind]
    graph.graph["link_changes"] = tuple(
        each._replace(scale=1) if each in changes else each for each in network.link_changes
    )
    return checked_network(graph)


def _damage(network: Network, kind: Kind) -> Iterator[tuple[Edge, Any]]:
    nodes = {str(node): node for node in network.nodes}
    for each, a, b, what in network.graph.graph.get("damage") or ():
        if each == kind and a in nodes and b in nodes:
            yield (nodes[a], nodes[b]), what
