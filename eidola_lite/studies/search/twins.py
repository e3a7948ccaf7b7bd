"""Machines that no work can tell apart, such as two whose spines differ while one leaf switch joins all nodes."""

from __future__ import annotations

import numpy as np

from eidola_lite.errors import InputError
from eidola_lite.topology.network import Network

_MOST_GPUS = 1024
"""A larger machine has too many pairs to look at every route."""
_WIRING = ("src", "dst", "kind")
_FIGURES = ("bandwidth", "latency", "header", "payload", "flit", "buffer")


def are_twins(one: Network, other: Network) -> bool:
    """Whether two machines of the same GPUs differ only in the figures of links that lie on no route between GPUs."""
    if len(one.gpus) > _MOST_GPUS or one.link_changes or one.graph.graph != other.graph.graph:
        return False
    wiring = ([network.forwards, *(getattr(network.links, name) for name in _WIRING)] for network in (one, other))
    if not all(map(np.array_equal, *wiring)):
        return False
    differs = np.any([getattr(one.links, name) != getattr(other.links, name) for name in _FIGURES], axis=0)
    pairs = np.nonzero(~np.eye(len(one.gpus), dtype=bool))
    try:
        routers = {router for network in (one, other) for router in (network.router, network.library_router)}
        return not any(router.bundle(*pairs).worst(differs).any() for router in routers)
    except InputError:  # some pair has no route
        return False
