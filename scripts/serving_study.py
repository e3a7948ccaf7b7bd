"""DeepSeek-V3 on a GB200 rack against H200 nodes. This prints the tables of docs/serving.md."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

import eidola_lite as el

WORK = "llm_serving:model=deepseek-v3,dtype=fp8,prompt=922,output=922,spread=0.11,prefill_tensor=1,prefill_data=8"
WIDE = "prefill_workers=2,data=32,expert=32"
BY_DATA = "prefill_workers=2,workers=7,data=8,expert=8"
BY_TENSOR = "prefill_workers=1,workers=9,tensor=8,expert=8"
RACK, NODES = "gb200-nvl72", "dgx-h200:nodes=10"
CURVES = {
    "GB200 rack": (RACK, WIDE, (32, 128, 512, 1024, 2048, 4096)),
    "GB200s in domains of 8": (f"{RACK}:domain=8", WIDE, (32, 128, 512, 1024, 2048, 4096)),
    "H200 nodes, by data": (NODES, BY_DATA, (56, 224, 896, 1792, 3584)),
    "H200 nodes, by tensor": (NODES, BY_TENSOR, (9, 36, 72, 288, 576, 1152)),
}
RUNS = Path(os.environ.get("EIDOLA_DATA", Path(__file__).resolve().parents[2] / "shared/data")) / "steps/serving.csv"
MEASURED = [
    ("GB200 rack", "prefill_workers=1,data=32,expert=32", 1127),
    ("GB200 rack", WIDE, 4096),
    ("H200 nodes, by data", BY_DATA, 3584),
    ("H200 nodes, by tensor", BY_TENSOR, 72),
    ("H200 nodes, by tensor", BY_TENSOR, 576),
]
"""The runs of SemiAnalysis's InferenceX benchmark that are shown. Their results are not in the repository."""


def published() -> pd.DataFrame:
    """Look each of them up in the table of measured runs."""
    runs, found = pd.read_csv(RUNS), []
    keys = runs.workload.str.split(",").map(set)
    for curve, layout, users in MEASURED:
        wanted = {*WORK.split(",")[1:], *layout.split(","), f"concurrency={users}"}
        is_alike = keys.map(wanted.issubset) & runs.workload.str.contains("deepseek-v3")
        run = runs[is_alike & runs.topology.str.startswith(CURVES[curve][0].partition(":")[0])].iloc[0]
        found.append((curve, layout, users, 1 / run.token_s, run.tokens_per_s_per_gpu))
    return pd.DataFrame(found, columns=["curve", "layout", "users", "per_user", "per_gpu"])


def served(machine: str, layout: str, users: int) -> dict[str, float]:
    metrics = el.simulate(f"{WORK},{layout},concurrency={users}", machine).metrics
    return {"users": users, "per_user": metrics["tokens_per_s_per_user"], "per_gpu": metrics["tokens_per_s_per_gpu"]}


def curves() -> pd.DataFrame:
    return pd.DataFrame(
        {"curve": name, **served(machine, layout, users)}
        for name, (machine, layout, loads) in CURVES.items()
        for users in loads
    )


def beside_published() -> pd.DataFrame:
    ours = pd.DataFrame(served(CURVES[curve][0], layout, users) for curve, layout, users in MEASURED)
    theirs, rates = published(), ["per_user", "per_gpu"]
    return theirs.join((100 * (ours[rates] / theirs[rates] - 1)).add_suffix("_error_percent"))


if __name__ == "__main__":
    for table in (curves(), *([beside_published()] if RUNS.exists() else [])):
        print(table.round(1).to_string(index=False), end="\n\n")
