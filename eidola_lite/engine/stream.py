"""The loop at the heart of the simulator: a SimPy process that plays a list of phases, one after another.

A GPU has one or more streams, and a stream's kernel has workgroups. Both are such processes, and we call either an
*actor*. The loop knows no kind of phase. It hands each to the handler of its class, in `engine/phases`, and waits
for the events that the handler gives back. Nor does it know programs, which `programs.py` makes look like lists.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from simpy import Event, Process

from eidola_lite.engine.clock import Signal
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.transfers import Outbox
from eidola_lite.errors import InputError
from eidola_lite.profiles import Phase
from eidola_lite.sync.policy import Steps
from eidola_lite.units import picoseconds

if TYPE_CHECKING:
    from eidola_lite.engine.programs import Feed

Players = Mapping[type[Phase], Callable[["Actor", Any], Iterable[Event]]]
"""This maps each class of phase to its handler's `play`."""

_MOST_WORKGROUPS = 2**25


class ActorProcess(Process):
    """The SimPy process of an actor. Its class tells it apart from the processes that a user adds."""


class PlayedPhase(NamedTuple):
    """One phase of one actor, with the times at which it started and ended."""

    actor: Actor
    position: int

    @property
    def phase(self) -> Phase:
        return self.actor.phases[self.position]

    @property
    def start(self) -> int:
        return self.actor.starts[self.position]

    @property
    def end(self) -> int:
        return self.actor.ends[self.position]

    @property
    def detail(self) -> Any:
        """What the handler noted while it played the phase, or None."""
        return self.actor.details.get(self.position)


class Actor:
    """A stream or a workgroup: its phases, its writes, and the record of how it has gone so far."""

    def __init__(
        self,
        gpu: GPU,
        stream: str,
        stream_number: int,
        script: tuple[Phase, ...],
        kernel: PlayedPhase | None = None,
        workgroup: int = -1,
    ) -> None:
        self.gpu, self.stream, self.stream_number, self.script = gpu, stream, stream_number, script
        self.feed: Feed | None = None
        """If the script may hold programs, its phases come from here, one at a time."""
        self.phases: Sequence[Phase] = script
        """With a feed, these are the phases that it has handed over so far."""
        self.kernel, self.workgroup = kernel, workgroup
        """A workgroup has its kernel here, and its number in that kernel. A stream has None and -1."""
        self.order = stream_number * _MOST_WORKGROUPS + 1 + workgroup
        """Of two actors of a GPU that want the same thing in the same instant, the lower number gets it."""
        self.began: int | None = None
        """This is None while a workgroup still waits for its first slot."""
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.details: dict[int, Any] = {}
        """A handler may note something here under its phase's position, in order to explain the phase later."""
        self.outbox = Outbox(self)
        self.workgroups: list[Actor] = []
        """A stream keeps the workgroups of all the kernels that it has launched."""
        self.holds_slot = self.is_done = False

    @property
    def position(self) -> int:
        """The index of the phase that is being played, or that comes next."""
        return len(self.ends)

    def __str__(self) -> str:
        stream = f", stream {self.stream}" if len(self.gpu.streams) > 1 else ""
        return f"GPU {self.gpu.number}{stream}" + (f", workgroup {self.workgroup}" if self.kernel else "")

    def play(self, players: Players) -> Steps:
        """Play all the phases. A workgroup first waits for a slot on its GPU, and frees it at the end."""
        gpu, env = self.gpu, self.gpu.env
        if self.kernel:
            yield gpu.slots.request(self.order)
            self.holds_slot = True
        self.began = now = env.now
        starts, ends = self.starts, self.ends
        try:
            for phase in self.feed or self.script:
                if phase.after or phase.at is not None:
                    yield from self._hold_back(phase)
                    now = env.now
                starts.append(now)
                yield from players[type(phase)](self, phase)
                ends.append(now := env.now)
                if phase.id is not None:
                    self.announce_end(phase.id)
        except InputError as error:
            raise self.feed.placed(error) if self.feed else error from error.__cause__
        self.is_done = True
        if self.kernel:
            self.holds_slot = False
            gpu.slots.release()

    def announce_end(self, label: str) -> None:
        """The phase that has just ended had this `id`, for which others may be waiting."""
        self.gpu.ended[label] = PlayedPhase(self, len(self.ends) - 1)
        if label in self.gpu.awaited:
            self.gpu.awaited.pop(label).fire()

    def _hold_back(self, phase: Phase) -> Steps:
        """Wait until the phases named in `after` have ended, and the time `at` has come."""
        gpu, env = self.gpu, self.gpu.env
        for label in phase.after:
            if label not in gpu.ended:
                yield gpu.awaited.setdefault(label, Signal(env))
        if phase.at is not None and (delay := picoseconds(phase.at) - env.now) > 0:
            yield env.timeout(delay)
