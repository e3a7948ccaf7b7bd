"""`eidola-lite run`."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from eidola_lite.cli import options, output, study
from eidola_lite.errors import InputError


def command(
    workload: options.WorkloadSpec,
    topology: options.TopologySpec,
    sync: options.SyncSpec = "spin",
    alongside: options.Alongside = None,
    seed: options.Seed = 0,
    seeds: Annotated[int | None, Option(metavar="N", help="Also give the distribution over N seeds.")] = None,
    tolerance: options.Tolerance = None,
    expand: options.Expand = False,
    what_if: Annotated[bool, Option("--what-if", help="Also run it on better machines.")] = False,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Save a report that needs no network.")] = None,
    plot: options.Plot = None,
    save: Annotated[str | None, Option(metavar="FILE", help="Save the result, for load_result.")] = None,
    chrome_trace: Annotated[str | None, Option(metavar="FILE.json", help="Save a trace for Perfetto.")] = None,
    csv: Annotated[str | None, Option(metavar="FOLDER", help="Save each table as CSV.")] = None,
    json: options.Json = False,
    fold: study.Fold = True,
) -> None:
    """Simulate a workload on a machine, and say why it took its time."""
    from eidola_lite.cli import printing
    from eidola_lite.display.tables import columns_of
    from eidola_lite.files.disk import write_text
    from eidola_lite.simulation import simulate
    from eidola_lite.simulation.changes import quick_savings, savings_of
    from eidola_lite.simulation.result import CSV_FILES
    from eidola_lite.specs import load_topology
    from eidola_lite.studies.distribution import checked_seeds, distribution
    from eidola_lite.studies.measures.jobs import jobs_of

    if seeds is not None and seeds < 2:
        raise InputError(f"--seeds must be at least 2, not {seeds}")
    output.guard("--save", save)
    output.guard("--chrome-trace", chrome_trace)
    output.guard("--csv", csv, holds=CSV_FILES)
    output.guard("--report", report)
    output.guard("--plot", plot, picture=True)
    more_seeds = checked_seeds(range(seed, seed + seeds)) if seeds else None
    work, machine = options.combined(workload, alongside), load_topology(topology)
    manner: dict[str, Any] = {"tolerance": tolerance, "expand": expand, "fold": fold}
    result = simulate(work, machine, sync, seed=seed, **manner)
    savings, jobs = savings_of(result.run) if what_if else [], jobs_of(result)
    spread = distribution(work, machine, sync, more_seeds, **manner) if more_seeds else None
    tables = {"Jobs": jobs} if jobs else {}
    if spread:
        times = {"median_makespan_s": spread.median_s, "p99_s": spread.p99_s, "spread_s": spread.spread_s}
        tables["Over seeds"] = [{"seeds": seeds, **times}]
    for path, write in ((save, result.save), (chrome_trace, result.save_chrome_trace), (csv, result.save_csv)):
        if path is not None:
            write(path)
    if report is not None:
        from eidola_lite.plots.report.inputs import Specs
        from eidola_lite.plots.report.run import run_report

        specs = Specs(workload, topology, alongside or (), seeds)
        write_text(report, run_report(result.run, savings or quick_savings(result.run), specs, tables))
    if plot is not None:
        output.save_picture(result.plot, plot)
    if json:
        extras = {"what_if": savings, "jobs": jobs, "distribution": spread and spread.to_dict()}
        given = {"topology": topology, "sync": sync}
        output.print_json(result.to_dict() | given | {key: value for key, value in extras.items() if value})
        return
    output.say(f"{result.profile.name if alongside else workload} on {topology}, waiting by {result.sync}\n")
    printing.print_run(result.run)
    if savings:
        printing.print_savings(result.run, savings)
    for rows in tables.values():
        output.say()
        output.table(columns_of(rows))
    if spread:
        output.say(f"\n{spread.explain()}")
    output.warn([*result.warnings, *(spread.warnings if spread else ())])
