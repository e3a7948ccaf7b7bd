"""Fit the device models to published times of flag-based kernels, and validate them with parts left out.

python scripts/fit_devices.py flags.csv              # the errors of the presets as they are
python scripts/fit_devices.py flags.csv --validate   # fit again, with sizes, GPU counts and machines left out
python scripts/fit_devices.py flags.csv --write      # fit again, and rewrite topology/devices.yaml
"""

from __future__ import annotations

import argparse
import csv
import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from printed_tables import show

import eidola_lite as el
from eidola_lite.profiles import Fence, Kernel, Phase, Profile, Read, Workload, Write
from eidola_lite.studies.calibration.device_fit import DeviceFit
from eidola_lite.studies.calibration.fitting import FOLDS, BestFit, Rows, Values
from eidola_lite.studies.calibration.kernel_table import MeasuredTime, read_timings
from eidola_lite.topology.device import FAMILIES_FILE, Device, device_entry, device_for
from eidola_lite.units import Floats

FAMILY_OF = {"H100": "hopper", "H200": "hopper", "A100": "ampere", "B200": "blackwell"}
FIRST_GUESS = {
    "issue": {"peer": "200ns", "network": "3us"},
    "signal": {"peer": "200ns", "network": "2us"},
    "fence": {"peer": "500ns"},
    "efficiency": {"peer": 0.8, "network": 0.9},
    "workgroup_stores": {"peer": "20GB/s"},
    "workgroup_loads": {"peer": "5GB/s"},
    "copy_start": "5us",
    "copy_efficiency": 0.87,
    "grid_sync": "2us",
}
"""Where Hopper's fit starts, and which figures are fitted. The other families start from Hopper's result."""
FIGURES = [
    figure
    for name, value in FIRST_GUESS.items()
    for figure in ([f"{name}.{kind}" for kind in value] if isinstance(value, dict) else [name])
]
SOURCE = {
    "hopper": "fitted to kernels on H100s and H200s",
    "ampere": "fitted to all-reduces on A100s",
    "blackwell": "fitted to kernels on B200s",
}
KERNEL_NAMES = {
    "nvshmem_signal_pingpong": "NVSHMEM signal ping-pong",
    "trtllm_allreduce": "TensorRT-LLM all-reduce",
    "vllm_allreduce": "vLLM all-reduce",
    "deepep_ll_dispatch": "DeepEP low latency, dispatch",
    "deepep_ll_combine": "DeepEP low latency, combine",
    "deepep_normal_dispatch": "DeepEP throughput, dispatch",
    "deepep_normal_combine": "DeepEP throughput, combine",
    "all": "**All**",
    "worst row": "The worst row",
}
Row = dict[str, str]
H200_PAIR, H200_APART = "dgx-h200:gpus_per_node=2", "dgx-h200:nodes=2,gpus_per_node=1"


@dataclass(frozen=True)
class Extra:
    """How to run a row that has no specs of its own."""

    work: Workload | str
    topology: el.Topology | str
    is_fitted: bool = False
    repeats: int = 1


def _kernel(phases: Sequence[Phase], workgroups: int = 1) -> Profile:
    """What a benchmark times from inside a kernel on GPU 0."""
    return Profile({0: [Kernel([phases] * workgroups, launch_cost=0)]})


def _primitive(row: Row) -> Extra | None:
    kernel, size, machine = row["kernel"], int(row["bytes"] or 0), row["machine"]
    if kernel in ("nvshmem_p_pingpong", "nvshmem_put_pingpong"):
        # Within a node one thread copies these, so beyond 64 bytes they time the thread and not the link.
        if 8 < size <= 64 or (row["nodes"] == "2" and size >= 65536):
            return Extra(f"ping_pong:bytes={size}", H200_APART if row["nodes"] == "2" else H200_PAIR, True)
    elif match := re.fullmatch(r"nvshmem_(put|get)_bw_(\d+)cta", kernel):
        workgroups = int(match[2])
        move = Write(1, size // workgroups) if match[1] == "put" else Read(1, size // workgroups)
        return Extra(_kernel([*[move] * 10, Fence()], workgroups), H200_PAIR, repeats=10)
    elif kernel in ("nvshmem_put_latency", "nvshmem_get_latency"):
        phases = [Write(1, size), Fence()] if "put" in kernel else [Read(1, size)]
        pair = "dgx-b200:gpus_per_node=2" if row["nodes"] == "1" else "dgx-b200:nodes=2,gpus_per_node=1"
        return Extra(_kernel(phases), pair, is_fitted="put" in kernel and row["nodes"] == "1" and size <= 4096)
    elif kernel == "ag_gemm_triton_fused":
        return _allgather_gemm(row)
    elif "LL packets" in row["what_exactly_is_timed"] and row["nodes"] == "1":
        shots = 1 if "one-shot" in row["what_exactly_is_timed"] else 2
        return Extra(f"flag_allreduce:bytes={size},shots={shots}", f"dgx-{machine[:4].lower()}")
    elif machine.startswith("MI300X") or (machine.startswith("H800") and row["nodes"] != "1"):
        # Across nodes the network sets the pace, and there an H800 is an H100.
        preset = "mi300x" if machine.startswith("MI300X") else "dgx-h100"
        return Extra(f"moe_exchange:step={kernel.rpartition('_')[2]}", f"{preset}:nodes={row['nodes']}")
    return None


def _allgather_gemm(row: Row) -> Extra:
    """These H100s are held to 500 W. Ours get the rate at which the product alone takes what theirs did."""
    facts = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", row["what_exactly_is_timed"])}
    m, n, k, card = facts["M"], facts["N"], facts["K"], el.accelerators.H100()
    waves = math.ceil(m * n / 128**2 / card.compute_units)
    rate = waves * card.compute_units * 2 * 128**2 * k / (facts["mm_only"] * 1e-6 - card.launch_cost)
    machine = el.load_topology("dgx-h100").with_accelerators(el.accelerators.H100(fp16_flops=rate, bf16_flops=rate))
    return Extra(f"allgather_gemm:m={m},n={n},k={k},efficiency=peak", machine, True)


def read_rows(path: Path) -> tuple[list[MeasuredTime], list[MeasuredTime], list[MeasuredTime]]:
    """The rows with specs, the primitives that are fitted to as well, and the rows that are only checked."""
    with_specs, _ = read_timings(path, el.load_topology("pair"))
    fitted, checked = [], []
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if not row["workload"] and (extra := _primitive(row)):
                name = f"{re.sub(r'_[0-9]+cta', '', row['kernel'])}, {row['machine'].split(' (')[0]}"
                time_s = float(row["time_us"]) * 1e-6 * extra.repeats
                timing = MeasuredTime(
                    name, str(extra.work), el.load_profile(extra.work), el.load_topology(extra.topology), time_s
                )
                (fitted if extra.is_fitted else checked).append(timing)
    return with_specs, fitted, checked


def _gpu(timing: MeasuredTime) -> str:
    return str(timing.topology.accelerator().name)


def _start(family: str, fitted_to_another: Values | None) -> Device:
    """A family's own published figures, and for the rest a guess that owes nothing to its rows."""
    own = device_for(family)
    guess = {figure: fitted_to_another[figure] for figure in FIGURES} if fitted_to_another else FIRST_GUESS
    if family == "blackwell":
        guess = guess | {"graph_launch": device_for("hopper")["graph_launch"]}
    return own.with_figures(guess, "assumed")


def _figures(family: str) -> list[str]:
    """Only Hopper has kernels that a few workgroups limit. Blackwell's launch in a graph is not published."""
    if family == "hopper":
        return FIGURES
    figures = [figure for figure in FIGURES if not figure.startswith("workgroup")]
    return [*figures, "graph_launch"] if family == "blackwell" else figures


class FamilyFits:
    """The three families' fits. Hopper's comes first, since the others start from it."""

    def __init__(self, timings: Sequence[MeasuredTime]) -> None:
        self.family_of_row = np.array([FAMILY_OF[_gpu(each)] for each in timings])
        self._fits: dict[str, DeviceFit] = {}
        hopper = None
        for family in SOURCE:
            rows = list(itertools.compress(timings, self.family_of_row == family))
            self._fits[family] = fit = DeviceFit(rows, _start(family, hopper), _figures(family))
            hopper = hopper or fit.best(fit.all_rows).values

    def best(self, seen: Rows) -> dict[str, BestFit]:
        def best_of(family: str, like: Values | None) -> BestFit:
            self._fits[family].start = _start(family, like).values
            return self._fits[family].best(seen[self.family_of_row == family])

        hopper = best_of("hopper", None)
        if not hopper.determined:  # with all of Hopper's rows left out, Ampere's are all that there is to go by
            hopper = BestFit(_start("hopper", best_of("ampere", None).values).values, ())
        return {"hopper": hopper} | {family: best_of(family, hopper.values) for family in ("ampere", "blackwell")}

    def held_out(self, parts: np.ndarray) -> Floats:
        """Each row's time under a fit that saw nothing of its part."""
        times = np.zeros(len(parts))
        for part in np.unique(parts):
            for family, (values, _) in self.best(parts != part).items():
                own = self.family_of_row == family
                times[own & (parts == part)] = self._fits[family].predict(values, parts[own] == part)
        return times


def _size_folds(timings: Sequence[MeasuredTime]) -> np.ndarray:
    """Every third row of each kernel on each machine. The rows are in order of size."""
    series = pd.Series([f"{each.kernel} {id(each.topology)}" for each in timings])
    return np.asarray(series.groupby(series).cumcount() % FOLDS)


def as_shipped(timings: Sequence[MeasuredTime]) -> Floats:
    return np.array([each.simulated_s(each.topology) for each in timings])


def errors_table(
    timings: Sequence[MeasuredTime], times: dict[str, Floats], by: Callable[[MeasuredTime], str]
) -> pd.DataFrame:
    """Median absolute errors, in percent."""
    measured = np.array([each.measured_s for each in timings])
    errors = pd.DataFrame({name: 100 * np.abs(column / measured - 1) for name, column in times.items()})
    groups = errors.groupby(np.array([by(each) for each in timings]), sort=False)
    table = groups.median().assign(rows=groups.size())
    table.loc["all"] = [*errors.median(), len(errors)]
    table.loc["worst row"] = [*errors.max(), 1]
    return table.round(1)


def show_errors(place: str, table: pd.DataFrame, title: str) -> None:
    cells = table.drop(columns="rows").map("{:.1f}%".format).rename(columns=lambda name: name[0].upper() + name[1:])
    cells.insert(0, "Rows", table.rows.astype(int))
    show(f"kernels.md: {place}", cells.rename(index=KERNEL_NAMES).rename_axis(title))


def write(solutions: dict[str, BestFit]) -> None:
    content = FAMILIES_FILE.read_text(encoding="utf-8")
    families = yaml.safe_load(content)
    for family, (values, fitted) in solutions.items():
        entry, spelled = families[family], device_entry(Device(values))
        basis = entry.pop("basis")
        for figure in [figure for figure, note in basis.items() if note == SOURCE[family] and figure not in fitted]:
            name, _, kind = figure.partition(".")  # an earlier fit moved it, and this one does not
            del basis[figure], (entry[name] if kind else entry)[kind or name]
            if entry.get(name) == {}:
                del entry[name]
        for figure in fitted:
            name, _, kind = figure.partition(".")
            entry[name] = {**entry.get(name, {}), kind: spelled[name][kind]} if kind else spelled[name]
            basis[figure] = SOURCE[family]
        entry["basis"] = dict(sorted(basis.items()))
    heading = "".join(line for line in content.splitlines(keepends=True) if line.startswith("#"))
    FAMILIES_FILE.write_text(heading + yaml.safe_dump(families, sort_keys=False, width=120), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    with_specs, primitives, checked = read_rows(options.table)
    bare = np.array([each.simulated_s(each.topology.with_device(None)) for each in with_specs])
    times, timings = {}, [*with_specs, *primitives]
    if options.validate or options.write:
        fits = FamilyFits(timings)
    if options.validate:
        counts = np.array([len(each.topology.gpus) for each in timings])
        for name, parts in {"sizes": _size_folds(timings), "GPU count": counts, "machine": fits.family_of_row}.items():
            times[f"{name} left out"] = fits.held_out(parts)[: len(with_specs)]
    times |= {"all rows fitted": as_shipped(with_specs), "no device model": bare}
    by_kernel = errors_table(with_specs, times, lambda each: each.kernel)
    show_errors("Whole kernels", by_kernel.loc[list(KERNEL_NAMES)], "Kernel")
    show_errors("The same by GPU, for the text", errors_table(with_specs, times, _gpu), "GPU")
    for name, rows in (("in the fit", primitives), ("not in the fit", checked)):
        table = errors_table(rows, {"error": as_shipped(rows)}, lambda each: each.kernel)
        show_errors(f"Primitives and other kernels, {name}", table, "Measured")
    if options.write:
        write(fits.best(np.ones(len(timings), bool)))
        print(f"Rewrote {FAMILIES_FILE.name}. Run this again for the errors of the new figures.")


if __name__ == "__main__":
    main()
