"""Validating settings, with messages that name the key and, for a misspelt one, the nearest valid key."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from posesweep.platform.dotted import flatten
from posesweep.platform.errors import UsageError

_MOST_SHOWN = 10


def validated[Model: BaseModel](kind: type[Model], values: Mapping[str, Any], other_keys: Iterable[str] = ()) -> Model:
    """Unknown keys are refused even where a user's own model would ignore them."""
    try:
        return kind.model_validate(values, extra="forbid")
    except ValidationError as error:
        faults = error.errors()
    unknown = [_path(values, fault["loc"]) for fault in faults if fault["type"] == "extra_forbidden"]
    known = [*other_keys, *_known_keys(kind, values, unknown)] if unknown else []
    lines = []
    for fault in faults[:_MOST_SHOWN]:
        path = _path(values, fault["loc"])
        key = ".".join(map(str, path))
        if fault["type"] == "extra_forbidden":
            lines.append(f"{key}: unknown key.{_suggestion(key, known)}")
        elif fault["type"] == "value_error":
            lines.append(f"{key}{': ' if key else ''}{fault['msg'].removeprefix('Value error, ').rstrip('.')}.")
        elif fault["type"] == "missing":
            lines.append(f"{key}: a value is required.")
        else:
            lines.append(f"{key}: {fault['msg']}; got {fault['input']!r:.80}.")
    raise UsageError("\n".join(lines))


def _path(values: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """A fault's place as the user wrote it, without the names that pydantic adds for members of a union."""
    path = []
    for position, part in enumerate(location):
        if part in (values if isinstance(values, dict) else range(len(values)) if isinstance(values, list) else ()):
            values = values[part]
        elif position < len(location) - 1 or not isinstance(values, dict):
            continue
        path.append(part)
    return path


def _known_keys(kind: type[BaseModel], values: Mapping[str, Any], unknown: list[list[int | str]]) -> list[str]:
    """The keys of what the settings would be without the unknown ones; nested choices decide which exist."""
    trimmed: Any = deepcopy(dict(values))
    for path in unknown:
        parent = trimmed
        for part in path[:-1]:
            parent = parent[part]
        parent.pop(path[-1], None)  # Each member of a union reports the key.
    try:
        keys = list(flatten(kind.model_validate(trimmed).model_dump()))
    except ValidationError as error:
        keys = [*kind.model_fields, *(".".join(map(str, _path(trimmed, fault["loc"]))) for fault in error.errors())]
    return [".".join(key.split(".")[:length]) for key in keys for length in range(1, key.count(".") + 2)]


def _suggestion(key: str, known: list[str]) -> str:
    parent, _, leaf = key.rpartition(".")
    elsewhere = [other for other in known if other.endswith(f".{leaf}") or other == leaf]
    siblings = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == parent]
    close = [f"{parent}.{name}".lstrip(".") for name in get_close_matches(leaf, siblings, 1, 0.7)]
    nearest = close or elsewhere or get_close_matches(key, known, 1, 0)
    return f" Did you mean {nearest[0]}?" if nearest else ""
