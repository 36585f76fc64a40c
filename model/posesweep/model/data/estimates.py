"""Running a model over a data set in batches, so that an interrupted `prepare` continues where it was."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from posesweep.model.formats import replacing
from posesweep.model.progress import Progress

BATCH = 16


def in_batches[Input](items: Iterable[Input], size: int) -> Iterator[list[Input]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Estimates:
    """A file per model and picture, by content, beside the prepared data until that is whole."""

    def __init__(self, out: Path) -> None:
        self.folder = out.with_name(f".{out.name}-estimates")
        self._done = 0
        self._progress = Progress("%d estimates made. If this is interrupted, the same command continues.")

    def of[Input](
        self, model: str, estimate: Callable[[list[Input]], Sequence[np.ndarray]], inputs: list[tuple[bytes, Input]]
    ) -> list[np.ndarray]:
        """Each input comes with its content."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # A folder's files may have been replaced under the same name.
        version = [(str(file), file.stat().st_mtime_ns) for file in sorted(Path(model).expanduser().glob("*"))]
        stamp = f"{model}{version}".encode()
        files = [self.folder / f"{hashlib.sha256(stamp + content).hexdigest()[:32]}.npz" for content, _ in inputs]
        missing = {file: item for file, (_, item) in zip(files, inputs, strict=True) if not file.exists()}
        for file, result in zip(missing, estimate(list(missing.values())) if missing else (), strict=True):
            with replacing(file) as draft:
                np.savez_compressed(draft, result)
        self._done += len(inputs)
        self._progress(self._done)
        return [np.load(file)["arr_0"] for file in files]

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
