"""From a benchmark's spec as typed to one whose generators are written out and whose inputs are checked."""

from collections.abc import Mapping
from typing import Any

from posesweep.experiments.inputs import locate_data_and_weights
from posesweep.experiments.pose_transfer import LOCATION_KEYS, Fetch
from posesweep.experiments.reid.spec import Arm, ReidSpec
from posesweep.experiments.runs import find_checkpoint
from posesweep.experiments.spec import POSE_TRANSFER, StudySettings, require_data
from posesweep.experiments.spec_files import find_spec, read_spec
from posesweep.experiments.validation import validated
from posesweep.model.config import absolute
from posesweep.model.networks.weights import Weights
from posesweep.model.training.pose_transfer import PoseTransferConfig
from posesweep.platform.dotted import assign, flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace
from posesweep.reid.task import ReidConfig

_SET_BY_THE_GRID = (*LOCATION_KEYS, "seed", "subset", "backbone", "augment", "generated", "evaluate_on")


def parse(content: Mapping[str, Any], workspace: Workspace) -> ReidSpec:
    """Each generator becomes its whole config, so that a later change to its file or sweep does not reach the study."""
    spec = validated(ReidSpec, {**content, "data": content.get("data") or "."})
    for label in spec.backbones:
        cell_config(spec, label)
    arms = {label: _resolved(label, arm, workspace) for label, arm in spec.arms.items()}
    return spec.model_copy(update={"arms": arms})


def cell_config(spec: ReidSpec, label: str) -> ReidConfig:
    backbone = spec.backbones[label]
    values = assign(spec.training, flatten(backbone.training))
    if fixed := [key for key in values if key in _SET_BY_THE_GRID]:
        raise UsageError(f"training.{fixed[0]} is set by the benchmark itself.")
    values |= {"backbone": backbone.model_dump(exclude={"training", "seeds"}), "evaluate_on": spec.evaluate_on}
    return _within(f"training, for the backbone {label}", ReidConfig, values)


def generator_config(arm: Arm) -> PoseTransferConfig:
    assert isinstance(arm.generator, dict)
    return PoseTransferConfig.model_validate({**arm.generator, "data": "."})


def networks(spec: ReidSpec) -> list[str]:
    needs = [cell_config(spec, label).backbone.networks() for label in spec.backbones]
    needs += [generator_config(arm).networks() for arm in spec.arms.values() if arm.generator]
    return list(dict.fromkeys(name for names in needs for name in names))


def locate(content: Mapping[str, Any], workspace: Workspace, fetch: Fetch, shared: bool = False) -> ReidSpec:
    spec = parse(content, workspace)
    require_data(content)
    changes = {key: absolute(content[key]) for key in LOCATION_KEYS if content.get(key)}
    changes |= locate_data_and_weights(content, networks(spec), workspace.storage(spec.storage), workspace, shared)
    spec = spec.model_copy(update=changes)
    for name in networks(spec):
        Weights(spec.weights, fetch).path(name)
    for label in spec.backbones:
        if (backbone := cell_config(spec, label).backbone).file:
            backbone.build(Weights(None, fetch), (32, 32), False)
    return spec


def _within(place: str, kind: Any, values: Mapping[str, Any]) -> Any:
    try:
        return validated(kind, {**values, "data": "."})
    except UsageError as error:
        raise UsageError(f"In {place}:\n{error}") from None


def _resolved(label: str, arm: Arm, workspace: Workspace) -> Arm:
    if arm.folder:
        return arm.model_copy(update={"folder": absolute(arm.folder)})
    if arm.checkpoint:
        return arm.model_copy(update={"checkpoint": absolute(find_checkpoint(arm.checkpoint, workspace))})
    if arm.generator is None:
        return arm
    content = arm.generator if isinstance(arm.generator, dict) else _generator_spec(arm.generator, workspace)
    if content.get("task", POSE_TRANSFER) != POSE_TRANSFER:
        raise UsageError(f"arms.{label}.generator: {content['task']} does not train one of our generators.")
    values = assign({k: v for k, v in content.items() if k not in StudySettings.model_fields}, flatten(arm.overrides))
    if values.get("init_from"):
        values["init_from"] = find_checkpoint(values["init_from"], workspace)
    config = _within(f"arms.{label}.generator", PoseTransferConfig, values)
    generator = config.model_dump(mode="json", exclude={*LOCATION_KEYS, "seed", "subset"})
    return arm.model_copy(update={"generator": generator, "overrides": {}})


def _generator_spec(reference: str, workspace: Workspace) -> dict[str, Any]:
    """`sweep:NAME` is that sweep's winner; sweeps are often named after their preset, so a bare name is the preset."""
    if not reference.startswith("sweep:"):
        return read_spec(find_spec(reference))
    from posesweep.experiments.results import read_result

    name = reference.removeprefix("sweep:")
    if not (winner := read_result(workspace, name).get("winner")):
        raise UsageError(f"generator: {name} has no winner.")
    return dict(winner)
