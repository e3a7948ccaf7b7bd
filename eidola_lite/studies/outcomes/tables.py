"""A document's tables: the full ones for programs, and a short one for people."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eidola_lite.display.names import heading
from eidola_lite.display.summary import Summary
from eidola_lite.display.tables import Column, columns_of
from eidola_lite.errors import listed
from eidola_lite.studies.measures.metrics import is_more_better, metric_columns, own_ranking, show_metric
from eidola_lite.studies.space.axes import Axis
from eidola_lite.studies.space.setups import PARTS
from eidola_lite.units import show_size, show_time

Document = Mapping[str, Any]
Record = Mapping[str, Any]
"""One row of one of a document's tables."""

ATTRIBUTES = {
    "sweep": (
        *("points", "extra_points", "runs", "crossovers", "conditions"),
        *("exponents", "verdict", "evidence", "survives", "fixed", "warnings"),
    ),
    "limit": ("points", "value", "bound", "makespan_s", "fixed", "warnings"),
    "search": ("designs", "pareto", "bill", "best", "left_out", "interrupted", "warnings"),
}
"""What each kind of outcome offers."""
DRAWN = {"sweep": ("within",), "limit": ("metric", "target"), "search": ("cost_unit",)}
"""What only its picture reads."""
TABLES = ("points", "extra_points", "runs", "crossovers", "conditions", "designs", "pareto", "bill")
_MOST_DESIGNS = 12
_PLAIN_LAYOUT = (None, 0, 1, "none", "1f1b")
"""With these values, a key of a layout splits nothing and changes nothing."""


def kind_of(document: Document) -> str:
    return next((kind for kind in ATTRIBUTES if f"eidola-{kind}/" in str(document.get("format"))), "sweep")


def axes_of(document: Document) -> list[Axis]:
    return list(map(Axis.from_dict, document["parameters"]))


def rows_of(document: Document, table: str) -> tuple[Sequence[Record], list[str] | None]:
    """Give the rows of one of `TABLES`, and the columns of one that may have no rows."""
    if table in ("designs", "pareto"):
        front = sorted((row for row in document["designs"] if row["pareto"]), key=lambda row: row["cost"])
        return list(map(_flat_design, front if table == "pareto" else document["designs"])), None
    across = [each["name"] for each in document["parameters"][1:]]
    columns = {
        "crossovers": [*across, "from", "to", "at", "low", "high", "ci_low", "ci_high", "analytical"],
        "conditions": ["condition", "verdict", "reason", "leaders", "crossovers"],
        "extra_points": list(dict.fromkeys(name for row in document.get("points", ()) for name in row)),
    }
    return document[table], columns.get(table)


def units_of(document: Document) -> dict[str, Callable[[Any], str]]:
    """The functions that word the cells of those columns whose names tell no unit."""
    shows: dict[str, Callable[[Any], str]] = {axis.name: axis.show for axis in axes_of(document)}
    if kind_of(document) == "search":
        return {"rate": _show_rate} | shows
    return shows | dict.fromkeys(["at", "low", "high", "ci_low", "ci_high", "analytical"], axes_of(document)[0].show)


def _flat_design(row: Record) -> Record:
    figures = {name: row[name] for name in ("makespan_s", "slowdown", "cost", "within", "tie", "pareto")}
    specs = {f"{part}_spec": row[part] for part in ("workload", "topology", "sync")}
    return {"rank": row["rank"]} | row["settings"] | figures | row["metrics"] | specs


def subject(document: Document) -> str:
    """Name the workload and the machine, as far as they stay the same."""
    if "subject" in document:
        return document["subject"]
    return " on ".join(document["fixed"][part] for part in ("workload", "topology") if part in document["fixed"])


def ranking_metric(document: Document) -> str | None:
    """The metric by which a search ranks its designs, if not by time or cost."""
    return None if document["minimize"] in ("makespan", "cost") else document["minimize"]


def summary(document: Document) -> Summary:
    """Sum a document up for a terminal or a notebook."""
    kind, sentences = kind_of(document), document["explanation"].splitlines()
    commands, footnotes = [], []
    if kind == "search":
        rows = _leading_designs(document, _MOST_DESIGNS)
        question, columns = _aim(document), _design_columns(document, rows)
        if len(rows) < len(document["designs"]):
            footnotes.append(f"{_which_designs(document, rows)} `designs`, --json and --report have them all.")
        if command := document["best"] and document["best"]["command"]:
            sentences, commands = [*sentences, "To run the best again:"], [command]
    else:
        axes = axes_of(document)
        question = " and ".join(map(_span, axes))
        columns = (_limit_columns if kind == "limit" else _map_columns if axes[1:] else _point_columns)(document, *axes)
    title = ": ".join(filter(None, [subject(document), question]))
    return Summary(title, columns, sentences, list(document["warnings"]), commands=commands, footnotes=footnotes)


def page(document: Document) -> Summary:
    """Sum a document up for a page, which has every design, the bill and what was run."""
    whole = replace(summary(document), inputs=document.get("inputs"), footnotes=())
    if kind_of(document) != "search":
        return whole
    designs, bill = document["designs"], columns_of(document["bill"])
    rows, more = _leading_designs(document, len(designs)), {}
    if len(rows) < len(designs):
        whole = replace(whole, footnotes=[_which_designs(document, rows)])
        more["All designs"] = _design_columns(document, designs)
    if costs_matter(document):
        more["Bill"] = [Column.of("rate", each.values, _show_rate) if each.title == "rate" else each for each in bill]
    return replace(whole, columns=_design_columns(document, rows), more_tables=more)


def _show_rate(rate: float) -> str:
    return show_size(rate, "B/s")


def _span(axis: Axis) -> str:
    if axis.unit == "label" or len(axis.scales) == 1:
        return f"{axis.name} {listed(map(axis.show, axis.scales), 4)}"
    return f"{axis.name} from {axis.show(axis.scales[0])} to {axis.show(axis.scales[-1])}"


def shown_names(document: Document) -> list[str]:
    """List a sweep's alternatives, or else the terms that ever take time."""
    rows = [*document["points"], *document["extra_points"]]
    return document["alternatives"] or [name for name in document["terms"] if any(row[f"{name}_s"] for row in rows)]


def _makespan_column(points: Sequence[Record]) -> Column:
    def text(row: Record) -> str:
        time_s, error_s = row["makespan_s"], row["makespan_ci_s"]
        return "" if time_s is None else show_time(time_s) + (f" ± {error_s / time_s:.1%}" if error_s else "")

    return Column("makespan", [row["makespan_s"] for row in points], list(map(text, points)))


def _limit_columns(document: Document, axis: Axis) -> list[Column]:
    """A limit's table has every value that was tried."""
    points = document["points"]

    def remark(row: Record) -> str:
        return "the limit" if row[axis.name] == document["value"] else "" if row["status"] == "ok" else row["status"]

    return [
        Column.of(axis.name, (row[axis.name] for row in points), axis.show),
        *metric_columns(points, document["metric"], exposed=False),
        _makespan_column(points),
        Column.named("leader", (row.get("leader") for row in points)),
        Column.named("meets", (row["meets"] for row in points), "meets the target"),
        Column.of("", map(remark, points)),
    ]


def _point_columns(document: Document, axis: Axis) -> list[Column]:
    points, is_contest, contested = document["points"], bool(document["alternatives"]), document.get("competes_on")
    metrics = [{name: row[name] for name in document.get("metrics", ()) if name in row} for row in points]
    title = "best" if contested else "fastest" if is_contest else "leader"
    columns = [
        Column.of(axis.name, (row[axis.name] for row in points), axis.show),
        Column.of(title, (row["leader"] or row["status"] for row in points)),
    ]
    if not contested:
        columns += [*metric_columns(metrics, document.get("metric"), exposed=False), _makespan_column(points)]
    for name in shown_names(document):
        if contested:
            for metric in dict.fromkeys([contested, *{"tokens_per_s_per_user"}.intersection(document["metrics"])]):
                values = (row.get(f"{name}_{metric}") for row in points)
                columns.append(Column.of(f"{heading(metric)}: {name}", values, partial(show_metric, metric)))
        elif is_contest:
            columns.append(Column.of(f"gain of {name}", (row[f"{name}_gain"] for row in points), "{:+z.1%}".format))
        else:
            title = f"{name}'s share" if any(each.title == name for each in columns) else name
            columns.append(Column.of(title, (row[f"{name}_share"] for row in points), "{:.0%}".format))
    return columns


def _map_columns(document: Document, axis: Axis, across: Axis) -> list[Column]:
    """A regime map has a column for each value of its second parameter, whose cells name the leader."""
    metric = "" if document["alternatives"] else document.get("metric") or ""

    def cell(row: Record) -> str:
        leader = row["leader"] or row["status"]
        return f"{show_metric(metric, row[metric])} ({leader})" if metric in row else leader

    columns = [Column.of(f"{axis.name} \\ {across.name}", map(axis.entry, axis.scales), axis.show)]
    for value, group in itertools.groupby(document["points"], lambda row: row[across.name]):
        rows = list(group)
        columns.append(Column(across.show(value), [row.get(metric) for row in rows], list(map(cell, rows))))
    return columns


def _aim(document: Document) -> str:
    name = document["minimize"]
    aim = {"makespan": "the fastest", "cost": "the cheapest"}.get(name)
    aim = aim or f"the {'most' if is_more_better(name) else 'least'} {heading(name)}"
    if limits := document.get("limits"):
        aim += " with " + " and ".join(
            f"{heading(name)} at {'least' if is_more_better(name) else 'most'} {show_metric(name, limit)}"
            for name, limit in limits.items()
        )
    if document["within"] is not None:
        return f"{aim} within {document['within'] * 100:g}% of the fastest"
    return f"{aim} within {show_time(document['limit_s'])}" if document["limit_s"] else aim


def costs_matter(document: Document) -> bool:
    return document["minimize"] == "cost" or len({row["cost"] for row in document["designs"]}) > 1


def best_of_each_variant(document: Document) -> list[Record]:
    """List the best layout of each machine, best first."""
    best: dict[int, Record] = {}
    for row in document["designs"]:
        best.setdefault(row["variant"], row)
    return list(best.values())


def _leading_designs(document: Document, most: int) -> list[Record]:
    """Pick the first so many designs, and the whole Pareto front.

    With several machines, each is shown with its best layout, since one machine's layouts would hide the others.
    """
    bests = best_of_each_variant(document)
    ranks = {row["rank"] for row in (bests if len(bests) > 1 else document["designs"])[:most]}
    return [row for row in document["designs"] if row["rank"] in ranks or row["pareto"]]


def _which_designs(document: Document, rows: Sequence[Record]) -> str:
    which = "the best"
    if 1 < len(best_of_each_variant(document)) < len(document["designs"]):
        which = "the best layout for each choice of the other settings"
    which += ", and the whole Pareto front" if costs_matter(document) else ""
    return f"These are {len(rows):,} of the {len(document['designs']):,} simulated designs: {which}."


def _design_columns(document: Document, rows: Sequence[Record]) -> list[Column]:
    columns = [Column.of("rank", (row["rank"] for row in rows)), *differing_settings(document, rows)]
    columns += metric_columns([row["metrics"] for row in rows], document["minimize"], exposed=False)
    if not own_ranking(*(row["metrics"] for row in rows)):
        columns.append(Column.named("makespan_s", (row["makespan_s"] for row in rows)))
        columns.append(Column.of("vs fastest", (row["slowdown"] for row in rows), _slowdown))
    if costs_matter(document):
        columns.append(Column.named("cost", (row["cost"] for row in rows)))
        columns.append(Column.named("pareto", (row["pareto"] or None for row in rows), "Pareto front"))
    return [*columns, Column.of("", map(_remark, rows))]


def _slowdown(ratio: float) -> str:
    return f"{ratio:,.1f}x" if ratio >= 2 else f"{ratio - 1:+.1%}" if ratio > 1 + 5e-4 else ""


def _remark(row: Record) -> str:
    if not row["within"]:
        return "too slow"
    return "best" if row["rank"] == 1 else "tie" if row["tie"] else ""


def labels(
    document: Document, rows: Sequence[Record], *, layouts: bool = True, all_searched: bool = False
) -> list[str]:
    """Name each of some designs by the settings in which they differ. Without `layouts`, only the others count."""
    if not layouts:
        kept = {*PARTS, *(axis.name for axis in axes_of(document))}
        rows = [{"settings": {name: each for name, each in row["settings"].items() if name in kept}} for row in rows]
    columns = [
        (("" if each.title in PARTS else f"{each.title}="), each.texts)
        for each in differing_settings(document, rows, all_searched)
    ]
    return [", ".join(key + texts[n] for key, texts in columns if texts[n]) for n in range(len(rows))]


def differing_settings(document: Document, rows: Sequence[Record], all_searched: bool = True) -> list[Column]:
    """Make a column of each setting in which some designs differ, under its short name. A lone design shows all.

    With `all_searched`, a parameter of several values has one too, even if these designs all have the same; and so
    has each part of a layout that does something.
    """
    searched = {axis.name for axis in axes_of(document) if all_searched and len(axis.scales) > 1}
    shows = {axis.name: axis.show for axis in axes_of(document)}
    names = list(dict.fromkeys(name for row in rows for name in row["settings"]))
    short = [name.partition(".")[2] or name for name in names]
    columns = []
    for name, title in zip(names, short):
        values = [row["settings"].get(name) for row in rows]
        column = Column.of(title if short.count(title) == 1 else name, values, shows.get(name, str))
        if len(set(column.texts)) < len(set(values)):  # they differ only in digits that were rounded away
            column = Column.of(column.title, values)
        # A layout sets some things the same way whenever it can, so they say nothing that its sizes don't.
        is_implied = name not in shows and title in ("sequence", "sequence_parallel", "tensor_overlap")
        is_in_use = all_searched and name not in shows and any(value not in _PLAIN_LAYOUT for value in values)
        if (len(set(column.texts)) > 1 or len(rows) == 1 or name in searched or is_in_use) and not is_implied:
            columns.append(column)
    return columns
