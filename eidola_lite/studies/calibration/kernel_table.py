"""A table of measured kernels or steps: on each row a workload's spec, its time, and where it ran."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from eidola_lite import units
from eidola_lite.errors import InputError, counted, listed, located, quoted
from eidola_lite.files.disk import PathLike, as_path, decode, read_bytes, read_text
from eidola_lite.files.sheets import Sheet, find_header, read_sheet
from eidola_lite.profiles import Workload
from eidola_lite.simulation import simulate
from eidola_lite.specs import load_profile, load_topology
from eidola_lite.studies.calibration.runs import gpus_by_node
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import choice

_TIME_COLUMNS = {"timeus": 1e-6, "timens": 1e-9, "timems": 1e-3, "times": 1.0, "time": None}
"""The seconds in each column's unit. Under a plain `time`, each cell has its own."""


@dataclass(frozen=True, eq=False)
class MeasuredTime:
    """One measured time, and the run that should reproduce it."""

    kernel: str
    """Its family. Errors are reported for each, and a family with many rows does not drown the others."""
    spec: str
    workload: Workload
    topology: Topology
    measured_s: float
    place: str = ""
    metric: str | None = None
    """The metric that was timed. By default it is the whole run."""

    def simulated_s(self, machine: Topology) -> float:
        """Run the workload on `machine`, which is its own topology with some device model."""
        with located(self.place or self.spec):
            result = simulate(self.workload, machine)
            times = {"makespan_s": result.makespan_s, **result.metrics}
            # One request, or one trip, is what people time.
            whole = next(name for name in ("total_s", "round_trip_s", "makespan_s") if name in times)
            return float(times[choice(self.metric or whole, "metric", [each for each in times if each.endswith("_s")])])


def is_kernel_table(path: PathLike) -> bool:
    """Say whether a file is a table of kernels' times rather than a library's log."""
    if not as_path(path).is_file():  # a pipe can be read only once
        return False
    with located(path):
        return find_header(decode(read_bytes(path, head=200_000), "replace"), _is_header) is not None


def _is_header(columns: list[str]) -> bool:
    return "workload" in columns


def timings_on(paths: list[PathLike], machine: Topology) -> tuple[list[MeasuredTime], list[str]]:
    """Read the rows that were measured on this machine's kind of GPU, with a warning for each kind left out."""
    timings, warnings, ours = [], [], machine.accelerator().name
    for path in paths:
        read, unnamed = read_timings(path, machine)
        if unnamed:
            warnings.append(f"{path}: left out {counted(unnamed, 'row')} with no workload.")
        theirs = [name for each in read if (name := each.topology.accelerator().name) != ours]
        if len(theirs) == len(read):
            raise InputError(f"{path}: its rows ran on {listed(sorted(set(theirs)))}, and the topology has {ours}")
        if theirs:
            warnings.append(f"{path}: left out {counted(len(theirs), 'row')} of {listed(sorted(set(theirs)))}.")
        timings += [each for each in read if each.topology.accelerator().name == ours]
    return timings, warnings


def read_timings(path: PathLike, machine: Topology) -> tuple[list[MeasuredTime], int]:
    """Read the rows that name a workload, and count those that don't. Rows without a topology ran on `machine`."""
    with located(path):
        sheet = read_sheet(read_text(path), _is_header)
        column = sheet.column(*_TIME_COLUMNS)
        if column is None:
            raise InputError("the table needs a column of times: time_us, time_ns, time_ms, time_s or time")
        topology_named = cache(load_topology)
        timings = []
        for line, row in sheet.rows:
            if not (spec := row["workload"]):
                continue
            with located(f"line {line}"):
                if row.get("topology"):
                    work, topology = load_profile(spec), topology_named(row["topology"])
                else:
                    work, topology = load_profile(spec, **_placement(sheet, row, machine)), machine
                place = f"{as_path(path).name}, line {line}"
                time_s = _seconds(sheet, row[column], column)
                family, metric = row.get("kernel") or work.name, row.get("metric", "").lower() or None
                timings.append(MeasuredTime(family, spec, work, topology, time_s, place, metric))
        if not timings:
            raise InputError("no row names a workload, such as flag_allreduce:bytes=64KiB")
    return timings, len(sheet.rows) - len(timings)


def _seconds(sheet: Sheet, cell: str, column: str) -> float:
    scale = _TIME_COLUMNS[column]
    time_s = units.seconds(cell, "the time") if scale is None else float(sheet.number(cell, "the time")) * scale
    if not 0 < time_s < units.LONGEST_S:
        raise InputError(f"the time must be above zero and below {units.LONGEST_S:g} s, not {quoted(cell)}")
    return time_s


def _placement(sheet: Sheet, row: dict[str, str], machine: Topology) -> dict[str, list[int]]:
    """Give the workload's key `group`, if the columns `gpus` and `nodes` pick only some of the machine's GPUs."""
    if not row.get("gpus"):
        return {}
    count = units.whole(float(sheet.number(row["gpus"], "gpus", whole=True)), "gpus", least=1)
    if count > len(machine.gpus):
        raise InputError(f"it ran on {count} GPUs, and the topology has {len(machine.gpus)}")
    group = list(machine.gpus[:count])
    if row.get("nodes"):
        wanted = units.whole(float(sheet.number(row["nodes"], "nodes", whole=True)), "nodes", least=1)
        group = [gpu for node in gpus_by_node(machine, machine.gpus)[:wanted] for gpu in node[: count // wanted]]
        if len(group) != count:
            raise InputError(f"the topology has no {wanted} nodes over which {count} GPUs spread evenly")
    return {} if count == len(machine.gpus) else {"group": group}
