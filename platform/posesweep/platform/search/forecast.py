"""What each trial would have scored had it run to the end, so that short and long trials can be compared."""

from collections.abc import Collection
from itertools import pairwise
from operator import add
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


def forecasts(
    search: SearchConfig, records: Collection[TrialRecord], finished: dict[int, Path] | None = None
) -> dict[int, Forecast]:
    """By trial number: its latest costs, plus what the others gained from there on.

    A caller that asks again and again gives the same `finished`, in which the paths that cannot change are kept.
    """
    finished, paths = {} if finished is None else finished, {}
    for record in records:
        if record.state != "FAILED" and (path := finished.get(record.number) or _path(search, record)):
            paths[record.number] = finished.setdefault(record.number, path) if record.finished else path
    levels = sorted(set().union(*paths.values()))
    gains = {level: [0.0] * len(search.signs) for level in levels}
    for level, later in reversed(list(pairwise(levels))):
        both = [(p[later][1], p[level][1]) for p in paths.values() if level in p and later in p]
        gained = np.subtract(*zip(*both, strict=True)).mean(axis=0) if both else 0
        gains[level] = np.add(gains[later], gained).tolist()
    return {number: Forecast(list(map(add, p[last := max(p)][1], gains[last])), p) for number, p in paths.items()}
