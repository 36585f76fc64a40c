"""Finding the checkpoint that a user means by a study's name, an MLflow run id or a folder."""

import re
from pathlib import Path

from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def find_checkpoint(reference: str, workspace: Workspace) -> str:
    """For a sweep, its best trial's; for a run, its newest."""
    folder = Path(reference).expanduser()
    # A resumed run names a checkpoint that may be gone by now, and no longer needs it.
    if "://" in reference or folder.parent.name == "checkpoints" or (folder / "checkpoint.json").exists():
        return reference
    is_name = bool(re.fullmatch(r"[^\W_][\w.+-]*", reference))
    for run in (folder, workspace.root / "runs" / reference) if is_name else (folder,):
        if checkpoints := sorted(run.glob("checkpoints/*/checkpoint.json")):
            return str(checkpoints[-1].parent)
    if is_name and (found := _in_studies(reference, workspace)):
        return found
    raise UsageError(f"{reference} is not a checkpoint folder, nor a study or run that has a checkpoint.")


def _in_studies(reference: str, workspace: Workspace) -> str | None:
    from posesweep.platform.status import read_statuses

    for status in (status.to_json() for status in read_statuses(workspace)):
        if status["name"] == reference and status["kind"] != "reid":
            trials = [status["best"]] if status["kind"] == "sweep" else status["trials"]
        else:
            trials = [trial for trial in status["trials"] + status["other_trials"] if trial["run_id"] == reference]
        if trials and trials[0]:
            return trials[0]["checkpoint"] and str(trials[0]["checkpoint"])
    return None
