"""The timeline that zooms and pans, for a report or a notebook. The scripts beside it draw it."""

from __future__ import annotations

import base64
import gzip
import json
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from eidola_lite.display.colours import in_legend_order, legend_of, op_colour, op_name, text_colour
from eidola_lite.display.names import gpu_names
from eidola_lite.display.tables import Markup
from eidola_lite.errors import counted
from eidola_lite.plots.report import page
from eidola_lite.plots.timeline.rows import GpuRow, rows_to_show
from eidola_lite.plots.timeline.view import Lane, TimelineView
from eidola_lite.results.columns import Columns, numbered, pick, rows_of, stacked
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.link_events import changes_by_time

MOST_BARS = 300_000
MOST_ROWS = 2048
"""With more bars or more rows than these, a page shows a sample of the rows."""
_SENDING = -2
_HELP = (
    "Drag to pan. To zoom, pinch, or turn the wheel with Ctrl or ⌘. Point at a bar or tap it to see what it is. Keys: "
    "+ and − zoom, 0 shows all, ← and → pan, ↑ ↓ n and p go from bar to bar, Enter zooms to one, and / searches."
)
_TOOLS = """
<div class="tools">
<input type="search" placeholder="Find a name, all_reduce, GPU 3, stage 2" aria-label="Find bars, a GPU or a stage">
<button class="next">Next</button>
<button data-key="+" aria-label="Zoom in">+</button><button data-key="-" aria-label="Zoom out">−</button>
<button data-key="0">Show all</button><span class="range"></span><b class="found" role="status"></b>
</div>"""
_UNDER_THE_LANES = """
<div class="foot"><div class="more"><button class="above" data-key="PageUp" tabindex="-1" hidden></button>
<button class="below" data-key="PageDown" tabindex="-1" hidden></button></div>
<p class="chosen" role="status"></p></div>"""
_TEXTS = ("name", "within", "flag", "kind")
_MOST_RANGES = 12
_NOTEBOOK_THEMES = """<style>
:is([data-jp-theme-light="true"], .vscode-light) .eidola-timeline { color-scheme: light; }
:is([data-jp-theme-light="false"], .vscode-dark) .eidola-timeline { color-scheme: dark; }
</style>"""
"""A frame takes its preferred colour scheme from its element, so it follows the notebook's theme as that changes."""


class PageTimeline:
    """A run's timeline as HTML, which needs timeline.css and `page.TIMELINE_SCRIPTS`."""

    def __init__(self, run: FinishedRun, gpus: Sequence[int] | None = None, fold: bool = True) -> None:
        window = 0, max(run.record.makespan, 1)
        self._changes, self._is_replayed = changes_by_time(run), run.record.replay is not None
        self._all_rows = rows_to_show(run, window[1], gpus, fold)
        self.view = TimelineView(run, _rows_that_fit(run, self._all_rows), window, "workgroup")

    def html(self) -> str:
        view, bars = self.view, _bars(self.view)
        drawn = _ops_drawn(bars)
        swatches = {name: f"background:{colour}" for name, colour in legend_of(drawn).items()}
        swatches["critical path"] = "background:var(--ink);height:2px"
        if self._changes:
            swatches["links change"] = "background:var(--ink);width:2px"
        legend = "".join(f'<span><i style="{look}"></i>{escape(name)}</span>' for name, look in swatches.items())
        data = _data(view, bars, in_legend_order(drawn | set(bars["op"]))) | {"changes": list(self._changes.items())}
        # With no "<" in it, the data cannot end its script element, whatever the names are.
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        parts = [
            f'<div class="timeline" hidden>{_TOOLS}<div class="legend">{legend}</div>',
            '<div class="axis" aria-hidden="true"></div><div class="stage">',
            '<div class="lanes" tabindex="0" role="application" aria-label="Timeline" aria-describedby="keys">',
            *map(_lane, view.lanes),
            '</div><div class="marker"></div><canvas></canvas><div class="tip" role="tooltip" hidden></div></div>',
            _UNDER_THE_LANES,
            f'<p class="help" id="keys">{escape(self._about_rows())}{_HELP}</p>',
            f'<script type="application/json">{text}</script></div>',
        ]
        return "".join(parts)

    def links(self, table: Columns) -> list[str]:
        """The cells for a table's column `name`. Those that have a bar here are buttons, which lead to it.

        With the columns `at_gpu`, `at_time` and `at_workgroup`, a row is about one bar, and else about all of its name.
        """
        names = set(self.view.bars["name"]) | set(self.view.bars["within"])
        gpus = {gpu for row in self.view.rows for gpu in row.gpus}
        places = pick(table, "at_gpu", "at_time", "at_workgroup").values() if "at_gpu" in table else ()
        cells = []
        for name, *place in zip(table["name"], *places):
            at = f' data-at="{" ".join(map(str, place))}"' if place else ""
            has_bar = name and name in names and (not place or place[0] in gpus)
            cells.append(Markup(f"<button{at}>{escape(name)}</button>") if has_bar else name or "")
        return cells

    def _about_rows(self) -> str:
        shown, text = self.view.rows, ""
        if len(shown) < len(self._all_rows):
            text = (
                f"To keep the page small, it shows {len(shown):,} of {len(self._all_rows):,} rows: any culprits, "
                "those with most of the critical path, and an even sample. "
            )
        if any(len(row.gpus) > len(row.played) for row in shown):
            alike = "fared much the same" if self._is_replayed else "look alike"
            text += f"GPUs that {alike} share a row, which shows the times of one of them. "
            text += "For another's own, use result.plot.interactive(gpus=...). " if self._is_replayed else ""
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
    culprits = {each.gpu for each in run.culprits[:most]}
    times += run.record.makespan * np.array([not culprits.isdisjoint(row.gpus) for row in rows])
    critical = [row for row in np.argsort(-times, kind="stable")[: (most + 1) // 2].tolist() if times[row]]
    sample = np.linspace(0, len(rows) - 1, most - len(critical)).round().astype(int).tolist()
    return [rows[number] for number in sorted({*critical, *sample})]


def _height(lane: Lane) -> int:
    return min(max(17 * lane.workgroups + 5, 34), 165)


def _in_full(lane: Lane) -> str:
    gpus = lane.row.gpus
    names = f"{lane.row.noun}{'s' if len(gpus) > 1 else ''} {gpu_names(gpus, _MOST_RANGES)}"
    return ", ".join(filter(None, [names, lane.about]))


def _lane(lane: Lane) -> str:
    about = [lane.about, counted(lane.workgroups, "workgroup") if lane.workgroups else None]
    small = escape(", ".join(filter(None, about)))
    label = f'<div class="label" title="{escape(_in_full(lane))}">{escape(lane.row.label)}<small>{small}</small></div>'
    return f'<div class="lane">{label}<div class="bars" style="height:{_height(lane)}px"></div></div>'


def _bars(view: TimelineView) -> Columns:
    """The phases, and the stretches of sending as bars of a track of their own."""
    sending, count = view.sending, len(view.sending["lane"])
    strips = pick(sending, "lane", "start", "end", "bytes")
    strips["name"] = np.array([counted(writes, "write") for writes in sending["writes"].tolist()], object)
    strips["op"] = np.full(count, "write", object)
    blanks = {"workgroup": _SENDING, "waited_for": -1, "within": None, "flag": None, "kind": None}
    blanks |= dict.fromkeys(["flops", "held_up", "peer_late", "launch"], 0)
    strips |= {key: np.full(count, blank) for key, blank in blanks.items()}
    bars = stacked([pick(view.bars, *strips), strips])
    return rows_of(bars, np.lexsort((bars["start"], bars["workgroup"], bars["lane"])))


def _ops_drawn(bars: Columns) -> set[str]:
    """The kinds of bar, and of the parts that waits and collectives are split into."""
    rest = bars["end"] - bars["start"] - bars["launch"] - bars["peer_late"]
    parts = {"launch": bars["launch"], "wait": bars["peer_late"], "receive": rest * (bars["op"] == "wait")}
    return set(bars["op"]) - {"wait"} | {op for op, lengths in parts.items() if lengths.any()}


def _data(view: TimelineView, bars: Columns, ops: list[str]) -> dict[str, Any]:
    """Each text stands once. A start is the gap since the bar before, which is mostly 0 and so packs well."""
    texts, numbers = numbered(np.concatenate([bars[key] for key in _TEXTS]))
    columns = dict(zip(_TEXTS, np.split(numbers, len(_TEXTS))))
    columns |= pick(bars, "lane", "bytes", "flops", "waited_for", "held_up", "peer_late", "launch")
    columns |= {"track": bars["workgroup"], "op": np.array([ops.index(op) for op in bars["op"].tolist()])}
    columns |= {"gap": bars["start"] - np.append(0, bars["end"][:-1]), "length": bars["end"] - bars["start"]}
    tables = {"bars": columns, "path": view.path}
    lists = {name: {key: values.tolist() for key, values in table.items()} for name, table in tables.items()}
    lanes = [
        {"label": _in_full(lane), "row": lane.row.label, "title": lane.row.title, "stream": lane.stream or ""}
        | {"gpus": lane.row.gpus, "workgroups": lane.workgroups}
        for lane in view.lanes
    ]
    packed = gzip.compress(
        json.dumps(lists | {"lanes": lanes}, separators=(",", ":")).encode(), compresslevel=4, mtime=0
    )
    return {
        "makespan": view.window[1],
        "ops": [{"key": op, "name": op_name(op), "colour": op_colour(op), "ink": text_colour(op)} for op in ops],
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
        inner = page.document("Timeline", self._timeline.html(), ["timeline.css", "frame.css"], page.TIMELINE_SCRIPTS)
        height = min(sum(_height(lane) + 6 for lane in self._timeline.view.lanes), 400) + 260
        look = f"width:100%;height:{height}px;border:0"
        return (
            f'{_NOTEBOOK_THEMES}<iframe class="eidola-timeline" title="Timeline" sandbox="allow-scripts" '
            f'style="{look}" srcdoc="{escape(inner)}"></iframe>'
        )
