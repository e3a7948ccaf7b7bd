"""Which wait meets which write when profiles are combined.

A flag is *private* to a part that raises it as often as it waits for it, and is then renamed so that no other part
meets it. Any other flag is *shared*: that is how a producer in one part reaches a consumer in another.

All this is for flags that only rise; `numbering.py` deals with the rest. In a sequence, each part that uses a shared
flag is one *round* of it. A wait's count then goes on from where the round before left off, which suits any producer
that writes often enough. If the producer is a sequence too, and each of its rounds supplies the same round of the
consumer, every round gets a flag of its own. So a sender that runs ahead cannot stand in for one that is behind.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from eidola_lite.profiles.phases.base import Phase, changed, flag_awaited_by, flag_raised_by, peers_of
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import sequences

Rounds = Counter[tuple[str, bool]]
"""How many rounds there are, by the flag and by whether they are those of its waits."""


class _Iteration(NamedTuple):
    """Where a phase stands in a sequence. `counted` is what earlier rounds have added to a wait's count."""

    number: int = 0
    counted: int = 0


def _round_of(phase: Phase) -> _Iteration:
    return phase.__dict__.get("_round") or _Iteration()


def _count_of(wait: Phase) -> int:
    return getattr(wait, "count", 1)


def highest_counts(phases: Iterable[Phase]) -> dict[str, int]:
    """For each flag that these phases wait for, the count that it must reach."""
    counts: dict[str, int] = {}
    for phase in phases:
        if flag := flag_awaited_by(phase):
            counts[flag] = max(counts.get(flag, 0), _count_of(phase))
    return counts


class FlagUse:
    """The flags of one part: those that are `private`, those that are `shared`, and the `rounds` of the shared ones."""

    def __init__(self, roles: Sequence[Role]) -> None:
        raised = _times_raised(roles, by_round=False)
        awaited: set[str] = set()
        unmet: set[str] = set()
        for role in roles:
            for flag, count in highest_counts(role.phases).items():
                awaited.add(flag)
                if any(raised[gpu, flag, 0] < count for gpu in role.gpus):
                    unmet.add(flag)
        self.private = awaited - unmet
        self.shared = unmet | ({flag for _, flag, _ in raised} - self.private)
        self.rounds = Rounds()
        for phase in (phase for role in roles for phase in role.phases if self.shared):
            if (key := _key_of(phase))[0] in self.shared:
                self.rounds[key] = max(self.rounds[key], _round_of(phase).number + 1)


def _key_of(phase: Phase) -> tuple[str, bool]:
    """The phase's flag, which is empty if it has none, and whether it waits for it."""
    awaited = flag_awaited_by(phase)
    return awaited or flag_raised_by(phase) or "", bool(awaited)


def _times_raised(roles: Sequence[Role], *, by_round: bool) -> Counter[tuple[int, str, int]]:
    """Sum what the writes add, by GPU, flag and round. The round is 0 unless they are counted `by_round`."""
    raised: Counter[tuple[int, str, int]] = Counter()
    for role in roles:
        writes = Counter(
            (peers_of(phase), flag, by_round and _round_of(phase).number, getattr(phase, "add", 1))
            for each in sequences(role.streams)
            for phase in each
            if (flag := flag_raised_by(phase))
        )
        for (first_peers, flag, number, add), times in writes.items():
            for peers in role.relation(first_peers):
                for peer in peers:
                    raised[peer, flag, number] += times * add
    return raised


def in_later_round(phase: Phase, earlier: Rounds, counted: Mapping[str, int]) -> Phase:
    """The phase as it is after `earlier` rounds of its flag, whose waits on its GPU went up to `counted`."""
    flag, is_wait = key = _key_of(phase)
    if not earlier[key]:
        return phase
    number, counted_before = _round_of(phase)
    more = counted.get(flag, 0) if is_wait else 0
    later = changed(phase, _round=_Iteration(number + earlier[key], counted_before + more))
    return changed(later, count=_count_of(phase) + more) if more else later


def supplied_by_round(roles: Sequence[Role], flags: set[str]) -> set[str]:
    """Those of the flags whose every wait is met by the writes of its own round."""
    raised, supplied = _times_raised(roles, by_round=True), set(flags)
    for role in roles:
        for phase in role.phases:
            if (flag := flag_awaited_by(phase)) in supplied:
                number, counted = _round_of(phase)
                if any(raised[gpu, flag, number] < _count_of(phase) - counted for gpu in role.gpus):
                    supplied.remove(flag)
    return supplied


def on_flag_of_round(phase: Phase, names: Mapping[str, Sequence[str]]) -> Phase:
    """If `names` gives its flag a name for each round, the phase with its round's name and its count as written."""
    (flag, _), (number, counted) = _key_of(phase), _round_of(phase)
    if flag not in names or not number:
        return phase
    renamed = changed(phase, flag=names[flag][number], _round=None)
    return changed(renamed, count=_count_of(phase) - counted) if counted else renamed
