"""Links to the manual.

A report is mailed, and a notebook's browser may not open the kernel's files, so no address would work everywhere.
A link therefore carries the installed manual's page within it.
"""

from __future__ import annotations

import base64
import re

from eidola_lite.runtime.bundled import bundled_folder

_POINTER = re.compile(r"(?<![\w/.-])docs/((?:\w+/)?\w+)\.md\b")
_LOOK = (
    ":root{color-scheme:light dark} body{font:16px/1.5 system-ui;max-width:56em;margin:1em auto;padding:0 12px} "
    "pre{overflow:auto} td,th{text-align:left;padding:.25em .6em;border-top:1px solid #8886}"
)


def with_links(escaped: str) -> str:
    """Turn each pointer in escaped text, such as docs/polling.md, into a link that saves that page as HTML."""
    return _POINTER.sub(_link, escaped)


def _link(pointer: re.Match[str]) -> str:
    source = bundled_folder("docs") / f"{pointer[1]}.md"
    if not source.is_file():
        return pointer[0]
    head = f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{pointer[0]}</title><style>{_LOOK}</style>'
    content = base64.b64encode((head + _rendered(source.read_text("utf-8"))).encode()).decode()
    return f'<a download="eidola-lite-{source.stem}.html" href="data:text/html;base64,{content}">{pointer[0]}</a>'


def _rendered(markdown: str) -> str:
    """The page travels alone, so its own links become plain text and its pictures are left out."""
    from markdown_it import MarkdownIt

    reader = MarkdownIt().enable("table")
    for rule in ("link_open", "link_close", "image"):
        reader.add_render_rule(rule, lambda *_: "")
    return reader.render(markdown)
