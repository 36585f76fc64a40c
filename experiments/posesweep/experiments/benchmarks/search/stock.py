"""Ray Tune's own OptunaSearch and ASHAScheduler, driven as Tune drives them, on the clock of a simulation."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.simulation import Course, Courses


@dataclass
class _Trial:
    trial_id: str
    params: Mapping[str, Any]
    course: Course
    reports: int = 0


def stock_search(
    search: SearchConfig,
    courses: Courses,
    workers: int,
    reports: int,
    trainings: float,
    seed: int,
    grace_period: int = 1,
) -> tuple[float, Mapping[str, Any]]:
    """The trainings spent, and the values of the best complete trial.

    It searches our variables, so that its simplex is as even as ours. Trials that are under way when the
    budget ends may finish.
    """

    def space(trial: Any) -> dict[str, Any]:
        return {"point": {key: dimension.suggest(trial, key) for key, dimension in search.space.items()}}

    goal: dict[str, Any] = {"metric": "score", "mode": "min"}
    searcher = OptunaSearch(space, seed=seed, **goal)
    scheduler: Any = ASHAScheduler(max_t=reports, grace_period=grace_period, **goal)
    trials: list[_Trial] = []
    turns: list[tuple[int, int]] = []
    now = spent = 0
    while turns or spent < trainings * reports:
        while len(turns) < workers and spent < trainings * reports:
            params = (searcher.suggest(name := str(len(trials))) or {})["point"]
            heapq.heappush(turns, (now + 1, len(trials)))
            trials.append(_Trial(name, params, courses(params)))
            scheduler.on_trial_add(None, trials[-1])
        now, number = heapq.heappop(turns)
        trial = trials[number]
        trial.reports, spent = trial.reports + 1, spent + 1
        result = {"score": trial.course.values[trial.reports - 1], "training_iteration": trial.reports}
        searcher.on_trial_result(trial.trial_id, result)
        if scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
            searcher.on_trial_complete(trial.trial_id, result)
            scheduler.on_trial_complete(None, trial, result)
        else:
            heapq.heappush(turns, (now + 1, number))
    best = min(trials, key=lambda trial: (-trial.reports, trial.course.values[trial.reports - 1]))
    return spent / reports, best.params
