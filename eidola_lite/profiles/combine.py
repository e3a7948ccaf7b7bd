"""Profiles one after another, or side by side."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from eidola_lite.profiles import flags
from eidola_lite.profiles.data import ProfileData, regrouped
from eidola_lite.profiles.limits import check_size
from eidola_lite.profiles.metrics import OfFirstIteration
from eidola_lite.profiles.numbering import Numbering, numberings
from eidola_lite.profiles.phases.base import Phase, changed
from eidola_lite.profiles.phases.collective import Collective
from eidola_lite.profiles.phases.compute import LATE_START, Idle
from eidola_lite.profiles.phases.program import Program
from eidola_lite.profiles.roles import Role
from eidola_lite.profiles.streams import Streams, distinct_phases, has_programs, rewrite_alike, to_yielded


def side_by_side(parts: Sequence[ProfileData]) -> ProfileData:
    """The parts at once, each on streams of its own."""
    names = _Names(parts, at_once=True)
    taken: set[str] = set()
    stream_names = [
        _fresh_names({name for role in part.roles for name in role.streams}, taken, number)
        for number, part in enumerate(parts, start=1)
    ]

    def work_of(gpu: int) -> Streams:
        streams = {}
        for part, renaming, new_name in zip(parts, names.renamings, stream_names):
            for name, stream in rewrite_alike(part.gpus.get(gpu, {}), renaming.apply).items():
                streams[new_name[name]] = stream
        return streams

    rounds = flags.Rounds()
    for renaming in names.renamings:
        rounds |= renaming.rounds
    return names.with_rounds_apart(_joined(regrouped(parts, work_of), parts, None), rounds)


def in_sequence(parts: Sequence[ProfileData]) -> ProfileData:
    """The parts one after another. Each GPU goes on to the next as soon as it is done itself."""
    check_size(sum(role.phases_each for part in parts for role in part.roles), "phases", "Repeat it fewer times")
    names = _Names(parts, at_once=False)
    rounds = flags.Rounds()
    rounds_before = []
    for renaming in names.renamings:
        rounds_before.append(flags.Rounds({key: rounds[key] for key in renaming.rounds if key in rounds}))
        rounds.update(renaming.rounds)

    def work_of(gpu: int) -> dict[str, list[Phase]]:
        so_far: dict[str, list[Phase]] = {}
        latest: list[str] = []
        counted: dict[str, int] = {}
        for part, renaming, earlier in zip(parts, names.renamings, rounds_before):
            if gpu not in part.gpus:
                continue
            streams = rewrite_alike(part.gpus[gpu], renaming.apply)
            if earlier:
                streams = rewrite_alike(streams, partial(flags.in_later_round, earlier=earlier, counted=counted))
            if renaming.rounds:
                counted |= flags.highest_counts(distinct_phases(streams))
            if so_far:
                streams = _with_own_clock(streams, so_far)
                if part.has_programs and has_programs(streams):
                    streams = _with_clock_in_programs(streams, tuple(_last_id(so_far, name) for name in latest))
                streams = _following(streams, so_far, latest)
            for name, stream in streams.items():
                so_far.setdefault(name, []).extend(stream)
            latest = list(streams)
        return so_far

    recorded = [part.recorded_s for part in parts if part.recorded_s is not None]
    roles = regrouped(parts, work_of)
    return names.with_rounds_apart(
        _joined(roles, parts, sum(recorded) if len(recorded) == len(parts) else None), rounds
    )


def repeated(parts: Sequence[ProfileData]) -> ProfileData:
    """Put the iterations of one workload in sequence. The metrics are those of the first."""
    whole, first = in_sequence(parts), parts[0]
    if (metrics := first.metrics) is None:
        return whole
    lengths = [(tuple(role.gpus), {name: len(each) for name, each in role.streams.items()}) for role in first.roles]
    return replace(whole, metrics=OfFirstIteration(metrics, lengths))


def as_written(flag: str) -> str:
    """A flag's name without the numbers that keep it apart from those of other parts."""
    return re.sub(r"(#\d+)+$", "", flag) if "#" in flag else flag


def job_number(stream: str) -> str:
    """The numbers in a stream's name that keep it apart from the same stream of other jobs, if it has any."""
    return "".join(re.findall(r"#\d+", stream)) if "#" in stream else ""


def _joined(roles: list[Role], parts: Sequence[ProfileData], recorded_s: float | None) -> ProfileData:
    return ProfileData(
        roles,
        name=" + ".join(dict.fromkeys(part.name for part in parts)),
        recorded_s=recorded_s,
        report=[line for part in parts for line in part.report],
        warnings=[line for part in parts for line in part.warnings],
    )


def _last_id(so_far: dict[str, list[Phase]], name: str) -> str:
    """Give the id of a stream's last phase, which gets one if it has none."""
    if so_far[name][-1].id is None:
        so_far[name][-1] = changed(so_far[name][-1], id=f"end of {name} at {len(so_far[name])}")
    return str(so_far[name][-1].id)


def _following(streams: Streams, so_far: dict[str, list[Phase]], before: Iterable[str]) -> Streams:
    """The streams, each held back until the streams `before` have ended."""
    held = {}
    for name, (first, *rest) in streams.items():
        ends = tuple(_last_id(so_far, other) for other in before if other != name)
        held[name] = (changed(first, after=first.after + ends) if ends else first, *rest)
    return held


def _with_own_clock(streams: Streams, so_far: dict[str, list[Phase]]) -> Streams:
    """Replace each `at` by an `after` on a stream of idle phases, so that it counts from the part's start."""
    times = sorted({phase.at for phase in distinct_phases(streams) if phase.at})
    if not times:
        return streams
    name = "clock"
    while name in streams:
        name += "'"
    ticks = {time: f"{name} {len(so_far.get(name, ())) + index}" for index, time in enumerate(times)}

    def relative(phase: Phase) -> Phase:
        return changed(phase, at=None, after=(*phase.after, ticks[phase.at])) if phase.at else phase

    gaps = zip([0, *times], times)
    clock = tuple(Idle(time - earlier, name=LATE_START, id=ticks[time]) for earlier, time in gaps)
    return rewrite_alike(streams, relative, in_programs=False) | {name: clock}


def _with_clock_in_programs(streams: Streams, ends: tuple[str, ...]) -> Streams:
    """Have each `at` that a program yields count from the last of these ends, which only the run can tell."""

    def relative(phase: Phase) -> Phase:
        return changed(phase, at=None, after=phase.after + ends, _late=(phase.at, len(ends))) if phase.at else phase

    def in_program(phase: Phase) -> Phase:
        return phase.with_change(partial(to_yielded, relative)) if type(phase) is Program else phase

    return rewrite_alike(streams, in_program, in_programs=False)


def on_the_runs_clock(phase: Phase, end_of: Callable[[str], float]) -> Phase:
    """Give such a phase its `at` back. `end_of` tells when the phase with an id ended."""
    if not (late := phase.__dict__.get("_late")):
        return phase
    delay, ends = late
    return changed(phase, at=max(map(end_of, phase.after[-ends:])) + delay, after=phase.after[:-ends], _late=None)


@dataclass(frozen=True)
class _Renaming:
    """New names for one part's private flags, its ids and its collectives' tags, and the rounds of its shared flags."""

    private: dict[str, str]
    ids: dict[str, str]
    tags: dict[str, str]
    rounds: flags.Rounds

    def apply(self, phase: Phase) -> Phase:
        if phase.id is not None or phase.after:
            after = tuple(self.ids[label] for label in phase.after)
            phase = changed(phase, id=phase.id and self.ids[phase.id], after=after)
        if (flag := getattr(phase, "flag", None)) in self.private:
            return changed(phase, flag=self.private[flag])
        if isinstance(phase, Collective):
            return changed(phase, tag=self.tags[phase.tag or ""] or None)
        return phase


class _Names:
    """Gives each of some parts names that cannot meet those of another part."""

    def __init__(self, parts: Sequence[ProfileData], *, at_once: bool) -> None:
        self.renamings: list[_Renaming | Numbering] = []
        if not all(part.flags_only_rise for part in parts):
            self.renamings += numberings(parts, at_once=at_once)
            return
        used = {part: _names_in(part.roles) for part in dict.fromkeys(parts)}
        self._flags_taken = {flag for use, _, _ in used.values() for flag in use.shared}
        ids_taken: set[str] = set()
        tags_taken: set[str] = set()
        for number, part in enumerate(parts, start=1):
            use, ids, tags = used[part]
            private = _fresh_names(use.private, self._flags_taken, number)
            labels = _fresh_names(ids, ids_taken, number), _fresh_names(tags, tags_taken, number)
            self.renamings.append(_Renaming(private, *labels, use.rounds))

    def with_rounds_apart(self, whole: ProfileData, rounds: flags.Rounds) -> ProfileData:
        """Give each round of a shared flag a flag of its own, where producers and consumers match round by round."""
        both_ends = {flag: (rounds[flag, False], rounds[flag, True]) for flag, _ in rounds}
        most = {flag: max(ends) for flag, ends in both_ends.items() if min(ends) and max(ends) > 1}
        if not most or not (supplied := flags.supplied_by_round(whole.roles, set(most))):
            return whole
        names = {
            flag: [flag, *(_fresh_names({flag}, self._flags_taken, later + 1)[flag] for later in range(1, most[flag]))]
            for flag in sorted(supplied)
        }
        return whole.rewritten(partial(flags.on_flag_of_round, names=names))


def _names_in(roles: Sequence[Role]) -> tuple[flags.FlagUse, set[str], set[str]]:
    """A part's flags, its ids and its collectives' tags."""
    phases = [phase for role in roles for phase in role.phases]
    ids = {phase.id for phase in phases if phase.id is not None}
    return flags.FlagUse(roles), ids, {phase.tag or "" for phase in phases if isinstance(phase, Collective)}


def _fresh_names(names: set[str], taken: set[str], number: int) -> dict[str, str]:
    """Each name as it is, or with the part's number where it is taken. Adds the outcome to `taken`."""
    fresh = {}
    for name in sorted(names):
        candidate = name
        while candidate in taken or (candidate != name and candidate in names):
            candidate = f"{candidate}#{number}"
        taken.add(candidate)
        fresh[name] = candidate
    return fresh
