"""`train --local`: one run in this process, with neither Ray nor MLflow."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from posesweep.experiments.inputs import Inputs, locate_inputs
from posesweep.experiments.logs import log_file, logging_to
from posesweep.experiments.provenance import code_version
from posesweep.experiments.spec import Source
from posesweep.experiments.spec_files import apply_overrides
from posesweep.model.context import LocalContext, local_path
from posesweep.model.formats import read_document, write_document
from posesweep.platform.errors import UsageError
from posesweep.platform.stopping import on_stop_signals
from posesweep.platform.tasks import load_task
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)


def train_locally(source: Source, workspace: Workspace) -> dict[str, Any]:
    inputs = locate_inputs(source, "train", workspace, local_path)
    _check_resources(inputs)
    inputs = replace(inputs, name=inputs.spec.study.name or f"{inputs.name}-local")
    if workspace.study(inputs.name).exists():
        raise UsageError(f"name: {inputs.name} is a study on Ray in this workspace. Give another name=.")
    folder = workspace.local_run(inputs.name)
    with _only_runner(folder), logging_to(log_file(folder / "driver.log")):
        if is_local_run(inputs.name, workspace):
            run = read_document(folder / "run.json")
            inputs.refuse_changes(run["spec"], run["tags"].get("data_fingerprint", ""))
        else:
            measured = inputs.measured(local_path)
            tags = measured.tags | {"code_version": code_version()}
            run = {"config": measured.spec.values, "floors": measured.floors, "tags": tags}
        run |= {"spec": inputs.spec.content(), "state": "stopped", "reason": "Its process was lost."}
        _store(folder, run)
        task, watch = load_task(inputs.spec.task), _Watch(folder)
        context = LocalContext(folder, watch.should_stop, gpu=inputs.spec.study.resources.gpus > 0)
        config = task.config_type.model_validate({**run["config"], **inputs.locations})
        try:
            with on_stop_signals(watch.signalled):
                task.run(config, context)
            state, reason = ("stopped", watch.reason) if context.stopped else ("finished", None)
        except FloatingPointError as error:
            state, reason = "failed", str(error)
        context.flush()
        _store(folder, run | {"state": state, "reason": reason, "steps": context.step})
    return local_status(inputs.name, workspace)


def resume_locally(name: str, overrides: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    spec = read_document(workspace.local_run(name) / "run.json")["spec"]
    return train_locally(Source(name, apply_overrides(spec, {**overrides, "name": name})), workspace)


def is_local_run(name: str, workspace: Workspace) -> bool:
    return (workspace.local_run(name) / "run.json").exists()


def local_status(name: str, workspace: Workspace) -> dict[str, Any]:
    folder = workspace.local_run(name)
    run, context = read_document(folder / "run.json"), LocalContext(folder)
    running, checkpoints = _is_running(folder), context.checkpoints()
    return {
        "name": name,
        "kind": "local",
        "state": "running" if running else run["state"],
        "reason": None if running else run["reason"],
        "run_id": name,
        "steps": max([run.get("steps", 0), *(int(path.name) for path in checkpoints)]),
        "metrics": context.metrics,
        "checkpoint": str(checkpoints[-1]) if checkpoints else None,
        "floors": run["floors"],
        "tags": run["tags"],
    }


def stop_local_run(name: str, workspace: Workspace) -> None:
    folder = workspace.local_run(name)
    while _is_running(folder):
        (folder / "stop").touch()
        time.sleep(0.5)


def _store(folder: Path, run: dict[str, Any]) -> None:
    write_document(folder / "run.draft", run)
    (folder / "run.draft").replace(folder / "run.json")


def _check_resources(inputs: Inputs) -> None:
    resources = inputs.spec.study.resources
    if resources.workers > 1:
        raise UsageError("resources.workers: --local runs in one process. Drop --local, or set resources.workers=1.")
    if resources.gpus:
        import torch

        if not torch.cuda.is_available():
            raise UsageError(
                "resources.gpus: the spec asks for a GPU, but this machine has none. Set resources.gpus=0."
            )


@contextmanager
def _only_runner(folder: Path) -> Iterator[None]:
    try:
        lock = filelock.FileLock(folder / "driver.lock").acquire(2)
    except filelock.Timeout:
        raise UsageError(f"Another process is running {folder.name}.") from None
    with lock:
        (folder / "stop").unlink(missing_ok=True)
        yield


def _is_running(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / "driver.lock", timeout=0):
            return False
    except filelock.Timeout:
        return True


class _Watch:
    """Reports progress, and stops the run on a signal or on `posesweep stop`."""

    def __init__(self, folder: Path) -> None:
        self.reason: str | None = None
        self._folder, self._last_report = folder, time.monotonic()

    def signalled(self, name: str) -> None:
        if self.reason:
            raise KeyboardInterrupt
        self.reason = name

    def should_stop(self, step: int, total_steps: int) -> bool:
        if time.monotonic() - self._last_report > 5:
            self._last_report = time.monotonic()
            logger.info("Step %d of %d.", step, total_steps)
        if (self._folder / "stop").exists():
            self.reason = "posesweep stop"
        return self.reason is not None
