"""The samplers. Optuna's are shown forecasts: in the ledger a paused trial is only RUNNING, and teaches nothing."""

import warnings
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from posesweep.platform.search.forecast import END, Path
from posesweep.platform.search.rung_process import RungProcess
from posesweep.platform.search.unit_cube import UnitCube, Variables

_FEW_COMPLETE = 12
_LIBRARIES = ThreadpoolController()


@dataclass(frozen=True)
class Observation:
    params: dict[str, Any]
    variables: Variables
    coordinates: list[float]
    costs: list[float] = field(default_factory=list)
    """What it is expected to end with; empty while it runs towards its first result."""
    path: Path = field(default_factory=dict)


class _Shown(optuna.storages.InMemoryStorage):
    """Adding trials to a study copies and checks each, which would take longer than the proposal."""

    def __init__(self, observations: Sequence[Observation], cube: UnitCube) -> None:
        super().__init__()
        blank: dict[str, Any] = {"value": None, "datetime_start": None, "datetime_complete": None}
        blank |= {"user_attrs": {}, "system_attrs": {}, "intermediate_values": {}, "distributions": cube.distributions}
        self._shown = [
            FrozenTrial(
                number,
                TrialState.COMPLETE if one.costs else TrialState.RUNNING,
                params=one.variables,
                trial_id=number,
                values=one.costs or None,
                **blank,
            )
            for number, one in enumerate(observations, 1)
        ]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [trial for trial in self._shown if states is None or trial.state in states]


def by_optuna(name: str, cube: UnitCube, observations: Sequence[Observation], objectives: int, seed: int) -> Variables:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler: optuna.samplers.BaseSampler
        if name == "gp":
            sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=0)
        else:
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True)
        storage, directions = _Shown(observations, cube), [optuna.study.StudyDirection.MINIMIZE] * objectives
        return (
            optuna.create_study(storage=storage, sampler=sampler, directions=directions).ask(cube.distributions).params
        )


@_LIBRARIES.wrap(limits=1, user_api="blas")  # The matrices are small, and trials keep the other cores busy.
def by_rung_process(
    cube: UnitCube,
    observations: Sequence[Observation],
    locate: Callable[[Variables], list[float]],
    random: np.random.Generator,
) -> list[Variables]:
    """Candidates, the most promising first.

    A young model's own optimum lies in some corner, so it only picks among random points. Points near the best join
    those once many trials are complete: before that, copies of one fast starter would take every promotion.
    """
    scored = [one for one in observations if one.costs]
    points = np.array([one.coordinates for one in scored])
    process = RungProcess(points, [one.path for one in scored], random)
    complete = [
        scored[position].variables for position in process.mean(points).argsort() if END in scored[position].path
    ]
    candidates = [cube.variables(point) for point in random.random((min(16 + len(scored) // 2, 60), cube.width))]
    for number in range(min(2 * (len(complete) - _FEW_COMPLETE), 60)):
        candidates.append(cube.near(complete[number % 3], 0.2 * 0.1 ** random.random(), random))
    running = np.array([one.coordinates for one in observations if not one.costs]).reshape(-1, points.shape[1])
    promise = process.expected_improvement(np.array(list(map(locate, candidates))), running)
    return [candidates[position] for position in (-promise).argsort()]
