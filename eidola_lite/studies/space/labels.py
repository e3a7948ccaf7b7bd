"""Names for things that are compared, which say only what differs."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from eidola_lite.errors import InputError
from eidola_lite.files.disk import exists
from eidola_lite.sync.policy import Policy
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import parse_spec
from eidola_lite.workloads.base import Parametric


def name_and_keys(thing: Any) -> tuple[str, dict[str, Any]]:
    """Take a spec apart. For an object, give what is known of the spec that would make it."""
    if isinstance(thing, Parametric):
        return thing.name, dict(thing.arguments)
    if isinstance(thing, Topology) and (origin := thing.network.origin) and isinstance(origin[0], str):
        return origin[0], dict(origin[1])
    if isinstance(thing, str | os.PathLike | Policy):
        spec = str(thing)
        try:
            return (spec, {}) if exists(spec) else parse_spec(spec)
        except InputError:  # a policy of the user's may call itself anything
            return spec, {}
    return str(getattr(thing, "name", getattr(thing, "__name__", thing))), {}


def by_difference(things: Sequence[Any], varied: Collection[str] = ()) -> tuple[str, list[str]]:
    """Find what several specs or objects share, and what tells each from the others. `varied` keys are left out.

    >>> by_difference(["step:model=small,tensor=2", "step:model=small,tensor=4"])
    ('step:model=small', ['tensor=2', 'tensor=4'])
    """
    names, keys = zip(*map(name_and_keys, things))
    if len(set(names)) == len(names) > 1 and not any(isinstance(each, str | Policy) for each in things):
        return "", list(names)  # a builder's object knows all its keys, and not which of them the user cares about
    texts = [{key: f"{key}={value}" for key, value in each.items() if key not in varied} for each in keys]
    common = {key: text for key, text in texts[0].items() if all(each.get(key) == text for each in texts)}
    are_named_alike = len(set(names)) == 1
    labels = []
    for name, each in zip(names, texts):
        own = ", ".join(text for key, text in each.items() if key not in common)
        labels.append(own or name if are_named_alike else f"{name} {own}".strip())
    shared = [names[0]] if are_named_alike else []
    if common:
        shared.append(",".join(common.values()))
    return ":".join(shared), numbered_if_alike(labels)


def numbered_if_alike(labels: Sequence[str]) -> list[str]:
    """The second `ring` becomes `ring (2)`."""
    counts = [labels[: position + 1].count(label) for position, label in enumerate(labels)]
    return [label if count == 1 else f"{label} ({count})" for label, count in zip(labels, counts)]
