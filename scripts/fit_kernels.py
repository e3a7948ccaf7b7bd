"""Fit each accelerator's rates to measured GEMMs, attention kernels and layers of experts.

    python scripts/fit_kernels.py FOLDER/kernels [--write]

Errors are on rows that the fit did not see: each fifth of the rows is left out in turn.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd
from printed_tables import percent, show

from eidola_lite import Accelerator
from eidola_lite.catalog.rates import KERNELS_FILE, rates_of
from eidola_lite.studies.calibration.fitting import Figure, Fit
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.mixers import Attention, Latent
from eidola_lite.workloads.transformer.models import Experts, FeedForward, Layer, Model
from eidola_lite.workloads.transformer.weights import MXFP4, PRECISIONS, Precision

FOLDS = 5
FIGURES = [
    Figure("floor_us", 1, 100, pull=0),
    Figure("flops_share", 0.02, 1, pull=0),
    Figure("memory_share", 0.05, 1, pull=0),
    Figure("interference", 0.01, 4, pull=0),
]
"""Hundreds of rows tell these few figures, so none is pulled towards its start."""
SHORTEST_SEQUENCE = 128
"""Below it attention pays for each sequence and head, which FLOPs and bytes don't tell."""
FEWEST_TOKENS = 256
"""Training sends no fewer through a layer of experts."""
EXPERT_PRECISIONS = {
    "bfloat16": PRECISIONS["bf16"],
    "fp8": PRECISIONS["fp8"],
    "fp8_block": PRECISIONS["fp8"],
    "nvfp4": Precision(4.5, "fp4"),
    "w4a16_mxfp4": Precision(MXFP4.bits),
    "int4_wo": Precision(4.125),
}
BITS = {"fp8": 8, "fp4": 4}
KERNEL_NAMES = {
    ("gemm", 16): "GEMM, 16 bits",
    ("gemm", 8): "GEMM, FP8",
    ("attention", 16): "Attention",
    ("decode", 16): "Decoding, 16 bits",
    ("decode", 8): "Decoding, FP8",
    ("latent_decode", 16): "Latent decoding, 16 bits",
    ("latent_decode", 8): "Latent decoding, FP8",
    ("experts", 16): "Experts, 16 bits",
    ("experts", 8): "Experts, FP8",
    ("experts", 4): "Experts, FP4",
    ("widened_experts", 16): "Experts, 4 bits widened to 16",
}


def gemms(folder):
    rows = pd.read_csv(folder / "gemm.csv").astype({"m": float})
    item = np.where(rows.dtype == "16-bit", 2, 1)
    return rows.assign(
        kind="gemm",
        bits=8 * item,
        flops=2 * rows.m * rows.n * rows.k,
        bytes=item * (rows.m + rows.n) * rows.k + 2 * rows.m * rows.n,
        typical=(rows.n >= 1024) & (rows.k >= 1024),
    )


def attention(folder):
    rows = pd.read_csv(folder / "attention.csv").astype({"batch": float})
    rows = rows[rows.sequence >= SHORTEST_SEQUENCE]
    is_prefill = rows.phase == "prefill"
    queries = rows.batch * np.where(is_prefill, rows.sequence, 1)
    keys_seen = np.where(is_prefill, rows.sequence / 2, rows.sequence)
    return rows.assign(
        kind="attention",
        bits=16,
        flops=4 * queries * keys_seen * rows.heads * rows.head_dim,
        bytes=4 * rows.head_dim * (queries * rows.heads + rows.batch * rows.sequence * rows.kv_heads),
        typical=rows.sequence >= 1024,
    )


def shard_of(layer, hidden=1, expert_tensor=1):
    return Shard(Model(hidden, 0, (layer,)), expert_tensor=expert_tensor).of(layer)


def with_kernels(rows, kernel_of, typical):
    """Add the kind, the FLOPs and the bytes of the kernel that a serving workload would run for each row."""
    kernels = [kernel_of(row) for row in rows.itertuples()]
    columns = {name: [getattr(each, name) for each in kernels] for name in ("kind", "flops", "bytes")}
    return rows.assign(**columns, bits=[BITS.get(each.dtype, 16) for each in kernels], typical=typical)


def decoding(folder):
    names = {"device": "gpu", "batch_size": "batch", "step": "sequence", "kv_cache_dtype": "dtype"}
    names |= {"num_heads": "heads", "num_key_value_heads": "kv_heads"}
    wide = pd.read_csv(folder / "attention.csv").query("phase == 'decode'")
    narrow, latent = (
        pd.read_csv(folder / name).rename(columns=names) for name in ("gqa_decode_fp8.csv", "mla_decode.csv")
    )
    # Hopper's FlashAttention has no latent kernel for FP8. Its rows take several times as long as in 16 bits.
    latent = latent.query("kernel_source != 'flash_attention' or dtype != 'fp8'")
    rows = pd.concat([wide, narrow, latent], ignore_index=True)

    def kernel_of(row):
        if math.isnan(row.kv_heads):
            heads = Attention(row.heads, row.heads, 192, 128, latent=Latent(1536, 512, 64))
        else:
            heads = Attention(row.heads, row.kv_heads, row.head_dim, row.head_dim)
        dtype = "fp8" if row.dtype == "fp8" else None
        return shard_of(Layer(heads)).decoding(row.batch, row.sequence, dtype, dtype)

    return with_kernels(rows, kernel_of, rows.sequence >= 1023)


def experts(folder):
    """The rows with even loads, since the others don't record how many tokens each expert got."""
    rows = pd.read_csv(folder / "moe_experts.csv").query("distribution == 'balanced'").rename(columns={"device": "gpu"})
    rows = rows[rows.moe_dtype.isin(EXPERT_PRECISIONS)]

    def kernel_of(row):
        layer = Layer(experts=Experts(row.num_experts, row.topk, FeedForward(row.inter_size)))
        picks, stored = row.num_tokens * row.topk, EXPERT_PRECISIONS[row.moe_dtype]
        got = math.ceil(picks / row.moe_ep_size)
        touched = min(got, row.num_experts / row.moe_ep_size)
        return shard_of(layer, row.hidden_size, row.moe_tp_size).fused_experts(
            picks, got, touched, stored.dtype, stored.bytes
        )

    return with_kernels(rows, kernel_of, rows.moe_tp_size * rows.moe_ep_size <= 8)


class RatesFit(Fit):
    """One kind of kernel on one accelerator. A GEMM has no interference."""

    def __init__(self, rows, card, kind, bits):
        self._compute_us = rows.flops.to_numpy() / card.peak(f"fp{bits}" if bits < 16 else None) * 1e6
        self._memory_us = rows.bytes.to_numpy() / card.memory_bandwidth * 1e6
        figures, interference = (FIGURES[:3], 0) if kind == "gemm" else (FIGURES, 1)
        start = {"floor_us": 5, "flops_share": 0.6, "memory_share": 0.7, "interference": interference}
        super().__init__(figures, start, rows.time_us.to_numpy(), np.where(rows.typical, 1, 0.5))

    def predict(self, values, rows):
        """As `kernel_cost` has it, for many rows at once."""
        compute, memory = self._compute_us[rows] / values["flops_share"], self._memory_us[rows] / values["memory_share"]
        return values["floor_us"] + np.maximum(compute, memory) + values["interference"] * np.minimum(compute, memory)


class RoutingFit(Fit):
    """A layer's experts on one GPU, as two grouped GEMMs at a lone GEMM's rates, and the kernels that route tokens.

    The rows are those with even loads of TensorRT-LLM, whose grouped GEMMs are CUTLASS's, as training's are. Each GPU
    there also scores the tokens of all the others, which costs it `scoring_passes`.
    """

    def __init__(self, folder):
        rows = pd.read_csv(folder / "moe_experts.csv").query("framework == 'TRTLLM' and distribution == 'balanced'")
        rows = rows[rows.moe_dtype.isin(["bfloat16", "fp8", "fp8_block"]) & (rows.num_tokens >= FEWEST_TOKENS)]
        kinds = [(Accelerator(row.device), None if row.moe_dtype == "bfloat16" else "fp8") for row in rows.itertuples()]
        flops_us = (
            np.array([card.peak(dtype) * rates_of(card, "gemm", dtype).flops_share for card, dtype in kinds]) / 1e6
        )
        bytes_us = np.array([card.memory_bandwidth * rates_of(card, "gemm").memory_share for card, _ in kinds]) / 1e6
        item, hidden, width = (
            np.where(rows.moe_dtype == "bfloat16", 2, 1),
            rows.hidden_size,
            rows.inter_size / rows.moe_tp_size,
        )
        picks = rows.num_tokens * rows.topk
        got, held = picks / rows.moe_ep_size, rows.num_experts / rows.moe_ep_size
        shapes = (hidden, 2 * width), (width, hidden)
        compute = np.array([2 * got * k * n / flops_us for k, n in shapes])
        memory = np.array([(item * (held * k * n + got * k) + 2 * got * n) / bytes_us for k, n in shapes])
        self._fixed_us = np.maximum(compute, memory).sum(axis=0) + (6 * got * width / bytes_us).to_numpy()
        self._us_for_each = {
            "floor_us": np.ones(len(rows)),
            "interference": np.minimum(compute, memory).sum(axis=0),
            "routing_passes": (2 * got * hidden / bytes_us).to_numpy(),
            "scoring_passes": (2 * picks * hidden / bytes_us).to_numpy(),
        }
        figures = [Figure(name, 0.01, 100, pull=0) for name in self._us_for_each]
        super().__init__(figures, dict.fromkeys(self._us_for_each, 1.0), rows.time_us.to_numpy(), np.ones(len(rows)))

    def predict(self, values, rows):
        return (self._fixed_us + sum(values[name] * each for name, each in self._us_for_each.items()))[rows]


def fitted_table(folder):
    measured = pd.concat([read(folder) for read in (gemms, attention, decoding, experts)], ignore_index=True)
    measured["accelerator"] = measured.gpu.str.extract(r"^(\w+)")
    table = []
    for (name, kind, bits), rows in measured.groupby(["accelerator", "kind", "bits"]):
        fit = RatesFit(rows, Accelerator(name), kind, bits)
        errors = abs(fit.held_out(np.arange(len(rows)) % FOLDS) / rows.time_us - 1)
        quality = {"rows": len(rows), "error": errors.mean(), "error_typical": errors[rows.typical].mean()}
        table.append({"accelerator": name, "kind": kind, "bits": bits, **fit.best(fit.all_rows).values, **quality})
    return pd.DataFrame(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the catalog's figures")
    options = parser.parse_args()
    table = fitted_table(options.folder).round(3)
    cells = table.assign(cell=table.error_typical.map(percent) + " (" + table.error.map(percent) + ")")
    cells = cells.pivot(index=["kind", "bits"], columns="accelerator", values="cell")
    cells = cells.loc[list(KERNEL_NAMES), ["A100", "H100", "H200", "B200", "GB200", "L40S", "MI300X"]]
    show("steps.md: Single kernels", cells.set_axis(pd.Index(KERNEL_NAMES.values(), name="Kernel")))
    routing = RoutingFit(options.folder)
    errors = abs(routing.held_out(np.arange(len(routing.measured)) % FOLDS) / routing.measured - 1)
    passes = routing.best(routing.all_rows).values["routing_passes"]
    print(f"Experts as in training, {len(errors)} rows: off by {errors.mean():.1%}, with {passes} routing passes.")
    if options.write:
        table.to_csv(KERNELS_FILE, index=False)


if __name__ == "__main__":
    main()
