"""Optuna's variables as a point of the unit cube, for drawing them at random or near known ones."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

Variables = dict[str, Any]


def _span(distribution: Any) -> tuple[float, float]:
    """Whole numbers and choices each get an equal stretch."""
    if isinstance(distribution, CategoricalDistribution):
        return -0.5, len(distribution.choices) - 0.5
    half = distribution.step / 2 if isinstance(distribution, IntDistribution) else 0
    low, high = distribution.low - half, distribution.high + half
    return (math.log(low), math.log(high)) if distribution.log else (low, high)


class UnitCube:
    def __init__(self, distributions: Mapping[str, BaseDistribution]) -> None:
        self.distributions, self.width = dict(distributions), len(distributions)
        self.categorical = np.array([isinstance(kind, CategoricalDistribution) for kind in distributions.values()])
        self._log = np.array([getattr(kind, "log", False) for kind in distributions.values()])
        self._low, high = np.array([_span(kind) for kind in distributions.values()]).T
        self._length = np.maximum(high - self._low, 1e-300)

    def points(self, variables: Sequence[Variables]) -> np.ndarray:
        """(N, width). A variable that is not given is NaN."""
        raw = np.array([[one.get(name, np.nan) for name in self.distributions] for one in variables], float)
        return (np.log(raw, out=raw, where=self._log) - self._low) / self._length

    def variables(self, point: np.ndarray) -> Variables:
        raw = self._low + np.clip(point, 0, 1 - 1e-12) * self._length
        variables: Variables = {}
        kind: Any
        for (name, kind), value in zip(self.distributions.items(), np.exp(raw, out=raw, where=self._log), strict=True):
            if isinstance(kind, CategoricalDistribution):
                variables[name] = math.floor(value + 0.5)
            else:
                whole = isinstance(kind, IntDistribution)
                value = kind.low + round((value - kind.low) / kind.step) * kind.step if whole else float(value)
                variables[name] = min(max(value, kind.low), kind.high)
        return variables

    def near(self, centre: Variables, spread: float, generator: np.random.Generator) -> Variables:
        """Variables that `centre` lacks are uniform, and a choice changes with probability `spread`."""
        point = self.points([centre])[0]
        moved = np.where(self.categorical, point, 1 - abs(1 - abs(point + generator.normal(0, spread, self.width))))
        afresh = np.isnan(point) | (self.categorical & (generator.random(self.width) < spread))
        return self.variables(np.where(afresh, generator.random(self.width), moved))
