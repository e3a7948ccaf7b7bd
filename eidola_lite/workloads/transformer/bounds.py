"""The least time that a training step or an answer can take, without building its phases. A search prunes by it.

A step has several bounds, of which the tighter take longer to find. `rough_step_s` counts the kernels, `layered_step_s`
and `replicated_step_s` add traffic, and `least_step_s` walks the schedule.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise, zip_longest
from operator import mul
from typing import Any, NamedTuple

from eidola_lite.topology import Topology
from eidola_lite.workloads.transformer.exchanges import has_exchange, side_by_side
from eidola_lite.workloads.transformer.inference import uses_flags
from eidola_lite.workloads.transformer.job import OUTLINE_ROUNDS, Training
from eidola_lite.workloads.transformer.layers import Layers, Unit
from eidola_lite.workloads.transformer.mesh import Mesh
from eidola_lite.workloads.transformer.models import Model
from eidola_lite.workloads.transformer.operations import CollectiveOp, ComputeOp, Gaps, Operation, leaves
from eidola_lite.workloads.transformer.schedules import BACKWARD, FORWARD, PipelineSchedule, TurnKind, layers_of_chunks
from eidola_lite.workloads.transformer.serving import Serving
from eidola_lite.workloads.transformer.state import State
from eidola_lite.workloads.transformer.stopwatch import CollectiveTimes, Drain, Stopwatch, collective_times
from eidola_lite.workloads.transformer.turns import SlotWork, Visit

_NO_PART_OF_A_LAYER: dict[str, Any] = {
    **dict.fromkeys(["data", "batch", "microbatches", "tokens", "shard_group"]),
    **{"pipeline": 1, "virtual_stages": 1, "schedule": "1f1b", "expert_overlap": False, "sharding": "none"},
}
"""Plain values for the keys on which a layer's least time doesn't depend."""
_PROBE_BYTES = 2**26
"""Stages are alike if their groups take the same time to gather so much."""
_PARTS = 16
"""A backlog of traffic is counted in so many parts of the visit that it slows."""


def least_answer_s(job: Serving, topology: Topology) -> tuple[float, float]:
    """The least time to the first token, and for each later one."""
    watch = Stopwatch(collective_times(topology), job.mesh, 0, job.card, by_flags=uses_flags(job, topology))
    passes = job.passes(job.load_at(0))
    first_s, *later_s = (sum(count * watch(operations) for count, operations in parts) for parts in passes)
    return first_s, sum(map(mul, later_s, job.request.played_counts)) / max(job.request.output - 1, 1)


class _PassTimes(NamedTuple):
    """A microbatch's time in each kind of layer, and last in the head."""

    forward_s: list[float]
    both_ways_s: list[float]
    paired_s: list[float]
    """Both ways, if each way's exchange of tokens runs beside another microbatch's kernels."""


def rough_step_s(job: Training) -> float:
    """A stage's kernels alone, and those that a microbatch takes to reach it. It holds on any links."""
    return _busiest_stage_s(job, _kernel_times(_one_block(job)))


def layered_step_s(job: Training, topology: Topology) -> float:
    """The same with the collectives inside the layers. Neither sharding nor recomputation can bring a step below it."""
    return _busiest_stage_s(job, _layer_times(job, topology))


def _layer_times(job: Training, topology: Topology) -> _PassTimes:
    return _pass_times(_one_block(job), job.recipe.expert_overlap, tuple(job.mesh.gpus), collective_times(topology))


def _busiest_stage_s(job: Training, passes: _PassTimes) -> float:
    # Only in 1F1B must a stage's last turn be followed by whole backward turns on those before it.
    quickest_s = list(map(min, passes.both_ways_s, passes.paired_s))
    passing_s = min((quickest_s if job.recipe.schedule == "1f1b" else passes.forward_s)[:-1])
    layers_of = layers_of_chunks(len(job.model.layers), job.outline.chunks)
    return max(
        layers_of[job.outline.chunks_of[stage][0]].start * passing_s + _own_work_s(job, passes, stage)
        for stage in {holding: stage for stage, holding in enumerate(job.holdings)}.values()
    )


def _own_work_s(job: Training, passes: _PassTimes, stage: int) -> float:
    """The time of all of a stage's turns."""
    counts = [*job.holdings[stage].layers, job.holdings[stage].head]
    alone_s, paired_s = (sum(map(mul, counts, each)) for each in (passes.both_ways_s, passes.paired_s))
    share = _paired_shares(job.model, job.outline)[stage] if job.recipe.expert_overlap else 0.0
    if paired_s < alone_s and (job.microbatches > job.outline.microbatches or not isinstance(job.recipe.schedule, str)):
        share = 1.0  # the outline may have fewer pairs than the schedule
    return (share * paired_s + (1 - share) * alone_s) * job.microbatches / (2 if job.outline.is_mirrored else 1)


@lru_cache(maxsize=1024)
def _paired_shares(model: Model, schedule: PipelineSchedule) -> list[float]:
    """For each stage, the share of its forward passes through layers with experts that have a backward one beside."""
    spans = layers_of_chunks(len(model.layers), schedule.chunks)
    layers = [sum(model.layers[each].experts is not None for each in span) for span in spans]
    return [
        sum(min(layers[turn.chunk] for turn in slot) for slot in row if len(slot) > 1)
        / (sum(layers[turn.chunk] for slot in row for turn in slot if turn.kind == FORWARD) or 1)
        for row in schedule.rows
    ]


def replicated_step_s(job: Training, topology: Topology) -> float:
    """The first stage's traffic with its replicas, which takes one stream, and then its update."""
    watch, passes = Stopwatch(collective_times(topology), job.mesh, 0, job.card), _layer_times(job, topology)
    recipe, layers, held = job.recipe, job.holdings[0].layers, job.experts_held[0] / job.shard.experts
    states = [State(job, each.common_parameters, each.expert_parameters * held) for each in job.layer_shards]
    microbatches = job.microbatches / (2 if job.outline.is_mirrored else 1)
    gathers_s = sum(count * watch(state.gathers()) for count, state in zip(layers, states))
    reductions_s = sum(count * watch(state.reductions(is_final=False)) for count, state in zip(layers, states))
    # In 1F1B every chain of turns ends on the first stage.
    ends_s = [_busiest_stage_s(job, passes) if recipe.schedule == "1f1b" else 0.0]
    if recipe.shards("parameters"):
        ends_s.append((2 * gathers_s + reductions_s) * microbatches)
    elif recipe.shards("gradients"):  # no gradient is there before a microbatch has gone through the whole model
        first_s = min(passes.forward_s[:-1]) * len(job.model.layers)
        ends_s.append(max(gathers_s * recipe.overlap, first_s) + reductions_s * microbatches)
    if recipe.overlap and isinstance(recipe.schedule, str):
        microbatch_s = sum(map(mul, layers, map(min, passes.both_ways_s, passes.paired_s)))
        ends_s.append(gathers_s + reductions_s + max(microbatches - _hiding(job), 0) * microbatch_s)
    return max(ends_s) + watch(State.of(job, job.holdings[0]).update(0))


def _hiding(job: Training) -> int:
    """How many microbatches' work can run beside the first stage's first gathers and its last reductions.

    Those belong to the first and the last turn through each chunk, and a round of microbatches takes a chunk in turn.
    """
    if len(job.outline.chunks_of[0]) == 1:
        return 1
    return job.mesh.pipeline * (2 if job.outline.is_mirrored or job.microbatches % job.mesh.pipeline else 1)


def _one_block(job: Training) -> Training:
    """The job on one block of its mesh, with only the keys on which its layers depend.

    Many layouts come to the same block, and so share what is worked out for it.
    """
    mesh = job.mesh
    recipe = replace(job.recipe, **_NO_PART_OF_A_LAYER, recompute=job.recipe.recomputed)
    data = mesh.block // (mesh.tensor * mesh.context)
    block = Mesh((), mesh.tensor, mesh.context, data, 1, mesh.expert, mesh.expert_tensor, None, mesh.experts_in_a_node)
    return Training(recipe, job.card, block, 1, job.tokens)


@lru_cache(maxsize=8192)
def _units(block: Training) -> list[Unit | None]:
    layers = Layers(block)
    return [*map(layers.layer, block.model.kinds), layers.head if block.model.vocabulary else None]


@lru_cache(maxsize=8192)
def _kernel_times(block: Training) -> _PassTimes:
    def time_s(unit: Unit | None, kinds: str) -> float:
        operations = list(leaves(each for kind in kinds for each in unit.passes[kind])) if unit else []
        gaps_s = sum(each.duration for each in operations if isinstance(each, Gaps))
        return gaps_s + sum(each.cost(block.card).alone_s for each in operations if isinstance(each, ComputeOp))

    forward_s, both_ways_s = (
        [time_s(unit, kinds) for unit in _units(block)] for kinds in (FORWARD, FORWARD + BACKWARD)
    )
    return _PassTimes(forward_s, both_ways_s, both_ways_s)


@lru_cache(maxsize=8192)
def _pass_times(block: Training, has_pairs: bool, gpus: tuple[int, ...], times: CollectiveTimes) -> _PassTimes:
    """Those of the first block. They hold for all only if the others' groups are alike, so that is checked."""
    watch = Stopwatch(times, replace(block.mesh, gpus=gpus), 0, block.card)
    found = _PassTimes([], [], [])
    for unit in _units(block):
        forward, backward = (unit.passes[kind] if unit else () for kind in (FORWARD, BACKWARD))
        collectives = (each for each in leaves((*forward, *backward)) if isinstance(each, CollectiveOp))
        if not all(watch.groups(each.group)[0].are_alike(each.kind, each.bytes) for each in collectives):
            return _kernel_times(block)
        found.forward_s.append(watch(forward))
        found.both_ways_s.append(both_ways_s := found.forward_s[-1] + watch(backward))
        is_paired = has_pairs and has_exchange(forward)
        found.paired_s.append(watch(side_by_side(block, forward, backward)) if is_paired else both_ways_s)
    return found


class _SlotPlan(NamedTuple):
    visits: list[tuple[Visit, Visit | None]]
    """Each with the one that follows it."""
    quiet_s: float | None
    """Its length while the replicas' stream is idle, if it gives that stream nothing to do."""


class _StageClock:
    """The first GPU of a stage, as it goes through its slots. It has a main stream, and one for the replicas."""

    def __init__(self, job: Training, watch: Stopwatch, lengths_s: dict[object, float]) -> None:
        """Stages that are alike share their `watch`, and the `lengths_s` of the visits that it has timed."""
        self._overlap, self._watch, self._lengths_s = job.recipe.overlap, watch, lengths_s
        self.now_s = self._fetched_s = 0.0
        self.stream_s = 0.0
        """When the replicas' stream will have done all that it was given."""
        self.traffic_s = 0.0
        """The time of all that."""
        self.round_s = self.round_traffic_s = self.stream_idle_s = 0.0
        """What the steady round takes of each stream, and for how long the second was idle before that round."""
        self._started: list[Sequence[CollectiveOp]] = []
        """What that stream was given at `now_s`, if it was idle until then."""
        self._started_s = 0.0

    def fetch(self, visit: Visit) -> None:
        if self._overlap and visit.gathers:
            self._start(visit.gathers)
            self._fetched_s = self.stream_s

    def _start(self, operations: Sequence[CollectiveOp]) -> None:
        if self.stream_s <= self.now_s:
            self._started, self._started_s = [], self.now_s
        self._started.append(operations)
        length_s = self._length_s(id(operations), operations)
        self.stream_s = max(self.stream_s, self.now_s) + length_s
        self.traffic_s += length_s

    def _length_s(self, key: object, operations: Sequence[Operation], drains: Sequence[Drain] = ()) -> float:
        if key not in self._lengths_s:
            self._lengths_s[key] = self._watch(operations, drains)
        return self._lengths_s[key]

    def prepare(self, visits: Sequence[Visit], after: Sequence[Visit]) -> _SlotPlan:
        """Plan a slot of these visits, which those `after` follow."""
        pairs = list(zip_longest(visits, [*visits[1:], *after[:1]]))
        if any(each.gathers or each.reductions for each in (*visits, *after[:1])):
            return _SlotPlan(pairs, None)
        return _SlotPlan(pairs, sum(self._length_s(id(each.operations), each.operations) for each in visits))

    def take(self, slot: _SlotPlan) -> float:
        """Go through a slot, and give the time at which it sends its results."""
        if slot.quiet_s is not None and self.stream_s <= self.now_s:
            self.now_s += slot.quiet_s
            return self.now_s
        for visit, following in slot.visits:
            self._work(visit, following)
            sent_s = self.now_s
            self._reduce(visit)
        return sent_s

    def _work(self, visit: Visit, following: Visit | None) -> None:
        """Wait for a visit's weights, fetch those of the following one, and run its operations beside the traffic."""
        self.now_s = max(self.now_s, self._fetched_s)
        if following:
            self.fetch(following)
        if not self._overlap:
            self.now_s += self._length_s(id(visit.gathers), visit.gathers)
        operations, backlog_s = visit.operations, self.stream_s - self.now_s
        alone_s = self._length_s(id(operations), operations)
        if backlog_s <= 0:
            self.now_s += alone_s
        elif self._started_s == self.now_s:
            if (key := (id(operations), *map(id, self._started))) not in self._lengths_s:
                drains = self._watch.beside([each for started in self._started for each in started], 0.0)[1]
                self._length_s(key, operations, drains)
            self.now_s += self._lengths_s[key]
        else:  # a few lengths of the backlog are timed, and it counts as the next shorter one
            parts = min(int(_PARTS * backlog_s / (alone_s or 1)), 2 * _PARTS)
            drains = [Drain(0.0, parts / _PARTS * alone_s, units=self._watch.units)]
            self.now_s += self._length_s((id(operations), "backlog", parts), operations, drains)

    def _reduce(self, visit: Visit) -> None:
        if not self._overlap:
            self.now_s += self._length_s(id(visit.reductions), visit.reductions)
        elif visit.reductions:
            self._start(visit.reductions)

    def skip(self, time_s: float) -> None:
        """Move both streams on, past rounds that are not walked."""
        self.now_s, self.stream_s = self.now_s + time_s, self.stream_s + time_s
        self._fetched_s, self._started_s = self._fetched_s + time_s, self._started_s + time_s


class _SlotFacts(NamedTuple):
    """What the walk needs of an entry in a schedule's order."""

    kind: int
    """Alike slots of a stage have the same number."""
    tasks: tuple[TurnKind, ...]
    next_tasks: tuple[TurnKind, ...]
    """Those of the stage's next slot, if there is one."""
    received: int
    """How many results it gets from other stages."""
    is_steady: bool
    """Whether it is in the round of microbatches that the whole schedule repeats, where its outline has it once."""
    begins_steady: bool


@lru_cache(maxsize=1024)
def _slot_facts(schedule: PipelineSchedule) -> list[_SlotFacts]:
    rows, numbers = [], dict[object, int]()
    for stage, row in enumerate(schedule.rows):
        tasks, steady, forward_turns = [*map(schedule.tasks, row), ()], [], 0
        for slot in row:
            forward_turns += slot[0].kind == FORWARD
            steady.append((forward_turns - 1) // schedule.chunks == OUTLINE_ROUNDS - 2)
        received = [sum(turn.result in schedule.arrivals for turn in slot) for slot in row]
        begins = [now and not before for now, before in zip(steady, [False, *steady])]
        kinds = [numbers.setdefault((stage, *pair), len(numbers)) for pair in pairwise(tasks)]
        rows.append(map(_SlotFacts, kinds, tasks, tasks[1:], received, steady, begins))
    return [next(rows[entry.stage]) for entry in schedule.order]


class _OutlineWalk:
    """Takes each stage's first GPU through the slots of the schedule's outline."""

    def __init__(self, job: Training, topology: Topology) -> None:
        self._job, self._work, self._times = job, SlotWork(job, Layers(job)), collective_times(topology)
        self.watches = [Stopwatch(self._times, job.mesh, stage, job.card) for stage in range(job.mesh.pipeline)]
        in_use = [name for name, (_, size) in job.mesh.spans.items() if size > 1 and job.mesh.pipeline > 1]
        probes = [CollectiveOp("", name, "all_gather", _PROBE_BYTES) for name in in_use]
        alike: dict[object, tuple[Stopwatch, dict[object, float]]] = {}
        self._shared = [alike.setdefault(tuple(map(each.collective, probes)), (each, {})) for each in self.watches]
        self._receiving_s = [watch(self._work.on_receiving()) for watch, _ in self._shared]
        self._sending_s = cache(self._new_sending_s)
        self._plans: dict[int, _SlotPlan] = {}

    def _new_sending_s(self, sender: int, receiver: int) -> float:
        mesh = self._job.mesh
        latency_s, byte_s = self._times.sending(mesh.gpus_of(sender), mesh.gpus_of(receiver))
        return latency_s + byte_s * self._job.hidden_bytes / mesh.tensor

    def clocks(self, skipping: int | None = None, skipped_s: float = 0.0) -> list[_StageClock]:
        """Walk to the end. Before its steady round, the stage `skipping` loses `skipped_s`."""
        schedule, visits_of = self._job.outline, self._work.visits
        clocks = [_StageClock(self._job, *shared) for shared in self._shared]
        for clock, row in zip(clocks, schedule.rows):
            clock.fetch(visits_of(schedule.tasks(row[0]))[0])
        sent: list[tuple[int, float]] = []
        for (stage, _, after), slot in zip(schedule.order, _slot_facts(schedule)):
            clock = clocks[stage]
            for earlier in after:
                sender, sent_s = sent[earlier]
                if sender != stage:
                    clock.now_s = max(clock.now_s, sent_s + self._sending_s(sender, stage))
            if slot.begins_steady:
                clock.stream_idle_s = clock.stream_s - clock.traffic_s
                clock.skip(skipped_s if stage == skipping else 0.0)
            began_s, traffic_before_s = clock.now_s, clock.traffic_s
            clock.now_s += slot.received * self._receiving_s[stage]
            if slot.kind not in self._plans:
                self._plans[slot.kind] = clock.prepare(visits_of(slot.tasks), visits_of(slot.next_tasks))
            sent.append((stage, clock.take(self._plans[slot.kind])))
            if slot.is_steady:
                clock.round_s += clock.now_s - began_s
                clock.round_traffic_s += clock.traffic_s - traffic_before_s
        return clocks


def least_step_s(job: Training, topology: Topology) -> float:
    """The longest chain of slots through the schedule's table, and then a stage's reductions and its update.

    It walks the outline. The rounds that this leaves out are added to the last stage on which they take longest.
    """
    walk, recipe = _OutlineWalk(job, topology), job.recipe
    clocks, left_out = walk.clocks(), (job.microbatches - job.outline.microbatches) // job.mesh.pipeline
    traffic_ends_s = [each.stream_idle_s + each.traffic_s + left_out * each.round_traffic_s for each in clocks]
    if left_out:
        slowest = max(range(len(clocks)), key=lambda stage: (round(clocks[stage].round_s, 12), stage))
        clocks = walk.clocks(slowest, left_out * clocks[slowest].round_s)
    ends_s = []
    for stage, (clock, watch, traffic_end_s) in enumerate(zip(clocks, walk.watches, traffic_ends_s)):
        state = State.of(job, job.holdings[stage])
        reductions = [] if recipe.overlap or recipe.shards("gradients") else state.reductions()
        ends_s.append(max(clock.now_s, clock.stream_s, traffic_end_s) + watch([*reductions, *state.update(stage)]))
    return max(ends_s)
