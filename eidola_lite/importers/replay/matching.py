"""Which recorded kernels on different ranks are one and the same collective."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from eidola_lite.errors import InputError, listed
from eidola_lite.importers.replay.alignment import SAME_CLOCK, Alignment, Moment, align
from eidola_lite.importers.replay.events import POINT_TO_POINT, ROOTED, UNEVEN, CommCall, Event, Group, Ranks, calls_in
from eidola_lite.importers.replay.names import is_library_kernel
from eidola_lite.importers.replay.splits import work_out_splits
from eidola_lite.importers.report import Report
from eidola_lite.profiles.collective_kinds import KINDS

_ENDS_TOGETHER = (None, *(name for name, kind in KINDS.items() if kind.needs_every_rank))
_ADVICE = "Are the files of one run, and whole? One rank's file can be loaded alone, and the others then mirror it"


@dataclass(eq=False)
class CallSeries:
    """One rank's calls on one communicator. Where the trace names none, each stream is taken for one."""

    rank: int
    origin: int
    events: list[Event] = field(default_factory=list)
    calls: list[CommCall] = field(default_factory=list)
    shift: int = 0
    """How many calls it recorded before the first series of its communicator began."""

    @cached_property
    def moments(self) -> list[Moment]:
        """Its calls on the clock that the ranks share."""
        return [
            Moment(self.origin + event.start, self.origin + event.end, call.kind in _ENDS_TOGETHER, call.sequence)
            for event, call in zip(self.events, self.calls)
        ]

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the trace says of its group."""
        return self.calls[0].group, self.calls[0].group_name, self.calls[0].group_size


Communicator = list[CallSeries]
"""The series of the ranks that make the same calls together."""


def find_communicators(ranks: Ranks) -> tuple[list[Communicator], list[tuple[int, int, int]]]:
    """The series of different ranks that belong together, and the offsets between clocks that they show."""
    communicators: list[Communicator] = []
    offsets: list[tuple[int, int, int]] = []

    def join(series: CallSeries, candidates: list[Communicator], must_meet: bool) -> bool:
        for members in candidates:
            leader = members[0]
            is_full = len(members) == leader.calls[0].group_size
            if is_full or leader.identity != series.identity or any(each.rank == series.rank for each in members):
                continue
            found = _align(leader, series, ranks[series.rank].is_graph)
            if found and (found.meets or not must_meet):
                series.shift = found.shift
                members.append(series)
                if found.offset is not None and found.meets:
                    offsets.append((leader.rank, series.rank, found.offset))
                return True
        return False

    for series in _all_series(ranks):
        # Among groups that the trace doesn't name, only timing tells twins apart.
        if not join(series, communicators, must_meet=series.calls[0].group is None):
            communicators.append([series])
    for members in [members for members in communicators if len(members) == 1]:
        others = [each for each in communicators if each is not members]
        if len(members) == 1 and join(members[0], others, must_meet=False):
            communicators.remove(members)
    return communicators, offsets


def _all_series(ranks: Ranks) -> list[CallSeries]:
    found: dict[tuple[object, ...], CallSeries] = {}
    _lend_groups(ranks)
    for rank, event, call in calls_in(ranks):
        if call.kind != POINT_TO_POINT:
            key = rank, call.group, call.group_name or (None if call.group else event.stream)
            series = found.get(key) or found.setdefault(key, CallSeries(rank, ranks[rank].origin))
            series.events.append(event)
            series.calls.append(call)
    return list(found.values())


def _lend_groups(ranks: Ranks) -> None:
    """The profiler leaves some kernels without their args. If all others on the stream name one group, it is theirs."""
    streams = defaultdict(list)
    for rank, event, call in calls_in(ranks):
        if call.kind != POINT_TO_POINT and is_library_kernel(event.name):
            streams[rank, event.stream].append(call)
    for calls in streams.values():
        named = {(call.group, call.group_name, call.group_size) for call in calls} - {(None, None, None)}
        for call in calls if len(named) == 1 else ():
            call.group, call.group_name, call.group_size = next(iter(named))


def _align(first: CallSeries, second: CallSeries, is_graph: bool) -> Alignment | None:
    def agree(i: int, j: int) -> bool:
        return _agree(first.calls[i], second.calls[j])

    if not is_graph:
        return align(first.moments, second.moments, agree)
    is_same = len(first.calls) == len(second.calls) and all(agree(i, i) for i in range(len(first.calls)))
    return Alignment(0, None, True) if is_same else None


def _agree(first: CommCall, second: CommCall) -> bool:
    if first.kind and second.kind and first.kind != second.kind:
        return False
    may_differ = first.kind in UNEVEN or (first.may_be_uneven and second.may_be_uneven)
    return may_differ or first.bytes == second.bytes or None in (first.bytes, second.bytes)


def _same_calls(members: Communicator) -> list[dict[int, Event]]:
    """Each collective's kernel on every rank that recorded it, in order."""
    found: dict[int, dict[int, Event]] = defaultdict(dict)
    for series in members:
        for index, event in enumerate(series.events):
            found[index - series.shift][series.rank] = event
    return [found[index] for index in sorted(found)]


def settle(communicators: list[Communicator], ranks: Ranks, world: Group | None, report: Report) -> None:
    """Give each call that can be simulated its series, group, kind and size. The others keep `series` None."""
    spans = {rank: trace.span for rank, trace in ranks.items()}
    for number, members in enumerate(communicators):
        if not any(call.kind and call.bytes is not None for series in members for call in series.calls):
            continue
        group = _group(members, communicators, ranks, world, report)
        for position, kernels in enumerate(_same_calls(members), start=1):
            calls = {rank: event.call for rank, event in kernels.items() if event.call}
            if len(kernels) < len(members):
                _check_is_at_edge(kernels, position, members, ranks, spans)
                report.tally(
                    "Kept the recorded time of {collective kernel} from before or after another rank's recording.",
                    len(kernels),
                )
            elif _complete(list(calls.values())) and group:
                for call in calls.values():
                    call.series, call.group = number, group
                _reconcile(calls, group, report)


def _reconcile(calls: dict[int, CommCall], group: Group, report: Report) -> None:
    """Make the members' calls of one collective agree on its root and its sizes."""
    first = next(iter(calls.values()))
    if first.kind == "all_to_all":
        work_out_splits({group.index(rank): call for rank, call in calls.items()}, len(group), report)
    elif first.kind in ROOTED:
        # Some builds record each member's own rank in the root's place.
        roots = {call.root for call in calls.values()} - {None}
        root = roots.pop() if len(roots) == 1 else None
        for call in calls.values():
            call.root = root if root is not None and 0 <= root < len(group) else None
    elif first.may_be_uneven and len(sizes := [call.bytes or 0 for call in calls.values()]) > sizes.count(sizes[0]):
        report.tally("Changed {collective call} with unequal parts to equal parts of the same total.")
        for call in calls.values():
            call.bytes = fmean(sizes)


def _group(
    members: Communicator, communicators: list[Communicator], ranks: Ranks, world: Group | None, report: Report
) -> Group | None:
    """The ranks of a communicator: as recorded, or else inferred from who calls it. None if they cannot be known."""
    leader, present = members[0], tuple(sorted(series.rank for series in members))
    group, size = leader.calls[0].group, leader.calls[0].group_size
    if group:
        is_possible = len(set(group)) == len(group) and 0 <= min(group) <= max(group) < len(world or ())
        if leader.rank not in group or not is_possible:
            raise InputError(f"rank {leader.rank} calls a collective on a group that cannot be: {listed(group)}")
        if absent := [rank for rank in group if rank in ranks and rank not in present]:
            raise _mismatch(leader, absent[0], communicators)
        return group
    if size == len(present) and (size == 1 or size != len(world or ())):
        return present
    # A named group that no other recorded rank calls has its other members among the ranks without a recording.
    is_elsewhere = size is None and leader.calls[0].group_name and len(present) == 1 < len(ranks)
    is_elsewhere = is_elsewhere and not any(
        each is not members and each[0].identity == leader.identity for each in communicators
    )
    if world is None or size not in (None, len(world)) or is_elsewhere:
        report.tally(
            "The recorded time stands for {collective kernel} whose group the trace doesn't give. "
            "Give the number of GPUs with gpus=N, or the group in an annotation file.",
            sum(len(series.calls) for series in members),
            warn=True,
        )
        return None
    if len(present) == len(ranks):
        if size is None and leader.calls[0].group_name is None:
            report.say("Inferred that collectives span all ranks, where the trace names no group.")
        return world
    if len(present) == 1 or size:
        raise _mismatch(leader, next(rank for rank in ranks if rank not in present), communicators)
    report.say(f"Inferred from their timing and sizes that ranks {listed(present)} are a group.")
    return present


def _complete(calls: list[CommCall]) -> bool:
    """Fill in what some ranks didn't record from the others, and say whether that is all."""
    kind = next((call.kind for call in calls if call.kind), None)
    sized = [call for call in calls if call.bytes is not None]
    if kind is None or not sized:
        return False
    sizes = [call.bytes or 0 for call in sized]
    for call in calls:
        call.kind = kind
        if call.bytes is None or kind == "scatter":
            call.bytes, call.is_shard = fmean(sizes) if kind == "all_to_all" else max(sizes), sized[0].is_shard
    return True


def _check_is_at_edge(
    kernels: dict[int, Event], position: int, members: Communicator, ranks: Ranks, spans: dict[int, tuple[int, int]]
) -> None:
    """A rank may lack a collective only if that ran before or after the rank's recording."""
    rank, event = next(iter(kernels.items()))
    end = ranks[rank].origin + event.end
    for series in members:
        first, last = spans[series.rank]
        if series.rank not in kernels and first + SAME_CLOCK < end < last - SAME_CLOCK:
            raise InputError(
                f"the ranks' collectives don't match: collective {position} of rank {rank} is "
                f"{_describe(event.call)}, and rank {series.rank}, though recorded at that time, never calls it. "
                f"{_ADVICE}"
            )


def _mismatch(series: CallSeries, other: int, communicators: list[Communicator]) -> InputError:
    """The error for a rank that should make the calls of `series` and doesn't, with the first call that differs."""
    theirs = [each for members in communicators for each in members if each.rank == other]
    alike = [each for each in theirs if each.identity == series.identity]
    twin = next((each for each in alike if each.events[0].stream == series.events[0].stream), alike and alike[0])
    calls = twin.calls if twin else []
    index = next((i for i, pair in enumerate(zip(series.calls, calls)) if not _agree(*pair)), None)
    if index is None:
        detail = f"rank {series.rank} has {len(series.calls)} on a group, and rank {other} has {len(calls)}"
    else:
        detail = (
            f"collective {index + 1} is {_describe(series.calls[index])} on rank {series.rank}, "
            f"and {_describe(calls[index])} on rank {other}"
        )
    return InputError(f"the ranks' collectives don't match: {detail}. {_ADVICE}")


def _describe(call: CommCall | None) -> str:
    kind = call.kind if call and call.kind else "of an unknown kind"
    return kind if call is None or call.bytes is None else f"{kind} of {call.bytes:,.0f} bytes"
