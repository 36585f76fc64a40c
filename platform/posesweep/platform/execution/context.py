"""The run context that tasks get on a cluster."""

import errno
import io
import math
import re
import shutil
import socket
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from posesweep.platform.errors import StorageError
from posesweep.platform.execution.messages import Assignment, Progress
from posesweep.platform.secrets import redact
from posesweep.platform.storage import node_cache
from posesweep.platform.storage.checkpoints import Checkpoints
from posesweep.platform.storage.folder import Stored
from posesweep.platform.storage.journal import Journal

if TYPE_CHECKING:
    from concurrent.futures import Future

    import torch
    from PIL.Image import Image

_HEARTBEAT_SECONDS = 0.25
_COMMIT_SECONDS = 15
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_METRIC_NAME = re.compile(r"[\w-][\w. -]*(/[\w-][\w. -]*)*")


class Ask(Protocol):
    def __call__(self, message: Any) -> "Future[Any]":
        """Send a message to the driver."""


class Output(io.TextIOBase):
    """What the task prints, until the next message takes it to the study's log."""

    def __init__(self) -> None:
        self._pieces: deque[str] = deque(maxlen=5000)

    def write(self, text: str) -> int:
        self._pieces.append(text)
        return len(text)

    def take(self) -> str:
        text = "".join(self._pieces.popleft() for _ in range(len(self._pieces)))
        return text and redact(text)  # A worker's environment may hold secrets that the driver's does not.


class TrialContext:
    def __init__(
        self, assignment: Assignment, ask: Ask, output: Output, scratch: Path, rank: int, world_size: int, gpu: bool
    ) -> None:
        self.rank, self.world_size = rank, world_size
        self.stopped = False
        self._assignment, self._ask, self._output, self._scratch, self._gpu = assignment, ask, output, scratch, gpu
        self._checkpoints = Checkpoints(Stored(assignment.location))
        self._checkpoint: str | None = None
        self._step = self._total_steps = 0
        self._warnings: list[str] = []
        self._told_to_stop = False
        self._heartbeat: Future[Any] | None = None
        self._last_heartbeat, self._last_commit = 0.0, time.monotonic()
        with _storage("The metrics journal could not be read"):
            self._journal = Journal(Stored(assignment.location))
            shared = Stored(assignment.marker).exists()
        if not shared:
            raise StorageError(f"The node {socket.gethostname()} does not share the storage at {assignment.location}")

    @cached_property
    def device(self) -> "torch.device":
        import torch

        return torch.device("cuda", torch.cuda.current_device()) if self._gpu else torch.device("cpu")

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if self.rank:
            return
        step, values = int(step), {_checked(name): float(value) for name, value in metrics.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"{name} became {value} by step {step}")
        self._step = max(self._step, step)
        self._journal.add(step, values)
        if (objective := self._assignment.objective) in values:
            # Waiting for the verdict makes the step at which a trial is pruned independent of timing.
            self._told_to_stop |= self._ask(self.progress(judge=(step, values[objective]))).result()

    def log_image(self, step: int, name: str, image: "Image") -> None:
        if self.rank == 0:
            png = io.BytesIO()
            image.save(png, "PNG")
            self._journal.add_image(step, _checked(name), png.getvalue())

    def should_stop(self, step: int, total_steps: int) -> bool:
        self._step, self._total_steps = int(step), int(total_steps)
        if self.rank == 0:
            now = time.monotonic()
            if now - self._last_commit > _COMMIT_SECONDS:
                self.commit_journal()
            if self._heartbeat and self._heartbeat.done():
                self._told_to_stop |= self._heartbeat.result()
                self._heartbeat = None
            if self._heartbeat is None and now - self._last_heartbeat > _HEARTBEAT_SECONDS:
                self._heartbeat, self._last_heartbeat = self._ask(self.progress()), now
        self.stopped = bool(self._from_rank_zero(int(self._told_to_stop))) and step < total_steps
        return self.stopped

    def restore(self) -> Path | None:
        scratch = Path(tempfile.mkdtemp(dir=self._scratch))
        with _storage("The checkpoints could not be read"):
            found = self._checkpoints.newest_intact(scratch, self._warnings.append) if self.rank == 0 else None
        step = self._from_rank_zero(-1 if found is None else found)
        if step < 0:
            return None
        with _storage(f"The checkpoint of step {step} could not be read"):
            if self.rank and (fault := self._checkpoints.download(step, scratch / str(step))):
                raise OSError(f"on worker {self.rank} it {fault}")
        self._step, self._checkpoint = step, self._checkpoints.at(step).location
        return scratch / str(step)

    @contextmanager
    def save(self, step: int) -> Iterator[Path]:
        failure = f"The checkpoint of step {step} could not be written"
        with _storage(failure):
            draft = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            try:
                yield draft
            except Exception as error:
                # torch.save and others report a full disk under their own exception types.
                if getattr(error, "errno", None) in _DISK_FAULTS or shutil.disk_usage(draft).free < 2**16:
                    raise StorageError(f"{failure}: {error}") from error
                raise
            if self.rank == 0:
                self.commit_journal()  # First: no checkpoint may stand for steps whose metrics are lost.
                with _storage(failure):
                    self._checkpoint = self._checkpoints.commit(step, draft).location
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def fetch(self, location: str) -> Path:
        return node_cache.fetch(str(location), self._assignment.copy_paths)

    def commit_journal(self) -> None:
        with _storage("The metrics could not be written"):
            self._journal.commit()
        self._last_commit = time.monotonic()

    def progress(self, judge: tuple[int, float] | None = None) -> Progress:
        warnings, self._warnings = self._warnings, []
        return Progress(
            ticket=self._assignment.ticket,
            step=self._step,
            total_steps=self._total_steps,
            metrics=dict(self._journal.values),
            checkpoint=self._checkpoint,
            segments=self._journal.segments,
            output=self._output.take(),
            warnings=warnings,
            judge=judge,
        )

    def _from_rank_zero(self, value: int) -> int:
        if self.world_size == 1:
            return value
        import torch

        tensor = torch.tensor([value])  # On the CPU, so it goes over gloo and no GPU waits for it.
        torch.distributed.broadcast(tensor, 0)
        return int(tensor)


def _checked(name: str) -> str:
    if len(name) > 250 or not _METRIC_NAME.fullmatch(name):
        raise ValueError(f"MLflow cannot store the name {name!r}: use letters, digits, spaces and _ - . /")
    return name


@contextmanager
def _storage(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{failure}: {error}") from error
