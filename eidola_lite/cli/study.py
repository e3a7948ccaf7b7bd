"""What `compare`, `sweep` and `search` share: their options, and how an outcome is printed and saved."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Option

from eidola_lite.cli import output
from eidola_lite.errors import counted

if TYPE_CHECKING:
    from eidola_lite.studies.summary import Study

S = TypeVar("S", bound="Study")

Report = Annotated[str | None, Option("--report", metavar="FILE.html", help="Save a report that needs no network.")]
Fold = Annotated[bool, Option("--fold/--no-fold", help="Play one of the GPUs that are alike, or every GPU.")]
Store = Annotated[str | None, Option("--store", metavar="FOLDER", help="Keep each run here, and resume from it.")]
Workers = Annotated[
    int | None,
    Option("--workers", metavar="N", help="Local processes; by default one for each core. 1 runs in this one."),
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]


def conduct(study: Callable[..., S], arguments: dict[str, Any]) -> S:
    """Run a study with a command's arguments, and show its outcome. Options that were not given keep its defaults."""
    from eidola_lite.studies.runs.store import SWEEP_FILE

    given = {name: value for name, value in arguments.items() if value is not None and value != []}
    outputs = {name: given.pop(name, None) for name in ("json", "plot", "report")}
    output.guard("--plot", outputs["plot"], picture=True)
    output.guard("--store", given.get("store"), holds=[SWEEP_FILE])
    output.guard("--report", outputs["report"])
    show(outcome := study(**given), **outputs)
    return outcome


def show(outcome: Study, *, json: bool, plot: str | None, report: str | None) -> None:
    """Save the files that were asked for, and print the outcome."""
    from eidola_lite.studies.summary import summary_of

    if reused := getattr(outcome, "reused", 0):
        print(f"{counted(reused, 'run')} came from the store.", file=sys.stderr)
    if report is not None:
        outcome.save_report(report)
    if plot is not None:
        output.save_picture(outcome.plot, plot)
    if json:
        output.print_json(outcome.to_dict())
        return
    summary = summary_of(outcome)
    output.say(summary.heading + "\n")
    output.bullets(summary.preface)
    if summary.columns:
        output.table(summary.columns)
        for footnote in summary.footnotes:
            output.say(footnote)
        output.say()
    for sentence in summary.sentences:
        output.say(sentence)
    for command in summary.commands:  # never wrapped, so that it can be pasted
        print(f"  {output.printable(command)}")
    output.warn(summary.warnings)
