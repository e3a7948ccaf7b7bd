"""DeepSeek-V3 on a GB200 rack against H200 nodes. This prints the tables of docs/serving.md."""

from __future__ import annotations

from typing import NamedTuple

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


class Published(NamedTuple):
    """A result of SemiAnalysis's InferenceX benchmark, from February and March 2026, to three figures."""

    curve: str
    layout: str
    users: int
    per_user: float
    per_gpu: float


PUBLISHED = [
    Published("GB200 rack", "prefill_workers=1,data=32,expert=32", 1127, 51.1, 1200),
    Published("GB200 rack", WIDE, 4096, 37.5, 2780),
    Published("H200 nodes, by data", BY_DATA, 3584, 20.6, 888),
    Published("H200 nodes, by tensor", BY_TENSOR, 72, 61.5, 50.5),
    Published("H200 nodes, by tensor", BY_TENSOR, 576, 32.2, 212),
]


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
    simulated = pd.DataFrame(served(CURVES[each.curve][0], each.layout, each.users) for each in PUBLISHED)
    return pd.DataFrame(PUBLISHED).join(simulated[["per_user", "per_gpu"]].add_prefix("simulated_"))


if __name__ == "__main__":
    for table in (beside_published(), curves()):
        print(table.round(1).to_string(index=False), end="\n\n")
