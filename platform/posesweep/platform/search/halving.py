"""Successive halving that pauses trials at rungs and promotes the best. Optuna's and Ray's can only stop them."""

import math
from collections.abc import Collection

from posesweep.platform.plan import TrialRecord
from posesweep.platform.search.config import PrunerConfig, SearchConfig
from posesweep.platform.search.pareto import best_first

_DEFAULT_RUNGS = 2
_LAST_RUNG = 2 / 3  # A later one would save little, and leave few trials complete.


def rung_steps(pruner: PrunerConfig, total_steps: int) -> list[int]:
    steps, step = [], pruner.warmup_steps or total_steps / pruner.reduction_factor**_DEFAULT_RUNGS
    while 0 < step <= _LAST_RUNG * total_steps:
        steps.append(round(step))
        step *= pruner.reduction_factor
    return steps


def next_rung(pruner: PrunerConfig, record: TrialRecord) -> int:
    """A trial reaches it at its first report from this step on. After the last rung, the end."""
    last = record.rungs[-1][0] if record.rungs else 0
    return next((step for step in rung_steps(pruner, record.total_steps) if step > last), record.total_steps)


def is_resting(record: TrialRecord) -> bool:
    return not record.finished and len(record.rungs) > record.promotions


def promotable(
    search: SearchConfig, records: Collection[TrialRecord], closing: bool, room: float = math.inf
) -> list[TrialRecord]:
    """The resting trials that have earned their next rung, those furthest along first.

    While new trials still come, one in `reduction_factor` passes a rung. Once none do (`closing`), each rung in turn
    waits for its last arrival and then rounds up, so that enough trials finish however small the search.
    A trial is promoted only if `room`, in whole trainings, would let it finish.
    """
    finalists = search.confirm.best if search.confirm.enabled else 1
    earned: list[TrialRecord] = []
    for level in range(max((len(record.rungs) for record in records), default=0)):
        arrived = [record for record in records if len(record.rungs) > level and record.state != "FAILED"]
        order = [arrived[position] for position in best_first([record.rungs[level][1:] for record in arrived])]
        share, able = len(arrived) / search.pruner.reduction_factor, {r.key for r in arrived if 1 - r.progress <= room}
        on_the_way = (not (r.finished or is_resting(r)) and len(r.rungs) <= level for r in records)
        if closing and not earned and not any(on_the_way):
            top = places = max(math.ceil(share), finalists)
        elif closing and room < math.inf:
            break  # What is left belongs to the best, who may still be on the way.
        else:  # Early promotions count against the quota even if they have since been outranked.
            top, places = int(share), max(0, int(share) - sum(record.promotions > level for record in arrived))
        earned = [r for r in order[:top] if is_resting(r) and r.promotions == level and r.key in able][:places] + earned
    return earned
