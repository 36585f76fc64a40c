"""Searches on one table's surrogate, each scored by the noise-free value of the configuration that it chooses."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from posesweep.experiments.benchmarks.search.stock import stock_search
from posesweep.experiments.benchmarks.search.surrogate import Surrogate
from posesweep.platform.plan import Stage
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.simulation import simulate

logger = logging.getLogger(__name__)

BUDGET = 32
_CAPS = (3.2, 4.8, 6.7, 10, 16.8, 33.6)  # A search plans for 95% of its cap.
_PRIOR_CAPS = (6.7, 16.8)
_LATER_RUNG = 4
_RESAMPLES = 1000


class Replay:
    def __init__(self, surrogate: Surrogate, seeds: int, workers: int) -> None:
        self._surrogate, self._seeds, self._workers = surrogate, range(seeds), workers

    def _ours(self, cap: float | None, trials: int = 10_000, sampler: str = "auto", **settings: Any) -> np.ndarray:
        """(2, seeds): the trainings spent, and the value chosen."""
        surrogate, results = self._surrogate, []
        for seed in self._seeds:
            changes = {
                "sampler": {"name": sampler, "seed": seed},
                "max_device_hours": cap and cap * len(surrogate.steps) / 3600,
            }
            search = SearchConfig.model_validate(surrogate.search.model_dump() | changes | settings)
            stage = Stage(name="search", task="", config={"seed": 0}, search=search, trials=trials)
            run = simulate(stage, surrogate.courses(seed), self._workers)
            # A search that a cap ends before any trial completes can still name the one that came furthest.
            chosen = run.winner or min(run.trials, key=lambda trial: (-trial.step, trial.value or 0))
            results.append((run.steps / surrogate.steps[-1], surrogate.curve(chosen.params)[-1]))
        return np.array(results).T

    def _stock(self, grace_period: int) -> np.ndarray:
        surrogate, reports = self._surrogate, len(self._surrogate.steps)
        chosen = (
            stock_search(surrogate.search, surrogate.courses(seed), self._workers, reports, BUDGET, seed, grace_period)
            for seed in self._seeds
        )
        return np.array([(spent, surrogate.curve(params)[-1]) for spent, params in chosen]).T

    def comparison(self) -> dict[str, Any]:
        baselines = {
            "random": self._ours(None, BUDGET, "random", pruner={"name": "none"}),
            "optuna_asha": self._stock(1),
            "optuna_asha_later_rung": self._stock(_LATER_RUNG),
        }
        ours = np.stack([self._ours(cap) for cap in _CAPS])
        return {
            "ours": list(map(_summary, ours)),
            "baselines": {name: _summary(one) | _saving(ours, one[1]) for name, one in baselines.items()},
        }

    def variants(self) -> dict[str, Any]:
        """The priors are the recorded configurations at the 10th and the 90th percentile."""
        order = self._surrogate.recorded_order()
        good, misleading = order[len(order) // 10], order[-1 - len(order) // 10]
        runs: dict[str, tuple[Callable[[float], np.ndarray], Sequence[float]]] = {
            "good_prior": (lambda cap: self._ours(cap, prior=good), _PRIOR_CAPS),
            "misleading_prior": (lambda cap: self._ours(cap, prior=misleading), _PRIOR_CAPS),
            "tpe": (lambda cap: self._ours(cap, sampler="tpe"), _PRIOR_CAPS),
            "confirmed": (lambda cap: self._ours(cap, confirm={"seed_key": "seed"}), _CAPS[-1:]),
        }
        return {name: [_summary(run(cap)) for cap in caps] for name, (run, caps) in runs.items()}


def _summary(results: np.ndarray) -> dict[str, float]:
    spent, values = results
    error = values.std(ddof=1) / np.sqrt(len(values))
    return {"trainings": round(float(spent.mean()), 2), "value": float(values.mean()), "standard_error": float(error)}


def trainings_to_reach(spent: np.ndarray, values: np.ndarray, goal: float) -> float:
    """Where our mean first reaches `goal`, between two budgets on a log scale; infinite if it never does."""
    if not len(reached := np.flatnonzero(values <= goal)):
        return np.inf
    if (after := reached[0]) == 0:
        return float(spent[0])
    return float(np.exp(np.interp(goal, values[[after, after - 1]], np.log(spent[[after, after - 1]]))))


def _saving(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """Their budget, without what they overran it by, over ours for the same quality; 0 if we never reach it.

    The 95% interval resamples the seeds.
    """

    def ratio(seeds: np.ndarray) -> float:
        spent, values = ours[..., seeds].mean(axis=2).T
        return BUDGET / trainings_to_reach(spent, values, theirs[seeds].mean())

    resamples = np.random.default_rng(0).integers(len(theirs), size=(_RESAMPLES, len(theirs)))
    interval = np.quantile(list(map(ratio, resamples)), (0.025, 0.975))
    return {"ratio": ratio(np.arange(len(theirs))), "ratio_interval": interval.round(2).tolist()}
