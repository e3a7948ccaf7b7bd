"""Two GPUs that take turns to raise each other's flag: the smallest flag-based kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.profiles import Fence, Launch, Phase, Wait, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_playable
from eidola_lite.profiles.metrics import RunView
from eidola_lite.profiles.roles import alike
from eidola_lite.units import PS, Quantity
from eidola_lite.workloads.base import Builder, Common, at_least_one, some_bytes, workload
from eidola_lite.workloads.kernels.ranks import nodes_of

FLAG_BYTES = 8


@workload
def ping_pong(bytes: Quantity = 8, trips: int = 10, peer: int | None = None, **common: Unpack[Common]) -> Builder:
    """The first GPU signals a peer, which waits for that and signals back, as in NVSHMEM's latency tests.

    `result.metrics["round_trip_s"]` is the mean time of a trip.

    Args:
        bytes: What goes each way. Up to 8 bytes travel in the flag itself. More go first, and the flag follows.
        trips: The round trips, all in one kernel.
        peer: The GPU that answers. By default the second.

    Example:
        >>> result = el.simulate(ping_pong(bytes="1MB"), "pair", "ideal")  # 100 GB/s and 1 us
        >>> round(result.metrics["round_trip_s"] * 1e6)
        24
    """
    size, trips = some_bytes(bytes), at_least_one(trips, "trips")
    chosen = None if peer is None else units.whole(peer, "peer")
    check_playable(trips * (6 if size <= FLAG_BYTES else 12), "Use fewer trips")

    def build(context: BuildContext) -> ProfileData:
        first, others = context.first_and_others()
        second = others[0] if chosen is None else chosen
        if second not in others:
            gpus = len(context.gpus)
            raise InputError(f"peer must be one of the workload's {gpus} GPUs other than GPU {first}, not {second}")
        in_one_node = len(nodes_of(context.topology, (first, second))) == 1
        ping, pong = _send(second, size, "ping", in_one_node), _send(first, size, "pong", in_one_node)
        work: dict[int, list[Phase]] = {first: [Launch()], second: [Launch()]}
        for trip in range(1, trips + 1):
            work[first] += [*ping, Wait("pong", trip)]
            work[second] += [Wait("ping", trip), *pong]
        roles = [role for gpu in work for role in alike([gpu], work.__getitem__)]
        return ProfileData(roles, metrics=RoundTrip(first, trips))

    return build


def _send(to: int, size: float, flag: str, in_one_node: bool) -> list[Phase]:
    if size <= FLAG_BYTES:
        return [Write(to, size, flag)]
    # A NIC delivers its writes in order, so there the flag need not wait for the data to land.
    return [Write(to, size), Fence(until="landed" if in_one_node else "left"), Write(to, flag=flag)]


@dataclass(frozen=True)
class RoundTrip:
    """The mean time of a trip, as the GPU that starts each one sees it."""

    gpu: int
    trips: int

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        phases = outcome.phases
        in_kernel = (phases["gpu"] == self.gpu) & (phases["op"] != "launch")
        span = int(phases["end"][in_kernel].max() - phases["start"][in_kernel].min())
        return {"round_trip_s": span / self.trips / PS}
