"""Phases that move data between GPUs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from eidola_lite import units
from eidola_lite.errors import InputError, quoted
from eidola_lite.profiles.phases.base import Labels, Phase
from eidola_lite.profiles.phases.changing import FlagChange
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import GPUs, boolean, choice, gpu_list, text


@dataclass(frozen=True, init=False)
class Channel:
    """What a library's protocol adds to a write. Expanded collectives give one to each of their writes.

    Args:
        efficiency: The share of the bytes on the wire that is data.
        max_rate: The most data that the channel sends in a second. By default the links set the rate.
        latency: Added to the route's.

    Example:
        >>> low_latency = Channel(efficiency=0.5, latency="0.6us")  # half of every 8 bytes is a flag
        >>> Write(1, "4KiB", channel=low_latency).channel.efficiency
        0.5
    """

    efficiency: float
    max_rate: float | None
    latency: float

    def __init__(self, efficiency: float = 1, max_rate: Quantity | None = None, latency: Quantity = 0) -> None:
        self.__dict__.update(
            efficiency=units.share(efficiency, "efficiency"),
            max_rate=None if max_rate is None else units.bandwidth(max_rate, "max_rate"),
            latency=units.seconds(latency, "latency"),
        )


@dataclass(frozen=True, init=False, repr=False)
class Write(FlagChange):
    """Post data to other GPUs, and go on without waiting for it to arrive.

    Args:
        to: The GPU, or several, each of which gets a copy.
        bytes: The size of one copy.
        flag: A flag on the receiver, which the write changes as it lands.
        add: What it adds to the flag, by default 1. It may be negative.
        set: In place of `add`, the flag's new value.
        channel: What a library's protocol adds to it. Such a write pays nothing to the device model.
        multicast: Send it once, and let the switch that all the GPUs hang on make the copies.
        engine: `copy` leaves it to the copy engine, so that it does not hold up the stream or the workgroup.
        **labels: Those of any `Phase`.

    Example:
        >>> Write(to="1..3", bytes="1MB", flag="ready")
        Write(to=(1, 2, 3), bytes=1000000, flag='ready')
    """

    op = "write"
    _peers_field = "to"
    to: tuple[int, ...] = ()
    bytes: float = 8
    channel: Channel | None = None
    multicast: bool = False
    engine: str | None = None

    def __init__(
        self,
        to: GPUs,
        bytes: Quantity = 8,
        flag: str | None = None,
        *,
        add: int | None = None,
        set: int | None = None,
        channel: Channel | None = None,
        multicast: bool = False,
        engine: str | None = None,
        **labels: Unpack[Labels],
    ) -> None:
        if channel is not None and not isinstance(channel, Channel):
            raise InputError(f"channel must be a Channel, not {quoted(channel)}")
        fields = self._label(labels) if labels else self.__dict__
        fields["to"], fields["bytes"] = gpu_list(to, "to"), units.size(bytes)
        if flag is not None:
            fields["flag"] = text(flag, "flag")
        if channel is not None:
            fields["channel"] = channel
        if add is not None or set is not None:
            self._change(add, set)
        if multicast is not False and boolean(multicast, "multicast"):
            fields["multicast"] = True
        if engine is not None:
            fields["engine"] = choice(engine, "engine", ["copy"])


@dataclass(frozen=True, init=False, repr=False)
class Fence(Phase):
    """Wait until all the stream's writes have landed, those of its kernels included.

    Args:
        until: `landed`; or `left`, to wait only until their last bytes have left this GPU.
        **labels: Those of any `Phase`.

    Example:
        >>> data_then_flag = [Write(1, "1MB"), Fence(), Write(1, flag="ready")]
    """

    op = "fence"
    until: str = "landed"

    def __init__(self, *, until: str = "landed", **labels: Unpack[Labels]) -> None:
        self._label(labels)["until"] = choice(until, "until", ["landed", "left"])
