"""Fit the figures of training and serving steps, and validate them with each source left out in turn.

    python scripts/fit_steps.py FOLDER/steps [--write] [--excess FILE [--no-more]]

Every row is simulated once, with fewer microbatches. A fit then moves it as its closed form moves, in milliseconds.
Sources weigh the same, and each figure is drawn towards a value that is likely on physical grounds. Frameworks
differ, so while fitting, each source has an offset of its own, at a price. No prediction uses these offsets.
"""

import argparse
import json
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from fit_kernels import RoutingFit
from measured_steps import candidate, closed_form, excess, machine, measurements, shortened
from rich.progress import track

import eidola_lite as el
from eidola_lite.catalog.rates import STEPS_FILE, step_figures
from eidola_lite.studies.calibration.fitting import Figure, LinearisedFit
from eidola_lite.studies.calibration.kernel_table import MeasuredTime
from eidola_lite.studies.calibration.software_fit import SoftwareFit, power_of

SHARE, FACTOR = 0.15, 0.7
"""The usual distance from the likely value, as a logarithm: 15% for a share of a rate, and twofold for the rest."""
PULL, OFFSET_PULL = 0.011, 0.42
"""Moving a figure by that distance must save 0.2 points of mean error, and an offset of 10% must save 3 points."""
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
    "token_s": {"streaming_share": (1.0, SHARE), "graph_gap_us": (2, FACTOR), "token_gap_us": (200, FACTOR)},
    "first_token_s": {"engine_host_us": (40, FACTOR)},
    "peak_memory_bytes": {"reserved_gb": (1.0, FACTOR)},
}


class StepsFit(LinearisedFit):
    """The figures of a software stack that one measured quantity tells, with an offset for each source."""

    def __init__(self, rows, likely, settled):
        self._rows, self._sources, self._settled = list(rows.itertuples()), rows.source.to_numpy(), settled
        sources, size = rows.source.unique(), rows.source.map(rows.source.value_counts()).to_numpy()
        figures = [
            Figure(name, value / 30, value * 30, PULL / distance, power=power_of(name))
            for name, (value, distance) in likely.items()
        ] + [Figure(source, 0.1, 10, OFFSET_PULL / len(sources) ** 0.5) for source in sources]
        start = {name: value for name, (value, _) in likely.items()} | dict.fromkeys(sources, 1.0)
        super().__init__(figures, start, rows.measured.to_numpy(), (size * len(sources)) ** -0.5)
        self.linearise(np.tile([figure.name not in likely for figure in figures], (len(rows), 1)))

    def software(self, values):
        return self._settled | {name: value for name, value in values.items() if name in self._settled}

    def predict(self, values, rows):
        software = self.software(values)
        return np.array([closed_form(row, software) * row.excess for row in compress(self._rows, rows)])

    def estimate(self, values, rows):
        """The fit takes the logarithm of this over the measurement, and so gets the plain relative error.

        That is the error by which steps are judged. Its logarithm would cost 0.2 points on a source left out.
        """
        errors = super().estimate(values, rows) / self.measured[rows] - 1
        return self.measured[rows] * np.exp(errors) * [values[source] for source in self._sources[rows]]


def fit_and_validate(rows, figures):
    """The figures fitted to all rows, one quantity after another. Adds the columns `fitted` and `left_out`."""
    for quantity, likely in LIKELY.items():
        part = rows[rows.quantity == quantity]
        fit = StepsFit(part, likely, figures)
        rows.loc[part.index, "left_out"] = fit.held_out(part.origin.to_numpy())
        figures = fit.software(fit.best(fit.all_rows).values)
        rows.loc[part.index, "fitted"] = fit.predict(figures, fit.all_rows)
    return figures


def errors_by_source(rows):
    errors = rows.assign(bias=rows.left_out / rows.measured - 1, in_fit=abs(rows.fitted / rows.measured - 1))
    errors["error"] = abs(errors.bias)
    by_source = errors.groupby(["quantity", "file", "source"])
    return by_source[["error", "bias", "in_fit"]].mean().assign(rows=by_source.size())


def report_choices(steps):
    """How far the layout that we find fastest is from the measured fastest, and what a slower network costs."""
    regrets, slowdowns = [], []
    for _, family in steps.groupby("family"):
        for _, job in family.groupby([family.topology, family.workload.str.extract(r"batch=(\d+)")[0]]):
            if job.workload.nunique() > 1:
                regrets.append(job.measured[job.left_out.idxmin()] / job.measured.min() - 1)
        if family.workload.nunique() == 1 and family.topology.nunique() == 2:
            slowdowns.append([column.max() / column.min() for column in (family.left_out, family.measured)])
    print(f"\nOur fastest layout is slower than the measured fastest by {np.mean(regrets):.1%} on average", end=" ")
    print(f"and {max(regrets):.1%} at worst, in {len(regrets)} families.")
    for found, measured in slowdowns:
        print(f"From InfiniBand to TCP: {found:.1f} times slower, measured {measured:.1f}.")


def report_one_step(steps, figures):
    """Calibrate on each family's run with the fewest GPUs, and predict its other runs."""
    errors = []
    for _, family in steps.groupby("family"):
        if len(family) == 1:
            continue
        first, *others = sorted(family.itertuples(), key=lambda row: len(machine(row.topology).gpus))
        own = machine(first.topology)
        timing = MeasuredTime("", "", el.load_profile(first.workload), own, first.measured / first.excess)
        software = SoftwareFit([timing], own.accelerator().with_figures(software=figures)).fitted()
        for row in others:
            calibrated, scaled = closed_form(row, software) * row.excess, row.fitted * first.measured / first.fitted
            errors.append([row.family, *(abs(each / row.measured - 1) for each in (row.fitted, scaled, calibrated))])
    table = pd.DataFrame(errors, columns=["family", "as shipped", "scaled", "calibrated"]).groupby("family").mean()
    print(f"\nFrom one step, {len(errors)} others in {len(table)} families:", table.agg(["mean", "median"]), sep="\n")


def simulate_all(rows, file, resume):
    """Each row's simulation over its closed form. The file keeps each as it comes, so that a run can be resumed.

    Without `resume`, a row that the file lacks takes the median of its source.
    """
    lines = file.read_text().splitlines() if file and file.exists() else []
    known = {tuple(run): ratio for *run, ratio in map(json.loads, lines)}
    runs = [(shortened(row.workload), row.topology, row.quantity) for row in rows.itertuples()]
    for run in track([run for run in dict.fromkeys(runs) if resume and run not in known], "Simulating"):
        known[run] = 1.0 if run[-1] == "peak_memory_bytes" else excess(*run)
        if file:
            with file.open("a") as kept:
                print(json.dumps([*run, known[run]]), file=kept)
    ratios = pd.Series([known.get(run) for run in runs], dtype=float)
    print(f"{ratios.isna().sum()} of {len(ratios)} rows were not simulated.")
    return ratios.fillna(ratios.groupby([rows.source, rows.quantity]).transform("median")).fillna(1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the catalog's figures")
    parser.add_argument(
        "--excess", type=Path, help="keep the simulations in this file, and take from it those that it has"
    )
    parser.add_argument("--no-more", action="store_true", help="simulate none of the rows that this file lacks")
    options = parser.parse_args()
    rows = measurements(options.folder)
    rows["excess"] = simulate_all(rows, options.excess, resume=not options.no_more)
    experts = RoutingFit(options.folder.parent / "kernels")
    routing_passes = experts.best(experts.all_rows).values["routing_passes"]
    figures = fit_and_validate(rows, {**step_figures(), "routing_passes": routing_passes})
    errors = errors_by_source(rows)
    means = errors.groupby(["quantity", "file"])[["error", "in_fit"]].mean()
    print(errors.round(3).to_string(), "\n\nAs the mean over sources:", means.round(3), sep="\n")
    report_choices(rows[rows.quantity == "step_s"])
    report_one_step(rows[rows.quantity == "step_s"], figures)
    runs = rows.drop_duplicates(["workload", "topology"])
    fits = runs.assign(fits=[candidate(run).fits for run in runs.itertuples()]).groupby("file").fits
    print("\nThe runs that fit in memory:", fits.agg(["sum", "size"]), sep="\n")
    figures["step_error"] = round(errors.error["step_s"].mean(), 3)
    print(", ".join(f"{name} {value:g}" for name, value in figures.items()))
    if options.write:
        table = pd.read_csv(STEPS_FILE)
        table.assign(value=table.name.map(figures)).to_csv(STEPS_FILE, index=False, float_format="%g")


if __name__ == "__main__":
    main()
