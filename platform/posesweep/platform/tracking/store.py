"""The MLflow store: the server at MLFLOW_TRACKING_URI, or an SQLite file in the workspace."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from posesweep.platform.errors import ServiceError
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

_FILE = "mlflow.db"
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
    return f"sqlite:///{quote(str(workspace.root / _FILE))}"


def open_client(workspace: Workspace) -> "MlflowClient":
    for name, value in (QUIET | _IMPATIENT).items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient, MlflowException

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if (uri := tracking_uri(workspace)) != _embedded_uri(workspace):
        return MlflowClient(uri)
    # MLflow survives neither two creators nor a kill half-way: hence the lock, and the drafts.
    with FileLock(workspace.root / ".mlflow.lock"):
        if not (workspace.root / _FILE).exists():
            _create_embedded(workspace)
        try:
            return MlflowClient(uri)
        except MlflowException as error:
            if "out-of-date database schema" not in str(error):
                raise
        _upgrade_embedded(workspace)
        return MlflowClient(uri)


@contextmanager
def _draft(workspace: Workspace) -> Iterator[Workspace]:
    folder = workspace.root / ".mlflow-draft"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield Workspace(folder)
    finally:
        shutil.rmtree(folder)


def _create_embedded(workspace: Workspace) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with _draft(workspace) as draft:
        SqlAlchemyStore(_embedded_uri(draft), (workspace.root / "mlartifacts").as_uri()).engine.dispose()
        (draft.root / _FILE).rename(workspace.root / _FILE)


def _upgrade_embedded(workspace: Workspace) -> None:
    """MLflow refuses the file of an earlier release of its own until that is migrated."""
    from mlflow.db import upgrade

    file = workspace.root / _FILE
    with _draft(workspace) as draft:
        _copy_database(file, draft.root / _FILE)
        try:
            upgrade.main([_embedded_uri(draft)], standalone_mode=False)
        except Exception as error:  # Alembic, SQLAlchemy and MLflow share no base class.
            raise ServiceError(
                f"{file} cannot be migrated ({error}). If a newer MLflow wrote it, install that one."
            ) from error
        _copy_database(draft.root / _FILE, file)


def _copy_database(source: Path, target: Path) -> None:
    """In one transaction, so that other processes may have either open."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
