"""What a run was given: its settings, and the command and the files that repeat it."""

from __future__ import annotations

import base64
import gzip
import inspect
import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from typing import Any

from eidola_lite.display.markup import facts, paragraph
from eidola_lite.errors import counted, listed
from eidola_lite.files.documents import yaml_text
from eidola_lite.plots.report import page
from eidola_lite.profiles.files import profile_document
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.notes import code_of
from eidola_lite.specs import split_spec
from eidola_lite.topology.saving import topology_document
from eidola_lite.units import show_size
from eidola_lite.version import VERSION
from eidola_lite.workloads.base import WORKLOADS, Common

MOST_SHOWN_LETTERS = 20_000
MOST_PHASES_IN_A_FILE = 250_000
MOST_BYTES_IN_A_FILE = 3_000_000
MOST_LINKS_IN_A_FILE = 20_000


@dataclass(frozen=True)
class Specs:
    """A run's workload and topology as they were typed, where that is known."""

    workload: str | None
    topology: str | None
    alongside: Sequence[str] = ()
    seeds: int | None = None
    """How many were run, if the page has their distribution too."""

    @classmethod
    def behind(cls, run: FinishedRun) -> Specs:
        return cls(run.profile.spec, run.machine_spec)


def settings(run: FinishedRun, specs: Specs) -> Iterator[str]:
    """The workload with its keys, and the machine. Keys that were left at their defaults follow as a note."""
    name, keys = split_spec(specs.workload, {}) if specs.workload else (run.profile.name, {})
    machine = run.network
    cards = dict.fromkeys(card.name for card in machine.accelerators.values())
    yield facts({"workload": name, **keys, "alongside": ", ".join(specs.alongside) or None})
    yield facts(
        {
            "machine": specs.topology or machine.name,
            "GPUs": f"{len(machine.gpus):,} x {listed(cards, 3)}",
            "waiting by": run.sync,
            "seed": run.seed,
            "collectives": "expanded" if run.expand else None,
        }
    )
    parameters = inspect.signature(WORKLOADS[name]).parameters.values() if name in WORKLOADS else ()
    defaults = [
        f"{each.name}={each.default}"
        for each in parameters
        if each.name not in keys and each.name not in Common.__annotations__ and each.default not in (None, each.empty)
    ]
    if defaults:
        yield paragraph(f"By default: {', '.join(defaults)}.", "note")


def repetition(run: FinishedRun, specs: Specs) -> Iterator[str]:
    """The command that repeats the run. It names files that the page holds, or a spec for what is too large."""
    files: dict[str, bytes] = {}
    work = (
        [specs.workload, *(word for other in specs.alongside for word in ("--alongside", other))]
        if specs.workload
        else []
    )
    if _is_small(run):
        name, content = _file("profile", profile_document(run.profile))
        if len(content) <= MOST_BYTES_IN_A_FILE:
            work, files = [name], {name: content}
    if not work:
        size = counted(run.profile.phase_count, "phase")
        yield paragraph(f"With {size}, the profile is too large for this page. `result.save` keeps it.")
        return
    machine = specs.topology
    if len(run.network.links) <= MOST_LINKS_IN_A_FILE or not machine:
        machine, content = _file("topology", topology_document(run.network))
        files[machine] = content
    words = ["eidola-lite", "run", *work, "--topology", machine, "--sync", str(run.sync), "--seed", str(run.seed)]
    if specs.seeds:
        words += ["--seeds", str(specs.seeds)]
    if run.expand:
        words.append("--expand")
    if not run.fold:
        words.append("--no-fold")
    # A run that turned to a tolerance by itself does so again at the same moment.
    if not any(code_of(warning) == "tolerance" for warning in run.warnings):
        words += ["--tolerance", f"{run.tolerance:.15g}"]
    saving = " save what is linked below, and" if files else ""
    yield paragraph(f"To repeat the run with eidola-lite {VERSION},{saving} run:")
    yield f'<pre id="command">{escape(shlex.join(words))}</pre>'
    for name, content in files.items():
        address = f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
        yield f'<p><a download="{name}" href="{address}">Save {name}</a> ({show_size(len(content))})</p>'
        if name.endswith(".yaml"):
            yield page.folded(f"Show {name}", f'<pre tabindex="0">{escape(content.decode())}</pre>')


def _is_small(run: FinishedRun) -> bool:
    """In a file, each rank's call of a collective lists all its ranks. Some twenty of them weigh as much as a phase."""
    ranks = run.record.table("collectives")["ranks"]
    return run.profile.phase_count + int(ranks @ ranks) // 20 <= MOST_PHASES_IN_A_FILE


def _file(name: str, document: dict[str, Any]) -> tuple[str, bytes]:
    """A document's file name and bytes: YAML while it is short enough to read, and packed JSON beyond that."""
    compact = json.dumps(document)
    if len(compact) <= MOST_SHOWN_LETTERS:
        with suppress(UnicodeEncodeError):  # a name cut inside a character, which only JSON can hold
            return f"{name}.yaml", yaml_text(document).encode()
    return f"{name}.json.gz", gzip.compress(compact.encode(), compresslevel=3, mtime=0)
