"""A spec: the study's own keys, and beside them the config of its task."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, SecretBytes, SecretStr

from posesweep.experiments.spec_files import (
    Overrides,
    apply_overrides,
    find_spec,
    parse_overrides,
    preset_names,
    read_spec,
)
from posesweep.experiments.validation import validated
from posesweep.platform.config import Name, Resources, Settings, StorageConfig
from posesweep.platform.dotted import assign, flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import MAX_TRIALS
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.tasks import load_task


class BuiltInTask(NamedTuple):
    function: str
    adapter: str


POSE_TRANSFER = "pose_transfer"
BUILT_IN_TASKS = {
    POSE_TRANSFER: BuiltInTask(
        "posesweep.model.training.pose_transfer:run", "posesweep.experiments.pose_transfer:ADAPTER"
    ),
    "text_to_pose": BuiltInTask("posesweep.model.text.text_to_pose:run", "posesweep.experiments.text_guided:ADAPTER"),
    "text_to_image": BuiltInTask("posesweep.model.text.text_to_image:run", "posesweep.experiments.text_guided:ADAPTER"),
}

Seed = Annotated[int, Field(ge=0, lt=2**32)]


def task_function(task: str) -> str:
    return BUILT_IN_TASKS[task].function if task in BUILT_IN_TASKS else task


def names_built_in(content: Mapping[str, Any]) -> bool:
    return str(content.get("task", POSE_TRANSFER)) in BUILT_IN_TASKS


def without_nulls(entries: Any) -> Any:
    """`arms.dsat=null` leaves one out."""
    return {key: entry for key, entry in entries.items() if entry is not None} if isinstance(entries, dict) else entries


class RunSettings(Settings):
    """The keys of every kind of study."""

    name: Name | None = Field(
        None, description="Default: the spec's file name; for `train`, plus a hash of the config."
    )
    experiment: str = Field("posesweep", min_length=1, max_length=250, description="The MLflow experiment.")
    tags: dict[str, str] = Field({}, description="Added to every MLflow run.")
    resources: Resources = Resources()
    storage: StorageConfig = StorageConfig()


class StudySettings(RunSettings):
    task: str = Field(
        POSE_TRANSFER, description="Or `text_to_pose`, `text_to_image`, or your own function as `my_lab.train:run`."
    )
    trials: int = Field(20, ge=1, le=MAX_TRIALS, description="Counting pruned and failed ones.")
    search: SearchConfig | None = Field(None, description="What `sweep` searches. `train` ignores it, and `trials`.")


@dataclass(frozen=True)
class Spec:
    study: StudySettings
    config: BaseModel

    @property
    def task(self) -> str:
        return task_function(self.study.task)

    @property
    def is_built_in(self) -> bool:
        return self.study.task in BUILT_IN_TASKS

    @property
    def values(self) -> dict[str, Any]:
        return dump_config(self.config)

    def content(self) -> dict[str, Any]:
        """The whole spec, every default written out."""
        return {**self.study.model_dump(mode="json"), **self.values}

    def with_values(self, changes: Mapping[str, Any]) -> "Spec":
        return Spec(self.study, validated(type(self.config), assign(self.values, changes), StudySettings.model_fields))


@dataclass(frozen=True)
class Source:
    """A spec as the user gave it, overrides applied. Its paths are still as typed, so it can go to a cluster."""

    stem: str
    content: dict[str, Any]


def load_source(spec: str | Path, overrides: Overrides, kind: str) -> Source:
    if kind == "reid" and f"reid-{spec}" in preset_names() and not Path(spec).is_file():
        spec = f"reid-{spec}"
    path, values = find_spec(spec), parse_overrides(overrides)
    content = apply_overrides(read_spec(path), values)
    if kind != "any" and (kind == "reid") != (grid_kind(content) == "reid"):
        raise UsageError(
            f"{spec} is {'not ' * (kind == 'reid')}a spec for `posesweep reid`, whose specs have `backbones`."
        )
    if kind == "train" and grid_kind(content):
        raise UsageError(f"{spec} is a table, which trains several runs. Use `posesweep sweep`.")
    if kind == "train":
        if "trials" in values:
            raise UsageError("trials: `train` makes one run. Use `sweep` for several.")
        content = {key: value for key, value in content.items() if key not in ("search", "trials")}
    else:
        _refuse_searched_overrides(content, values)
    # Modules in the current folder and beside the spec can be named in it; for a winner, so can its sweep's code.
    copies = sorted(path.parent.glob("code/*"), key=os.path.getmtime)[-1:] if path.name == "winner.yaml" else []
    folders = (str(folder.absolute()) for folder in (Path.cwd(), path.parent, *copies))
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    return Source(re.sub(r"[^\w.+-]+", "-", path.stem).strip("._+-")[:80] or "study", content)


def _refuse_searched_overrides(content: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    search = content.get("search")
    space = search.get("space") if isinstance(search, dict) else None
    for searched in space if isinstance(space, dict) else ():
        for key in flatten(values):
            if f"{key}.".startswith(f"{searched}."):
                raise UsageError(f"{key} would be ignored: {searched} is searched. Add search.space.{searched}=null.")


def parse_spec(content: Mapping[str, Any]) -> Spec:
    study = validated(
        StudySettings, {key: value for key, value in content.items() if key in StudySettings.model_fields}
    )
    task = load_task(task_function(study.task))
    if clash := task.config_type.model_fields.keys() & StudySettings.model_fields.keys():
        raise UsageError(
            f"task: the config of {study.task} has a field `{min(clash)}`, which specs reserve. Rename it."
        )
    values = {key: value for key, value in content.items() if key not in StudySettings.model_fields}
    if study.task in BUILT_IN_TASKS and not values.get("data"):
        validated(task.config_type, {**values, "data": "."}, StudySettings.model_fields)  # Report other faults first.
        require_data(values)
    spec = Spec(study, validated(task.config_type, values, StudySettings.model_fields))
    for key, dimension in study.search.space.items() if study.search else ():
        for example in dimension.examples():
            try:
                spec.with_values({key: example})
            except UsageError as error:
                raise UsageError(f"search.space.{key} can give {example}, which the task refuses:\n{error}") from None
    if study.search and (seed := study.search.confirm.seed_key) and not isinstance(flatten(spec.values).get(seed), int):
        raise UsageError(f"search.confirm.seed_key: the config has no whole number at {seed}.")
    return spec


def grid_kind(content: Mapping[str, Any]) -> str | None:
    """`reid` or `table`, for a spec that is a grid and no single task."""
    kinds = [kind for key, kind in (("backbones", "reid"), ("rows", "table")) if key in content]
    return kinds[0] if kinds and "task" not in content else None


def require_data(content: Mapping[str, Any]) -> None:
    if not content.get("data"):
        raise UsageError("data: this spec needs prepared data. Make it with `posesweep prepare`, then give data=DIR.")


def named_modules(content: Any) -> set[str]:
    """The modules of a task and of any components that a spec names as `module:Name`."""
    if isinstance(content, dict | list):
        return set().union(*map(named_modules, content.values() if isinstance(content, dict) else content))
    named = re.fullmatch(r"(\w[\w.]*):[\w.]+", content) if isinstance(content, str) else None
    return {named[1]} if named else set()


def dump_config(config: BaseModel) -> dict[str, Any]:
    """A config as JSON values, with absolute paths, since workers may start in other folders."""
    typed = flatten(config.model_dump(by_alias=True, round_trip=True))
    for key, value in typed.items():
        if isinstance(value, SecretStr | SecretBytes):
            raise UsageError(f"{key} is a secret, and configs are stored and logged. Read it from the environment.")
    paths = {key: str(value.expanduser().absolute()) for key, value in typed.items() if isinstance(value, Path)}
    return assign(config.model_dump(mode="json", by_alias=True, round_trip=True), paths)
