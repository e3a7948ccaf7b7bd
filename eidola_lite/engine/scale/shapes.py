"""Which GPUs do the same work, if one looks away from the peers that they name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice

from eidola_lite.profiles import Kernel, Phase
from eidola_lite.profiles.phases.base import Peers, peers_of, with_peers
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import rewrite_alike


def shapes_of(roles: Sequence[Role]) -> list[int]:
    """A number for each role, equal for roles whose phases differ in their peers alone.

    Cheap looks come first, so that work which differs is not compared in full.
    """
    if 4 * len(roles) <= sum(len(role.gpus) for role in roles):  # the profile says which GPUs are alike
        return list(range(len(roles)))
    parts = [list(range(len(roles)))]
    for look in (_outline, partial(_first_phases, 4), partial(_first_phases, 32), _all_phases):
        parts = [smaller for part in parts for smaller in _split(part, roles, look)]
    shapes = [0] * len(roles)
    for part in parts:
        for number in part:
            shapes[number] = part[0]
    return shapes


def _split(part: list[int], roles: Sequence[Role], look: Callable[[Role], Hashable]) -> list[list[int]]:
    if len(part) == 1:
        return [part]
    by_look = defaultdict(list)
    for number in part:
        by_look[look(roles[number])].append(number)
    return list(by_look.values())


def _outline(role: Role) -> Hashable:
    return role.phases_each, tuple((name, len(stream)) for name, stream in role.streams.items())


def _first_phases(count: int, role: Role) -> Hashable:
    plain = (phase for phase in role.phases if type(phase) is not Kernel)
    return tuple(map(_Anonymous(), islice(plain, count)))


def _all_phases(role: Role) -> Hashable:
    return tuple(rewrite_alike(role.streams, _Anonymous()).items())


class _Anonymous:
    """Replaces each tuple of peers by a stand-in that says only how long it is, and when it first came up."""

    def __init__(self) -> None:
        self._stand_ins: dict[Peers, Peers] = {}

    def __call__(self, phase: Phase) -> Phase:
        if not (peers := peers_of(phase)):
            return phase
        if peers not in self._stand_ins:
            self._stand_ins[peers] = -1 - len(self._stand_ins), *range(1, len(peers))
        return with_peers(phase, self._stand_ins[peers])
