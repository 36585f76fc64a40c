"""Writes the tables of `specs.md` from the config types: `python docs/spec_reference.py`. A test keeps them current."""

import json
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

PAGE = Path(__file__).with_name("specs.md")
_TABLE = re.compile(r"(<!-- keys of (\S+)(?: under (\S+))?(?: without (\S+))? -->\n)(?:\|.*\n)*")


def _rows(model: type[BaseModel], prefix: str, defaults: BaseModel | None = None) -> Iterator[str]:
    for name, field in model.model_fields.items():
        default, notes = getattr(defaults, name, field.default), field.description or ""
        if isinstance(default, BaseModel):
            yield from [f"| `{prefix}{name}` | | {notes} |"] * bool(notes)
            yield from _rows(type(default), f"{prefix}{name}.", default)
            continue
        kinds = (field.annotation, *get_args(field.annotation))
        if options := [option for kind in kinds if get_origin(kind) is Literal for option in get_args(kind)]:
            notes += f" Choices: {', '.join(f'`{option}`' for option in options)}."
        shown = "required" if field.is_required() else f"`{json.dumps(default, default=dict)}`".replace('"', "")
        yield f"| `{prefix}{name}` | {shown} | {notes.strip()} |"


def _table(found: re.Match[str]) -> str:
    elsewhere = set(_rows(pkgutil.resolve_name(found[4]), "")) if found[4] else ()
    rows = (row for row in _rows(pkgutil.resolve_name(found[2]), found[3] or "") if row not in elsewhere)
    return found[1] + "".join(f"{row}\n" for row in ("| Key | Default | Notes |", "|---|---|---|", *rows))


def current_page() -> str:
    return _TABLE.sub(_table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
