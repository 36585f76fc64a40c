"""What has become of a study, read from its ledger; and asking its driver to stop."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from posesweep.platform.errors import NoSuchStudyError, ServiceError
from posesweep.platform.plan import Plan, Stage, TrialRecord, ranked
from posesweep.platform.search import confirmation
from posesweep.platform.search.backends import study_names
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.ledger import Ledger, reading
from posesweep.platform.search.pareto import dominators
from posesweep.platform.storage.folder import Stored
from posesweep.platform.workspace import Workspace


@dataclass(frozen=True)
class Status:
    plan: Plan
    stage: Stage
    """A sweep's search; otherwise the first stage with work left, or else the last."""
    trials: list[TrialRecord]
    state: str
    """running, finished, stopped or failed."""
    reason: str | None = None
    run_id: str | None = None
    seconds_left: float | None = None
    other_trials: Sequence[TrialRecord] = ()
    """Those of the other stages."""
    wall_seconds: float = 0
    device_seconds: float = 0
    completed: Mapping[str, int] = field(default_factory=dict)
    """By stage, counting items that it no longer lists."""

    @property
    def planned(self) -> int:
        return max(self.stage.trials or len(self.stage.items), len(self.trials))

    @property
    def ranking(self) -> list[TrialRecord]:
        return ranked(self.stage.search, self.trials) if self.stage.search else []

    @cached_property
    def candidates(self) -> list[confirmation.Candidate]:
        runs = {run.key: run for run in self.other_trials if run.stage == confirmation.STAGE}
        return confirmation.candidates(self.stage, self.trials, runs)

    @property
    def winner(self) -> TrialRecord | None:
        """By the mean over fresh seeds; before there are any, by the search's own score."""
        return next(filter(None, [*(candidate.trial for candidate in self.candidates), *self.ranking]), None)

    @property
    def front(self) -> list[TrialRecord]:
        """With several objectives, the complete trials that no other beats on all."""
        search = self.stage.search
        return pareto_front(search, self.ranking) if search and search.other_objectives else []

    def to_json(self) -> dict[str, Any]:
        search, ranking = self.stage.search, self.ranking
        kept = {trial.key for trial in ranking[: self.plan.kept_trials]}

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
            "best": described(self.winner) if self.winner else None,
            "other_objectives": search.other_objectives if search else {},
            "pareto_front": [trial.number for trial in self.front],
            "trials": [described(trial) for trial in self.trials],
            "stage": self.stage.name,
            "other_trials": [asdict(trial) for trial in self.other_trials],
            "wall_hours": self.wall_seconds / 3600,
            "device_hours": self.device_seconds / 3600,
            "floors": self.plan.baselines,
            "tags": self.plan.tags,
        }


def pareto_front(search: SearchConfig, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    scored = [trial for trial in trials if search.signs.keys() <= trial.metrics.keys()]
    beaten = dominators([search.costs(trial.metrics) for trial in scored])
    return [trial for trial, count in zip(scored, beaten, strict=True) if count == 0]


def status_of(ledger: Ledger, plan: Plan, running: bool) -> Status:
    stages: Mapping[str, list[TrialRecord]] = {
        s.name: list(map(plan.located, ledger.trials(s).values())) for s in plan.stages
    }
    with_work = (
        s for s in plan.stages if s.search or sum(t.state == "COMPLETE" for t in stages[s.name]) < len(s.items)
    )
    stage, attributes = next(with_work, plan.stages[-1]), ledger.attributes()
    state, reason = attributes.get("ending") or ("stopped", "Its driver was lost.")
    if running:
        state, reason = "running", None
    else:
        stages = {
            name: [t if t.finished else replace(t, state="PAUSED") for t in trials] for name, trials in stages.items()
        }
    others = [trial for name, records in stages.items() if name != stage.name for trial in records]
    return Status(
        plan,
        stage,
        stages[stage.name],
        state,
        reason,
        attributes.get("run/parent"),
        other_trials=others,
        wall_seconds=attributes.get("wall_seconds", 0),
        device_seconds=sum(map(ledger.device_seconds, plan.stages)),
        completed={stage.name: ledger.completed(stage) for stage in plan.stages},
    )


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
