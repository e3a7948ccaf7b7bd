"""What imperfect clusters cost to simulate and explain, and how far their replays are from exact runs."""

from __future__ import annotations

import csv
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import eidola_lite as el
from benchmarks.at_one_percent import print_errors
from benchmarks.imperfect_steps import errors_of_case
from benchmarks.measuring import apart, least_cpu_s, peak_mb, print_table, timeout_s

_DENSE = "tensor=8,sequence=8192,sharding=optimizer,sequence_parallel=true"
_JITTER, _SLOW_GPU, _SLOW_LINK = ",jitter=0.02", ",stragglers=11@1.2", ",slow_links=11-rail3.0@0.5"
CASES = 160

Specs = tuple[str, str]


class Subclass(el.sync.Spin):
    """A user's policy that changes nothing."""


def llama_70b(in_work: str = "", in_machine: str = "") -> tuple[Specs, Specs]:
    """On 1,024 GPUs and on 96, with as many microbatches. The smaller machine has two nodes under a leaf."""
    work = f"transformer_step:model=llama3-70b,pipeline=4,{_DENSE}{in_work}"
    small = in_machine.replace("nodes_per_leaf=16,spines=16", "nodes_per_leaf=2,spines=2")
    return (f"{work},batch=512", f"dgx-h100:nodes=128{in_machine}"), (f"{work},batch=48", f"dgx-h100:nodes=12{small}")


def llama_405b(nodes: int, in_work: str = "") -> Specs:
    return f"transformer_step:model=llama3-405b,pipeline=16,batch={nodes},{_DENSE}{in_work}", f"dgx-h100:nodes={nodes}"


def mixtral(nodes: int) -> Specs:
    return f"transformer_step:model=mixtral-8x7b,expert=8{_JITTER}", f"dgx-h100:nodes={nodes}"


def straddling(expert: int, machine: str) -> Specs:
    layout = f"tensor=1,expert={expert},group=0..{2 * expert - 1}"
    return f"transformer_step:model=qwen3-235b-a22b,layers=4,{layout}", machine


_SPINES = ",nodes_per_leaf=16,spines=16"
ROWS: dict[str, tuple[Specs, Specs]] = {
    "The step, healthy": llama_70b(),
    "With `jitter=0.02`": llama_70b(_JITTER),
    "With an empty subclass of `Spin` as the policy": llama_70b(),
    "With `stragglers=11@1.2`": llama_70b(_SLOW_GPU),
    "With `slow_links=11-rail3.0@0.5`": llama_70b("", _SLOW_LINK),
    "With `nodes_per_leaf=16,spines=16,routing=ecmp`": llama_70b("", f"{_SPINES},routing=ecmp"),
    "The same spines with `cut_links=spine0`": llama_70b("", f"{_SPINES},cut_links=spine0"),
    "With jitter, the slow GPU and the slow link": llama_70b(_JITTER + _SLOW_GPU, _SLOW_LINK),
    "Mixtral on 256 H100s, with jitter": (mixtral(32), mixtral(3)),
    "Qwen3-235B on 128 GPUs, with a group across two NVL72s": (
        straddling(64, "gb200-nvl72:nodes=2"),
        straddling(8, "gb200-nvl72:nodes=2,gpus_per_node=10,domain=10"),
    ),
    "Llama 3 405B on 16,384 H100s, healthy": (llama_405b(2048), llama_405b(208)),
    "The same with jitter": (llama_405b(2048, _JITTER), llama_405b(208, _JITTER)),
}


def _cost(work: str, machine: str, has_own_policy: bool = False) -> tuple[float, float]:
    """Give the units for a run with its metrics and its explanation, and the peak memory of one such run."""
    warnings.simplefilter("ignore")  # that a model does not fit in memory costs no time
    peaks = []

    def run() -> None:
        result = el.simulate(work, machine, Subclass() if has_own_policy else "spin")
        _ = result.metrics, result.explain()
        peaks.append(peak_mb())

    unit_s = timeout_s() * 1e6
    return least_cpu_s(run) / min(unit_s, timeout_s() * 1e6), peaks[0]


def _seeds(work: str, machine: str) -> tuple[float, float]:
    unit_s, began = timeout_s() * 1e6, time.process_time()
    el.distribution(work, machine, seeds=32, workers=1)
    return (time.process_time() - began) / min(unit_s, timeout_s() * 1e6), peak_mb()


def _rows() -> Iterator[list[str]]:
    for name, sizes in ROWS.items():
        (units, memory), (tenth, _) = (apart(_cost, *specs, "subclass" in name) for specs in sizes)
        yield [name, f"{units:.2g}", f"{memory:,.0f} MB", f"{tenth:.2g}"]
    (units, memory), (tenth, _) = (apart(_seeds, *specs) for specs in llama_70b(_JITTER))
    yield [
        "`distribution` of the jittered step over 32 seeds, on one core",
        f"{units:.2g}",
        f"{memory:,.0f} MB",
        f"{tenth:.2g}",
    ]


def main() -> None:
    print_table(["Case", "Units", "Peak memory", "A tenth"], _rows())


def _measured_steps(table: Path) -> tuple[list[float], float]:
    warnings.simplefilter("ignore")
    unit_s, times = timeout_s() * 1e6, []
    with table.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            began = time.process_time()
            result = el.simulate(row["workload"], row["topology"])
            _ = result.metrics, result.explain()
            del result
            times.append(time.process_time() - began)
    unit_s = min(unit_s, timeout_s() * 1e6)
    return [each / unit_s for each in times], peak_mb()


def measured_steps(table: Path) -> None:
    if not table.exists():
        print(f"\nThe table of measured steps is left out, since there is no {table}.")
        return
    units, memory = apart(_measured_steps, table)
    spread = (f"{each:.2g}" for each in np.percentile(units, [50, 90, 100]))
    row = [f"{len(units)}", *spread, f"{sum(each > 5 for each in units)}", f"{memory:,.0f} MB"]
    print_table(["Measured steps", "Median units", "90%", "Most", "Steps over 5 units", "Peak memory"], [row])


def accuracy() -> None:
    found = [each for seed in range(1000, 1000 + CASES) if (each := errors_of_case(seed))]
    print_errors(f"Error in {len(found)} replays of {CASES} cases", found)
