"""Fit the figures of training steps, and print the tables of docs/validation/steps.md.

    python scripts/fit_steps.py FOLDER/steps [--write] [--keep FILE] [--workers N]

Every row is simulated once, whole. A fit then moves it as its closed form moves, in milliseconds.
Sources weigh the same, and each figure is drawn towards a value that is likely on physical grounds. Frameworks
differ, so while fitting, each source has an offset of its own, at a price. No prediction uses these offsets.
"""

import argparse

import numpy as np
import pandas as pd
from fit_kernels import RoutingFit
from measured_steps import (
    FACTOR,
    SHARE,
    TRAINING_FILES,
    MovedFit,
    add_options,
    calibrated_on,
    candidate,
    machine,
    measurements,
    moved,
    simulate_all,
    write,
)
from printed_tables import percent, show

from eidola_lite.catalog.rates import step_figures
from eidola_lite.studies.calibration.fitting import Figure

OFFSET_PULL = 0.42
"""An offset of 10% must save 3 points of mean error."""
LIKELY = {
    "step_s": {
        "gemm_share": (0.9, SHARE),
        "fp8_share": (1.0, SHARE),
        "blackwell_gemm_share": (1.0, SHARE),
        "blackwell_fp8_share": (1.0, SHARE),
        "regrouping_passes": (4, FACTOR),
        "attention_share": (0.8, SHARE),
        "gemm_interference": (0.3, FACTOR),
        "elementwise_passes": (1.5, FACTOR),
        "score_passes": (4, FACTOR),
        "logit_passes": (8, FACTOR),
        "cast_passes": (1, FACTOR),
        "sharded_passes": (2, FACTOR),
        "overlap_passes": (1, FACTOR),
        "overlap_units": (20, FACTOR),
        "accumulation_passes": (1, FACTOR),
        "collective_gap_us": (30, FACTOR),
        "kernel_gap_us": (4, FACTOR),
        "host_us": (200, FACTOR),
        "routing_host_us": (2000, FACTOR),
        "expert_host_us": (20, FACTOR),
    },
    "peak_memory_bytes": {"reserved_gb": (1.0, FACTOR)},
}
SOURCES = {
    "azure-ib-vs-tcp": ("JingchaoZhang.github.io", "FSDP, H100, InfiniBand and TCP"),
    "megatron-recompute": ("calculon-ai/calculon, from arXiv 2205.05198", "Megatron-LM, A100"),
    "dgxc": ("NVIDIA/dgxc-benchmarking", "NeMo, H100"),
    "vtrain-multi": ("VIA-Research/vTrain", "Megatron-DeepSpeed, A100"),
    "llm-foundry": ("mosaicml/llm-foundry", "FSDP, A100 and H100"),
    "bloom": ("bigscience-workshop/bigscience", "Megatron-DeepSpeed, A100"),
    "simumax": ("MooreThreads/SimuMax", "Megatron-LM, B200"),
    "megatron-bridge": ("NVIDIA-NeMo/Megatron-Bridge", "H100, B200 and GB200, in FP8"),
    "dgxc-grok": ("NVIDIA/dgxc-benchmarking", "Grok-1, cut short, on H100"),
    "moe-zoo": ("Megatron-LM's zoo of MoE models", "Qwen3-235B on H100"),
    "fms-fsdp": ("fms-fsdp", "Llama 2 with FSDP and hybrid sharding, A100 and H100"),
    "megatron-bridge-moe": (
        "Megatron-Bridge, with experts",
        "DeepSeek-V3, Kimi K2, Qwen3 and gpt-oss, on Blackwell and H100",
    ),
    "torchtitan-trainy": ("torchtitan, run by Trainy", "Llama 3 8B on H200"),
    "primus": ("Primus", "Llama 3 70B on MI325X"),
    "megatron-bridge-fsdp": ("Megatron-Bridge, with FSDP", "Llama 3 70B on GB300"),
}
"""How the manual names each source, and what it says of its runs."""


class StepsFit(MovedFit):
    """Sources weigh the same, and each has an offset."""

    def __init__(self, rows, likely, settled):
        self._source_of, self._sources = pd.factorize(rows.source)
        offsets = [Figure(source, 0.1, 10, OFFSET_PULL / len(self._sources) ** 0.5) for source in self._sources]
        super().__init__(rows, likely, settled, 1 / rows.source.map(rows.source.value_counts()), offsets)

    def estimate(self, values, rows):
        """The fit takes the logarithm of this over the measurement, and so gets the plain relative error.

        That is the error by which steps are judged. Its logarithm would cost 0.2 points on a source left out.
        """
        offsets = np.array([values[source] for source in self._sources])[self._source_of[rows]]
        return self.measured[rows] * np.exp(self.relative_errors(values, rows)) * offsets


def fit_and_validate(rows, figures):
    """The figures fitted to all rows, one quantity after another. Adds the column `left_out`."""
    for quantity, likely in LIKELY.items():
        part = rows[rows.quantity == quantity]
        fit = StepsFit(part, likely, figures)
        rows.loc[part.index, "left_out"] = fit.held_out(part.origin.to_numpy())
        figures = fit.software(fit.best(fit.all_rows).values)
    return figures


def errors_by_source(rows):
    bias, shipped = rows.left_out / rows.measured - 1, abs(rows.simulated / rows.measured - 1)
    by_source = pd.DataFrame({"error": abs(bias), "bias": bias, "shipped": shipped}).groupby(rows.source)
    return by_source.mean().assign(runs=by_source.size()).sort_values("error")


def show_sources(steps):
    for file, part in steps.groupby("file", sort=False):
        errors = errors_by_source(part)
        lines = []
        for row in errors.itertuples():
            name, about = SOURCES.get(row.Index, (row.Index, ""))
            figures = percent(row.error, 1), percent(row.bias, sign="+"), percent(row.shipped, 1)
            lines.append([name, row.runs, about, *figures])
        error, shipped = (percent(errors[column].mean(), 1) for column in ("error", "shipped"))
        lines.append(["**Mean over sources**", "", "", f"**{error}**", "", shipped])
        table = pd.DataFrame(lines, columns=["Source", "Runs", "What ran", "Left out", "Its bias", "As shipped"])
        show(f"steps.md: Training steps, from {file}", table.set_index("Source"))


def choices(steps):
    """How far the layout that we find fastest is from the measured fastest, and what a slower network costs."""
    regrets, slowdowns = [], {}
    for _, family in steps.groupby("family"):
        for _, job in family.groupby([family.topology, family.workload.str.extract(r"batch=(\d+)")[0]]):
            if job.workload.nunique() > 1:
                regrets.append(job.measured[job.left_out.idxmin()] / job.measured.min() - 1)
        if family.workload.nunique() == 1 and family.topology.nunique() == 2:
            gpus = len(machine(family.topology.iloc[0]).gpus)
            slowdowns[gpus] = [f"{each.max() / each.min():.1f}" for each in (family.left_out, family.measured)]
    gpus = sorted(slowdowns)
    found, measured = (", ".join(slowdowns[count][column] for count in gpus) for column in range(2))
    return {
        "How much slower than the measured fastest layout is the one that we find fastest?": (
            f"{np.mean(regrets):.1%} on average over {len(regrets)} families, and {max(regrets):.1%} at worst"
        ),
        f"How many times slower is TCP than InfiniBand, on {', '.join(map(str, gpus))} GPUs?": (
            f"{found}; measured {measured}"
        ),
    }


def memory(rows):
    errors = errors_by_source(rows[rows.quantity == "peak_memory_bytes"])
    peaks = (f"{row.error:.1%} on {row.runs} runs of {SOURCES[row.Index][0]}" for row in errors.itertuples())
    runs = rows[rows.quantity == "step_s"]
    fits = runs.assign(fits=[candidate(run).fits for run in runs.itertuples()]).groupby("file", sort=False).fits
    counts = (f"{each.sum()} of the {which} table's {len(each)}" for which, (_, each) in zip(("first", "second"), fits))
    return {"Peak memory": ", and ".join(peaks), "Do the runs that ran fit?": ", and ".join(counts)}


def show_one_step(steps):
    """Calibrate on each family's run with the fewest GPUs, and predict its other runs."""
    errors = []
    for name, family in steps.groupby("family"):
        first, *others = sorted(family.itertuples(), key=lambda row: len(machine(row.topology).gpus))
        for row, calibrated in zip(others, moved(others, calibrated_on(first)) if others else ()):
            times = row.simulated, row.simulated * first.measured / first.simulated, calibrated
            errors.append([name, *(abs(each / row.measured - 1) for each in times)])
    columns = ["family", "Without the step", "With all times scaled as that step's", "After `calibrate`"]
    table = pd.DataFrame(errors, columns=columns).groupby("family").mean()
    cells = pd.DataFrame({"Mean": table.mean(), "Median": table.median()}).rename_axis("Error of a family")
    place = f"steps.md: From one measured step, {len(errors)} others in {len(table)} families"
    show(place, cells.map(percent, digits=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    rows = simulate_all(measurements(options.folder, TRAINING_FILES), options.keep, options.workers)
    routing = RoutingFit(options.folder.parent / "kernels")
    routing_passes = routing.best(routing.all_rows).values["routing_passes"]
    figures = fit_and_validate(rows, {**step_figures(), "routing_passes": routing_passes})
    steps = rows[rows.quantity == "step_s"]
    show_sources(steps)
    answers = pd.Series(choices(steps) | memory(rows), name="Result, with the source left out")
    show("steps.md: Comparisons within one job", answers.rename_axis("Question").to_frame())
    show_one_step(steps)
    excess = (steps.excess / (steps.simulated - steps.excess)).groupby(steps.source).mean()
    print(f"By source, simulated steps are on average {excess.min():.0%} to {excess.max():.0%} above their bound.")
    figures["step_error"] = round(errors_by_source(steps).error.mean(), 3)
    fitted = [*LIKELY["step_s"], *LIKELY["peak_memory_bytes"], "step_error"]
    print("This fit gives", ", ".join(f"{name} {figures[name]:g} ({step_figures()[name]:g} now)" for name in fitted))
    if options.write:
        write(figures)


if __name__ == "__main__":
    main()
