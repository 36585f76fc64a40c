"""What a study has found: the documents that commands return, and the winner's spec."""

from pathlib import Path
from typing import Any

from posesweep.experiments.grids import GRID_KINDS, grid_result
from posesweep.experiments.spec_files import to_yaml
from posesweep.experiments.verdict import confirmation_of, flags_of, sentence, test_of
from posesweep.model.formats import file_digest
from posesweep.platform.secrets import is_secret
from posesweep.platform.status import Status, read_status, read_statuses
from posesweep.platform.storage.folder import Stored
from posesweep.platform.workspace import Workspace


def _winner_path(workspace: Workspace, status: Status) -> Path:
    return workspace.study(status.plan.name) / "winner.yaml"


def _winner(status: Status) -> dict[str, Any] | None:
    """The best trial as a spec that `train` takes. It goes to MLflow, so secrets are left out."""
    if not status.winner:
        return None
    study = {key: status.plan.spec[key] for key in ("task", "experiment", "resources")}
    return _without_secrets({**study, **status.stage.trial_config(status.winner.params)})


def _without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if not is_secret(key, value)}
    return {key: _without_secrets(value) if isinstance(value, dict) else value for key, value in kept.items()}


def write_winner(workspace: Workspace, status: Status) -> None:
    if (winner := _winner(status)) and status.winner:
        heading = f"# Trial {status.winner.number}, the best of {status.plan.name}. Run it with `posesweep train`.\n"
        path, content = _winner_path(workspace, status), (heading + to_yaml(winner)).encode()
        if path.exists() and (old := path.read_bytes()) != content:  # The user may have edited it.
            Stored(str(path.with_name("earlier-winners") / f"{file_digest(path)[:8]}.yaml")).write(old)
        Stored(str(path)).write(content)


def study_result(workspace: Workspace, status: Status) -> dict[str, Any]:
    result = status.to_json()
    if (plan := status.plan).kind in GRID_KINDS:
        items = {trial["key"]: trial for trial in result["trials"] + result.pop("other_trials")}
        return result | grid_result(plan.kind, plan.spec, plan.notes, items, workspace.study(plan.name))
    if status.plan.kind == "train":
        trial = result["trials"][0] if result["trials"] else {}
        return result | {
            "run_id": trial.get("run_id"),
            "steps": trial.get("step", 0),
            "metrics": trial.get("metrics", {}),
            "checkpoint": trial.get("checkpoint"),
        }
    path, confirmation = _winner_path(workspace, status), confirmation_of(status)
    return result | {
        "winner": _winner(status),
        "winner_spec": str(path) if path.exists() else None,
        "verdict": sentence(status, confirmation),
        "confirmation": confirmation,
        "test": test_of(status),
        "flags": flags_of(status, confirmation),
    }


def read_result(workspace: Workspace, name: str) -> dict[str, Any]:
    return study_result(workspace, read_status(workspace, name))


def list_studies(workspace: Workspace, local_runs: list[dict[str, Any]]) -> dict[str, Any]:
    lines = []
    for result in [*(status.to_json() for status in read_statuses(workspace)), *local_runs]:
        line = {key: result.get(key) for key in ("name", "kind", "state", "planned_trials")}
        finished = sum(trial["state"] not in ("RUNNING", "PAUSED") for trial in result.get("trials", []))
        lines.append(line | {"finished_trials": finished, "best_value": (result.get("best") or {}).get("value")})
    return {"studies": lines}
