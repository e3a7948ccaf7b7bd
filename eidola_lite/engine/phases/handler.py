"""The interface of a handler, which holds all that the engine knows about one class of phase.

A handler plays its phases during the run. Afterwards it says what goes into the record for each, and takes the
critical path through it. If the run deadlocks, it says what the phase is waiting for.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

from simpy import Event

from eidola_lite.engine.clock import Clock
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.links import LinkModel
from eidola_lite.engine.paths import Paths
from eidola_lite.engine.polling_loops import Watchdog
from eidola_lite.engine.stream import Actor, PlayedPhase
from eidola_lite.profiles import Phase
from eidola_lite.profiles.phases.base import AnyPhase
from eidola_lite.sync.policy import Policy
from eidola_lite.topology.network import Network

if TYPE_CHECKING:
    from eidola_lite.collectives.matching import Matching
    from eidola_lite.engine.deadlock import Suppliers
    from eidola_lite.engine.explain.walk import Walk
    from eidola_lite.engine.tolerance import Leeway

HANDLERS: dict[type[Phase], type[Handler[Any]]] = {}


@dataclass
class Parts:
    """The parts of a run. Each handler takes those that it uses."""

    env: Clock
    network: Network
    links: LinkModel
    paths: Paths
    matching: Matching
    gpus: Mapping[int, GPU]
    policy: Policy
    seed: int
    leeway: Leeway
    watchdog: Watchdog
    start: Callable[[Actor, bool], Event]
    """This starts an actor's process, with or without a feed."""


class Facts(NamedTuple):
    """The columns of the record that are the same each time a phase is played. Times are picoseconds."""

    op: str
    name: str | None = None
    flag: str | None = None
    flops: float = 0
    bytes: float = 0
    fixed: int = 0
    """This is the part of its duration that no better machine would shorten."""
    flops_time: float = 0
    """This is the time that its FLOPs take at the peak rate."""


class Waited(NamedTuple):
    """The columns of the record for a phase that waited for other GPUs. Times are picoseconds."""

    wait: int
    waited_for: int = -1
    """This is the GPU that came last, or -1 if the phase found all that it needed at its start."""
    held_up: int = 0
    """So much of the wait passed before that GPU had done its part."""
    poll_reads: int = 0
    wakeups: int = 0
    spurious_wakeups: int = 0
    overflows: int = 0
    route: int = -1
    """The write that ended the wait took this route."""
    peer_late: int = 0
    """So much of `held_up` passed before that GPU had even sent its write or joined the collective."""
    collective: int = -1


class Handler(ABC, Generic[AnyPhase]):
    """A run has one of each subclass. To write `class IdleHandler(Handler[Idle], plays=Idle)` registers it."""

    waits_for_peers: ClassVar[bool] = False
    """A handler that sets this must implement `waited`."""

    def __init_subclass__(cls, plays: type[Phase]) -> None:
        super().__init_subclass__()
        HANDLERS[plays] = cls

    def __init__(self, parts: Parts) -> None:
        self.env = parts.env

    def check(self, phase: AnyPhase, gpu: GPU) -> None:
        """Before the run, see to it that the GPU has what the phase needs, or raise an InputError."""

    @abstractmethod
    def play(self, actor: Actor, phase: AnyPhase) -> Iterable[Event]:
        """Start the phase, and give the events for the actor to wait for in turn. The phase ends with the last."""

    @abstractmethod
    def explain(self, walk: Walk, played: PlayedPhase, phase: AnyPhase) -> PlayedPhase | None:
        """Tell the walk what the time before the phase's end went on. Return the phase to explain next, if any."""

    def gives(self, actor: Actor, phase: AnyPhase) -> Any:
        """Give what a program gets back from the phase, which has just ended."""
        return None

    def facts(self, phase: AnyPhase, gpu: GPU) -> Facts:
        """Describe the phase for the record."""
        return Facts(phase.op, phase.name)

    def waited(self, played: PlayedPhase) -> Waited:
        """Say for the record how long the phase waited, and for whom."""
        raise NotImplementedError

    def state(self, played: PlayedPhase) -> str:
        """Say in a few words what an actor that is stuck in this phase is doing."""
        return f"is in a {played.phase.op}"

    def plight(self, played: PlayedPhase, since: str, suppliers: Suppliers) -> str | None:
        """Say why the phase cannot end, or return None if it is only stuck because another phase is."""
        return None
