"""Which GPU a dump is of: by its PCI device id, or else the likeliest for its architecture or its links."""

from __future__ import annotations

from eidola_lite.importers.machines.server import Server
from eidola_lite.topology.machines import PCIE4_BANDWIDTH

_BY_DEVICE_ID = {
    # NVIDIA's, from the list of products in its open kernel modules.
    "1eb8": "T4",
    "20b0": "A100:memory=40GB",
    "20b2": "A100",
    "20b5": "A100:form_factor=PCIe",
    "20f1": "A100:memory=40GB,form_factor=PCIe",
    "20f3": "A800",
    "2203": "RTX_3090_Ti",
    "2204": "RTX_3090",
    "2230": "RTX_A6000",
    "2231": "RTX_A5000",
    "2235": "A40",
    "2236": "A10",
    "2237": "A10G",
    "2321": "H100:form_factor=NVL",
    "2324": "H800",
    "2329": "H20",
    "2330": "H100",
    "2331": "H100:form_factor=PCIe",
    "2335": "H200",
    "233b": "H200:form_factor=NVL",
    "2342": "GH200",
    "2684": "RTX_4090",
    "2685": "RTX_4090D",
    "26b1": "RTX_6000_Ada",
    "26b2": "RTX_5000_Ada",
    "26b3": "RTX_5880_Ada",
    "27b8": "L4",
    "2901": "B200",
    "2941": "GB200",
    "2b85": "RTX_5090",
    "2bb1": "RTX_PRO_6000",
    "2bb5": "RTX_PRO_6000",
    "3182": "B300",
    "31c2": "GB300",
    # The rest are from the PCI ID Repository.
    "15f8": "P100:form_factor=PCIe",
    "15f9": "P100",
    "1db1": "V100:memory=16GB",
    "1db4": "V100:memory=16GB,form_factor=PCIe",
    "1db5": "V100",
    "1db6": "V100:form_factor=PCIe",
    "26b5": "L40",
    "26b9": "L40S",
    "738c": "MI100",
    "7408": "MI250X",
    "740f": "MI210",
    "74a0": "MI300A",
    "74a1": "MI300X",
    "74a5": "MI325X",
    "74b5": "MI300X",
    "74b9": "MI325X",
    "75a3": "MI355X",
}
_BY_CAPABILITY = {
    **{37: "K80", 60: "P100", 61: "P40", 70: "V100", 75: "T4", 80: "A100", 86: "A40", 89: "L40S", 90: "H100"},
    **{100: "B200", 103: "B300", 120: "RTX_PRO_6000"},
}
"""The commonest GPU of each compute capability. Any other capability gets the one before it."""
_BY_INSTRUCTION_SET = {
    **{"900": "Instinct_MI25", "906": "MI50", "908": "MI100", "90a": "MI250X", "910": "MI250X"},
    **{"940": "MI300A", "941": "MI300X", "942": "MI300X", "950": "MI355X"},
    **{"1011": "RadeonPro_V520", "1101": "RadeonPro_V710"},
}
"""The same for AMD. Older versions of RCCL write gfx90a as 910."""
_WITH_EIGHT_NVLINKS = {"A100": "A800", "H100": "H800"}
_BESIDE_GRACE = {"H100": "GH200", "B200": "GB200", "B300": "GB300"}


def named_card(server: Server) -> str | None:
    """Give the spec of the accelerator that the dump's device id stands for, if the catalog has it."""
    return _BY_DEVICE_ID.get(server.device_id)


def likely_card(server: Server) -> str:
    """Name the commonest GPU that fits all that the dump shows."""
    if server.is_amd:
        return _BY_INSTRUCTION_SET.get(server.instruction_set) or _amd_by_links(server)
    island = server.islands()[0]
    to_switch = server.switch_links.get(island[0]) or server.links_to_switch(island)
    if server.capability:
        name = _BY_CAPABILITY[max((each for each in _BY_CAPABILITY if each <= server.capability), default=37)]
    else:
        name = _nvidia_by_links(server, island, to_switch)
    if server.has_grace:
        return _BESIDE_GRACE.get(name, name)
    return _WITH_EIGHT_NVLINKS.get(name, name) if to_switch == 8 else name


def _amd_by_links(server: Server) -> str:
    gpus = len(server.islands()[0])
    if gpus > 4:
        return "MI300X" if len(server.peer_links) == gpus * (gpus - 1) // 2 else "MI250X"
    return "MI210" if server.shows_peer_links else "MI300X"


def _nvidia_by_links(server: Server, island: list[int], to_switch: int) -> str:
    links = to_switch or sum(count for pair, count in server.peer_links.items() if island[0] in pair)
    if server.has_grace and (to_switch or not links):  # a rack's tray, or a lone superchip
        return "B200" if to_switch else "H100"
    if not server.shows_peer_links:
        return "H100" if server.pcie_rates.get(island[0], 0) > PCIE4_BANDWIDTH else "A100"
    if (len(island), links) == (2, 4):
        return "RTX_3090"
    return {0: "A10", 8: "H100"}.get(links) or ("V100" if links <= 6 else "A100" if links <= 12 else "H100")
