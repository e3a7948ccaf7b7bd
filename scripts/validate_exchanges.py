"""Set `moe_exchange` beside measured tables of DeepEP's two modes, and of TensorRT-LLM's all-to-all in a rack.

    python scripts/validate_exchanges.py FOLDER/kernels

The device models were fitted to a few of DeepEP's times with DeepSeek-V3's sizes, so its low-latency rows with
those sizes are left out here. The rest are drawn at random.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from printed_tables import percent, show

import eidola_lite as el

SAMPLE = 15
"""So many rows are drawn for each cell of the table, and for each of dispatch and combine."""
MANY_TOKENS = 1024
STEPS = ("dispatch", "combine")
machine = cache(el.load_topology)


def deepep(folder):
    """A row for each step of each measurement. A node of GB200s is one tray."""
    fast, wide = (pd.read_csv(folder / f"deepep_{mode}.csv") for mode in ("low_latency", "normal"))
    size = np.where(wide.num_token >= MANY_TOKENS, "from", "under")
    parts = []
    for step in STEPS:
        times_us = fast[f"{step}_avg_t_us"], wide[f"{step}_transmit_us"] + wide[f"{step}_notify_us"]
        parts += [
            fast.assign(kernel="DeepEP low latency", keys=f"step={step}", time_us=times_us[0]),
            wide.assign(
                kernel=[f"DeepEP throughput, {each} {MANY_TOKENS:,} tokens" for each in size],
                keys=f"step={step},mode=throughput,workgroups=20,nodes_per_token=8",
                time_us=times_us[1],
            ),
        ]
    rows = pd.concat(parts, ignore_index=True)
    nodes = "dgx-" + rows.device.str.lower() + ":nodes=" + rows.node_num.astype(str)
    rows["topology"] = nodes.where(rows.device != "GB200", "gb200-nvl72:gpus_per_node=4")
    rows["machine"] = rows.device.where(rows.node_num == 1, "Hopper, 2 to 8 nodes")
    return rows.rename(columns={"num_token": "num_tokens", "num_topk": "topk"})


def in_a_rack(folder):
    """The rows that send FP8 and get BF16 back, as ours do. A dispatch takes the time to prepare it too."""
    rows = pd.read_csv(folder / "nvl72_alltoall.csv").query("moe_dtype == 'fp8' and num_tokens <= @MANY_TOKENS")
    sizes = ["num_tokens", "hidden_size", "topk", "num_experts", "moe_ep_size"]
    times = rows.pivot_table(index=sizes, columns="op_name", values="time_us")
    steps = {
        "step=dispatch": times.alltoall_prepare + times.alltoall_dispatch,
        "step=combine": times.alltoall_combine,
    }
    rows = pd.concat(steps, names=["keys"]).rename("time_us").dropna().reset_index()
    topology = "gb200-nvl72:gpus_per_node=" + rows.moe_ep_size.astype(str)
    return rows.assign(kernel="All-to-all on 2 to 64 GPUs of a rack", machine="GB200", topology=topology)


def simulated_us(row):
    sizes = f"tokens={row.num_tokens},hidden={row.hidden_size},experts={row.num_experts},experts_per_token={row.topk}"
    return el.simulate(f"moe_exchange:{row.keys},{sizes}", machine(row.topology)).makespan_s * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rows = deepep(folder)
    seen = (rows.kernel == "DeepEP low latency") & (rows.hidden_size == 7168) & (rows.num_experts == 256)
    rows = pd.concat([rows[~seen], in_a_rack(folder)], ignore_index=True)
    rows = rows.sample(frac=1, random_state=0).groupby(["kernel", "machine", "keys"]).head(SAMPLE)
    errors = abs(list(map(simulated_us, rows.itertuples())) / rows.time_us - 1)
    table = errors.groupby([rows.kernel.rename("Kernel"), rows.machine]).median().unstack()
    show("kernels.md: Exchanges of tokens in other sizes", table.map(percent))
    print(f"Over all {len(rows)} rows, the median error is {errors.median():.0%}.")


if __name__ == "__main__":
    main()
