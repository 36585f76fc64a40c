"""What each trial would have scored had it run to the end, so that short and long trials can be compared."""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from posesweep.platform.plan import TrialRecord
from posesweep.platform.search.config import SearchConfig

END = 10**6

Path = dict[int, tuple[float, list[float]]]
"""By rung, the share of a training done there and the costs. -1 is a stop before the first rung."""


class Forecast(NamedTuple):
    costs: list[float]
    path: Path

    @property
    def progress(self) -> float:
        return self.path[max(self.path)][0]


def _path(search: SearchConfig, record: TrialRecord) -> Path:
    path = {level: (rung[0] / record.total_steps, rung[1:]) for level, rung in enumerate(record.rungs)}
    if record.state == "COMPLETE" or (record.state == "PRUNED" and not path):
        costs = search.costs({**record.metrics, str(search.objective): record.value or 0})
        path[END if record.state == "COMPLETE" else -1] = record.progress, costs
    return {level: point for level, point in path.items() if len(point[1]) == len(search.signs)}


def forecasts(search: SearchConfig, records: Collection[TrialRecord]) -> dict[int, Forecast]:
    """By trial number: its latest costs, plus what the others gained from there on."""
    paths = {record.number: path for record in records if record.state != "FAILED" and (path := _path(search, record))}
    levels = sorted({level for path in paths.values() for level in path})
    gains = {level: np.zeros(len(search.signs)) for level in levels}
    for level, later in reversed(list(pairwise(levels))):
        changes = [np.subtract(p[later][1], p[level][1]) for p in paths.values() if level in p and later in p]
        gains[level] = gains[later] + (np.mean(changes, axis=0) if changes else 0)
    return {number: Forecast((p[max(p)][1] + gains[max(p)]).tolist(), p) for number, p in paths.items()}
