"""`eidola-lite notebooks`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from eidola_lite.cli import output
from eidola_lite.errors import counted, listed
from eidola_lite.runtime.bundled import bundled_folder

_LINKS = {".ipynb": (b"](../docs/", b"](docs/"), ".md": (b"../notebooks/", b"../")}
"""How the links between the notebooks and the manual begin in a checkout, and in the copy."""


def command(
    folder: Annotated[str, Argument(metavar="FOLDER", help="Where to put them.")] = "eidola-notebooks",
) -> None:
    """Copy the course, the manual, the presets and the sample traces to a folder. Nothing is replaced."""
    from eidola_lite.files import disk

    target, sources = disk.as_path(folder), _course_files()
    kept = [name for name in sources if disk.exists(target / name)]
    for name, source in sources.items():
        if name not in kept:
            content = source.read_bytes()
            if source.suffix in _LINKS:
                content = content.replace(*_LINKS[source.suffix])
            disk.make_folder((target / name).parent)
            with disk.replacing(target / name) as file:
                file.write(content)
    output.say(f"Copied {counted(len(sources) - len(kept), 'file')} to {target}.")
    if kept:
        output.say(f"Kept what was there, as it may hold your work: {listed(kept, 3)}. Delete one to get it afresh.")
    output.say(f"To start:\n  pip install 'eidola-lite[notebooks]'\n  jupyter lab {shlex.quote(str(target))}")


def _course_files() -> dict[Path, Path]:
    """Give each file's place in the copy, and its source. The notebooks lie at the top."""
    course = bundled_folder("notebooks")
    files = {Path(source.name): source for source in sorted(course.glob("[!.]*")) if source.is_file()}
    for folder in map(bundled_folder, ("docs", "topologies", "traces")):
        files |= {each.relative_to(folder.parent): each for each in sorted(folder.rglob("*")) if each.is_file()}
    return files
