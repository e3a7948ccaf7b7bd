"""The object that a sweep, a limit and a search return, and its file."""

from __future__ import annotations

import copy
import json
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from eidola_lite.display.frames import frame
from eidola_lite.display.summary import Summary
from eidola_lite.errors import InputError, located
from eidola_lite.files.disk import PathLike, as_path, read_text, write_text
from eidola_lite.files.documents import check_format, parse_json
from eidola_lite.files.inputs import remembers_inputs
from eidola_lite.files.outputs import check_output
from eidola_lite.studies.outcomes import tables
from eidola_lite.studies.runs.store import RUNS_FILE, SWEEP_FILE
from eidola_lite.studies.summary import Picture, Study
from eidola_lite.units.arguments import choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


class StudyOutcome(Study):
    """What a sweep, a regime map, a limit or a search found. docs/sweeps.md and docs/search.md describe every column.

    Attributes:
        warnings: Sentences on what to doubt.
        reused: How many runs came from the store.
        points: Of a sweep, a row for each scale that was asked for. Of a limit, one for each value that was tried.
        fixed: Of a sweep or a limit, all that was not varied.
        extra_points: The points that a sweep added, at the ends of `within` and to narrow the crossovers.
        runs: A row for each of a sweep's simulations: every point, condition, alternative and seed.
        crossovers: A row for each change of leader.
        conditions: A row for each other condition under which the sweep was repeated.
        exponents: For each term, 1 if it grows in proportion to the parameter, and 0 if it stays.
        verdict: `confirmed`, `falsified` or `too_narrow`. None without a prediction, or if no run could test it.
        evidence: The verdict's `reason` in words, and its facts.
        survives: Whether every condition gives the same verdict. None if there is none, or no verdict to keep.
        value: The limit. It meets the target, and a value within 2% of it does not. None if all do, or none does.
        bound: `least` if values above the limit meet the target too, and `most` if those below it do.
        makespan_s: The makespan at the limit.
        best: A search's best design: its `settings`, `makespan_s`, `cost`, `metrics` and specs. None if none keeps up.
        designs: A row for each design that was simulated, best first.
        pareto: The designs that no other beats in both cost and time, cheapest first.
        bill: The parts of the first design's machine, with their counts and prices.
        left_out: How many designs have no row, by reason, such as `memory` or `bound`.
        interrupted: Whether Ctrl-C ended the search, so that `best` is only the best so far.
    """

    def __init__(self, document: dict[str, Any], reused: int = 0) -> None:
        self._document, self.reused = document, reused

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *tables.ATTRIBUTES[tables.kind_of(self._document)]]

    def __getattr__(self, name: str) -> Any:
        """A table becomes a DataFrame when it is first asked for, since pandas is slow to import."""
        kind = "outcome" if name.startswith("_") else tables.kind_of(self._document)
        if name not in tables.ATTRIBUTES.get(kind, ()):
            raise AttributeError(f"this {kind} has no attribute {name!r}")
        vars(self)[name] = self._table(name) if name in tables.TABLES else self._document[name]
        return vars(self)[name]

    def _table(self, name: str) -> DataFrame:
        rows, columns = tables.rows_of(self._document, name)
        return frame(rows, tables.units_of(self._document)).reindex(columns=columns)

    def explain(self) -> str:
        """Give the answer in words: who leads where and the verdict, the limit, or why the best design wins.

        Returns:
            A few lines.

        Example:
            >>> sizes = el.sweep("all_reduce", "switch", vary="workload.bytes=32MB+64MB", workers=1)
            >>> sizes.explain().splitlines()[0]
            'bandwidth leads at every point.'
        """
        return self._document["explanation"]

    def plot(self, ax: Axes | None = None, kind: str | None = None) -> Axes:
        """Draw the answer, by the quantity that the study ranks by.

        A sweep shows its metric, its terms with the crossovers, its alternatives' gains, or its regime map. A limit
        shows the curve that meets the target. A search shows its metric, cost against time, or the best times.

        Args:
            ax: Where to draw; by default on a new figure.
            kind: Another of the pictures on its page: `terms`, `metric`, or a search's `cost`.

        Returns:
            The axes.

        Example:
            >>> ax = el.sweep("all_reduce", "switch", vary="workload.bytes=32MB+64MB", workers=1).plot()
        """
        pictures = self._by_kind()
        return pictures[next(iter(pictures)) if kind is None else choice(kind, "kind", pictures)].draw(ax)

    def _by_kind(self) -> dict[str, Picture]:
        from eidola_lite.studies.outcomes import search_picture, sweep_picture  # matplotlib is slow to import

        return (search_picture if "designs" in self._document else sweep_picture).pictures(self._document)

    def _pictures(self) -> list[Picture]:
        return list(self._by_kind().values())

    def to_dict(self) -> dict[str, Any]:
        """Give the outcome as plain values.

        Returns:
            What `eidola-lite sweep` or `search` prints with `--json`.

        Example:
            >>> len(el.search("all_reduce", ["ring", "switch"], workers=1).to_dict()["designs"])
            2
        """
        return copy.deepcopy(self._document)

    def save(self, path: PathLike) -> None:
        """Write a JSON file, which `load_sweep` opens.

        Args:
            path: The file.

        Example:
            >>> el.sweep("all_reduce", "switch", vary="workload.bytes=32MB+64MB", workers=1).save("sizes.json")
        """
        check_output(self, path, rewrites=tables.kind_of(self._document))
        write_text(path, json.dumps(self._document) + "\n")

    def _summary(self) -> Summary:
        return tables.summary(self._document)

    def _page(self) -> Summary:
        return tables.page(self._document)


@remembers_inputs
def load_sweep(path: PathLike) -> StudyOutcome:
    """Open a sweep, a limit or a search again.

    Args:
        path: What `save` wrote or `--json` printed; or a store, for the last sweep that ended in it.

    Returns:
        The outcome, with its tables and its picture.

    Example:
        >>> el.sweep("all_reduce", "switch", vary="workload.bytes=32MB+64MB", workers=1).save("sizes.json")
        >>> load_sweep("sizes.json").points.leader.tolist()
        ['bandwidth', 'bandwidth']
    """
    file = as_path(path)
    if file.is_dir():
        if (file / RUNS_FILE).exists() and not (file / SWEEP_FILE).exists():
            raise InputError(f"{path}: no sweep has ended in this store. Start it again, and it resumes")
        file /= SWEEP_FILE
    with located(file):
        document = parse_json(read_text(file))
        check_format(document, kind := tables.kind_of(document) if isinstance(document, dict) else "sweep")
        loaded = StudyOutcome(document)
        try:  # this reads all that matters
            tables.page(document), [getattr(loaded, name) for name in tables.ATTRIBUTES[kind]]
            itemgetter(*tables.DRAWN[kind])(document)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"the {kind} is damaged ({type(error).__name__}: {error})") from None
    return loaded
