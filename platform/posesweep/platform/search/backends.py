"""Where a ledger lies (a journal file or PostgreSQL), and the lock that admits one driver. A dead driver loses it."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import filelock
import optuna
import sqlalchemy
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock

from posesweep.platform.errors import ServiceError, UsageError
from posesweep.platform.secrets import redact
from posesweep.platform.workspace import Workspace

_LOCK_WAIT = 2.0  # `status` holds the lock for an instant, to learn whether anyone else does.


class Backend(Protocol):
    def exists(self) -> bool: ...

    def storage(self) -> optuna.storages.BaseStorage: ...

    def lock(self, wait: float = _LOCK_WAIT) -> bool:
        """Become the study's only driver, if there is no other."""

    def held(self) -> bool:
        """Whether a driver holds the lock."""

    def check_lock(self) -> None: ...

    def close(self) -> None: ...


def open_backend(workspace: Workspace, name: str) -> Backend:
    return _Postgres(workspace.ledger_url, name) if workspace.ledger_url else _Journal(workspace, name)


def study_names(workspace: Workspace) -> list[str]:
    if not workspace.ledger_url:
        return sorted(path.parent.name for path in workspace.root.glob("studies/*/ledger.log"))
    backend = _Postgres(workspace.ledger_url, "")
    try:
        with ledger_errors():
            return sorted(name for name in optuna.get_all_study_names(backend.storage()) if "/" not in name)
    finally:
        backend.close()


@contextmanager
def ledger_errors() -> Iterator[None]:
    try:
        yield
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = str(getattr(error, "orig", None) or error.__cause__ or error).splitlines()[0]
        raise ServiceError(redact(f"The ledger (POSESWEEP_LEDGER) cannot be reached: {cause}")) from None


class _SingleWriter(BaseJournalFileLock):
    """Only the driver writes. Optuna's own lock file would outlive a killed one and stall the next."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class _Journal:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self._path = workspace.study(name) / "ledger.log"
        self._lock = filelock.FileLock(self._path.with_name("driver.lock"), thread_local=False)

    def exists(self) -> bool:
        return self._path.exists()

    def storage(self) -> optuna.storages.BaseStorage:
        return optuna.storages.JournalStorage(JournalFileBackend(str(self._path), _SingleWriter()))

    def lock(self, wait: float = _LOCK_WAIT) -> bool:
        try:
            self._lock.acquire(wait)
        except filelock.Timeout:
            return False
        if self.exists() and not (content := self._path.read_bytes()).endswith(b"\n"):
            os.truncate(self._path, content.rfind(b"\n") + 1)  # The last driver died in mid-line.
        return True

    def held(self) -> bool:
        try:
            with self._lock.acquire(0):
                return False
        except filelock.Timeout:
            return True

    def check_lock(self) -> None:
        pass

    def close(self) -> None:
        self._lock.release()


class _Postgres:
    def __init__(self, url: str, name: str) -> None:
        if not url.startswith("postgresql"):
            raise UsageError("POSESWEEP_LEDGER must be a postgresql:// URL. Without it, the ledger is a journal file.")
        self._url = url.replace("postgresql://", "postgresql+psycopg://", 1)
        self._key = int.from_bytes(hashlib.sha256(f"posesweep/{name}".encode()).digest()[:7])
        self._storage: optuna.storages.RDBStorage | None = None
        # The server's keepalives free the lock within half a minute when the driver's machine vanishes.
        options = "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"
        try:
            engine = sqlalchemy.create_engine(
                self._url,
                isolation_level="AUTOCOMMIT",
                poolclass=sqlalchemy.NullPool,
                connect_args={"connect_timeout": 10, "options": options},
            )
        except ImportError as error:
            raise UsageError("A PostgreSQL ledger needs posesweep's `postgres` extra installed.") from error
        with ledger_errors():
            self._connection = engine.connect()

    def _call(self, function: str, key: int) -> bool:
        return bool(self._connection.execute(sqlalchemy.text(f"SELECT {function}(:key)"), {"key": key}).scalar())

    def exists(self) -> bool:
        return True

    def storage(self) -> optuna.storages.BaseStorage:
        self._call("pg_advisory_lock", 0)  # Two first users would both create the tables.
        self._storage = optuna.storages.RDBStorage(self._url, engine_kwargs={"pool_pre_ping": True})
        self._call("pg_advisory_unlock", 0)
        return optuna.storages.get_storage(self._storage)

    def lock(self, wait: float = _LOCK_WAIT) -> bool:
        deadline = time.monotonic() + wait
        while not self._call("pg_try_advisory_lock", self._key):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.1)
        return True

    def held(self) -> bool:
        return not (self.lock(0) and self._call("pg_advisory_unlock", self._key))

    def check_lock(self) -> None:
        """The lock lasts as long as its connection, so this raises once it is gone."""
        self._connection.execute(sqlalchemy.text("SELECT 1"))

    def close(self) -> None:
        with suppress(sqlalchemy.exc.SQLAlchemyError):
            self._connection.close()
        if self._storage:
            self._storage.engine.dispose()
