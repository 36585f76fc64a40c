"""Asking Optuna for a trial's values."""

import warnings
from typing import Any

import optuna

from posesweep.platform.plan import digest
from posesweep.platform.search.config import SearchConfig


def propose(trial: optuna.Trial, search: SearchConfig) -> dict[str, Any]:
    """Config values by dotted key. Variables that the trial has already keep their values."""
    # A seed per trial number: one seed per launch would repeat the first trials after every resume.
    seed = int(digest([search.sampler.seed, trial.number]), 16) % 2**32
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if search.sampler.name == "tpe":
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=search.sampler.startup_trials, multivariate=True, constant_liar=True
            )
        if fixed := search.enqueued_variables(trial.number):
            sampler = optuna.samplers.PartialFixedSampler(fixed, sampler)
        trial.study.sampler = sampler
        return {key: dimension.suggest(trial, key) for key, dimension in search.space.items()}


def first_proposals(search: SearchConfig, count: int) -> list[dict[str, Any]]:
    """What a sweep would propose before it has any results."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study()
    return [propose(study.ask(), search) for _ in range(count)]
