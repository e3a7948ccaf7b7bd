"""The report of a comparison, a distribution, a sweep, a limit or a search."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from html import escape

from matplotlib.axes import Axes

from eidola_lite.display.markup import code, facts, paragraph
from eidola_lite.display.summary import StudyInputs, Summary
from eidola_lite.plots.report import page, tables
from eidola_lite.plots.report.figures import figure

_SETTINGS = {"topology": "machine", "sync": "waiting by", "vary": "varied", "over": "searched over"}


def study_report(summary: Summary, pictures: Mapping[str, Callable[[], Axes]]) -> str:
    """A page with the answer beside the first picture, then the tables, the other pictures, and what was run.

    Args:
        summary: The study's words and tables.
        pictures: Functions that draw, by their captions.
    """
    first, *others = (figure(f"picture{n or ''}", draw, caption) for n, (caption, draw) in enumerate(pictures.items()))
    words = [*map(paragraph, summary.sentences), *map(code, summary.commands), page.warnings(summary.warnings)]
    sections = {"Answer": [page.columns(["".join(words), first])]}
    if summary.columns:
        footnotes = (paragraph(each, "note") for each in summary.footnotes)
        sections["Table"] = [tables.sortable(summary.heading, summary.columns), *footnotes]
    sections |= {title: [tables.sortable(title, columns)] for title, columns in summary.more_tables.items()}
    if others:
        sections["Pictures"] = [page.columns(others)]
    if summary.explanations:
        sections["Runs"] = [page.folded(name, paragraph(text)) for name, text in summary.explanations.items()]
    if summary.inputs:
        sections["What was run"] = [*_what_was_run(summary.inputs), page.preface(summary.preface)]
    return page.report(summary.heading, sections)


def _what_was_run(inputs: StudyInputs) -> Iterator[str]:
    yield facts({_SETTINGS.get(name, name): text for name, text in inputs["settings"].items()})
    yield from map(paragraph, inputs["about"])
    if inputs["command"]:
        yield paragraph(f"To repeat it with eidola-lite {inputs['version']}, run:")
        yield f'<pre id="command">{escape(inputs["command"])}</pre>'
    else:
        yield paragraph(f"No command takes these arguments. To repeat it with eidola-lite {inputs['version']}, call:")
        yield f'<pre id="call">{escape(inputs["call"])}</pre>'
