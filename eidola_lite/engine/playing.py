"""From a profile to a finished run. This is the one place that chooses the link model and the shortcuts.

A shortcut that cannot be sure in advance is checked afterwards. If it did not keep the tolerance, the run is played
again with less of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar, cast

from eidola_lite.collectives.expansion import Expander, expand_collectives
from eidola_lite.collectives.matching import Matching, OpenMatching, match_collectives
from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.clock import Clock
from eidola_lite.engine.collective.reservations import ReservableLinks
from eidola_lite.engine.collective.undisturbed import NeedsEveryPair
from eidola_lite.engine.links import LinkModel
from eidola_lite.engine.links.changing import ChangingLinks
from eidola_lite.engine.links.fluid import FluidLinks
from eidola_lite.engine.links.log import LinkLog
from eidola_lite.engine.links.packets import PacketLinks, check_packets
from eidola_lite.engine.packet_count import packet_hops
from eidola_lite.engine.pairs import Pairs, find_pairs
from eidola_lite.engine.recording import Recording
from eidola_lite.engine.run import Rig, Run
from eidola_lite.engine.scale.check import groups_to_unfold
from eidola_lite.engine.scale.folded_run import FoldedRun
from eidola_lite.engine.scale.folding import Folding
from eidola_lite.engine.scale.groups import BY_POSITION, Irregular
from eidola_lite.engine.scale.replay.clocks import Pass
from eidola_lite.engine.scale.replay.replaying import effort_of, replayed
from eidola_lite.engine.scale.replay.score import Score
from eidola_lite.engine.scale.symmetry import fold
from eidola_lite.engine.tolerance import DEFAULT_TOLERANCE, Leeway
from eidola_lite.errors import DeadlockError, InputError
from eidola_lite.profiles import Workload
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_size
from eidola_lite.profiles.noise import NoisyRoles
from eidola_lite.profiles.phases.program import HostSide
from eidola_lite.profiles.streams import Streams
from eidola_lite.results.record import Record
from eidola_lite.sync.policy import Policy, treats_gpus_alike
from eidola_lite.topology import Topology
from eidola_lite.topology.link_changes import in_order
from eidola_lite.topology.network import Network
from eidola_lite.units import PS

WORTH_FOLDING = 4_000
"""Fewer phases and writes than this are played sooner than their classes are found."""
QUICK_TO_PLAY = 100_000
"""Up to so many phases, a run that was given no tolerance unfolds whatever it must to be exact."""
WORTH_REPLAYING = 12_000
"""The engine plays and explains fewer phases than this within a second."""
_EVENTS_A_PHASE, _FLOWS_A_PHASE = 3, 400
"""So many events cost as much as a phase, and so do so many flows in a solve."""

AnyRun = TypeVar("AnyRun", bound=Run)


@dataclass
class Player:
    """Plays one profile on one machine, as often as it takes to keep the tolerance."""

    profile: ProfileData
    network: Network
    planner: Planner
    policy: Policy
    seed: int
    tolerance: float | None
    expanded: Matching | None = None
    """If collectives are played as plain writes and waits, this has those that the profile held."""
    may_replay: bool = True

    def __post_init__(self) -> None:
        # To find out only during the run that it is needed would mean running a user's programs twice.
        if self.network.has_packets or self.profile.has_programs:
            self.planner.give_every_pair_a_lane()

    def play(self, may_fold: bool) -> Run | Pass:
        try:
            return (may_fold and self._by_shortcut()) or self._unfolded(may_fold)
        except NeedsEveryPair as reason:
            self.planner.give_every_pair_a_lane()
            try:
                return (may_fold and self._by_shortcut()) or self._unfolded(may_fold)
            except InputError as error:
                raise InputError(f"a large all-to-all must be played pair by pair, since {reason}: {error}") from None

    def _by_shortcut(self) -> FoldedRun | Pass | None:
        """Fold, with ever more detail, but try a replay as soon as that promises to be quicker."""
        if replay := self._replay_rather_than(sum(role.phases_each for role in self.profile.plain_roles)):
            return replay
        is_quick = self.profile.phase_count <= QUICK_TO_PLAY
        detail: Counter[Hashable] = Counter()
        to_unfold, failed = set[Hashable](), None
        while self._is_worth_folding:
            if not (folding := fold(self.profile.roles, self.network, self._pairs, self.planner, detail)):
                break
            if folding.class_counts == failed and any(detail[origin] < BY_POSITION for origin in to_unfold):
                detail.update(to_unfold)  # that told nothing more apart
                continue
            played = folding.played_among(self.profile)
            phases = sum(self.profile.role_of(gpu).phases_each for gpu in played)
            if replay := self._replay_rather_than(phases):
                return replay
            _check_phases(phases)
            try:
                run = self._folded(folding, played)
            except DeadlockError:
                if not is_quick:
                    raise
                return None  # for a report that names every GPU
            if isinstance(run, Pass):
                return run
            tolerance = 0 if is_quick and self.tolerance is None else run.leeway.tolerance
            if not (to_unfold := groups_to_unfold(run, tolerance)):
                return run
            detail.update(dict.fromkeys(to_unfold, 1 if tolerance else BY_POSITION))
            failed = folding.class_counts
        return self._replay_rather_than(self.profile.phase_count)

    @cached_property
    def _pairs(self) -> Pairs:
        return find_pairs(self.profile.plain_roles, self.network)

    @cached_property
    def _has_shortcuts(self) -> bool:
        has_plain_links = not self.network.has_packets and not self.network.link_changes
        return has_plain_links and treats_gpus_alike(self.policy) and self.profile.flags_only_rise

    @cached_property
    def _is_worth_folding(self) -> bool:
        """A lone collective is not: its plan is most of its cost, and is needed either way."""
        amount = self.profile.phase_count + len(self._pairs.use_pair)
        is_large = amount >= WORTH_FOLDING and amount > 2 * len(self.profile.gpus)
        return is_large and self._has_shortcuts and not (self._noise is not None and self._noise.is_random)

    @property
    def _noise(self) -> NoisyRoles | None:
        return self.profile.roles if isinstance(self.profile.roles, NoisyRoles) else None

    def _replay_rather_than(self, phases_to_play: int) -> Pass | None:
        if phases_to_play < WORTH_REPLAYING or self.tolerance == 0 or self.expanded or not self.may_replay:
            return None
        return self.replay if self._has_shortcuts and phases_to_play > 2 * self._replay_effort else None

    @cached_property
    def _replay_effort(self) -> float:
        return effort_of(self.profile)

    @cached_property
    def replay(self) -> Pass | None:
        """The work replayed, whether that is worth it or not. None if it cannot be, within the tolerance."""
        try:
            score = Score(
                self.profile, self.network, self._pairs, self.planner, self.policy, self.tolerance, self._record
            )
            return replayed(score, self._noise, self._fold_with)
        except (Irregular, InputError):  # the engine will play it, or say what is wrong with it
            return None

    def _record(self, profile: ProfileData) -> Record:
        run = replace(self, profile=profile)._every_gpu(is_open=False)
        run.play()
        return Recording(run, run.matching, None)

    def _fold_with(self, noise: NoisyRoles | None) -> Run | None:
        """Fold the same work with less noise, or with none."""
        profile = self.profile.with_roles(self.profile.plain_roles if noise is None else noise)
        player = replace(self, profile=profile, tolerance=self.tolerance or DEFAULT_TOLERANCE, may_replay=False)
        return cast(Run | None, player._by_shortcut())

    def _unfolded(self, may_give_up: bool) -> Run | Pass:
        return self._played(self._every_gpu(is_open=self.profile.has_programs), may_give_up)

    def _played(self, run: AnyRun, may_give_up: bool = True) -> AnyRun | Pass:
        """Only playing shows how much its collectives contend. Once that has proved costly, a replay may take over."""

        def replay_instead(events: int) -> Pass | None:
            return self._replay_rather_than(events // _EVENTS_A_PHASE + run.leeway.work // _FLOWS_A_PHASE)

        run.play(replay_instead if may_give_up else lambda _: False)
        return (may_give_up and vars(self).get("replay")) or run

    def open(self) -> Run:
        """Start a run that its caller will step, and may add work to or change the links of."""
        run = self._every_gpu(is_open=True, is_steerable=True)
        run.begin()
        return run

    def _every_gpu(self, *, is_open: bool, is_steerable: bool = False) -> Run:
        if self._noise is not None:
            self._noise.check_affordable()
        _check_phases(self.profile.phase_count)
        work = dict(self.profile.gpus)
        # A list's collective may meet a program's, so beside programs all are matched as they are called.
        known = {} if self.profile.has_programs else work
        matching = match_collectives(self.profile, self.network, self.planner, known)
        if self.network.has_packets:
            check_packets(packet_hops(self.network, self._pairs, work, matching))
        rig = self._rig(has_collectives=is_open or bool(matching.all), is_steerable=is_steerable)
        if is_open:
            calls = OpenMatching(self.expanded or matching, self.network, self.planner)
            expander = Expander(self.expanded, self.network) if self.expanded else None
            rig = replace(rig, calls=calls, expander=expander)
        return Run(rig, work, matching)

    def _folded(self, folding: Folding, played: list[int]) -> FoldedRun | Pass:
        work: Mapping[int, Streams] = {gpu: self.profile.gpus[gpu] for gpu in played}
        matching = match_collectives(self.profile, self.network, self.planner, work, folding.seats)
        return self._played(FoldedRun(self._rig(has_collectives=bool(matching.all)), work, matching, folding))

    def _rig(self, *, has_collectives: bool, is_steerable: bool = False) -> Rig:
        env, network, leeway = Clock(), self.network, Leeway(self.tolerance)
        log = LinkLog()
        links: LinkModel = (
            PacketLinks(env, network, log) if network.has_packets else FluidLinks(env, len(network.links), leeway)
        )
        if has_collectives:
            links = ReservableLinks(links)
        if network.link_changes or is_steerable:
            links = ChangingLinks(env, network, links, log)
        host = HostSide(Topology(network), partial(self._time_of, env))
        return Rig(env, network, self._pairs, links, log, leeway, self.policy, self.seed, host)

    def _time_of(self, env: Clock, work: Workload) -> float:
        """Play a program's piece of work in a run of its own, on links that stay as they are at this moment."""
        network, planner = self.network, self.planner
        if changes := network.link_changes:
            so_far = in_order(each._replace(time=0) for each in changes if each.time <= env.now)
            network = network.with_settings(network.seed, link_changes=so_far)
        profile = work.build(Topology(network), self.seed).data
        expanded = None
        if self.expanded and (expanded := match_collectives(profile, network, planner)).all:
            profile = expand_collectives(profile, expanded, network)
        player = Player(profile, network, planner, self.policy, self.seed, self.tolerance, expanded)
        return player.play(may_fold=True).makespan / PS


def _check_phases(count: int) -> None:
    advice = "GPUs that are alike are played once, unless fold, the policy, skew, jitter or the links tell them apart"
    check_size(count, "phases to play", f"Use fewer GPUs. {advice}")
