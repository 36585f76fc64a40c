"""A table of recorded curves as a function of any configuration, with the noise between its seeds."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import KFold, cross_val_predict

from posesweep.platform.plan import digest
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.simulation import Course, Courses
from posesweep.platform.search.space import FloatRange

_PARTS = 3  # Early, middle and late scores depend on the settings in ways of their own.


class Surrogate:
    def __init__(self, table: Mapping[str, Any], kind: str) -> None:
        self.search = SearchConfig(space=table["space"], objective=table["objective"], direction="minimize")
        self.steps: list[int] = table["steps"]
        worst = max(value for run in table["runs"] for value in run["values"])
        curves: dict[int, list[list[float]]] = {}
        for run in table["runs"]:  # A run that diverged scores worst from there on.
            curves.setdefault(run["configuration"], []).append(
                (run["values"] + [worst] * len(self.steps))[: len(self.steps)]
            )
        self.points = list({run["configuration"]: run["params"] for run in table["runs"]}.values())
        self._curves = np.array([np.mean(seeds, axis=0) for seeds in curves.values()])
        # Mixing these keeps the way in which a lucky seed stays lucky along its curve.
        self._luck = np.array(
            [np.subtract(seeds[0], seeds[1]) for seeds in curves.values() if len(seeds) == 2]
        ) / np.sqrt(2)
        raw = np.array(list(map(self._raw_features, self.points)))
        self._low, self._span = raw.min(axis=0), np.maximum(np.ptp(raw, axis=0), 1e-9)
        self._features, self._kind = (raw - self._low) / self._span, kind
        self._parts = np.array_split(np.arange(len(self.steps)), 1 if kind == "extra_trees" else _PARTS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._models = [self._model(part).fit(self._features, self._curves[:, part]) for part in self._parts]

    def _raw_features(self, params: Mapping[str, Any]) -> list[float]:
        logs = {key for key, kind in self.search.space.items() if isinstance(kind, FloatRange) and kind.log}
        return [np.log(value) if name in logs else value for name, value in self.search.quantities(params).items()]

    def _model(self, part: np.ndarray) -> Any:
        if self._kind == "extra_trees":
            return ExtraTreesRegressor(30, min_samples_leaf=2, random_state=0)
        # It may not explain more than the seeds' noise leaves to be explained.
        noise = np.mean(self._luck[:, part] ** 2) / self._curves[:, part].var(axis=0).mean()
        smooth = kernels.ConstantKernel() * kernels.Matern(np.ones(len(self._span)), (0.1, 30), nu=2.5)
        return GaussianProcessRegressor(smooth + kernels.WhiteKernel(noise, (noise, noise + 1)), normalize_y=True)

    def curve(self, params: Mapping[str, Any]) -> np.ndarray:
        """Free of noise."""
        features = (np.array([self._raw_features(params)]) - self._low) / self._span
        return np.concatenate([model.predict(features)[0] for model in self._models])

    def courses(self, seed: int) -> Courses:
        """A report takes one second, so a cap in seconds is one in steps."""

        def course(params: Mapping[str, Any]) -> Course:
            mixture = np.random.default_rng([seed, int(digest(params), 16)]).normal(size=len(self._luck))
            params = {**self.points[0], **params}  # Confirmation's reference has no values of its own.
            return Course(self.steps, (self.curve(params) + mixture @ self._luck / np.sqrt(len(mixture))).tolist(), 1)

        return course

    def fit(self) -> dict[str, float]:
        """Of final scores: the error on 8 held-out folds, beside their spread and the seeds' noise."""
        late = self._curves[:, self._parts[-1]]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            held_out = cross_val_predict(self._model(self._parts[-1]), self._features, late, cv=KFold(8))[:, -1]
        return {
            "held_out_rmse": float(np.sqrt(np.mean((held_out - late[:, -1]) ** 2))),
            "deviation_between_configurations": float(late[:, -1].std()),
            "deviation_between_seeds": float(np.sqrt(np.mean(self._luck[:, -1] ** 2))),
            "best_recorded": float(late[:, -1].min()),
        }

    def recorded_order(self) -> list[Mapping[str, Any]]:
        """The recorded configurations, best first."""
        return [self.points[position] for position in np.argsort(self._curves[:, -1])]
