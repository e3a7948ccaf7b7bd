"""The eidolon CSV: one timed peer write a row."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from eidola_lite import units
from eidola_lite.errors import InputError, counted, listed, located, quoted
from eidola_lite.files.formats import EIDOLON_COLUMNS, is_eidolon_header
from eidola_lite.files.sheets import Sheet, as_written, read_sheet
from eidola_lite.importers.on_machine import NeedsMachine
from eidola_lite.profiles import Channel, Profile, Write
from eidola_lite.profiles.eidolon_csv import clocks
from eidola_lite.profiles.phases.base import changed
from eidola_lite.profiles.streams import MAIN
from eidola_lite.topology import Topology
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import MOST_GPUS, gpu_list

_CYCLES = re.compile(r"(?:clock ?)?cycles?", re.IGNORECASE)
_UNIT = re.compile(r"(.*[\d.,])\s*([^\d\s.,]\D*)?")

_TOO_SHORT_TO_SUGGEST = ("add", "set")


class _EidolonRow(NamedTuple):
    line: int
    source: int
    stream: str
    write: Write
    cycles: float | None
    """Its time, where the write has none yet."""
    address: str


def read_eidolons(content: str, path: Path, clock: Quantity | None, machine: Topology | None) -> Profile:
    """Read the table as a profile. Each write is named after its line, so that a later error can point there.

    Cycles are those of `clock`, or else of the GPU that is written to: it is the one that is simulated in detail.
    """
    sheet = read_sheet(content, is_eidolon_header)
    columns = _roles(sheet)
    rows = []
    for line, cells in sheet.rows:
        with located(f"line {line}"):
            rows.append(_row(sheet, columns, {role: cells[column] for role, column in columns.items()}, line))
    if not rows:
        raise InputError("the file has a header and no writes")
    in_cycles = any(row.cycles is not None for row in rows)
    if clock is not None and not in_cycles:
        raise InputError("clock has no effect: no time in the file is in cycles")
    if in_cycles and clock is None and machine is None:
        raise NeedsMachine
    clock_of = clocks(machine if clock is None else clock) if in_cycles else None
    flags = _flags_by_address(rows)
    gpus: dict[int, dict[str, list[Write]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        write = changed(row.write, name=f"{path.name} line {row.line}", flag=row.write.flag or flags.get(row.address))
        if clock_of and row.cycles is not None:
            with located(f"line {row.line}"):
                write = changed(write, at=units.seconds(row.cycles / clock_of(write.to[0])))
        gpus[row.source][row.stream].append(write)
    for writes in (writes for streams in gpus.values() for writes in streams.values()):
        writes.sort(key=lambda write: write.at or 0)
    report = [f"Kept {counted(len(rows), 'write')} of {counted(len(gpus), 'eidolon')}."]
    if clock_of:
        used = sorted({clock_of(row.write.to[0]) for row in rows if row.cycles is not None})
        report.append(f"Changed cycles to time at {listed(units.show_size(hz, 'Hz') for hz in used)}.")
    ignored = [column for column in sheet.columns if column and column not in columns.values()]
    warnings = [f"{path.name}: these columns were ignored: {listed(ignored)}."] if ignored else []
    return Profile(gpus, name=path.name.partition(".")[0] or path.name, report=report, warnings=warnings)


def _flags_by_address(rows: list[_EidolonRow]) -> dict[str, str]:
    """One flag's name for all the spellings of an address: the shortest of those in hexadecimal."""
    spellings = defaultdict(list)
    for address in dict.fromkeys(row.address for row in rows if row.address):
        spellings[_address(address)].append(address)
    return {
        address: min(alike, key=lambda each: (each.isdecimal(), len(each), each != each.lower()))
        for alike in spellings.values()
        for address in alike
    }


def _address(cell: str) -> int:
    if not re.fullmatch(r"0[xX][\da-fA-F_]{0,30}[\da-fA-F]|\d{1,20}", cell, re.ASCII):
        raise InputError(f"address must be a number such as 0x7f00, not {quoted(cell)}. Names go in the column flag")
    return int(cell) if cell.isdecimal() else int(cell.replace("_", ""), 16)


def _roles(sheet: Sheet) -> dict[str, str]:
    """The column that plays each role."""
    columns = {}
    for role, pattern in EIDOLON_COLUMNS.items():
        found = [column for column in sheet.columns if pattern.fullmatch(column)]
        if len(found) > 1:
            raise InputError(f"the columns {listed(map(quoted, found))} each give the {role}: keep one")
        if found:
            columns[role] = found[0]
    others = [column for column in sheet.columns if column not in columns.values()]
    for role in (role for role in EIDOLON_COLUMNS if role not in columns):
        title = "time_us" if role == "time" else role
        if role not in _TOO_SHORT_TO_SUGGEST and (near := difflib.get_close_matches(role, others, 1, 0.7)):
            raise InputError(f"unknown column {quoted(near[0])}. Did you mean {title}?")
        if role in ("time", "src", "dst"):
            raise InputError(f"the column {title} is missing. The header is time_us,src,dst,bytes,flag")
    return columns


def _row(sheet: Sheet, columns: dict[str, str], cells: dict[str, str], line: int) -> _EidolonRow:
    source = _gpu(sheet, cells["src"], "src")
    time = _with_unit(sheet, cells["time"], "time", columns["time"])
    size = _with_unit(sheet, cells["bytes"], "bytes", columns["bytes"]) if "bytes" in cells else "8"
    several = "+" in cells["dst"][1:] or ".." in cells["dst"]
    to = gpu_list(cells["dst"], "dst") if several else _gpu(sheet, cells["dst"], "dst")
    count, _, unit = time.partition(" ")
    cycles = units.number(count, "time") if _CYCLES.fullmatch(unit) else None
    if address := cells.get("address", ""):
        _address(address)
    flag, stream = (as_written(cells.get(role, "")) for role in ("flag", "stream"))
    at = units.seconds(time) if cycles is None else None
    write = Write(to, units.size(size), flag or None, at=at, **_settings(sheet, columns, cells))
    return _EidolonRow(line, source, stream or MAIN, write, cycles, address)


def _settings(sheet: Sheet, columns: dict[str, str], cells: dict[str, str]) -> dict[str, Any]:
    """The arguments of a Write that only some rows have."""
    settings: dict[str, Any] = {
        role: f"{sheet.number(cell, role, whole=True).normalize():f}"  # pandas writes 2.0 in a column with gaps
        for role in ("add", "set")
        if (cell := cells.get(role))
    }
    if cell := cells.get("multicast"):
        settings["multicast"] = cell
    channel: dict[str, Any] = {}
    for key, role in (("efficiency", "channel_efficiency"), ("max_rate", "channel_bytes_per_s")):
        if cell := cells.get(role):
            channel[key] = float(sheet.number(cell, role))
    if cell := cells.get("channel_latency"):
        channel["latency"] = _with_unit(sheet, cell, "channel_latency", columns["channel_latency"])
    return settings | ({"channel": Channel(**channel)} if channel else {})


def _with_unit(sheet: Sheet, cell: str, role: str, column: str) -> str:
    """A cell as a plain number with its unit: its own, or else its column's."""
    if not cell:
        raise InputError(f"{role} is empty")
    split, titled = _UNIT.fullmatch(cell[:100]), EIDOLON_COLUMNS[role].fullmatch(column)
    digits, unit = (split[1], split[2]) if split and len(cell) < 100 else (cell, None)
    unit = unit or (titled[1] if titled else "")
    whole = (role == "bytes" and unit.lower() in ("", "b", "bytes")) or bool(_CYCLES.fullmatch(unit))
    return f"{sheet.number(digits, role, whole=whole)} {unit}".strip()


def _gpu(sheet: Sheet, cell: str, name: str) -> int:
    if not cell:
        raise InputError(f"{name} is empty")
    number = sheet.number(re.sub(r"(?i)^gpu\s*", "", cell), name, whole=True)
    return units.whole(str(number), name, most=MOST_GPUS)
