"""What studies know of workloads' metrics: which lead a table, which way is better, and targets for them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from eidola_lite import units
from eidola_lite.display.names import heading, is_time, shown
from eidola_lite.display.tables import Column
from eidola_lite.errors import InputError, quoted
from eidola_lite.units.arguments import choice

Figures = Mapping[str, float | bool]

_SHOWN = (
    "tokens_per_s_per_gpu",
    "tokens_per_s_per_user",
    "mfu",
    "first_token_s",
    "token_s",
    "round_trip_s",
    "peak_memory_bytes",
    "bubble",
)
_MORE_IS_BETTER = ("mfu", "fits", "keeps_up", "tokens")


def whole_time_s(makespan_s: float, metrics: Figures) -> float:
    """A run's time: its makespan, or for a queue the mean time of a request."""
    return metrics.get("total_s", makespan_s) if own_ranking(metrics) else makespan_s


def own_ranking(*runs: Figures) -> str | None:
    """The metric that ranks these runs, if their makespans cannot: a queue's says only for how long it was watched."""
    if not all("tokens_per_s_per_user" in metrics for metrics in runs):
        return None
    # All that keep up with the same arrivals serve as many tokens, so there the time of a request decides.
    return "total_s" if all("arrivals_per_s" in metrics for metrics in runs) else "tokens_per_s_per_gpu"


def is_more_better(name: str) -> bool:
    return name in _MORE_IS_BETTER or "_per_s" in name


def badness(name: str, value: float) -> float:
    """Turn a metric so that less is better, and so that a ratio of two keeps its meaning."""
    if is_more_better(name):
        return 1 / value if value else math.inf
    return float(value)


def metric_named(given: str, known: Iterable[str], also: Sequence[str] = ()) -> str:
    """Find the one of the workload's metrics, or of `also`, that the user means."""
    names = list(known)
    if not names and not also:
        raise InputError(f"this workload has no metrics, so there is no {quoted(given)} to follow")
    return choice(given, "metric", [*also, *names])


def metric_columns(rows: Sequence[Figures], first: str | None = None, *, exposed: bool = True) -> list[Column]:
    """The metrics that a table leads with. Those that are always zero are left out."""
    present = list(dict.fromkeys(name for row in rows for name in row))
    names = [name for name in _SHOWN if name in present]
    names += ["total_s"] if rows and own_ranking(*rows) else []  # anywhere else it is the makespan
    names += [name for name in present if name.startswith("job") or (exposed and name.startswith("exposed_"))]
    names = [name for name in names if any(row.get(name) for row in rows)]
    names += [name for name in ("fits", "keeps_up") if any(row.get(name) is False for row in rows)]
    if first in present:
        names.insert(0, str(first))
    return [
        Column.of(heading(name), (row.get(name) for row in rows), partial(show_metric, name))
        for name in dict.fromkeys(names)
    ]


def show_metric(name: str, value: float | bool | None) -> str:
    return f"{value:.2f}x" if value and name.endswith("slowdown") else shown(name, value)


@dataclass(frozen=True)
class Target:
    """A bound on a time or a metric, which is either a value or a share by which it may be worse than the best."""

    column: str
    """`makespan_s`, or a metric."""
    amount: float
    is_relative: bool

    @classmethod
    def of(cls, given: units.Quantity, name: str, column: str = "makespan_s") -> Target:
        """Read the user's `5%`, `100us` or the like. `name` is the argument's, for an error."""
        if isinstance(given, str) and given.strip().endswith("%") and column not in ("mfu", "bubble"):
            return cls(column, units.number(given, name), is_relative=True)
        read = units.seconds if is_time(column) else units.size if column.endswith("bytes") else units.number
        return cls(column, units.positive(read(given, name), name), is_relative=False)

    def limit(self, best: float) -> float:
        """The worst value that meets the target, where `best` is the best that there is."""
        if not self.is_relative:
            return self.amount
        return best / (1 + self.amount) if is_more_better(self.column) else best * (1 + self.amount)
