"""What the benchmarks of pose transfer start from: a preset, the user's changes, and data."""

from collections.abc import Mapping
from typing import Any

from posesweep.experiments.built_in import DEMO_DATA, demo_data
from posesweep.experiments.pose_transfer import config_of
from posesweep.experiments.spec import load_source, parse_spec
from posesweep.model.training.pose_transfer import PoseTransferConfig
from posesweep.platform.workspace import Workspace


def data_folder(given: object, workspace: Workspace | None) -> str:
    return str(demo_data(workspace or Workspace.at()) if given in (None, DEMO_DATA) else given)


def preset_config(preset: str, changes: Mapping[str, Any], workspace: Workspace | None) -> PoseTransferConfig:
    changes = {**changes, "data": data_folder(changes.get("data"), workspace)}
    return config_of(parse_spec(load_source(preset, changes, "train").content))
