"""Large and contended runs, each beside a tenth of itself. A unit is a million SimPy timeouts."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import eidola_lite as el
from benchmarks.measuring import Case, apart, least_cpu_s, peak_mb, print_table, timeout_s
from eidola_lite.profiles import Profile, Write


def h100s(nodes: int, more: str = "") -> str:
    return f"dgx-h100:nodes={nodes}{more}"


def mixtral(nodes: int, layers: int) -> Case:
    return f"transformer_step:model=mixtral-8x7b,expert=8,layers={layers}", h100s(nodes, ",oversubscription=4"), {}


def one_write(nodes: int) -> Case:
    intruder = Profile({0: {"intruder": [Write(1, 8, at="1ms")]}})
    return el.load_profile("all_reduce:bytes=1GiB,algorithm=ring").alongside(intruder), h100s(nodes), {}


def background(nodes: int) -> Case:
    """Each GPU writes 5 GB/s, a tenth of its NIC, until the all-reduce is over."""
    noise = el.load_profile("traffic:bytes=1MB,interval=200us,duration=8.5ms,arrivals=poisson")
    return el.load_profile("all_reduce:bytes=1GiB,algorithm=ring").alongside(noise), h100s(nodes), {"tolerance": 0.01}


def plain(work: str, machine: str, tolerance: float | None = None) -> Case:
    return work, machine, {"tolerance": tolerance}


@dataclass(frozen=True)
class Row:
    name: str
    make: Callable[..., Case]
    full: tuple[Any, ...]
    tenth_name: str
    tenth: tuple[Any, ...]


_SKEWED, _GEMV = "all_to_all:skew=10us", "gemv_allreduce:jitter=0.1,workgroups=104"
# Where all GPUs send to all, the work grows with the square of the GPUs. So it does in a ring.
ROWS = [
    Row("Mixtral on 256 H100s, oversubscribed", mixtral, (32, 32), "64 GPUs, 12 layers", (8, 12)),
    Row("1 GiB all-reduce on 256 H100s, and one write", one_write, (32,), "80 GPUs", (10,)),
    Row("The same with background traffic, at 1%", background, (32,), "24 GPUs", (3,)),
    Row(
        "All-to-all on 4,096 H100s",
        plain,
        ("all_to_all", h100s(512)),
        "1,296 GPUs",
        ("all_to_all", h100s(162)),
    ),
    Row(
        "All-to-all on a 16 × 16 × 8 torus",
        plain,
        ("all_to_all", "torus:shape=16x16x8"),
        "10 × 10 × 8",
        ("all_to_all", "torus:shape=10x10x8"),
    ),
    Row(
        "Skewed all-to-all on 1,024 H100s, at 1%",
        plain,
        (_SKEWED, h100s(128), 0.01),
        "320 GPUs",
        (_SKEWED, h100s(40), 0.01),
    ),
    Row("`gemv_allreduce` with jitter on 64 H100s", plain, (_GEMV, h100s(8)), "24 GPUs", (_GEMV, h100s(3))),
]


@dataclass(frozen=True)
class Cost:
    units: float
    peak_mb: float
    tolerance: float
    explaining_units: float
    """For `explain()`, the metrics and the tables of GPUs and links."""


def _cost(make: Callable[..., Case], *arguments: Any) -> Cost:
    warnings.simplefilter("ignore")  # that a model does not fit in memory costs no time
    work, machine, options = make(*arguments)
    results: list[el.Result] = []

    def run() -> None:
        results[:] = [el.simulate(work, machine, **options)]

    unit_s = timeout_s() * 1e6
    cpu_s = least_cpu_s(run)
    [result], began = results, time.process_time()
    _ = result.explain(), result.metrics, result.gpus, result.links
    explaining_s = time.process_time() - began
    unit_s = min(unit_s, timeout_s() * 1e6)
    return Cost(cpu_s / unit_s, peak_mb(), result.tolerance, explaining_s / unit_s)


def _rows() -> Iterator[list[str]]:
    for row in ROWS:
        full, tenth = apart(_cost, row.make, *row.full), apart(_cost, row.make, *row.tenth)
        yield [
            *(row.name, f"{float(f'{full.units:.2g}'):g}", f"{full.explaining_units:.2g}", f"{full.peak_mb:,.0f} MB"),
            *(f"{full.tolerance:.0%}" if full.tolerance else "exact", f"{tenth.units:.2g} ({row.tenth_name})"),
        ]


def main() -> None:
    print_table(["Case", "Units", "Explaining", "Peak memory", "Tolerance", "A tenth"], _rows())


_SEARCHES = {
    "The best layout of Llama 3 70B on 256 H100s": {
        "workload": "transformer_step:model=llama3-70b,batch=256,sequence=8192",
        "topology": "dgx-h100:nodes=32",
        "over": "layout",
    },
    "The cheapest of nine networks for Mixtral on 128 H100s": {
        "workload": "transformer_step:model=mixtral-8x7b,batch=512,sequence=4096",
        "topology": "dgx-h100:nodes=16",
        "over": ["layout", "topology.nics=2+4+8", "topology.oversubscription=1+2+4"],
        "minimize": "cost",
        "within": "5%",
    },
}


def _search_row(name: str) -> list[str]:
    unit_s, began = timeout_s() * 1e6, time.process_time()
    found = el.search(**_SEARCHES[name], workers=1).to_dict()
    units = (time.process_time() - began) / min(unit_s, timeout_s() * 1e6)
    runs = f"{len(found['designs'])} of {found['size']:,}"
    return [name, f"{units:.2g}", f"{peak_mb():,.0f} MB", runs, f"{found['gap']:.1%}"]


def search() -> None:
    print_table(
        ["Search, on one core", "Units", "Peak memory", "Simulated", "Gap"],
        (apart(_search_row, name) for name in _SEARCHES),
    )
