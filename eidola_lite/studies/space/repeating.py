"""What a study was given, and the command that repeats it."""

from __future__ import annotations

import inspect
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from numbers import Real
from typing import Any

from eidola_lite import units
from eidola_lite.display.names import is_time
from eidola_lite.display.summary import StudyInputs
from eidola_lite.errors import InputError
from eidola_lite.specs import load_profile, load_topology
from eidola_lite.studies.space.changes import named_changes
from eidola_lite.studies.space.labels import name_and_keys
from eidola_lite.studies.space.setups import PARTS
from eidola_lite.studies.space.space import Space, typed_values
from eidola_lite.sync.policy import Policy
from eidola_lite.topology import Topology
from eidola_lite.version import VERSION
from eidola_lite.workloads.base import Parametric

_COMMANDS = {"find_limit": "sweep", "distribution": "run"}
_FLAGS = {"terms": "term", "alternatives": "alternative", "conditions": "condition", "fold": "no-fold"}
_NO_BEARING = ("store", "workers", "scheduler")
"""These arguments don't change the answer."""


class _NeedsPython(Exception):
    """No word on a command line can stand for this argument."""


def study_inputs(study: Callable[..., Any], arguments: Mapping[str, Any], space: Space | None = None) -> StudyInputs:
    """Describe a call of one of the studies. The `space` knows the units of what it varies."""
    parameters = inspect.signature(study).parameters
    given = {
        name: arguments[name]
        for name, parameter in parameters.items()
        if name in PARTS or (name not in _NO_BEARING and not _is_default(arguments[name], parameter.default))
    }
    settings, words = {}, ["eidola-lite", _COMMANDS.get(study.__name__, study.__name__)]
    is_typable = study.__name__ == "compare" or len(_several(given["workload"])) == 1
    for name, value in (given | _seed_options(given.get("seeds", []))).items():
        try:
            texts = _texts(name, value, given, space)
        except (_NeedsPython, InputError):
            texts, is_typable = [_python(value)], False
        settings[name] = "; ".join(texts) or str(value).lower()
        flag = [] if name == "workload" else [f"--{_FLAGS.get(name, name)}"]
        words += [word for text in texts for word in (*flag, text)] or flag
    call = f"el.{study.__name__}({', '.join(f'{name}={_python(value)}' for name, value in given.items())})"
    return StudyInputs(
        settings=settings, about=[], command=shlex.join(words) if is_typable else None, call=call, version=VERSION
    )


def _seed_options(seeds: list[int]) -> dict[str, int]:
    """A command can take only seeds in a row, as their number and the first of them."""
    if len(seeds) < 2 or seeds != list(range(seeds[0], seeds[0] + len(seeds))):
        return {}
    return {"seeds": len(seeds), "seed": seeds[0]}


def _is_default(value: Any, default: Any) -> bool:
    return str(value) == str(default) or (isinstance(value, list) and not value)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _texts(name: str, value: Any, given: Mapping[str, Any], space: Space | None) -> list[str]:
    """Write an argument as the values of its option. A switch has none."""
    if isinstance(value, Iterator):  # the study has used it up
        raise _NeedsPython
    if isinstance(value, bool):
        return []
    if name in (*PARTS, "alongside"):
        return [_needed(spec_of(each)) for each in _several(value)]
    if name == "within" and isinstance(value, Mapping):
        exact = {key: units.exact_time(it) for key, it in value.items() if isinstance(it, float) and is_time(key)}
        return [f"{key}={_word(each)}" for key, each in {**value, **exact}.items()]
    if space and name in ("vary", "over"):
        return [_parameter(*each, space) for each in typed_values(value).items()]
    if name == "predict":
        return [">".join(map(_word, _several(value)))]
    if all(isinstance(each, str) for each in _several(value)) and (name != "within" or isinstance(value, str)):
        return _several(value)
    if space and name in ("alternatives", "conditions"):
        return [_change(*each, space) for each in named_changes(value, name).items()]
    if name in ("target", "within") and isinstance(value, Real) and is_time(given.get("metric", "makespan_s")):
        return [units.exact_time(float(value))]
    if space and name == "within":
        return ["..".join(space.axes[0].spec(space.axes[0].read(end, name)) for end in value)]
    return [_word(value)]


def _needed(text: str | None) -> str:
    if text is None:
        raise _NeedsPython
    return text


def _word(value: Any) -> str:
    return _needed(str(value) if isinstance(value, str | Real | os.PathLike) else None)


def _parameter(name: str, values: Any, space: Space) -> str:
    """Write one of the parameters of `vary` or `over`, with its values."""
    if values is None or values is True:
        return name
    if isinstance(values, str):
        return f"{name}={values}"
    axis = next((each for each in space.axes if each.name == name), None)
    if axis is None or (isinstance(values, list | tuple) and all(isinstance(each, str) for each in values)):
        texts = [_needed(spec_of(each)) for each in values]
    else:
        texts = list(map(_word, axis.labels)) or list(map(axis.spec, axis.scales))
    if any(re.search(r"(?<!\d[eE])\+|,|\.\.", text) for text in texts):  # it would be read as several values
        raise _NeedsPython
    return f"{name}={'+'.join(texts)}"


def _change(name: str, changes: Mapping[str, Any], space: Space) -> str:
    """Write an alternative or a condition."""
    texts = {key: _needed(spec_of(value)) if key in PARTS else _word(value) for key, value in changes.items()}
    # Python takes numbers for times and rates, where a command needs their units. Those are refused here.
    space.setups[0].rehearse({key: texts[key] for key, value in changes.items() if isinstance(value, Real)})
    text = "; ".join(f"{key}={value}" for key, value in texts.items())
    return text if name == text else _needed(f"{name}: {text}" if text and "=" not in name else None)


def _python(value: Any) -> str:
    """Write an argument as Python. A function or a class stands by its name, and another object as it prints."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_python(key)}: {_python(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_python, value))}]"
    if hasattr(value, "tolist"):
        return _python(value.tolist())
    return getattr(value, "__name__", None) or repr(os.fspath(value) if isinstance(value, os.PathLike) else value)


def spec_of(given: Any, changes: Mapping[str, str] | None = None) -> str | None:
    """Write the spec of a workload, a machine or a policy, with some keys changed. If none makes it, give None."""
    if isinstance(given, Policy):
        return str(given) if is_dataclass(given) and type(given).__module__.startswith("eidola_lite.") else None
    origin = given.network.origin if isinstance(given, Topology) else None
    if not (isinstance(given, str | os.PathLike | Parametric) or (origin and isinstance(origin[0], str))):
        return None
    name, keys = name_and_keys(given)
    keys = {key: value for key, value in {**keys, **(changes or {})}.items() if value is not None}
    spec = f"{name}:{','.join(f'{key}={_text(value)}' for key, value in keys.items())}" if keys else name
    if not all(isinstance(value, str) for value in keys.values()):
        try:  # Python takes numbers for times and rates, where a spec needs their units
            (load_topology if origin else load_profile)(spec)
        except InputError:
            return None
    return spec


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "+".join(f"{key}@{factor}" for key, factor in value.items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "+".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
