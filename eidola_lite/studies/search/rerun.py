"""The specs and the command that run a design again."""

from __future__ import annotations

import shlex

from eidola_lite.studies.runs.options import RunOptions
from eidola_lite.studies.search.designs import Design, Designs
from eidola_lite.studies.space.repeating import spec_of


def specs_of(design: Design, designs: Designs, options: RunOptions) -> dict[str, str | None]:
    """Give a design's `workload`, `topology` and `sync`, and the `command`. What no spec can make is None."""
    space, task = designs.space, design.task
    texts = {axis.name: axis.spec(x) for axis, x in zip(space.axes, task.place)}
    texts |= {f"workload.{key}": str(value).lower() for key, value in design.layout}

    def keys(part: str) -> dict[str, str]:
        return {name.partition(".")[2]: text for name, text in texts.items() if name.startswith(f"{part}.")}

    workload, topology = (spec_of(designs.given[task.setup][part], keys(part)) for part in ("workload", "topology"))
    topology = None if keys("accelerator") else topology  # no spec changes an accelerator's figures
    sync = str(space.setups[task.setup].policy(space.values(task.place), task.seed))
    words = ["eidola-lite", "run", workload, "--topology", topology, *(["--sync", sync] if sync != "spin" else [])]
    words += [word for other in designs.alongside for word in ("--alongside", spec_of(other))]
    words += ["--seed", str(task.seed)] if task.seed else []
    words += ["--tolerance", str(options.tolerance)] if options.tolerance is not None else []
    words += [flag for flag, is_set in (("--expand", options.expand), ("--no-fold", not options.fold)) if is_set]
    command = None if None in words else shlex.join(map(str, words))
    return {"workload": workload, "topology": topology, "sync": sync, "command": command}
