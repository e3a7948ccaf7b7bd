"""The search among layouts of `llm_serving`. They have forecasts in place of bounds, which each run corrects."""

from __future__ import annotations

import heapq
import math

from eidola_lite.studies.measures.metrics import Figures, badness
from eidola_lite.studies.search.designs import Design, Variant
from eidola_lite.studies.search.pruning import Pruning

MOST_RUNS, FEWEST_RUNS = 16, 5
"""The runs for each variant."""
_HOPE = 0.05
"""A layout is worth a run if it would win, were its forecast too gloomy by this share."""
USUAL_AIM = "tokens_per_s_per_gpu"


class GuidedByForecasts(Pruning):
    """Takes one variant after another, and always simulates the layout whose corrected forecast is best."""

    def _add(self, designs: list[Design]) -> None:
        self.too_large += [design for design in designs if not design.fits]
        self.left_out["memory"] = len(self.too_large)
        super()._add([design for design in designs if design.fits])

    def _most_promising(self) -> Design | None:
        while self._open:
            variant = self._open[0].design.variant
            tried = [each for each in self.tried if each.variant is variant]
            best = min((self._aim(each.row.metrics) for each in tried if not self._excess(each)), default=math.inf)
            own = [entry for entry in self._open if entry.design.variant is variant]
            others = [entry for entry in self._open if entry.design.variant is not variant]
            # Until one layout has kept the limits, only those that are expected to are tried.
            standings = [self._standing(entry.design, tried, _HOPE if best < math.inf else 0) for entry in own]
            # The second run is of the other kind, since a forecast's error differs most between the two.
            is_known = [len(tried) == 1 and _has_prefill(tried[0]) == _has_prefill(each.design) for each in own]
            order = sorted(range(len(own)), key=lambda each: (is_known[each], standings[each]))
            if self._is_worth_a_run(standings[order[0]], best, variant):
                self._open = [own[each]._replace(outlay=-1, pace=rank) for rank, each in enumerate(order)]
                self._open += others
                heapq.heapify(self._open)
                return self._open[0].design
            self.left_out["forecast"] = self.left_out.get("forecast", 0) + len(own)
            self._open = sorted(others)
        return None

    def _beaten_by(self, design: Design) -> None:
        """A forecast proves nothing."""

    def _excess(self, tried: Design) -> float:
        return self.objective.lateness(tried, min(each.pace for each in self.tried))

    def _aim(self, metrics: Figures) -> float:
        name = self.objective.name if self.objective.name in metrics else USUAL_AIM
        return badness(name, metrics[name])

    def _standing(self, design: Design, tried: list[Design], hope: float) -> tuple[float, float]:
        """Return by how much a layout is expected to miss the limits, and how it would score. Less is better."""
        expected = dict(design.forecast)
        if nearest := min(tried, key=lambda each: _distance(design, each), default=None):
            for name, forecast in nearest.forecast.items():
                expected[name] *= 1 if name == "keeps_up" else nearest.row.metrics[name] / forecast
        return max(self.objective.excess(expected) - hope, 0), self._aim(expected)

    def _is_worth_a_run(self, standing: tuple[float, float], best: float, variant: Variant) -> bool:
        (excess, score), runs = standing, self._runs[variant]
        if self._exhaustive or runs < FEWEST_RUNS:
            return bool(runs) or len(self.failures) < MOST_RUNS  # otherwise the keys are at fault, and not the layouts
        return runs < MOST_RUNS and excess <= (0 if best < math.inf else _HOPE) and score * (1 - _HOPE) < best


def _has_prefill(design: Design) -> bool:
    return bool(dict(design.layout).get("prefill_workers"))


def _distance(one: Design, other: Design) -> tuple[float, ...]:
    """Order layouts by how alike they are: in the kinds of worker, in the decoding one's shape, and in the batch."""
    ours, theirs = dict(one.layout), dict(other.layout)
    differing = {name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)} - {"concurrency"}
    slower = abs(math.log(one.forecast["token_s"] / other.forecast["token_s"]))
    return (
        _has_prefill(one) != _has_prefill(other),
        len(differing & {"tensor", "data", "expert"}),
        len(differing),
        slower,
    )
