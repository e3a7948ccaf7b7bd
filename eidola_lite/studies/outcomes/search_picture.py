"""A search's designs: cost against time, and the best side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from eidola_lite.display import style
from eidola_lite.display.colours import GREY
from eidola_lite.display.names import heading
from eidola_lite.plots.bars import Bar, axes_for_bars, side_by_side
from eidola_lite.studies.measures.metrics import own_ranking, show_metric
from eidola_lite.studies.outcomes.tables import Document, Record, best_of_each_variant, labels, ranking_metric
from eidola_lite.studies.summary import Picture

MOST_BARS = 10
_MOST_LABELS = 6
"""More designs than this are named in the legend, and not beside their points."""
_MOST_NAMED = 14


def pictures(document: Document) -> dict[str, Picture]:
    """The pictures that suit a search, by their kind. The first shows what it ranks by."""
    metric, has_costs = ranking_metric(document), len({design["cost"] for design in document["designs"]}) > 1
    found = {}
    if metric:
        found["metric"] = Picture(f"The best designs by {heading(metric)}.", partial(_best, document, metric))
    if has_costs:
        caption = "Cost against time. No design on the front is beaten in both."
        found["cost"] = Picture(caption, partial(_pareto, document))
    if found and own_ranking(*(design["metrics"] for design in document["designs"])):
        return found  # its designs serve different loads, so their times don't compare
    caption = "The time of the best designs, split by its causes on the critical path."
    return found | {"terms": Picture(caption, partial(_best, document, None))}


def _time_label(designs: Sequence[Record]) -> str:
    """Designs that differ in their tokens are scaled to those of the best."""
    tokens = [design["metrics"].get("tokens") for design in designs]
    return f"time for {tokens[0]:,.0f} tokens" if tokens[0] and len(set(tokens)) > 1 else "makespan"


def _best(document: Document, metric: str | None, ax: Axes | None) -> Axes:
    """Draw as many designs as there is room to name."""
    designs = document["designs"][:MOST_BARS]
    ax = axes_for_bars(ax, len(designs))
    height = style.size_in_points(ax)[1] - (3 * style.points() if style.is_narrow(ax) else 0)
    designs = designs[: max(int(height / ((4 if style.is_narrow(ax) else 2.7) * style.points(style.SMALL))), 1)]
    bars = []
    for design, name in zip(designs, labels(document, designs)):
        scale = design["time_s"] / (sum(design["breakdown_s"].values()) or 1)
        parts = {term: time * scale for term, time in design["breakdown_s"].items()}
        note = style.time_text(design["time_s"])
        if metric:
            parts = {metric: design["metrics"].get(metric, 0)}
            note = show_metric(metric, parts[metric])
        bars.append(Bar(name or "as given", parts, note + "\ntoo slow" * (not design["within"]), design["within"]))
    count = len(document["designs"])
    title = (f"The best {len(designs)} of {count:,}: " if len(designs) < count else "") + document["subject"]
    return side_by_side(ax, bars, metric or "time_s", heading(metric) if metric else _time_label(designs), title)


def _pareto(document: Document, ax: Axes | None) -> Axes:
    designs, best = document["designs"], document["best"]
    front = sorted((each for each in designs if each["pareto"]), key=lambda each: each["cost"])
    ax = style.axes(ax, 8.5, max(4, 2.5 + 0.2 * min(len(front), _MOST_NAMED)), has_rows=len(front) > 3)
    if beaten := [each for each in designs if not each["pareto"]]:
        ax.plot(*_places(beaten), "o", color=GREY, alpha=0.5, markersize=4, markeredgewidth=0, label="other designs")
    ax.step(*_places(front), "o-", where="post", color=style.ink(), linewidth=0.9, markersize=4, label="Pareto front")
    if best:
        ax.plot(*_places([best]), "o", color=style.ink(), fillstyle="none", markersize=13, label="best")
    if document["limit_s"] is not None:
        label = f"fast enough: {style.time_text(document['limit_s'])}"
        ax.axhline(document["limit_s"], color=style.ink(), linestyle="--", linewidth=0.9, label=label)
    style.prefixed_axis(ax.xaxis, style.literal(f"cost in {document['cost_unit']}"))
    ax.locator_params(axis="x", nbins=4 if style.is_narrow(ax) else 7)
    style.time_axis(ax.yaxis, ax.dataLim.y1, _time_label(designs))
    ax.margins(0.1, 0.15)
    style.grid(ax)
    style.legend(ax)
    style.title(ax, document["subject"])
    bests = best_of_each_variant(document)
    others = bests if len(bests) <= _MOST_LABELS else []
    named = list({each["rank"]: each for each in (designs[0], *front, *others)}.values())
    names = labels(document, named, layouts=len({design["variant"] for design in named}) < len(named))
    if len(named) > _MOST_LABELS or not _name_beside_points(ax, named, names):
        _name_in_legend(ax, named[:_MOST_NAMED], names)
    return ax


def _name_beside_points(ax: Axes, designs: Sequence[Record], names: Sequence[str]) -> bool:
    """Put each name in a free corner beside its point. If one finds none, this draws nothing and gives False."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    points = list(zip(*_places(designs)))
    taken = [Bbox([dot, dot]).padded(4 * ax.figure.dpi / 72) for dot in ax.transData.transform(points)]
    taken += [line.get_window_extent().padded(1) for line in ax.lines if line.get_linestyle() == "--"]
    texts = []
    for point, name in zip(points, names):
        text = ax.annotate(style.wrapped(name, 20), point, (0, 0), "data", "offset points", size=style.SMALL)
        texts.append(text)
        for up, right in itertools.product((1, -1), repeat=2):
            text.set(position=(5 * right, 5 * up), ha="left" if right > 0 else "right", in_layout=False)
            text.set(va="bottom" if up > 0 else "top")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and all(ax.bbox.contains(*corner) for corner in box.corners()):
                taken.append(box.padded(2))
                break
        else:
            for text in texts:
                text.remove()
            return False
    return True


def _name_in_legend(ax: Axes, designs: Sequence[Record], names: Sequence[str]) -> None:
    """Give each design a marker of its own. The legend lists them from left to right."""
    for number, (design, name) in enumerate(sorted(zip(designs, names), key=lambda each: each[0]["cost"])):
        colour = style.series_colour(number + number // len(style.MARKERS))
        look = {"marker": style.series_marker(number), "color": colour}
        ax.plot(*_places([design]), linestyle="none", markersize=6, label=style.wrapped(name, 36), **look)
    style.legend(ax)


def _places(designs: Sequence[Record]) -> tuple[list[float], list[float]]:
    return [design["cost"] for design in designs], [design["time_s"] for design in designs]
