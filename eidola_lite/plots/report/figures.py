"""Pictures inside a page."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable
from html import escape
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes

from eidola_lite.display import style
from eidola_lite.display.colours import INK, PALE
from eidola_lite.display.markup import paragraph
from eidola_lite.errors import InputError

WIDTH_INCHES = 3.7
"""As wide as a phone, so that its labels need not shrink there. A larger screen puts several side by side."""
_PAGE_COLOURS = {
    **{f"{part}: {colour}": f"{part}: var(--ink)" for part in ("fill", "stroke") for colour in (INK, "#000000")},
    **{f"{part}: #ffffff": f"{part}: var(--paper)" for part in ("fill", "stroke")},
    f"stroke: {PALE}": "stroke: var(--rule)",
}


def figure(name: str, draw: Callable[[], Axes], caption: str) -> str:
    """What `draw` draws, as SVG. Text stays text, so the browser draws it, with glyphs that matplotlib may lack."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 10}
    file = io.StringIO()
    # The page has its own colours and fonts, whatever the user's style is.
    with matplotlib.style.context(["default", settings]), style.off_screen(WIDTH_INCHES), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        try:
            drawn: Any = draw().figure
        except InputError as error:  # such as a roofline without the accelerator's memory bandwidth
            return paragraph(f"The {name.replace('_', ' ')} is left out: {error}.", "note")
        drawn.savefig(file, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    svg = f'<svg role="img" aria-label="{escape(caption)}"' + _themed(file.getvalue().partition("<svg")[2])
    return f'<figure id="{name}">{svg}<figcaption>{escape(caption)}</figcaption></figure>'


def _themed(svg: str) -> str:
    """Swap ink and paper for the page's, which follow the reader's theme. Only tags are changed, and no text."""
    return re.sub(f"({'|'.join(_PAGE_COLOURS)})(?=[^<>]*>)", lambda style: _PAGE_COLOURS[style[0]], svg)
