"""The JSON documents that head stored folders, with their format version."""

import json
from pathlib import Path
from typing import Any

from posesweep.model.errors import InputError

FORMAT_VERSION = 1
SCORES = "scores.json"


def write_document(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def read_document(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by posesweep: {error!r}") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this posesweep reads {FORMAT_VERSION}. Upgrade it.")
    return content
