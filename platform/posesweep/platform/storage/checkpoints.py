"""A trial's checkpoints. The manifest is written last and holds each file's hash, so a partial one is never used."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from posesweep.platform.storage.folder import Stored

_MANIFEST = "posesweep-manifest.json"


class Checkpoints:
    def __init__(self, trial: Stored) -> None:
        self._folder = trial / "checkpoints"

    def at(self, step: int) -> Stored:
        return self._folder / f"{step:09d}"

    def steps(self) -> list[int]:
        return [int(name) for name in self._folder.names() if name.isdecimal()]

    def commit(self, step: int, draft: Path) -> Stored:
        """Store the files of `draft`, and keep one older checkpoint to fall back on."""
        target, hashes = self.at(step), {}
        (target / _MANIFEST).remove()
        for path in sorted(path for path in draft.rglob("*") if path.is_file()):
            name = path.relative_to(draft).as_posix()
            hashes[name] = _hash(path)
            (target / name).upload(path)
        (target / _MANIFEST).write(json.dumps({"format_version": 1, "step": step, "sha256": hashes}).encode())
        self.keep_newest(2)
        return target

    def download(self, step: int, destination: Path) -> str | None:
        """Copy a checkpoint into `destination`, and say what is wrong with it, if anything."""
        source = self.at(step)
        destination.mkdir(parents=True)
        try:
            hashes = dict(json.loads((source / _MANIFEST).read())["sha256"])
        except FileNotFoundError:
            return "was never finished"
        except (ValueError, KeyError, TypeError):
            return "has a damaged manifest"
        present = source.files()
        for name, expected in hashes.items():
            if name not in present:  # This also refuses names that lead outside the folder.
                return f"lacks {name}"
            (source / name).download(destination / name)
            if _hash(destination / name) != expected:
                return f"has a damaged {name}"
        return None

    def newest_intact(self, scratch: Path, warn: Callable[[str], None]) -> int | None:
        """The step of the checkpoint now in `scratch/STEP`. Damaged ones are removed: their steps will run again."""
        for step in reversed(self.steps()):
            fault = self.download(step, scratch / str(step))
            if fault is None:
                return step
            warn(f"The checkpoint of step {step} {fault}; falling back to the one before it.")
            self.at(step).remove()
        return None

    def keep_newest(self, count: int) -> None:
        if count == 0:
            self._folder.remove()
        for step in self.steps()[:-count]:
            self.at(step).remove()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
