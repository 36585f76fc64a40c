"""Nested settings addressed by dotted keys, as in `loss.weights.l1`."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from posesweep.platform.errors import UsageError


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def assign(nested: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `nested` in which each dotted key of `values` is replaced. A number addresses a list's item."""
    result = deepcopy(dict(nested))
    for dotted, value in values.items():
        parent: Any = result
        parts = dotted.split(".")
        while parts:
            key, parts = _next_key(parent, parts, dotted)
            if not parts:
                parent[key] = deepcopy(value)
            elif isinstance(parent, dict) and parent.get(key) is None:
                parent[key] = {}
            parent = parent[key]
    return result


def value_at(nested: Mapping[str, Any], dotted: str) -> Any:
    """Raises KeyError if there is none."""
    found: Any = nested
    parts = dotted.split(".")
    while parts:
        key, parts = _next_key(found, parts, dotted)
        found = found[key]
    return found


def _next_key(parent: Any, parts: list[str], dotted: str) -> tuple[Any, list[str]]:
    if isinstance(parent, list) and parts[0].isdecimal() and int(parts[0]) < len(parent):
        return int(parts[0]), parts[1:]
    if not isinstance(parent, dict):
        raise UsageError(f"{dotted}: {parent!r} has no {parts[0]!r} inside it.")
    for length in range(len(parts), 1, -1):  # A search space's own keys hold dots.
        if ".".join(parts[:length]) in parent:
            return ".".join(parts[:length]), parts[length:]
    return parts[0], parts[1:]
