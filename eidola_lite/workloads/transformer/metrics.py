"""A step's figures in the user's terms, read off a finished run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eidola_lite.profiles.metrics import RunView
from eidola_lite.units import PS
from eidola_lite.workloads.transformer.mesh import AXES

BUBBLE = "bubble"
"""The name of a stage's wait for its neighbour."""
SAMPLING = "sampling"
"""The name of the phase that ends each token of an answer."""


@dataclass(frozen=True)
class StepMetrics:
    tokens: int
    gpus: int
    ideal_s: float
    """The time of the model's own FLOPs, without any recomputation, at the peak of all the GPUs."""
    has_pipeline: bool
    memory: dict[str, float | bool]

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        bubble_s = outcome.mean_s("waiting", BUBBLE, self.gpus) + _finished_s(outcome, self.gpus)
        exposed_s = {axis: outcome.mean_s("communicating", axis, self.gpus) for axis in AXES}
        exposed_s["pipeline"] += outcome.mean_s("communicating", BUBBLE, self.gpus)
        return {
            "tokens_per_s_per_gpu": self.tokens / outcome.makespan_s / self.gpus,
            "mfu": self.ideal_s / outcome.makespan_s,
            **self.memory,
            "bubble": bubble_s / outcome.makespan_s if self.has_pipeline else 0.0,
            **{f"exposed_{axis}_s": time_s for axis, time_s in exposed_s.items()},
            "tokens": self.tokens,
        }


@dataclass(frozen=True)
class ServingMetrics:
    batch: int
    output: int
    gpus: int
    memory: dict[str, float | bool]

    def __call__(self, outcome: RunView) -> dict[str, float | bool]:
        is_sampling = outcome.phases["name"] == SAMPLING
        gpu, end = outcome.phases["gpu"][is_sampling], outcome.phases["end"][is_sampling]
        first_s = max(int(end[gpu == each].min()) for each in np.unique(gpu)) / PS
        total_s, tokens = outcome.makespan_s, self.batch * self.output
        token_s = (total_s - first_s) / (self.output - 1) if self.output > 1 else 0.0
        return {
            "first_token_s": first_s,
            "token_s": token_s,
            "total_s": total_s,
            "tokens_per_s_per_gpu": tokens / total_s / self.gpus,
            **self.memory,
            "tokens": tokens,
        }


def _finished_s(outcome: RunView, gpus: int) -> float:
    """The mean time from a GPU's last phase until the end of the step."""
    _, firsts, owner = np.unique(outcome.phases["gpu"], return_index=True, return_inverse=True)
    end = np.zeros(len(firsts), np.int64)
    np.maximum.at(end, owner, outcome.phases["end"])
    return float((round(outcome.makespan_s * PS) - end) / PS @ outcome.copies[firsts]) / gpus
