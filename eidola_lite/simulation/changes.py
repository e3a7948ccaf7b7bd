"""The improvements that a what-if tries on a run, and what each one saves."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from eidola_lite.catalog.accelerator import DTYPES
from eidola_lite.errors import EidolaError
from eidola_lite.profiles import Compute, Phase, Profile, Workload
from eidola_lite.profiles.host_speed import has_host_time, with_host_speed
from eidola_lite.profiles.profile import without_noise
from eidola_lite.results.explain import binding_workgroup_rate, workgroup_times
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.overview import headline, path_terms
from eidola_lite.simulation.play import played_again
from eidola_lite.specs import PolicyLike, load_profile
from eidola_lite.topology import Topology
from eidola_lite.topology.damage import mended
from eidola_lite.units import PS, show_time

MOST_QUICK_PHASES = 20_000
MOST_QUICK_WRITES = 200_000
"""A run within both is quick to repeat, so its report has the what-ifs without being asked."""

_WIDER, _NEARER, _NO_HOST = "twice the bandwidth", "half the latency", "no host time"
_WORKGROUP_RATES = ("workgroup_stores", "workgroup_loads")

_NOISES = {"skew": "the skew", "jitter": "the jitter", "stragglers": "the slow GPU"}

Change = tuple[Workload, Topology, PolicyLike]


class Effect(NamedTuple):
    """The little that is kept of a run with one change."""

    makespan: int
    """In picoseconds, so that equal runs save exactly nothing."""
    metrics: dict[str, float | bool]


def changes_to(run: FinishedRun) -> Mapping[str, Change]:
    """By the name of each change, the work, the machine and the policy to run with it."""
    work, machine, policy = Profile(run.work), Topology(run.network), run.sync
    faster = _doubled(machine, [f"{dtype}_flops" for dtype in DTYPES])
    changes: dict[str, Change] = {
        _WIDER: (work, machine.scaled(bandwidth=2), policy),
        _NEARER: (work, machine.scaled(latency=0.5), policy),
        "twice the compute": (Profile(run.work.scaled(_halved)), faster, policy),
        "twice the memory bandwidth": (work, _doubled(machine, ["memory_bandwidth"]), policy),
        "ideal synchronization": (work, machine, "ideal"),
    }
    if any(workgroup_times(run).values()):
        changes["twice a workgroup's store and load rate"] = (work, _with_faster_workgroups(machine), policy)
    if has_host_time(run.profile):
        changes["twice the host's speed"] = (Profile(with_host_speed(run.work, 2)), machine, policy)
        changes[_NO_HOST] = (Profile(with_host_speed(run.work, math.inf)), machine, policy)
    return changes | dict(_without_imperfections(run, work, machine))


def _without_imperfections(run: FinishedRun, work: Profile, machine: Topology) -> Iterator[tuple[str, Change]]:
    """Noise is drawn as work is built, so to leave one kind out takes the workload, or else its spec."""
    source = run.workload
    if (source is None or isinstance(source, Profile)) and (spec := run.profile.spec):
        source = load_profile(spec) if any(f"{key}=" in spec for key in _NOISES) else None
    for key, words in _NOISES.items():
        if source and (quieter := without_noise(source, key)):
            yield f"without {words}", (quieter, machine, run.sync)
    for kind in ("slow", "cut"):
        if sound := mended(run.network, kind):
            yield f"without the {kind} link", (work, Topology(sound), run.sync)


def effect_of(run: FinishedRun) -> Effect:
    metrics = run.metrics
    kept = {name: metrics[name] for name in (headline(metrics), "total_s") if name and name in metrics}
    return Effect(run.record.makespan, kept)


def savings(run: FinishedRun, effects: Mapping[str, Effect]) -> list[dict[str, Any]]:
    """The rows of `what_if`, from the effect of each change."""
    before, total_s, notes = run.record.makespan, run.metrics.get("total_s"), _notes(run, effects)
    rows = []
    for name, after in effects.items():
        saved = {"saved_s": (before - after.makespan) / PS, "saved_share": (before - after.makespan) / max(before, 1)}
        if total_s and "total_s" in after.metrics:  # the files of earlier releases cannot work it out anew
            saved["total_saved_share"] = 1 - after.metrics["total_s"] / total_s
        rows.append(
            {"change": name, "makespan_s": after.makespan / PS, **saved, **after.metrics, "note": notes.get(name, "")}
        )
    return rows


def savings_of(run: FinishedRun) -> list[dict[str, Any]]:
    """The rows of `what_if`, from runs in this process."""
    return savings(run, {name: effect_of(played_again(run, *change)) for name, change in changes_to(run).items()})


def quick_savings(run: FinishedRun) -> list[dict[str, Any]]:
    """The rows of `what_if` if they cost little and the run can be repeated, and otherwise none."""
    if len(run.record.table("phases")["gpu"]) > MOST_QUICK_PHASES or run.traffic.write_count > MOST_QUICK_WRITES:
        return []
    try:
        return savings_of(run)
    except EidolaError:  # a loaded result has neither the user's programs nor the user's policy
        return []


def _notes(run: FinishedRun, effects: Mapping[str, Effect]) -> dict[str, str]:
    notes, before = {}, run.record.makespan
    for name, figure in ((_WIDER, "bandwidth"), (_NEARER, "latency")):
        if not run.bytes_sent and effects[name].makespan == before:
            notes[name] = f"No byte crosses a link, as the work sends nothing, so their {figure} cannot matter."
    if rate := binding_workgroup_rate(run):
        notes[_WIDER] = f"The limit is {rate}, not a link."
    shortest = min(effect.makespan for effect in effects.values())
    if _NO_HOST in effects and effects[_NO_HOST].makespan == shortest < before:
        notes[_NO_HOST] = _what_binds_next(played_again(run, *changes_to(run)[_NO_HOST]))
    return notes


def _what_binds_next(without_host: FinishedRun) -> str:
    if not without_host.makespan_s:
        return "The host binds, and without it nothing is left."
    _, cause, time_s = path_terms(without_host)[0]
    return (
        f"The host binds. Without it, {cause} would bind next, with {time_s / without_host.makespan_s:.0%} of the "
        f"{show_time(without_host.makespan_s)} that remain."
    )


def _halved(phase: Phase) -> Phase:
    return phase.scaled(0.5) if type(phase) is Compute and phase.duration else phase


def _with_faster_workgroups(machine: Topology) -> Topology:
    device = machine.network.device
    figures = device.values if device else {}
    doubled = {name: 2 * rate for name, rate in figures.items() if name.startswith(_WORKGROUP_RATES)}
    return machine.with_device(doubled) if doubled else machine


def _doubled(machine: Topology, figures: list[str]) -> Topology:
    cards = {id(card): card for card in map(machine.accelerator, machine.gpus)}
    better = {
        key: card.with_figures(**{name: 2 * value for name in figures if (value := getattr(card, name))})
        for key, card in cards.items()
    }
    if len(better) == 1:
        return machine.with_accelerators(*better.values())
    return machine.with_accelerators({gpu: better[id(machine.accelerator(gpu))] for gpu in machine.gpus})
