"""Stored files and folders: written whole, and headed by a JSON document with a format version."""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from posesweep.model.data.finding import read_text
from posesweep.model.errors import InputError

FORMAT_VERSION = 1
_DRAFT = ".posesweep-draft-"
SCORES = "scores.json"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` whole or not at all."""
    draft = path.with_name(f"{_DRAFT}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_document(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1), encoding="utf-8")


def read_document(path: Path, shape: type[BaseModel] | None = None) -> dict[str, Any]:
    """It must have the fields of `shape`, and may have more."""
    try:
        content = json.loads(read_text(path))
        version = int(content["format_version"])
        if shape and version <= FORMAT_VERSION:
            shape.model_validate(content)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by posesweep: {' '.join(repr(error).split()):.300}"
        ) from error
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
