"""The benchmark without Ray or MLflow: item after item in this process; or only its plan."""

import logging
from pathlib import Path
from typing import Any

from posesweep.experiments.local import check_resources, local_run, local_status
from posesweep.experiments.reid.inputs import locate
from posesweep.experiments.reid.planning import export_pairs, plan_work
from posesweep.experiments.reid.reports import write_reports
from posesweep.experiments.reid.table import reid_result
from posesweep.experiments.spec import Source
from posesweep.model.context import local_path
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)


def run_locally(source: Source, workspace: Workspace) -> dict[str, Any]:
    spec = locate(source.content, workspace, local_path)
    check_resources(spec.resources)
    name, content = spec.name or f"{source.stem}-local", spec.model_dump(mode="json")
    folder = workspace.local_run(name)
    work = plan_work(spec, local_path, lambda stage, key: f"{folder}/{stage}/{key}")
    with local_run(name, workspace, "reid") as run:
        items = run.record.get("items", {})
        run.store(spec=content, notes=work.notes, tags=work.tags, items=items)
        for stage, item in work.items():
            key = stage.key_of(item)
            if items.get(key, {}).get("state") == "COMPLETE":
                continue
            logger.info("Running %s.", item.label)
            config = stage.trial_config(item.values)
            context, failure = run.perform(stage.task, config, folder / stage.name / key, spec.resources)
            state = "FAILED" if failure else "PAUSED" if run.stopped else "COMPLETE"
            items[key] = {
                "state": state,
                "reason": failure,
                "run_id": f"{name}/{item.label}",
                "metrics": context.metrics,
            }
            run.store(items=items)
            if run.stopped:
                break
    write_reports(local_status(name, workspace), content, folder / "results")
    return local_status(name, workspace)


def preview(source: Source, workspace: Workspace, export_to: Path | None) -> dict[str, Any]:
    """All the work, none of it started; or the pair lists for an outside generator."""
    from posesweep.platform.storage.node_cache import fetch

    spec = locate(source.content, workspace, fetch)
    if export_to:
        return {"paths": export_pairs(spec, fetch, export_to)}
    work = plan_work(spec, fetch, lambda stage, key: f"/{stage}/{key}")
    result = reid_result(spec.model_dump(mode="json"), work.notes, {})
    listed = [
        {"stage": stage.name, "item": item.label, "steps": item.values.get("steps")} for stage, item in work.items()
    ]
    return result | {"name": spec.name or source.stem, "state": "dry run", "tags": work.tags, "work": listed}
