"""Collectives in a replay: when each rank is done, given when each starts, for all of a role's groups at once.

While a collective has its links to itself, every finish is the latest of some starts plus fixed lags. So one timetable
for each rank gives a matrix that serves for any starts. Times have a row for each rank and a column for each group.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import networkx as nx
import numpy as np

from eidola_lite.collectives.matching import MatchedCollective, Members, call_of, planned
from eidola_lite.collectives.plan import Planner
from eidola_lite.collectives.timetable import PER_LANE, Timetable, Timing
from eidola_lite.engine.collective.undisturbed import Undisturbed
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.profiles import Collective
from eidola_lite.profiles.phases.base import Peers, with_peers
from eidola_lite.results.columns import rows_by_value
from eidola_lite.units import PS, Floats, Ints

_MOST_STEPS_FOR_LAGS = 1_000_000
"""In a larger collective, neighbouring ranks are taken together, as if all had started with the last of them."""
_LONG_AFTER = 2**56


@dataclass(frozen=True, eq=False)
class Seating:
    """Where the GPUs of one part stand in a meeting's groups, and the rows at which they call it."""

    rank: Ints
    group: Ints
    cell: Ints
    """The same as one index into the flat array of ranks by groups."""
    rows: Ints
    phase: Collective

    @cached_property
    def columns_of(self) -> dict[int, list[int]]:
        """The part's columns in each group."""
        return defaultdict(list, {group: own.tolist() for group, own in rows_by_value(self.group).items()})


class Meeting:
    """One call, as some groups make it again and again. Its ranks may be of several parts."""

    def __init__(self, groups: Ints, seats: dict[ScorePart, Seating], planner: Planner, leeway: Leeway) -> None:
        self.gpus, self.seats = groups.T.copy(), seats
        self.column_at = np.zeros(self.gpus.shape, np.int64)
        """Each rank's column in its part."""
        for seat in seats.values():
            self.column_at[seat.rank, seat.group] = np.arange(len(seat.rank))
        self.phase = phase = next(iter(seats.values())).phase
        call = call_of(phase, phase.group or tuple(groups[0].tolist()))
        self.families = planner.families(call.kind, call.bytes, groups, call.algorithm, call.root)
        self.matched = [self._matched(family.members, planner) for family in self.families]
        self.plans = [matched.plan for matched in self.matched if matched.plan]
        self.solvers = [Undisturbed(plan, plan.layout.routes, 1.0, leeway) for plan in self.plans]
        if any(plan.layout.pairs_on_link is not None for plan in self.plans) or not all(
            solver.can_be_solved for solver in self.solvers
        ):
            raise Irregular
        self.family_of = np.zeros(len(groups), np.int64)
        for number, family in enumerate(self.families):
            self.family_of[family.members] = number
        self.launch = self._by_group([plan.launch for plan in self.plans])
        self.tail = self._by_group([plan.copy + plan.drain for plan in self.plans])
        self.busy = self._by_group([plan.busiest_link_s * PS for plan in self.plans])
        finishes = self._by_group([solution.finishes for each in self.solvers if (solution := each.solve(()))])
        self.duration = finishes.max(axis=0)
        """From the last rank's entry until all have sent and received everything."""
        self._alone = finishes + self.launch + self.tail
        self._was_ever_skewed = False

    def _matched(self, members: Ints, planner: Planner) -> MatchedCollective:
        """Plan the first of some alike groups as the engine would, which also checks that its ranks' calls agree."""
        phases = np.empty(self.gpus.shape, object)
        for seat in self.seats.values():
            phases[seat.rank, seat.group] = seat.phase
        gpus = tuple(self.gpus[:, members[0]].tolist())
        is_uneven = self.phase.splits is not None and (phases[:, members] != phases[:, members[:1]]).any()
        if is_uneven or self.phase.root is not None:
            raise Irregular
        own = {id(seat.phase): with_peers(seat.phase, gpus) for seat in self.seats.values()}
        ranks = Members(gpus, {gpu: rank for rank, gpu in enumerate(gpus)})
        matched = MatchedCollective(ranks, [own[id(phase)] for phase in phases[:, members[0]]])
        matched.plan = planned(matched, 1, planner)
        return matched

    def _by_group(self, by_family: object) -> Floats:
        return np.ascontiguousarray(np.moveaxis(np.array(by_family, float), 0, -1)[..., self.family_of])

    def ends(self, starts: Floats) -> Floats:
        """Give the end of each rank's phase, from its start."""
        if not self._was_ever_skewed and (starts == starts[0]).all():
            return starts + self._alone
        self._was_ever_skewed = True
        if len(self._firsts) < len(starts):
            starts = np.maximum.reduceat(starts, self._firsts)
        return np.maximum.reduce(starts[:, None] + self._lags)

    @property
    def is_exact(self) -> bool:
        """Whether `ends` has given just what the timetable would."""
        return not self._was_ever_skewed or len(self._firsts) == len(self.gpus)

    @cached_property
    def _firsts(self) -> Ints:
        """The first of each block of ranks that are taken to start together."""
        ranks, steps = len(self.gpus), max(plan.timing.write_count for plan in self.plans)
        are_exclusive = all(solver.is_exclusive for solver in self.solvers)
        blocks = min(max(_MOST_STEPS_FOR_LAGS // steps, 1), ranks) if are_exclusive else 1
        return np.arange(blocks) * ranks // blocks

    @cached_property
    def _lags(self) -> Floats:
        """For each block of ranks, how long after its start each rank ends at the earliest."""
        if len(self._firsts) == 1:
            return self._alone[None]
        block_of = np.searchsorted(self._firsts, np.arange(len(self.gpus)), "right") - 1
        return self._by_group([_lags(plan.timing, block_of) for plan in self.plans]) + self.launch + self.tail

    def error_at(self, starts: Floats, group: int) -> float:
        """Solve one group's collective in earnest, and give by how much its ranks end later than `ends` says."""
        own = starts[:, group]
        solution = self.solvers[self.family_of[group]].solve(tuple(np.rint(own - own.min()).astype(int).tolist()))
        if solution is None:
            raise Irregular
        true_end = own.min() + np.mean(solution.finishes) + self.launch[group] + self.tail[group]
        return float(true_end - self.ends(starts)[:, group].mean())

    @cached_property
    def link_times(self) -> tuple[Ints, Ints, Floats]:
        """For each link of each group: the group, the link, and for how long the collective needs all of it."""
        found = []
        for family, plan in zip(self.families, self.plans):
            times = plan.layout.on_links(plan.hop_s * plan.layout.steps[:, None])[family.plan.used_links]
            found.append(np.broadcast_arrays(family.members[:, None], family.links, times * plan.chunks * PS))
        group, link, time = (np.concatenate([each.ravel() for each in column]) for column in zip(*found))
        return group, link, time

    @cached_property
    def bytes_moved(self) -> tuple[Floats, Floats]:
        """What each rank receives, and what it sends."""

        def at(timing: Timing, gates: Ints) -> Floats:
            return np.bincount(timing.gate_rank[gates] + 1, timing.lane_bytes, len(self.gpus) + 1)[1:].astype(float)

        timings = [plan.timing for plan in self.plans]
        received = self._by_group([at(timing, timing.dst_gate) for timing in timings])
        return received, self._by_group([at(timing, timing.src_gate) for timing in timings])


def _lags(timing: Timing, block_of: Ints) -> Ints:
    """Solve a copy of the collective for each block, in which that block starts long after the others."""
    blocks, ranks, gates = np.arange(block_of[-1] + 1)[:, None], len(block_of), len(timing.gate_rank)
    lanes: dict[str, Any] = {name: np.concatenate([getattr(timing, name)] * len(blocks)) for name in PER_LANE}
    copies = replace(
        timing,
        **lanes,
        src_gate=(timing.src_gate + gates * blocks).ravel(),
        dst_gate=(timing.dst_gate + gates * blocks).ravel(),
        gate_rank=np.where(timing.gate_rank < 0, -1, timing.gate_rank + ranks * blocks).ravel(),
    )
    finishes = Timetable(copies, ((block_of == blocks) * _LONG_AFTER).ravel()).finishes()
    return finishes.reshape(-1, ranks) - _LONG_AFTER


def arrange_meetings(parts: list[ScorePart], planner: Planner, leeway: Leeway) -> list[Meeting]:
    """Find the parts' collectives, and assign each to the rows that call it."""
    meetings = []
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
                meetings.append(Meeting(groups, seats, planner, leeway))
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
