"""Stored folders: written whole, and headed by a JSON document with a format version."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from posesweep.model.errors import InputError

FORMAT_VERSION = 1
_DRAFT = ".posesweep-draft-"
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


def refuse_existing(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(not path.name.startswith(_DRAFT) for path in out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another folder, or remove it.")


@contextmanager
def new_folder(out: Path, head: str) -> Iterator[Path]:
    """An empty draft that becomes `out` if the block ends well. `out` gets the file `head` only once it is whole."""
    refuse_existing(out := out.resolve())
    out.parent.mkdir(parents=True, exist_ok=True)
    existing = out.exists()  # It may be a mount point or the current folder, which cannot be replaced.
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=out if existing else out.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        for path in sorted(draft.iterdir(), key=lambda path: path.name == head) if existing else [draft]:
            path.replace(out / path.relative_to(draft))
