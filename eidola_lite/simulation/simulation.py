"""`Simulation`, a run that its user may step, watch and join; and `simulate`, which just plays one to its end."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast, overload

from simpy import Environment, Event

from eidola_lite import units
from eidola_lite.engine import stepping
from eidola_lite.engine.clock import WATCHERS
from eidola_lite.engine.collective.load import timetabled_load
from eidola_lite.engine.collective.undisturbed import NeedsEveryPair
from eidola_lite.engine.deadlock import Deadlocked
from eidola_lite.engine.links.changing import ChangingLinks
from eidola_lite.engine.run import Run
from eidola_lite.errors import DeadlockError, InputError, located
from eidola_lite.files.inputs import inputs_of, remembers_inputs
from eidola_lite.profiles.phases.program import Work, as_phases
from eidola_lite.runtime.gc_pause import collector_paused
from eidola_lite.simulation.play import Prelude
from eidola_lite.simulation.result import Result
from eidola_lite.specs import PolicyLike, TopologyLike, WorkloadLike
from eidola_lite.topology.graph import LinkName, edges_named, link_named
from eidola_lite.topology.link_changes import LinkChange, checked_scale
from eidola_lite.units import PS, Quantity, show_time
from eidola_lite.units.arguments import text


def simulate(
    workload: WorkloadLike,
    topology: TopologyLike,
    sync: PolicyLike = "spin",
    *,
    seed: int = 0,
    tolerance: Quantity | None = None,
    expand: bool = False,
    fold: bool = True,
) -> Result:
    """Run a workload on a machine.

    Args:
        workload: A `Profile` or a workload; a spec such as `all_reduce:bytes=8MB`; or a file or a trace.
        topology: A `Topology` or a networkx graph; a spec such as `dgx-h100:nodes=4`; or a file.
        sync: How GPUs wait for flags: a `Policy`, or a spec such as `monitor:wake_latency=100ns`.
        seed: For all that is random, such as skew, jitter and ECMP.
        tolerance: How far from exact the times may be, as a share. 0 is exact. By default a run is exact while
            that is cheap, and otherwise uses 1% and says so.
        expand: Turn collectives into plain writes and waits, so that the policy sets their time too.
        fold: Play GPUs that are alike only once. Without it every GPU is played, for the same result.

    Returns:
        The result, with its tables, pictures and explanation.

    Example:
        >>> simulate("all_reduce:bytes=8MB", "switch:gpus=8,bandwidth=100GB/s,latency=1us").makespan_s
        0.000168
    """
    return Simulation(workload, topology, sync, seed=seed, tolerance=tolerance, expand=expand, fold=fold).run()


class Simulation:
    """A run that can be stepped, watched, given more work, and joined by plain SimPy processes.

    To look changes nothing: a run that was only stepped and watched gives the result of `simulate(fold=False)`.

    Args:
        workload: As for `simulate`.
        topology: As for `simulate`.
        sync: As for `simulate`.
        seed: As for `simulate`.
        tolerance: As for `simulate`.
        expand: As for `simulate`.
        fold: As for `simulate`. It applies only if the first thing asked of the simulation is to run to its end.

    Example:
        >>> sim = Simulation("handoff", "pair", "ideal")  # 10 us of work, and then 1 MB at 100 GB/s
        >>> sim.run(until="15us")
        >>> sim.load("0-1"), sim.flag(1, "ready")
        (100000000000.0, 0)
        >>> sim.run().makespan_s
        2.6e-05
    """

    def __init__(
        self,
        workload: WorkloadLike,
        topology: TopologyLike,
        sync: PolicyLike = "spin",
        *,
        seed: int = 0,
        tolerance: Quantity | None = None,
        expand: bool = False,
        fold: bool = True,
    ) -> None:
        prepare = remembers_inputs(Prelude)
        self._prelude = prepare(workload, topology, sync, seed=seed, tolerance=tolerance, expand=expand, fold=fold)
        self._started: Run | None = None
        self._result: Result | None = None
        self._failure: BaseException | None = None
        self._is_joined = self._is_steered = False
        """The user's processes may be in it; and the user has changed its course, which no second run would repeat."""

    @property
    def _run(self) -> Run:
        if self._started is None:
            self._started = self._prelude.open()
        return self._started

    @property
    def env(self) -> Environment:
        """The `simpy.Environment`, for processes of your own. Its clock counts whole picoseconds."""
        self._is_joined = True
        return self._run.env

    @property
    def now_s(self) -> float:
        """The simulated time. After the end it is the makespan."""
        return self._result.makespan_s if self._result else self._run.env.now / PS

    def timeout(self, delay: Quantity) -> Event:
        """Let a process of your own sleep. It wakes after all that the GPUs do in the same instant.

        Args:
            delay: For how long, such as `"1us"` or `1e-6`.

        Returns:
            The SimPy event to yield.

        Example:
            >>> sim = Simulation("handoff", "pair")
            >>> def watcher():
            ...     yield sim.timeout("22us")
            ...     print(sim.flag(1, "ready"))
            >>> _ = sim.env.process(watcher())
            >>> _ = sim.run()
            1
        """
        self._is_joined = True
        return self._run.env.timeout(units.picoseconds(units.seconds(delay, "delay")), None, WATCHERS)

    def flag(self, gpu: int, name: str) -> int:
        """Look at a flag. This is no read: it takes no time, and is not counted.

        Args:
            gpu: The GPU that holds it.
            name: The flag's name.

        Returns:
            Its value now, which is 0 until a write has landed on it.

        Example:
            >>> Simulation("handoff", "pair").flag(1, "ready")
            0
        """
        network = self._prelude.player.network
        network.check_gpus([gpu])
        if self._result and not self._started:  # a replay keeps no flags, and in it they only count
            writes = self._result.run.unfolded.table("posted")
            return int(((writes["dst"] == network.place_of[gpu]) & (writes["flag"] == name)).sum())
        run = self._run
        owner = run.gpus.get(run.paths.played_for(gpu))
        flag = owner.flags.get(text(name, "a flag's name")) if owner else None
        return flag.value_at(run.env.now) if flag else 0

    def load(self, link: str | tuple[object, object]) -> float:
        """Look at one direction of a link.

        Args:
            link: Its two ends, from the sender to the receiver: `"0-1"`, or `(0, "switch")`.

        Returns:
            The bytes a second that it carries now, headers included.

        Example:
            >>> sim = Simulation("handoff", "pair")
            >>> sim.run(until="15us")
            >>> sim.load("0-1"), sim.load("1-0")
            (100000000000.0, 0.0)
        """
        number = link_named(self._prelude.machine, link)
        if self._result:
            return 0.0
        run = self._run
        bandwidth = run.network.links.bandwidth.item(number)
        collectives = (started.run for started in run.collective_handler.started.values())
        load = run.links.load(number) * bandwidth + sum(
            timetabled_load(each, number, run.env.now) for each in collectives
        )
        return min(float(f"{load:.12g}"), bandwidth)

    def launch(self, gpu: int, work: Work) -> Event:
        """Start a new stream now. The streams of a GPU are named `launch 1`, `launch 2` and so on.

        Args:
            gpu: The GPU that runs it.
            work: A list of phases, or a program.

        Returns:
            The SimPy event of its last phase ending, to yield or to run until.

        Example:
            >>> sim = Simulation("handoff", "pair")
            >>> sim.run(until="30us")
            >>> sim.run(until=sim.launch(0, [el.profiles.Compute("5us")]))
            >>> sim.now_s
            3.5e-05
        """
        run = self._steered()
        run.network.check_gpus([gpu])
        with located(f"GPU {gpu}"):
            if not (script := as_phases(work, "the work to launch")):
                raise InputError("the work to launch has no phase")
        return run.launch(gpu, script)

    def set_link(self, link: LinkName, scale: Quantity) -> None:
        """Change a link from now on, in both directions. Writes under way take the new rate, go round, or wait.

        Args:
            link: Its two ends, as `"0-1"` or `(0, "switch")`. A lone node means all its links.
            scale: The share of its bandwidth that it carries: 1 restores it, and 0 cuts it.

        Example:
            >>> sim = Simulation("handoff", "pair", "ideal")  # it sends 1 MB from 10 us to 20 us
            >>> sim.run(until="15us")
            >>> sim.set_link("0-1", scale=0.5)
            >>> sim.run().makespan_s
            3.1e-05
        """
        edges, share = edges_named(self._prelude.machine, link), checked_scale(scale, "scale")
        run = self._steered()
        changes = [LinkChange(run.env.now, edge, share) for edge in edges]
        self._play(lambda: cast(ChangingLinks, run.links).apply(changes))

    def _steered(self) -> Run:
        """Give the run to a method that is about to change its course."""
        if self._result or self._failure:
            raise InputError("the simulation has ended. To pause one, write sim.run(until=...)")
        self._is_steered = True
        return self._run

    @overload
    def run(self, until: None = None) -> Result: ...
    @overload
    def run(self, until: Quantity | Event) -> None: ...
    def run(self, until: Quantity | Event | None = None) -> Result | None:
        """Play on, to the end or to a pause.

        The end comes when the GPUs have nothing left to do, and your own processes have ended too. One that loops
        for ever is left behind once it has woken 1,000 times with the GPUs idle.

        Args:
            until: A time to pause at, with all that happens in that instant played; or an event to pause after.

        Returns:
            The result at the end, and None at a pause.

        Example:
            >>> sim = Simulation("handoff", "pair")
            >>> sim.run(until="12us")
            >>> sim.now_s, sim.run().poll_reads
            (1.2e-05, 54)
        """
        if self._failure:
            raise InputError(f"the simulation has ended with an error: {self._failure}")
        if until is None:
            if self._result is None:
                self._play(self._to_the_end)
            return self._result
        if self._result:
            raise InputError("the simulation has ended, so it cannot run until anything")
        if isinstance(until, Event):
            self._play(lambda: self._to_the_event(until))
        else:
            time = units.picoseconds(units.seconds(until, "until"))
            if time < self._run.env.now:
                raise InputError(f"until is {show_time(time / PS)}, and the simulation is at {show_time(self.now_s)}")
            self._play(lambda: stepping.play_until(self._run, time))
        return None

    def _to_the_end(self) -> None:
        is_open = self._started is not None
        with collector_paused():
            if is_open:
                stepping.play_on(self._run, lambda: False)
                self._run.finish()
            played = self._run if is_open else self._prelude.player.play(self._prelude.fold)
            self._started = played if isinstance(played, Run) else None
            finished = self._prelude.finished(played, is_open=is_open, is_steered=self._is_steered)
            self._result = Result(finished, inputs_of(self._prelude))

    def _to_the_event(self, event: Event) -> None:
        stepping.play_on(self._run, lambda: event.processed)
        if not event.processed:
            self._run.finish()  # which reports a deadlock, if that is why
            raise InputError("the work is done, and the event to run until has not happened")

    def _play(self, part: Callable[[], None]) -> None:
        """Play a part of the run. After an error, what is left of it cannot go on."""
        try:
            part()
        except NeedsEveryPair as reason:
            if self._is_joined or self._is_steered:
                self._failure = InputError(
                    f"a large all-to-all must be played pair by pair, since {reason}. Give the simulation tolerance=0"
                )
                raise self._failure from None
            self._prelude.player.planner.give_every_pair_a_lane()
            self._started = self._prelude.open()  # nobody has changed it, so it can start over unnoticed
            self._play(part)
        except Deadlocked as stuck:
            self._failure = error = DeadlockError(str(stuck))
            error.result = Result(self._prelude.cut_short(stuck), inputs_of(self._prelude))
            raise error from None
        except BaseException as error:
            self._failure = error
            raise
