"""A topology as the other packages read it: numbered nodes, links in arrays, and routes. It never changes."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable
from functools import cached_property, partial
from typing import Any

import networkx as nx
import numpy as np

from eidola_lite.catalog import Accelerator
from eidola_lite.errors import InputError, counted
from eidola_lite.topology.device import Device
from eidola_lite.topology.grid import Grid
from eidola_lite.topology.library import Library
from eidola_lite.topology.link_changes import Edge, LinkChange
from eidola_lite.topology.links import Links
from eidola_lite.topology.nodes import Nodes
from eidola_lite.topology.order import wiring_order
from eidola_lite.topology.rails import RailRoutes
from eidola_lite.topology.routing import Router
from eidola_lite.topology.shortest import ShortestRoutes, Ties

ORDER = "wiring_order"
"""The attribute that fixes each node's turn in the order, where every node has one of its own."""


def fix_order(graph: nx.Graph, nodes: Iterable[Hashable]) -> None:
    """Say in which order a graph's nodes go, so that it is not worked out from the wiring."""
    nx.set_node_attributes(graph, {node: turn for turn, node in enumerate(nodes)}, ORDER)


class Network:
    """The plain inside of a `Topology`, which is what the other packages pass around.

    Arrays name a GPU or a switch by its *place*, which is its index in `nodes`. The GPUs come first there, by number.
    """

    def __init__(self, graph: nx.Graph) -> None:
        self.graph = graph
        self.gpus: tuple[int, ...] = tuple(sorted(node for node in graph if isinstance(node, int)))
        self.switches: tuple[Hashable, ...] = tuple(node for node in graph if not isinstance(node, int))
        self.nodes: tuple[Hashable, ...] = self.gpus + self.switches
        self.place_of = {node: place for place, node in enumerate(self.nodes)}
        self.name: str = graph.name
        self.seed = 0
        self.identity = object()
        """A token that copies share if they differ in their seed only."""
        self.recipe: dict[str, Any] | None = None
        """The content of the file that describes it, if there is one."""
        self.origin: tuple[Any, dict[str, Any]] | None = None
        """The name and the keys that make it anew, if any do."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Routes and orders are worked out again rather than pickled."""
        return Network, (self.graph.copy(),), {"recipe": self.recipe, "origin": self.origin}

    @cached_property
    def links(self) -> Links:
        links = Links.of(self.graph, self.place_of, len(self.gpus))
        fixed = dict(self.graph.nodes(data=ORDER))
        if None in fixed.values() or len(set(fixed.values())) < len(fixed):
            return links.with_order(wiring_order(links, self.forwards))
        is_switch = np.arange(links.nodes) >= links.gpus
        return links.with_order(np.lexsort(([fixed[node] for node in self.nodes], is_switch)))

    @property
    def order(self) -> list[Hashable]:
        """The GPUs, and then the switches, in the order that routes, rings and trees go by."""
        return [self.nodes[place] for place in self.links.order.tolist()]

    def seen_from(self, place: int) -> Network:
        """The same machine, in the order of a walk that starts at this GPU."""
        if place == self.links.order[0]:
            return self
        turned = self._without("servers", "grid", "router", "library_router")
        turned.links = self.links.with_order(wiring_order(self.links, self.forwards, place))
        return turned

    def _without(self, *cached: str) -> Network:
        """A copy that shares all that has been worked out, but for these properties."""
        twin = object.__new__(Network)
        vars(twin).update({name: value for name, value in vars(self).items() if name not in cached})
        return twin

    @cached_property
    def forwards(self) -> np.ndarray:
        """For each place, whether a route may pass through it."""
        forward = dict(self.graph.nodes(data="forward", default=True))
        return np.array([forward[node] for node in self.nodes], bool)

    @cached_property
    def servers(self) -> Nodes:
        """The nodes in a cluster's sense of the word, with their NICs and rails."""
        return Nodes(self.links, self.forwards)

    @cached_property
    def grid(self) -> Grid | None:
        """Its dimensions, if it has several and its GPUs forward from one to another."""
        return Grid.of(self.links) if self.forwards.all() else None

    @property
    def routing(self) -> str:
        return self.graph.graph.get("routing") or "fixed"

    @property
    def has_packets(self) -> bool:
        return self.graph.graph.get("switching") == "packets"

    @property
    def link_changes(self) -> tuple[LinkChange, ...]:
        """What happens to its links during a run, in the order of time."""
        return self.graph.graph.get("link_changes", ())

    def link_name(self, link: int) -> str:
        """One direction of a link, as a spec names it."""
        return f"{self.nodes[self.links.src[link]]}-{self.nodes[self.links.dst[link]]}"

    def links_of(self, edge: Edge) -> list[int]:
        """The entries of `links` for an edge of the graph: two, unless the graph is directed."""
        ends = np.array([self.place_of[end] for end in edge])
        return self.links.between(ends, ends[::-1]).tolist()[: 1 if self.graph.is_directed() else 2]

    @property
    def pxn(self) -> bool:
        """Whether traffic changes rails within its node. By default it does with a library on NVIDIA's GPUs."""
        settings = self.graph.graph
        if settings.get("pxn") is not None:
            return settings["pxn"]
        return settings["library"] is not None and settings["accelerator"].metadata.get("vendor", "NVIDIA") == "NVIDIA"

    @cached_property
    def library_router(self) -> Router:
        """The router for collectives, and for writes that have a `Channel`."""
        return self._router(by_node=self.library is not None, for_collectives=True)

    @cached_property
    def router(self) -> Router:
        """The router for a profile's own writes. Without a device model they go the shortest way, or by `pxn`."""
        if self.device and self.library:
            return self.library_router
        return self._router(by_node=False, for_collectives=False)

    def _router(self, *, by_node: bool, for_collectives: bool) -> Router:
        ties = Ties(self.routing, self.seed, stripes=for_collectives, by_load=self.routing == "fixed")
        shortest = ShortestRoutes(self.links, self.forwards, ties).find
        rails = RailRoutes(self.links, self.forwards, self.servers, ties, pxn=self.pxn)
        router = partial(Router, self.links, self.nodes, self.forwards)
        if for_collectives and self.routing == "fixed" and self.grid and self.grid.is_lattice:
            return router([self.grid.routes])
        if by_node or self.graph.graph.get("pxn"):
            return router([rails.within, rails.across, shortest], rails if self.servers.rails else None)
        return router([shortest, rails.across])

    def with_settings(self, seed: int = 0, **settings: Any) -> Network:
        """The same wiring, with other attributes of the graph as a whole, or with another seed for ECMP."""
        changed = self._without("router", "library_router")
        changed.graph, changed.seed, changed.origin = copy.copy(self.graph), seed, None if settings else self.origin
        changed.graph.graph = self.graph.graph | settings
        changed.identity = object() if settings else self.identity
        return changed

    @cached_property
    def accelerators(self) -> dict[int, Accelerator]:
        """What each GPU is."""
        usual, own = self.graph.graph["accelerator"], dict(self.graph.nodes(data="accelerator"))
        return {gpu: own[gpu] or usual for gpu in self.gpus}

    @property
    def library(self) -> Library | None:
        return self.graph.graph["library"]

    @property
    def device(self) -> Device | None:
        return self.graph.graph["device"]

    def check_gpus(self, gpus: Iterable[int]) -> None:
        for gpu in gpus:
            if gpu not in self.place_of:
                can_grow = gpu > self.gpus[-1] and "network" in (self.recipe or ())
                advice = ". Give it more with the key nodes=N" if can_grow else ""
                raise InputError(
                    f"the topology {self.name} has no GPU {gpu}: it has {counted(len(self.gpus), 'GPU')}, "
                    f"{self.gpus[0]} to {self.gpus[-1]}{advice}"
                )
