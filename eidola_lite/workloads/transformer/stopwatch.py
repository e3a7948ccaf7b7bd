"""The least time of a GPU's operations, with no simulation. The groups of a stage keep in step, and none is late."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from eidola_lite.catalog import Accelerator
from eidola_lite.collectives.plan import Plan, Planner
from eidola_lite.collectives.timetable import Timetable
from eidola_lite.topology import Topology
from eidola_lite.topology.device import collective_share
from eidola_lite.topology.links import along
from eidola_lite.units import PS, Floats, Ints
from eidola_lite.workloads.transformer.inference import is_by_flags
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.operations import CollectiveOp, ComputeOp, Exchange, Operation, Overlap

_MOST_DRAINED = 0.95
"""As in the engine, kernels keep a twentieth of the compute units and of the memory bandwidth."""
_SURE = 0.98
"""So much of what a collective takes from kernels is counted, since a small delay may move it beside other ones."""


class LeastTime(NamedTuple):
    """What a collective takes at least."""

    launch_s: float = 0.0
    total_s: float = 0.0
    busy_s: float = 0.0
    """For so long after its launch, it moves `memory_bytes` in and out of each GPU's memory."""
    memory_bytes: float = 0.0
    if_last_s: float = 0.0
    """Its time for a rank that comes well after the others, and so need not wait for their data."""


class Drain(NamedTuple):
    """The shares of a GPU's compute units and memory bandwidth that a collective takes from kernels for a while."""

    start_s: float
    end_s: float
    units: float = 0.0
    memory: float = 0.0


class Groups:
    """All the groups of one kind in a job, such as its tensor groups. Those of a stage run a collective together."""

    def __init__(self, times: CollectiveTimes, gpus: Ints) -> None:
        self._times, self._gpus = times, gpus
        self.least = cache(self._least)

    def _least(self, kind: str, size: float, rows: range, joined: int) -> LeastTime:
        """Time the groups in `rows`, which share the links that they cross. Give the slowest of the first `joined`."""
        families = self._times.planner.families(kind, size, self._gpus)
        load_s, awaited = np.zeros(len(self._times.topology.network.links)), []
        for family in families:
            positions = family.members - rows.start
            links = family.links[(positions >= 0) & (positions < len(rows))]
            np.add.at(load_s, links, np.broadcast_to(self._times.alone(family.plan)[1], links.shape))
            if (own := family.links[(positions >= 0) & (positions < joined)]).size:
                awaited.append((family.plan, own))
        found = []
        for plan, links in awaited:
            alone, shared_s = (
                self._times.alone(plan)[0],
                load_s[links].max() + (plan.launch + plan.copy + plan.drain) / PS,
            )
            found.append(alone._replace(total_s=max(alone.total_s, float(shared_s)), if_last_s=float(shared_s)))
        return max(found, key=lambda each: each.total_s)

    def are_alike(self, kind: str, size: float) -> bool:
        return len(self._times.planner.families(kind, size, self._gpus)) == 1


class CollectiveTimes:
    """What collectives and writes take at least on one machine."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.planner = topology, Planner(topology.network)
        self.alone, self.groups, self.sending = cache(self._alone), cache(self._groups), cache(self._sending)

    def _alone(self, plan: Plan) -> tuple[LeastTime, Floats]:
        """A plan's time with its links to itself, and for how long it keeps each of them busy."""
        layout, timing = plan.layout, plan.timing
        moving = Timetable(timing, np.zeros(layout.ranks, np.int64)).finishes().min()
        ends = (timing.dst_gate, timing.src_gate) if self.topology.network.device else (timing.dst_gate,)
        moved = [timing.bytes_by_rank(each, layout.ranks) for each in ends]
        total_s = int(plan.launch + moving + plan.copy + plan.drain) / PS
        least = LeastTime(plan.launch / PS, total_s, plan.busiest_link_s, float(np.sum(moved, axis=0).min()))
        return least, plan.link_load_s[plan.used_links]

    def _groups(self, gpus: Sequence[int], stride: int, size: int) -> Groups:
        return Groups(self, np.reshape(gpus, (-1, size, stride)).transpose(0, 2, 1).reshape(-1, size))

    def _sending(self, senders: Sequence[int], receivers: Sequence[int]) -> tuple[float, float]:
        """The latency and the seconds for each byte of the first of some writes, which all start together."""
        network = self.topology.network
        routes = network.router.find(*(np.searchsorted(network.gpus, each) for each in (senders, receivers)))
        shares = np.ones(routes.links.shape) if routes.shares is None else routes.shares
        writes = np.bincount(routes.links.ravel() + 1, shares.ravel(), len(network.links) + 1)[1:]
        return int(routes.latency[0]) / PS, float(along(writes / network.links.bandwidth, routes.links[0]).max())


@lru_cache(maxsize=64)
def _times_by_identity(identity: object, seed: int) -> list[CollectiveTimes]:
    return []


def collective_times(topology: Topology) -> CollectiveTimes:
    """Kept for the last machines, since a search asks about thousands of layouts on each."""
    kept = _times_by_identity(topology.network.identity, topology.network.seed)
    if not kept:
        kept.append(CollectiveTimes(topology))
    return kept[0]


class Stopwatch:
    """Times operations on the first block of a stage. As in the engine, a collective slows the kernels beside it."""

    def __init__(self, times: CollectiveTimes, mesh: Mesh, stage: int, card: Accelerator, by_flags: bool = False):
        self._times, self._mesh, self._stage, self._card, self._by_flags = times, mesh, stage, card, by_flags
        self.units = collective_share(card.compute_units, times.topology.network.device)
        """The share of the compute units that a collective holds."""
        self.groups, self.collective = cache(self._groups), cache(self._collective)

    def __call__(self, operations: Iterable[Operation], drains: Sequence[Drain] = (), now_s: float = 0.0) -> float:
        """Give the time at which the operations end, if they start at `now_s` beside these other collectives."""
        for operation in operations:
            if isinstance(operation, ComputeOp):
                cost = _cost(operation, self._card)
                now_s += cost.floor_s
                now_s = max(
                    _done_s(now_s, cost.compute_s, [(each.start_s, each.end_s, each.units) for each in drains]),
                    _done_s(now_s, cost.memory_s, [(each.start_s, each.end_s, each.memory) for each in drains]),
                )
            elif isinstance(operation, Overlap):
                end_s, more = self.beside(operation.beside, now_s)
                now_s = max(end_s, self(operation.main, [*drains, *more], now_s))
            elif isinstance(operation, Exchange):
                now_s += max(self.collective(leg).total_s for leg in operation.legs)
            else:
                now_s += (
                    self.collective(operation).total_s if isinstance(operation, CollectiveOp) else operation.duration
                )
        return now_s

    def beside(self, operations: Iterable[CollectiveOp | Exchange], now_s: float) -> tuple[float, list[Drain]]:
        """Run some collectives on another stream. Give their end, and what they take from the kernels meanwhile."""
        drains = []
        for operation in operations:
            legs = list(map(self.collective, operation.legs if isinstance(operation, Exchange) else [operation]))
            for leg in legs:
                start_s = now_s + leg.launch_s
                drains.append(Drain(start_s, now_s + leg.total_s, units=self.units))
                if leg.busy_s and self._card.memory_bandwidth:
                    share = leg.memory_bytes / leg.busy_s / self._card.memory_bandwidth
                    drains.append(Drain(start_s, start_s + leg.busy_s, memory=share))
            now_s += max(leg.total_s for leg in legs)
        return now_s, drains

    def _collective(self, operation: CollectiveOp) -> LeastTime:
        if operation.splits or (self._by_flags and is_by_flags(operation)):  # these follow no plan that we could ask
            return LeastTime()
        groups, *chosen = self.groups(operation.group)
        least = groups.least(operation.kind, operation.bytes, *chosen)
        is_in_step = operation.group in self._mesh.spans  # two stages are not
        return least if is_in_step else least._replace(total_s=least.if_last_s)

    def _groups(self, name: str) -> tuple[Groups, range, int]:
        """The groups of this name, which of them are the stage's, and how many of those reach into its first block."""
        mesh, width = self._mesh, self._mesh.first_rank(1)
        if name not in mesh.spans:  # each of the stage's GPUs with its peer in another
            low, high = sorted([self._stage, int(name.rpartition(" ")[2])])
            return self._times.groups((*mesh.gpus_of(low), *mesh.gpus_of(high)), width, 2), range(width), 1
        stride, size = mesh.spans[name]
        count, joined = width // size, min(stride, mesh.block) * max(mesh.block // (stride * size), 1)
        rows = range(self._stage * count, (self._stage + 1) * count)
        return self._times.groups(tuple(mesh.gpus), stride, size), rows, joined


_cost = lru_cache(maxsize=16_384)(ComputeOp.cost)


def _done_s(now_s: float, work_s: float, drains: Sequence[tuple[float, float, float]]) -> float:
    """When some work is done, if each of the drains takes its share of the rate from its start to its end."""
    drains = [each for each in drains if each[2] and each[1] > now_s]
    for change_s in sorted(time for each in drains for time in each[:2] if time > now_s):
        taken = sum(share for start_s, end_s, share in drains if start_s <= now_s < end_s)
        rate = 1 - _SURE * min(taken, _MOST_DRAINED)
        if work_s <= rate * (change_s - now_s):
            return now_s + work_s / rate
        work_s, now_s = work_s - rate * (change_s - now_s), change_s
    return now_s + work_s
