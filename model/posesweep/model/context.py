"""What a task may ask of whatever runs it, and the plain implementation for one process."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from PIL.Image import Image

from posesweep.model.errors import InputError
from posesweep.model.formats import file_digest, replacing

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

Fetch = Callable[[str], Path]
"""A context's `fetch`."""


class RunContext(Protocol):
    """Every worker makes the same calls in the same order; what rank 0 logs and saves is kept."""

    @property
    def rank(self) -> int: ...

    @property
    def world_size(self) -> int: ...

    @property
    def device(self) -> "torch.device": ...

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Record metrics. A step that is replayed after a fault is recorded once."""

    def log_image(self, step: int, name: str, image: Image) -> None: ...

    def should_stop(self, step: int, total_steps: int) -> bool:
        """Report progress. When it answers True, save and return."""

    def restore(self) -> Path | None:
        """The folder of the newest intact checkpoint, if there is one."""

    def save(self, step: int) -> AbstractContextManager[Path]:
        """An empty folder that becomes a checkpoint, whole or not at all, when the block ends."""

    def fetch(self, location: str) -> Path:
        """A read-only local path for a file or folder, which may lie on shared storage."""


def local_path(location: str) -> Path:
    if "://" in location:
        raise InputError(f"{location}: a local run reads local paths only. Copy it here, or drop --local.")
    return Path(location)


class LocalContext:
    """Keeps a run in a folder: `checkpoints/`, `images/` and `metrics.jsonl`."""

    rank = 0
    world_size = 1
    fetch = staticmethod(local_path)

    def __init__(
        self, folder: Path, stop: Callable[[int, int], bool] = lambda step, total: False, gpu: bool = False
    ) -> None:
        self.folder = folder
        self.checkpoint: Path | None = None
        self.step = 0
        self.stopped = False
        self._stop, self._gpu = stop, gpu
        self._history: dict[int, dict[str, float]] = {}
        self._metrics_file = folder / "metrics.jsonl"
        (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
        if self._metrics_file.exists():
            for row in map(json.loads, self._metrics_file.read_text().splitlines()):
                self._history[row.pop("step")] = row

    @cached_property
    def device(self) -> "torch.device":
        import torch

        return torch.device("cuda" if self._gpu else "cpu")

    @property
    def metrics(self) -> dict[str, float]:
        """The latest value of each metric."""
        return {name: value for _, row in sorted(self._history.items()) for name, value in row.items()}

    def curve(self, metric: str) -> dict[int, float]:
        return {step: row[metric] for step, row in sorted(self._history.items()) if metric in row}

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._history.setdefault(step, {}).update({name: float(value) for name, value in metrics.items()})

    def log_image(self, step: int, name: str, image: Image) -> None:
        path = self.folder / "images" / name / f"step-{step:07d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)

    def should_stop(self, step: int, total_steps: int) -> bool:
        self.step = step
        self.stopped = self._stop(step, total_steps) and step < total_steps
        return self.stopped

    def restore(self) -> Path | None:
        for candidate in reversed(self.checkpoints()):
            if _is_intact(candidate):
                self.checkpoint, self.step = candidate, int(candidate.name)
                return candidate
            logger.warning("Checkpoint %s is damaged; falling back to the one before it.", candidate)
            candidate.rename(tempfile.mkdtemp(prefix=f"damaged-{candidate.name}-", dir=self.folder))
        return None

    @contextmanager
    def save(self, step: int) -> Iterator[Path]:
        draft, final = self.folder / "draft", self.folder / "checkpoints" / f"{step:09d}"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        files = (path for path in sorted(draft.rglob("*")) if path.is_file())
        (draft / "checksums.json").write_text(json.dumps({str(f.relative_to(draft)): file_digest(f) for f in files}))
        self.flush()
        shutil.rmtree(final, ignore_errors=True)
        self.checkpoint, self.step = draft.rename(final), step
        for old in self.checkpoints()[:-2]:
            shutil.rmtree(old)

    def flush(self) -> None:
        with replacing(self._metrics_file) as draft:
            draft.write_text("".join(json.dumps({"step": s, **row}) + "\n" for s, row in sorted(self._history.items())))

    def checkpoints(self) -> list[Path]:
        return sorted((self.folder / "checkpoints").glob("[0-9]" * 9))


def _is_intact(folder: Path) -> bool:
    try:
        expected = json.loads((folder / "checksums.json").read_bytes())
        return all(file_digest(folder / name) == checksum for name, checksum in expected.items())
    except (FileNotFoundError, ValueError):
        return False
