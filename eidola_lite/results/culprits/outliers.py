"""Which of some GPUs are slower than the others by more than noise explains."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eidola_lite.units import Floats, Ints

LEAST_SLOWNESS = 1.02
"""Less than this counts as no difference."""
_FALSE_ALARMS = 0.001
"""Even noise yields an outlier in at most about this share of the runs."""
_MOST_FREEDOM = 8
"""Real GPUs differ for good as well as from phase to phase, so their phases weigh no more than so many peers."""
_MOST_GAPS = 8


class Scatter(NamedTuple):
    """The variance of a GPU's figure that the scatter of its parts suggests, and the degrees of freedom behind it."""

    variance: float = 0
    freedom: float = 0


def outliers(values: Floats, copies: Ints, scatter: Scatter, blind_limit: float = math.inf) -> NDArray[np.bool_]:
    """Pick the largest values, at most half of all, if they stand clear of the rest by Student's t-test.

    Args:
        values: The logarithm of each GPU's time.
        copies: The number of GPUs that each stands for.
        scatter: What else is known about the noise.
        blind_limit: If nothing is known about the noise, the ratio of times from which a GPU stands clear.
    """
    order = np.argsort(values, kind="stable")
    ranked, counts = values[order], copies[order]
    gaps = np.diff(ranked) * (2 * np.cumsum(counts)[:-1] >= counts.sum())
    for cut in sorted(each + 1 for each in np.argsort(-gaps)[:_MOST_GAPS].tolist() if gaps[each]):
        middle = lower_median(ranked[:cut], counts[:cut])
        limit = _reach_of_noise(ranked[:cut], counts[:cut], scatter, counts.sum())
        if ranked[cut] - middle > max(math.log(blind_limit) if limit is None else limit, math.log(LEAST_SLOWNESS)):
            return values >= ranked[cut]
    return np.zeros(len(values), bool)


def _reach_of_noise(rest: Floats, counts: Ints, scatter: Scatter, gpus: float) -> float | None:
    """How far above the middle of `rest` noise may put the slowest of so many GPUs. None if nothing tells."""
    count, of_parts = counts.sum(), min(scatter.freedom, _MOST_FREEDOM)
    if (freedom := count - 1 + of_parts) < 1:
        return None
    squares = float(counts @ (rest - np.average(rest, weights=counts)) ** 2)
    if count > 2 and counts[rest < rest[-1]].sum() == 1:  # noise makes no two times equal, so one has less to do
        squares = 0
    variance = (squares + of_parts * scatter.variance) / freedom * (1 + 1 / count)
    # The tail of Student's t lies below (1 + t^2 / freedom) ^ (-freedom / 2).
    return math.sqrt(variance * freedom * ((gpus / _FALSE_ALARMS) ** (2 / freedom) - 1))


def lower_median(values: Floats, weights: Ints) -> float:
    """The least value up to which half of the weight lies.

    >>> lower_median(np.array([3.0, 1.0, 2.0]), np.array([2, 1, 1]))
    2.0
    """
    order = np.argsort(values)
    so_far = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(so_far, so_far[-1] / 2)]])
