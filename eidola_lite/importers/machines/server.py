"""What a dump tells of one server, whichever tool wrote it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

Pair = tuple[int, int]
"""Two GPUs, the lower number first."""
SAME_SWITCH, SAME_BRIDGE, SAME_SOCKET, OTHER_SOCKET = range(4)
"""How far apart two PCIe devices are."""
MOST_NVLINKS = 18


class Nic(NamedTuple):
    """A network card, or one port of it."""

    gpu: int
    """The GPU that is nearest to it."""
    distance: int
    rate: float | None = None
    slot_rate: float | None = None
    """The rate of its PCIe link."""


@dataclass
class Server:
    """The GPUs of one server and what joins them. Most dumps name neither the GPU's model nor any rate."""

    gpus: list[int]
    is_amd: bool = False
    peer_links: dict[Pair, int] = field(default_factory=dict)
    """The NVLinks or xGMI links that a pair is shown with."""
    switch_links: dict[int, int] = field(default_factory=dict)
    """The links that a GPU is known to have to an NVSwitch."""
    shows_peer_links: bool = True
    distances: dict[Pair, int] = field(default_factory=dict)
    """How far apart on PCIe two GPUs are, where the dump says so."""
    pcie_rates: dict[int, float] = field(default_factory=dict)
    uplink_rates: dict[int, float] = field(default_factory=dict)
    """The rates of each GPU's own PCIe link, and of the link from its switch to the socket."""
    nics: list[Nic] = field(default_factory=list)
    device_id: str = ""
    capability: int = 0
    instruction_set: str = ""
    """What the dump says of the GPUs: their PCI id, and NVIDIA's `sm` or AMD's `gcn`."""
    has_grace: bool = False
    """Whether there are signs that the GPUs sit beside NVIDIA's own CPU."""
    doubts: list[str] = field(default_factory=list)
    """What the user should be told."""

    def islands(self) -> list[list[int]]:
        """The groups of GPUs that peer links join."""
        return self._groups([*self.peer_links, *itertools.pairwise(self.switch_links)])

    def within(self, most: int) -> list[list[int]]:
        """The groups of GPUs that share a PCIe switch, or a socket."""
        return self._groups(pair for pair, distance in self.distances.items() if distance <= most)

    def _groups(self, pairs: Iterable[Pair]) -> list[list[int]]:
        graph = nx.Graph(list(pairs))
        graph.add_nodes_from(self.gpus)
        return sorted(map(sorted, nx.connected_components(graph)))

    def links_to_switch(self, island: list[int], most: int = MOST_NVLINKS) -> int:
        """NV12 between every pair is 12 links to a switch, where a GPU's `most` are too few for 12 to each."""
        counts = {self.peer_links.get(pair, 0) for pair in itertools.combinations(island, 2)}
        if self.is_amd or len(counts) != 1 or len(island) <= 2:
            return 0
        return max(counts) if max(counts) * (len(island) - 1) > most else 0
