"""The cache or the memory that serves one GPU's polls: how long a read takes, and how reads hold each other up.

Each polling wait asks for a share of the server's time. When the shares add up to more than all of it, every polling
loop runs slower by that factor, so one running total serves all the waits. The reads that end a wait are served in
turn, so waiters that are released together do not all resume at once.
"""

from __future__ import annotations

from eidola_lite.catalog import Accelerator
from eidola_lite.topology.device import Device
from eidola_lite.units import picoseconds

_ALL = 2**48
"""This stands for all of the server's time. Shares are whole numbers, so their sum does not depend on their order."""


def poll_latency(accelerator: Accelerator, device: Device | None) -> int:
    """Give the picoseconds that one read of a flag takes."""
    if device and device["poll_from"] == "l2":
        return picoseconds(device["l2_latency"])
    return picoseconds(accelerator.read_latency)


class PollQueue:
    """Without a device model, every thread reads memory by itself and nothing queues. Times are picoseconds."""

    def __init__(self, accelerator: Accelerator, device: Device | None) -> None:
        self.latency = poll_latency(accelerator, device)
        self.exact_phase = device is None
        self.wavefront = 1
        self.service = 0
        """The server takes this long for each read, and a flag for each atomic."""
        self.memory_bytes = accelerator.cache_line
        """One read takes so many bytes of the memory's bandwidth."""
        if device:
            service_s = device[f"poll_service.{device['poll_from']}"]
            if device["poll_from"] == "l2":
                self.memory_bytes = 0
            elif accelerator.memory_bandwidth:
                service_s = max(service_s, accelerator.cache_line / accelerator.memory_bandwidth)
            self.wavefront, self.service = device["wavefront"], picoseconds(service_s)
        self.time_lost = 0.0
        """A loop that had polled from the start of the run would have spent this long in the queue."""
        self.slowdown = 1.0
        """Every loop ran so many times slower just before the instant of the latest change."""
        self._asked = 0
        self._changed_at = 0
        self._free_at = 0

    @property
    def crowding(self) -> float:
        """How many times more the loops ask for than the server can do, or 1 if it keeps up."""
        return self._asked / _ALL if self._asked > _ALL else 1.0

    def polls_of(self, threads: int) -> int:
        """Count the reads that so many threads make in one round. Those of a wavefront merge into one."""
        return -(-threads // self.wavefront)

    def latency_of(self, polls: int) -> int:
        """Give the time until the last of some reads that were issued together is back."""
        return self.latency + (polls - 1) * self.service

    def join(self, now: int, polls: int) -> int:
        """Add the reads that end a wait. Return how long those of waits that ended just before hold them up."""
        ahead = max(self._free_at - now, 0)
        self._free_at = now + ahead + polls * self.service
        return ahead

    def change(self, now: int, polls: int, old_gap: int | None, new_gap: int | None) -> float:
        """Note that a wait now polls every `new_gap`, or not at all. Return the change in the load on the memory."""
        if not self.service:
            return polls * self.memory_bytes * ((1 / new_gap if new_gap else 0) - (1 / old_gap if old_gap else 0))
        if now > self._changed_at:
            self.slowdown = self.crowding
            self.time_lost += (now - self._changed_at) * (1 - 1 / self.slowdown)
            self._changed_at = now
        served_before = min(self._asked, _ALL)
        if new_gap:
            self._asked += polls * self.service * _ALL // new_gap
        if old_gap:
            self._asked -= polls * self.service * _ALL // old_gap
        return (min(self._asked, _ALL) - served_before) / _ALL * self.memory_bytes / self.service
