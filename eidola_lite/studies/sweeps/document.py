"""A finished sweep as plain values: what `--json` prints, and what its file holds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from eidola_lite.display.summary import StudyInputs
from eidola_lite.results.overview import headline
from eidola_lite.studies.measures.row import OK
from eidola_lite.studies.measures.terms import TIE
from eidola_lite.studies.outcomes.serving_curves import PER_USER
from eidola_lite.studies.space.changes import AS_GIVEN
from eidola_lite.studies.sweeps import notes
from eidola_lite.studies.sweeps.crossovers import crossovers, exponent
from eidola_lite.studies.sweeps.points import Line, Point
from eidola_lite.studies.sweeps.survey import PointSurvey
from eidola_lite.studies.sweeps.verdict import TOO_NARROW, Judge, Prediction, no_ruling
from eidola_lite.studies.sweeps.wording import explanation, widest_margins


def candidates(survey: PointSurvey) -> list[str]:
    """List what competes for the lead: the alternatives, or else the terms that the runs have."""
    return list(survey.plan.alternatives or dict.fromkeys(name for point in survey.good for name in point.times))


def sweep_document(survey: PointSurvey, prediction: Prediction | None, given: StudyInputs) -> dict[str, Any]:
    plan, axis, own, names = survey.plan, survey.axis, survey.own_lines, candidates(survey)
    asked, points = set(axis.scales), [point for line in own for point in line.in_order]
    evidence = _ruling(survey, own[0], prediction)
    verdict = evidence and evidence.pop("verdict")
    conditions = [_condition_row(survey, line, prediction) for line in survey.lines[len(own) :]]
    judged = [row for row in conditions if row["verdict"]] if verdict not in (None, TOO_NARROW) else []
    growing = [point for point in own[0].good if point.x in asked] if len(own) == 1 and axis.unit != "label" else []
    metrics = list(dict.fromkeys(name for point in survey.good for name in point.metrics))
    unused = notes.unused_links(survey)  # which say better than `close_calls` why nothing changed
    warnings = [*survey.run_warnings(), *itertools.islice(notes.wide_crossovers(survey), 1)]
    document = survey.inputs("sweep", given) | {
        "terms": [] if plan.alternatives else names,
        "alternatives": list(plan.alternatives),
        "metrics": metrics,
        "metric": survey.metric or headline(metrics),
        "follows_metric": survey.metric is not None and not plan.alternatives,
        "competes_on": survey.metric if plan.alternatives else None,
        "notes": [*unused, *notes.unequal_work(survey), *notes.too_large(survey)],
        "points": [_point_row(survey, point, names) for point in points if point.x in asked],
        "extra_points": [_point_row(survey, point, names) for point in points if point.x not in asked],
        "crossovers": [
            {across.name: across.entry(x) for across, x in zip(survey.space.axes[1:], line.across)} | row
            for line in own
            for row in crossovers(line.good, axis)
        ],
        "exponents": {name: exponent(growing, name) for name in names} if growing and PER_USER not in metrics else {},
        "predict": prediction and list(prediction.names),
        "within": plan.within and [axis.entry(x) for x in plan.within],
        "verdict": verdict,
        "evidence": evidence,
        "conditions": conditions,
        "survives": all(row["verdict"] == verdict for row in judged) if judged else None,
        "runs": [row for line in survey.lines for row in _run_rows(survey, line, names)],
        "warnings": warnings if unused else [*warnings, *notes.close_calls(survey)],
    }
    # An alternative that is called idle keeps its name.
    runs = [] if plan.alternatives else [run for point in survey.good for run in point.runs]
    idle_cause = max(runs, key=lambda run: run.terms.get("idle", 0)).idle_cause if runs else "idle"
    margins = list(widest_margins([point for point in points if point.x in asked and not point.failure], survey.space))
    return document | {"idle_cause": idle_cause, "explanation": explanation(document, margins, idle_cause)}


def _point_row(survey: PointSurvey, point: Point, names: list[str]) -> dict[str, Any]:
    share = "gain" if point.alternatives else "share"
    if point.failure:
        columns = (f"{name}_{suffix}" for suffix in ("s", "ci_s", share) for name in names)
        return survey.row(point.place, point.figures | dict.fromkeys(["warmup_s", "poll_reads", "leader", *columns]))
    times = {name: point.time(name) for name in names}
    reads = [run.poll_reads for run in point.runs if run.poll_reads is not None]
    figures = point.figures | {
        "warmup_s": point.estimate([run.warmup_s for run in point.runs]).mean,
        "poll_reads": point.estimate(reads).mean if reads else None,
        "leader": point.leader,
        **{f"{name}_s": time.mean for name, time in times.items()},
        **{f"{name}_ci_s": time.known_error for name, time in times.items()},
        **{f"{name}_{share}": point.total_s and point.scores.get(name, 0.0) / point.total_s for name in names},
    }
    for name, showing in point.showings.items() if survey.metric else ():
        figures[f"{name}_{survey.metric}"] = showing.metrics.get(str(survey.metric))
        figures |= {f"{name}_{PER_USER}": showing.metrics[PER_USER]} if PER_USER in showing.metrics else {}
    return survey.row(point.place, figures)


def _run_rows(survey: PointSurvey, line: Line, names: list[str]) -> Iterator[dict[str, Any]]:
    for point in line.in_order:
        for alternative, runs in ({AS_GIVEN: point.runs} | point.alternatives).items():
            for seed, run in zip(survey.plan.seeds, runs):
                terms = run.terms if point.alternatives else {name: run.terms.get(name, 0.0) for name in names}
                found: dict[str, Any] = {"makespan_s": run.makespan_s, "warmup_s": run.warmup_s}
                found |= {"poll_reads": run.poll_reads, **run.metrics, **{f"{n}_s": time for n, time in terms.items()}}
                found["unused_links"] = run.links and run.links["unused_text"]
                which = {"condition": line.condition, "alternative": alternative, "seed": seed}
                ending = {"status": run.status, "reason": run.reason}
                yield survey.row(point.place, which | ending | (found if run.status == OK else dict.fromkeys(found)))


def _ruling(survey: PointSurvey, line: Line, prediction: Prediction | None) -> dict[str, Any] | None:
    if prediction is None or survey.plan.within is None:
        return None
    unused = notes.unused_parameter(survey.axis, [line.good])
    if line.condition == AS_GIVEN:
        unused = unused or notes.unused_alternative(survey, prediction.names[0])
    return no_ruling(unused) if unused else Judge(prediction, line, survey.axis, survey.plan.within).ruling()


def _condition_row(survey: PointSurvey, line: Line, prediction: Prediction | None) -> dict[str, Any]:
    ruling = _ruling(survey, line, prediction) or {}
    leaders = itertools.groupby(point.leader for point in line.good if point.leader != TIE)
    return {
        "condition": line.condition,
        "verdict": ruling.get("verdict"),
        "reason": ruling.get("reason"),
        "leaders": [name for name, _ in leaders],
        "crossovers": crossovers(line.good, survey.axis),
    }
