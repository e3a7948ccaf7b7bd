"""A sweep's answer in sentences."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from eidola_lite.display.names import heading
from eidola_lite.errors import counted, listed
from eidola_lite.studies.measures.margins import LEVEL, behind, margin, together
from eidola_lite.studies.measures.metrics import badness, show_metric
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.outcomes.serving_curves import at_equal_speeds
from eidola_lite.studies.outcomes.tables import Document, axes_of, shown_names
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.space.space import Space
from eidola_lite.studies.sweeps.points import Point

_MOST_CROSSOVERS = 8


def explanation(document: Document, margins: Sequence[str], idle_cause: str) -> str:
    """Say who leads where and by what `margins`, and give the verdict. The term `idle` is called by its cause."""
    axis, *second = axes_of(document)
    lines = [*document["notes"], *_best_metric(document)]
    lines += _regimes(document, axis, second[0]) if second else _leaders(document, axis)
    lines += [*margins, *at_equal_speeds(document)]
    exponents = {} if document["competes_on"] else document["exponents"]
    if growth := [f"{name} {exponents[name]:.2f}" for name in shown_names(document) if exponents.get(name) is not None]:
        lines.append(f"Growth exponents: {', '.join(growth)}.")
    if document["verdict"]:
        lines.append(f"Verdict: {document['verdict']}. {document['evidence']['reason']}")
    elif document["evidence"]:
        lines.append("No verdict: these runs cannot test the prediction.")
    for row in document["conditions"]:
        outcome = f"{row['verdict'] or 'no verdict'}. {row['reason']}" if row["reason"] else _course(row, axis) + "."
        lines.append(f"Under {row['condition']}: {outcome}")
    if document["survives"]:
        lines.append("The verdict survives every condition.")
    elif document["survives"] is not None:
        others = (row for row in document["conditions"] if row["verdict"] not in (None, document["verdict"]))
        lines.append(f"The verdict doesn't survive {listed(row['condition'] for row in others)}.")
    return re.sub(r"(?<![\w.=])idle(?![\w=])", idle_cause, "\n".join(lines))


def widest_margins(points: Sequence[Point], space: Space) -> Iterator[str]:
    """Say how far each leader gets ahead at most: a term by its share of the time, and an alternative of the next."""

    def where(point: Point) -> str:
        axis, *second = space.axes
        return space.name_of(point.place) if second or axis.unit in ("count", "number") else axis.show(point.x)

    shares, contests = [], dict[tuple[str, ...], list[Point]]()
    for point in points:
        if point.alternatives or point.leader != TIE:
            contests.setdefault(tuple(point.leaders), []).append(point)
    for leaders, led in contests.items():
        if not led[0].alternatives:
            point = max(led, key=lambda each: each.scores[each.leader] / (each.total_s or 1))
            shares.append(f"{point.leader} {point.scores[point.leader] / (point.total_s or 1):.0%} at {where(point)}")
        elif duels := list(filter(None, map(_duel, led))):
            _, point, first, rival = max(duels, key=itemgetter(0))
            lead, wins = point.lead(first, rival), "wins" if len(leaders) == 1 else "tie, and win"
            said = margin(point.showings[first], point.showings[rival], point.metric)
            noise = " That is within the noise." if lead.mean <= lead.error() else ""
            yield f"{together(leaders)} {wins} by most at {where(point)}, where {rival} {said}.{noise}"
    if shares:
        joined = ("; " if space.axes[1:] else ", ").join(shares)
        yield f"The largest share{'s' * (len(shares) > 1)} of the time: {joined}."


def _duel(point: Point) -> tuple[float, Point, str, str] | None:
    """How far the best alternative is ahead of the best that fits and doesn't tie with it; the point; and the two."""
    first, showings = point.ranking[0], point.showings
    rival = next((name for name in point.ranking if name not in (*point.leaders, *point.too_large)), None)
    if rival is None or (point.metric and not all(point.metric in each.metrics for each in showings.values())):
        return None
    return behind(showings[first], showings[rival], point.metric), point, first, rival


def _best_metric(document: Document) -> Iterator[str]:
    """Where the metric is best, and how much worse it gets."""
    is_choice = any(axis.unit == "label" for axis in axes_of(document))  # such as that of an algorithm
    name = document["metric"] or (is_choice and "makespan_s")
    rows = [row for row in document["points"] if row.get(name) is not None]
    if not name or len(rows) < 2 or document["alternatives"]:
        return

    def at(row: Mapping[str, Any]) -> str:
        place = " and ".join(f"{axis.name}={axis.show(row[axis.name])}" for axis in axes_of(document))
        return f"{place} ({show_metric(name, row[name])})"

    fitting = [row for row in rows if row.get("fits", True)] or rows
    best, worst = (pick(fitting, key=lambda row: badness(name, row[name])) for pick in (min, max))
    if len(fitting) == len(rows) and badness(name, worst[name]) <= badness(name, best[name]) * (1 + LEVEL):
        yield f"By {heading(name)}, all points tie, at {show_metric(name, best[name])}."
        return
    if not any(row.get("fits", True) for row in rows):
        yield "No point fits in memory."
    which = "the best" if len(fitting) == len(rows) else "the best that fits in memory"
    yield f"By {heading(name)}, {which} is {at(best)}" + ("." if worst is best else f" and the worst {at(worst)}.")


def _leaders(document: Document, axis: Axis) -> Iterator[str]:
    leaders = [row["leader"] for row in document["points"] if row["leader"]]
    verb = "leads" if not document["alternatives"] else "is best" if document["competes_on"] else "is fastest"
    if not leaders:
        yield "No point ran to its end."
    elif axis.unit == "label" and document["crossovers"]:  # labels have no order, so nothing holds up to one
        for name in dict.fromkeys(leaders):
            places = together([row[axis.name] for row in document["points"] if row["leader"] == name], 8)
            yield f"There is a tie at {places}." if name == TIE else f"{name} {verb} at {places}."
        return
    elif not document["crossovers"]:
        name = next((each for each in leaders if each != TIE), None)
        where = "wherever there is no tie" if TIE in leaders else "at every point"
        yield f"{name} {verb} {where}." if name else "Every point is a tie."
    for row in document["crossovers"][:_MOST_CROSSOVERS]:
        notes = []
        if row["ci_low"] is None or row["ci_high"] is None:
            notes.append("within the noise")
        elif _is_vague(row, axis):
            notes.append(f"somewhere from {axis.show(row['ci_low'])} to {axis.show(row['ci_high'])}")
        if row["analytical"] is not None:
            notes.append(f"the formula says {axis.show(row['analytical'])}")
        aside = f" ({'; '.join(notes)})" if notes else ""
        opening, at = f"{row['from']} {verb} up to", axis.show(row["at"])
        if axis.is_discrete and row["low"] < row["at"]:
            yield f"{opening} {axis.show(row['low'])}, and {row['to']} from {at}{aside}."
        else:
            yield f"{opening} {at}{aside}, and then {row['to']}."
    if (more := len(document["crossovers"]) - _MOST_CROSSOVERS) > 0:
        yield f"The table of crossovers has {counted(more, 'more change')} of leader."


def _is_vague(crossover: Mapping[str, Any], axis: Axis) -> bool:
    """Whether the noise leaves it a wider range than the narrowing did."""
    low, high = crossover["ci_low"], crossover["ci_high"]
    is_wider = (low, high) != (crossover["low"], crossover["high"]) or not axis.is_discrete
    return is_wider and crossover["low"] != crossover["high"] and not axis.is_narrow(low, high)


def _course(row: Mapping[str, Any], axis: Axis) -> str:
    """Tell a line's leaders in order, as in 'latency, then bandwidth from 1.6 MB'."""
    changes = (f", then {each['to']} from {axis.show(each['at'])}" for each in row["crossovers"])
    return row["leaders"][0] + ("".join(changes) or " throughout") if row["leaders"] else "no leader, only ties"


def _regimes(document: Document, axis: Axis, across: Axis) -> Iterator[str]:
    for value, rows in itertools.groupby(document["points"], lambda row: row[across.name]):
        changes = [row for row in document["crossovers"] if row[across.name] == value]
        leaders = [row["leader"] for row in rows if row["leader"] not in (None, TIE)]
        yield f"At {across.name} {across.show(value)}: {_course({'leaders': leaders, 'crossovers': changes}, axis)}."
