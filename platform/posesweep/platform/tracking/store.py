"""The MLflow store: the server at MLFLOW_TRACKING_URI, or an SQLite file in the workspace."""

import logging
import os
import shutil
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_DISABLE_AGENT_HINT": "1"}
# The tracker retries by itself. MLflow's own retries block for minutes, and could create a run twice.
_IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def tracking_uri(workspace: Workspace) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _embedded_uri(workspace)


def _embedded_uri(workspace: Workspace) -> str:
    return f"sqlite:///{quote(str(workspace.root / 'mlflow.db'))}"


def open_client(workspace: Workspace) -> "MlflowClient":
    for name, value in (QUIET | _IMPATIENT).items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if tracking_uri(workspace) == _embedded_uri(workspace):
        _create_embedded(workspace)
    return MlflowClient(tracking_uri(workspace))


def _create_embedded(workspace: Workspace) -> None:
    """Under a lock and another name: MLflow survives neither two creators nor a kill half-way."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(workspace.root / ".mlflow.lock"):
        if (workspace.root / "mlflow.db").exists():
            return
        draft = workspace.root / ".mlflow-draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        artifacts = (workspace.root / "mlartifacts").as_uri()
        SqlAlchemyStore(_embedded_uri(Workspace(draft)), artifacts).engine.dispose()
        (draft / "mlflow.db").rename(workspace.root / "mlflow.db")
        shutil.rmtree(draft)
