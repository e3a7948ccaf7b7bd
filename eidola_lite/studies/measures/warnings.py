"""The warnings of many runs, each said once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from eidola_lite.errors import counted
from eidola_lite.studies.measures.margins import together

_MOST_WARNINGS = 8
_MOST_NAMES = 3


def named_warnings(runs: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Gather the warnings of some named runs. One that not all of them have begins with the names of those that do."""
    names: set[str] = set()
    holders: dict[str, dict[str, None]] = {}
    for name, warnings in runs:
        names.add(name)
        for warning in warnings:
            holders.setdefault(warning, {})[name] = None
    found = [
        warning if len(its) == len(names) else f"{together(list(its), _MOST_NAMES)}: {warning}"
        for warning, its in holders.items()
    ]
    if (more := len(found) - _MOST_WARNINGS) > 0:
        found[_MOST_WARNINGS:] = [f"The runs have {counted(more, 'more warning')}. Simulate one alone to see its own."]
    return found
