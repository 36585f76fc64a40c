"""`report`: one HTML page that needs no network. A page is plain data first, so that a cluster can send it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posesweep.experiments.local import is_local_run, local_status
from posesweep.experiments.report.page import Page, write_page
from posesweep.experiments.report.runs import grid_page, local_run_page, run_page
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.platform.search.ledger import Ledger
    from posesweep.platform.status import Status

logger = logging.getLogger(__name__)

_FILE = "results/report.html"


def write_study_report(workspace: Workspace, ledger: "Ledger", status: "Status") -> Page:
    """Into the study's `results`, whose files its driver attaches to the MLflow run."""
    from posesweep.experiments.report.sweeps import sweep_page
    from posesweep.experiments.results import study_result, write_winner

    write_winner(workspace, status)  # The page names that file, and a running sweep may have a new leader.
    result = study_result(workspace, status)
    if status.plan.kind == "sweep":
        page = sweep_page(status, result, ledger.curves(status.stage))
    else:
        page = run_page(status, result) if status.plan.kind == "train" else grid_page(result)
    write_page(page, workspace.study(status.plan.name) / _FILE)
    return page


def report(name: str, workspace: Workspace) -> dict[str, Any]:
    """Write the page of a study or a local run, and attach a study's to its MLflow run."""
    if is_local_run(name, workspace):
        result, folder = local_status(name, workspace), workspace.local_run(name)
        page = local_run_page(result, folder) if result["kind"] == "train" else grid_page(result)
        write_page(page, folder / _FILE)
        return {"path": str(folder / _FILE), "run_id": None, "page": page}
    from posesweep.platform.search.ledger import reading
    from posesweep.platform.status import status_of

    with reading(workspace, name) as (ledger, plan):
        status = status_of(ledger, plan, ledger.backend.held())
        page = write_study_report(workspace, ledger, status)
    path, run_id = workspace.study(name) / _FILE, status.run_id or next((t.run_id for t in status.trials), None)
    return {"path": str(path), "run_id": run_id and _attach(workspace, run_id, path), "page": page}


def _attach(workspace: Workspace, run_id: str, path: Path) -> str | None:
    from posesweep.platform.tracking.store import open_client

    try:
        open_client(workspace).log_artifact(run_id, str(path))
    except Exception as error:  # MLflow's stores share no base class, and the page itself is written.
        logger.warning("The report could not be attached to the MLflow run: %.300s", error)
        return None
    return run_id
