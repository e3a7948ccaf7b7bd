"""How a workload works out its metrics, as data in a result file. A loaded run that is made again then has them too."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from eidola_lite.profiles.jobs import Job, SideBySide
from eidola_lite.profiles.metrics import AsReported, OfFirstIteration
from eidola_lite.workloads.kernels.ping_pong import RoundTrip
from eidola_lite.workloads.transformer.metrics import ServingMetrics, StepMetrics

_CLASSES: dict[str, type] = {
    "jobs": SideBySide,
    "job": Job,
    "first iteration": OfFirstIteration,
    "as reported": AsReported,
    "round trip": RoundTrip,
    "training step": StepMetrics,
    "inference": ServingMetrics,
}
"""The dataclasses that a file may name. Their fields are part of the format, and hold only what JSON can."""
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def metrics_entry(value: Any) -> Any:
    """Turn a profile's `metrics`, or a part of them, into what JSON can hold."""
    if isinstance(value, list | tuple):
        return list(map(metrics_entry, value))
    if type(value) not in _NAMES:
        return value
    own = {field.name: metrics_entry(getattr(value, field.name)) for field in fields(value)}
    return {"class": _NAMES[type(value)], **own}


def read_metrics(entry: Any) -> Any:
    """Undo `metrics_entry`."""
    if isinstance(entry, list):
        return tuple(map(read_metrics, entry))
    if not isinstance(entry, dict) or "class" not in entry:
        return entry
    return _CLASSES[entry["class"]](**{name: read_metrics(value) for name, value in entry.items() if name != "class"})
