"""Print the tables of docs/performance.md: all of them, or those that are named."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from benchmarks import (
    against_ns3,
    against_simgrid,
    around_a_run,
    at_one_percent,
    at_scale,
    faults,
    in_timeouts,
    programs,
    serving,
)

DATA = Path(os.environ.get("EIDOLA_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
MEGATRON = DATA / "traces" / "kineto" / "megatron_tp8_a100"
TABLES = {
    "simgrid": against_simgrid.main,
    "ns3": against_ns3.main,
    "scale": at_scale.main,
    "faults": faults.main,
    "steps": lambda: faults.measured_steps(DATA / "steps" / "training.csv"),
    "replays": faults.accuracy,
    "search": at_scale.search,
    "tolerance": at_one_percent.main,
    "timeouts": lambda: in_timeouts.main(MEGATRON),
    "programs": programs.main,
    "serving": serving.main,
    "eidolons": in_timeouts.print_eidolons,
    "start-up": around_a_run.start_up,
    "loading": lambda: around_a_run.loading(MEGATRON),
    "sweep": around_a_run.sweeping,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - TABLES.keys():
        sys.exit(f"The tables are: {', '.join(TABLES)}")
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
