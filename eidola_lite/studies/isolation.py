"""One GPU live, and the others reduced to the writes that they made."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from eidola_lite.errors import InputError, listed
from eidola_lite.profiles import Channel, Profile, Read, Write
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.base import changed
from eidola_lite.profiles.roles import checked_roles
from eidola_lite.results.record import Record
from eidola_lite.results.unfolding import unfolded
from eidola_lite.simulation import Result
from eidola_lite.simulation.play import expanded
from eidola_lite.units import PS
from eidola_lite.units.arguments import GPUs, gpu_list


class _Sent(NamedTuple):
    """A row of the record's `posted`."""

    src: int
    dst: int
    stream: str
    kernel: int
    workgroup: int
    bytes: float
    flag: str | None
    issued: int
    efficiency: float
    max_rate: float
    step_latency: float
    phase: int
    multicast: bool
    value: int
    sets: bool


def isolate(result: Result, gpu: GPUs) -> Profile:
    """Keep one GPU as it is, and turn every other into an eidolon that replays its writes.

    Every write keeps its stream and its issue time, those between third parties included, so on the same
    topology and with the same policy the live GPU's timeline is the same as in `result`. The data that an
    eidolon loaded becomes a write of the GPU that it came from. Its atomics become plain writes, so those of
    the live GPU no longer queue behind them at a flag. A live program becomes the phases that it yielded.

    Args:
        result: The run to take the writes from. One with collectives must have been simulated with `expand=True`.
        gpu: The GPU that stays live, or several.

    Returns:
        A profile. Saved as a `.csv`, it is the eidolons' writes in cycles.

    Example:
        >>> alone = isolate(el.simulate("handoff", "pair"), gpu=1)
        >>> alone.eidolons, el.simulate(alone.delay_writes("4us"), "pair").makespan_s
        ((0,), 3.06e-05)
    """
    live, machine = gpu_list(gpu, "gpu"), result.topology
    machine.network.check_gpus(live)
    if result.run.record.timetables:
        raise InputError("an eidolon cannot join a collective: simulate with expand=True, and isolate that result")
    played = expanded(result.run.profile, machine.network) if result.expand else result.run.profile
    if idle := set(live) - played.gpus.keys():
        raise InputError(f"gpu: GPU {min(idle)} does nothing in this run")
    gpus: dict[int, Any] = {number: dict(played.gpus[number]) for number in live}
    for sender, stream, write in _replayed(unfolded(result.run.record, machine.network), machine.gpus, set(live)):
        gpus.setdefault(sender, {}).setdefault(stream, []).append(write)
    about = f"All GPUs but {listed(live)} replay their writes from a run on {machine.name}."
    return Profile(
        ProfileData(checked_roles(gpus), played.name, None, [*played.report, about], played.warnings, clock=machine)
    )


def _replayed(record: Record, gpus: tuple[int, ...], live: set[int]) -> Iterator[tuple[int, str, Write]]:
    """Each write that no live GPU issued or asked for, after its sender and its stream."""
    posted, ops = record.table("posted"), record.table("phases")["op"]
    rows = map(_Sent, *(posted[name].tolist() for name in _Sent._fields))
    plain = Write(0)
    for _, flow in groupby(enumerate(rows), key=lambda row: (row[1].phase, -1) if row[1].multicast else row[0]):
        copies = [sent for _, sent in flow]
        sent, is_reply = copies[0], copies[0].phase >= 0 and ops[copies[0].phase] == Read.op
        if gpus[sent.dst if is_reply else sent.src] in live:
            continue
        # A workgroup's writes queue among themselves, so it stays a stream of its own.
        stream = sent.stream if sent.workgroup < 0 else f"{sent.stream}/kernel {sent.kernel}/workgroup {sent.workgroup}"
        if is_reply:
            stream = f"loads of GPU {gpus[sent.dst]}/{stream}"
        to, size = tuple(gpus[each.dst] for each in copies), int(sent.bytes) if sent.bytes % 1 == 0 else sent.bytes
        write = changed(plain, to=to, bytes=size, flag=sent.flag, at=sent.issued / PS, channel=_channel(sent))
        if (sent.value, sent.sets) != (1, False):
            write = changed(write, add=None, set=sent.value) if sent.sets else changed(write, add=sent.value)
        yield gpus[sent.src], stream, changed(write, multicast=True) if sent.multicast else write


def _channel(sent: _Sent) -> Channel | None:
    """All that a library or the device model added to the write."""
    if (sent.efficiency, sent.max_rate, sent.step_latency) == (1, math.inf, 0):
        return None
    return Channel(sent.efficiency, None if sent.max_rate == math.inf else sent.max_rate, sent.step_latency)
