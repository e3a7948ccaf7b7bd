"""Measured training steps, answers and serving runs, each with what we make of it: simulated, and in closed form."""

import json
import warnings
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

import eidola_lite as el
from eidola_lite.catalog.rates import STEPS_FILE, step_figures
from eidola_lite.runtime.progress import progress
from eidola_lite.studies.calibration.fitting import Figure, LinearisedFit
from eidola_lite.studies.calibration.kernel_table import MeasuredTime
from eidola_lite.studies.calibration.software_fit import SoftwareFit, closed_form_of, power_of
from eidola_lite.studies.runs.workers import Workers
from eidola_lite.units.arguments import parse_spec
from eidola_lite.workloads.transformer.layouts import estimate

TRAINING_FILES = ("training.csv", "more_training.csv")
THROUGHPUT = "tokens_per_s_per_gpu"
QUANTITIES = ["step_s", "peak_memory_bytes", "token_s", "first_token_s", THROUGHPUT]
SHARE, FACTOR = 0.15, 0.7
"""The usual distance from the likely value, as a logarithm: 15% for a share of a rate, and twofold for the rest."""
PULL = 0.011
"""Moving a figure by that distance must save 0.2 points of mean error."""
machine = cache(el.load_topology)


def measurements(folder, files=(*TRAINING_FILES, "inference.csv")):
    """A row for each measured figure: its `file`, `source`, `quantity`, `workload`, `topology` and `measured` value.

    Sources from one publisher and framework have one `origin`, and are left out of a fit together. `run` is the
    number of the figure's row in its file.
    """
    tables = [pd.read_csv(folder / name).assign(file=name).rename(columns={"measured_by": "dataset"}) for name in files]
    rows = pd.concat(tables).reset_index(names="run")
    rows = rows.reindex(columns=list({*rows, *QUANTITIES, "memory_gb", "kind", "family"}))
    rows["workload"] = rows.workload.str.replace("model=models/", f"model={folder.parent}/models/")
    # The later file's sources don't say what they recompute, so their memory would tell nothing.
    rows["peak_memory_bytes"] = rows.memory_gb.where(rows.file == TRAINING_FILES[0]) * 1e9
    rows["origin"] = rows.dataset.str.replace(r"^(megatron-bridge|dgxc)-.*|^NVIDIA (.*)", r"\1\2", regex=True)
    rows = rows.drop(columns="source").melt(
        id_vars=["file", "run", "origin", "dataset", "kind", "family", "workload", "topology"],
        value_vars=QUANTITIES,
        var_name="quantity",
        value_name="measured",
    )
    return rows.dropna(subset="measured").rename(columns={"dataset": "source"}).reset_index(drop=True)


def candidate(row):
    return estimate(*parse_spec(row.workload), machine(row.topology))


def closed_form(row, software):
    """What a row's quantity comes to in closed form, with these figures."""
    if row.quantity == "peak_memory_bytes":
        return _memory_but_reserved(row.workload, row.topology) + software["reserved_gb"] * 1e9
    return _closed_form(row.workload, row.topology, row.quantity).seconds(software)


@cache
def _memory_but_reserved(workload, topology):
    memory = estimate(*parse_spec(workload), machine(topology)).peak_memory_bytes
    return memory - step_figures()["reserved_gb"] * 1e9


@cache
def _closed_form(workload, topology, quantity):
    return closed_form_of(el.load_profile(workload), machine(topology), quantity if "token_s" in quantity else None)


def simulated(workload, topology):
    """Each quantity of a whole run, as a user would get it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = el.simulate(workload, machine(topology))
    found = {"step_s": result.makespan_s, **result.metrics}
    return {quantity: found[quantity] for quantity in QUANTITIES if quantity in found}


def _simulated_in_turn(runs):
    """A run that is refused has no quantities, and says why."""
    answers = []
    for run in runs:
        try:
            answers.append(simulated(*run))
        except el.InputError as error:
            print(f"Refused: {run[0]} on {run[1]}: {error}", flush=True)
            answers.append({})
    return answers


def simulate_all(rows, file=None, workers=None):
    """Simulate every run once, and add the columns `simulated` and `excess`, which is that less the closed form.

    The runs of a family go to one process, since they share what is worked out for their layers. A `file` keeps each
    run as it comes, so that this can be resumed. It is out of date once the package's figures have changed.
    """
    lines = file.read_text().splitlines() if file and file.exists() else []
    known = {tuple(run): answer for *run, answer in map(json.loads, lines)}
    runs = rows.drop_duplicates(["workload", "topology"])
    runs = runs[[run not in known for run in zip(runs.workload, runs.topology)]]
    families = runs.groupby(runs.family.fillna(runs.workload).astype(str))
    tasks = sorted((tuple(zip(each.workload, each.topology)) for _, each in families), key=len, reverse=True)
    with Workers(_simulated_in_turn, workers) as pool, progress("Simulating") as bar:
        for done, (task, answers) in enumerate(pool.map(tasks), 1):
            bar.show(done, len(tasks))
            known.update(zip(task, answers))
            if file:
                with file.open("a") as kept:
                    kept.writelines(json.dumps([*run, known[run]]) + "\n" for run in task)
    rows = rows.assign(simulated=[known[row.workload, row.topology].get(row.quantity) for row in rows.itertuples()])
    answered = rows.dropna(subset="simulated").astype({"simulated": float})
    for name, runs in rows.groupby("file").run:
        count = answered.run[answered.file == name].nunique()
        print(f"Of the {runs.nunique():,} runs of {name}, {count:,} were answered.")
    answered = _throughputs_as_times(answered)
    forms = [closed_form(row, step_figures()) for row in answered.itertuples()]
    return answered.assign(excess=answered.simulated - forms)


def _throughputs_as_times(rows):
    """In a closed loop the throughput is the users' tokens over the time of a whole answer, so let that stand for it.

    The measured figure stays in the column `as_published`.
    """
    rows = rows.assign(as_published=rows.measured)
    token, first, rates = (rows[rows.quantity == each] for each in QUANTITIES[-3:])
    if not len(rates):
        return rows
    token_s, first_s = (each.set_index(["file", "run"]).simulated for each in (token, first))
    runs = pd.MultiIndex.from_frame(rates[["file", "run"]])
    later = rates.workload.str.extract(r"output=(\d+)")[0].astype(int) - 1
    answer_s = first_s[runs].to_numpy() + token_s[runs].to_numpy() * later
    rows.update(pd.DataFrame({"simulated": answer_s, "measured": answer_s * rates.simulated / rates.measured}))
    return rows


def moved(rows, software):
    """What the rows' simulations come to with other figures, if they move as their closed forms do."""
    return np.array([closed_form(row, software) + row.excess for row in rows])


class MovedFit(LinearisedFit):
    """The figures of a software stack that some measured rows tell, and any `others` that a subclass needs.

    `likely` gives each figure's likely value and its usual distance from that. The `settled` figures stay.
    """

    def __init__(self, rows, likely, settled, weights, others=()):
        self._rows, self._settled = list(rows.itertuples()), settled
        figures = [
            Figure(name, value / 30, value * 30, PULL / distance, power=power_of(name))
            for name, (value, distance) in likely.items()
        ] + list(others)
        start = {name: value for name, (value, _) in likely.items()} | {each.name: 1.0 for each in others}
        super().__init__(figures, start, rows.measured.to_numpy(), np.sqrt(weights / weights.sum()).to_numpy())
        self.linearise(np.tile([figure.name not in likely for figure in figures], (len(rows), 1)))

    def software(self, values):
        return self._settled | {name: value for name, value in values.items() if name in self._settled}

    def predict(self, values, rows):
        return moved(compress(self._rows, rows), self.software(values))

    def relative_errors(self, values, rows):
        return super().estimate(values, rows) / self.measured[rows] - 1


def calibrated_on(row):
    """The figures that `calibrate` finds from this one row."""
    own, metric = machine(row.topology), None if row.quantity == "step_s" else row.quantity
    timing = MeasuredTime("", "", el.load_profile(row.workload), own, row.measured - row.excess, metric=metric)
    return SoftwareFit([timing], own.accelerator()).fitted()


def add_options(parser):
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the catalog's figures")
    parser.add_argument("--keep", type=Path, help="keep the simulations in this file, and take those that it has")
    parser.add_argument("--workers", type=int, help="the processes to simulate in; by default one for each core")


def write(figures):
    table = pd.read_csv(STEPS_FILE)
    table.assign(value=table.name.map(figures)).to_csv(STEPS_FILE, index=False, float_format="%g")
