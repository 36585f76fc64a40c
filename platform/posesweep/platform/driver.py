"""The driver: the one process that runs a study's stages, until they end or it is told to stop."""

import logging
import time
from collections.abc import Callable
from typing import Any

import ray

from posesweep.platform.errors import ServiceError
from posesweep.platform.execution.cluster import Cluster, trials_that_fit
from posesweep.platform.execution.dispatcher import Dispatcher
from posesweep.platform.execution.ray_tune import TuneRun
from posesweep.platform.execution.switchboard import start_switchboard
from posesweep.platform.plan import Item, Plan, Stage, TrialRecord
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.halving import is_resting
from posesweep.platform.search.ledger import StoredLedger
from posesweep.platform.search.stage_ledger import StageLedger
from posesweep.platform.status import Status, status_of, stop_file
from posesweep.platform.stopping import on_stop_signals
from posesweep.platform.storage.folder import Stored
from posesweep.platform.tracking.tracker import Tracker
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

GRACE_SECONDS = 20  # Slurm and Kubernetes kill 30 seconds after SIGTERM.
_AUTOSCALING_DEMAND = 16
_STORE_SECONDS = 10

Watcher = Callable[[Status], None]
Fill = Callable[[Stage, Status, Budget], list[Item]]
"""A stage's items, once the stages before it have ended."""


class Driver:
    def __init__(
        self,
        workspace: Workspace,
        ledger: StoredLedger,
        plan: Plan,
        cluster: Cluster,
        code_version: str,
        watch: Watcher | None,
        began: float,
    ) -> None:
        """`began` is when the command started, by `time.monotonic`."""
        self._workspace, self._ledger, self._plan, self._cluster = workspace, ledger, plan, cluster
        self._code_version, self._watch = code_version, watch
        self._ending: tuple[str, str] | None = None
        self._failure: tuple[str, str] | None = None
        self._remark: str | None = None
        self._deadline = float("inf")
        self._budget = Budget.of(plan.stages[0])
        self._budget.trial_seconds = sum(map(ledger.device_seconds, plan.stages)) / self._budget.devices
        self._clock_zero = began - ledger.attributes().get("wall_seconds", 0)
        self._wall_stored = began

    def run(self, conclude: Watcher, fill: Fill | None = None) -> Status:
        """Run every stage. `conclude` may write `*.yaml` and `results/*` in the study's folder, for its MLflow run."""
        ledger, plan = self._ledger, self._plan
        stop_file(plan).remove()
        Stored(plan.marker).write(b"")
        ledger.store(plan)
        ledger.set_attribute("ending", None)
        tracker = Tracker(self._workspace, ledger, plan)
        with on_stop_signals(self._signalled):
            try:
                for position, stage in enumerate(plan.stages):
                    if self._ending is None and self._budget.capped:
                        self._update_budget(stage, self._cluster.nodes())
                    if position and fill and self._ending is None:
                        items = fill(stage, status_of(ledger, plan, running=True), self._budget)
                        stage = plan.stages[position] = stage.model_copy(update={"items": items})
                        ledger.store(plan)
                    if self._ending is None:
                        self._run_stage(stage, tracker)
                ledger.set_attribute("ending", self._ending or self._failure or ("finished", self._remark))
                status = status_of(ledger, plan, running=False)
                conclude(status)
                tracker.conclude(status)
                tracker.drain(lambda: time.monotonic() > self._deadline + 5)
            finally:
                tracker.close()
        return status_of(ledger, plan, running=False)

    def _stop(self, state: str, reason: str) -> None:
        if self._ending is None:
            self._ending, self._deadline = (state, reason), time.monotonic() + GRACE_SECONDS

    def _signalled(self, name: str) -> None:
        if self._ending and name == "SIGINT":
            self._deadline = 0
        self._stop("stopped", name)

    def _run_stage(self, stage: Stage, tracker: Tracker) -> None:
        stage_ledger = StageLedger(self._ledger, stage, self._budget)
        dispatcher = Dispatcher(self._plan, stage_ledger, self._cluster, self._code_version, tracker.update)
        if dispatcher.unfinished:
            self._count_spending(dispatcher)
        if dispatcher.unfinished and self._ending is None:
            switchboard = start_switchboard()
            tune = TuneRun(stage, switchboard, one_machine=self._cluster.embedded)
            try:
                self._serve(dispatcher, switchboard, tune)
            except ServiceError as error:
                self._stop("stopped", str(error))
            finally:
                ray.kill(switchboard)  # Any worker that is left fails at its next message, before it writes again.
                tune.close(wait=2 if self._ending else 10)
            dispatcher.abandon()
            self._ledger.set_attribute("wall_seconds", time.monotonic() - self._clock_zero)
        if self._ending is None:
            dispatcher.close()
            if (tried := len(stage_ledger.records)) < stage.trials:
                self._remark = f"Its cap left room for {tried} of {stage.trials} trials."
        records = stage_ledger.records.values()
        failed = [record for record in records if record.state == "FAILED"]
        if failed and not stage.may_fail and (stage.search is None or len(failed) == len(records)):
            self._failure = self._failure or ("failed", failed[0].reason or "")  # Later stages do what they still can.

    def _serve(self, dispatcher: Dispatcher, switchboard: Any, tune: TuneRun) -> None:
        answers: dict[int, Any] = {}
        clock, last_look = _Clock(dispatcher), 0.0
        while dispatcher.unfinished:
            if dispatcher.halt:
                self._stop("failed", dispatcher.halt)
            if self._ending and not dispatcher.stopping:
                logger.warning("Stopping (%s). Running trials save their work first.", self._ending[1].rstrip("."))
                dispatcher.stopping = True
            if dispatcher.stopping and (not dispatcher.training or time.monotonic() > self._deadline):
                break
            self._count_spending(dispatcher)
            tune.wanted = 0 if dispatcher.stopping else min(dispatcher.unfinished, self._concurrency(dispatcher))
            messages = self._exchange(switchboard, answers, 0.25)
            answers = {number: dispatcher.answer(message) for number, message in messages}
            if tune.error:
                raise ServiceError(f"Ray Tune failed: {tune.error!r}")
            if time.monotonic() - last_look > 1:
                last_look = time.monotonic()
                self._look_around(dispatcher, clock)
        self._exchange(switchboard, answers, 0)

    def _exchange(self, switchboard: Any, answers: dict[int, Any], wait: float) -> list[tuple[int, Any]]:
        reply, asked = switchboard.exchange.remote(answers, wait), time.monotonic()
        while time.monotonic() < min(asked + 120, max(self._deadline, asked + 1)):
            try:
                return list(ray.get(reply, timeout=1))
            except ray.exceptions.GetTimeoutError:
                continue
            except ray.exceptions.RayError as error:
                logger.warning("Ray says: %s", str(error)[-1500:])
                break
        raise ServiceError("The Ray cluster was lost.")

    def _update_budget(self, stage: Stage, nodes: dict[str, dict[str, float]]) -> None:
        fitting = trials_that_fit(list(nodes.values()), stage.resources)
        self._budget.concurrency = max(1, min(fitting, stage.resources.concurrent or fitting))
        self._budget.wall_seconds = time.monotonic() - self._clock_zero

    def _count_spending(self, dispatcher: Dispatcher) -> None:
        dispatcher.count_time()
        self._update_budget(dispatcher.stage, dispatcher.nodes)
        if time.monotonic() - self._wall_stored > _STORE_SECONDS:
            self._wall_stored = time.monotonic()
            self._ledger.set_attribute("wall_seconds", self._budget.wall_seconds)
        if (cap := self._budget.exceeded()) and self._ending is None:
            has_winner = self._ledger.completed(self._plan.stages[0]) > 0
            self._stop(
                "finished" if has_winner else "stopped", f"It reached {cap}. To go on, resume with a higher one."
            )

    def _concurrency(self, dispatcher: Dispatcher) -> int:
        resources = dispatcher.stage.resources
        fitting = trials_that_fit(list(dispatcher.nodes.values()), resources)
        # Tickets that cannot run yet are what makes an autoscaler add nodes.
        spare = 0 if self._cluster.embedded else 1 if dispatcher.stage.on_ray_train else _AUTOSCALING_DEMAND
        demand = fitting + spare
        return max(1, min(demand, resources.concurrent or demand))

    def _look_around(self, dispatcher: Dispatcher, clock: "_Clock") -> None:
        self._ledger.backend.check_lock()
        if not dispatcher.stopping:
            dispatcher.nodes = self._cluster.nodes()
        try:
            if stop_file(self._plan).exists():
                self._stop("stopped", "posesweep stop")
        except OSError as error:  # Trials report storage faults themselves.
            logger.debug("Storage did not answer: %s", error)
        if self._watch:
            trials = list(dispatcher.ledger.records.values())
            self._watch(Status(self._plan, dispatcher.stage, trials, "running", seconds_left=clock.seconds_left()))


class _Clock:
    """Time left, from the share of the remaining work that this launch has done."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._start, self._work_at_start = time.monotonic(), self._work()

    def _work(self) -> float:
        def done(record: TrialRecord) -> float:
            return 0 if record.finished or is_resting(record) else record.progress

        return self._dispatcher.unfinished - sum(map(done, self._dispatcher.ledger.records.values()))

    def seconds_left(self) -> float | None:
        work = self._work()
        if work >= self._work_at_start:  # Start-up says nothing of the pace.
            self._start = time.monotonic()
            return None
        return (time.monotonic() - self._start) * work / (self._work_at_start - work)
