"""The frame of a page, and the pieces that all reports are made of. Each escapes the text that it is given."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib import resources

from eidola_lite.display.markup import paragraph

FORMAT = "eidola-report/2"
TIMELINE_SCRIPTS = ("timeline_bars.js", "timeline_picture.js", "timeline.js")


def document(title: str, body: str, styles: Sequence[str], scripts: Sequence[str]) -> str:
    """A whole page, with these files of the package inside it. Its scripts make one module, and no other may run."""
    folder = resources.files("eidola_lite.plots.report")
    css, code = (
        "".join(folder.joinpath(name).read_text("utf-8") for name in names)
        for names in (["theme.css", *styles], scripts)
    )
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta name="format" content="{FORMAT}"><title>{escape(title)}</title>',
        f"<style>{css}</style></head><body>",
        body,
        f'<script type="module">{code}</script>',
        "</body></html>\n",
    ]
    return "\n".join(lines)


def report(title: str, sections: Mapping[str, Iterable[str]], has_timeline: bool = False) -> str:
    """A page of sections, whose parts are HTML, under links to them."""
    anchors = {name: name.lower().replace(" ", "-") for name in sections}
    links = "".join(f'<a href="#{anchor}">{name}</a>' for name, anchor in anchors.items())
    body = [f"<h1>{escape(title)}</h1><nav>{links}</nav><main>"]
    for name, parts in sections.items():
        body += [f'<h2 id="{anchors[name]}">{name}</h2>', *parts]
    styles, scripts = ["page.css"], ["tables.js"]
    if has_timeline:
        styles.append("timeline.css")
        scripts += TIMELINE_SCRIPTS
    return document(title, "\n".join([*body, "</main>"]), styles, scripts)


def warnings(messages: Iterable[str]) -> str:
    return "".join(paragraph(f"Warning: {each}", "warning") for each in messages)


def columns(parts: Iterable[str]) -> str:
    """Lay the parts side by side, or on a phone one under the other."""
    return '<div class="columns">' + "".join(f"<div>{part}</div>" for part in parts if part) + "</div>"


def folded(heading: str, body: str, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>{escape(heading)}</summary>{body}</details>"


def preface(lines: Sequence[str]) -> str:
    """How the profile was made, such as what a trace's import did. Most profiles have nothing to say."""
    return folded("How the profile was made", "".join(map(paragraph, lines))) if lines else ""
