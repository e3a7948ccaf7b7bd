"""A plausible machine for any accelerator, from its count and its links."""

from __future__ import annotations

from typing import Any

import networkx as nx

from eidola_lite import units
from eidola_lite.catalog import Accelerator, load_accelerator
from eidola_lite.topology.builders import GraphBuilder, all_pairs, even_shape, torus_edges
from eidola_lite.topology.graph import Topology
from eidola_lite.units import Quantity

PCIE4_BANDWIDTH, PCIE5_BANDWIDTH = 31.5e9, 63e9
_TORUS_DIMENSIONS = {"NeuronLink1": 1, "NeuronLink2": 2, "NeuronLink3": 2}
_MESH_LINKS = ("NVLink1", "NVLink2", "xGMI", "RoCE")


def machine(accelerator: Any, latency: Quantity = "0.5us", library: Any = None) -> Topology:
    """A plausible machine of one kind of GPU: a switch, a full mesh, a torus or PCIe, as its links are usually wired.

    Presets are closer to real machines.

    Args:
        accelerator: With its count, as in `4xMI300X`. The machine has `count` x `chips` GPUs.
        latency: From one GPU to its neighbour. The default is assumed.
        library: `"nccl"`, a preset's name, another topology's `library`, or None for bare schedules.

    Returns:
        The machine.

    Example:
        >>> el.topology.machine("4xMI300X").graph.edges[0, 1]["bandwidth"]
        64000000000.0
    """
    card = load_accelerator(accelerator)
    count = units.whole(card.count * card.chips, "count", least=1)
    wiring = GraphBuilder(str(card), count, {"accelerator": card, "library": library})
    if count > 1:
        _wire(wiring, card, units.seconds(latency, "latency"))
    return wiring.topology()


def _wire(wiring: GraphBuilder, card: Accelerator, latency: float) -> None:
    gpus, link = wiring.gpus, card.link or "switch"
    rate, links = card.require("link_bandwidth"), card.link_count or 1
    is_bridged = card.metadata.get("form_factor") == "NVL"
    if link.startswith("PCIe") or is_bridged:
        nx.set_node_attributes(wiring.graph, False, "forward")
        wiring.join(((gpu, "host") for gpu in gpus), PCIE5_BANDWIDTH if is_bridged else rate, latency / 2, "pcie")
        if is_bridged:
            wiring.join(zip(gpus[::2], gpus[1::2]), rate * links, latency)
    elif link.startswith("ICI") or link in _TORUS_DIMENSIONS:
        sides = even_shape(len(gpus), _TORUS_DIMENSIONS.get(link, min(max(links // 2, 1), 3)))
        wiring.graph.graph["layout"] = "x".join(map(str, sides))
        wiring.join(torus_edges(sides), rate, latency)
    elif link.startswith(_MESH_LINKS):
        # A board gives each peer a fixed share of the links, however few GPUs are in use.
        board = 4 if card.name == "MI300A" or link.startswith("NVLink") else 8
        per_peer = max(links // (board - 1), 1) if len(gpus) <= board else links / (len(gpus) - 1)
        wiring.graph.graph["layout"] = "circle"
        wiring.join(all_pairs(gpus), rate * per_peer, latency)
    else:
        wiring.join(((gpu, "switch") for gpu in gpus), rate * links, latency / 2)
