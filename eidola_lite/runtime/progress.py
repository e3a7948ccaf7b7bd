"""A progress bar that appears only once work has taken two seconds, and only where somebody watches."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

QUIET_S = 2.0
SIMULATING = "Simulating"
_REDRAW_S = 0.2
_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


class Progress:
    """Decides when a bar is drawn. rich draws it: on standard error, or as a widget in a notebook."""

    def __init__(self, label: str, visible: bool) -> None:
        self.label, self._visible = label, visible
        self._next_draw = time.monotonic() + QUIET_S

    @property
    def due(self) -> bool:
        """Whether `show` would draw now, so that callers can skip counting."""
        return self._visible and time.monotonic() >= self._next_draw

    def show(self, done: float, total: float) -> None:
        """Draw the bar with `done` of `total` units of work, if it is due."""
        if self.due:
            self._next_draw = time.monotonic() + _REDRAW_S
            self._bar.start()  # only once `clear` can find it, or a Ctrl-C could leave the cursor hidden
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, refresh=True)

    @cached_property
    def _bar(self) -> rich.progress.Progress:
        import rich.console
        import rich.progress

        # Without a thread of its own to refresh it, the bar is safe in a process that forks workers.
        console = rich.console.Console(stderr=True)
        bar = rich.progress.Progress(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        bar.add_task(self.label)
        return bar

    def clear(self) -> None:
        """Take the bar off the screen, if it was ever drawn."""
        if "_bar" in vars(self):
            self._bar.stop()


def _is_watched() -> bool:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return find_spec("ipywidgets") is not None
    return sys.stderr is not None and sys.stderr.isatty()


def bar_of_the_run() -> Progress:
    """The bar of the simulation that is under way, for a long step inside it to show its own progress on."""
    bar = _current.get()
    return bar if bar and bar.label == SIMULATING else Progress(SIMULATING, visible=False)


@contextmanager
def progress(label: str, visible: bool = True) -> Iterator[Progress]:
    """A bar for the work inside. Bars within it stay hidden: a sweep shows points, not runs."""
    bar = Progress(label, visible and _current.get() is None and _is_watched())
    token = _current.set(bar if visible else _current.get())
    try:
        yield bar
    finally:
        _current.reset(token)
        bar.clear()
