"""What a better machine would save, found by running again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eidola_lite.display.frames import frame
from eidola_lite.simulation import Result
from eidola_lite.simulation.changes import changes_to, effect_of, savings
from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.runs.series import Case, run_series

if TYPE_CHECKING:
    from pandas import DataFrame


def what_if(result: Result, *, workers: int | None = 1, scheduler: Any = None) -> DataFrame:
    """Run again with one thing improved at a time, to see which is worth having.

    The changes are twice the links' bandwidth, half the latency (of links and of the library's steps), twice the
    compute (which also halves fixed durations), twice the memory bandwidth, and ideal synchronization. Where the
    rate at which one workgroup stores or loads holds the run up, that is doubled too. Work with time on the host,
    as a trace has, is also run with a host twice as fast, and with no host time. Each imperfection that the run
    has is left out in turn: the skew, the jitter, the slow GPUs, the slow links and the cut links.

    Args:
        result: The run to improve on. Its seed and its options are kept.
        workers: The processes to run in. 1 is this one, and None is one for each core.
        scheduler: The address or the client of a Dask cluster to run on.

    Returns:
        A row for each `change`: the `makespan_s` with it, `saved_s` and `saved_share`, which are negative for a
        loss. A `note` says when a change could not matter, or what would bind once the host no longer does. A
        workload's leading metric has a column too, and where it has a `total_s`, `total_saved_share` is the
        share saved of that.

    Example:
        >>> table = what_if(el.simulate("handoff", "pair", "ideal")).set_index("change")
        >>> round(float(table.saved_s["twice the bandwidth"]) * 1e6, 6)  # the write takes 5 us, not 10
        5.0
    """
    changes, options = changes_to(result.run), RunOptions.behind(result)
    cases = [Case(*change) for change in changes.values()]
    effects = run_series(cases, [result.seed], lambda each: effect_of(each.run), options, "What if", workers, scheduler)
    return frame(savings(result.run, dict(zip(changes, effects))))
