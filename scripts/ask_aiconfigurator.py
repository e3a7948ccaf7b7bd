"""Write what aiconfigurator estimates for measured serving runs, for `fit_serving.py` to compare with.

    python scripts/ask_aiconfigurator.py FOLDER/steps/serving.csv ESTIMATES.csv [--every N]

It runs in an environment of its own, which has aiconfigurator and not this package. Each run is asked for with its
own framework, in the newest version that has tables. A run that aiconfigurator refuses gets empty cells.
"""

import argparse
import csv
import logging
import math
from contextlib import suppress
from pathlib import Path

from aiconfigurator.cli.api import cli_estimate

MODELS = {
    "deepseek-v3": "deepseek-ai/DeepSeek-V3",
    "gpt-oss-120b": "openai/gpt-oss-120b",
    "kimi-k2": "moonshotai/Kimi-K2.5",
    "llama3-70b": "meta-llama/Meta-Llama-3.1-70B",
    "llama3-8b": "meta-llama/Meta-Llama-3.1-8B",
    "qwen3-235b-a22b": "Qwen/Qwen3-235B-A22B",
    "qwen3-32b": "Qwen/Qwen3-32B",
    "qwen3-coder-480b": "Qwen/Qwen3-Coder-480B-A35B-Instruct",
    "qwen3.5-397b-a17b": "Qwen/Qwen3.5-397B-A17B",
}
"""The names of the configs that come with it."""
SYSTEMS = {"GB300": "gb300", "B300": "b300_sxm", "gb200": "gb200", "b200": "b200_sxm"}
SYSTEMS |= {name: f"{name}_sxm" for name in ("h200", "h100", "a100")}
QUANTIZATIONS = {"bf16": ["bfloat16"], "fp8": ["fp8", "fp8_block"], "fp4": ["nvfp4"]}
"""Its modes for each type, in the order in which they are tried."""


def layout(keys, ours="", theirs=""):
    tensor, data, expert = (int(keys[ours + key]) for key in ("tensor", "data", "expert"))
    sizes = {
        "tp_size": tensor,
        "attention_dp_size": data,
        "moe_ep_size": expert,
        "moe_tp_size": tensor * data // expert,
    }
    return {theirs + name: size for name, size in sizes.items()}


def questions(row):
    """The arguments of `cli_estimate` that could describe a run, the likeliest first."""
    keys = dict(pair.split("=") for pair in row["workload"].partition(":")[2].split(","))
    system = next((system for part, system in SYSTEMS.items() if part in row["topology"]), None)
    if system is None:
        return
    batch = math.ceil(int(keys["concurrency"]) / int(keys["workers"]) / int(keys["data"]))
    asked = {
        "model_path": MODELS[Path(keys["model"]).stem],
        "system_name": system,
        "backend_name": row["framework"].split()[0].rpartition("-")[2],
        "isl": int(keys["prompt"]),
        "osl": int(keys["output"]),
        "kvcache_quant_mode": keys.get("kv_dtype"),
    }
    if "prefill_workers" in keys:
        asked |= layout(keys, "prefill_", "prefill_") | layout(keys, "", "decode_")
        asked |= {"mode": "disagg", "prefill_batch_size": 1, "prefill_num_workers": int(keys["prefill_workers"])}
        asked |= {"decode_batch_size": batch, "decode_num_workers": int(keys["workers"])}
    else:
        asked |= layout(keys) | {"batch_size": batch}
    if "expert_dtype" in keys:  # such a checkpoint says itself how each part is stored
        yield asked
        return
    for mode in QUANTIZATIONS[keys["dtype"]]:
        yield asked | {"gemm_quant_mode": mode, "moe_quant_mode": mode}


def estimate(row):
    """The time for a token, the first token and the throughput, or nothing."""
    for asked in questions(row):
        with suppress(RuntimeError, ValueError, LookupError):  # its ways to refuse a run
            answer = cli_estimate(**asked)
            return answer.tpot / 1e3, answer.ttft / 1e3, answer.tokens_per_second_per_gpu
    return ()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("estimates", type=Path)
    parser.add_argument("--every", type=int, default=1, help="ask only about one run in so many")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    with options.runs.open(encoding="utf-8") as file:
        rows = list(enumerate(csv.DictReader(file)))[:: options.every]
    answers = [(number, *estimate(row)) for number, row in rows]
    with options.estimates.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("row", "token_s", "first_token_s", "tokens_per_s_per_gpu"), *answers])


if __name__ == "__main__":
    main()
