"""Intervals for a mean over test pairs. One person's pairs are not independent, so whole people are resampled."""

import numpy as np

MIN_GROUPS, RESAMPLES = 10, 2000


def group_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(2, G): each group's sum, and its count. NaN stands for a pair that has no value."""
    known, numbers = ~np.isnan(values), np.unique(groups, return_inverse=True)[1]
    return np.stack([np.bincount(numbers, np.where(known, values, 0)), np.bincount(numbers, known)])


def bootstrap_interval(sums: np.ndarray) -> list[float] | None:
    """The 95% percentile interval of the mean, from `group_sums`; none where the groups are too few for one."""
    totals, counts = sums[:, sums[1] > 0]
    if len(totals) < MIN_GROUPS:
        return None
    random = np.random.RandomState(0)  # NumPy freezes this generator's stream.
    draws = (random.randint(len(totals), size=len(totals)) for _ in range(RESAMPLES))
    return list(map(float, np.quantile([totals[draw].sum() / counts[draw].sum() for draw in draws], (0.025, 0.975))))
