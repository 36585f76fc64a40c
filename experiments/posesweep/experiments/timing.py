"""Timing a few steps of a task, in a process of its own: like a worker's, it starts cold and shows its memory."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from posesweep.experiments.benchmarks.hardware import peak_bytes
from posesweep.model.context import LocalContext
from posesweep.platform.config import Resources
from posesweep.platform.secrets import redact
from posesweep.platform.tasks import load_task

_WARM_UP = 2


@dataclass(frozen=True)
class Timing:
    """Times are in seconds. A report is a step that logs the objective, with the checkpoint that follows it."""

    total_steps: int
    first_report: int | None
    step: float
    launch: float
    report: float
    checkpoint_bytes: int
    image_bytes: int
    memory_bytes: int
    gpu_bytes: int


class TimingError(Exception):
    pass


def time_task(
    task: str,
    configs: list[dict[str, Any]],
    objective: str,
    resources: Resources,
    stride: int,
    steps: int,
    seconds: float,
    limit: float,
    slot: int,
) -> list[Timing]:
    """Each config runs for `steps` or `seconds`, whichever ends first. After `limit` seconds the process is ended.

    The time is taken, and a GPU is waited for, every `stride` steps. The process gets the GPU that the trial with the
    number `slot`, of those that run at once, would get.
    """
    with tempfile.TemporaryDirectory() as folder:
        request: dict[str, Any] = {"task": task, "configs": configs, "objective": objective, "gpu": resources.gpus > 0}
        request |= {"steps": steps, "seconds": seconds, "stride": stride}
        request |= {"folder": folder, "path": sys.path, "began": time.time()}
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, int(resources.cpus)))  # As Ray does.
        environment = {"OMP_NUM_THREADS": threads}
        if resources.gpus:
            gpu, visible = slot // int(1 / resources.gpus), os.environ.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=json.dumps(request),
                env=os.environ | environment,
                capture_output=True,
                text=True,
                timeout=limit,
            )
        except subprocess.TimeoutExpired:
            raise TimingError(f"a few steps took more than {limit:g} s") from None
        if done.returncode:
            raise TimingError(
                "the task failed: " + redact((done.stderr.strip() or "its process died").splitlines()[-1])
            )
        return [Timing(**timing) for timing in json.loads(Path(folder, "timings.json").read_bytes())]


class _Stopwatch(LocalContext):
    def __init__(self, folder: Path, request: Mapping[str, Any]) -> None:
        super().__init__(folder, gpu=request["gpu"])
        self._request = request
        self.moments: dict[int, float] = {}
        self.total_steps = 0

    def fetch(self, location: str) -> Path:
        from posesweep.experiments.runs import fetched

        return fetched(str(location))

    def should_stop(self, step: int, total_steps: int) -> bool:
        if step % self._request["stride"] and step < total_steps:
            return False
        if self._gpu:
            sys.modules["torch"].cuda.synchronize()
        self.moments[step], self.total_steps = time.time(), total_steps
        late = len(self.moments) > 1 and time.time() - min(self.moments.values()) > self._request["seconds"]
        return step >= self._request["steps"] or late


def _time(request: Mapping[str, Any], config: dict[str, Any], folder: Path, began: float) -> Timing:
    task, watch = load_task(request["task"]), _Stopwatch(folder, request)
    task.perform(config, watch)
    ended, reports = time.time(), list(watch.curve(request["objective"]))
    # A task that never reports its progress has run to its end, as one step.
    moments = watch.moments if len(watch.moments) > 1 else {0: began, 1: ended}
    steps = list(moments)
    spans = {step: (moments[step] - moments[before]) / (step - before) for before, step in pairwise(steps)}
    plain = [span for step, span in spans.items() if step not in reports] or list(spans.values())
    step = statistics.fmean(plain[_WARM_UP:] or plain)
    report = max(0, spans.get(reports[-1], step) - step) * request["stride"] if reports else 0
    cuda = sys.modules["torch"].cuda if request["gpu"] else None
    return Timing(
        total_steps=watch.total_steps or 1,
        first_report=reports[0] if reports else None,
        step=step,
        launch=max(0, moments[steps[-1]] - began - step * steps[-1] - report * len(reports)),
        report=report,
        checkpoint_bytes=_size(watch.checkpoint) if watch.checkpoint else 0,
        image_bytes=_size(folder / "images") // max(1, len(reports)),
        memory_bytes=peak_bytes(),
        gpu_bytes=cuda.max_memory_reserved() if cuda else 0,
    )


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


if __name__ == "__main__":
    from posesweep.platform.execution import ray_tune  # noqa: F401  A worker's imports cost time and memory too.

    asked = json.load(sys.stdin)
    sys.path += [entry for entry in asked["path"] if entry not in sys.path]
    timings = [
        asdict(_time(asked, config, Path(asked["folder"], str(number)), time.time() if number else asked["began"]))
        for number, config in enumerate(asked["configs"])
    ]
    Path(asked["folder"], "timings.json").write_text(json.dumps(timings))
