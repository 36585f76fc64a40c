"""Ordering points by several costs at once."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np


def dominators(costs: Sequence[Sequence[float]]) -> list[int]:
    """For each point, how many others are as good in every cost and better in one. The Pareto front has none."""
    points = np.array(costs)
    return [int(((points <= point).all(axis=1) & (points < point).any(axis=1)).sum()) for point in points]


_remembered = lru_cache(maxsize=16)(dominators)  # The driver asks again and again while no rung changes.


def best_first(costs: Sequence[Sequence[float]]) -> list[int]:
    """Positions, by dominators and then by the first cost. Where a point lacks a cost, by the first alone."""
    several = len(set(map(len, costs))) == 1 and len(costs[0]) > 1
    beaten = _remembered(tuple(map(tuple, costs))) if several else [0] * len(costs)
    return sorted(range(len(costs)), key=lambda position: (beaten[position], costs[position][0]))
