"""Running a study over a grid: on Ray, item after item in this process, or only as a plan."""

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from posesweep.experiments.grids import grid_result, planner
from posesweep.experiments.local import check_resources, local_run, local_status
from posesweep.experiments.spec import Source
from posesweep.model.context import local_path
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.platform.status import Status

logger = logging.getLogger(__name__)


def launch(
    source: Source,
    kind: str,
    workspace: Workspace,
    watch: Callable[["Status"], None] | None = None,
    origin: Mapping[str, str] | None = None,
    stored_code: str | None = None,
) -> dict[str, Any]:
    """The spec may change between launches: finished work is recognised by its hash, and the table shows this grid."""
    from posesweep.experiments import studies
    from posesweep.experiments.results import study_result
    from posesweep.platform.execution.cluster import is_shared
    from posesweep.platform.storage.node_cache import fetch

    grid = planner(kind)
    spec = grid.locate(source.content, workspace, fetch, is_shared())
    name, content = spec.name or source.stem, spec.model_dump(mode="json")

    def conclude(status: "Status") -> None:
        grid.write_reports(study_result(workspace, status), content, workspace.study(name) / "results")

    with studies.opened(workspace, name, kind) as ledger:
        plan = ledger.plan() or studies.new_plan(name, kind, spec, workspace, origin)
        work = grid.plan(spec, fetch, plan.trial_location)
        stages = [stage for stage in work.stages.values() if stage.items]
        plan = plan.model_copy(update={"stages": stages, "notes": work.notes, "tags": plan.tags | work.tags})
        return studies.drive(workspace, ledger, lambda: plan, spec, content, stored_code, watch, conclude)


def run_locally(source: Source, kind: str, workspace: Workspace) -> dict[str, Any]:
    grid = planner(kind)
    spec = grid.locate(source.content, workspace, local_path, False)
    check_resources(spec.resources)
    name, content = spec.name or f"{source.stem}-local", spec.model_dump(mode="json")
    folder = workspace.local_run(name)
    work = grid.plan(spec, local_path, lambda stage, key: f"{folder}/{stage}/{key}")
    with local_run(name, workspace, kind) as run:
        items = run.record.get("items", {})
        run.store(spec=content, notes=work.notes, tags=work.tags, items=items)
        for stage, item in work.items():
            key = stage.key_of(item)
            if items.get(key, {}).get("state") == "COMPLETE":
                continue
            logger.info("Running %s.", item.label)
            config = stage.trial_config(item.values)
            context, failure = run.perform(stage.task, config, folder / stage.name / key, spec.resources)
            items[key] = {
                "state": "FAILED" if failure else "PAUSED" if run.stopped else "COMPLETE",
                "reason": failure,
                "run_id": f"{name}/{item.label}",
                "metrics": context.metrics,
                "checkpoint": context.checkpoint and str(context.checkpoint.relative_to(folder)),
            }
            run.store(items=items)
            if run.stopped:
                break
    grid.write_reports(local_status(name, workspace), content, folder / "results")
    return local_status(name, workspace)


def preview(source: Source, kind: str, workspace: Workspace) -> dict[str, Any]:
    """All the work, none of it started."""
    from posesweep.platform.storage.node_cache import fetch

    grid = planner(kind)
    spec = grid.locate(source.content, workspace, fetch, False)
    work, name = grid.plan(spec, fetch, lambda stage, key: f"/{stage}/{key}"), spec.name or source.stem
    result = grid_result(kind, spec.model_dump(mode="json"), work.notes, {}, workspace.study(name))
    listed = [
        {"stage": stage.name, "item": item.label, "steps": item.values.get("steps")} for stage, item in work.items()
    ]
    return result | {"name": name, "state": "dry run", "tags": work.tags, "work": listed, "paths": []}
