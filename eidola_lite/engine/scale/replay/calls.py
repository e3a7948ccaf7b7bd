"""Collectives in a replay: when each rank is done, given when each starts, for all of a role's groups at once.

While a collective has its links to itself, every finish is the latest of some starts plus fixed lags. So one timetable
for each rank gives a matrix that serves for any starts. Times have a row for each rank and a column for each group.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eidola_lite.collectives.algorithms import BUILT_IN
from eidola_lite.collectives.matching import MatchedCollective, Members, call_of, planned
from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.collective.undisturbed import Undisturbed
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.claims import Claims
from eidola_lite.engine.scale.replay.lags import Lags, blocks_for
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.profiles import Collective
from eidola_lite.profiles.collective_kinds import KINDS
from eidola_lite.profiles.phases.base import with_peers
from eidola_lite.results.columns import rows_by_value
from eidola_lite.units import PS, Floats, Ints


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

    def __init__(
        self, groups: Ints, seats: dict[ScorePart, Seating], planner: Planner, leeway: Leeway, lags: Lags
    ) -> None:
        self.gpus, self.seats = groups.T.copy(), seats
        self.column_at = np.zeros(self.gpus.shape, np.int64)
        """Each rank's column in its part."""
        for seat in seats.values():
            self.column_at[seat.rank, seat.group] = np.arange(len(seat.rank))
        seat = next(iter(seats.values()))
        self.phase, self.count = (phase := seat.phase), len(seat.rows)
        if not KINDS[phase.kind].needs_every_rank or phase.algorithm not in ("auto", *BUILT_IN):
            raise Irregular  # its ranks may be at work at quite different times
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
        self._known_lags, self._was_ever_skewed = lags, False
        self._are_exclusive = all(solver.is_exclusive for solver in self.solvers)

    def _matched(self, members: Ints, planner: Planner) -> MatchedCollective:
        """Plan the first of some alike groups as the engine would, which also checks that its ranks' calls agree."""
        phases = np.empty(self.gpus.shape, object)
        for seat in self.seats.values():
            phases[seat.rank, seat.group] = seat.phase
        gpus = tuple(self.gpus[:, members[0]].tolist())
        is_uneven = self.phase.splits is not None and (phases[:, members] != phases[:, members[:1]]).any()
        if is_uneven:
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
        latest = np.maximum.reduceat(starts, self._firsts) if len(self._firsts) < len(starts) else starts
        ends = np.maximum.reduce(latest[:, None] + self._lags)
        if self._are_exclusive:
            return ends
        # Where its own writes queue for a link, an early rank makes room for a late one.
        return np.maximum(ends, np.rint(starts.mean(axis=0)) + self._alone)

    @property
    def is_exact(self) -> bool:
        """Whether `ends` has given just what the timetable would."""
        return not self._was_ever_skewed or (self._are_exclusive and len(self._firsts) == len(self.gpus))

    @cached_property
    def _firsts(self) -> Ints:
        """The first of each block of ranks that are taken to start together."""
        return np.arange(blocks := blocks_for(self.plans, self.solvers)) * len(self.gpus) // blocks

    @cached_property
    def _lags(self) -> Floats:
        if len(self._firsts) == 1:
            return self._alone[None]
        block_of = np.searchsorted(self._firsts, np.arange(len(self.gpus)), "right") - 1
        lags = [self._known_lags.of(plan, solver, block_of) for plan, solver in zip(self.plans, self.solvers)]
        return self._by_group(lags) + self.launch + self.tail

    def true_ends(self, starts: Floats, group: int) -> Floats:
        """Solve the collective of one group in earnest, from its ranks' starts."""
        skew = tuple((starts - starts.min()).astype(int).tolist())
        if (solution := self.solvers[self.family_of[group]].solve(skew)) is None:
            raise Irregular
        return starts.min() + np.array(solution.finishes) + self.launch[group] + self.tail[group]

    @cached_property
    def drifts_apart(self) -> bool:
        """Whether skew lasts in the slowest group and makes its calls quicker, which `ends` would not show.

        That happens where all ranks queue for a few links: one that gets ahead has them to itself, and gains more.
        """
        group = int(self.duration.argmax())
        if not self.solvers[self.family_of[group]].is_one_round:
            return False
        ends = np.rint(np.random.default_rng(0).random(len(self.gpus)) * self.duration[group] / 5)
        for _ in range(3):
            starts, ends = ends, self.true_ends(ends, group)
        return bool((ends - starts).mean() < self._alone[:, group].mean() - self.duration[group] / 100)

    @cached_property
    def claims(self) -> Claims:
        found = []
        for family, plan in zip(self.families, self.plans):
            on_links, used = plan.layout.on_links, family.plan.used_links
            time, flows = plan.link_load_s[used] * PS, on_links(np.ones(1))[used]
            peak = on_links(plan.hop_s / np.maximum(plan.alone_s, 1e-300)[:, None])[used]
            found.append(np.broadcast_arrays(family.members[:, None], family.links, time, np.minimum(peak, 1), flows))
        return Claims(*(np.concatenate([each.ravel() for each in column]) for column in zip(*found)))

    @property
    def sends_early(self) -> bool:
        """Whether what early ranks send may hold others up: in a short schedule, or while a GPU waits for each call."""
        part, seat = next(iter(self.seats.items()))
        return self.plans[0].layout.rounds <= 3 or part.order.stream.item(seat.rows[0]) == part.order.main

    @cached_property
    def bytes_moved(self) -> tuple[Floats, Floats]:
        """What each rank receives, and what it sends."""
        ranks, timings = len(self.gpus), [plan.timing for plan in self.plans]
        received = self._by_group([each.bytes_by_rank(each.dst_gate, ranks) for each in timings])
        return received, self._by_group([each.bytes_by_rank(each.src_gate, ranks) for each in timings])
