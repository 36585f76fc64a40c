"""What has become of a study, read from its ledger; and asking its driver to stop."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from posesweep.platform.errors import NoSuchStudyError, ServiceError
from posesweep.platform.plan import Plan, Stage, TrialRecord, ranked
from posesweep.platform.search.backends import study_names
from posesweep.platform.search.ledger import Ledger, reading
from posesweep.platform.storage.folder import Stored
from posesweep.platform.workspace import Workspace


@dataclass(frozen=True)
class Status:
    plan: Plan
    stage: Stage
    """The first stage with work left, or else the last."""
    trials: list[TrialRecord]
    state: str
    """running, finished, stopped or failed."""
    reason: str | None = None
    run_id: str | None = None
    seconds_left: float | None = None
    other_trials: Sequence[TrialRecord] = ()
    """Those of the other stages."""

    @property
    def planned(self) -> int:
        return max(self.stage.trials or len(self.stage.items), len(self.trials))

    @property
    def ranking(self) -> list[TrialRecord]:
        return ranked(self.stage.search, self.trials) if self.stage.search else []

    def to_json(self) -> dict[str, Any]:
        search, ranking = self.stage.search, self.ranking
        kept = {trial.key for trial in ranking[: self.plan.storage.keep_best]}

        def described(trial: TrialRecord) -> dict[str, Any]:
            removed = search is not None and trial.finished and trial.key not in kept
            return asdict(replace(trial, checkpoint=None) if removed else trial)

        return {
            "name": self.plan.name,
            "kind": self.plan.kind,
            "state": self.state,
            "reason": self.reason,
            "run_id": self.run_id,
            "objective": search.objective if search else None,
            "direction": search.direction if search else None,
            "planned_trials": self.planned,
            "seconds_left": self.seconds_left,
            "best": described(ranking[0]) if ranking else None,
            "trials": [described(trial) for trial in self.trials],
            "stage": self.stage.name,
            "other_trials": [asdict(trial) for trial in self.other_trials],
            "floors": self.plan.baselines,
            "tags": self.plan.tags,
        }


def status_of(ledger: Ledger, plan: Plan, running: bool) -> Status:
    stages: Mapping[str, list[TrialRecord]] = {s.name: list(ledger.trials(s).values()) for s in plan.stages}
    stage = next(
        (s for s in plan.stages if sum(t.state == "COMPLETE" for t in stages[s.name]) < len(s.items)), plan.stages[-1]
    )
    trials, attributes = stages[stage.name], ledger.attributes()
    state, reason = attributes.get("ending") or ("stopped", "Its driver was lost.")
    if running:
        state, reason = "running", None
    else:
        trials = [trial if trial.finished else replace(trial, state="PAUSED") for trial in trials]
    others = [trial for name, records in stages.items() if name != stage.name for trial in records]
    return Status(plan, stage, trials, state, reason, attributes.get("run/parent"), other_trials=others)


def read_status(workspace: Workspace, name: str) -> Status:
    with reading(workspace, name) as (ledger, plan):
        return status_of(ledger, plan, running=ledger.backend.held())


def read_statuses(workspace: Workspace) -> Iterator[Status]:
    for name in study_names(workspace):
        with suppress(NoSuchStudyError):  # A launch that was refused leaves a ledger with no plan.
            yield read_status(workspace, name)


def stop_file(plan: Plan) -> Stored:
    """On storage, so that any machine which sees the study can stop it."""
    return Stored(plan.location) / "stop"


def stop_study(workspace: Workspace, name: str, wait: float = 90) -> None:
    """Returns once the driver has saved its trials and gone."""
    with reading(workspace, name) as (ledger, plan):
        deadline = time.monotonic() + wait
        while ledger.backend.held():
            if time.monotonic() > deadline:
                raise ServiceError(f"The driver of {name} was asked to stop, but still runs after {wait:g} s.")
            stop_file(plan).write(b"")  # Again and again: a driver that is just starting clears old requests.
            time.sleep(0.5)
