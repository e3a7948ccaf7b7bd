"""The timeline that zooms and pans, for a report or a notebook. timeline.js draws it."""

from __future__ import annotations

import base64
import gzip
import json
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from eidola_lite.display.colours import INK, in_legend_order, legend_of, op_colour, op_name
from eidola_lite.errors import counted
from eidola_lite.plots.report import page
from eidola_lite.plots.timeline.rows import GpuRow, rows_to_show
from eidola_lite.plots.timeline.view import Lane, TimelineView
from eidola_lite.results.columns import (
    Columns,
    numbered,
    pick,
    rows_of,
    stacked,
)
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.link_events import changes_by_time

MOST_BARS = 300_000
MOST_ROWS = 2048
"""With more bars or more rows than these, a page shows a sample of the rows."""
_SENDING = -2
_HELP = (
    "Drag to pan, and turn the wheel or pinch to zoom. Point at a bar or tap it to see what it is. By keyboard: "
    "+ and − zoom, 0 shows all, ← and → pan, ↑ ↓ n and p go from bar to bar, Enter zooms to one, and / searches."
)
_CONTROLS = """
<div class="tools">
<input type="search" placeholder="Find a kernel, collective or flag" aria-label="Find a kernel, collective or flag">
<button class="next">Next</button>
<button data-key="+" aria-label="Zoom in">+</button><button data-key="-" aria-label="Zoom out">−</button>
<button data-key="0">Show all</button><span class="range"></span><b class="found" role="status"></b>
</div>
<div class="axis" aria-hidden="true"></div>"""


class PageTimeline:
    """A run's timeline as HTML, which needs timeline.css and timeline.js."""

    def __init__(self, run: FinishedRun, gpus: Sequence[int] | None = None, fold: bool = True) -> None:
        window = 0, max(run.record.makespan, 1)
        self._changes = changes_by_time(run)
        self._all_rows = rows_to_show(run, window[1], gpus, fold)
        self.view = TimelineView(run, _rows_that_fit(run, self._all_rows), window, "workgroup")

    def html(self) -> str:
        view, bars = self.view, _bars(self.view)
        ops = in_legend_order({*bars["op"].tolist(), *(["wait"] if bars["held_up"].any() else [])})
        entries = legend_of(set(ops)).items()
        legend = [f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in entries]
        legend.append(f'<span><i style="background:{INK};height:2px"></i>critical path</span>')
        if self._changes:
            legend.append(f'<span><i style="background:{INK};width:2px"></i>links change</span>')
        # With no "<" in it, the data cannot end its script element, whatever the names are.
        data = json.dumps(
            _data(view, bars, ops) | {"changes": list(self._changes.items())}, separators=(",", ":")
        ).replace("<", "\\u003c")
        parts = [
            f'<div class="timeline" hidden>{_CONTROLS}<div class="stage">',
            '<div class="lanes" tabindex="0" role="application" aria-label="Timeline" aria-describedby="keys">',
            *map(_lane, view.lanes),
            '</div><canvas></canvas><div class="tip" role="tooltip" hidden></div></div>',
            f'<div class="legend">{"".join(legend)}</div><p class="chosen" role="status"></p>',
            f'<p class="help" id="keys">{escape(self._about_rows())}{_HELP}</p>',
            f'<script type="application/json">{data}</script></div>',
        ]
        return "".join(parts)

    def _about_rows(self) -> str:
        shown, text = self.view.rows, ""
        if len(shown) < len(self._all_rows):
            text = (
                f"To keep the page small, it shows {len(shown):,} of {len(self._all_rows):,} rows: those with most "
                "of the critical path, and an even sample. "
            )
        if any(len(row.gpus) > len(row.played) for row in shown):
            text += "GPUs that look alike share a row, which shows the times of one of them. "
        return text


def _rows_that_fit(run: FinishedRun, rows: list[GpuRow]) -> list[GpuRow]:
    record = run.record
    phases_of = Counter(record.table("phases")["gpu"].tolist())
    sizes = np.array([sum(phases_of[gpu] for gpu in row.played) for row in rows])
    most = int(np.clip(MOST_BARS * len(rows) // max(sizes.sum(), 1), 1, MOST_ROWS))
    if len(rows) <= most:
        return rows
    path = record.table("path")
    on_path = np.bincount(path["gpu"].clip(min=0), path["end"] - path["start"], run.network.gpus[-1] + 1)
    times = np.array([on_path[list(row.gpus)].sum() for row in rows])
    critical = [row for row in np.argsort(-times, kind="stable")[: (most + 1) // 2].tolist() if times[row]]
    sample = np.linspace(0, len(rows) - 1, most - len(critical)).round().astype(int).tolist()
    return [rows[number] for number in sorted({*critical, *sample})]


def _height(lane: Lane) -> int:
    return min(max(17 * lane.workgroups + 5, 34), 165)


def _lane(lane: Lane) -> str:
    about = [lane.stream, counted(lane.workgroups, "workgroup") if lane.workgroups else None]
    small = escape(", ".join(filter(None, about)))
    label = f'<div class="label" title="{escape(lane.label)}">{escape(lane.row.label)}<small>{small}</small></div>'
    return f'<div class="lane">{label}<div class="bars" style="height:{_height(lane)}px"></div></div>'


def _bars(view: TimelineView) -> Columns:
    """The phases, and the stretches of sending as bars of a track of their own."""
    sending, count = view.sending, len(view.sending["lane"])
    strips = pick(sending, "lane", "start", "end", "bytes")
    strips["name"] = np.array([counted(writes, "write") for writes in sending["writes"].tolist()], object)
    strips["op"] = np.full(count, "write", object)
    blanks = {"workgroup": _SENDING, "within": None, "flag": None, "flops": 0, "waited_for": -1, "held_up": 0}
    strips |= {key: np.full(count, blank) for key, blank in blanks.items()}
    bars = stacked([pick(view.bars, *strips), strips])
    return rows_of(bars, np.lexsort((bars["start"], bars["workgroup"], bars["lane"])))


def _data(view: TimelineView, bars: Columns, ops: list[str]) -> dict[str, Any]:
    """Each text stands once. A start is the gap since the bar before, which is mostly 0 and so packs well."""
    texts, numbers = numbered(np.concatenate([bars[key] for key in ("name", "within", "flag")]))
    columns = dict(zip(("name", "within", "flag"), np.split(numbers, 3)))
    columns |= pick(bars, "lane", "bytes", "flops", "waited_for", "held_up")
    columns |= {"track": bars["workgroup"], "op": np.array([ops.index(op) for op in bars["op"].tolist()])}
    columns |= {"gap": bars["start"] - np.append(0, bars["end"][:-1]), "length": bars["end"] - bars["start"]}
    tables = {"bars": columns, "path": view.path}
    lists = {name: {key: values.tolist() for key, values in table.items()} for name, table in tables.items()}
    packed = gzip.compress(json.dumps(lists, separators=(",", ":")).encode(), compresslevel=4, mtime=0)
    return {
        "makespan": view.window[1],
        "lanes": [{"label": lane.label, "workgroups": lane.workgroups} for lane in view.lanes],
        "ops": [
            {"key": op, "name": op_name(op), "colour": op_colour(op), "ink": "white" if op == "compute" else INK}
            for op in ops
        ],
        "texts": [text or "" for text in texts],
        "packed": base64.b64encode(packed).decode(),
    }


class NotebookTimeline:
    """The timeline in a frame of its own, where its script and the notebook's cannot reach each other."""

    def __init__(self, run: FinishedRun, gpus: Sequence[int] | None, fold: bool) -> None:
        self._timeline = PageTimeline(run, gpus, fold)

    def __repr__(self) -> str:
        return "<A timeline, which shows in a notebook>"

    def _repr_html_(self) -> str:
        inner = page.document("Timeline", self._timeline.html(), ["timeline.css"], ["timeline.js"])
        height = min(sum(_height(lane) + 6 for lane in self._timeline.view.lanes), 480) + 270
        look = f"width:100%;height:{height}px;border:0;background:white"
        return f'<iframe title="Timeline" sandbox="allow-scripts" style="{look}" srcdoc="{escape(inner)}"></iframe>'
