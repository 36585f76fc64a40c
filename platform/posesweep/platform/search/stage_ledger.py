"""Handing out a stage's trials, and recording what becomes of them."""

import time
import warnings
from dataclasses import replace
from statistics import fmean
from typing import Literal

import optuna
from optuna.pruners import MedianPruner
from optuna.trial import TrialState

from posesweep.platform.plan import Stage, State, TrialRecord
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.halving import is_resting, next_rung, promotable
from posesweep.platform.search.ledger import Ledger
from posesweep.platform.search.proposals import Proposer

_FINAL: dict[State, TrialState] = {
    "COMPLETE": TrialState.COMPLETE,
    "PRUNED": TrialState.PRUNED,
    "FAILED": TrialState.FAIL,
}
_CLOSING_TRAININGS = 0.5  # Beyond one whole training: what the last promotions get when a cap ends a search.

Verdict = Literal["continue", "rest", "prune"]


class StageLedger:
    """Interrupted trials come first, then promoted ones, then new ones."""

    def __init__(self, ledger: Ledger, stage: Stage, budget: Budget | None = None) -> None:
        self.stage, self.budget, search = stage, budget or Budget.of(stage), stage.search
        self._study = optuna.create_study(
            storage=ledger.storage,
            study_name=f"{ledger.name}/{stage.name}",
            direction=search.direction if search else "minimize",
            pruner=MedianPruner(search.pruner.startup_trials, search.pruner.warmup_steps) if search else None,
            load_if_exists=True,
        )
        self._proposer = Proposer(search, stage.earlier) if search else None
        self.records, self._curves = ledger.trials(stage), ledger.curves(stage)
        stored = self._study.get_trials(deepcopy=False)
        self._open = {t.number: optuna.Trial(self._study, t._trial_id) for t in stored if not t.state.is_finished()}
        self._blank = [number for number in self._open if "record" not in stored[number].user_attrs]
        self._interrupted: list[str] = []
        # Format 1 kept neither seconds nor rungs. Its trials have passed every rung on their curves.
        for record in [record for record in self.records.values() if search and not (record.seconds or record.rungs)]:
            for step in self._curves.get(record.number, ()):
                record = self._with_rung(record, step) or record
            self.records[record.key] = replace(record, promotions=len(record.rungs))
        for record in [record for record in self.records.values() if not record.finished]:
            self.pause(record)
        self._items = stage.keyed_items()
        again = {key for key, record in self.records.items() if record.state == "FAILED"}
        self._new_items = [key for key in self._items if key not in self.records or key in again]

    @property
    def waiting(self) -> int:
        """Trials that could be handed out now."""
        earned, new = self._work()
        return len(self._interrupted) + sum(record.state == "PAUSED" for record in earned) + new

    def _work(self) -> tuple[list[TrialRecord], int]:
        """The trials to promote and the number of new ones, as far as the caps allow."""
        if not (search := self.stage.search):
            return [], len(self._new_items)
        records, halving = self.records.values(), search.pruner.name == "halving"
        new = max(self.stage.trials - len(records), len(self._blank))
        if not self.budget.capped:
            return promotable(search, records, closing=not new) if halving else [], new
        active = [record for record in records if not (record.finished or is_resting(record))]
        total = max((record.total_steps for record in records), default=0) or 1
        ends = (next_rung(search.pruner, replace(r, total_steps=total)) / total if halving else 1 for r in active)
        room = self.budget.room(records, sum(max(0, end - r.progress) for end, r in zip(ends, active, strict=True)))
        new *= room >= 1 + _CLOSING_TRAININGS * halving
        earned = promotable(search, records, not new, room) if halving else []
        if halving and not (new or earned or active or any(record.state == "COMPLETE" for record in records)):
            # Better to press against the cap with the leader than to end with no winner.
            return sorted(filter(is_resting, records), key=lambda r: (-len(r.rungs), r.rungs[-1][1]))[:1], 0
        return earned, new

    def claim(self, code_version: str) -> TrialRecord:
        if self._interrupted:
            record = self.records[self._interrupted.pop(0)]
        elif earned := [record for record in self._work()[0] if record.state == "PAUSED"]:
            record = replace(earned[0], promotions=len(earned[0].rungs))
        else:
            record = self._new()
        return self.store(replace(record, state="RUNNING", code_version=code_version))

    def _new(self) -> TrialRecord:
        trial = self._open[self._blank.pop(0)] if self._blank else self._study.ask()
        self._open[trial.number] = trial
        if self._proposer:
            key, params, label = f"{trial.number:06d}", self._proposer.propose(trial, self.records.values()), None
        else:
            key = self._new_items.pop(0)
            params, label = self._items[key].values, self._items[key].label
        return TrialRecord(self.stage.name, trial.number, key, "RUNNING", params, label=label, started=time.time())

    def store(self, record: TrialRecord) -> TrialRecord:
        record = self.records[record.key] = replace(record, updated=time.time())
        self._open[record.number].set_user_attr("record", dict(vars(record)))
        return record

    def judge(self, record: TrialRecord, step: int, value: float) -> Verdict:
        """Take the objective at a step, and say whether the trial goes on. Its record may change."""
        search, trial = self.stage.search, self._open[record.number]
        assert search
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # A replayed step is reported again.
            trial.report(value, step)
        self._curves.setdefault(record.number, {}).setdefault(step, value)
        if is_resting(record):
            return "rest"
        if arrived := self._with_rung(record, step):
            record = self.records[record.key] = arrived
            # Under a cap it may not take the room of a better trial that waits.
            passes = search.pruner.name != "halving" or record in self._work()[0][: 1 if self.budget.capped else None]
            self.store(replace(record, promotions=record.promotions + passes))
            if not passes:
                return "rest"
        return "prune" if search.pruner.name == "median" and trial.should_prune() else "continue"

    def _with_rung(self, record: TrialRecord, step: int) -> TrialRecord | None:
        """If a report at this step reaches one. It takes the later half of the curve, as one score is noisy."""
        search = self.stage.search
        if not (search and next_rung(search.pruner, record) <= step < record.total_steps):
            return None
        recent = fmean(score for at, score in self._curves[record.number].items() if step <= 2 * at <= 2 * step)
        costs = search.costs({**record.metrics, str(search.objective): recent})
        return replace(record, rungs=[*record.rungs, [step, *costs]])

    def pause(self, record: TrialRecord) -> TrialRecord:
        if not is_resting(record):
            self._interrupted.append(record.key)
        return self.store(replace(record, state="PAUSED"))

    def finish(self, record: TrialRecord) -> TrialRecord:
        record = self.store(record)
        value = (record.value or 0.0) if record.state == "COMPLETE" else None
        self._study.tell(self._open.pop(record.number), value, _FINAL[record.state])
        return record
