"""From a table's spec as typed to one whose base is written out and whose inputs are checked."""

from collections.abc import Mapping
from typing import Any

from posesweep.experiments.generator_specs import generator_config, generator_spec, generator_values, within
from posesweep.experiments.inputs import located_grid
from posesweep.experiments.runs import find_checkpoint, tuning_budget
from posesweep.experiments.tables.spec import Row, TableSpec
from posesweep.experiments.validation import validated
from posesweep.model.config import absolute
from posesweep.model.context import Fetch
from posesweep.model.metrics.evaluation import EvaluationConfig, ScoresConfig, default_metrics
from posesweep.model.training.pose_transfer import PoseTransferConfig, calibrated
from posesweep.platform.dotted import assign
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def parse(content: Mapping[str, Any], workspace: Workspace) -> TableSpec:
    spec = validated(TableSpec, {**content, "data": content.get("data") or "."})
    changes: dict[str, Any] = {"rows": {name: _resolved(name, row, workspace) for name, row in spec.rows.items()}}
    validation = {}
    if spec.base:
        given = generator_spec(spec.base, workspace)
        changes |= {"base": generator_values("base", given, spec.overrides, workspace), "overrides": {}}
        changes["tuning"] = spec.tuning or _tuning(spec.base, workspace)
        resources = {**(given.get("resources") or {}), **spec.resources.model_dump(exclude_unset=True)}
        changes["resources"], validation = validated(type(spec.resources), resources), changes["base"]["validation"]
    if fixed := spec.evaluation.keys() - (EvaluationConfig.model_fields.keys() - {"weights"}):
        validated(EvaluationConfig, spec.evaluation)
        raise UsageError(f"evaluation.{min(fixed)} is set by the table itself.")
    evaluation = default_metrics({"validation": validation}) | {
        k: v for k, v in spec.evaluation.items() if v is not None
    }
    settings = within("evaluation", ScoresConfig, evaluation)
    changes["evaluation"] = settings.model_dump(mode="json", include=EvaluationConfig.model_fields.keys() - {"weights"})
    spec = spec.model_copy(update=changes)
    for config in row_configs(spec).values():
        config.check_workers(spec.resources.workers)
    return spec


def row_configs(spec: TableSpec) -> dict[str, PoseTransferConfig]:
    """Of the rows that the table trains."""
    configs = {}
    for name, row in spec.rows.items():
        if row.trained:
            base = row.base or spec.base
            assert isinstance(base, dict)
            if taken := row.overrides.keys() & {"data", "weights", "seed", "init_from"}:
                raise UsageError(f"rows.{name}.overrides cannot set {min(taken)}.")
            configs[name] = generator_config(generator_values(f"rows.{name}", base, row.overrides))
    return configs


def networks(spec: TableSpec) -> list[str]:
    training = [name for config in row_configs(spec).values() for name in config.networks()]
    return list(dict.fromkeys([*EvaluationConfig(**spec.evaluation).networks(), *training]))


def locate(content: Mapping[str, Any], workspace: Workspace, fetch: Fetch, shared: bool) -> TableSpec:
    """The loss terms are put on one scale once, for the base, so that rows differ only in what they say."""
    spec = parse(content, workspace)
    spec = located_grid(spec, content, networks(spec), workspace, fetch, shared)
    storage = str(workspace.storage(spec.storage).url)
    cache = str(workspace.cache) if not shared else None if "://" in storage else f"{storage}/_cache"
    changes: dict[str, Any] = {"cache": cache}
    if isinstance(spec.base, dict) and any(row.trained and not row.base for row in spec.rows.values()):
        config = generator_config(spec.base).model_copy(update={"data": spec.data, "weights": spec.weights})
        changes["base"] = assign(spec.base, {"loss.scales": calibrated(config, fetch).loss.scales})
    return spec.model_copy(update=changes)


def _tuning(base: str | dict[str, Any], workspace: Workspace) -> str | None:
    is_sweep = isinstance(base, str) and base.startswith("sweep:")
    return tuning_budget(str(base).removeprefix("sweep:"), workspace) if is_sweep else None


def _resolved(name: str, row: Row, workspace: Workspace) -> Row:
    if row.folder:
        return row.model_copy(update={"folder": absolute(row.folder)})
    if row.runs:
        runs = [absolute(find_checkpoint(run, workspace)) for run in row.runs]
        return row.model_copy(update={"runs": runs, "tuning": row.tuning or tuning_budget(row.runs[0], workspace)})
    if row.base is None:
        return row
    base = generator_values(f"rows.{name}.base", generator_spec(row.base, workspace), {}, workspace)
    return row.model_copy(update={"base": base, "tuning": row.tuning or _tuning(row.base, workspace)})
