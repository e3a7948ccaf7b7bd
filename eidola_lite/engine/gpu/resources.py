"""A GPU's FLOPs and memory bandwidth, shared among the phases that are given in FLOPs and bytes.

Work is counted in the picoseconds that it would take with the whole GPU to itself. A rate is therefore a share of
the GPU, from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from eidola_lite.catalog import Accelerator
from eidola_lite.engine.clock import WORK_ENDS, Alarm, Clock, Signal
from eidola_lite.topology.device import Device, collective_share
from eidola_lite.units import HALF, PS

LEAST_SHARE = 0.05
"""Phases keep this share of the memory bandwidth and of the compute units, however much else takes."""


class _Work(Signal):
    """The event that ends one phase, once both its FLOPs and its bytes are done."""

    parts_left = 0


class _Pool:
    """Phases that all advance at the same rate, as under processor sharing.

    One counter holds the work that each has been served so far, so a change of rate costs the same however many
    there are. A phase is done when the counter has grown by its work.
    """

    def __init__(self, env: Clock, on_change: Callable[[], None]) -> None:
        self._env, self._on_change = env, on_change
        self.jobs: list[tuple[float, int, _Work]] = []
        """This is a heap, ordered by the value of the counter at which each is done."""
        self._served, self._since, self._rate = 0.0, 0, 0.0
        self._numbers = count()
        self._alarm = Alarm(env, self._finish, WORK_ENDS)

    def add(self, work: float, job: _Work) -> None:
        now = self._env.now
        self._served = self._served + self._rate * (now - self._since) if self.jobs else 0.0
        self._since = now
        job.parts_left += 1
        heappush(self.jobs, (self._served + work, next(self._numbers), job))
        self._on_change()

    def set_rate(self, rate: float) -> None:
        now = self._env.now
        self._served += self._rate * (now - self._since)
        self._since, self._rate = now, rate
        wait = (self.jobs[0][0] - self._served) / rate + HALF
        if wait < self._alarm.time - now:  # an alarm that rings too early just sets itself again
            self._alarm.set(now + int(wait) if wait > 0 else now)

    def _finish(self) -> None:
        jobs, elapsed = self.jobs, self._env.now - self._since
        while jobs and int((jobs[0][0] - self._served) / self._rate + HALF) <= elapsed:
            job = heappop(jobs)[2]
            job.parts_left -= 1
            if not job.parts_left:
                job.fire()
        self._on_change()


def workgroup_memory_share(accelerator: Accelerator, device: Device | None) -> float:
    """The largest share of the memory bandwidth that one workgroup can draw."""
    if device is None:
        return 1.0
    return min(device["workgroup_memory"] / (accelerator.compute_units or 1), 1.0)


class Roofline:
    """The FLOPs and the memory of one GPU. Polls, transfers and collectives come first, and phases share the rest."""

    def __init__(self, env: Clock, accelerator: Accelerator, device: Device | None) -> None:
        self._env = env
        self._units = accelerator.compute_units or 1
        self._bandwidth = (accelerator.memory_bandwidth or 0) / PS
        self._workgroup_memory = workgroup_memory_share(accelerator, device)
        self._collective_share = collective_share(accelerator.compute_units, device)
        self._load = 0.0
        self._collectives = 0
        self._held_by_workgroups = 0.0
        self._stream_flops, self._workgroup_flops = _Pool(env, self._share_flops), _Pool(env, self._share_flops)
        self._stream_bytes, self._workgroup_bytes = _Pool(env, self.add_load), _Pool(env, self.add_load)

    def run(self, compute: float, memory: float, in_workgroup: bool) -> Signal:
        """Start work that needs the compute units and the memory for so long each, and give the event of its end."""
        job = _Work(self._env)
        if compute:
            pool = self._workgroup_flops if in_workgroup else self._stream_flops
            pool.add(compute, job)
        if memory:
            pool = self._workgroup_bytes if in_workgroup and self._workgroup_memory < 1 else self._stream_bytes
            pool.add(memory, job)
        return job if job.parts_left else job.fire()

    @property
    def is_busy(self) -> bool:
        pools = self._stream_flops, self._workgroup_flops, self._stream_bytes, self._workgroup_bytes
        return any(pool.jobs for pool in pools)

    def add_load(self, bytes_per_ps: float = 0.0) -> None:
        """Let polls or transfers take this much more of the memory bandwidth, and share what is left anew."""
        self._load += bytes_per_ps
        streams, workgroups = self._stream_bytes.jobs, self._workgroup_bytes.jobs
        if not streams and not workgroups:
            return
        left = 1 - self._load / self._bandwidth
        if left < LEAST_SHARE:
            left = LEAST_SHARE
        if workgroups:
            each = left / (len(streams) + len(workgroups))
            if each > self._workgroup_memory:
                each = self._workgroup_memory
            self._workgroup_bytes.set_rate(each)
            left -= each * len(workgroups)
        if streams:
            self._stream_bytes.set_rate(left / len(streams))

    def hold_for_collectives(self, more: int) -> None:
        """Note that so many more collectives hold their compute units, or fewer if the number is negative."""
        self._collectives += more
        self._share_flops()

    def hold_for_workgroups(self, share: float) -> None:
        """Note that workgroups now hold this share of the slots, whether they compute or wait."""
        self._held_by_workgroups = share
        if self._stream_flops.jobs:
            self._share_flops()

    def _share_flops(self) -> None:
        streams, workgroups = len(self._stream_flops.jobs), len(self._workgroup_flops.jobs)
        if not streams and not workgroups:
            return
        left = free = max(1 - self._collectives * self._collective_share, LEAST_SHARE) if self._collectives else 1
        if workgroups:
            each = min(left / (streams + workgroups), 1 / self._units)
            self._workgroup_flops.set_rate(each)
            left -= each * workgroups
        if streams:
            not_held = max(free - self._held_by_workgroups, LEAST_SHARE)
            self._stream_flops.set_rate(min(left, not_held) / streams)
