"""Fit the figures of serving engines, and print the tables of docs/validation/serving.md.

    python scripts/fit_serving.py FOLDER/steps [--peer FILE] [--write] [--keep FILE] [--workers N]

Every run is simulated once, whole. A fit then moves it as its closed form moves. The file after `--peer` is what
`ask_aiconfigurator.py` wrote.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measured_steps import (
    FACTOR,
    THROUGHPUT,
    MovedFit,
    add_options,
    calibrated_on,
    measurements,
    moved,
    simulate_all,
    write,
)
from printed_tables import percent, show

from eidola_lite.catalog.rates import step_figures

SERVING, ANSWERS = "serving.csv", "inference.csv"
TOKEN, FIRST = "token_s", "first_token_s"
LIKELY = {
    "graph_gap_us": (2.5, FACTOR),
    "token_gap_us": (200, FACTOR),
    "engine_host_us": (60, FACTOR),
    "admission_iterations": (8, FACTOR),
}
FIRST_WEIGHT = 0.3
"""First tokens scatter several times as much as the others, so they have less say in the figures of both."""
MOST_ERROR = 0.5
"""No row counts as further off than this. Some runs are several times slower than others of their kind."""
LEFT_OUT = {"origin": "Source left out", "model": "Model left out"}
NAMES = {TOKEN: "Time for a token", FIRST: "First token", THROUGHPUT: "Throughput"}


class ServingFit(MovedFit):
    """A source's runs of one model weigh a little less for being many."""

    def __init__(self, rows):
        sizes = rows.groupby(["source", "model", "quantity"]).measured.transform("size")
        super().__init__(rows, LIKELY, step_figures(), np.where(rows.quantity == FIRST, FIRST_WEIGHT, 1) / sizes**0.25)

    def estimate(self, values, rows):
        """The fit takes the logarithm of this over the measurement, and so gets a relative error with a bound."""
        return self.measured[rows] * np.exp(MOST_ERROR * np.tanh(self.relative_errors(values, rows) / MOST_ERROR))


def fit_and_validate(rows):
    """Return the figures fitted to all rows. Adds a column of predictions for each way to leave some out."""
    fit = ServingFit(rows)
    for column, title in LEFT_OUT.items():
        rows[title] = fit.held_out(rows[column].to_numpy())
    return fit.software(fit.best(fit.all_rows).values)


def errors_of(rows, columns):
    """A throughput is held as a time, so its error is that of the inverse."""
    ratios = rows[columns].div(rows.measured, axis=0)
    return ratios.pow(np.where(rows.quantity == THROUGHPUT, -1, 1), axis=0) - 1


def show_summary(place, rows, columns):
    """The median absolute error of each column, for each kind of token and for the other quantities."""
    tokens = rows.quantity == TOKEN
    parts = {f"{NAMES[TOKEN]}, {kind}": tokens & (rows.kind == kind) for kind in ("dense", "experts", "disaggregated")}
    parts |= {f"**{name}**": rows.quantity == quantity for quantity, name in NAMES.items()}
    errors = errors_of(rows, columns).abs()
    table = pd.DataFrame({name: errors[part].median() for name, part in parts.items()}).T.map(percent, digits=1)
    table.insert(0, "Runs", [f"{part.sum():,}" for part in parts.values()])
    show(f"serving.md: {place}", table.rename_axis("Median error"))


def show_parts(rows, column, left_out):
    """The error and the bias of each source or model, under the fit that did not see it."""
    errors = errors_of(rows, [left_out])[left_out]
    table = pd.DataFrame({"Runs": rows.groupby(column).run.nunique()})
    for quantity, name in NAMES.items():
        groups = errors[rows.quantity == quantity].groupby(rows[column])
        table[name] = groups.agg(lambda each: f"{percent(each.abs().median())} ({percent(each.median(), sign='+')})")
    table = table.sort_values("Runs", ascending=False).rename_axis(column.capitalize())
    show(f"serving.md: By {column}", table)


def show_peer(rows, file):
    if not file or not file.exists():
        print("Skipped the comparison with aiconfigurator: it could not be installed or run here.")
        return
    asked = pd.read_csv(file, index_col="row")
    estimates = asked.stack().dropna().rename("aiconfigurator").rename_axis(["run", "quantity"]).reset_index()
    both = rows.merge(estimates, on=["run", "quantity"])
    as_time = both.measured * both.as_published / both.aiconfigurator
    both["aiconfigurator"] = as_time.where(both.quantity == THROUGHPUT, both.aiconfigurator)
    place = f"Beside aiconfigurator, which answered {asked[TOKEN].count()} of the {len(asked)} runs that it was asked"
    show_summary(place, both, [*LEFT_OUT.values(), "aiconfigurator"])


def show_one_run(rows):
    """Calibrate on the time for a token at each family's middle load, and predict it at the family's other loads."""
    errors = []
    for _, family in rows[rows.quantity == TOKEN].groupby("family"):
        loads = family.workload.str.extract(r"concurrency=(\d+)")[0].astype(int)
        others = list(family.loc[loads.sort_values(kind="stable").index].itertuples())
        middle = others.pop(len(others) // 2)
        for row, calibrated in zip(others, moved(others, calibrated_on(middle)) if others else ()):
            errors.append([row.kind, row.family, *(abs(t / row.measured - 1) for t in (row.simulated, calibrated))])
    errors = pd.DataFrame(errors, columns=["kind", "family", "Without the run", "After `calibrate`"])
    lines = {}
    for name, part in [*errors.groupby("kind"), ("**all**", errors)]:
        medians, after = part.iloc[:, 2:].median().map(percent, digits=1), part.iloc[:, -1]
        counts = {"Families": part.family.nunique(), "Other runs": f"{len(part):,}"}
        lines[name] = {**counts, **medians, "Runs within 10%": percent((after <= 0.1).mean())}
    show("serving.md: From one measured run", pd.DataFrame(lines).T.rename_axis("Median error"))


def show_answers(rows):
    errors = errors_of(rows, [LEFT_OUT["origin"], "simulated"]).abs().rename(columns={"simulated": "As shipped"})
    groups = errors.groupby([rows.source.rename("Source"), rows.quantity.map(NAMES).rename("Figure")])
    table = groups.mean().map(percent, digits=1)
    table.insert(0, "Runs", groups.size())
    show("serving.md: One batch at a time, as mean errors", table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--peer", type=Path, help="aiconfigurator's estimates")
    options = parser.parse_args()
    rows = simulate_all(measurements(options.folder, (SERVING, ANSWERS)), options.keep, options.workers)
    rows["model"] = rows.workload.str.extract(r"model=(?:[^,]*/)?([^,]*?)(?:\.json)?,")[0].fillna("other")
    figures = fit_and_validate(rows)
    served = rows[rows.file == SERVING].assign(**{"As shipped": rows.simulated})
    show_summary("All runs", served, [*LEFT_OUT.values(), "As shipped"])
    show_peer(served, options.peer)
    show_parts(served, "source", LEFT_OUT["origin"])
    show_parts(served, "model", LEFT_OUT["model"])
    show_one_run(served)
    show_answers(rows[rows.file == ANSWERS])
    print("This fit gives", ", ".join(f"{name} {figures[name]:g} ({step_figures()[name]:g} now)" for name in LIKELY))
    if options.write:
        write(figures)


if __name__ == "__main__":
    main()
