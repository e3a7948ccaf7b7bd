"""From a route and the bytes that it carries to the pipe that the link model takes."""

from __future__ import annotations

from typing import Any

from eidola_lite.engine.links.model import Memories, Pipe, Route, RoutedPipe, pipe_figures
from eidola_lite.topology.links import Links
from eidola_lite.units import PS, Floats, Ints


class Pipes:
    """Makes the pipes of a run. Writes that load the same links in the same way get the same pipe."""

    def __init__(self, links: Links, *, are_routed: bool = False) -> None:
        """With `are_routed`, the link model needs pipes that know their routes, which `along` makes."""
        self._links, self.are_routed = links, are_routed
        self._routed: dict[Route, RoutedPipe] = {}
        self._costs: list[float] = (PS / links.bandwidth).tolist()
        self._made: dict[tuple[object, ...], Pipe] = {}

    def get(
        self, route: list[int], wire: list[float], data: float, max_rate: float, memories: Memories, copies: float
    ) -> Pipe:
        """Return the pipe on a route for writes that each stand for `copies`. `pipe_figures` explains the rest."""
        hops = zip(route, map(self._costs.__getitem__, route))
        costs, cap, memories = pipe_figures(hops, wire, data, max_rate, memories)
        costs = self._with_copies(costs, copies)
        key = *costs, cap, memories
        if (pipe := self._made.get(key)) is None:
            pipe = self._made[key] = Pipe(costs, cap, memories)
        return pipe

    def along(self, links: Ints, shares: Floats | None, **rest: Any) -> RoutedPipe:
        """Return the pipe for a padded row of links, and the other fields of a `Route`."""
        used = links >= 0
        route = Route(tuple(links[used].tolist()), None if shares is None else tuple(shares[used].tolist()), **rest)
        if route not in self._routed:
            self._routed[route] = RoutedPipe(self._links, route)
        return self._routed[route]

    def _with_copies(self, costs: list[tuple[int, float]], copies: float) -> list[tuple[int, float]]:
        return costs if copies == 1 else [(link, cost * copies) for link, cost in costs]

    def played_hops(self, routes: Ints, copies: float) -> tuple[Ints, Floats | float]:
        """Return the link that is played for each hop of these routes, and how many times over the hop loads it."""
        return routes, copies
