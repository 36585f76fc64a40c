"""The run that a user means by a study's name, an MLflow run id or a folder: its checkpoint, data and tuning."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posesweep.platform.config import NAME_PATTERN
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.model.data.prepared import PreparedData
    from posesweep.model.generation.trained import TrainedGenerator


def fetched(location: str) -> Path:
    """Only a URL needs the platform's storage."""
    if "://" not in location:
        return Path(location).expanduser()
    from posesweep.platform.storage.node_cache import fetch

    return fetch(location)


def load_trained(reference: str | Path, workspace: Workspace, trust_code: bool) -> "TrainedGenerator":
    """Trusted code is looked for in the current folder, and then in the copy that the run's study holds."""
    from posesweep.model.generation.trained import TrainedGenerator
    from posesweep.model.precision import best_device

    checkpoint = fetched(find_checkpoint(str(reference), workspace))
    if trust_code:
        copies = [copy for study in checkpoint.absolute().parents[3:4] for copy in study.glob("code/*")]
        folders = map(str, (Path.cwd(), *sorted(copies, key=os.path.getmtime)[-1:]))
        sys.path += [folder for folder in folders if folder not in sys.path]
    return TrainedGenerator(checkpoint, best_device(), trust_code)


def prepared_data(given: str | Path | None, checkpoint: Mapping[str, Any], workspace: Workspace) -> "PreparedData":
    """What the user names, or else what the checkpoint was trained on."""
    from posesweep.experiments.built_in import DEMO_DATA, demo_data
    from posesweep.model.data.prepared import PreparedData

    if given:
        return PreparedData(demo_data(workspace) if given == DEMO_DATA else fetched(str(given)))
    location = str(checkpoint["config"].get("data", ""))
    if "://" in location and not _is_own_url(location, workspace):
        raise UsageError(f"The checkpoint's data is at {location}. To download it, give data={location}.")
    if "://" not in location:  # The workspace may have moved.
        places = (Path(location), workspace.root / "data" / Path(location).name) if location else ()
        if not (found := next((place for place in places if (place / "manifest.json").exists()), None)):
            raise UsageError(f"The run's data is not here{location and f' ({location})'}. Give data=DIR.")
        location = str(found)
    data = PreparedData(fetched(location))
    if data.fingerprint != checkpoint["data"].get("fingerprint"):
        raise UsageError(f"{location} has changed since the run. To use it all the same, give data={location}.")
    return data


def _is_own_url(location: str, workspace: Workspace) -> bool:
    """A stranger's checkpoint must not choose what is downloaded."""
    from posesweep.platform.status import read_statuses

    return any(
        stage.locations.get("data") == location for status in read_statuses(workspace) for stage in status.plan.stages
    )


def tuning_budget(reference: str, workspace: Workspace) -> str | None:
    """For a sweep's name, what its search took."""
    if not NAME_PATTERN.fullmatch(reference) or workspace.local_run(reference).exists() or Path(reference).exists():
        return None
    from posesweep.platform.status import read_statuses

    for status in read_statuses(workspace):
        if status.plan.kind == "sweep" and reference in (status.plan.name, *(t.run_id for t in status.trials)):
            return f"{len(status.trials):,} trials, {sum(trial.step for trial in status.trials):,} steps"
    return None


def find_checkpoint(reference: str, workspace: Workspace) -> str:
    """For a sweep, its best trial's; for a run, its newest."""
    folder = Path(reference).expanduser()
    # A resumed run names a checkpoint that may be gone by now, and no longer needs it.
    if "://" in reference or folder.parent.name == "checkpoints" or (folder / "checkpoint.json").exists():
        return reference
    is_name = bool(NAME_PATTERN.fullmatch(reference))
    for run in (folder, workspace.root / "runs" / reference) if is_name else (folder,):
        if checkpoints := sorted(run.glob("checkpoints/*/checkpoint.json")):
            return str(checkpoints[-1].parent)
    if is_name and (found := _in_studies(reference, workspace)):
        return found
    raise UsageError(f"{reference} is not a checkpoint folder, nor a study or run that has a checkpoint.")


def _in_studies(reference: str, workspace: Workspace) -> str | None:
    from posesweep.platform.status import read_statuses

    for status in (status.to_json() for status in read_statuses(workspace)):
        if status["name"] == reference and status["kind"] in ("sweep", "train"):
            trials = [status["best"]] if status["kind"] == "sweep" else status["trials"]
        else:
            trials = [trial for trial in status["trials"] + status["other_trials"] if trial["run_id"] == reference]
        if trials and trials[0]:
            return trials[0]["checkpoint"] and str(trials[0]["checkpoint"])
    return None
