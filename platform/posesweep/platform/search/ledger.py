"""The only record of a study: Optuna's storage. `NAME` holds the plan, and `NAME/STAGE` a stage's trials."""

import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from difflib import get_close_matches
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from posesweep.platform.errors import NoSuchStudyError, UsageError
from posesweep.platform.plan import FORMAT_VERSION, Plan, Stage, State, TrialRecord
from posesweep.platform.search.backends import Backend, ledger_errors, open_backend, study_names
from posesweep.platform.search.config import PrunerConfig
from posesweep.platform.search.proposals import propose
from posesweep.platform.workspace import Workspace

_FINAL: dict[State, TrialState] = {
    "COMPLETE": TrialState.COMPLETE,
    "PRUNED": TrialState.PRUNED,
    "FAILED": TrialState.FAIL,
}


class Ledger:
    def __init__(self, name: str, backend: Backend) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.name, self.backend = name, backend
        self.storage = backend.storage()

    def attributes(self) -> dict[str, Any]:
        try:
            return self.storage.get_study_user_attrs(self.storage.get_study_id_from_name(self.name))
        except KeyError:
            return {}

    def set_attribute(self, key: str, value: Any) -> None:
        self.storage.set_study_user_attr(self.storage.get_study_id_from_name(self.name), key, value)

    def plan(self) -> Plan | None:
        stored = self.attributes().get("plan")
        if stored and stored["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"The study {self.name} has format version {stored['format_version']}; "
                f"this posesweep reads {FORMAT_VERSION}. Upgrade it."
            )
        return Plan.model_validate(stored) if stored else None

    def store(self, plan: Plan) -> None:
        optuna.create_study(storage=self.storage, study_name=self.name, load_if_exists=True)
        self.set_attribute("plan", plan.model_dump(mode="json"))

    def trials(self, stage: Stage) -> dict[str, TrialRecord]:
        """A stage's trials by key. Of an item that failed and ran again, the last attempt; of dropped items, none."""
        try:
            study_id = self.storage.get_study_id_from_name(f"{self.name}/{stage.name}")
        except KeyError:
            return {}
        attributes = self.attributes()
        records = (_record(trial) for trial in self.storage.get_all_trials(study_id, deepcopy=False))
        items = stage.keyed_items()
        current = (record for record in records if record and (stage.search or record.key in items))
        return {r.key: replace(r, run_id=attributes.get(f"run/{stage.name}/{r.key}")) for r in current}


def _record(trial: FrozenTrial) -> TrialRecord | None:
    stored = trial.user_attrs.get("record")
    if stored is None:  # The driver died while proposing it.
        return None
    record = TrialRecord(**stored)
    # A driver that dies between storing the last record and telling Optuna has not finished the trial.
    return replace(record, state="PAUSED") if record.finished and not trial.state.is_finished() else record


@contextmanager
def driving(workspace: Workspace, name: str) -> Iterator[Ledger]:
    """The ledger, for the study's one driver."""
    with ledger_errors(), closing(open_backend(workspace, name)) as backend:
        if not backend.lock():
            raise UsageError(f"Another driver is running {name}. Watch it with `posesweep status {name}`, or stop it.")
        yield Ledger(name, backend)


@contextmanager
def reading(workspace: Workspace, name: str) -> Iterator[tuple[Ledger, Plan]]:
    """An existing study, whether or not a driver runs it."""
    with ledger_errors(), closing(open_backend(workspace, name)) as backend:
        ledger = Ledger(name, backend) if backend.exists() else None
        plan = ledger.plan() if ledger else None
        if ledger is None or plan is None:
            nearest = get_close_matches(name, set(study_names(workspace)) - {name}, 1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            place = "the ledger" if workspace.ledger_url else workspace.root
            raise NoSuchStudyError(f"There is no study named {name} in {place}.{hint}")
        yield ledger, plan


class StageLedger:
    """Hands out a stage's trials: interrupted ones first, then new ones."""

    def __init__(self, ledger: Ledger, stage: Stage) -> None:
        self.stage = stage
        self._study = optuna.create_study(
            storage=ledger.storage,
            study_name=f"{ledger.name}/{stage.name}",
            direction=stage.search.direction if stage.search else "minimize",
            pruner=_pruner(stage.search.pruner) if stage.search else None,
            load_if_exists=True,
        )
        self.records = ledger.trials(stage)
        stored = self._study.get_trials(deepcopy=False)
        self._open = {t.number: optuna.Trial(self._study, t._trial_id) for t in stored if not t.state.is_finished()}
        self._blank = [number for number in self._open if "record" not in stored[number].user_attrs]
        self._paused: list[str] = []
        for record in [record for record in self.records.values() if not record.finished]:
            self.pause(record)
        self._items = stage.keyed_items()
        again = {key for key, record in self.records.items() if record.state == "FAILED"}
        self._new_items = [key for key in self._items if key not in self.records or key in again]

    @property
    def waiting(self) -> int:
        """Trials that are still to be handed out."""
        new = (
            max(self.stage.trials - len(self.records), len(self._blank)) if self.stage.search else len(self._new_items)
        )
        return len(self._paused) + new

    def claim(self, code_version: str) -> TrialRecord:
        if self._paused:
            record = self.records[self._paused.pop(0)]
        else:
            trial = self._open[self._blank.pop(0)] if self._blank else self._study.ask()
            self._open[trial.number] = trial
            if self.stage.search:
                key, params, label = f"{trial.number:06d}", propose(trial, self.stage.search), None
            else:
                key = self._new_items.pop(0)
                params, label = self._items[key].values, self._items[key].label
            record = TrialRecord(
                self.stage.name, trial.number, key, "RUNNING", params, label=label, started=time.time()
            )
        return self.store(replace(record, state="RUNNING", code_version=code_version))

    def store(self, record: TrialRecord) -> TrialRecord:
        record = self.records[record.key] = replace(record, updated=time.time())
        self._open[record.number].set_user_attr("record", asdict(record))
        return record

    def should_prune(self, record: TrialRecord, step: int, value: float) -> bool:
        trial = self._open[record.number]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A replayed step is reported again.
            trial.report(value, step)
        return trial.should_prune()

    def pause(self, record: TrialRecord) -> TrialRecord:
        self._paused.append(record.key)
        return self.store(replace(record, state="PAUSED"))

    def finish(self, record: TrialRecord) -> TrialRecord:
        record = self.store(record)
        value = (record.value or 0.0) if record.state == "COMPLETE" else None
        self._study.tell(self._open.pop(record.number), value, _FINAL[record.state])
        return record


def _pruner(config: PrunerConfig) -> optuna.pruners.BasePruner:
    if config.name == "median":
        return optuna.pruners.MedianPruner(config.startup_trials, config.warmup_steps)
    if config.name == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(config.warmup_steps or "auto", config.reduction_factor)
    return optuna.pruners.NopPruner()
