"""The driver's decisions for one stage: which trial runs next, which stops, and what each ending means."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from posesweep.platform.execution.cluster import Cluster
from posesweep.platform.execution.messages import Assignment, Claim, Outcome, Progress, TicketEnded
from posesweep.platform.plan import Plan, State, TrialRecord, ranked
from posesweep.platform.search.halving import is_resting
from posesweep.platform.search.stage_ledger import StageLedger, Verdict
from posesweep.platform.storage.checkpoints import Checkpoints
from posesweep.platform.storage.folder import Stored

logger = logging.getLogger(__name__)

_STORE_SECONDS = 10
_FALSE_STARTS = 20


@dataclass
class _Attempt:
    key: str
    nodes: frozenset[str]
    counted_until: float
    started: bool = False
    verdict: Verdict = "continue"


class Dispatcher:
    def __init__(
        self, plan: Plan, ledger: StageLedger, cluster: Cluster, code_version: str, track: Callable[[TrialRecord], None]
    ) -> None:
        self.ledger, self.stage = ledger, ledger.stage
        self.nodes = cluster.nodes()
        self.stopping = False
        self.halt: str | None = None
        """Why the study cannot go on, if so."""
        self._plan, self._cluster, self._code_version, self._track = plan, cluster, code_version, track
        self._objective = self.stage.search.objective if self.stage.search else None
        self._attempts: dict[str, _Attempt] = {}
        self._deaths: dict[str, list[frozenset[str]]] = {}
        self._storage_faults: dict[str, float] = {}
        self._claimed: set[str] = set()
        self._failures = self._false_starts = 0
        self._kept: list[TrialRecord] = []
        for record in ledger.records.values():
            track(record)
            if record.finished:  # The last driver may have died before it cleaned up.
                self._retain(record)

    @property
    def unfinished(self) -> int:
        return len(self._attempts) + self.ledger.waiting

    @property
    def training(self) -> bool:
        """Whether any trial has begun its steps, and so has work to save."""
        return any(attempt.started for attempt in self._attempts.values())

    def answer(self, message: Claim | Progress | Outcome | TicketEnded) -> Any:
        if isinstance(message, Claim):
            return self._claim(message.ticket)
        if not isinstance(message, Progress):
            self.count_time()
        ticket = message.progress.ticket if isinstance(message, Outcome) else message.ticket
        attempt = self._attempts.get(ticket)
        if attempt is None:  # It never had a trial, or another of its workers has ended that already.
            if isinstance(message, TicketEnded) and message.reason and ticket not in self._claimed:
                self._never_started(message.reason)
            return isinstance(message, Progress)
        if isinstance(message, Progress):
            self._progress(attempt, message)
            return self.stopping or attempt.verdict != "continue"
        del self._attempts[ticket]
        if isinstance(message, TicketEnded):
            return self._lost(attempt, message.reason)
        record = self._absorb(attempt, message.progress)
        if message.kind == "storage":
            return self._storage_failed(record, message.reason)
        self._ended(record, message, attempt.verdict)
        return 0

    def abandon(self) -> None:
        """Pause the trials that have not answered; they keep their last checkpoints."""
        while self._attempts:
            self._track(self.ledger.pause(self.ledger.records[self._attempts.popitem()[1].key]))

    def close(self) -> None:
        """At the end of a search, the trials that still wait for a promotion are pruned."""
        for record in list(filter(is_resting, self.ledger.records.values())):
            self._finish(record, "PRUNED")

    def count_time(self) -> None:
        now = time.monotonic()
        for attempt in self._attempts.values():
            seconds, attempt.counted_until = now - attempt.counted_until, now
            record = self.ledger.records[attempt.key]
            used = seconds * self.stage.resources.devices
            changes: dict[str, Any] = {
                "seconds": record.seconds + seconds,
                "device_seconds": record.device_seconds + used,
            }
            self.ledger.records[attempt.key] = replace(record, **changes)
            self.ledger.budget.trial_seconds += used / self.ledger.budget.devices

    def _claim(self, ticket: str) -> Assignment | None:
        self._claimed.add(ticket)
        self._false_starts = 0
        if self.stopping or not self.ledger.waiting:
            return None
        record = self.ledger.claim(self._code_version)
        self._attempts[ticket] = _Attempt(record.key, frozenset(self.nodes), time.monotonic())
        self._track(record)
        logger.info("%s %s.", record.name, "continues" if record.step else "starts")
        return Assignment(
            ticket=ticket,
            task=self.stage.task,
            config=self.stage.trial_config(record.params),
            location=self._plan.trial_location(self.stage.name, record.key),
            marker=self._plan.marker,
            objective=self._objective,
            code=self._plan.code,
            copy_paths=not self._cluster.embedded,
            environment=self._cluster.worker_environment,
        )

    def _absorb(self, attempt: _Attempt, progress: Progress) -> TrialRecord:
        record = self.ledger.records[attempt.key]
        for line in progress.output.splitlines():
            logger.debug("[trial %d] %s", record.number, line)
        for warning in progress.warnings:
            logger.warning("%s: %s", record.name, warning)
        gets_further = progress.checkpoint and progress.checkpoint > (self._plan.located(record).checkpoint or "")
        if gets_further:
            self._deaths.pop(record.key, None)
            self._storage_faults.pop(record.key, None)
        metrics = {**record.metrics, **progress.metrics}
        record = self.ledger.records[record.key] = replace(
            record,
            step=progress.step or record.step,
            total_steps=progress.total_steps or record.total_steps,
            metrics=metrics,
            value=metrics.get(self._objective or ""),
            checkpoint=progress.checkpoint or record.checkpoint,
            segments=max(progress.segments, record.segments),
        )
        return record

    def _progress(self, attempt: _Attempt, progress: Progress) -> None:
        before, record = self.ledger.records[attempt.key], self._absorb(attempt, progress)
        committed = record.segments > before.segments
        if progress.judge:
            verdict = self.ledger.judge(record, *progress.judge)
            attempt.verdict = verdict if attempt.verdict == "continue" else attempt.verdict
            record = self.ledger.records[attempt.key]
        moved = committed or record.checkpoint != before.checkpoint
        if moved or time.time() - record.updated > _STORE_SECONDS:
            record = self.ledger.store(record)
        if committed:
            self._track(record)
        attempt.started = True

    def _storage_failed(self, record: TrialRecord, reason: str | None) -> float:
        """Returns the worker's rest, which grows with the fault and lets other nodes take the trial meanwhile."""
        lasted = time.monotonic() - self._storage_faults.setdefault(record.key, time.monotonic())
        logger.warning("%s: %s. Its previous checkpoint will be used.", record.name, reason)
        if lasted >= self._plan.storage.retry_seconds:
            self.halt = f"Storage keeps failing. {reason}"
        self._track(self.ledger.pause(record))
        return min(1 + lasted, 60)

    def _never_started(self, reason: str) -> None:
        self._false_starts += 1
        if self._false_starts >= _FALSE_STARTS:
            self.halt = f"Workers fail before they can take a trial; `posesweep doctor` checks each node. {reason}"

    def _ended(self, record: TrialRecord, outcome: Outcome, verdict: Verdict) -> None:
        if outcome.kind == "failed":
            self._finish(record, "FAILED", outcome.reason)
        elif outcome.kind == "stopped" and verdict == "prune":
            self._finish(record, "PRUNED")
        elif outcome.kind == "stopped":
            logger.info("%s paused at step %d.", record.name, record.step)
            self._track(self.ledger.pause(record))
        elif self.stage.search and (
            missing := [name for name in self.stage.search.signs if name not in record.metrics]
        ):
            logged = ", ".join(record.metrics) or "nothing"
            self._finish(record, "FAILED", f"The task never logged the objective {missing[0]}; it logged {logged}.")
        else:
            self._finish(replace(record, step=max(record.step, record.total_steps)), "COMPLETE")

    def _lost(self, attempt: _Attempt, reason: str | None) -> None:
        record = self.ledger.records[attempt.key]
        if reason:
            logger.debug("[trial %d] %s", record.number, reason)
        # A death counts against the trial only while no node has left since: Ray learns of lost nodes late.
        self.nodes = self._cluster.nodes()
        deaths = [nodes for nodes in (*self._deaths.get(record.key, []), attempt.nodes) if nodes <= self.nodes.keys()]
        self._deaths[record.key] = deaths
        if len(deaths) > self.stage.resources.max_restarts and not self.stopping:
            reason = f"Its process died {len(deaths)} times with no new checkpoint: a crash, or too little memory."
            self._finish(record, "FAILED", reason)
        else:
            logger.warning("%s lost its worker, and will continue from its last checkpoint.", record.name)
            self._track(self.ledger.pause(record))

    def _finish(self, record: TrialRecord, state: State, reason: str | None = None) -> None:
        value = None if state == "FAILED" else record.value
        record = self.ledger.finish(replace(record, state=state, reason=reason, value=value))
        self._track(record)
        self._retain(record)
        if state != "FAILED":
            score = "" if value is None else f": {self._objective} = {value:.4g}"
            logger.info("%s %s at step %d%s.", record.name, state.lower(), record.step, score)
            return
        logger.warning("%s failed: %s", record.name, reason)
        self._failures += 1
        if self.stage.search and self._failures >= self.stage.search.max_failures:
            self.halt = f"{self._failures} trials failed, which is search.max_failures. The last: {reason}"

    def _retain(self, finished: TrialRecord) -> None:
        """A search keeps the last checkpoint of its best few trials; a list, that of every item."""
        keep = {finished.key: 2 if finished.state == "FAILED" else 1}  # A failed item runs again on resume.
        if self.stage.search:
            candidates = [*self._kept, finished]
            self._kept = ranked(self.stage.search, candidates)[: self._plan.kept_trials]
            keep = {record.key: int(record in self._kept) for record in candidates}
            keep = {key: count for key, count in keep.items() if count == 0 or key == finished.key}
        for key, count in keep.items():
            try:
                Checkpoints(Stored(self._plan.trial_location(self.stage.name, key))).keep_newest(count)
            except OSError as error:
                logger.warning("Old checkpoints could not be removed: %s", error)
