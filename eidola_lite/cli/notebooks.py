"""`eidola-lite notebooks`."""

from __future__ import annotations

import shlex
from typing import Annotated

from typer import Argument

from eidola_lite.cli import output
from eidola_lite.errors import counted, listed
from eidola_lite.runtime.bundled import bundled_folder


def command(
    folder: Annotated[str, Argument(metavar="FOLDER", help="Where to put them.")] = "eidola-notebooks",
) -> None:
    """Copy the course's notebooks to a folder. Files that are already there are kept."""
    from eidola_lite.files import disk

    target, course = disk.as_path(folder), bundled_folder("notebooks")
    sources = [*sorted(course.glob("*.ipynb")), course / "exercises.py"]
    kept = [source.name for source in sources if disk.exists(target / source.name)]
    disk.make_folder(target)
    for source in sources:
        if source.name not in kept:
            with disk.replacing(target / source.name) as file:
                file.write(source.read_bytes())
    output.say(f"Copied {counted(len(sources) - len(kept), 'file')} to {target}.")
    if kept:
        output.say(f"Kept what was there, as it may hold your work: {listed(kept, 3)}. Delete one to get it afresh.")
    output.say(f"To start:\n  pip install 'eidola-lite[notebooks]'\n  jupyter lab {shlex.quote(str(target))}")
