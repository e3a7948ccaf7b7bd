"""A profile on other GPUs than those that it names."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from eidola_lite.errors import InputError, counted, listed
from eidola_lite.profiles import Collective, Phase, Workload
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.base import Peers, changed, peers_of
from eidola_lite.profiles.placement import PLACEMENTS, in_rank_order
from eidola_lite.profiles.profile import build_in, without_noise
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import Streams, distinct_phases, rewrite_alike
from eidola_lite.units.arguments import GPUs, choice, gpu_list


class Placed(Workload):
    """Work whose ranks get their GPUs by a placement, once the machine is known."""

    def __init__(self, work: Workload, placement: str) -> None:
        self._work, self._placement = work, choice(placement, "placement", PLACEMENTS)
        self.name = work.name

    def _build(self, context: BuildContext) -> ProfileData:
        profile = build_in(self._work, context)
        if (ranks := len(_ranks_of(profile))) > len(context.gpus):
            raise InputError(f"placement: {self.name} has {ranks:,} GPUs, and the topology {len(context.gpus):,}")
        return placed_on(profile, in_rank_order(self._placement, context, ranks)[:ranks])

    def _without_noise(self, key: str) -> Workload:
        quieter = without_noise(self._work, key)
        return Placed(quieter, self._placement) if quieter else self


def _ranks_of(profile: ProfileData) -> tuple[int, ...]:
    if profile.has_programs:
        raise InputError(
            "programs name their peers as they run, so they cannot be moved. Give them other GPUs yourself"
        )
    peers = {gpu for role in profile.roles for each in role.all_relations() for to in set(each) for gpu in to}
    return tuple(sorted(peers | set(profile.gpus)))


def placed_on(profile: ProfileData, group: GPUs) -> ProfileData:
    """The profile with its k-th GPU, counting those that it only writes to, on the k-th of `group`."""
    targets = gpu_list(group, "group")
    own = _ranks_of(profile)
    if len(own) != len(targets):
        raise InputError(
            f"group names {counted(len(targets), 'GPU')}, and the workload has {len(own):,}. "
            f"Name as many, or scale a data-parallel trace with gpus={len(targets)}"
        )
    new_number = dict(zip(own, targets))

    @cache
    def renumbered(gpus: Peers) -> Peers:
        return tuple(new_number[gpu] for gpu in gpus)

    def with_group(phase: Phase) -> Phase:
        """Give a collective its group, without which it would span the whole machine."""
        return changed(phase, group=own) if type(phase) is Collective and phase.group is None else phase

    def moved(gpu: int) -> Streams:
        """The new GPU does the old one's work with peers of its own, which is what a role describes."""
        streams = rewrite_alike(profile.gpus[gpu], with_group)
        named = {peers_of(phase) for phase in distinct_phases(streams)} - {()}
        return Role((gpu, new_number[gpu]), streams, {each: [each, renumbered(each)] for each in named}).streams_at(1)

    made: dict[int, Streams] = {}  # GPUs that shared their streams still do
    for gpu, streams in profile.gpus.items():
        if id(streams) not in made:
            made[id(streams)] = moved(gpu)
    gpus = {new_number[gpu]: made[id(streams)] for gpu, streams in profile.gpus.items()}
    return replace(
        profile.with_work(gpus), report=(*profile.report, f"Changed the GPUs to {listed(targets)}, in that order.")
    )
