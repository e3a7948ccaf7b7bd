"""`bench`: one collective at many sizes, as nccl-tests would report it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_lite import units
from eidola_lite.display.frames import frame
from eidola_lite.display.markup import card, paragraph
from eidola_lite.display.tables import Column, html_table
from eidola_lite.errors import InputError, listed, quoted
from eidola_lite.files.disk import PathLike
from eidola_lite.importers.logs import KINDS, SPLITTING, bus_factor, read_log
from eidola_lite.specs import TopologyLike, load_topology
from eidola_lite.studies.calibration.diagnosis import Diagnosis, diagnose
from eidola_lite.studies.calibration.diagnosis.variants import as_keys
from eidola_lite.studies.calibration.placement import placed
from eidola_lite.studies.calibration.report import mean_error
from eidola_lite.studies.calibration.runs import BenchRun, collective_named, forced_protocol
from eidola_lite.topology import Topology
from eidola_lite.topology.basis import basis_note
from eidola_lite.units import Floats, Quantity, show_binary_size, show_time
from eidola_lite.units.arguments import items

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_ELEMENT_BYTES = 4
_TIMING = "{:>9} {:>7} {:>7} {:>6}"
_NOTEBOOK_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "bytes": ("size", show_binary_size),
    "time_s": ("simulated", show_time),
    "measured_s": ("measured", show_time),
    "error": ("error", "{:+.0%}".format),
    "algbw_gbs": ("algbw", "{:,.2f} GB/s".format),
    "busbw_gbs": ("busbw", "{:,.2f} GB/s".format),
    "algorithm": ("algorithm", str),
    "protocol": ("protocol", str),
}


@dataclass(frozen=True, eq=False)
class Benchmark:
    """One collective at many sizes, as `bench` returns it. `str()` gives the text of nccl-tests.

    Args:
        collective: Its name.
        ranks: The number of GPUs in it.
        topology: The machine that it was simulated on.
        log: The log that it is set beside, if any.
        warnings: Sentences on what to doubt.
        diagnosis: With a log, whether the machine is as fast as it should be, and if not, why.

    Example:
        >>> el.bench("all_gather", "dgx-h100", sizes="1MiB..4MiB").ranks
        8
    """

    collective: str
    ranks: int
    topology: Topology
    _rows: list[dict[str, Any]]
    log: str | None = None
    warnings: list[str] = field(default_factory=list)
    diagnosis: Diagnosis | None = None

    @property
    def table(self) -> DataFrame:
        """A row for each size: `bytes`, `time_s`, `algbw_gbs`, `busbw_gbs`, `algorithm` and `protocol`.

        With a log it also has `measured_s`, and `error`, which is simulated over measured time, less 1.
        """
        return frame(self._rows)

    @property
    def error(self) -> float | None:
        """The mean absolute error against the log."""
        return mean_error(self._rows) if self.log else None

    def plot(self, ax: Axes | None = None, y: str = "time") -> Axes:
        """Draw the simulated times against size, and the log's beside them. A slow log's likeliest cause is dashed.

        Args:
            ax: The axes to draw on. By default, new ones.
            y: `time`, `busbw`, or with a log `error`.

        Returns:
            The axes.

        Example:
            >>> ax = el.bench("all_reduce", "dgx-h100", sizes="1MiB..1GiB").plot(y="busbw")
        """
        from eidola_lite.studies.calibration import picture  # matplotlib is slow to import

        label = f"{self.collective} on {self.ranks} GPUs" + (f": off by {self.error:.1%}" if self.log else "")
        dashed = None
        if self.diagnosis and self.diagnosis.causes:
            cause = self.diagnosis.causes[0]
            rows = [
                {"bytes": row["bytes"], "time_s": time_s, "busbw_gbs": row["busbw_gbs"] * row["time_s"] / time_s}
                for row, time_s in zip(self._rows, cause.times_s)
            ]
            dashed = f"with {as_keys(cause.settings)}: off by {cause.error:.1%}", rows
        return picture.draw(self.topology.name, [(label, self._rows)], y, ax, dashed)

    def to_dict(self) -> dict[str, Any]:
        """Give the benchmark as plain data.

        Returns:
            What `bench --json` prints. It has `diagnosis` only if there is one.

        Example:
            >>> el.bench("all_reduce", "dgx-h100", sizes="4GiB").to_dict()["rows"][0]["protocol"]
            'NVLS'
        """
        facts = {"collective": self.collective, "ranks": self.ranks, "log": self.log, "error": self.error}
        diagnosis = {"diagnosis": self.diagnosis.to_dict()} if self.diagnosis else {}
        return {**facts, "rows": [dict(row) for row in self._rows], "warnings": list(self.warnings), **diagnosis}

    def __repr__(self) -> str:
        names = _TIMING.format("time", "algbw", "busbw", "#wrong")
        other, last = ("measured", "error") if self.log else ("in-place", "#wrong")
        unit_names = _TIMING.format("(us)", "(GB/s)", "(GB/s)", "")
        mean_busbw = np.mean([row["busbw_gbs"] for row in self._rows])
        lines = [
            f"# Collective test starting: {self.collective.replace('all_to_all', 'alltoall')}_perf",
            f"# Simulated, not measured: {self.ranks} ranks on {quoted(self.topology.name)}",
            "#",
            f"#{'simulated' if self.log else 'out-of-place':>68}{other:>31}",
            f"#{'size':>11} {'count':>12} {'type':>6} {'redop':>6} {'root':>5} {names} "
            f"{_TIMING.format('time', 'algbw', 'busbw', last)}  algorithm",
            f"#{'(B)':>11} {'(elements)':>12} {'':19} {unit_names} {unit_names}".rstrip(),
            *map(self._line, self._rows),
            f"# Avg bus bandwidth    : {mean_busbw:.4f}",
        ]
        if self.log:
            lines.append(f"# Mean absolute error  : {self.error:.1%}")
        if self.diagnosis:
            lines += ["#", *(f"# {line}" for line in str(self.diagnosis).splitlines())]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title = f"{self.collective} on {self.ranks} GPUs of {self.topology.name}"
        columns = [
            Column.of(heading, [row[key] for row in self._rows], show)
            for key, (heading, show) in _NOTEBOOK_COLUMNS.items()
            if any(row.get(key) is not None for row in self._rows)
        ]
        return card(
            f"{title}: off by {self.error:.1%} from {Path(self.log).name}" if self.log else title,
            html_table(columns),
            paragraph("The bandwidths are simulated, and defined as in nccl-tests."),
            self.diagnosis._repr_html_() if self.diagnosis else "",
            *(paragraph(f"Warning: {each}") for each in self.warnings),
        )

    def _line(self, row: dict[str, Any]) -> str:
        kind, size = self.collective, row["bytes"]

        def timing(time_s: float, last: str) -> str:
            algbw = size / time_s / 1e9
            busbw = algbw * bus_factor(kind, self.ranks)
            return _TIMING.format(f"{time_s * 1e6:.{2 if time_s < 0.1 else 0}f}", f"{algbw:.2f}", f"{busbw:.2f}", last)

        count = size // _ELEMENT_BYTES // (self.ranks if kind in SPLITTING else 1)
        redop, root = "sum" if "reduce" in kind else "none", 0 if kind in ("broadcast", "reduce") else -1
        other = timing(row["measured_s"], f"{row['error']:+.0%}") if self.log else timing(row["time_s"], "N/A")
        chosen = " ".join(filter(None, (row["algorithm"], row["protocol"])))
        return f"{size:12} {count:12} {'float':>6} {redop:>6} {root:5} {timing(row['time_s'], 'N/A')} {other}  {chosen}"


def bench(
    collective: str | None,
    topology: TopologyLike,
    *,
    sizes: str | Iterable[Quantity] | None = None,
    log: PathLike | None = None,
    algorithm: str = "auto",
    protocol: str | None = None,
) -> Benchmark:
    """Simulate a collective on all GPUs at many sizes, as nccl-tests would run it, and judge a real log by that.

    Args:
        collective: Its name, as we spell it or as nccl-tests does. None takes the one that `log` measures.
        topology: The machine, as an object, a spec or a path.
        sizes: A list, or a range in doublings such as `1KiB..1GiB`. By default `8B..8GiB`, or the sizes of `log`.
        log: The output of nccl-tests on the real machine.
        algorithm: Holds the library to one, as NCCL_ALGO does.
        protocol: Holds the library to one, as NCCL_PROTO does.

    Returns:
        The table, and with a log its `error` and `diagnosis`.

    Example:
        >>> machine = "switch:gpus=8,bandwidth=100GB/s,latency=0"
        >>> el.bench("all_reduce", machine, sizes="1GB").table.busbw_gbs.round().tolist()
        [100.0]
    """
    machine, kind = load_topology(topology), None if collective is None else collective_named(collective)
    protocol = forced_protocol(protocol, machine.library)
    if log is not None:
        run, warnings = _logged_run(log, kind, machine, algorithm, protocol)
        if sizes is not None:
            limits = _sizes(sizes)
            run = run.where((run.sizes >= 0.99 * min(limits)) & (run.sizes <= max(limits)))  # logs round sizes down
            if not len(run.sizes):
                raise InputError(f"{log}: the log has no row within the sizes {quoted(sizes)}")
        diagnosis = diagnose([run], machine)
        return Benchmark(run.kind, len(run.gpus), machine, run.rows(machine), str(log), warnings, diagnosis)
    if kind is None:
        raise InputError(f"name a collective, or give a log. The collectives are {listed(KINDS)}")
    if (ranks := len(machine.gpus)) < 2:
        raise InputError(f"a collective needs two GPUs or more, and the topology {machine.name} has one")
    wanted = _whole_elements(_sizes("8B..8GiB" if sizes is None else sizes), kind, ranks)
    rows = BenchRun(kind, machine.gpus, wanted, algorithm=algorithm, protocol=protocol).rows(machine)
    return Benchmark(kind, ranks, machine, rows, warnings=list(filter(None, [basis_note(machine.network)])))


def _logged_run(
    log: PathLike, kind: str | None, machine: Topology, algorithm: str, protocol: str | None
) -> tuple[BenchRun, list[str]]:
    """Join the log's tables of this collective on the whole machine into one run, and warn of the others."""
    measurements, warnings = read_log(log, kind)
    logged_kinds = list(dict.fromkeys(each.kind for each in measurements))
    if kind is None and len(logged_kinds) > 1:
        raise InputError(f"{log}: the log measures {listed(logged_kinds)}. Name one of them")
    if kind not in (None, *logged_kinds):
        raise InputError(f"{log}: the log measures {listed(logged_kinds)}, not {kind}")
    runs, doubts = placed([each for each in measurements if kind in (None, each.kind)], machine)
    first = next(run for run in runs if len(run.all_gpus) == len(machine.gpus))
    alike = [run for run in runs if (run.gpus, run.beside) == (first.gpus, first.beside)]
    doubts += [f"{run.source}: this run of {len(run.gpus)} ranks is left out." for run in runs if run not in alike]
    sizes, times_s = np.concatenate([(run.sizes, run.times_s) for run in alike], axis=1)
    joined = replace(first, sizes=sizes, times_s=times_s).held_to(algorithm, protocol, machine.library)
    if (joined.algorithm, joined.protocol) != (algorithm, protocol):
        doubts.append(f"{log}: the log sets NCCL_ALGO or NCCL_PROTO, so the simulation is held to the same.")
    return joined, warnings + doubts


def _sizes(given: str | Iterable[Quantity]) -> list[float]:
    sizes: list[float] = []
    for item in items(given, "sizes"):
        ends = [units.size(end, "sizes") for end in (item.split("..", 1) if isinstance(item, str) else [item])]
        if not 0 < ends[0] <= ends[-1]:
            raise InputError(f"sizes must be above zero and rise, as in 1KiB..1GiB, not {quoted(item)}")
        sizes += [ends[0] * 2**power for power in range(int(ends[-1] / ends[0]).bit_length())]
        if sizes[-1] < ends[-1]:
            sizes.append(ends[-1])
    if not sizes:
        raise InputError("sizes names no size")
    return sizes


def _whole_elements(sizes: list[float], kind: str, ranks: int) -> Floats:
    """Round the sizes down, as nccl-tests does, so that every rank's block has whole elements."""
    grain = _ELEMENT_BYTES * (ranks if kind in SPLITTING else 1)
    kept = [size // grain * grain for size in sizes if size >= grain]
    if not kept:
        raise InputError(f"{kind} on {ranks} ranks needs sizes of {grain} bytes or more")
    return np.array(kept, float)
