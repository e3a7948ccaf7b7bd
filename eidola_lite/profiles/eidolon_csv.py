"""A profile's eidolons as a CSV of timed writes, for a detailed simulator to replay."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from typing import cast

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.files.disk import PathLike
from eidola_lite.files.sheets import write_sheet
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.base import settings_of
from eidola_lite.profiles.phases.transfer import Write
from eidola_lite.topology import Topology
from eidola_lite.units import Quantity


def is_csv_name(path: PathLike) -> bool:
    """Whether a file of this name is to hold eidolons' writes."""
    return str(path).lower().endswith((".csv", ".csv.gz"))


def clocks(source: Topology | Quantity | None) -> Callable[[int], float]:
    """Each GPU's clock in hertz: a machine's own, or one frequency for all."""

    @cache
    def clock_of(gpu: int) -> float:
        if not isinstance(source, Topology):
            return units.frequency(source or "")
        source.network.check_gpus([gpu])
        card = source.accelerator(gpu)
        if not card.clock_hz:
            raise InputError(
                f"the times are in cycles, and GPU {gpu}, a {card.name}, has no known clock. Give one with the key "
                f"clock=1.7GHz, or give the accelerator one, as in {card.name}:clock_hz=1.7e9"
            )
        return card.clock_hz

    return clock_of


def write_eidolons(profile: ProfileData, path: PathLike, clock: Topology | Quantity | None) -> None:
    """A row for each write of an eidolon, in the order of time. The live GPUs are left out.

    With a `clock`, times are whole cycles of the GPU that is written to. Without, they are exact nanoseconds.
    """
    if not profile.eidolons:
        raise InputError(
            f"{path}: a CSV holds the writes of eidolons, and this profile has none. Isolate a GPU first, "
            "or save the profile as .yaml"
        )
    writes = sorted(_issued(profile, path), key=lambda each: each[0])
    clock_of, rows = clocks(clock), []
    for at, gpu, stream, write in writes:
        # A multicast is one write on the links, so it stays one row.
        for to in [write.to] if write.multicast else zip(write.to):
            time = {"time_ns": _nanoseconds(at)} if clock is None else {"time_cycles": round(at * clock_of(to[0]))}
            usual = {"src": gpu, "dst": "+".join(map(str, to)), "bytes": units.size(write.bytes), "flag": write.flag}
            rows.append({**time, **usual, "stream": stream, **_settings(write)})
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_sheet(path, columns, (list(map(row.get, columns)) for row in rows))


def _issued(profile: ProfileData, path: PathLike) -> Iterator[tuple[float, int, str, Write]]:
    """Each write of an eidolon, after its time, its GPU and its stream. None goes before the one ahead of it."""
    for gpu in profile.eidolons:
        for stream, writes in profile.gpus[gpu].items():
            at = 0.0
            for write in cast("tuple[Write, ...]", writes):
                if write.after:
                    raise InputError(f"{path}: a CSV cannot say that a write waits `after` another. Save it as .yaml")
                at = max(at, write.at or 0)
                yield at, gpu, stream, write


def _settings(write: Write) -> dict[str, object]:
    """The cells that only some writes need. A file has no column that none of its writes needs."""
    cells = {key: value for key, value in settings_of(write).items() if key in ("add", "set") and value is not None}
    if write.multicast:
        cells["multicast"] = "true"
    if channel := write.channel:
        cells["channel_efficiency"], cells["channel_bytes_per_s"] = channel.efficiency, channel.max_rate
        cells["channel_latency_ns"] = _nanoseconds(channel.latency)
    return cells


def _nanoseconds(time_s: float) -> Decimal:
    return Decimal(units.picoseconds(time_s)) / 1000
