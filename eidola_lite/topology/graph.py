"""A machine: GPUs, switches and the links between them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from eidola_lite import units
from eidola_lite.catalog import Accelerator
from eidola_lite.errors import InputError, counted, quoted
from eidola_lite.files.disk import PathLike
from eidola_lite.files.documents import write_document
from eidola_lite.files.outputs import check_output
from eidola_lite.topology.checks import SETTINGS, checked_network, with_checked_links
from eidola_lite.topology.damage import note_damage, scale_cut_links
from eidola_lite.topology.framings import frame_links
from eidola_lite.topology.library import Library
from eidola_lite.topology.link_changes import Edge, checked_scale, one_way_round, read_window, with_window
from eidola_lite.topology.network import Network, fix_order
from eidola_lite.topology.overview import notebook_html
from eidola_lite.topology.saving import short_document
from eidola_lite.units.arguments import factors, items

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LinkName = str | int | tuple[Hashable, Hashable]


class Topology:
    """A machine: a checked copy of a networkx graph.

    Its methods leave it as it is, and return changed copies.

    Args:
        graph: Integer nodes are GPUs, and the others are switches. Edges need `bandwidth` (for each direction)
            and `latency`, and may have `kind`, `framing`, `header_bytes`, `max_payload`, `flit_bytes` and `buffer`.
            Nodes may have `accelerator`, `forward` and `wiring_order`, and the graph `accelerator`, `library`,
            `device`, `routing`, `pxn` and `switching`. A near miss of one of these names is an error. In a directed
            graph each edge is one direction.

    Example:
        >>> import networkx as nx
        >>> pair = nx.Graph([(0, 1, {"bandwidth": "100GB/s", "latency": "1us"})])
        >>> el.Topology(pair)
        <Topology graph: 2 x H100, 1 link>
    """

    def __init__(self, graph: nx.Graph | Network) -> None:
        self._network = network = graph if isinstance(graph, Network) else checked_network(graph)
        self._graph: nx.Graph | None = None
        self._graph_as_read: nx.Graph | None = None
        self.name, self.gpus, self.switches = network.name, network.gpus, network.switches

    @property
    def graph(self) -> nx.Graph:
        """The networkx graph. Its shape is frozen, and an edit of its attributes holds for every later run."""
        if self._graph is None:
            self._graph, self._graph_as_read = nx.freeze(self._network.graph.copy()), self._network.graph
        return self._graph

    @property
    def network(self) -> Network:
        """The machine as the simulator reads it, with any edits of `graph`. It is no part of the public interface."""
        if self._graph is not None and not nx.utils.graphs_equal(self._graph, self._graph_as_read):
            self._network, self._graph_as_read = checked_network(self._graph), self._graph.copy()
        return self._network

    @property
    def library(self) -> Library | None:
        """The model of its collective library, if it has one."""
        return self.network.library

    def accelerator(self, gpu: int | None = None) -> Accelerator:
        """What a GPU is.

        Args:
            gpu: Its number. By default the first.

        Returns:
            Its entry in the catalog, or the one that it was given.

        Example:
            >>> el.load_topology("dgx-a100").accelerator(3).name
            'A100'
        """
        network, gpu = self.network, self.gpus[0] if gpu is None else gpu
        network.check_gpus([gpu])
        return network.accelerators[gpu]

    def route(self, src: int, dst: int) -> list[Hashable]:
        """The way that a write takes. Of one that is split over several, the first.

        Args:
            src: The GPU that sends.
            dst: The GPU that receives.

        Returns:
            The GPUs and switches that it passes, both ends included. Under ECMP, a result's `topology` has its run's.

        Example:
            >>> el.load_topology("dgx-h100:nodes=2").route(0, 9)
            [0, 'node0.nvswitch', 1, 'rail1.0', 9]
        """
        network = self.network
        network.check_gpus([src, dst])
        [row] = network.router.find(np.array([network.place_of[src]]), np.array([network.place_of[dst]])).links
        places = [network.place_of[src]]
        for link in row[row >= 0]:
            if network.links.src[link] == places[-1]:
                places.append(network.links.dst[link])
        return [network.nodes[place] for place in places]

    def scaled(self, *, bandwidth: float = 1, latency: float = 1) -> Topology:
        """With all links faster or slower.

        Args:
            bandwidth: The factor for every link's bandwidth.
            latency: The factor for every link's latency, and for the latencies of the library and device models.

        Returns:
            A new topology.

        Example:
            >>> el.load_topology("pair").scaled(bandwidth=2).graph.edges[0, 1]["bandwidth"]
            200000000000.0
        """
        faster, later = units.positive(bandwidth, "bandwidth_scale"), units.number(latency, "latency_scale")
        graph = self.network.graph.copy()
        for _, _, link in graph.edges(data=True):
            link["bandwidth"] *= faster
            link["latency"] *= later
        scale_cut_links(graph, faster, later)
        graph.graph["library"] = self.library and self.library.with_latency_scaled(later)
        if device := self.network.device:
            graph.graph["device"] = device.with_latency_scaled(later)
        return Topology(graph)

    def with_headers(self, header_bytes: units.Quantity, max_payload: units.Quantity) -> Topology:
        """With every link charging for packet headers.

        Args:
            header_bytes: The size of one header.
            max_payload: The most data that one header covers.

        Returns:
            A new topology.

        Example:
            >>> packets = el.load_topology("pair").with_headers(16, "256B")
        """
        return with_framing(self, {"header_bytes": header_bytes, "max_payload": max_payload})

    def with_slow_links(self, links: Mapping[Any, float] | str) -> Topology:
        """With some links degraded. Routes stay as they are, since a library doesn't notice.

        Args:
            links: A factor for the bandwidth of each, as `{(0, 1): 0.5}` or `"0-1@0.5"`. A lone node means all its
                links. With `"0-1@0.5@4us..12us"` a link is slow only for that time of a run.

        Returns:
            A new topology.

        Example:
            >>> el.load_topology("pair").with_slow_links("0-1@0.5").graph.edges[0, 1]["bandwidth"]
            50000000000.0
        """
        named = [f"{_label(name)}@{factor}" for name, factor in links.items()] if isinstance(links, Mapping) else links
        machine, always = self, []
        for item in map(str, items(named, "slow_links")):
            if item.count("@") == 2:
                name, scale, window = item.split("@")
                machine = machine._changed_during(window, name, checked_scale(scale, "slow_links"), "slow_links")
            else:
                always += factors(item, "slow_links")
        if not always:
            return machine
        graph = machine._graph_in_fixed_order()
        for name, factor in always:
            for edge in self._edges_named(name):
                graph.edges[edge]["bandwidth"] = units.bandwidth(graph.edges[edge]["bandwidth"] * factor)
                if factor < 1:
                    note_damage(graph, "slow", edge, factor)
        return Topology(with_checked_links(graph))

    def without_links(self, links: Iterable[LinkName] | str) -> Topology:
        """With some links dead. Routes and rings go round them.

        Args:
            links: The links by their ends, as `[(0, 1)]` or `"0-1+2-3"`. A lone node means all its links.
                With `"0-1@4us..12us"` or `"0-1@4us.."` a link fails during a run, for that time or for good.

        Returns:
            A new topology.

        Example:
            >>> el.topology.ring(4).without_links("0-1").route(0, 1)
            [0, 3, 2, 1]
        """
        machine, always = self, []
        for name in items(links, "cut_links"):
            if isinstance(name, str) and "@" in name:
                name, _, window = name.partition("@")
                machine = machine._changed_during(window, name, 0, "cut_links")
            else:
                always += self._edges_named(name)
        if not always:
            return machine
        graph = machine._graph_in_fixed_order()
        for edge in always:
            note_damage(graph, "cut", edge, dict(graph.edges[edge]))
        graph.remove_edges_from(always)
        graph.graph["link_changes"] = tuple(each for each in machine.network.link_changes if graph.has_edge(*each.edge))
        return Topology(with_checked_links(graph))

    def _changed_during(self, window: str, name: str, factor: float, key: str) -> Topology:
        changes = with_window(self.network.link_changes, edges_named(self, name), factor, *read_window(window, key))
        return Topology(self.network.with_settings(link_changes=changes))

    def _graph_in_fixed_order(self) -> nx.Graph:
        """A copy to damage. A fault doesn't reorder a machine, which was laid out while it was whole."""
        graph = self.network.graph.copy()
        fix_order(graph, self.network.order)
        return graph

    @cached_property
    def _nodes_by_name(self) -> dict[str, Hashable]:
        return {str(node): node for node in self._network.nodes}

    def _edges_named(self, name: LinkName) -> list[tuple[Hashable, Hashable]]:
        nodes, graph = self._nodes_by_name, self.network.graph
        label = _label(name)
        if label in nodes and graph.degree(nodes[label]):
            inward = graph.in_edges(nodes[label]) if graph.is_directed() else ()
            return [*graph.edges(nodes[label]), *inward]
        for cut in (position for position, letter in enumerate(label) if letter == "-"):
            edge = nodes.get(label[:cut]), nodes.get(label[cut + 1 :])
            if graph.has_edge(*edge):
                return [edge]
        # The links of a node that the name does mention are the likeliest to be meant.
        mentioned = [nodes[part] for part in label.split("-") if part in nodes and graph.degree(nodes[part])]
        examples = ", ".join(f"{a}-{b}" for a, b in itertools.islice(graph.edges(mentioned or None), 3))
        raise InputError(f"the topology {self.name} has no link {quoted(label)}. It has links such as {examples}")

    def with_accelerators(self, accelerators: Any) -> Topology:
        """With other GPUs on the same links.

        Args:
            accelerators: One for all GPUs, by name or as an object, or a mapping from some GPUs' numbers to theirs.

        Returns:
            A new topology.

        Example:
            >>> el.topology.switch(4).with_accelerators({3: "A100"}).accelerator(3).name
            'A100'
        """
        graph = self.network.graph.copy()
        if isinstance(accelerators, Mapping) and "name" not in accelerators:
            self.network.check_gpus(accelerators)
            nx.set_node_attributes(graph, dict(accelerators), "accelerator")
        else:
            graph.graph["accelerator"] = accelerators
            for gpu in self.gpus:
                graph.nodes[gpu].pop("accelerator", None)
        return Topology(graph)

    def with_library(self, library: Library | str | None) -> Topology:
        """With another model of the collective library.

        Args:
            library: `"nccl"` for NCCL's own constants, a preset's name, another topology's `library`, or None for
                bare schedules.

        Returns:
            A new topology.

        Example:
            >>> tuned = el.topology.switch(8).with_library("dgx-h100")
        """
        return self._with_settings(library=library)

    def with_routing(self, routing: str | None = None, *, pxn: bool | str | None = None) -> Topology:
        """With another choice among routes.

        Args:
            routing: Where several routes are equally short, `fixed` spreads the pairs of GPUs the same way every
                time, `ecmp` hashes each pair with the run's seed, and `spray` splits each pair's bytes over all.
            pxn: Whether traffic between rails first crosses its node, to the NIC on the receiver's rail.

        Returns:
            A new topology. What is None stays as it was.

        Example:
            >>> el.load_topology("dgx-h100:nodes=2").with_routing(pxn=False).route(0, 9)
            [0, 'rail0.0', 'spine0', 'rail1.0', 9]
        """
        given = {"routing": routing, "pxn": pxn}
        return self._with_settings(**{key: value for key, value in given.items() if value is not None})

    def _with_settings(self, **given: Any) -> Topology:
        return Topology(self.network.with_settings(**{key: SETTINGS[key](value) for key, value in given.items()}))

    def with_device(self, device: Any) -> Topology:
        """With another model of what a GPU pays to issue, fence and poll.

        Args:
            device: A preset's name, to borrow its model; None, for plain arithmetic; or a mapping of
                figures, which change those of this topology's model or of the preset under `like`.

        Returns:
            A new topology.

        Example:
            >>> slow_polls = el.load_topology("dgx-h100").with_device({"poll_from": "memory"})
        """
        network = self.network
        if isinstance(device, Mapping) and "like" not in device and network.device:
            device = network.device.with_figures(device)
        return self._with_settings(device=device)

    def save(self, path: PathLike) -> None:
        """Write a topology file, which `load_topology` reads back.

        Args:
            path: The file: JSON if its name ends in `.json`, and YAML otherwise.

        Example:
            >>> el.topology.ring(4).save("ring.yaml")
            >>> el.load_topology("ring.yaml")
            <Topology ring: 4 x H100, 4 links>
        """
        check_output(self, path, rewrites="topology")
        write_document(path, short_document(self.network))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the machine as its kind is usually drawn.

        Args:
            ax: The matplotlib axes to draw on. By default new ones.

        Returns:
            The axes.

        Example:
            >>> ax = el.topology.ring(4).plot()
        """
        from eidola_lite.topology import picture  # matplotlib is slow to import

        return picture.draw(self.network, ax)

    def __reduce__(self) -> tuple[Any, ...]:
        return Topology, (self.network,)

    def __eq__(self, other: object) -> bool:
        """True for a topology and a result's snapshot of it, until the topology is edited."""
        return isinstance(other, Topology) and self.network.identity is other.network.identity

    def __hash__(self) -> int:
        return len(self.gpus)

    def __repr__(self) -> str:
        return (
            f"<Topology {self.name}: {len(self.gpus)} x {self.accelerator().name}, "
            f"{counted(self.network.graph.number_of_edges(), 'link')}>"
        )

    def _repr_html_(self) -> str:
        return notebook_html(self.network)


def _label(name: LinkName) -> str:
    return "-".join(map(str, name)) if isinstance(name, tuple | list) else str(name)


def edges_named(topology: Topology, name: LinkName) -> list[Edge]:
    """The edges that a user means by `0-1`, `(0, 1)` or a lone node."""
    return [one_way_round(edge, topology.network.graph) for edge in topology._edges_named(name)]


def with_framing(topology: Topology, options: Mapping[str, Any]) -> Topology:
    """The machine with those of FRAMING_KEYS that `options` holds."""
    graph = topology.network.graph.copy()
    frame_links(graph, options)
    return Topology(with_checked_links(graph))


def with_switching(topology: Topology, switching: str) -> Topology:
    return topology._with_settings(switching=switching)


def link_named(topology: Topology, name: LinkName) -> int:
    """Give the number of the link from one node to another."""
    (ends, *_), network = topology._edges_named(name), topology.network
    if not isinstance(name, tuple | list) and str(name) != f"{ends[0]}-{ends[1]}":
        raise InputError(f"{quoted(name)} is a node. Name a link by its two ends, as in {ends[0]}-{ends[1]}")
    src, dst = (np.array([network.nodes.index(end)]) for end in ends)
    return network.links.between(src, dst).item()


def snapshot(topology: Topology, seed: int) -> Topology:
    """The topology as the run with this seed sees it. Later edits of its graph don't reach it."""
    network = topology.network
    return Topology(network.with_settings(seed) if network.routing == "ecmp" and seed != network.seed else network)
