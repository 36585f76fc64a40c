"""A workspace's mlflow.db, under another release of MLflow: here, the installed one with one more migration."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from posesweep.platform.errors import ServiceError
from posesweep.platform.tracking.store import open_client
from posesweep.platform.workspace import Workspace


@pytest.fixture
def old(tmp_path):
    """A copy, since MLflow checks a file only once in a process."""
    (first := tmp_path / "first").mkdir()
    client = open_client(Workspace(first))
    client.create_run(client.create_experiment("mine"), tags={"note": "typed in the UI"})
    return Workspace(shutil.copytree(first, tmp_path / "möved here"))


def test_a_later_mlflow_opens_it_whole(old, tmp_path, monkeypatch):
    from mlflow.store.db import utils

    (later := tmp_path / "later").mkdir()
    (later / "later.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'later', {utils._get_latest_schema_revision()!r}\n"
        "def upgrade(): op.execute('ALTER TABLE runs ADD COLUMN later TEXT')\n"
    )

    def with_the_migration(*arguments, original=utils._get_alembic_config, **keywords):
        config = original(*arguments, **keywords)
        config.set_main_option("path_separator", "newline")
        config.set_main_option("version_locations", f"{config.get_main_option('script_location')}/versions\n{later}")
        return config

    monkeypatch.setattr(utils, "_get_alembic_config", with_the_migration)
    client = open_client(old)
    (run,) = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    assert run.data.tags["note"] == "typed in the UI"
    with closing(sqlite3.connect(old.root / "mlflow.db")) as database:
        assert database.execute("SELECT later FROM runs").fetchall() == [(None,)]


def test_an_earlier_mlflow_refuses_it_and_leaves_it_alone(old):
    with closing(sqlite3.connect(file := old.root / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    before = file.read_bytes()
    with pytest.raises(ServiceError, match="newer MLflow"):
        open_client(old)
    assert file.read_bytes() == before
