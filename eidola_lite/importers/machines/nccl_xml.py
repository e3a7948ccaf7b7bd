"""NCCL's topology XML: a server's PCIe tree, and where NCCL wrote it, its NVLinks and the NICs' rates."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring

from eidola_lite import units
from eidola_lite.errors import InputError, located
from eidola_lite.importers.machines.server import OTHER_SOCKET, SAME_SOCKET, SAME_SWITCH, Nic, Server

_LANE_RATES = {2.5: 0.25e9, 5: 0.5e9, 8: 15.75e9 / 16, 16: 31.5e9 / 16, 32: 63e9 / 16, 64: 121e9 / 16}
"""Bytes a second in one PCIe lane, by its GT/s."""
_GPU_CLASSES, _NIC_CLASS, _NVSWITCH_CLASS = ("0x03", "0x12"), "0x02", "0x068000"
_MOST_GPUS = 1024


class _Device(NamedTuple):
    """A card, and where it hangs in the PCIe tree."""

    pci: Element
    socket: Element
    top: Element
    """The device or the switch that hangs on the socket."""

    @property
    def host(self) -> str | None:
        return self.socket.get("host_hash")

    def distance(self, other: _Device) -> int:
        if self.top is other.top:
            return SAME_SWITCH
        return SAME_SOCKET if self.socket is other.socket else OTHER_SOCKET


def read_nccl_xml(content: str) -> Server:
    """The server that the XML describes. GPUs are numbered by their ranks, or where the file has none, in its order."""
    system = fromstring(content)
    tops = [(cpu, top) for cpu in system.findall("cpu") for top in cpu]
    devices = [_Device(pci, cpu, top) for cpu, top in tops for pci in [*top.iter("pci")] or [top]]
    gpus = _gpus(devices)
    distances = {(a, b): gpus[a].distance(gpus[b]) for a, b in itertools.combinations(range(len(gpus)), 2)}
    server = Server(list(range(len(gpus))), distances=distances)
    server.pcie_rates = {number: rate for number, gpu in enumerate(gpus) if (rate := _pcie_rate(gpu.pci))}
    server.uplink_rates = {number: rate for number, gpu in enumerate(gpus) if (rate := _pcie_rate(gpu.top))}
    _describe_gpus(server, gpus)
    _add_peer_links(server, gpus)
    server.nics = [_nic(each, gpus) for each in devices if _is_nic(each.pci)]
    if any(net.get("gdr") == "0" for net in system.iter("net")):
        server.doubts.append("shows NICs without GPUDirect RDMA. The copies through the host are not simulated")
    return server


def _gpus(devices: list[_Device]) -> list[_Device]:
    def rank(device: _Device) -> int:
        gpu = device.pci.find("gpu")
        return 0 if gpu is None else units.whole(gpu.get("rank", gpu.get("dev", "0")).lstrip("-"), "a GPU's rank")

    # Where NCCL has described some GPUs, the others are a vendor's entries for those that the job didn't use.
    found = [each for each in devices if each.pci.find("gpu") is not None]
    found = found or [each for each in devices if each.pci.get("class", "").startswith(_GPU_CLASSES)]
    if not 0 < len(found) <= _MOST_GPUS:
        raise InputError(f"the file holds {len(found):,} GPUs, where NCCL's topology XML has from 1 to {_MOST_GPUS:,}")
    return sorted(found, key=rank)


def _describe_gpus(server: Server, gpus: list[_Device]) -> None:
    first, described = gpus[0], gpus[0].pci.find("gpu")
    about = {} if described is None else described.attrib
    server.shows_peer_links = described is not None
    server.is_amd = first.pci.get("vendor") == "0x1002" or "gcn" in about
    server.has_grace = first.socket.get("arch") == "arm64"
    server.device_id = first.pci.get("device", "").lower().removeprefix("0x")
    server.instruction_set = about.get("gcn", "").lower().removeprefix("gfx").partition(":")[0]
    if not server.is_amd and "sm" in about:  # where RCCL counts compute units
        server.capability = units.whole(about["sm"], "a GPU's sm")
    if len({(gpu.pci.get("device"), each.get("sm")) for gpu in gpus for each in gpu.pci.iter("gpu")}) > 1:
        server.doubts.append(
            "shows GPUs of several kinds, which are all simulated as one. `with_accelerators` mixes them"
        )


def _add_peer_links(server: Server, gpus: list[_Device]) -> None:
    # The dump of a rack holds several hosts, whose bus ids repeat.
    number_of = {(gpu.host, gpu.pci.get("busid", "").lower()): number for number, gpu in enumerate(gpus)}
    for own, gpu in enumerate(gpus):
        for link in (*gpu.pci.iter("nvlink"), *gpu.pci.iter("xgmi")):
            with located(f"GPU {own}"):
                count = units.whole(link.get("count", ""), f"the count of an {link.tag}", least=1, most=100)
            other = number_of.get((gpu.host, link.get("target", "").lower()), own)
            server.is_amd |= link.tag == "xgmi"
            if link.get("tclass") == _NVSWITCH_CLASS:
                server.switch_links[own] = server.switch_links.get(own, 0) + count
            elif other != own:
                server.peer_links[min(own, other), max(own, other)] = count


def _pcie_rate(pci: Element) -> float | None:
    """The rate of a PCIe link, or None where the file says `Unknown`, or gives a width of 0."""
    speed, width = re.match(r"\d+(\.\d+)?", pci.get("link_speed", "")), pci.get("link_width", "")
    if not speed or not re.fullmatch(r"[1-9]\d?", width):
        return None
    return _LANE_RATES.get(float(speed[0]), 0) * int(width) or None


def _is_nic(pci: Element) -> bool:
    return pci.tag == "nic" or pci.find("nic") is not None or pci.get("class", "").startswith(_NIC_CLASS)


def _nic(nic: _Device, gpus: list[_Device]) -> Nic:
    distance, nearest = min((nic.distance(gpu), number) for number, gpu in enumerate(gpus))
    # A port may be listed once for each plugin. One whose rate is unknown has -1.
    ports = {(net.get("name"), net.get("port")): net.get("speed", "-1") for net in nic.pci.iter("net")}
    megabits = sum(units.number(speed, "a NIC's speed") for speed in ports.values() if not speed.startswith("-"))
    return Nic(nearest, distance, megabits * 1e6 / 8 or None, _pcie_rate(nic.pci))
