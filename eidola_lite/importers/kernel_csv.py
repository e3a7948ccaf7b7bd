"""The kernel tables of rocprof (v1 to v3) and of Nsight Systems' `cuda_gpu_trace` report."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from decimal import Decimal

from eidola_lite import units
from eidola_lite.errors import InputError, listed, located, quoted
from eidola_lite.files.formats import ForeignFile, is_kernel_header
from eidola_lite.files.sheets import Sheet, read_sheet
from eidola_lite.importers.replay.events import COPY, KERNEL, MEMSET, NS_IN_S, CommCall, Event, RankTrace
from eidola_lite.importers.replay.names import communication
from eidola_lite.importers.report import Report
from eidola_lite.units.arguments import MOST_GPUS

_NS_IN = {"": 1, "ns": 1, "nsec": 1, "us": 10**3, "usec": 10**3, "ms": 10**6, "msec": 10**6, "s": 10**9, "sec": 10**9}
_NAMES = ("kernelname", "name")
_STARTS = {"beginns": 1, "starttimestamp": 1} | {f"start{unit}": ns for unit, ns in _NS_IN.items()}
_ENDS = {"endns": 1, "endtimestamp": 1}
_DURATIONS = {f"duration{unit}": ns for unit, ns in _NS_IN.items()}
_DEVICES = ("gpuid", "agentid", "device")
_LANES = ("strm", "streamid", "queueid")
_COARSEST_NS = 1000


def read_kernel_csv(content: str, source: str, report: Report) -> list[RankTrace]:
    """Read one trace for each device. The table gives no launches, so the gaps between kernels are the host's."""
    sheet = read_sheet(content, is_kernel_header)
    name, start, end = sheet.column(*_NAMES), sheet.column(*_STARTS), sheet.column(*_ENDS, *_DURATIONS)
    if name is None or start is None:  # as in the tables of allocations that rocprof writes beside that of the kernels
        raise ForeignFile(f"the table has no {'Start' if name else 'Name'} column, which a table of kernels needs")
    if end is None:
        raise InputError("the table has no column for the end or the duration of a kernel")
    device, lanes = sheet.column(*_DEVICES), [lane for lane in _LANES if lane in sheet.columns]
    devices: dict[str, list[Event]] = defaultdict(list)
    for line, row in sheet.rows:
        with located(f"line {line}"):
            begin = _nanoseconds(sheet, row[start], "the start", _STARTS[start])
            if end in _ENDS:
                finish = _nanoseconds(sheet, row[end], "the end", 1)
            else:
                finish = begin + _nanoseconds(sheet, row[end], "the duration", _DURATIONS[end])
            if not 0 <= finish - begin < units.LONGEST_S * NS_IN_S:
                raise InputError(f"the kernel starts at {begin} ns and ends at {finish} ns")
            if not row[name]:
                raise InputError("the kernel has no name")
        # rocprof gives stream 0 to all that it cannot place, so the queue counts too.
        stream = sys.intern("stream " + (".".join(row[lane] for lane in lanes) or "0"))
        devices[row[device] if device else ""].append(_event(row[name], stream, begin, finish, report))
    if not devices:
        raise InputError("the table has a header and no kernel")
    numbers = _gpu_numbers(list(devices), report) if len(devices) > 1 else {}
    return [
        RankTrace(source, events, numbers.get(cell), device_name=cell if device == "device" else None)
        for cell, events in devices.items()
    ]


def _nanoseconds(sheet: Sheet, cell: str, name: str, scale: int) -> int:
    value = sheet.number(cell, name, whole=scale == 1)
    if "e" in cell.lower() and Decimal(10) ** int(value.as_tuple().exponent) * scale > _COARSEST_NS:
        raise InputError(
            f"{name} is {quoted(cell)}: the times were rounded, probably by a spreadsheet, and the kernels' "
            "durations are lost. Use the file as the profiler wrote it"
        )
    if not 0 <= value * scale < 2**64:
        raise InputError(f"{name} is {quoted(cell)}, which is no time")
    return round(value * scale)


def _event(title: str, stream: str, start: int, end: int, report: Report) -> Event:
    name = sys.intern(re.sub(r"\s*(\[clone \.kd\]|\(\.kd\)|\.kd)$", "", title[:10_000]) or title)
    kind = KERNEL
    if name.lower().startswith("[cuda mem"):
        kind = MEMSET if "memset" in name.lower() else COPY
        if re.search("Peer-to-Peer|PtoP", name):
            report.tally(
                "The recorded time stands for {peer copy event}, because the table names no destination. "
                "An annotation file can give their writes.",
                warn=True,
            )
    communicates, collective = communication(name)
    return Event(name, kind, stream, start, end, call=CommCall(collective) if communicates else None)


def _gpu_numbers(cells: list[str], report: Report) -> dict[str, int]:
    """Nsight gives each GPU's number. rocprof's agents include CPUs, so only their order tells."""
    indices = {cell: int(match[1]) for cell in cells if (match := re.search(r"\((\d{1,6})\)$", cell))}
    if len(set(indices.values())) == len(cells) and max(indices.values()) < MOST_GPUS:
        return indices
    ordered = sorted(cells, key=lambda cell: (len(cell), cell))
    report.say(f"Inferred that the devices {listed(map(quoted, ordered))} are GPUs 0 to {len(cells) - 1}.")
    return {cell: number for number, cell in enumerate(ordered)}
