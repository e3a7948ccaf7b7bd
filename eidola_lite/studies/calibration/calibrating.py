"""`calibrate`: a machine's library model from nccl-tests logs, or its device or software from a table of times."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eidola_lite.errors import InputError, counted, listed, quoted
from eidola_lite.files.disk import PathLike
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.importers.logs import read_log
from eidola_lite.specs import TopologyLike, load_topology
from eidola_lite.studies.calibration.corrections import network_changes
from eidola_lite.studies.calibration.device_fit import DeviceFit
from eidola_lite.studies.calibration.diagnosis import diagnose
from eidola_lite.studies.calibration.diagnosis.variants import variant
from eidola_lite.studies.calibration.fitting import FOLDS, BestFit, Fit
from eidola_lite.studies.calibration.kernel_table import MeasuredTime, is_kernel_table, timings_on
from eidola_lite.studies.calibration.library_fit import LibraryFit
from eidola_lite.studies.calibration.placement import placed
from eidola_lite.studies.calibration.report import Calibration, series_of
from eidola_lite.studies.calibration.runs import SENDING, collective_named, forced_protocol, link_kinds
from eidola_lite.studies.calibration.software_fit import SoftwareFit, tells_of_software, with_software
from eidola_lite.topology import Topology
from eidola_lite.topology.device import device_for
from eidola_lite.topology.library import PROTOCOLS, Library, Measured

_REDUCE_IN_SWITCH = ("Hopper", "Blackwell", "Blackwell Ultra")
_MOST_SIMULATIONS, _CLOSE_ENOUGH = 5, 0.005
"""A fit to steps is made again if their simulations are further than this share from what it expected."""
_SUSPECT_FACTOR = 2.0


@remembers_inputs
def calibrate(
    logs: PathLike | Iterable[PathLike],
    topology: TopologyLike,
    *,
    collective: str | None = None,
    algorithm: str = "auto",
    protocol: str | None = None,
) -> Calibration:
    """Fit a machine's library model to logs of nccl-tests or rccl-tests, or its device or software to measured times.

    The links stay as they are, unless the logs show fewer NICs, slower ones or oversubscription. An efficiency
    would hide those and mispredict other collectives, so they go into the topology, with a warning.

    Args:
        logs: One path or several. The largest run must span the machine. A table with the columns `workload` and
            `time` fits the software instead if its rows are training steps, answers or serving runs, and otherwise
            the device model. One row is enough. An optional column `metric` says what was timed, such as `token_s`.
        topology: The machine, as an object, a spec or a path.
        collective: Settles logs that could be one of several.
        algorithm: The one that the runs were held to, as by NCCL_ALGO.
        protocol: The one that the runs were held to, as by NCCL_PROTO.

    Returns:
        The fitted machine, its errors, and the parameters that the measurements leave open.

    Example:
        >>> slow = el.bench("all_gather", "dgx-a100:bandwidth_scale=0.95", sizes="1GiB..2GiB")
        >>> _ = open("my.log", "w").write(str(slow))
        >>> fit = el.calibrate("my.log", "dgx-a100")
        >>> fit.error < fit.error_before
        True
    """
    machine = load_topology(topology)
    paths: list[Any] = list(logs) if isinstance(logs, Iterable) and not isinstance(logs, str) else [logs]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"logs must be one path or several, not {quoted(logs)}")
    if not (tables := list(filter(is_kernel_table, paths))):
        return _from_logs(paths, machine, collective, algorithm, protocol)
    if len(tables) < len(paths):
        raise InputError(
            f"{tables[0]} is a table of times, and {next(path for path in paths if path not in tables)} is not. "
            "Fit the logs first, and then the tables on the fitted topology"
        )
    if (collective, algorithm, protocol) != (None, "auto", None):
        raise InputError(f"{tables[0]} is a table of times, which has no collective, algorithm or protocol to name")
    timings, warnings = timings_on(tables, machine)
    if not (steps := list(filter(tells_of_software, timings))):
        return _from_kernels(timings, machine, _credit(tables), warnings)
    if kernel := next((each for each in timings if each not in steps), None):
        raise InputError(
            f"{steps[0].place} is a step, an answer or a serving run, and {kernel.place} a kernel. Fit the kernels "
            "first, and then the others on the fitted topology"
        )
    return _from_steps(steps, machine, warnings)


def _from_logs(
    paths: list[PathLike], given: Topology, collective: str | None, algorithm: str, protocol: str | None
) -> Calibration:
    guess = given.library or _first_guess(given)
    protocol = forced_protocol(protocol, guess)
    read = [read_log(path, collective and collective_named(collective)) for path in paths]
    runs, misplaced = placed([each for measurements, _ in read for each in measurements], given)
    runs = [run.held_to("auto" if run.kind in SENDING else algorithm, protocol, given.library) for run in runs]
    diagnosis = diagnose(runs, given, None if given.library else guess)
    changes, doubts = network_changes(given, guess, runs, diagnosis)
    machine = variant(given, changes) if changes else given
    start = machine.library or guess
    fit = LibraryFit(runs, machine, start)
    best = fit.best(fit.all_rows)
    # What an earlier fit measured still counts, and so does what it determined and this one left alone.
    earlier = start.measured or Measured(0, 0)
    gpus, nodes = max(len(run.all_gpus) for run in runs), max(run.nodes(machine) for run in runs)
    kept = [name for name in start.fitted if best.values[name] == start.values[name]]
    library = replace(
        start,
        values=best.values,
        fitted=tuple(name for name in best.values if name in (*best.determined, *kept)),
        source=f"{_credit(paths)}, starting from a library that was: {start.source}",
        measured=Measured(max(gpus, earlier.gpus), max(nodes, earlier.nodes)),
    )
    fitted = machine.with_library(library)
    rows = [
        {"log": run.source, "collective": run.kind, "ranks": len(run.gpus)} | row
        for run in runs
        for row in run.rows(fitted)
    ]
    before_s = [time_s for run in runs for time_s in run.simulated_s(given)]
    warnings = [warning for _, warnings in read for warning in warnings] + misplaced + doubts
    report = _report(fit, _parameters(fit, best), fitted, rows, before_s, warnings)
    return replace(report, diagnosis=diagnosis, changes=changes, _subject="library model")


def _first_guess(machine: Topology) -> Library:
    """For a machine without a library, assume NCCL's own constants, with NVLS if its switch likely reduces."""
    in_switch = machine.accelerator().metadata.get("architecture") in _REDUCE_IN_SWITCH and machine.switches
    return Library.assumed(PROTOCOLS) if in_switch and "peer" in link_kinds(machine) else Library.assumed()


def _from_kernels(timings: list[MeasuredTime], machine: Topology, credit: str, warnings: list[str]) -> Calibration:
    given = machine.network.device
    start = given or device_for(machine.accelerator().metadata.get("architecture"))
    fit = DeviceFit(timings, start)
    best = fit.best(fit.all_rows)
    device = start.with_figures({name: best.values[name] for name in best.determined}, credit)
    rows = _rows(timings, fit.predict(best.values, fit.all_rows).tolist())
    if len(timings) < len(best.determined):
        warnings.append(
            f"{counted(len(best.determined), 'figure')} moved for {counted(len(timings), 'row')}, so only their joint "
            "effect is known. More kernels, sizes and GPU counts would tell them apart."
        )
    before_s = [each.simulated_s(each.topology.with_device(given)) for each in timings]
    return _report(fit, _parameters(fit, best), machine.with_device(device), rows, before_s, warnings)


def _from_steps(timings: list[MeasuredTime], machine: Topology, warnings: list[str]) -> Calibration:
    fit = SoftwareFit(timings, machine.accelerator())
    before_s = fit.simulate(fit.software(fit.start))
    for _ in range(_MOST_SIMULATIONS):
        software = fit.fitted()
        expected_s = fit.predict(fit.best(fit.all_rows).values, fit.all_rows)
        if np.allclose(times_s := fit.simulate(software), expected_s, rtol=_CLOSE_ENOUGH, atol=0):
            break
    parameters = [
        {"name": name, "before": before, "value": software[name], "unit": "", "determined": True}
        for name, before in fit.before.items()
    ]
    if max(abs(np.log(software[name] / before)) for name, before in fit.before.items()) > np.log(_SUSPECT_FACTOR):
        warnings.append(
            f"Some figures moved more than {_SUSPECT_FACTOR:g}-fold, which software seldom explains. Check the rows' "
            "keys and the unit of their times, and fit the network to logs of nccl-tests first."
        )
    report = _report(fit, parameters, with_software(machine, software), _rows(timings, times_s), before_s, warnings)
    return replace(report, _subject="software")


def _rows(timings: list[MeasuredTime], times_s: list[float]) -> list[dict[str, Any]]:
    return [
        {"kernel": each.kernel, "workload": each.spec, "measured_s": each.measured_s, "time_s": time_s}
        for each, time_s in zip(timings, times_s)
    ]


def _parameters(fit: Fit, best: BestFit) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "before": fit.start[each.name], "value": best.values[each.name], "unit": each.unit}
        | {"determined": each.name in best.determined}
        for each in fit.figures
    ]


def _report(
    fit: LibraryFit | DeviceFit | SoftwareFit,
    parameters: list[dict[str, Any]],
    fitted: Topology,
    rows: list[dict[str, Any]],
    before_s: list[float],
    warnings: list[str],
) -> Calibration:
    """Add each row's errors, with and without its fold in the fit."""
    can_fold = len(set(fit.folds)) == FOLDS
    unseen = (fit.held_out(fit.folds) / fit.measured - 1).tolist() if can_fold else [None] * len(rows)
    for row, held_out_error in zip(rows, unseen):
        row |= {"error": row["time_s"] / row["measured_s"] - 1, "held_out_error": held_out_error}
    doubts = [doubt for series in series_of(rows) for doubt in series.doubts()]
    error_before = float(np.abs(np.array(before_s) / fit.measured - 1).mean())
    return Calibration(fitted, error_before, warnings + doubts, parameters, rows)


def _credit(paths: list[PathLike]) -> str:
    return f"fitted to {listed(Path(path).name for path in paths)}"
