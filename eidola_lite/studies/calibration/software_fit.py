"""The figures of a software stack, from measured training steps, answers or serving runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.loading import accelerator_entry
from eidola_lite.catalog.rates import step_figures
from eidola_lite.errors import located
from eidola_lite.profiles import Workload
from eidola_lite.studies.calibration.fitting import FOLDS, Figure, LinearisedFit, Rows, Values
from eidola_lite.studies.calibration.kernel_table import MeasuredTime
from eidola_lite.topology import Topology
from eidola_lite.units import Floats
from eidola_lite.workloads.base import Parametric
from eidola_lite.workloads.serving.forecast import SteadyState
from eidola_lite.workloads.transformer.layouts import ClosedForm

_KERNELS = ("gemm_share", "fp8_share", "attention_share")
_ENGINE = (
    *_KERNELS,
    "streaming_share",
    "decode_share",
    "experts_share",
    "graph_gap_us",
    "engine_host_us",
    "token_gap_us",
)
FIGURES_OF = {
    "transformer_step": (
        *_KERNELS,
        *(name for name in step_figures() if name.endswith("_passes")),
        *("kernel_gap_us", "collective_gap_us", "host_us", "routing_host_us", "expert_host_us"),
    ),
    "llm_inference": _ENGINE,
    "llm_serving": (*_ENGINE, "admission_iterations"),
}
"""The workloads whose times tell of the software, and the figures that each may move."""

_TOGETHER = "together"
"""The name of a factor on the cost of all figures. Software that is slow in one thing is mostly slow in others."""
_PULL = 0.1
_FARTHEST = 10.0


def tells_of_software(timing: MeasuredTime) -> bool:
    return isinstance(timing.workload, Parametric) and timing.workload.name in FIGURES_OF


def power_of(figure: str) -> int:
    """Times fall as a share of a rate grows, and grow with any other figure."""
    return -1 if figure.endswith("_share") else 1


def with_software(machine: Topology, software: Mapping[str, float]) -> Topology:
    """The machine with these figures on its GPUs. If they are of one kind, it can still be made anew in other sizes."""
    network = machine.network
    cards = {card: card.with_figures(software=software) for card in set(network.accelerators.values())}
    if len(cards) > 1:
        return machine.with_accelerators({gpu: cards[card] for gpu, card in network.accelerators.items()})
    [card] = cards.values()
    changed = machine.with_accelerators(card)
    changed.network.recipe = network.recipe and network.recipe | {"accelerator": accelerator_entry(card)}
    changed.network.origin = network.origin and (network.origin[0], network.origin[1] | {"accelerator": card})
    return changed


class SoftwareFit(LinearisedFit):
    """Fits through each row's closed form, to which it adds what one simulation of the row took beyond that.

    Links and collectives have no figure here, so a row's traffic costs what it did.
    """

    digits = 5  # its values are factors near 1, of which many act together

    def __init__(self, timings: Sequence[MeasuredTime], card: Accelerator) -> None:
        self._timings, self._own = timings, card.software or {}
        names = dict.fromkeys(name for each in timings for name in FIGURES_OF[each.workload.name])
        self.before = {name: step_figures(card)[name] for name in names if step_figures(card)[name]}
        """A cost that was set to zero stays so."""
        self._forms = [_closed_form(each) for each in timings]
        figures = [Figure(name, 1 / _FARTHEST, _FARTHEST, _PULL) for name in self.before]
        figures.append(Figure(_TOGETHER, 1 / _FARTHEST, _FARTHEST, _PULL))
        start = {each.name: 1.0 for each in figures}
        super().__init__(figures, start, np.array([each.measured_s for each in timings]), np.ones(len(timings)))
        self.folds = np.arange(len(timings)) % FOLDS
        self._excess_s = np.zeros(len(timings))

    def software(self, values: Values) -> dict[str, float]:
        """The fit's own values are factors on each figure's cost. These are the figures that they stand for."""
        return self._own | {
            name: before * (values[name] * values[_TOGETHER]) ** power_of(name) for name, before in self.before.items()
        }

    def predict(self, values: Values, rows: Rows) -> Floats:
        software = self.software(values)
        return np.array([form.seconds(software) for form in compress(self._forms, rows)]) + self._excess_s[rows]

    def simulate(self, software: Mapping[str, float]) -> list[float]:
        """Run every row with these figures. Predictions are then exact there."""
        machines = {each: with_software(each, software) for each in {timing.topology for timing in self._timings}}
        times_s = [each.simulated_s(machines[each.topology]) for each in self._timings]
        self._excess_s = np.array(times_s) - [form.seconds(software) for form in self._forms]
        return times_s

    def fitted(self) -> dict[str, float]:
        """The figures that fit best near the last simulation, to four digits."""
        self.linearise(np.zeros((len(self.measured), len(self.figures)), bool))
        return {name: float(f"{value:.4g}") for name, value in self.software(self.best(self.all_rows).values).items()}


def closed_form_of(workload: Workload, topology: Topology, metric: str | None = None) -> ClosedForm | SteadyState:
    """Return what gives the time of a workload of FIGURES_OF for any figures, without a simulation."""
    assert isinstance(workload, Parametric)
    if workload.name == "llm_serving":
        return SteadyState(workload.arguments, topology, metric)
    return ClosedForm(workload.name, workload.arguments, topology, metric)


def _closed_form(timing: MeasuredTime) -> ClosedForm | SteadyState:
    with located(timing.place):
        return closed_form_of(timing.workload, timing.topology, timing.metric)
