"""One run: it puts the GPUs, the links and the handlers together, and plays every stream."""

from __future__ import annotations

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, cast

import numpy as np
from simpy import Event
from simpy.core import EmptySchedule

from eidola_lite.collectives.expansion import Expander
from eidola_lite.collectives.matching import Matching, OpenMatching
from eidola_lite.engine import checks
from eidola_lite.engine.clock import Clock
from eidola_lite.engine.deadlock import Deadlock, Deadlocked
from eidola_lite.engine.gpu import GPU
from eidola_lite.engine.links import LinkModel
from eidola_lite.engine.links.log import LinkLog
from eidola_lite.engine.pairs import Pairs
from eidola_lite.engine.paths import Paths
from eidola_lite.engine.phases.collective import CollectiveHandler
from eidola_lite.engine.phases.handler import HANDLERS, Handler, Parts
from eidola_lite.engine.pipes import Pipes
from eidola_lite.engine.polling_loops import Watchdog
from eidola_lite.engine.programs import Feed, Feeds
from eidola_lite.engine.stream import Actor, ActorProcess
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.errors import DeadlockError
from eidola_lite.profiles import Collective, Phase
from eidola_lite.profiles.phases.base import flag_raised_by, peers_of
from eidola_lite.profiles.phases.program import HostSide
from eidola_lite.profiles.phases.wait import flags_awaited_by
from eidola_lite.profiles.streams import Stream, Streams, distinct_phases
from eidola_lite.results.record import Alike
from eidola_lite.runtime.progress import SIMULATING, progress
from eidola_lite.sync.policy import Policy
from eidola_lite.topology.network import Network
from eidola_lite.units import LONGEST_S, PS, Ints

_EVENTS_BETWEEN_LOOKS = 512


@dataclass(frozen=True)
class Rig:
    """Everything that a run is played on, apart from its work."""

    env: Clock
    network: Network
    pairs: Pairs
    links: LinkModel
    link_log: LinkLog
    leeway: Leeway
    policy: Policy
    seed: int
    host: HostSide
    calls: OpenMatching | None = None
    """Only a run that has this can take work that was not known before it: programs, and what a user launches."""
    expander: Expander | None = None
    """If this is given, the collectives of such work are played as plain writes and waits."""


class Run:
    """Checks the work when it is made, and plays it when told to."""

    def __init__(self, rig: Rig, work: Mapping[int, Streams], matching: Matching) -> None:
        """`work` has each GPU's streams, and `matching` says which of their calls are one collective."""
        self.env, self.network, self.pairs, self.leeway = rig.env, rig.network, rig.pairs, rig.leeway
        self._work, self.matching, network = work, matching, rig.network
        self.host = rig.host
        self.links, self.link_log, self.launches = rig.links, rig.link_log, Counter[int]()
        receivers = (network.gpus[place] for place in np.unique(self.played_as[rig.pairs.dst]).tolist())
        self.gpus = {
            number: GPU(rig.env, number, network.accelerators[number], network.device, self._flags_of)
            for number in (network.gpus if rig.calls else sorted({*work, *receivers}))
        }
        if rig.calls:  # any GPU may come to compute, and must then know of the writes and polls under way
            for gpu in self.gpus.values():
                gpu.need_resources()
        self.paths = self._make_paths()
        self.watchdog = Watchdog(rig.env)
        parts = Parts(
            rig.env,
            network,
            rig.links,
            self.paths,
            matching,
            self.gpus,
            rig.policy,
            rig.seed,
            rig.leeway,
            self.watchdog,
            self._start,
        )
        self.handlers: dict[type[Phase], Handler[Any]] = {kind: handler(parts) for kind, handler in HANDLERS.items()}
        self._players = {kind: handler.play for kind, handler in self.handlers.items()}
        self._feeds = Feeds(self, rig, work)
        self.collective_handler = cast(CollectiveHandler, self.handlers[Collective])
        self.survey = checks.survey(work, self.gpus, self.handlers)
        checks.check_plans(matching)
        self._effort = self.collective_handler.prepare(self.survey.transfers)
        self.makespan = 0

    def _make_paths(self) -> Paths:
        return Paths(self.network, self.pairs, Pipes(self.network.links, are_routed=not self.links.is_plain), self.gpus)

    @property
    def played_as(self) -> Ints:
        """For each GPU's place, that of the GPU that was played for it. Here that is its own."""
        return np.arange(len(self.network.gpus))

    def alike(self) -> Alike | None:
        """Return what the record needs to give rows to the GPUs that were not played, if there are any."""
        return None

    def actors(self) -> list[Actor]:
        """List them by GPU and stream. A stream comes before its workgroups."""
        return [actor for gpu in self.gpus.values() for actor in gpu.actors()]

    def play(self, gives_up: Callable[[int], object] = lambda _: False) -> None:
        """Start a SimPy process for each stream, and run until no event is left.

        Now and then it tells `gives_up` how many events it has played, and stops for good if that says so.
        """
        self.begin()
        if self._process_events(gives_up):
            self.finish()

    def begin(self) -> None:
        for number, streams in self._work.items():
            for name, script in streams.items():
                self.add_stream(number, name, script, is_fed=self.survey.has_programs)

    def launch(self, gpu: int, script: Stream) -> Event:
        """Start one more stream, and give the event of its end."""
        self.launches[gpu] += 1
        while (name := f"launch {self.launches[gpu]}") in self._work.get(gpu, {}):
            self.launches[gpu] += 1
        return self.add_stream(gpu, name, script, is_fed=True)

    @property
    def has_feeds(self) -> bool:
        return self.survey.has_programs or bool(self.launches)

    def add_stream(self, number: int, name: str, script: Stream, *, is_fed: bool) -> Event:
        gpu = self.gpus[number]
        gpu.streams.append(Actor(gpu, name, len(gpu.streams), script))
        return self._start(gpu.streams[-1], is_fed)

    def _start(self, actor: Actor, is_fed: bool) -> Event:
        if is_fed:
            actor.feed = Feed(actor, self._feeds)
            actor.phases = actor.feed.played
        return ActorProcess(self.env, actor.play(self._players))

    def finish(self) -> None:
        """Once nothing moves any more, find the makespan, or say why there is none."""
        actors = self.actors()
        is_computing = any(gpu.resources.is_busy for gpu in self.gpus.values() if gpu.resources)
        if is_computing or self.env.now > LONGEST_S * PS:
            raise checks.too_long()
        try:
            self.links.finish()
        except DeadlockError as on_the_links:
            raise Deadlocked(Deadlock(self), str(on_the_links)) from None
        if not all(actor.is_done for actor in actors):
            deadlock = Deadlock(self)
            raise Deadlocked(deadlock, deadlock.report())
        self.makespan = max(max(actor.ends[-1], actor.outbox.last_landing) for actor in actors)
        if self.makespan > LONGEST_S * PS:
            raise checks.too_long()
        self.env.now = max(self.env.now, self.makespan)  # a landing that nobody awaits is no event

    def _process_events(self, gives_up: Callable[[int], object]) -> bool:
        step, self.watchdog.is_on = self.env.step, True
        with progress(SIMULATING) as bar:
            try:
                for events in count(0, _EVENTS_BETWEEN_LOOKS):
                    if gives_up(events):
                        return False
                    for _ in range(_EVENTS_BETWEEN_LOOKS):
                        step()
                    if self.survey.has_programs:
                        gc.collect(1)  # they may make garbage, and new objects are quickest to search while in cache
                    if bar.due:
                        played = sum(len(actor.ends) for actor in self.actors())
                        expected = 2 * played if self.survey.has_programs else self.survey.phases  # nobody knows
                        bar.show(played + self._effort.played, expected + self._effort.total)
            except EmptySchedule:
                pass
            except OverflowError:
                raise checks.too_long() from None
        return True

    def _flags_of(self, gpu: int) -> set[str]:
        return self._flag_names[gpu]

    @cached_property
    def _flag_names(self) -> dict[int, set[str]]:
        """The flags in each GPU's memory. Only a policy that watches cache lines needs them."""
        names: dict[int, set[str]] = defaultdict(set)
        for gpu, streams in self._work.items():
            for phase in distinct_phases(streams):
                names[gpu].update(flags_awaited_by(phase))
                if flag := flag_raised_by(phase):
                    for peer in peers_of(phase):
                        names[self.paths.played_for(peer)].add(flag)
        return names
