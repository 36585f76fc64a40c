"""A Gaussian process over settings and training length. Optuna's knows only final scores, all equally sure.

Here each rung's score is a noisy, partly related view of the final one. So many short trials shape the model, and
the few long ones correct it where early scores mislead.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from posesweep.platform.search.forecast import Path

_DRIFT = 0.2  # Scores at shares a and b of a training correlate as (a / b) to this power.
_NOISE, _EARLY_NOISE = 0.08, 0.5  # Variances, as shares of that between settings.
_FITTING_STEPS = 8


def _matern(first: np.ndarray, second: np.ndarray, scales: np.ndarray) -> np.ndarray:
    distances = np.sqrt(5) * cdist(first / scales, second / scales)
    return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))


def _standardised(costs: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """About each rung's mean. A diverged trial counts as bad, but not as a thousand times worse than bad."""
    result = np.zeros(len(costs))
    for level in np.unique(levels):
        own = costs[levels == level]
        own = np.minimum(
            own, np.median(own) + 4 * (np.median(own) - own.min()) if np.median(own) > own.min() else np.inf
        )
        result[levels == level] = own - own.mean()
    return np.asarray(result / (result.std() or 1))


class RungProcess:
    def __init__(self, points: np.ndarray, paths: Sequence[Path], random: np.random.Generator) -> None:
        """`points` (N, D) are the coordinates of the trials that have those `paths`."""
        rows = [
            (trial, level, share, costs[0])
            for trial, path in enumerate(paths)
            for level, (share, costs) in path.items()
        ]
        trials, levels, shares, costs = np.array(rows).T
        self._points, shares = points[trials.astype(int)], shares.clip(1e-3, 1)
        self._with_final, targets = shares**_DRIFT, _standardised(costs, levels)
        related = np.exp(-_DRIFT * abs(np.log(shares[:, None] / shares)))
        # A rung's mean is all but free, since the trials that reach it were picked for being good.
        offsets, noise = 10.0 * (levels[:, None] == levels), np.diag(_NOISE + _EARLY_NOISE * (1 - shares) ** 2)

        def posterior(logs: np.ndarray) -> tuple[float, np.ndarray]:
            covariance = (
                _matern(self._points, self._points, np.exp(logs[1:])) * related + offsets + noise * np.exp(2 * logs[0])
            )
            factor = np.linalg.cholesky(covariance)
            whitened = solve_triangular(factor, targets, lower=True, check_finite=False)
            return -(whitened @ whitened + logs @ logs) / 2 - np.log(factor.diagonal()).sum(), factor

        # A few random steps on the noise and the length scales: a full fit to so few trials is worse, and slower.
        logs = np.zeros(1 + points.shape[1])
        best, self._factor = posterior(logs)
        for _ in range(_FITTING_STEPS):
            tried = logs + random.normal(0, 0.7, len(logs)) * (random.random(len(logs)) < 0.4)
            if (found := posterior(tried))[0] > best:
                (best, self._factor), logs = found, tried
        self._scales, self._weights = np.exp(logs[1:]), cho_solve((self._factor, True), targets, check_finite=False)

    def _with_seen(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(_matern(points, self._points, self._scales) * self._with_final)

    def mean(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._with_seen(points) @ self._weights)

    def expected_improvement(self, candidates: np.ndarray, running: np.ndarray) -> np.ndarray:
        """Of the final score. Where `running` trials will soon remove the doubt, there is less of it."""
        ours, theirs = (solve_triangular(self._factor, self._with_seen(p).T, lower=True) for p in (candidates, running))
        shared = _matern(running, candidates, self._scales) - theirs.T @ ours
        among = _matern(running, running, self._scales) - theirs.T @ theirs + _NOISE * np.eye(len(running))
        variances = 1 - (ours**2).sum(axis=0) - (shared * np.linalg.solve(among, shared)).sum(axis=0)
        deviations = np.sqrt(variances.clip(1e-9))
        gaps = (self.mean(self._points).min() - self.mean(candidates)) / deviations
        return np.asarray(deviations * (gaps * ndtr(gaps) + np.exp(-(gaps**2) / 2) / np.sqrt(2 * np.pi)))
