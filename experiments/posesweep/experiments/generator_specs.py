"""A generator that a study trains, named by a preset, a spec file or a sweep's winner."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from posesweep.experiments.runs import find_checkpoint
from posesweep.experiments.spec import POSE_TRANSFER, StudySettings
from posesweep.experiments.spec_files import find_spec, read_spec
from posesweep.experiments.validation import validated
from posesweep.model.training.pose_transfer import PoseTransferConfig, changes_scales
from posesweep.platform.dotted import assign, flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def generator_spec(reference: str | dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    """`sweep:NAME` is that sweep's winner; sweeps are often named after their preset, so a bare name is the preset."""
    if isinstance(reference, dict):
        return reference
    if not reference.startswith("sweep:"):
        return read_spec(find_spec(reference))
    from posesweep.experiments.results import read_result

    name = reference.removeprefix("sweep:")
    if not (winner := read_result(workspace, name).get("winner")):
        raise UsageError(f"{reference}: {name} has no winner.")
    return dict(winner)


def generator_values(
    place: str, content: Mapping[str, Any], overrides: Mapping[str, Any], workspace: Workspace | None = None
) -> dict[str, Any]:
    """Its whole config, without what the study sets, so that a later change to its file or sweep does not reach it.

    Scales that were measured for other loss terms are dropped.
    """
    if content.get("task", POSE_TRANSFER) != POSE_TRANSFER:
        raise UsageError(f"{place}: {content['task']} does not train one of our generators.")
    values, changes = {k: v for k, v in content.items() if k not in StudySettings.model_fields}, flatten(overrides)
    if isinstance(values.get("loss"), dict) and isinstance(values["loss"].get("scales"), dict):
        values = assign(values, {"loss.scales": "calibrate"} if changes_scales(changes) else {})
    values = assign(values, changes)
    if values.get("init_from") and workspace:
        values["init_from"] = find_checkpoint(values["init_from"], workspace)
    return within(place, PoseTransferConfig, values).model_dump(mode="json", exclude={"data", "weights", "seed"})


def generator_config(values: Any) -> PoseTransferConfig:
    return PoseTransferConfig.model_validate({**values, "data": "."})


def within[Model: BaseModel](place: str, kind: type[Model], values: Mapping[str, Any]) -> Model:
    """Validate a task's config inside a study's spec, whose data it will get."""
    try:
        return validated(kind, {**values, "data": "."})
    except UsageError as error:
        raise UsageError(f"In {place}:\n{error}") from None
