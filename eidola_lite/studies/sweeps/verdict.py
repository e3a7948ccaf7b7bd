"""Whether a prediction comes true within the range that matters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from eidola_lite.errors import InputError, counted, quoted
from eidola_lite.studies.measures.margins import together
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.sweeps.crossovers import crossovers, lead_changes
from eidola_lite.studies.sweeps.estimates import MOST_REPEATS, RISK, SampleMean
from eidola_lite.studies.sweeps.plan import DEFAULT_REPEATS
from eidola_lite.studies.sweeps.points import Line, Point
from eidola_lite.units.arguments import choice

CONFIRMED, FALSIFIED, TOO_NARROW = "confirmed", "falsified", "too_narrow"
Span = tuple[float, float]


@dataclass(frozen=True)
class Prediction:
    """One name, which is to lead all others; or several, each of which is to be ahead of the next."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, given: str | Iterable[str], known: Iterable[str], what: str) -> Prediction:
        known = list(known)
        if not isinstance(given, Iterable):
            raise InputError(f"predict is a name or a list of names, not {quoted(given)}")
        parts = given if not isinstance(given, str) else [given] if given in known else given.split(">")
        names = tuple(choice(str(part).strip(), what, known) for part in parts)
        if not names or len(set(names)) < len(names):
            raise InputError(f"predict names one {what}, or several different ones in order, not {quoted(given)}")
        return cls(names)

    def leads(self, point: Point) -> list[SampleMean]:
        """The prediction holds where all of these are above zero."""
        first, *rest = self.names
        pairs = zip(self.names, rest) if rest else ((first, other) for other in point.times if other != first)
        return [point.lead(*pair) for pair in pairs] or [point.time(first)]

    def margin(self, point: Point) -> float:
        return min(lead.mean for lead in self.leads(point))

    def is_ahead(self, point: Point) -> bool:
        """Whether it holds on average, whatever the noise."""
        return point.leader == self.names[0] if len(self.names) == 1 else self.margin(point) > 0

    def holds(self, point: Point, risk: float) -> bool:
        """Whether it holds beyond the noise."""
        return all(lead.mean > lead.error(risk) for lead in self.leads(point))

    def fails(self, point: Point) -> bool:
        """Whether it fails beyond the noise. A tie is no lead."""
        if len(self.names) == 1 and point.leader == TIE and not point.random:
            return True
        return any(lead.mean + lead.error() <= 0 for lead in self.leads(point))

    def __str__(self) -> str:
        return self.names[0] if len(self.names) == 1 else "the ranking " + " > ".join(self.names)

    def verb(self, ending: str = "s") -> str:
        return ("lead" if len(self.names) == 1 else "hold") + ending


def no_ruling(reason: str) -> dict[str, Any]:
    """Make a ruling that has every key, but no verdict."""
    facts = dict.fromkeys(["holds_at_top", "takes_over_at", "extend_to", "more_repeats"])
    return {"verdict": None, "reason": reason, "intervals": [], "leaders": [], **facts}


class Judge:
    """A prediction is confirmed if it holds anywhere within the range, and falsified if it fails throughout."""

    def __init__(self, prediction: Prediction, line: Line, axis: Axis, within: Span) -> None:
        self._prediction, self._axis, self._within = prediction, axis, within
        self._asked = [line.points[x] for x in axis.scales]
        self._all = line.good
        self._inside = [point for point in self._all if within[0] <= point.x <= within[1]]
        # One lucky point is enough to confirm, so the risk is split among all that have the chance (Bonferroni).
        self._risk = RISK / max(len(self._inside), 1)

    def ruling(self) -> dict[str, Any]:
        """The verdict, its reason in words, and the same facts as values."""
        empty = no_ruling("") | {"verdict": TOO_NARROW}
        empty["leaders"] = list(dict.fromkeys(point.leader for point in self._inside))
        return empty | (self._uncovered() or self._confirmed() or self._gaps() or self._noisy() or self._falsified())

    def _span(self, low: float, high: float) -> str:
        show = self._axis.show
        return f"at {show(low)}" if low == high else f"from {show(low)} to {show(high)}"

    def _uncovered(self) -> dict[str, Any] | None:
        low, high = self._within
        if not (ran := [point.x for point in self._asked if not point.failure]):
            return {"reason": "No point ran to its end."}
        if ran[0] <= low and high <= ran[-1]:
            return None
        steps = []
        if low < ran[0]:
            steps.append(f"down to {self._axis.show(low)}")
        if ran[-1] < high:
            steps.append(f"up to {self._axis.show(high)}")
        failed = self._asked[0].x <= low and high <= self._asked[-1].x
        which = "The scales that ran" if failed else "The scales"
        advice = "Mend the failed points, or narrow the range" if failed else f"Extend them {' and '.join(steps)}"
        return {
            "reason": f"{which} lie {self._span(ran[0], ran[-1])}, and don't cover the "
            f"range {self._span(low, high)}. {advice}.",
            "extend_to": [self._axis.entry(x) for x in (min(low, ran[0]), max(high, ran[-1]))],
        }

    def _intervals(self, points: Sequence[Point]) -> list[Span]:
        """Where it is ahead on average. The edges are the crossovers, so that words and picture agree."""
        stretches = itertools.groupby(range(len(points)), lambda index: self._prediction.is_ahead(points[index]))
        spans = []
        for indices in (list(each) for is_ahead, each in stretches if is_ahead):
            first, last = indices[0], indices[-1]
            low = self._edge(points[first], points[first - 1]) if first else points[first].x
            high = self._edge(points[last], points[last + 1]) if last + 1 < len(points) else points[last].x
            spans.append((max(low, points[0].x), min(high, points[-1].x)))
        return spans

    def _edge(self, inner: Point, outer: Point) -> float:
        """Find the border between a point where the prediction is ahead and its neighbour, where it is not."""
        prediction = self._prediction
        if self._axis.is_discrete:
            return inner.x
        for row in crossovers(self._all, self._axis) if len(prediction.names) == 1 else ():
            if row["low"] <= outer.x <= row["high"] and row["to" if outer.x < inner.x else "from"] == inner.leader:
                return row["at"]
        low, high = sorted([inner, outer], key=lambda point: point.x)
        if prediction.margin(outer) > 0:  # by too little to count as more than a tie
            return outer.x
        return self._axis.zero(low.x, high.x, prediction.margin(low), prediction.margin(high))

    def _confirmed(self) -> dict[str, Any] | None:
        prediction = self._prediction
        sure = [point.x for point in self._inside if prediction.holds(point, self._risk)]
        intervals = [(low, high) for low, high in self._intervals(self._inside) if any(low <= x <= high for x in sure)]
        if not intervals:
            return None
        top = self._inside[-1]
        at_top = prediction.holds(top, self._risk)
        reason = f"{prediction} {prediction.verb()} {' and '.join(self._span(*each) for each in intervals)}"
        if intervals == [self._within] and at_top:
            reason += ": all of the range, up to the top."
        elif at_top:
            reason += ", and still does at the top."
        else:
            instead = "the noise hides it" if not prediction.fails(top) else self._state(top)
            reason += f", but not at the top: at {self._axis.show(top.x)} {instead}."
        if at_top and (lost := next((p for p in self._all if p.x > top.x and prediction.fails(p)), None)):
            reason += f" Past the range, at {self._axis.show(lost.x)}, {self._state(lost)}."
        spans = [[self._axis.entry(x) for x in each] for each in intervals]
        return {"verdict": CONFIRMED, "reason": reason, "intervals": spans, "holds_at_top": at_top}

    def _state(self, point: Point) -> str:
        if len(names := self._prediction.names) > 1:
            ranked = [name for name in point.ranking if name in names]
            return "the order is " + " > ".join(dict.fromkeys([*ranked, *names]))
        return f"{together(point.leaders)} tie" if point.leader == TIE else f"{point.leader} leads"

    def _gaps(self) -> dict[str, Any] | None:
        low, high = self._within
        if failed := [point for point in self._asked if point.failure and low <= point.x <= high]:
            return {
                "reason": f"{counted(len(failed), 'point')} within the range failed, the first at "
                f"{self._axis.show(failed[0].x)}, and {self._prediction} might {self._prediction.verb('')} there."
            }
        return None if self._inside else {"reason": "No point within the range ran to its end. Add scales there."}

    def _noisy(self) -> dict[str, Any] | None:
        prediction = self._prediction
        if not (unsure := [point for point in self._inside if not prediction.fails(point)]):
            return None
        made = len(unsure[0].runs)
        if any(lead.deviation == math.inf for point in unsure for lead in prediction.leads(point)):
            more = DEFAULT_REPEATS - made
            return {
                "reason": f"The work is random, and one seed can't show its noise. Add {more} repeats.",
                "more_repeats": more,
            }
        # The clearest point may confirm it. To falsify it, every point must be clear.
        if hopeful := [point for point in unsure if prediction.margin(point) > 0]:
            needed = min(max(lead.count_to_settle(self._risk) for lead in prediction.leads(p)) for p in hopeful)
        else:
            needed = max(min(e.count_to_settle(RISK) for e in prediction.leads(p) if e.mean <= 0) for p in unsure)
        advice = f"Add about {counted(needed - made, 'repeat')}, for {needed:,} in all."
        return {
            "reason": f"With {made} repeats the noise is too large to tell whether {prediction} {prediction.verb()} "
            f"{self._span(unsure[0].x, unsure[-1].x)}. "
            + (advice if needed < MOST_REPEATS else f"Even {MOST_REPEATS:,} may not settle it: they are about level."),
            "more_repeats": max(needed - made, 1),
        }

    def _falsified(self) -> dict[str, Any]:
        prediction, show, (low, high) = self._prediction, self._axis.show, self._within
        states = ", then ".join(state for state, _ in itertools.groupby(map(self._state, self._inside)))
        if len(list(lead_changes(self._inside))) > 3:
            states = f"the lead changes often, and at the top {self._state(self._inside[-1])}"
        reason = f"{prediction} doesn't {prediction.verb('')} {self._span(low, high)}: {states}."
        elsewhere = self._intervals(self._all)
        above, below = (
            [each[0] for each in elsewhere if each[1] > high],
            [each[1] for each in elsewhere if each[0] < low],
        )
        if above:
            reason += f" It takes over past the range, at {show(above[0])}."
        elif below:
            reason += f" It {prediction.verb()} only below the range, up to {show(below[-1])}."
        elif self._all[-1].x > high:
            reason += f" Nor does it take over by {show(self._all[-1].x)}."
        takes_over_at = self._axis.entry(above[0]) if above else None
        return {"verdict": FALSIFIED, "reason": reason, "holds_at_top": False, "takes_over_at": takes_over_at}
