"""Reading a spec's YAML, from a file or a preset, and applying `key=value` overrides."""

import io
import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from posesweep.platform.dotted import assign
from posesweep.platform.errors import UsageError
from posesweep.platform.secrets import holds_url_password

MAX_SPEC_BYTES = 256 * 1024
MAX_SPEC_VALUES = 100_000
MAX_SPEC_DEPTH = 20
PRESETS = Path(__file__).parent / "presets"
_TEXT_KEYS = ("name", "task", "experiment", "tags", "data", "weights", "init_from", "pose_model")

Overrides = Iterable[str] | Mapping[str, Any]
"""`key=value` strings as on the command line, or values by dotted key."""


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def find_spec(spec: str | Path) -> Path:
    path = Path(spec).expanduser()
    if path.is_file():
        return path
    if str(spec) in preset_names():
        return PRESETS / f"{spec}.yaml"
    nearest = get_close_matches(str(spec), preset_names(), 1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"The presets are {', '.join(preset_names())}."
    raise UsageError(f"{spec} is neither a file nor a preset. {hint}")


def read_spec(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SPEC_BYTES:
        raise UsageError(f"{path} is larger than {MAX_SPEC_BYTES >> 10} KB, the limit for a spec.")
    content = _parse(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold `key: value` lines. `posesweep init demo` writes an example.")
    # Names and tags stay as typed: 1.10 is not 1.1, nor 007 the number 7.
    typed = _parse(path.read_bytes(), str(path), "base")
    texts = [key for key in _TEXT_KEYS if content.get(key) is not None and key in typed]
    return content | {key: typed[key] for key in texts if key == "tags" or isinstance(typed[key], str)}


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(_plain(dict(overrides), "The overrides"))
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (equals and all(key.split("."))):
            raise UsageError(f"{override!r} is not an override. Write key=value, with no spaces around the sign.")
        if key in values:
            raise UsageError(f"{key} is overridden twice.")
        as_typed = (
            (key in (*_TEXT_KEYS, "search.warm_start") or key.startswith("tags."))
            and text != "null"
            and not text.startswith(("[", "{"))
        )  # name=007 stays 007.
        values[key] = _plain(text, key) if as_typed else _parse(text, key)
    return values


def apply_overrides(content: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`search.space.KEY=null` takes a key out of the search, and out of the prior and the enqueued points."""
    result, prefix = dict(content), "search.space."
    for key, value in values.items():
        search = result.get("search") or {}
        inner = key.removeprefix(prefix)
        space = search.get("space") if isinstance(search, dict) else None
        if key.startswith(prefix) and isinstance(space, dict) and (isinstance(value, dict) or inner in space):
            if isinstance(value, dict) and any(inner.startswith(f"{known}.") for known in space):
                result = assign(result, {key: value})
                continue
            space = {name: kind for name, kind in {**space, inner: value}.items() if kind is not None}
            points = search.get("enqueue") or []
            points = (
                [_without(point, inner) for point in points] if value is None and isinstance(points, list) else points
            )
            prior = search.get("prior") or {}
            result["search"] = {**search, "space": space, "enqueue": points}
            result["search"]["prior"] = _without(prior, inner) if value is None else prior
        else:
            result = assign(result, {key: value})
    return result


def _without(point: Any, key: str) -> Any:
    return {name: value for name, value in point.items() if name != key} if isinstance(point, dict) else point


def to_yaml(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    yaml.dump(dict(content), text)
    return text.getvalue()


def write_preset(preset: str, out: Path | None = None) -> Path:
    """Copy a preset, with its comments, to edit."""
    source = find_spec(preset)
    out = out or Path(f"{source.stem}.yaml")
    if out.exists():
        raise UsageError(f"{out} exists already. Choose another --out.")
    out.write_bytes(source.read_bytes())
    return out


def _parse(text: str | bytes, origin: str, schema: str = "safe") -> Any:
    """YAML 1.2, in which 2e-4 is a number and a key cannot stand twice."""
    try:
        _check_nodes(YAML(typ=schema, pure=True).compose(text), origin)
        content = YAML(typ=schema, pure=True).load(text)
    except RecursionError:
        raise UsageError(f"{origin} is nested deeper than {MAX_SPEC_DEPTH} levels.") from None
    except UsageError:
        raise
    except (YAMLError, ValueError, KeyError, TypeError, AssertionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise UsageError(f"{origin}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}") from None
    return _plain(content, origin)


def _check_nodes(root: Node | None, origin: str) -> None:
    """Aliases and merges can make a small file stand for an enormous one, which must be found before it is built."""
    pending = [root]
    for _ in range(2 * MAX_SPEC_VALUES):
        if not pending:
            return
        if isinstance(node := pending.pop(), MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, SequenceNode):
            pending += node.value
        if len(pending) > 2 * MAX_SPEC_VALUES:
            break
    raise UsageError(f"{origin} has over {MAX_SPEC_VALUES:,} values, or over {MAX_SPEC_DEPTH} levels.")


def _plain(content: Any, origin: str) -> Any:
    """As JSON values, within the limits."""
    pending, count = [(content, 0)], 0
    while pending:
        value, depth = pending.pop()
        count += 1
        if count > MAX_SPEC_VALUES or depth > MAX_SPEC_DEPTH:
            raise UsageError(f"{origin} has over {MAX_SPEC_VALUES:,} values, or over {MAX_SPEC_DEPTH} levels.")
        if isinstance(value, str) and holds_url_password(value):
            raise UsageError(f"{origin} holds a URL with a password. Specs are stored and logged: use the environment.")
        if isinstance(value, dict | list | tuple):
            pending += [(item, depth + 1) for item in (value.values() if isinstance(value, dict) else value)]
    try:
        return json.loads(json.dumps(content, default=str))
    except TypeError as error:
        raise UsageError(f"{origin}: {error}") from None
