"""From what a dump tells of a server to a topology file's content. What it doesn't tell is assumed, with a warning."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eidola_lite import units
from eidola_lite.catalog import Accelerator, load_accelerator
from eidola_lite.catalog.loading import accelerator_entry
from eidola_lite.errors import counted
from eidola_lite.files.disk import bundled
from eidola_lite.files.documents import read_document
from eidola_lite.importers.machines.cards import likely_card, named_card
from eidola_lite.importers.machines.server import MOST_NVLINKS, SAME_SOCKET, SAME_SWITCH, Nic, Server
from eidola_lite.topology.machines import PCIE5_BANDWIDTH
from eidola_lite.topology.saving import FORMAT

Link = dict[str, Any]
# As in the presets: 412 ns from GPU to GPU was measured on H100s, and 400 ns for a peer write on PCIe 5.
_PEER_NS, _PCIE_HOP_NS = 412, 200
# One link of a bridge, on a card that the catalog lists with PCIe. Published; GA102 is the RTX 3090's and A40's chip.
_NVLINK_RATE, _GA102_NVLINK_RATE, _XGMI_RATE, _EARLY_XGMI_RATE = 25e9, 14.0625e9, 50e9, 46e9
_WITH_PARALLEL_XGMI = ("MI250", "MI250X", "MI300A")
_PCIE_RATES = {"Pascal": 15.75e9, "Volta": 15.75e9, "Ampere": 31.5e9, "CDNA": 31.5e9, "CDNA2": 31.5e9}
_NIC_RATES = {
    **dict.fromkeys(["Ampere", "CDNA2"], 25e9),
    **dict.fromkeys(["Hopper", "Blackwell", "CDNA3", "CDNA4"], 50e9),
    "Blackwell Ultra": 100e9,
}
_OLD_NIC_RATE = 12.5e9
"""Assumed, as in the presets of each generation."""
_PRESETS = {
    **{"H200": "dgx-h200", "H800": "dgx-h800", "GH200": "gh200-slingshot", "GB200": "gb200-nvl72"},
    **{"GB300": "gb200-nvl72", "MI210": "mi210", "MI250": "mi250x-slingshot", "MI250X": "mi250x-slingshot"},
    **{"Ampere": "dgx-a100", "Ada Lovelace": "pcie-4090", "Hopper": "dgx-h100"},
    **{"Blackwell": "dgx-b200", "Blackwell Ultra": "dgx-b200"},
}
"""The preset that lends its library to a GPU, or else to its architecture."""
_IN_A_RACK, _GPUS_IN_A_RACK = ("GB200", "GB300"), 72


def node_document(server: Server, path: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a topology file for the server. `options`, the user's keys, say which assumptions matter."""
    doubts = list(server.doubts)
    known = named_card(server) if options.get("accelerator") is None else options["accelerator"]
    card = load_accelerator(likely_card(server) if known is None else known)
    if known is None:
        names = "names only its GPUs' architecture" if server.capability or server.instruction_set else "names no GPU"
        doubts.append(
            f"{names}, so it is taken for {card.name}s, with their link rates. Say which with {path}:accelerator=NAME"
        )
    if not server.shows_peer_links and _has_peer_links(card):
        _assume_peer_links(server, card)
        doubts.append(f"shows only PCIe, so the GPUs are taken to use all of the {card.name}'s {card.link} links")
    elif card.name in _WITH_PARALLEL_XGMI and set(server.peer_links.values()) == {1}:
        doubts.append(
            f"shows one link for each pair, where {card.name}s have several. Add the output of "
            "`rocm-smi --shownodesbw`, or take the XML of a later RCCL"
        )
    islands = server.islands()
    links = [link for number, island in enumerate(islands) for link in _peer_links(server, island, card, number)]
    ports, rack = None, {}
    preset = _PRESETS.get(card.name) or _PRESETS.get(_architecture(card), "mi300x" if server.is_amd else "dgx1-v100")
    if len(islands) > 1:
        pcie_links, ports = _pcie_tree(server, card)
        links += pcie_links
        preset = "pcie-4090"
    elif count := _links_to_rack(server, card):
        links = [_link(("all", "nvswitch"), _link_rate(server, card) * count, _PEER_NS / 2)]
        rack = {"domain": max(_GPUS_IN_A_RACK, len(server.gpus))}
    lender, source = read_document(bundled("topologies")[preset]), f"assumed: carried over from {preset}"
    borrowed = {} if lender["accelerator"] == card.name else {"measured": "nothing"}  # so that each run says so
    network = _network(server, card, ports) | {"latency": lender["network"]["latency"]}
    nodes, domain = units.whole(options.get("nodes", 1), "nodes"), options.get("domain", rack.get("domain", 0))
    if nodes > 1 and ("sites" in options or nodes * len(server.gpus) > units.whole(domain, "domain")):
        doubts += _network_doubts(server, network, options)
    for doubt in doubts:
        warnings.warn(f"{path} {doubt}.", stacklevel=2)
    # Only where peer links reach all GPUs, but not each directly, does a write pass through a GPU.
    pairs = len(server.gpus) * (len(server.gpus) - 1) // 2
    return {
        "format": FORMAT,
        "accelerator": accelerator_entry(card),
        "gpus": server.gpus,
        **rack,
        "forward": len(islands) == 1 and not server.switch_links and len(server.peer_links) < pairs,
        "links": links,
        "switches": sorted({end for link in links for end in link["between"] if isinstance(end, str)} - {"all"}),
        "network": network,
        "library": {**lender["library"], "fitted": [], "source": source, **borrowed},
    }


def _architecture(card: Accelerator) -> str:
    return card.metadata.get("architecture", "")


def _has_peer_links(card: Accelerator) -> bool:
    return (card.link or "").startswith(("NVLink", "xGMI"))


def _links_to_rack(server: Server, card: Accelerator) -> int:
    """A tray's links all go to the rack's switches, though its dump may show them as going to its other GPUs."""
    if card.name not in _IN_A_RACK:
        return 0
    if len(server.gpus) > 2 and not server.switch_links:  # a board whose GPUs form a mesh stands alone
        return server.links_to_switch(server.gpus)
    return min([*server.switch_links.values(), *server.peer_links.values()], default=card.require("link_count"))


def _assume_peer_links(server: Server, card: Accelerator) -> None:
    server.is_amd = card.link == "xGMI"
    if server.is_amd:
        server.peer_links = dict.fromkeys(itertools.combinations(server.gpus, 2), 1)
    else:
        server.switch_links = dict.fromkeys(server.gpus, card.require("link_count"))


def _link_rate(server: Server, card: Accelerator) -> float:
    if _has_peer_links(card):
        return card.require("link_bandwidth")
    if server.is_amd:
        return _EARLY_XGMI_RATE if card.name in ("MI50", "MI100") else _XGMI_RATE
    is_ga102 = _architecture(card) == "Ampere" and card.name not in ("A100", "A800", "A30")
    return _GA102_NVLINK_RATE if is_ga102 else _NVLINK_RATE


def _peer_links(server: Server, island: list[int], card: Accelerator, number: int) -> Iterator[Link]:
    rate = _link_rate(server, card)
    inferred = server.links_to_switch(island, (_has_peer_links(card) and card.link_count) or MOST_NVLINKS)
    for gpu in island:
        if count := server.switch_links.get(gpu, inferred):
            yield _link((gpu, f"nvswitch{number or ''}"), rate * count, _PEER_NS / 2)
    for pair, count in server.peer_links.items():
        if pair[0] in island and not inferred:
            yield _link(pair, rate * count, _PEER_NS)


def _pcie_tree(server: Server, card: Accelerator) -> tuple[list[Link], dict[int, str]]:
    """The links, and what each GPU hangs on: a switch or a socket. A link of unknown rate is one x16."""
    usual = _PCIE_RATES.get(_architecture(card), PCIE5_BANDWIDTH)
    if (card.link or "").startswith("PCIe"):
        usual = card.require("link_bandwidth")
    sockets = server.within(SAME_SOCKET)
    host = {gpu: f"host{number}" for number, socket in enumerate(sockets) for gpu in socket}
    between_hosts = itertools.combinations(dict.fromkeys(host.values()), 2)
    rates: dict[tuple[int | str, str], float] = dict.fromkeys(between_hosts, usual)
    parent = {}
    for number, group in enumerate(server.within(SAME_SWITCH)):
        for gpu in group:
            parent[gpu] = f"pcie{number}" if len(group) > 1 else host[gpu]
            rates[gpu, parent[gpu]] = server.pcie_rates.get(gpu, usual)
        uplink = server.uplink_rates.get(group[0], usual)
        if len(group) > 1:
            rates[parent[group[0]], host[group[0]]] = uplink
        elif group[0] in server.uplink_rates:  # alone under its switch
            rates[group[0], host[group[0]]] = min(uplink, rates[group[0], host[group[0]]])
    return [_link(ends, rate, _PCIE_HOP_NS) | {"kind": "pcie"} for ends, rate in rates.items()], parent


def _used_nics(server: Server) -> list[Nic]:
    """The NICs that NCCL would use: the nearest, and of those the fastest. Others serve storage or management."""
    described = [nic for nic in server.nics if nic.rate] or server.nics
    best = min(((nic.distance, -(nic.rate or 0)) for nic in described), default=None)
    return [nic for nic in described if (nic.distance, -(nic.rate or 0)) == best]


def _network(server: Server, card: Accelerator, parents: dict[int, str] | None) -> dict[str, Any]:
    """`parents` are the PCIe switches or sockets of GPUs that have no peer links to reach a NIC by."""
    nics = _used_nics(server)
    count = min(len(nics), len(server.gpus))
    is_known = bool(nics and nics[0].rate)
    rate = (nics[0].rate if nics else None) or _NIC_RATES.get(_architecture(card), _OLD_NIC_RATE)
    rate = min([rate, *(nic.slot_rate for nic in nics if nic.slot_rate)])
    if is_known:  # several NICs for each GPU count as one of their joint rate
        rate *= len(nics) / count
    source = "bandwidth from the file" if is_known else f"bandwidth assumed, as is usual with the {card.name}"
    network: dict[str, Any] = {"bandwidth": _rate_text(rate), "source": f"{source}; latency assumed"}
    if parents:
        spread = [nics[number * len(nics) // count] for number in range(count)]
        return network | {"ports": [parents[nic.gpu] for nic in spread] or "host0"}
    return network | ({"nics": count} if 0 < count < len(server.gpus) else {})


def _network_doubts(server: Server, network: dict[str, Any], options: Mapping[str, Any]) -> list[str]:
    doubts, nics = [], _used_nics(server)
    count = min(len(nics), len(server.gpus)) or (1 if "ports" in network else len(server.gpus))
    if "nics" not in options and not nics:
        doubts.append(f"shows no NIC, so a node is assumed to have {count}. Say how many with nics=N")
    elif "nics" not in options and count < len(server.nics) and not nics[0].rate:
        doubts.append(
            f"shows {len(server.nics)} NIC ports, and {counted(count, 'NIC')} near the GPUs are taken to carry their "
            "traffic. Say how many do with nics=N"
        )
    if "network_bandwidth" not in options and not (nics and nics[0].rate):
        doubts.append(
            f"gives no rate for a NIC, so {network['bandwidth']} is assumed. Say it with network_bandwidth=RATE"
        )
    return doubts


def _rate_text(rate: float) -> str:
    return f"{rate / 1e9:.12g}GB/s"


def _link(ends: Iterable[int | str], bandwidth: float, latency_ns: float) -> Link:
    return {"between": list(ends), "bandwidth": _rate_text(bandwidth), "latency": f"{latency_ns:g}ns"}
