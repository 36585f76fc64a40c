"""What a search's scores say: which quantities matter, and whether early scores foretell later ones."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

MIN_TRIALS = 8


def importances(quantities: Sequence[Mapping[str, Any]], costs: Sequence[float]) -> dict[str, float]:
    """PED-ANOVA: how much the best quarter's values of a quantity differ from everyone's. The shares sum to 1.

    It looks at each quantity alone, so weights that must sum to 1 do not mislead it.
    """
    columns = {name: [one[name] for one in quantities] for name in quantities[0]}
    varied: dict[str, BaseDistribution] = {}
    for name, values in columns.items():
        distinct = sorted(set(values))
        if len(distinct) == 1:
            continue
        if isinstance(distinct[0], str) or len(distinct) <= 4:
            varied[name] = CategoricalDistribution(distinct)
        else:  # By rank, so that neither a log scale nor the sampler's crowding changes the answer.
            ranks = {value: rank for rank, value in enumerate(distinct)}
            columns[name], varied[name] = [ranks[value] for value in values], FloatDistribution(0, len(distinct) - 1)
    if len(costs) < MIN_TRIALS or not varied or len(set(costs)) == 1:
        return {}
    study = optuna.create_study()
    for position, cost in enumerate(costs):
        params = {name: columns[name][position] for name in varied}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=varied, value=cost))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return {
            name: float(share)
            for name, share in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
        }


def agreement(curves: Sequence[Mapping[int, float]], early: int, late: int) -> tuple[int, float | None]:
    """How many curves have both steps, and Spearman's correlation between their scores there."""
    from scipy.stats import spearmanr

    both = [(curve[early], curve[late]) for curve in curves if early in curve and late in curve]
    if len(both) < 4 or any(len(set(side)) == 1 for side in zip(*both, strict=True)):
        return len(both), None
    return len(both), float(spearmanr(*zip(*both, strict=True)).statistic)
