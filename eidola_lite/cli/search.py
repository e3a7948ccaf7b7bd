"""`eidola-lite search`."""

from __future__ import annotations

from typing import Annotated

from typer import Exit, Option

from eidola_lite.cli import options, study

_INTERRUPTED = 130
_OVER = "layout, or a parameter and its values: topology.nics=2+4+8. Repeatable."
_MINIMIZE = "makespan, cost, or one of the workload's metrics. Of a rate, such as mfu, the most is best."
_WITHIN = (
    "Keep only designs within a share of the fastest, such as 5%; under a time; or within a limit on a metric, "
    "such as token_s=50ms. Repeatable."
)
_PRICES = "What the parts cost. By default, assumed relative units."


def command(
    workload: options.WorkloadSpec,
    topology: options.TopologySpecs,
    over: Annotated[list[str] | None, Option(metavar="WHAT", help=_OVER)] = None,
    sync: options.SyncSpecs = None,
    minimize: Annotated[str, Option(metavar="NAME", help=_MINIMIZE)] = "makespan",
    within: Annotated[list[str] | None, Option(metavar="LIMIT", help=_WITHIN)] = None,
    prices: Annotated[str | None, Option(metavar="FILE", help=_PRICES)] = None,
    exhaustive: Annotated[bool, Option("--exhaustive", help="Simulate every layout that might win.")] = False,
    alongside: options.Alongside = None,
    seed: options.Seed = 0,
    tolerance: options.Tolerance = None,
    expand: options.Expand = False,
    fold: study.Fold = True,
    store: study.Store = None,
    workers: study.Workers = None,
    scheduler: study.Scheduler = None,
    report: study.Report = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Find the best layout of a model, or the cheapest machine that keeps up.

    Several topologies or policies are searched over too. After Ctrl-C, it prints the best so far.
    """
    arguments = dict(locals()) | {"within": ",".join(within or ()) or None}
    from eidola_lite.studies.search import search

    if study.conduct(search, arguments).interrupted:
        raise Exit(_INTERRUPTED)
