"""The only record of a study: Optuna's storage. `NAME` holds the plan, and `NAME/STAGE` a stage's trials."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from posesweep.platform.errors import NoSuchStudyError, UsageError
from posesweep.platform.plan import Plan, Stage, TrialRecord, read_plan
from posesweep.platform.search.backends import Backend, ledger_errors, open_backend, study_names
from posesweep.platform.workspace import Workspace


class Ledger:
    def __init__(self, name: str, storage: optuna.storages.BaseStorage) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.name, self.storage = name, storage

    def attributes(self) -> dict[str, Any]:
        try:
            return self.storage.get_study_user_attrs(self.storage.get_study_id_from_name(self.name))
        except KeyError:
            return {}

    def set_attribute(self, key: str, value: Any) -> None:
        self.storage.set_study_user_attr(self.storage.get_study_id_from_name(self.name), key, value)

    def plan(self) -> Plan | None:
        stored = self.attributes().get("plan")
        return read_plan(stored) if stored else None

    def store(self, plan: Plan) -> None:
        optuna.create_study(storage=self.storage, study_name=self.name, load_if_exists=True)
        self.set_attribute("plan", plan.model_dump(mode="json"))

    def trials(self, stage: Stage) -> dict[str, TrialRecord]:
        """A stage's trials by key. Of an item that failed and ran again, the last attempt; of dropped items, none."""
        attributes = self.attributes()
        records = map(_record, self._stored(stage))
        items = stage.keyed_items()
        current = (record for record in records if record and (stage.search or record.key in items))
        return {r.key: replace(r, run_id=attributes.get(f"run/{stage.name}/{r.key}")) for r in current}

    def curves(self, stage: Stage) -> dict[int, dict[int, float]]:
        """For each trial number of a search, the objective by step."""
        return {trial.number: dict(sorted(trial.intermediate_values.items())) for trial in self._stored(stage)}

    def completed(self, stage: Stage) -> int:
        """How many trials it has ever completed, counting dropped items."""
        return sum(trial.state == TrialState.COMPLETE for trial in self._stored(stage))

    def device_seconds(self, stage: Stage) -> float:
        """What its trials have used, counting failed attempts and dropped items."""
        return sum(record.device_seconds for record in map(_record, self._stored(stage)) if record)

    def _stored(self, stage: Stage) -> list[FrozenTrial]:
        try:
            study_id = self.storage.get_study_id_from_name(f"{self.name}/{stage.name}")
        except KeyError:
            return []
        return self.storage.get_all_trials(study_id, deepcopy=False)


class StoredLedger(Ledger):
    """One that outlasts its process, and has a lock."""

    def __init__(self, name: str, backend: Backend, workspace: Workspace) -> None:
        super().__init__(name, backend.storage())
        self.backend, self._workspace = backend, workspace

    def plan(self) -> Plan | None:
        """A study whose files lie in its workspace follows that when it is moved; a copy leaves the original alone."""
        if (plan := super().plan()) is None:
            return None
        then, own = Path(str(plan.storage.url)), self._workspace.study(self.name)
        if (
            then.name != "studies"
            or then.resolve() == own.parent.resolve()
            or not (own / Path(plan.marker).name).exists()
        ):
            return plan
        return plan.moved(then.parent, self._workspace.root)


def _record(trial: FrozenTrial) -> TrialRecord | None:
    stored = trial.user_attrs.get("record")
    if stored is None:  # The driver died while proposing it.
        return None
    record = TrialRecord(**stored)
    # A driver that dies between storing the last record and telling Optuna has not finished the trial.
    return replace(record, state="PAUSED") if record.finished and not trial.state.is_finished() else record


@contextmanager
def driving(workspace: Workspace, name: str) -> Iterator[StoredLedger]:
    """The ledger, for the study's one driver."""
    with ledger_errors(), closing(open_backend(workspace, name)) as backend:
        if not backend.lock():
            raise UsageError(f"Another driver is running {name}. Watch it with `posesweep status {name}`, or stop it.")
        yield StoredLedger(name, backend, workspace)


@contextmanager
def reading(workspace: Workspace, name: str) -> Iterator[tuple[StoredLedger, Plan]]:
    """An existing study, whether or not a driver runs it."""
    with ledger_errors(), closing(open_backend(workspace, name)) as backend:
        ledger = StoredLedger(name, backend, workspace) if backend.exists() else None
        plan = ledger.plan() if ledger else None
        if ledger is None or plan is None:
            nearest = get_close_matches(name, set(study_names(workspace)) - {name}, 1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            place = "the ledger" if workspace.ledger_url else workspace.root
            raise NoSuchStudyError(f"There is no study named {name} in {place}.{hint}")
        yield ledger, plan
