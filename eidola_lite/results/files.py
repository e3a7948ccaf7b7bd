"""The result file: a zip of JSON and numpy arrays, with the inputs inside. It holds no pickle."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eidola_lite.collectives.timetable import Timetable, Timing
from eidola_lite.collectives.warp import Warp
from eidola_lite.errors import InputError, located
from eidola_lite.files.disk import MOST_BYTES, PathLike, read_bytes, replacing
from eidola_lite.files.documents import check_format, parse_document, parse_json
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.files import profile_document, read_profile
from eidola_lite.profiles.noise import Noise, NoisyRoles
from eidola_lite.profiles.periods import PeriodicRoles
from eidola_lite.results.columns import numbered
from eidola_lite.results.culprits import Culprit
from eidola_lite.results.finished import SAVED, FinishedRun
from eidola_lite.results.notes import Note, code_of
from eidola_lite.results.record import SCHEMA, Alike, GroupCopies, StoredRecord
from eidola_lite.results.stored_metrics import metrics_entry, read_metrics
from eidola_lite.sync.naming import load_stored_policy
from eidola_lite.topology.files import read_topology
from eidola_lite.topology.saving import topology_document

VERSION = 3
FORMAT = f"eidola-result/{VERSION}"
_LANE_ARRAYS = [field.name for field in fields(Timing) if field.name not in ("chunks", "shares", "pairs_on_link")]

_ALIKE_ARRAYS = ("link_class", "pair_src", "pair_dst", "pair_class", "group_of_run")
_NOT_IN_VERSION_1 = {"phases.route": -1, "phases.collective": -1, "posted.phase": -1, "posted.multicast": False}
_NOT_IN_EARLY_FILES = _NOT_IN_VERSION_1 | {"posted.value": 1, "posted.sets": False}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, ValueError, TypeError)

Arrays = dict[str, NDArray[Any]]


def write_result(run: FinishedRun, path: PathLike) -> None:
    record = StoredRecord.of(run.record)
    arrays, texts = {"played_as": record.played_as, "routes": record.routes, **_timetable_arrays(record.timetables)}, {}
    if record.route_shares is not None:
        arrays["route_shares"] = record.route_shares
    if record.alike:
        arrays |= _alike_arrays(record.alike)
    for table, columns in record.tables.items():
        for name, values in columns.items():
            if values.dtype == object:  # text, stored as numbers into a list of its distinct values
                texts[f"{table}.{name}"], values = numbered(values)
            arrays[f"{table}.{name}"] = values
    manifest = {
        **{"format": FORMAT, "sync": str(run.sync), "seed": run.seed, "expand": run.expand},
        **{"tolerance": run.tolerance, "warnings": run.warnings},
        **{"makespan_ps": record.makespan, "formula_s": record.formula_s, "texts": texts},
        "formula_terms": record.formula_terms,
        "metrics": record.metrics,
        "metrics_by": metrics_entry(run.profile.metrics),
        "machine_spec": run.machine_spec,
        "culprits": run.culprits if run.record.replay else None,
        "damage": run.network.graph.graph.get("damage"),
        "unrepeatable": SAVED if isinstance(run.source, ProfileData) else run.source,
        **{"warning_codes": list(map(code_of, run.warnings)), "fold": run.fold, "spec": run.profile.spec},
    }
    profile = run.profile  # its phases may be far more than the rules that they follow from
    if isinstance(periodic := profile.roles, PeriodicRoles):
        manifest["periods"], profile = (periodic.last, periodic.times), profile.with_roles(periodic.base.roles)
    if isinstance(noisy := profile.roles, NoisyRoles):
        manifest["noise"], profile = {"key": noisy.key, **vars(noisy.noise)}, profile.with_roles(noisy.base.roles)
    documents = {
        "result": manifest,
        "profile": profile_document(profile),
        "topology": topology_document(run.network),
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, document in documents.items():
            archive.writestr(f"{name}.json", json.dumps(document))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _alike_arrays(alike: Alike) -> Arrays:
    arrays = {f"alike.{name}": getattr(alike, name) for name in _ALIKE_ARRAYS}
    if alike.own_totals is not None:
        arrays["alike.own_totals"] = alike.own_totals
    for number, groups in enumerate(alike.groups):
        arrays |= {f"alike.gpus.{number}": groups.gpus, f"alike.links.{number}": groups.links}
    return arrays


def _alike(arrays: Arrays) -> Alike | None:
    if "alike.link_class" not in arrays:
        return None
    numbers = range(arrays["alike.group_of_run"].max(initial=-1) + 1)
    groups = [GroupCopies(arrays[f"alike.gpus.{number}"], arrays[f"alike.links.{number}"]) for number in numbers]
    return Alike(
        groups=groups,
        own_totals=arrays.get("alike.own_totals"),
        **{name: arrays[f"alike.{name}"] for name in _ALIKE_ARRAYS},
    )


def _timetable_arrays(timetables: Sequence[Timetable]) -> Arrays:
    """Lists of arrays are stored end to end, beside their lengths."""
    timings = {timing: number for number, timing in enumerate(dict.fromkeys(each.timing for each in timetables))}
    lists = {f"timings.{name}": [getattr(timing, name).ravel() for timing in timings] for name in _LANE_ARRAYS}
    lists["timings.shares"] = [np.zeros(0) if each.shares is None else each.shares.ravel() for each in timings]
    lists["timings.pairs"] = [np.zeros(0) if each.pairs_on_link is None else each.pairs_on_link for each in timings]
    lists["runs.starts"] = [each.starts for each in timetables]
    lists["runs.recorded"] = [
        np.concatenate(each.recorded) if each.recorded else each.starts[:0] for each in timetables
    ]
    lists["runs.landed"] = [each.starts[:0] if each.landed is None else each.landed for each in timetables]
    lists["runs.warp"] = [each.warp.as_array() if each.warp else each.starts[:0] for each in timetables]
    arrays = {
        "timings.chunks": np.array([timing.chunks for timing in timings], np.int64),
        "runs.timing": np.array([timings[each.timing] for each in timetables], np.int64),
    }
    for name, parts in lists.items():
        arrays[name] = np.concatenate(parts or [np.zeros(0)])
        arrays[f"{name}.lengths"] = np.array(list(map(len, parts)), np.int64)
    return arrays


def _timetables(arrays: Arrays) -> list[Timetable]:
    def parts(name: str) -> list[NDArray[Any]]:
        return np.split(arrays[name], np.cumsum(arrays[f"{name}.lengths"]))[:-1]

    timings = []
    for chunks, *values in zip(arrays["timings.chunks"].tolist(), *(parts(f"timings.{n}") for n in _LANE_ARRAYS)):
        lanes = dict(zip(_LANE_ARRAYS, values))
        timings.append(Timing(**lanes | {"routes": lanes["routes"].reshape(len(lanes["src"]), -1)}, chunks=chunks))
    for number, shares in enumerate(parts("timings.shares") if "timings.shares" in arrays else ()):
        if len(shares):
            timings[number] = replace(timings[number], shares=shares.reshape(timings[number].routes.shape))
    for number, pairs in enumerate(parts("timings.pairs") if "timings.pairs" in arrays else ()):
        if len(pairs):
            timings[number] = replace(timings[number], pairs_on_link=pairs)
    nothing = [np.zeros(0)] * len(arrays["runs.timing"])
    warps, landings = (parts(name) if name in arrays else nothing for name in ("runs.warp", "runs.landed"))
    return [
        Timetable(
            timings[number],
            starts,
            (recorded[: len(recorded) // 2], recorded[len(recorded) // 2 :]) if len(recorded) else None,
            Warp.from_array(warp, len(timings[number].src)) if len(warp) else None,
            landed if len(landed) else None,
        )
        for number, starts, recorded, warp, landed in zip(
            arrays["runs.timing"].tolist(), parts("runs.starts"), parts("runs.recorded"), warps, landings
        )
    ]


def read_result(path: PathLike) -> FinishedRun:
    with located(path):
        content = read_bytes(path)
        if not content.startswith(b"PK"):
            raise InputError("this is no result file: those are written by Result.save or run --save")
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return _read(archive)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"the result file is cut off or damaged ({error})") from None


def _read(archive: zipfile.ZipFile) -> FinishedRun:
    if sum(member.file_size for member in archive.infolist()) > 4 * MOST_BYTES:
        raise InputError(f"the result unpacks to more than the limit of {4 * MOST_BYTES >> 30} GiB")
    manifest = parse_json(archive.read("result.json").decode())
    check_format(manifest, "result", VERSION)
    arrays = {name[:-4]: _array(archive.read(name)) for name in archive.namelist() if name.endswith(".npy")}
    for name, values in manifest["texts"].items():
        arrays[name] = np.array(values, object)[arrays[name]]
    arrays.setdefault("phases.peer_late", arrays["phases.held_up"])
    for name, nothing in _NOT_IN_EARLY_FILES.items():
        arrays.setdefault(name, np.full(len(arrays[f"{name.partition('.')[0]}.stream"]), nothing))
    for table in ("ports", "detours", "requests"):  # earlier releases had none of these
        arrays = {f"{table}.{name}": np.zeros(0, kind) for name, kind in SCHEMA[table].items()} | arrays
    tables = {table: {name: arrays[f"{table}.{name}"] for name in columns} for table, columns in SCHEMA.items()}
    profile, topology = (parse_document(archive.read(f"{name}.json").decode()) for name in ("profile", "topology"))
    machine = read_topology(topology, "topology").network
    machine.graph.graph["damage"] = manifest.get("damage")
    metrics = read_metrics(manifest.get("metrics_by"))
    work = read_profile(profile, "profile")
    if noise := manifest.get("noise"):
        work = work.with_roles(
            NoisyRoles(work, Noise(noise["skew"], noise["jitter"], noise["stragglers"]), noise["key"])
        )
    if periods := manifest.get("periods"):
        work = work.with_roles(PeriodicRoles(work, *periods))
    return FinishedRun(
        replace(work, spec=manifest.get("spec"), metrics=metrics),
        machine,
        load_stored_policy(manifest["sync"]),
        manifest["seed"],
        manifest["expand"],
        manifest.get("fold", True),
        manifest["tolerance"],
        [Note(*each) for each in zip_longest(manifest["warnings"], manifest.get("warning_codes", ()), fillvalue="")],
        StoredRecord(
            manifest["makespan_ps"],
            tables,
            arrays.get("played_as", np.arange(len(machine.gpus))),
            _alike(arrays),
            arrays["routes"],
            arrays.get("route_shares"),
            _timetables(arrays),
            manifest["formula_s"],
            manifest.get("formula_terms", {}),
            manifest.get("metrics", {}),
        ),
        manifest.get("unrepeatable"),
        manifest.get("machine_spec"),
        stored_culprits=None if manifest.get("culprits") is None else [Culprit(*each) for each in manifest["culprits"]],
    )


def _array(content: bytes) -> NDArray[Any]:
    """Read without trusting the header's size, which numpy would allocate at once."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "iufb":
        raise InputError("the result file holds an array that is not numbers")
    values = np.frombuffer(content, dtype, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")
