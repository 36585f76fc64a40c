"""From a spec as typed to one whose data, weights and starting checkpoint are located and checked."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from posesweep.experiments.runs import find_checkpoint
from posesweep.experiments.spec import RunSettings, Source, Spec, parse_spec, require_data
from posesweep.platform.config import StorageConfig, weights_folder
from posesweep.platform.dotted import flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import digest
from posesweep.platform.search.config import CHANGEABLE
from posesweep.platform.workspace import Workspace

_CHANGEABLE = ("name", "trials", "tags", "resources", "storage.retry_seconds", *(f"search.{key}" for key in CHANGEABLE))


@dataclass(frozen=True)
class Inputs:
    spec: Spec
    name: str
    tags: dict[str, str] = field(default_factory=dict)
    location_keys: tuple[str, ...] = ()
    floors: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return self.tags.get("data_fingerprint", "")

    @property
    def locations(self) -> dict[str, Any]:
        return {key: self.spec.values[key] for key in self.location_keys}

    def measured(self, fetch: Callable[[str], Path]) -> "Inputs":
        """With what is found once per study and stored with it: for pose transfer, the loss scales and the floors."""
        if not self.spec.is_built_in:
            return self
        from posesweep.experiments.built_in import adapter

        spec, floors, tags = adapter(self.spec).measure(self.spec, fetch)
        return replace(self, spec=spec, floors=floors, tags=self.tags | tags)

    def refuse_changes(self, stored: dict[str, Any], stored_fingerprint: str) -> None:
        """Results under one name must be comparable, so only what does not affect them may change."""
        with suppress(UsageError):
            stored = parse_spec(stored).content()  # A later release may have added keys with defaults.
        old, new = flatten(stored), flatten(self.spec.content())
        free = tuple(f"{key}." for key in (*_CHANGEABLE, *self.location_keys))
        new["storage.url"] = new["storage.url"] or old["storage.url"]
        changed = [key for key in {**old, **new} if old.get(key) != new.get(key) and not f"{key}.".startswith(free)]
        faults = [f"{key} was {old.get(key)!r:.100}, and is now {new.get(key)!r:.100}" for key in changed[:5]]
        if stored_fingerprint != self.fingerprint:
            faults.append("the data is not the same")
        if faults:
            raise UsageError(
                f"{self.name} exists with other settings: {'; '.join(faults)}. Give a new name=, or continue "
                f"it unchanged with `posesweep resume {self.name}`."
            )


def checked_spec(source: Source, kind: str) -> Spec:
    """Everything that can be checked without reading data: so also on a laptop, for a cluster."""
    spec = parse_spec(source.content)
    if kind == "sweep" and spec.study.search is None:
        raise UsageError("search: a sweep needs search.space. `posesweep init demo` writes an example.")
    if spec.is_built_in:
        from posesweep.experiments import built_in

        return built_in.with_objective(spec)
    if spec.study.search and spec.study.search.objective is None:
        raise UsageError(f"search.objective: name the metric that {spec.study.task} logs, and give search.direction.")
    return spec


def locate_inputs(
    source: Source, kind: str, workspace: Workspace, fetch: Callable[[str], Path], shared: bool = False
) -> Inputs:
    """With `shared`, workers are on other machines, so what only this one has is copied to storage."""
    inputs = Inputs(checked_spec(source, kind), source.stem)
    if inputs.spec.is_built_in:
        inputs = _locate_built_in(inputs, source, workspace, fetch, shared)
    values = {key: value for key, value in inputs.spec.values.items() if key not in inputs.location_keys}
    # The same `train` command continues its run, and a changed one starts another.
    run_name = f"{source.stem}-{digest([inputs.spec.task, values, inputs.fingerprint])[:6]}"
    return replace(inputs, name=inputs.spec.study.name or (source.stem if kind == "sweep" else run_name))


def _locate_built_in(
    inputs: Inputs, source: Source, workspace: Workspace, fetch: Callable[[str], Path], shared: bool
) -> Inputs:
    from posesweep.experiments import built_in

    spec, storage = inputs.spec, workspace.storage(inputs.spec.study.storage)
    changes = locate_data_and_weights(source.content, built_in.networks(spec), storage, workspace, shared)
    for key in ("init_from", "pose_model"):
        if reference := source.content.get(key):
            changes[key] = find_checkpoint(reference, workspace)
    spec = spec.with_values(changes)
    tags = built_in.check_inputs(spec, fetch)
    return replace(inputs, spec=spec, tags=tags, location_keys=built_in.LOCATION_KEYS)


def located_grid[GridSpec: RunSettings](
    spec: GridSpec,
    content: Mapping[str, Any],
    networks: list[str],
    workspace: Workspace,
    fetch: Callable[[str], Path],
    shared: bool,
) -> GridSpec:
    """With its `data` and `weights` found, and every pretrained file at hand."""
    from posesweep.experiments.built_in import LOCATION_KEYS
    from posesweep.model.config import absolute
    from posesweep.model.networks.weights import Weights

    require_data(content)
    changes = {key: absolute(content[key]) for key in LOCATION_KEYS if content.get(key)}
    changes |= locate_data_and_weights(content, networks, workspace.storage(spec.storage), workspace, shared)
    for name in networks:
        Weights(changes.get("weights"), fetch).path(name)
    return spec.model_copy(update=changes)


def locate_data_and_weights(
    content: Mapping[str, Any], networks: list[str], storage: StorageConfig, workspace: Workspace, shared: bool
) -> dict[str, str]:
    """New values for `data` and `weights`, where posesweep supplies them: the demo's people, and staged files."""
    from posesweep.experiments.built_in import DEMO_DATA, demo_data

    changes = {"data": str(demo_data(workspace))} if content["data"] == DEMO_DATA else {}
    if shared or Path(weights_folder(storage.url)).exists():
        from posesweep.experiments import staging

        folder = staging.default_weights_folder(storage.url)
        if shared and changes:
            changes["data"] = staging.stage_data(Path(changes["data"]), storage.url)
        if not content.get("weights") and (shared or staging.has_weights(folder, networks)):
            staging.stage_weights(folder, networks)
            changes["weights"] = folder.location
    return changes
