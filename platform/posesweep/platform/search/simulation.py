"""The real search on made-up trials and a made-up clock: to foresee what a sweep costs, and to compare searches."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import optuna

from posesweep.platform.plan import Earlier, Stage, TrialRecord, ranked
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.confirmation import candidates, confirmation_items, confirmation_stage
from posesweep.platform.search.halving import is_resting
from posesweep.platform.search.ledger import Ledger
from posesweep.platform.search.stage_ledger import StageLedger


@dataclass(frozen=True)
class Course:
    """What a training would do: at each of `steps`, `seconds` after the one before, it logs its `values`."""

    steps: Sequence[int]
    values: Sequence[float]
    seconds: float
    launch_seconds: float = 0


Courses = Callable[[Mapping[str, Any]], Course]
"""From a trial's values, by dotted key."""


@dataclass
class Simulated:
    budget: Budget
    """With what was spent."""
    trials: list[TrialRecord] = field(default_factory=list)
    confirmations: list[TrialRecord] = field(default_factory=list)
    winner: TrialRecord | None = None
    most_unfinished: int = 0

    @property
    def steps(self) -> int:
        return sum(record.step for record in self.trials + self.confirmations)


def simulate(stage: Stage, courses: Courses, workers: int) -> Simulated:
    assert stage.search
    ledger = Ledger("simulation", optuna.storages.InMemoryStorage())
    budget = replace(Budget.of(stage), concurrency=workers)
    result = Simulated(budget)
    result.trials = _run(StageLedger(ledger, stage, budget), courses, result, str(stage.search.objective))
    if stage.search.confirm.enabled:
        items = confirmation_items(stage, result.trials, [], budget)
        confirming = StageLedger(ledger, confirmation_stage(stage).model_copy(update={"items": items}), budget)
        result.confirmations = _run(confirming, courses, result, str(stage.search.objective))
    confirmed = candidates(stage, result.trials, {run.key: run for run in result.confirmations})
    result.winner = next(filter(None, [*(one.trial for one in confirmed), *ranked(stage.search, result.trials)]), None)
    return result


def first_proposals(search: SearchConfig, count: int, earlier: Sequence[Earlier] = ()) -> list[dict[str, Any]]:
    """What a search would propose before it has any results."""
    stage = Stage(name="search", task="", config={}, search=search, trials=count, earlier=list(earlier))
    ledger = StageLedger(Ledger("simulation", optuna.storages.InMemoryStorage()), stage)
    return [ledger.claim("").params for _ in range(count)]


def _run(ledger: StageLedger, courses: Courses, result: Simulated, objective: str) -> list[TrialRecord]:
    budget, others = ledger.budget, ledger.stage.search.other_objectives if ledger.stage.search else {}
    known: dict[str, Course] = {}
    reports: list[tuple[float, str, float]] = []  # When, whose, and after how many seconds of work.
    while not budget.exceeded():
        while len(reports) < budget.concurrency and ledger.waiting:
            record = ledger.claim("")
            course = known[record.key] = known.get(record.key) or courses(record.params)
            seconds = course.launch_seconds + course.seconds
            heapq.heappush(reports, (budget.wall_seconds + seconds, record.key, seconds))
        if not reports:
            break
        result.most_unfinished = max(result.most_unfinished, sum(not r.finished for r in ledger.records.values()))
        budget.wall_seconds, key, seconds = heapq.heappop(reports)
        budget.trial_seconds += seconds
        record, course = ledger.records[key], known[key]
        position = course.steps.index(record.step) + 1 if record.step else 0
        step, value = course.steps[position], course.values[position]
        record = ledger.records[key] = replace(
            record,
            step=step,
            total_steps=course.steps[-1],
            value=value,
            metrics=dict.fromkeys([objective, *others], value),
            seconds=record.seconds + seconds,
        )
        verdict = ledger.judge(record, step, value) if ledger.stage.search else "continue"
        if step == record.total_steps or verdict == "prune":
            ledger.finish(replace(ledger.records[key], state="COMPLETE" if step == record.total_steps else "PRUNED"))
        elif verdict == "rest":
            ledger.pause(ledger.records[key])
        else:
            heapq.heappush(reports, (budget.wall_seconds + course.seconds, key, course.seconds))
    return [replace(record, state="PRUNED") if is_resting(record) else record for record in ledger.records.values()]
