"""What all pictures share: axes that follow the user's rcParams, units, and text that stays text."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from eidola_lite.display.colours import GREY as GREY
from eidola_lite.display.colours import INK
from eidola_lite.display.colours import PALETTE as PALETTE
from eidola_lite.errors import InputError, quoted
from eidola_lite.units import Floats, Ints, show_size, show_time, time_scale

MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_DASHES = ("-", "--", "-.", ":")
SMALL = "small"
"""The font size of notes. Like every size here, it follows `font.size`."""
NARROW_INCHES = 5.5
"""A picture with less room than this has its legend underneath."""
_LOAD = ListedColormap(colormaps["viridis_r"](range(24, 200)), "load")
_LETTER_WIDTH = 0.56
"""The width of an average letter, as a share of the font size."""

_page_width: ContextVar[float | None] = ContextVar("page_width", default=None)


@contextmanager
def off_screen(width: float = 0) -> Iterator[None]:
    """Figures made inside are unknown to pyplot, so nothing shows them. With `width`, all are so many inches wide."""
    token = _page_width.set(width)
    try:
        yield
    finally:
        _page_width.reset(token)


def is_set(key: str) -> bool:
    """Whether the user has changed one of matplotlib's settings. What they chose wins over the house style."""
    value = _settings()[key]
    if key == "figure.figsize" and list(value) == [6, 4] and "ipykernel" in sys.modules:
        return False  # older notebooks set this by themselves
    return value != matplotlib.rcParamsDefault[key]  # type: ignore[index]


def _settings() -> Any:
    return matplotlib.rcParams


def ink() -> Any:
    """The colour of lines that must stand out from the background."""
    return _settings()["text.color"] if is_set("text.color") else INK


def paper() -> Any:
    colour = _settings()["axes.facecolor"]
    return "white" if colour == "none" else colour


def series_colour(number: int) -> Any:
    own = _settings()["axes.prop_cycle"].by_key().get("color") if is_set("axes.prop_cycle") else None
    colours = own or PALETTE
    return colours[number % len(colours)]


def series_marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def series_line(number: int) -> dict[str, Any]:
    """The colour and the dashes of a line without markers."""
    return {"color": series_colour(number), "linestyle": _DASHES[number % len(_DASHES)]}


def load_colours() -> Colormap:
    """The colour map for loads, which goes from light to dark in even steps, and shows on dark paper too."""
    return (colormaps[_settings()["image.cmap"]] if is_set("image.cmap") else _LOAD).with_extremes(bad="none")


def points(size: str | float = "medium") -> float:
    """A font size such as "small", in points."""
    return FontProperties(size=size).get_size_in_points()


def letters_in(room_points: float, size: str | float = "medium") -> int:
    return int(room_points / (_LETTER_WIDTH * points(size)))


def axes(ax: Axes | None, width: float = 7.5, height: float = 4.0, *, has_rows: bool = False) -> Axes:
    """The user's axes, or those of a new figure, whose size in inches is the one given unless rcParams has one.

    A picture that `has_rows` keeps its height on a narrow page.
    """
    if ax is None:
        ax = _new_figure(width, height, has_rows).add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {quoted(ax)}")
    else:
        _make_room(ax)
    if not any(is_set(f"axes.spines.{side}") for side in ("top", "right", "left", "bottom")):
        ax.spines[["top", "right"]].set_visible(False)
    if not is_set("axes.axisbelow"):
        ax.set_axisbelow(True)
    return ax


def _new_figure(width: float, height: float, has_rows: bool) -> Figure:
    size, page_width = None if is_set("figure.figsize") else (width, height), _page_width.get()
    if page_width:  # a legend goes underneath and the title wraps, so a narrow picture needs some height
        size = page_width, height + 0.8 if has_rows else min(max(height, 3), 3.8)
    if page_width is not None:
        return Figure(figsize=size, layout="constrained")
    from matplotlib import pyplot  # which picks a backend, so only when a figure is needed

    return pyplot.figure(figsize=size, layout="constrained")


def _make_room(ax: Axes) -> None:
    """A figure of one plain subplot, whose margins nobody has set, would cut off the labels and the legend."""
    figure = ax.figure
    if not isinstance(figure, Figure) or figure.axes != [ax] or figure.get_layout_engine() or not ax.get_subplotspec():
        return
    margins = ("left", "right", "bottom", "top")
    if all(getattr(figure.subplotpars, side) == _settings()[f"figure.subplot.{side}"] for side in margins):
        figure.set_layout_engine("tight", pad=0.4)


def room_in_points(ax: Axes) -> float:
    """The width that the axes and their labels have together."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    return share * ax.figure.bbox.width * 72 / ax.figure.dpi


def is_narrow(ax: Axes) -> bool:
    return room_in_points(ax) < NARROW_INCHES * 72 * max(points() / 10, 1)


def _overhang_in_points(ax: Axes, side: Literal["left", "bottom"]) -> float:
    """How far the ticks and the label of an axis reach beyond the axes."""
    box = (ax.yaxis if side == "left" else ax.xaxis).get_tightbbox() if ax.axison else None
    if box is None:
        return 0.0
    return max(ax.bbox.x0 - box.x0 if side == "left" else ax.bbox.y0 - box.y0, 0) * 72 / ax.figure.dpi


def size_in_points(ax: Axes) -> Floats:
    """The axes' width and height. They change a little once the figure is laid out."""
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def literal(text: object, most: int = 60) -> str:
    """Users' text on one line of at most `most` characters, which matplotlib won't read as mathematics.

    >>> print(literal("$x_1$"))
    \\$x_1\\$
    """
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if len(line) > most:
        line = line[: most - 1] + "…"
    # A legend drops a label that starts with an underscore.
    return (" " if line.startswith("_") else "") + line.replace("$", r"\$")


def wrapped(text: object, width: int, most_lines: int = 3) -> str:
    """Users' text, made safe as by `literal`, on lines of `width` letters. A spec breaks after a comma or a colon.

    >>> print(wrapped("all_reduce:bytes=1MB,skew=2us", 22))
    all_reduce:bytes=1MB,
    skew=2us
    """
    width, lines = max(width, 8), [""]
    for word in re.findall(r".+?(?:[ :]+|,(?!\d{3}\b) *|$)", " ".join(str(text).split())):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    lines[most_lines - 1 :] = ["".join(lines[most_lines - 1 :])]
    return "\n".join(literal(line.rstrip(), width) for line in lines if line)


def title(ax: Axes, text: str) -> None:
    """A title from plain text, which may hold users' names. It wraps, so set the labels at the left first."""
    size = _settings()["axes.titlesize"] if is_set("axes.titlesize") else "medium"
    room = room_in_points(ax) - _overhang_in_points(ax, "left") - 6
    place = None if is_set("axes.titlelocation") else "left"
    ax.set_title(wrapped(text, letters_in(room, size)), loc=place, fontsize=size)  # type: ignore[arg-type]


def legend(ax: Axes, handles: Sequence[Artist] | None = None, **options: Any) -> None:
    """A legend that hides nothing: to the right, or under a narrow picture. `options` are matplotlib's."""
    house: dict[str, Any] = {
        "frameon": False,
        "fontsize": SMALL,
        "title_fontsize": SMALL,
        "handlelength": 1.5,
        "columnspacing": 1.0,
    }
    options = {key: value for key, value in house.items() if not is_set(f"legend.{key}")} | options
    shown = ax.get_legend_handles_labels()[0] if handles is None else handles
    if "loc" in options:
        ax.legend(handles=shown, **options)
    elif is_narrow(ax):
        _legend_underneath(ax, shown, options)
    else:
        ax.legend(handles=shown, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0, **options)


def _legend_underneath(ax: Axes, shown: Sequence[Artist], options: dict[str, Any]) -> None:
    """Put the legend under the axes, in as many columns as fit."""
    drop = ScaledTranslation(0, -(_overhang_in_points(ax, "bottom") + 2) / 72, ax.figure.dpi_scale_trans)
    place = {"loc": "upper right", "bbox_to_anchor": (1, 0), "bbox_transform": ax.transAxes + drop, "borderaxespad": 0}
    options = {"handletextpad": 0.5, "labelspacing": 0.3, "borderpad": 0.2, **place, **options}
    for columns in (4, 3, 2, 1):
        drawn = ax.legend(handles=shown, ncols=columns, **options)
        if drawn.get_window_extent().width * 72 / ax.figure.dpi <= room_in_points(ax) - 2.5 * points():
            return


def colour_bar(ax: Axes, colours: ScalarMappable) -> Axis:
    """A colour bar beside the axes, which takes no room from others. Gives its axis, for a label."""
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.02, 0.0, 0.025, 1.0)))
    bar.outline.set_visible(False)
    return bar.ax.yaxis


def grid(ax: Axes, axis: Literal["both", "x", "y"] = "both") -> None:
    house: Any = {} if is_set("grid.color") else {"color": GREY, "alpha": 0.18}
    ax.grid(True, axis=axis, **house)


def time_axis(axis: Axis, longest_s: float, label: str = "time") -> None:
    """Label a linear axis whose data are seconds in the unit that suits `longest_s`."""
    scale, unit = time_scale(longest_s)
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda time_s, _: f"{round(time_s / scale, 9):,.10g}"))
    axis.set_label_text(f"{label} ({unit.replace('u', 'µ')})")


class RoundLogLocator(Locator):
    """As many ticks at round numbers on a logarithmic axis as their labels leave room for."""

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        powers = range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1)
        choices = []
        for digits, stride in [(range(1, 10), 1), ((1, 2, 5), 1), *(((1,), stride) for stride in (1, 2, 3, 6, 12))]:
            choices.append([n * 10.0**power for power in powers if power % stride == 0 for n in digits])
        for choice in choices:
            ticks = [tick for tick in choice if low <= tick <= high]
            if len(ticks) > 1 and np.diff(np.log(ticks)).min() * self._room(ticks) >= np.log(high / low):
                return ticks
        inside = np.geomspace(low, high, 8)[[1, -2]]
        return [float(f"{tick:.{1 if high > 4 * low else 3}g}") for tick in inside]

    def _room(self, ticks: list[float]) -> float:
        """How many such labels the axis has room for. matplotlib gives each three font sizes along x, and two on y."""
        axis: Any = self.axis
        if axis.axis_name == "y":
            return axis.get_tick_space()
        letters = max(len(axis.get_major_formatter()(tick)) for tick in ticks)
        return axis.get_tick_space() * 3 / (_LETTER_WIDTH * letters + 1)


def round_positions(count: int, most: int) -> Ints:
    """Which of `count` rows to label: about `most` of them, at round steps."""
    ticks = np.array(MaxNLocator(most, steps=[1, 2, 4, 8, 10], integer=True).tick_values(0, count), int)
    return ticks[(ticks >= 0) & (ticks < count)]


def time_text(time_s: float) -> str:
    return show_time(time_s).replace("u", "µ")


def prefixed_axis(axis: Axis, label: str, unit: str = "") -> None:
    """Label an axis, and give it ticks such as '450 GB/s' or '2 k', whether it is linear or logarithmic."""
    axis.set_major_formatter(FuncFormatter(lambda amount, _: show_size(amount, unit).strip()))
    axis.set_label_text(label)


def nothing(ax: Axes, reason: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax
