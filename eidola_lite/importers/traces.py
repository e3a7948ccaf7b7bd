"""From a file, a folder or a glob to a Profile: each file goes to the reader of its format."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from eidola_lite.errors import InputError, listed, located, unknown
from eidola_lite.files import guard
from eidola_lite.files.disk import as_path, exists, failing_as, read_bytes, read_text
from eidola_lite.files.documents import read_document
from eidola_lite.files.formats import FORMATS, HEAD_BYTES, WORKLOAD, ForeignFile, format_of, refuse_foreign
from eidola_lite.importers import iris
from eidola_lite.importers.eidolons import read_eidolons
from eidola_lite.importers.kernel_csv import read_kernel_csv
from eidola_lite.importers.kineto import read_events, read_kineto
from eidola_lite.importers.nsight import read_nsight
from eidola_lite.importers.on_machine import NeedsMachine, ReadOnMachine
from eidola_lite.importers.placing import placed_on
from eidola_lite.importers.replay import build
from eidola_lite.importers.replay.annotation_template import template_text
from eidola_lite.importers.replay.events import RankTrace
from eidola_lite.importers.replay.ranks import number_ranks
from eidola_lite.importers.report import Report
from eidola_lite.profiles import Profile, Workload
from eidola_lite.profiles.combine import side_by_side
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.files import read_profile
from eidola_lite.profiles.host_speed import with_host_speed
from eidola_lite.runtime.gc_pause import collector_paused
from eidola_lite.runtime.progress import progress
from eidola_lite.topology import Topology

_KEYS_OF_ANY_FILE = ("host_speed", "group")
_KEYS_OF_FORMAT = {
    "profile": (),
    "eidolons": ("clock",),
    "iris": iris.KEYS,
    "chakra": (*build.KEYS, "dimensions"),
    **dict.fromkeys(["kineto", "nsight", "kernels"], build.KEYS),
}
KEYS = (*dict.fromkeys(key for keys in _KEYS_OF_FORMAT.values() for key in keys), *_KEYS_OF_ANY_FILE)
_MOST_LEVELS = 3
_NEVER_A_TRACE = re.compile(r"^(\.|~\$|__MACOSX)|\.(png|svg|pdf|html|eidola)$")
"""What other programs leave in a folder, and the pictures, reports and results that users keep beside a trace."""


def import_profile(path: str, options: Mapping[str, Any], also: Iterable[str] = ()) -> Workload:
    """A Profile, unless the files mean something only on a machine. `also` are the caller's keys, to suggest."""
    options = {key: value for key, value in options.items() if value is not None}
    if strangers := [key for key in options if key not in KEYS]:
        raise InputError(f"{path}: {unknown('key', strangers[0], [*KEYS, *also])}")
    try:
        return _profile(path, options, None)
    except NeedsMachine:
        return ReadOnMachine(_name(path), partial(_profile, path, options))


def _profile(path: str, options: Mapping[str, Any], machine: Topology | None) -> Profile:
    with located(path), collector_paused():
        contents = _Contents(path, options, machine)
        useful = {*_KEYS_OF_ANY_FILE, *(key for kind in contents.files for key in _KEYS_OF_FORMAT[kind])}
        if useless := [key for key in options if key not in useful]:
            raise InputError(f"{useless[0]} has no effect on {contents.kinds}")
        parts, report = contents.profiles, contents.report
        if contents.traces:
            parts.insert(0, build.build_profile(contents.traces, _name(path), options, report))
        elif contents.iris_ranks:
            parts.insert(0, iris.build_profile(contents.iris_ranks, _name(path), options, report).data)
        if len(parts) > 1:
            report.say(f"Kept {listed(name for names in contents.files.values() for name in names)} side by side.")
        whole = parts[0] if len(parts) == 1 else replace(side_by_side(parts), name=_name(path))
        whole = replace(whole, report=(*whole.report, *report.lines), warnings=(*whole.warnings, *report.warnings))
        if "host_speed" in options:
            whole = with_host_speed(whole, options["host_speed"])
        return Profile(placed_on(whole, options["group"]) if "group" in options else whole)


def annotation_template(path: str, options: Mapping[str, Any], machine: Topology | None) -> str:
    """The text of an annotation file that lists the kernels of a trace that may hide traffic."""
    with located(path), collector_paused():
        contents = _Contents(path, options, machine)
        if not contents.traces:
            raise InputError(f"annotations are for recorded kernels, not for {contents.kinds}")
        return template_text(number_ranks(contents.traces, contents.report)[0])


class _Contents:
    """What the files of a path hold. Each is boiled down before the next is opened, so memory holds only one."""

    def __init__(self, path: str, options: Mapping[str, Any], machine: Topology | None) -> None:
        self.report = Report()
        self.profiles: list[ProfileData] = []
        self.traces: list[RankTrace] = []
        self.iris_ranks: list[iris.IrisRank] = []
        self.files: dict[str, list[str]] = {}
        """Their names by format."""
        self._options, self._machine = options, machine
        self._group_files: dict[Path, Any] = {}
        """The files that name Chakra's groups, by folder."""
        self._read_all(path)
        self._check_belong_together()

    @property
    def kinds(self) -> str:
        return listed(FORMATS[kind].title for kind in self.files)

    def _read_all(self, path: str) -> None:
        files, passed_over = _find_files(path), {}
        with progress("Reading") as bar:
            for done, file in enumerate(files):
                bar.show(done, len(files))
                with nullcontext() if file == as_path(path) else located(file.name):
                    try:
                        kind = _workload_format(file, files)
                        self._read(file, kind)
                        self.files.setdefault(kind, []).append(file.name)
                    except ForeignFile as error:
                        if len(files) == 1:
                            raise
                        passed_over[file] = f"{file.name}: {error}"
        if not self.files:
            raise InputError(f"none of these {len(files)} files holds a workload. {passed_over[files[0]]}")
        if unused := [file.name for file in passed_over if file not in self._group_files.get(file.parent, ())]:
            self.report.warn(f"These files were passed over, as they hold no workload of their own: {listed(unused)}.")

    def _read(self, file: Path, kind: str) -> None:
        if kind == "profile":
            self.profiles.append(read_profile(read_document(file), _name(str(file))))
        elif kind == "eidolons":
            self.profiles.append(read_eidolons(read_text(file), file, self._options.get("clock"), self._machine).data)
        elif kind == "iris":
            self.iris_ranks += iris.read_iris(read_events(file), file.name, self.report)
        elif kind == "kineto":
            self.traces += read_kineto(read_events(file), file.name, self.report)
        elif kind == "nsight":
            self.traces += read_nsight(file, len(self.traces), self.report)
        elif kind == "kernels":
            self.traces += read_kernel_csv(read_text(file), file.name, self.report)
        else:
            from eidola_lite.importers import chakra  # which loads protobuf

            if file.parent not in self._group_files:
                self._group_files[file.parent] = chakra.group_files(file.parent)
            dimensions = chakra.dimensions_of(self._options.get("dimensions"), self._machine)
            self.traces.append(chakra.read_chakra(file, self._group_files[file.parent], dimensions, self.report))

    def _check_belong_together(self) -> None:
        """Eidolons go beside anything. Two formats of recordings, or one and a profile, may hold the same work."""
        kinds = [f"{names[0]} ({FORMATS[kind].title})" for kind, names in self.files.items() if kind != "eidolons"]
        if len(kinds) > 1:
            raise InputError(f"the files are of different formats: {listed(kinds)}. Choose one with a glob")


def _workload_format(file: Path, all_files: list[Path]) -> str:
    kind = format_of(file)
    refuse_foreign(kind, WORKLOAD)
    if kind is None and not read_bytes(file, HEAD_BYTES).strip():
        is_named_as_a_trace = file.suffix.lower() in (".json", ".gz", ".et", ".csv", ".sqlite")
        raise (InputError if is_named_as_a_trace else ForeignFile)("the file is empty")
    if kind is None:
        known = listed(FORMATS[each].title for each in _KEYS_OF_FORMAT)
        raise ForeignFile(f"this is none of: {known}. An eidolon CSV starts with time_us,src,dst,bytes,flag")
    exports = (each.stem for each in all_files if each.suffix == ".sqlite")
    if kind == "kernels" and any(file.name.startswith(f"{stem}_") for stem in exports):
        raise ForeignFile("this table was made by `nsys stats` from the export beside it, which holds more")
    return {"unversioned": "profile", "json": "kineto"}.get(kind, kind)  # whose readers say what the file lacks


def _find_files(path: str) -> list[Path]:
    """The files that a path names, in natural order, so that rank10 follows rank9."""
    guard.before_reading(as_path(path))
    found = [as_path(path)] if exists(path) else map(Path, glob.glob(str(as_path(path)), recursive=True))  # noqa: PTH207
    files = {file for each in found for file in (_files_in(each, _MOST_LEVELS) if each.is_dir() else [each])}
    if not files:
        raise InputError("the folder holds no file" if exists(path) else "no file matches")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _files_in(folder: Path, levels: int) -> list[Path]:
    """A folder's own files, or if it has none, those of its folders, down to so many levels."""
    guard.before_reading(folder)
    with failing_as(f"cannot read the folder {folder}"):
        entries = [each for each in folder.iterdir() if not _NEVER_A_TRACE.search(each.name)]
    deeper = (file for each in entries if levels > 1 and each.is_dir() for file in _files_in(each, levels - 1))
    return [each for each in entries if each.is_file()] or list(deeper)


def _name(path: str) -> str:
    """The file's or the folder's name. For a glob, that of the folder that it searches."""
    place = as_path(path).absolute()
    while not place.exists():
        place = place.parent
    place = place.resolve() if place.is_dir() else Path(place.name.removesuffix(".gz")).with_suffix("")
    return place.name or "trace"
