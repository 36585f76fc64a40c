"""`--local`: work in this process, with neither Ray nor MLflow. Its record is `runs/NAME/run.json`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from posesweep.experiments.grids import GRID_KINDS, grid_result
from posesweep.experiments.inputs import locate_inputs
from posesweep.experiments.logs import log_file, logging_to
from posesweep.experiments.provenance import code_version
from posesweep.experiments.spec import Source
from posesweep.experiments.spec_files import apply_overrides
from posesweep.model.context import LocalContext, local_path
from posesweep.model.errors import InputError
from posesweep.model.formats import read_document, write_document
from posesweep.model.progress import Progress
from posesweep.platform.config import Resources
from posesweep.platform.errors import UsageError
from posesweep.platform.stopping import on_stop_signals
from posesweep.platform.tasks import load_task
from posesweep.platform.workspace import Workspace


class LocalRun:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record = read_document(folder / "run.json") if (folder / "run.json").exists() else {}
        self.stopped = False
        self.failures: list[str] = []
        self._stop_reason: str | None = None
        self._progress = Progress("Step %d of %d.")

    def store(self, **changes: Any) -> None:
        self.record |= {"state": "stopped", "reason": "Its process was lost.", **changes}
        write_document(self.folder / "run.json", self.record)

    def perform(
        self, task_name: str, config: Mapping[str, Any], folder: Path, resources: Resources
    ) -> tuple[LocalContext, str | None]:
        """Returns the task's context, and why it failed, if it did."""
        task, context = load_task(task_name), LocalContext(folder, self._should_stop, gpu=resources.gpus > 0)
        failure = None
        try:
            with on_stop_signals(self._signalled):
                task.perform(config, context)
        except (FloatingPointError, InputError) as error:
            self.failures.append(failure := str(error))
        context.flush()
        self.stopped = context.stopped
        return context, failure

    def ending(self) -> tuple[str, str | None]:
        if self.stopped:
            return "stopped", self._stop_reason
        return ("failed", self.failures[0]) if self.failures else ("finished", None)

    def _signalled(self, name: str) -> None:
        if self._stop_reason == name == "SIGINT":
            raise KeyboardInterrupt
        self._stop_reason = name

    def _should_stop(self, step: int, total_steps: int) -> bool:
        self._progress(step, total_steps)
        if (self.folder / "stop").exists():
            self._stop_reason = "posesweep stop"
        return self._stop_reason is not None


@contextmanager
def local_run(name: str, workspace: Workspace, kind: str) -> Iterator[LocalRun]:
    if workspace.study(name).exists():
        raise UsageError(f"name: {name} is a study on Ray in this workspace. Give another name=.")
    folder = workspace.local_run(name)
    try:
        lock = filelock.FileLock(folder / "driver.lock").acquire(2)
    except filelock.Timeout:
        raise UsageError(f"Another process is running {name}.") from None
    with lock, logging_to(log_file(folder / "driver.log")):
        (folder / "stop").unlink(missing_ok=True)
        run = LocalRun(folder)
        if run.record.setdefault("kind", kind) != kind:
            raise UsageError(f"name: {name} is a {run.record['kind']} run. Give another name=.")
        yield run
        state, reason = run.ending()
        run.store(state=state, reason=reason)


def train_locally(source: Source, workspace: Workspace) -> dict[str, Any]:
    inputs = locate_inputs(source, "train", workspace, local_path)
    study = inputs.spec.study
    check_resources(study.resources)
    inputs = replace(inputs, name=study.name or f"{inputs.name}-local")
    with local_run(inputs.name, workspace, "train") as run:
        if "spec" in run.record:
            inputs.refuse_changes(run.record["spec"], run.record["tags"].get("data_fingerprint", ""))
        else:
            measured = inputs.measured(local_path)
            tags = measured.tags | {"code_version": code_version()}
            run.record |= {"config": measured.spec.values, "floors": measured.floors, "tags": tags}
        run.store(spec=inputs.spec.content())
        context, _ = run.perform(inputs.spec.task, run.record["config"] | inputs.locations, run.folder, study.resources)
        run.record["steps"] = context.step
    return local_status(inputs.name, workspace)


def resume_locally(name: str, overrides: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
    record = LocalRun(workspace.local_run(name)).record
    source = Source(name, apply_overrides(record["spec"], {**overrides, "name": name}))
    if record["kind"] in GRID_KINDS:
        from posesweep.experiments.grid_runs import run_locally

        return run_locally(source, record["kind"], workspace)
    return train_locally(source, workspace)


def is_local_run(name: str, workspace: Workspace) -> bool:
    return (workspace.local_run(name) / "run.json").exists()


def local_status(name: str, workspace: Workspace) -> dict[str, Any]:
    folder = workspace.local_run(name)
    record = LocalRun(folder).record
    state, reason = ("running", None) if _is_running(folder) else (record["state"], record["reason"])
    result = {
        "name": name,
        "kind": record["kind"],
        "local": True,
        "state": state,
        "reason": reason,
        "tags": record["tags"],
    }
    if record["kind"] in GRID_KINDS:
        items = {
            key: item | {"checkpoint": item.get("checkpoint") and str(folder / item["checkpoint"])}
            for key, item in record["items"].items()
        }
        return result | grid_result(record["kind"], record["spec"], record["notes"], items, folder)
    context = LocalContext(folder)
    checkpoints = context.checkpoints()
    return result | {
        "run_id": name,
        "steps": max([record.get("steps", 0), *(int(path.name) for path in checkpoints)]),
        "metrics": context.metrics,
        "checkpoint": str(checkpoints[-1]) if checkpoints else None,
        "floors": record["floors"],
    }


def stop_local_run(name: str, workspace: Workspace) -> None:
    folder = workspace.local_run(name)
    while _is_running(folder):
        (folder / "stop").touch()
        time.sleep(0.5)


def check_resources(resources: Resources) -> None:
    if resources.workers > 1:
        raise UsageError("resources.workers: --local runs in one process. Drop --local, or set resources.workers=1.")
    if resources.gpus:
        import torch

        if not torch.cuda.is_available():
            raise UsageError(
                "resources.gpus: the spec asks for a GPU, but this machine has none. Set resources.gpus=0."
            )


def _is_running(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / "driver.lock", timeout=0):
            return False
    except filelock.Timeout:
        return True
