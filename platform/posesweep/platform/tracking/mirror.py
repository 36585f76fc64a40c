"""Making MLflow show what the ledger and the journals hold. Every call can be repeated, after any fault, safely."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType

from posesweep.platform.dotted import flatten
from posesweep.platform.plan import Plan, TrialRecord
from posesweep.platform.search.config import CHANGEABLE
from posesweep.platform.search.ledger import Ledger
from posesweep.platform.secrets import MASK, is_secret, redact
from posesweep.platform.status import Status
from posesweep.platform.storage.folder import Stored
from posesweep.platform.storage.journal import read_segments
from posesweep.platform.workspace import Workspace

_TRIAL_STATUS = {
    "RUNNING": "RUNNING",
    "PAUSED": "SCHEDULED",
    "COMPLETE": "FINISHED",
    "PRUNED": "KILLED",
    "FAILED": "FAILED",
}
_STUDY_STATUS = {"running": "RUNNING", "finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


@dataclass
class _Run:
    id: str
    status: str
    state: str | None = None
    segments: int = 0
    deleted: bool = False


class Mirror:
    def __init__(self, client: MlflowClient, workspace: Workspace, ledger: Ledger, plan: Plan) -> None:
        self._client, self._ledger, self._plan = client, ledger, plan
        self._files = workspace.study(plan.name)
        self._stages = {stage.name: stage for stage in plan.stages}
        self._experiment = self._find_experiment(workspace)
        self._recorded = ledger.attributes()
        self._runs: dict[str, _Run] = {}
        self._find_runs()
        # A study of a single run needs no parent.
        self._has_parent = any(stage.search for stage in plan.stages) or any(
            item.label for stage in plan.stages for item in stage.items
        )

    def _find_experiment(self, workspace: Workspace) -> str:
        name = self._plan.experiment
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                self._client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
        artifacts = None if workspace.tracking_server else (workspace.root / "mlartifacts").as_uri()
        return self._client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})

    def _find_runs(self) -> None:
        """By their tags: a driver may have died between creating a run and noting its id."""
        query, token = f"tags.`posesweep.study_uid` = '{self._plan.uid}'", None
        while True:
            page = self._client.search_runs([self._experiment], query, ViewType.ALL, 500, ["start_time ASC"], token)
            for run in page:
                tags, deleted = run.data.tags, run.info.lifecycle_stage == "deleted"
                found = _Run(
                    run.info.run_id, run.info.status, tags.get("state"), int(tags.get("posesweep.segments", 0)), deleted
                )
                self._runs.setdefault(tags["posesweep.key"], found)
            if not (token := page.token):
                return

    def _run(self, key: str, name: str, started: float, tags: Mapping[str, str]) -> _Run:
        if key not in self._runs:
            plan = self._plan
            own = {"study": plan.name, "posesweep.study_uid": plan.uid, "posesweep.key": key}
            every = {tag: _shown(tag, value) for tag, value in {**plan.tags, **tags, **own}.items()}
            created = self._client.create_run(self._experiment, int(started * 1000) or None, every, name)
            self._runs[key] = _Run(created.info.run_id, "RUNNING")
        run = self._runs[key]
        if self._recorded.get(f"run/{key}") != run.id:
            self._ledger.set_attribute(f"run/{key}", run.id)
            self._recorded = {**self._recorded, f"run/{key}": run.id}
        return run

    def _parent(self) -> _Run:
        return self._run("parent", self._plan.name, 0, {"code_version": self._plan.code_version})

    def everything(self, status: Status) -> None:
        for stage in self._plan.stages:
            for record in self._ledger.trials(stage).values():
                self.trial(record if record.finished else replace(record, state="PAUSED"))
        self.study(status)

    def study(self, status: Status | None = None) -> None:
        """The parent run: with no `status`, of a study that is running."""
        if not self._has_parent or (run := self._parent()).deleted:
            return
        state = status.state if status else "running"
        tags = {"state": state, "reason": (status and status.reason) or ""}
        points = [
            Metric(f"floor/{name}/{metric.rpartition('/')[2]}", value, 0, 0)
            for name, scores in self._plan.baselines.items()
            for metric, value in scores.items()
        ]
        if status and (best := status.winner):
            tags |= {"best_trial": str(best.number), "best_params": json.dumps(best.params)}
            moment = int(max(trial.updated for trial in status.trials if trial.finished) * 1000)
            points.append(Metric("best_objective", best.value or 0.0, moment, sum(t.finished for t in status.trials)))
        search = self._plan.stages[0].search
        params = flatten({"search": search.model_dump(mode="json", exclude=CHANGEABLE)}) if search else {}
        self._client.log_batch(run.id, points, _params(params) if run.state is None else [], _tags(tags))
        for file in [*self._files.glob("*.yaml"), *self._files.glob("results/*")] if status else ():
            self._client.log_artifact(run.id, str(file))
        run.state = state
        self._set_status(run, _STUDY_STATUS[state], None)

    def trial(self, record: TrialRecord) -> None:
        plan, stage = self._plan, self._stages[record.stage]
        name = f"{plan.name}-{record.label or record.number}" if self._has_parent else plan.name
        nesting = {"mlflow.parentRunId": self._parent().id} if self._has_parent else {}
        run = self._run(f"{record.stage}/{record.key}", name, record.started, {"trial": str(record.number), **nesting})
        status = _TRIAL_STATUS[record.state]
        if run.deleted or (
            record.state in ("COMPLETE", "PRUNED") and (run.state, run.status) == (record.state, status)
        ):
            return
        params = _params(flatten({"task": stage.task, **stage.trial_config(record.params)})) if not run.state else []
        folder, points, segments = Stored(plan.trial_location(record.stage, record.key)), [], run.segments
        for segment in read_segments(folder, run.segments):
            # MLflow drops a point that it has with the same value and time, so sending one again is harmless.
            points += [Metric(metric, value, moment, step) for metric, step, value, moment in segment["points"]]
            for image in segment["images"]:
                self._log_image(run, folder, PurePosixPath(image))
            segments += 1
        if segments < record.segments and folder.exists():  # NFS remembers for a while that a file was absent.
            raise FileNotFoundError(f"Part of the journal in {folder.location} is not visible yet.")
        if record.state == "COMPLETE" and record.value is not None:  # Only trials that can win sort by it.
            points.append(Metric("objective", record.value, int(record.updated * 1000), record.step))
        tags = {"state": record.state, "code_version": record.code_version, "posesweep.segments": str(segments)}
        if record.reason or run.state == "FAILED":
            tags["reason"] = record.reason or ""
        if len(points) + len(params) > 900 or len(params) > 100:  # Too much for one atomic call: the tags go last.
            self._client.log_batch(run.id, points, params)
            points, params = [], []
        self._client.log_batch(run.id, points, params, _tags(tags))
        run.state, run.segments = record.state, segments
        self._set_status(run, status, int(record.updated * 1000))

    def _log_image(self, run: _Run, folder: Stored, image: PurePosixPath) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            # At the top level: the page that compares runs shows no artifact that lies in a folder.
            file = Path(scratch, "-".join(image.parts[1:]))
            (folder / str(image)).download(file)
            self._client.log_artifact(run.id, str(file))

    def _set_status(self, run: _Run, status: str, moment: int | None) -> None:
        if status != run.status:
            if status in ("RUNNING", "SCHEDULED"):
                self._client.update_run(run.id, status)
            else:
                self._client.set_terminated(run.id, status, moment)
            run.status = status


def _shown(name: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if is_secret(name, value):
        return MASK
    return (redact(text) if len(text) >= 6 and isinstance(value, str | list) else text)[:5000]


def _key(name: str) -> str:
    """MLflow refuses other characters, and one refused name would hold back the whole run."""
    return "".join(letter if letter.isalnum() or letter in "_-. " else "_" for letter in name)[:250]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(_key(name), _shown(name, value)) for name, value in values.items()]


def _tags(values: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(name, _shown(name, value)) for name, value in values.items()]
