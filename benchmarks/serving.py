"""What it costs to simulate `llm_serving` to its steady figures, in units of a million SimPy timeouts."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.measuring import Case, measure, print_table

_LENGTHS = "prompt=1024,output=1024,spread=0.1"
_DEEPSEEK = "model=deepseek-v3,dtype=fp8,concurrency=8192,spread=0.1"
_APART = "prefill_workers=3,prefill_data=8,data=48,expert=48"
ROWS = {
    "Llama 3 70B on 8 H100s, 64 users": (f"model=llama3-70b,concurrency=64,{_LENGTHS}", "dgx-h100"),
    "The same with 5 arrivals a second": (f"model=llama3-70b,rate=5,{_LENGTHS}", "dgx-h100"),
    "DeepSeek-V3 on 72 GB200s, 8,192 users": (f"{_DEEPSEEK},output=1024,data=72,expert=72", "gb200-nvl72"),
    "The same with prefill workers": (f"{_DEEPSEEK},output=1024,{_APART}", "gb200-nvl72"),
    "The same with answers of 8,192 tokens": (f"{_DEEPSEEK},output=8192,{_APART}", "gb200-nvl72"),
    "DeepSeek-V3 on 72 H200s in tensor groups, with prefill workers, 8,192 users": (
        f"{_DEEPSEEK},output=1024,prefill_workers=3,workers=6,tensor=8",
        "dgx-h200:nodes=9",
    ),
}


def serving(keys: str, machine: str) -> Case:
    return f"llm_serving:{keys}", machine, {}


def _rows() -> Iterator[list[str]]:
    for name, specs in ROWS.items():
        run = measure(serving, *specs)
        yield [name, f"{run.timeouts / 1e6:.2g}", f"{run.phases:,}", f"{run.peak_mb:,.0f} MB"]


def main() -> None:
    print_table(["Case", "Units", "Phases", "Peak memory"], _rows())
