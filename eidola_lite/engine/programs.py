"""Running programs. A `Feed` hands an actor its phases one at a time, and tells the program what each gave.

The actor's loop in `stream.py` cannot tell a feed from a list. What the feed has handed over stays in the actor's
`phases`, so a finished run is explained as if it had been a list all along.
"""

from __future__ import annotations

import linecache
import traceback
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from inspect import isgenerator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eidola_lite.collectives.matching import MatchedCollective
from eidola_lite.engine.stream import Actor
from eidola_lite.errors import InputError, quoted
from eidola_lite.profiles import Atomic, Collective, Idle, Kernel, Phase, Wait, WaitAny
from eidola_lite.profiles.combine import on_the_runs_clock
from eidola_lite.profiles.limits import MOST_YIELDED, MOST_YIELDED_BY_ONE
from eidola_lite.profiles.phases.base import changed
from eidola_lite.profiles.phases.compute import LATE_START
from eidola_lite.profiles.phases.program import Change, Me, Phases, Program
from eidola_lite.profiles.streams import Stream, Streams
from eidola_lite.units import PS, show_time

if TYPE_CHECKING:
    from eidola_lite.engine.run import Rig, Run

MOST_IN_AN_INSTANT = 100_000
_BETWEEN_CHECKS = 1000
_PACKAGE = Path(__file__).parents[1]


class ProgramError(InputError):
    """An error that already says which actor met it, and where."""


class Feeds:
    """What all the feeds of a run share."""

    def __init__(self, run: Run, rig: Rig, work: Mapping[int, Streams]) -> None:
        self.run, self.rig, self.phases = run, rig, 0
        self._work = work
        self.plain = {
            kind: handler.gives if kind in (Atomic, Wait, WaitAny) else None
            for kind, handler in run.handlers.items()
            if kind not in (Kernel, Collective)
        }
        """The classes of phase that need no check of their own, each with what finds its value, if it has one."""
        self._programs: Counter[str] = Counter()

    def me(self, actor: Actor) -> Me:
        key = f"{self.rig.seed}/program/{actor.gpu.number}/{actor.stream}/{actor.workgroup}"
        self._programs[key] += 1
        workgroup = actor.workgroup if actor.kernel else None
        return Me(actor.gpu.number, workgroup, self.run.env, f"{key}/{self._programs[key]}", self.rig.host)

    def other_callers(self, actor: Actor) -> set[str]:
        """Name the other streams of an actor's GPU whose collectives would be matched as they are called."""
        streams = self._work.get(actor.gpu.number, {}) if self.run.survey.has_programs else {}
        others = ((name, script) for name, script in streams.items() if name != actor.stream)
        return {name for name, script in others if any(type(phase) in (Collective, Program) for phase in script)}


class Feed:
    """The phases of one actor, for work that was not checked, routed and matched before the run."""

    def __init__(self, actor: Actor, feeds: Feeds) -> None:
        self._actor, self._feeds, self._counted = actor, feeds, 0
        self.played: list[Phase] = []
        self._taken = 0
        self._generator: Phases | None = None

    @property
    def left(self) -> Stream:
        """The part of the script that has yet to start, and the program that is running."""
        is_held_back = len(self._actor.starts) < len(self.played)
        return self._actor.script[self._taken - bool(self._generator or is_held_back) :]

    def __iter__(self) -> Iterator[Phase]:
        return chain.from_iterable(self._entries())

    def _entries(self) -> Iterator[Iterator[Phase]]:
        for entry in self._actor.script:
            self._taken += 1
            if type(entry) is not Program:
                yield self._hand_over(entry)
                continue
            if entry.after or entry.at:
                yield self._hand_over(Idle(0, name=LATE_START, at=entry.at, after=entry.after))
            first = len(self.played)
            yield self._run(entry)
            self._generator = None
            if entry.id is not None:
                yield self._end_with(entry.id, first)
        if not self.played:
            yield self._hand_over(Idle(0))
        self._check_progress()

    def _run(self, program: Program) -> Iterator[Phase]:
        """Take each phase from the user's generator, hand it over, and send back what it gave."""
        actor, keep, plain = self._actor, self.played.append, self._feeds.plain
        send, value = self._start(program).send, None
        changes = [make() for make in program.changes]
        while True:
            for _ in range(_BETWEEN_CHECKS):
                try:
                    phase = send(value)
                except StopIteration:
                    return
                except Exception as error:
                    raise _failure(error) from error
                if changes or type(phase) not in plain or phase.after or phase.id is not None:
                    value = yield from self._hand_over_changed(phase, changes)
                else:
                    keep(phase)
                    yield phase
                    value = gives(actor, phase) if (gives := plain[type(phase)]) else None
            self._check_progress()

    def _hand_over_changed(self, yielded: Phase, changes: list[Change]) -> Generator[Phase, None, Any]:
        if type(phase := yielded) not in self._feeds.run.handlers:
            raise InputError(_no_phase(yielded))
        for change in changes:
            phase = change(phase)
        yield from self._hand_over(phase)
        value = self._feeds.run.handlers[type(phase)].gives(self._actor, phase)
        if type(phase) is WaitAny and type(yielded) is WaitAny:  # a change may have renamed its flags
            return yielded.flags[phase.flags.index(value)]
        return value

    def _start(self, program: Program) -> Phases:
        try:
            generator = program.function(self._feeds.me(self._actor))
        except Exception as error:
            advice = "" if error.__traceback__ and error.__traceback__.tb_next else ". A program takes one argument, me"
            raise InputError(f"{_failure(error)}{advice}") from error
        if not isinstance(generator, Generator):
            raise InputError(f"a program must yield its phases, and {program.title} returns {quoted(generator)}")
        self._generator = generator
        return generator

    def _hand_over(self, phase: Phase) -> Iterator[Phase]:
        """Check what a profile's own checks would have, and expand a collective if the run does."""
        actor, run = self._actor, self._feeds.run
        if type(phase) not in run.handlers:
            raise InputError(_no_phase(phase))
        if actor.kernel and type(phase) in (Kernel, Collective):
            raise InputError("a workgroup cannot hold a kernel or a collective")
        if phase.id in actor.gpu.ended:
            raise InputError(f"the id {quoted(phase.id)} is given twice")
        phase = on_the_runs_clock(phase, lambda label: actor.gpu.ended[label].end / PS)
        for each in self._expanded(phase) if type(phase) is Collective else [phase]:
            self.played.append(each)
            yield each

    def match(self, call: Collective) -> MatchedCollective:
        """Find the collective that a call is part of."""
        actor, calls = self._actor, self._feeds.rig.calls
        assert calls
        return calls.join(actor.gpu.number, actor.stream, call, self._feeds.other_callers(actor))

    def _expanded(self, call: Collective) -> list[Phase]:
        """Give the phases to hand over for a collective, and start the streams that run beside them."""
        actor, expander = self._actor, self._feeds.rig.expander
        if expander is None:
            return [call]
        if call.splits is not None:
            raise InputError("an all-to-all with splits cannot be expanded while the run goes on. Leave expand off")
        streams: dict[str, list[Phase]] = {actor.stream: []}
        expander.add(streams, actor.gpu.number, actor.stream, call, self.match(call), apart=True)
        own = streams.pop(actor.stream)
        for name, script in streams.items():
            self._feeds.run.add_stream(actor.gpu.number, name, tuple(script), is_fed=True)
        return own

    def _end_with(self, label: str, first: int) -> Iterator[Phase]:
        """Give a program's `id` to its last phase, or to one of no length if that cannot take it."""
        if len(self.played) == first or (last := self.played[-1]).id is not None:
            yield from self._hand_over(Idle(0, id=label))
        else:
            self.played[-1] = changed(last, id=label, _unlabelled=last)  # handlers know the phase by its address
            self._actor.announce_end(label)

    def _check_progress(self) -> None:
        starts, feeds = self._actor.starts, self._feeds
        feeds.phases, self._counted = feeds.phases + len(starts) - self._counted, len(starts)
        if self._generator and len(starts) > MOST_IN_AN_INSTANT and starts[-MOST_IN_AN_INSTANT] == starts[-1]:
            raise InputError(
                f"the program never lets time pass: it has yielded {MOST_IN_AN_INSTANT:,} phases in one instant. "
                "Each round of its loop needs a phase that takes time"
            )
        if self._generator and len(starts) > MOST_YIELDED_BY_ONE:
            raise InputError(
                f"the program seems never to end: it has yielded {MOST_YIELDED_BY_ONE:,} phases, which is the limit"
            )
        if feeds.phases > MOST_YIELDED:
            raise InputError(f"the programs seem never to end: they have yielded {MOST_YIELDED:,} phases, the limit")

    @property
    def line(self) -> str | None:
        """The line at which the program stands, if one is running."""
        generator: Any = self._generator
        while isgenerator(getattr(generator, "gi_yieldfrom", None)):
            generator = generator.gi_yieldfrom
        frame = generator and generator.gi_frame
        return _quoted_line(frame.f_code.co_filename, frame.f_lineno) if frame else None

    def placed(self, error: InputError) -> InputError:
        """Say who met an error, when, and at which line."""
        if isinstance(error, ProgramError):  # it comes from a workgroup of this stream
            return error
        where = f"{self._actor}, at {show_time(self._actor.gpu.env.now / PS)}"
        return ProgramError(f"{where}: {error}" + (f"\n  {line}" if (line := self.line) else ""))


def _quoted_line(file: str, number: int | None) -> str:
    source = linecache.getline(file, number or 0).strip()
    return f"{file}, line {number}" + (f": {source}" if source else "")


def _failure(error: Exception) -> InputError:
    """Word an exception from the user's code, with the innermost line that is theirs and no library's."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)] or frames
    in_the_program = [frame for frame in theirs if frame.filename == theirs[0].filename]
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError("\n  ".join([cause, *(_quoted_line(each.filename, each.lineno) for each in in_the_program[-1:])]))


def _no_phase(thing: object) -> str:
    if isinstance(thing, type) and issubclass(thing, Phase):
        return f"the program yields the class {thing.__name__}, which is no phase. Write {thing.__name__}(...)"
    is_several = isinstance(thing, Iterable) and not isinstance(thing, str)
    advice = "To play several, write `yield from`" if is_several else "Yield phases, such as Compute or Idle for time"
    return f"the program yields {quoted(thing)}, which is no phase. {advice}"


def played_work(run: Run) -> dict[int, Streams]:
    """Give what each GPU has played, as plain lists. A stream that was launched late begins `at` that time."""
    work: dict[int, Streams] = {}
    for number, gpu in run.gpus.items():
        for stream in gpu.streams:
            if phases := _played_by(stream):
                if stream.began:
                    phases = (changed(phases[0], at=max(phases[0].at or 0, stream.began / PS)), *phases[1:])
                streams = work.setdefault(number, {})
                streams[stream.stream] = streams.get(stream.stream, ()) + phases
    return work


def _played_by(actor: Actor) -> Stream:
    if not actor.feed:
        return actor.script
    phases = list(actor.phases[: len(actor.starts)])  # after a deadlock, the last may never have started
    for position, workgroups in actor.details.items() if actor.workgroups else ():
        if type(phases[position]) is Kernel:
            played = tuple(_played_by(each) or (Idle(0),) for each in workgroups)  # one may never have had a slot
            phases[position] = changed(phases[position], workgroups=played)
    return tuple(phases)
