"""Small pieces of HTML for notebooks and reports. Each escapes the text that it is given.

A notebook has no style sheet of ours, so the layout is inline. A `look` is a class of the report's page.css.
"""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

from eidola_lite.display.manual import with_links


def card(title: str, *parts: str) -> str:
    """A heading over `parts`, which are HTML. The classes keep Jupyter from reading `$` as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>{"".join(parts)}</div>'


def paragraph(text: str, look: str = "") -> str:
    return f'<p class="{look}" style="max-width:56em">{with_links(escape(text))}</p>'


def code(text: str) -> str:
    return f'<pre style="white-space:pre-wrap">{escape(text)}</pre>'


def facts(values: Mapping[str, object], look: str = "") -> str:
    """Values under their names, side by side as far as there is room. A value of None is left out."""
    plain = "float:none;width:auto;margin:0;padding:0"  # which undoes Jupyter's own layout of such a list
    faint = f"{plain};opacity:0.75;font-size:0.875em"
    pairs = (
        f'<div><dt style="{faint}">{escape(name)}</dt><dd style="{plain}">{escape(str(value))}</dd></div>'
        for name, value in values.items()
        if value is not None
    )
    return f'<dl class="{look}" style="display:flex;flex-wrap:wrap;gap:0.5em 1.8em">{"".join(pairs)}</dl>'
