"""What a reader of a sweep should know before trusting it: settings that could not matter, and close calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eidola_lite.errors import listed
from eidola_lite.studies.measures.amounts import are_token_counts, different_work
from eidola_lite.studies.measures.margins import LEVEL, together
from eidola_lite.studies.measures.row import why_alike
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.sweeps.crossovers import lead_changes
from eidola_lite.studies.sweeps.points import Point
from eidola_lite.studies.sweeps.survey import PointSurvey

CLOSE = 0.1
"""Two lead together if the second is within this share of the first, or within the noise."""


def unused_parameter(axis: Axis, series: Sequence[Sequence[Point]]) -> str | None:
    """Say so if a parameter sets only links that carried no byte. In each of the series, only that parameter varies."""
    groups = (runs for points in series for runs in zip(*(point.first_runs for point in points)))
    why = why_alike(groups) if axis.name.startswith("topology.") else None
    return why and f"No byte crossed the links that {axis.name} sets: {why}."


def unused_alternative(survey: PointSurvey, name: str) -> str | None:
    """Say so if an alternative changes only links that carried no byte."""
    parts = {key.partition(".")[0] for key in survey.plan.alternatives.get(name, ())}
    groups = ((point.runs[0], point.alternatives[name][0]) for line in survey.own_lines for point in line.good)
    why = why_alike(groups) if parts == {"topology"} else None
    return why and f"No byte crossed the links that {name} changes: {why}."


def unused_links(survey: PointSurvey) -> list[str]:
    """Name each parameter and each alternative that could not matter."""
    along = [line.good for line in survey.own_lines]
    across = [[point for points in along for point in points if point.x == x] for x in survey.axis.scales]
    notes = [*map(unused_parameter, survey.space.axes, [along, across])]
    return list(filter(None, notes + [unused_alternative(survey, name) for name in survey.plan.alternatives]))


def unequal_work(survey: PointSurvey) -> Iterator[str]:
    """Say where makespans that the tables set side by side are those of different amounts of work."""
    points = [point for line in survey.own_lines for point in line.good]
    amounts = [point.runs[0].work for point in points]
    # Whoever varies a workload's bytes knows that the work grows. Of tokens, or by way of the machine, it surprises.
    varies_machine = all(axis.name.startswith("topology.") for axis in survey.space.axes)
    if (are_token_counts(amounts) or varies_machine) and (note := different_work("The points", amounts)):
        yield note
    for amounts in ([run.work for run in point.first_runs] for point in points):
        if note := different_work("The alternatives", amounts):
            basis = survey.metric or (are_token_counts(amounts) and "the time for the same number of tokens")
            yield f"{note} They compete on {basis}." if basis else note
            return


def too_large(survey: PointSurvey) -> Iterator[str]:
    """Say where an alternative is out of the contest."""
    asked = [line.points[x] for line in survey.own_lines for x in survey.axis.scales if not line.points[x].failure]
    for name in survey.plan.alternatives:
        if places := [survey.space.name_of(point.place) for point in asked if name in point.too_large]:
            where = "any point" if len(places) == len(asked) else together(places)
            yield f"{name} cannot win at {where}: it doesn't fit in memory."


def wide_crossovers(survey: PointSurvey) -> Iterator[str]:
    """Name each crossover that a failed point kept from being narrowed."""
    show = survey.axis.show
    for line in survey.lines:
        for low, high in lead_changes(line.good):
            if failed := [x for x, point in line.points.items() if point.failure and low.x < x < high.x]:
                span = f"between {show(low.x)} and {show(high.x)}, as the point at {show(min(failed))} failed"
                yield f"The crossover to {high.leader} is narrowed only to {span}."


def close_calls(survey: PointSurvey) -> Iterator[str]:
    """Say where the lead means little, among the points that were asked for within the range that matters."""
    axis = survey.axis
    low, high = survey.plan.within or (axis.scales[0], axis.scales[-1])
    asked = {*axis.scales, low, high} if len(survey.space.axes) == 1 else ()
    decisive = [point for point in survey.lines[0].good if point.x in asked and low <= point.x <= high]
    close: dict[tuple[str, ...], list[str]] = {}
    for point in decisive:
        if len(point.ranking) == 1 or (point.alternatives and point.leader == TIE):
            continue
        first, second = point.ranking[:2]
        lead = point.lead(first, second)
        if lead.mean <= CLOSE * abs(point.scores[first]) or (len(point.runs) > 1 and lead.mean <= lead.error()):
            close.setdefault(tuple(sorted([first, second])), []).append(axis.show(point.x))
    for (first, second), places in close.items():
        yield f"{first} and {second} lead together at {listed(places, 5)}: they are within {CLOSE:.0%}, or the noise."
    contests = [point for point in survey.good if point.alternatives]
    if contests and all(point.leader == TIE and not any(point.scores.values()) for point in contests):
        yield (
            "No alternative changes the time at any point. If the waiting is inside collectives, a policy sets "
            "their time only with --expand (expand=True)."
        )
    elif losing := [axis.show(point.x) for point in decisive if max(point.scores.values()) < -LEVEL * point.total_s]:
        yield f"Every alternative is slower than no change at {listed(losing, 5)}."
