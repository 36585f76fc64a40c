"""From a benchmark's spec as typed to one whose generators are written out and whose inputs are checked."""

from collections.abc import Mapping
from typing import Any

from posesweep.experiments.built_in import LOCATION_KEYS
from posesweep.experiments.generator_specs import generator_config, generator_spec, generator_values, within
from posesweep.experiments.inputs import located_grid
from posesweep.experiments.reid.spec import Arm, ReidSpec
from posesweep.experiments.runs import find_checkpoint
from posesweep.experiments.validation import validated
from posesweep.model.config import absolute
from posesweep.model.context import Fetch
from posesweep.model.networks.weights import Weights
from posesweep.platform.dotted import assign, flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace
from posesweep.reid.task import ReidConfig

_SET_BY_THE_GRID = (*LOCATION_KEYS, "seed", "subset", "backbone", "augment", "generated", "evaluate_on")


def parse(content: Mapping[str, Any], workspace: Workspace) -> ReidSpec:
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
    return within(f"training, for the backbone {label}", ReidConfig, values)


def networks(spec: ReidSpec) -> list[str]:
    needs = [cell_config(spec, label).backbone.networks() for label in spec.backbones]
    needs += [generator_config(arm.generator).networks() for arm in spec.arms.values() if arm.generator]
    return list(dict.fromkeys(name for names in needs for name in names))


def locate(content: Mapping[str, Any], workspace: Workspace, fetch: Fetch, shared: bool = False) -> ReidSpec:
    spec = parse(content, workspace)
    spec = located_grid(spec, content, networks(spec), workspace, fetch, shared)
    for label in spec.backbones:
        if (backbone := cell_config(spec, label).backbone).file:
            backbone.build(Weights(None, fetch), (32, 32), False)
    return spec


def _resolved(label: str, arm: Arm, workspace: Workspace) -> Arm:
    if arm.folder:
        return arm.model_copy(update={"folder": absolute(arm.folder)})
    if arm.checkpoint:
        return arm.model_copy(update={"checkpoint": absolute(find_checkpoint(arm.checkpoint, workspace))})
    if arm.generator is None:
        return arm
    content = generator_spec(arm.generator, workspace)
    generator = generator_values(f"arms.{label}.generator", content, arm.overrides, workspace)
    return arm.model_copy(update={"generator": generator, "overrides": {}})
