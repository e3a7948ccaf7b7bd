"""Which collective phases of a replay's parts are one meeting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import networkx as nx
import numpy as np

from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting, Seating
from eidola_lite.engine.scale.replay.lags import Lags
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.profiles import Collective
from eidola_lite.profiles.phases.base import Peers
from eidola_lite.results.columns import rows_by_value
from eidola_lite.units import Ints


def arrange_meetings(parts: list[ScorePart], planner: Planner, leeway: Leeway) -> list[Meeting]:
    """Find the parts' collectives, and assign each to the rows that call it."""
    meetings, lags = [], Lags()
    for groups, relations in _circles(parts):
        cell_of = np.full(groups.max() + 1, -1)
        cell_of[groups.ravel()] = np.arange(groups.size)
        if len({part for part, _ in relations}) < len(relations) or groups.size != sum(
            len(part.gpus) for part, _ in relations
        ):
            raise Irregular
        series: dict[object, dict[ScorePart, Ints]] = defaultdict(dict)
        for part, first in relations:
            if any(gpu not in group for gpu, group in zip(part.role.gpus, _relation(part, first))):
                raise Irregular
            for name, rows in _calls_on(part, first).items():
                series[name][part] = rows
        for rows_in in series.values():
            if len(rows_in) < len(relations) or len(set(map(len, rows_in.values()))) > 1:
                raise Irregular
            kinds = np.array([part.order.kind[rows] for part, rows in rows_in.items()])
            alike = kinds[0] if len(kinds) == 1 else np.unique(kinds, axis=1, return_inverse=True)[1].ravel()
            for calls in rows_by_value(alike).values():
                seats = {}
                for part, rows in rows_in.items():
                    group, rank = np.divmod(cell_of[part.gpus], groups.shape[1])
                    phase = cast(Collective, part.order.phases[rows[calls[0]]])
                    seats[part] = Seating(rank, group, rank * len(groups) + group, rows[calls], phase)
                meetings.append(Meeting(groups, seats, planner, leeway, lags))
                for part, seat in seats.items():
                    part.assign(seat.rows, meetings[-1])
    return meetings


def _circles(parts: list[ScorePart]) -> Iterator[tuple[Ints, list[tuple[ScorePart, Peers | None]]]]:
    """Yield sets of groups, each with the parts that fill them, and the group that each part's first GPU names."""
    graph = nx.Graph()
    for number, part in enumerate(parts):
        named = dict.fromkeys(phase.group for _, phase in part.order.kinds if type(phase) is Collective)
        for first in named:
            if len(first or part.network.gpus) > 1:
                distinct = {id(group): group for group in _relation(part, first)}
                graph.add_edges_from(((number, first), (-1, group)) for group in distinct.values())
    for circle in nx.connected_components(graph):
        groups = sorted(group for number, group in circle if number < 0)
        if len(set(map(len, groups))) > 1 or len({gpu for group in groups for gpu in group}) < sum(map(len, groups)):
            raise Irregular
        relations = sorted((each for each in circle if each[0] >= 0), key=lambda each: each[0])
        yield np.array(groups), [(parts[number], first) for number, first in relations]


def _relation(part: ScorePart, first: Peers | None) -> list[Peers]:
    return list(part.role.relation(first)) if first else [part.network.gpus] * len(part.gpus)


def _calls_on(part: ScorePart, group: Peers | None) -> dict[object, Ints]:
    """Give the rows of a part's calls on one group, by their stream and their tag."""
    kinds: dict[object, list[int]] = defaultdict(list)
    for number, (stream, phase) in enumerate(part.order.kinds):
        if type(phase) is Collective and phase.group == group:
            kinds[part.order.streams[stream], phase.tag].append(number)
    return {name: np.flatnonzero(np.isin(part.order.kind, numbers)) for name, numbers in kinds.items()}
