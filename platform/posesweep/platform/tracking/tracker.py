"""The thread that feeds MLflow. Training never waits for it, and what it cannot deliver now it delivers later."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from posesweep.platform.plan import Plan, TrialRecord
from posesweep.platform.search.ledger import Ledger
from posesweep.platform.status import Status
from posesweep.platform.tracking.store import open_client
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.platform.tracking.mirror import Mirror

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 180
"""How long a study that has ended waits for an MLflow that is down."""


class Tracker:
    def __init__(self, workspace: Workspace, ledger: Ledger, plan: Plan) -> None:
        self._workspace, self._ledger, self._plan = workspace, ledger, plan
        self._pending: dict[str, Callable[[Mirror], None]] = {"study": lambda mirror: mirror.study()}
        self._changed = threading.Condition()
        self._closed = False
        self._down_since: float | None = None
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        if not workspace.tracking_deferred:
            self._thread.start()

    def update(self, record: TrialRecord) -> None:
        self._queue(f"{record.stage}/{record.key}", lambda mirror: mirror.trial(record))

    def conclude(self, status: Status) -> None:
        self._queue("study", lambda mirror: mirror.study(status))

    def drain(self, give_up: Callable[[], bool]) -> None:
        began = time.monotonic()
        with self._changed:
            while self._pending and self._thread.is_alive():
                waited = time.monotonic() - max(began, self._down_since or float("inf"))
                if give_up() or waited > PATIENCE_SECONDS:
                    logger.warning(
                        "MLflow is behind. Nothing is lost: `posesweep resume %s` sends it.", self._plan.name
                    )
                    return
                self._changed.wait(0.2)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(2)

    def _queue(self, key: str, delivery: "Callable[[Mirror], None]") -> None:
        with self._changed:
            self._pending[key] = delivery
            self._changed.notify_all()

    def _deliver(self) -> None:
        mirror = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._closed)
                if self._closed:
                    return
                key, delivery = next(iter(self._pending.items()))
            try:
                mirror = mirror or self._connect()
                delivery(mirror)
            except Exception as error:  # Whatever the fault, the journals keep the data for another try.
                mirror, delivered = None, False
                if self._down_since is None:
                    self._down_since = time.monotonic()
                    logger.warning(
                        "MLflow cannot be written to. Training goes on, and its runs will follow: %.300s", error
                    )
            else:
                delivered = True
                if self._down_since is not None:
                    self._down_since = None
                    logger.warning("MLflow answers again.")
            with self._changed:
                latest = self._pending.pop(key)
                if not delivered or latest is not delivery:  # To the back, so that no one run holds up the others.
                    self._pending[key] = latest
                self._changed.notify_all()
                if not delivered:
                    self._changed.wait_for(lambda: self._closed, 2)

    def _connect(self) -> "Mirror":
        client = open_client(self._workspace)  # It must come first: it switches MLflow's telemetry off.
        from posesweep.platform.tracking.mirror import Mirror

        return Mirror(client, self._workspace, self._ledger, self._plan)
