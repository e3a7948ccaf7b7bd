"""YAML and JSON documents in our own formats.

Every scalar is read as text, and the field that takes it decides what it means. So a flag named `on`
stays a name, `010` is ten, and a time without a unit is caught in a file though Python allows it.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import yaml

from eidola_lite.errors import InputError, listed, located, quoted, unknown
from eidola_lite.files.disk import PathLike, read_text, refuse_nul, write_text

MOST_DEPTH = 40
MOST_ALIASED = 5_000_000
"""Values that YAML aliases may stand for, in all."""


class Fields(dict[str, Any]):
    """A mapping that remembers its line in the file."""

    line: int | None = None


class _JsonComment(InputError):
    """A comment as C and JavaScript write them, which neither JSON nor YAML has."""


def place(label: str, entry: object) -> str:
    """`label`, with the entry's line where that is known."""
    line = getattr(entry, "line", None)
    return f"line {line} ({label})" if line else label


def read_document(path: PathLike) -> Any:
    """Nested lists and mappings of text, from a JSON or YAML file."""
    return parse_document(read_text(path))


def parse_document(content: str) -> Any:
    """Nested lists and mappings of text, from JSON or YAML."""
    if not content.lstrip().startswith(("{", "//", "/*")):
        return _parse_yaml(content)
    try:
        return parse_json(content, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_unique_keys)
    except _JsonComment:
        raise  # YAML would take it for a part of the next key
    except InputError as json_error:
        try:
            return _parse_yaml(content)  # flow-style YAML opens with a brace too
        except InputError:
            raise json_error from None


def parse_json(content: str, **options: Any) -> Any:
    """As `json.loads`, with errors of ours that name the place and the likely cause."""
    try:
        return json.loads(content, strict=False, **options)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        rest = content[error.pos :].strip()
        if rest.startswith(("//", "/*")):
            raise _JsonComment(f"{where}: JSON has no comments. Remove this {rest[:2]} and its text") from None
        if rest.startswith("\0"):
            refuse_nul(content)
        if rest.startswith("#"):
            raise InputError(f"{where}: JSON has no comments. Remove this # and its text") from None
        if re.match(r",\s*[}\]]", content[len(content[: error.pos + 1].rstrip("}]").rstrip()) - 1 :]):
            raise InputError(f"{where}: JSON allows no comma before a closing bracket") from None
        if error.msg.startswith("Unterminated") or (len(rest) < 6 and not rest.endswith(("}", "]"))):
            raise InputError(f"{where}: the file is cut off") from None
        raise InputError(f"{where}: not valid JSON ({error.msg}). Is the file damaged or cut off?") from None
    except RecursionError:
        raise InputError(f"the file is nested deeper than the limit of {MOST_DEPTH} levels") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("the file holds a number with thousands of digits") from None


def _unique_keys(pairs: Iterable[tuple[Any, Any]]) -> Fields:
    fields = Fields()
    for key, value in pairs:
        if not isinstance(key, str):
            raise InputError(f"a key must be a name, not {quoted(key)}")
        if key in fields:
            raise InputError(f"the key {quoted(key)} is given twice in this mapping")
        fields[key] = value
    return fields


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Counts the levels as PyYAML enters and leaves them, since its compiled composer has no limit of its own."""

    depth = 0

    def descend_resolver(self, parent: yaml.Node, index: object) -> None:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            raise InputError(f"line {_line(parent)}: nested deeper than the limit of {MOST_DEPTH} levels")

    def ascend_resolver(self) -> None:
        self.depth -= 1


def _parse_yaml(content: str) -> Any:
    refuse_nul(content)
    # Pasted from a web page, indents and the space after a key are often no-break spaces.
    content = re.sub(r"(?m)(?:^[ -]*|[:,])\xa0[\xa0 ]*", lambda found: found[0].replace("\xa0", " "), content)
    try:
        documents = [each for each in map(_values, yaml.compose_all(content, _Loader)) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = ". Is the file cut off?" if line >= content.rstrip().count("\n") else ""
        if "\t" in "".join(content.split("\n")[line : line + 1]):
            hint = ". YAML is indented with spaces, not tabs"
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"line {line + 1}: not valid YAML ({cause}){hint}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError("the file is not text: it holds control characters") from None
    if len(documents) != 1:
        raise InputError("the file holds several YAML documents" if documents else "the file is empty")
    return documents[0]


def _values(root: yaml.Node) -> Any:
    """Turn PyYAML's nodes into lists, Fields and text. An alias is a node that is met again, and shares its value."""
    made: dict[yaml.Node, tuple[Any, float]] = {}
    aliased = 0.0

    def value_and_count(node: yaml.Node) -> tuple[Any, float]:
        nonlocal aliased
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value, 1
        if node in made:
            aliased += made[node][1]
            if aliased > MOST_ALIASED:
                raise InputError(f"line {_line(node)}: aliases expand past the limit of {MOST_ALIASED:,} values")
            return made[node]
        made[node] = None, math.inf  # an alias inside its own anchor would expand without end
        is_mapping = isinstance(node, yaml.MappingNode)
        inner = [value_and_count(each) for each in (chain(*node.value) if is_mapping else node.value)]
        values = [value for value, _ in inner]
        made[node] = _fields(values, _line(node)) if is_mapping else values, 1 + sum(count for _, count in inner)
        return made[node]

    return value_and_count(root)[0]


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def _fields(keys_and_values: list[Any], line: int) -> Fields:
    with located(f"line {line}"):
        fields = _unique_keys(zip(keys_and_values[::2], keys_and_values[1::2]))
        merged = fields.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            fields |= {key: value for key, value in as_mapping(base, "what << merges").items() if key not in fields}
    fields.line = line
    return fields


def as_mapping(value: object, name: str) -> Mapping[Any, Any]:
    """The value, if it is a mapping. `name` is for the error."""
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a mapping of keys to values, not {quoted(value)}")
    return value


def as_list(value: object, name: str) -> list[Any]:
    """The value, if it is a list. `name` is for the error."""
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list, not {quoted(value)}")
    return list(value)


def fields_of(entry: object, known: Iterable[str], required: Iterable[str] = ()) -> dict[str, Any]:
    """A mapping's fields by their proper names. Case doesn't matter, and unknown keys are errors."""
    fields: dict[str, Any] = {}
    for key, value in as_mapping(entry, "this").items():
        name = key if key in known else str(key).strip().lower().replace("-", "_").replace(" ", "_")
        if name not in known:
            if value is None and str(key)[:1].isdigit():
                raise InputError(f"a comma splits a value before {quoted(key)}: drop it, or use quotes")
            raise unknown("key", key, known)
        if name in fields:
            raise InputError(f"the key {quoted(name)} is given twice")
        if value is None:
            raise InputError(f"{name} has no value. Is the file cut off?")
        fields[name] = value
    missing = [name for name in required if name not in fields]
    if missing:
        raise InputError(f"missing {listed(missing)}")
    return fields


def check_format(document: object, kind: str, newest: int = 1) -> int:
    """The version of a document that is `eidola-<kind>/<version>`, from 1 to `newest`. Any other is refused."""
    versions = {f"eidola-{kind}/{version}": version for version in range(1, newest + 1)}
    expected = f"eidola-{kind}/{newest}"
    keys = document.items() if isinstance(document, Mapping) else []
    found = next((str(value).strip().lower() for key, value in keys if str(key).lower() == "format"), None)
    if found is None:
        raise InputError(f"this is no {kind} file: it lacks the line `format: {expected}`")
    if found not in versions:
        newer = found.startswith(f"eidola-{kind}/")
        hint = ". A newer eidola_lite may read it" if newer else ""
        raise InputError(f"the format is {quoted(found)}, where {expected} was expected{hint}")
    return versions[found]


def write_document(path: PathLike, document: Mapping[str, Any]) -> None:
    """Write JSON if the name ends in `.json` or `.json.gz`, and YAML otherwise."""
    as_json = str(path).lower().endswith((".json", ".json.gz"))
    write_text(path, json.dumps(document, ensure_ascii=False) + "\n" if as_json else yaml_text(document))


def yaml_text(document: Mapping[str, Any]) -> str:
    """YAML that keeps the order of keys, and has no aliases."""

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        def ignore_aliases(self, data: object) -> bool:
            return True

    Dumper.add_multi_representer(dict, Dumper.represent_dict)  # those that were read know their lines
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
