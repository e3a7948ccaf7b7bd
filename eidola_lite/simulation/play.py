"""From what a user asks for to a finished run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import cast

from eidola_lite import units
from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.rates import borrowed_note
from eidola_lite.collectives.expansion import expand_collectives
from eidola_lite.collectives.matching import Matching, match_collectives
from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.deadlock import Deadlocked
from eidola_lite.engine.phases.compute import ComputeHandler
from eidola_lite.engine.phases.wait import flags_waited_for
from eidola_lite.engine.playing import Player
from eidola_lite.engine.programs import played_work
from eidola_lite.engine.recording import Recording
from eidola_lite.engine.run import Run
from eidola_lite.engine.scale.counting import CountedRecord
from eidola_lite.engine.scale.replay.clocks import Pass
from eidola_lite.engine.scale.replay.record import ReplayRecord
from eidola_lite.errors import InputError, located
from eidola_lite.profiles import Compute, Phase, Profile
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_size
from eidola_lite.profiles.periods import PeriodicRoles
from eidola_lite.profiles.roles import Role
from eidola_lite.results.finished import STEERED, FinishedRun
from eidola_lite.results.notes import Note
from eidola_lite.results.record import Record, Replay, StoredRecord
from eidola_lite.results.unfolding import MOST_ROWS
from eidola_lite.runtime.gc_pause import collector_paused
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike, load_profile, load_topology
from eidola_lite.sync.naming import load_policy
from eidola_lite.sync.policy import check_fits
from eidola_lite.topology import Topology
from eidola_lite.topology.basis import basis_note, idle_keys
from eidola_lite.topology.graph import snapshot
from eidola_lite.topology.link_changes import in_order
from eidola_lite.topology.network import Network
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import boolean

_COUNTED = (
    "Tokens that repeat were played once. In tables and timelines each of their phases stands for {} of its like, "
    "and is as long as they are together."
)


class Prelude:
    """Checks the arguments of a run and loads what they name. Its `player` makes the run, which it then sums up."""

    def __init__(
        self,
        workload: WorkloadLike,
        topology: TopologyLike,
        sync: PolicyLike,
        *,
        seed: int,
        tolerance: Quantity | None,
        expand: bool,
        fold: bool,
    ) -> None:
        policy, seed, tolerance = load_policy(sync), units.whole(seed, "seed"), checked_tolerance(tolerance)
        self.expand, self.fold = boolean(expand, "expand"), boolean(fold, "fold")
        with collector_paused():
            self.machine = snapshot(load_topology(topology), seed)
            self.workload = load_profile(workload)
            self.profile = played = self.workload.build(self.machine, seed).data
            network = self.machine.network
            self._periods: PeriodicRoles | None = None
            # One period stands for many only while nothing changes with time.
            if isinstance(played.roles, PeriodicRoles) and tolerance != 0 and not network.link_changes:
                self._periods, played = played.roles, played.roles.base
            _check_gpus(self.profile, network)
            planner = Planner(network, in_switch=not self.expand, exact=tolerance == 0)
            expanded = Matching(planner=planner) if self.expand else None
            if not self.profile.has_programs:
                if self.expand:
                    played, expanded = _expanded(played, network, planner)
                check_fits(policy, network.gpus, lambda: flags_waited_for(played))
        self.player = Player(
            played, network, planner, policy, seed, tolerance, expanded, may_replay=self._periods is None
        )

    def open(self) -> Run:
        """Start a run that its user may watch and change, so that every period must be played."""
        if self._periods is not None:
            work, self._periods = self.profile, None
            if self.expand:
                work, self.player.expanded = _expanded(work, self.player.network, self.player.planner)
            self.player = replace(self.player, profile=work)
        return self.player.open()

    def finished(self, run: Run | Pass, *, is_open: bool = False, is_steered: bool = False) -> FinishedRun:
        if isinstance(run, Pass):
            kernels = [(part.card, [phase for _, phase in part.order.kinds]) for part in run.score.parts]
            notes = [*self.profile.warnings, *self._notes(kernels, run.score.tolerance)]
            settings = self.player.policy, self.player.seed, self.expand, self.fold, run.score.tolerance
            record = ReplayRecord(run, self.profile.metrics)
            return FinishedRun(self.profile, run.score.network, *settings, notes, record, workload=self.workload)
        finished = self._summed_up(run, self._played(run), is_open, is_steered)
        if self.profile.has_programs:  # only now is it known which flags they wait for
            check_fits(self.player.policy, run.network.gpus, lambda: flags_waited_for(finished.profile))
        return finished

    def cut_short(self, stuck: Deadlocked) -> FinishedRun:
        """Sum up a run as far as it got."""
        played, note = self._played(stuck.run), stuck.deadlock.cut_short()
        played = replace(played, metrics=None, warnings=(Note(note, "deadlock"), *played.warnings))
        return self._summed_up(stuck.run, played, is_open=False, is_steered=True)

    def _played(self, run: Run) -> ProfileData:
        """Give the profile with plain phases in the place of programs, and with all that was launched."""
        if not run.has_feeds:
            return self.profile
        roles = [Role((gpu,), streams) for gpu, streams in played_work(run).items()]
        spec = None if run.launches else self.profile.spec
        return replace(self.profile.with_roles(roles), spec=spec)

    def _summed_up(self, run: Run, played: ProfileData, is_open: bool, is_steered: bool) -> FinishedRun:
        player, tolerance = self.player, self.player.tolerance
        periods = None if is_steered else self._periods
        used = run.leeway.tolerance if tolerance or run.leeway.was_used or periods is not None else 0.0
        kernels = cast(ComputeHandler, run.handlers[Compute]).at_measured_rates.values()
        warnings = [*played.warnings, *run.host.warnings, *self._notes(kernels, used), *_many_writes(run)]
        record: Record = Recording(run, player.expanded or run.matching, played.metrics)
        if periods is not None:
            record = CountedRecord(cast(Recording, record), periods, played.metrics)
            warnings.append(
                Note(_COUNTED.format(" or ".join(f"{each:,}" for each in sorted(set(periods.times[1:])))), "counted")
            )
        source = STEERED if is_steered else self.profile if self.profile.has_programs else None
        settings = player.policy, player.seed, self.expand, self.fold and not is_open, used
        network, changes = player.network, in_order(run.link_log.changes)
        if is_steered and changes != network.link_changes:  # the machine keeps what `set_link` did to it
            network = network.with_settings(network.seed, link_changes=changes)
        return FinishedRun(played, network, *settings, warnings, record, source, workload=self.workload)

    def _notes(self, kernels: Iterable[tuple[Accelerator, Iterable[Phase]]], tolerance_used: float) -> Iterator[Note]:
        planner, network = self.player.planner, self.player.network
        kinds: dict[int, tuple[Accelerator, set[tuple[str, str | None]]]] = {}
        for card, phases in kernels:
            own = {(each.kind, each.dtype) for each in phases if type(each) is Compute and each.kind}
            kinds.setdefault(id(card), (card, set()))[1].update(own)
        for card, own in kinds.values():
            if own and (borrowed := borrowed_note(card, sorted(own, key=str))):
                yield Note(borrowed, "borrowed_rates")
        if planner.avoided_switch:
            yield Note(
                "Expanded collectives don't reduce in the switch, which polls no flags; the real library may.",
                "avoided_switch",
            )
        if not network.has_packets and network.links.buffer.min(initial=math.inf) < math.inf:
            yield Note("The links' buffers have no effect, since only switching=packets has queues.", "unused_buffer")
        if tolerance_used and self.player.tolerance is None:
            yield Note(
                f"An exact run would be slow, so times were found to a tolerance of {tolerance_used:.0%}. "
                "Set the tolerance to 0 for an exact run.",
                "tolerance",
            )
        if held := next((plan for plan in planner.plans if plan.is_held_by_buffer), None):
            yield Note(
                f"A channel has only its buffer in flight, so distance limits the rate of {held.kind}. "
                "Raise channel_buffer, as you would NCCL_BUFFSIZE.",
                "channel_buffer",
            )
        if basis := basis_note(network):
            yield Note(basis, "unmeasured")
        yield from (Note(each, "idle_key") for each in idle_keys(network))


def played_again(run: FinishedRun, work: WorkloadLike, machine: TopologyLike, policy: PolicyLike) -> FinishedRun:
    """Play something with the seed and the options of a run."""
    prelude = _like(run, work, machine, policy)
    return prelude.finished(prelude.player.play(run.fold))


def _like(run: FinishedRun, work: WorkloadLike, machine: TopologyLike, policy: PolicyLike) -> Prelude:
    return Prelude(work, machine, policy, seed=run.seed, tolerance=run.tolerance, expand=run.expand, fold=run.fold)


def with_replay(run: FinishedRun) -> FinishedRun:
    """A stored replay has only its sample's rows. Let it be replayed for the others', if they are ever asked for."""
    record = run.record
    if not (isinstance(record, StoredRecord) and record.alike and record.alike.own_totals is not None):
        return run

    @cache
    def replay() -> Replay:
        played = _like(run, Profile(run.work), Topology(run.network), run.sync).player.replay
        # Another release may estimate a little differently.
        if not played or abs(played.makespan - record.makespan) > run.tolerance * record.makespan:
            raise InputError("this result keeps the phases of a sample of its GPUs. Simulate it again for all of them")
        return ReplayRecord(played, None)

    return replace(run, record=replace(record, replay=replay))


def _many_writes(run: Run) -> Iterator[Note]:
    plans = Counter(started.run.plan for started in run.collective_handler.started.values())
    posted = sum(len(actor.outbox.sent) for actor in run.actors())
    writes = posted + sum(plan.timing.write_count * times for plan, times in plans.items())
    if writes > MOST_ROWS and not run.alike():
        yield Note(
            f"The run's {writes:,} writes are kept as totals and schedules. writes_from(gpu) expands those of one GPU.",
            "many_writes",
        )


def checked_tolerance(tolerance: Quantity | None) -> float | None:
    share = None if tolerance is None else units.number(tolerance, "tolerance")
    if share and share > 0.5:
        raise InputError(f"tolerance is a share from 0 to 0.5, such as 0.01 for 1%, not {share:g}")
    return share


def _check_gpus(profile: ProfileData, network: Network) -> None:
    if strangers := profile.gpus.keys() - network.place_of.keys():
        gpu = min(strangers)
        first = next(iter(profile.gpus[gpu].values()))[0]
        with located(first.name if gpu in profile.eidolons and first.name else profile.name):  # a row, in a CSV
            network.check_gpus([gpu])


def expanded(profile: ProfileData, network: Network) -> ProfileData:
    """The profile as `expand=True` plays it."""
    return _expanded(profile, network, Planner(network, in_switch=False))[0]


def _expanded(profile: ProfileData, network: Network, planner: Planner) -> tuple[ProfileData, Matching]:
    check_size(profile.phase_count, "phases", "Leave expand off")
    matching = match_collectives(profile, network, planner)
    return expand_collectives(profile, matching, network) if matching.all else profile, matching
