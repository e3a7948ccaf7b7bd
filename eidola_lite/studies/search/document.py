"""A finished search as plain values: what `--json` prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from eidola_lite.display.summary import StudyInputs
from eidola_lite.errors import counted
from eidola_lite.studies.measures.amounts import are_token_counts, different_work
from eidola_lite.studies.measures.row import why_alike
from eidola_lite.studies.outcomes.tables import labels
from eidola_lite.studies.runs.runner import Runner
from eidola_lite.studies.search import wording
from eidola_lite.studies.search.designs import Design, Designs
from eidola_lite.studies.search.objective import pareto_front
from eidola_lite.studies.search.pruning import MOST_GAP, MOST_RUNS, Pruning
from eidola_lite.studies.search.rerun import specs_of
from eidola_lite.version import VERSION


def search_document(designs: Designs, pruning: Pruning, runner: Runner, given: StudyInputs) -> dict[str, Any]:
    objective, within, error = pruning.objective, pruning.objective.within, pruning.error
    ranked = objective.ranked(pruning.tried)
    best, best_pace, front = ranked[0], min(each.pace for each in ranked), pareto_front(ranked)
    variants = {variant: number for number, variant in enumerate(dict.fromkeys(each.variant for each in ranked))}
    tokens = best.row.work.get("tokens", 1)
    rows = [
        {
            "rank": rank,
            "settings": each.settings,
            **specs_of(each, designs, runner.experiment.options),
            "makespan_s": each.row.makespan_s,
            "time_s": each.row.time_s * (tokens / each.row.work.get("tokens", 1)),
            "least_s": each.least_s or None,
            "slowdown": each.pace / best_pace if best_pace else 1.0,
            "cost": each.variant.cost,
            "metrics": each.row.metrics,
            "memory_bytes": each.candidate and each.candidate.memory_bytes,
            "breakdown_s": each.row.terms,
            "unused_links": each.row.links and each.row.links["unused_text"],
            "within": (keeps_up := not objective.lateness(each, best_pace)),
            "tie": rank > 1 and keeps_up and objective.are_level(best, each, error),
            "pareto": each in front,
            "variant": variants[each.variant],
        }
        for rank, each in enumerate(ranked, start=1)
    ]
    document: dict[str, Any] = {
        "format": "eidola-search/1",
        "version": VERSION,
        "subject": designs.space.subject(designs.space.setups),
        "inputs": given | {"about": [f"Rank 1: {' '.join(best.row.about)}"]},
        "parameters": [axis.to_dict() for axis in designs.space.axes],
        "layouts": designs.has_layouts,
        "minimize": objective.name,
        "within": within.amount if within and within.is_relative else None,
        "limit_s": within and within.limit(best_pace * tokens),
        "limits": {limit.column: limit.amount for limit in objective.limits},
        "error": error,
        "cost_unit": designs.prices.unit,
        "size": designs.count + len(designs.invalid),
        "left_out": pruning.left_out,
        "gap": pruning.gap,
        "interrupted": pruning.left_out["interrupted"] > 0,
        "designs": rows,
        "best": rows[0] if rows[0]["within"] else None,
        "bill": [line.to_dict() for line in best.variant.bill],
        "notes": [*_notes(ranked), *_twin_notes(designs)],
    }
    for row, label in zip(rows, labels(document, rows, all_searched=True)):
        row["label"] = label or "as given"
    document["warnings"] = [
        *_warnings(designs, pruning),
        *runner.warnings((f"rank {rank}", each.row) for rank, each in enumerate(ranked, start=1)),
        *designs.prices.warnings([line for variant in variants for line in variant.bill]),
    ]
    return document | {"explanation": wording.explanation(document)}


def _notes(ranked: Sequence[Design]) -> Iterator[str]:
    amounts = [each.row.work for each in ranked]
    if note := different_work("The designs", amounts):
        by_token = are_token_counts(amounts)
        yield f"{note} {'They are ranked by the time for each token.' if by_token else 'Mind that in this ranking.'}"
    # A parameter of the machine may look free only because the best design never uses its links.
    best, whys = ranked[0], {}
    for other in ranked[1:]:
        changed = [name for name, value in other.settings.items() if best.settings.get(name) != value]
        if len(changed) == 1 and changed[0].startswith("topology") and (why := why_alike([(best.row, other.row)])):
            whys[changed[0]] = why
    for name, why in whys.items():
        yield f"In the best design no byte crossed the links that {name} sets: {why}. Other work may need them."


def _twin_notes(designs: Designs) -> Iterator[str]:
    pairs = designs.twins.items()
    names = {
        name: None for twin, first in pairs for name in twin.settings if twin.settings[name] != first.settings[name]
    }
    for name in names:
        yield f"No route between two GPUs takes the links that {name} sets, so only its cheapest value was simulated."


def _warnings(designs: Designs, pruning: Pruning) -> Iterator[str]:
    if designs.invalid:
        yield f"{counted(len(designs.invalid), 'combination')} cannot run. The first: {designs.invalid[0]}"
    if pruning.gap > MOST_GAP:
        yield (
            f"The search left a machine's layouts after {MOST_RUNS} runs, as its bounds miss something that slows "
            f"them, such as noise, a fault or other work. One of them may be up to {pruning.gap:.0%} faster."
        )
    if pruning.failures:
        yield f"{counted(len(pruning.failures), 'design')} failed. The first: {pruning.failures[0]}"
    if any(each.row.time_s < each.least_s * (1 - 1e-6 - each.row.tolerance) for each in pruning.tried):
        yield "A design ran faster than its lower bound, so a better one may have been left out."
