"""A study's outcome as people read it: on a terminal, in a notebook or on a page."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from eidola_lite.display.summary import Summary
from eidola_lite.files.disk import PathLike, write_text
from eidola_lite.files.outputs import check_output

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Picture(NamedTuple):
    """One of a study's pictures, before it is drawn."""

    caption: str
    draw: Callable[[Axes | None], Axes]


class Study(ABC):
    """What the outcomes of a comparison, a distribution, a sweep, a limit and a search share."""

    @abstractmethod
    def _summary(self) -> Summary: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes: ...

    def save_report(self, path: PathLike) -> None:
        """Write one HTML file with the answer, the pictures, the tables and what was run. It needs no network.

        Args:
            path: The file.

        Example:
            >>> el.compare("handoff", "pair", ["spin", "monitor"]).save_report("policies.html")
        """
        from eidola_lite.plots.report.study import study_report  # matplotlib is slow to import

        check_output(self, path)
        pictures = {caption: partial(draw, None) for caption, draw in self._pictures()}
        write_text(path, study_report(self._page(), pictures))

    def _page(self) -> Summary:
        """The summary for a page, which has room for more than a screen has."""
        return self._summary()

    def _pictures(self) -> list[Picture]:
        """The pictures of the page, with that of the answer first."""
        return [Picture(self._summary().heading, self.plot)]

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def summary_of(study: Study) -> Summary:
    return study._summary()
