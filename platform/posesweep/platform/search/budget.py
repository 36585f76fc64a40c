"""A sweep's caps. The search ends early enough for its best trials to finish and be confirmed within them."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from posesweep.platform.plan import Stage, TrialRecord
from posesweep.platform.search.config import SearchConfig

_PLANNED = 0.95  # The rest absorbs errors in the pace, and pays for the test score.
_CONFIRMATION_SHARE = 0.5
_TELLING_PROGRESS = 0.01  # Before it, a trial's time is mostly its start.


def training_seconds(records: Collection[TrialRecord]) -> float | None:
    """What a whole training takes, at the pace so far."""
    timed = [record for record in records if record.seconds and record.state != "FAILED"]
    timed = [record for record in timed if record.rungs or record.progress >= _TELLING_PROGRESS]
    return sum(record.seconds for record in timed) / sum(record.progress for record in timed) if timed else None


@dataclass
class Budget:
    """Whoever runs the trials keeps `wall_seconds`, `trial_seconds` and `concurrency` up to date."""

    search: SearchConfig | None = None
    devices: float = 1
    wall_seconds: float = 0
    trial_seconds: float = 0
    concurrency: int = 1

    @classmethod
    def of(cls, stage: Stage) -> "Budget":
        return cls(stage.search, stage.resources.devices)

    @property
    def capped(self) -> bool:
        return min(self._caps()) < math.inf

    def _caps(self) -> tuple[float, float]:
        """In seconds of one trial, and of the clock."""
        device, wall = (self.search.max_device_hours, self.search.max_hours) if self.search else (None, None)
        return (device or math.inf) * 3600 / self.devices, (wall or math.inf) * 3600

    def exceeded(self) -> str | None:
        """The key of the cap that has been reached, if any."""
        device, wall = self._caps()
        if self.trial_seconds >= device:
            return "search.max_device_hours"
        return "search.max_hours" if self.wall_seconds >= wall else None

    def _left(self, training: float) -> tuple[float, float]:
        """In whole trainings: side by side or not, and one after another."""
        device, wall = self._caps()
        return (device * _PLANNED - self.trial_seconds) / training, (wall * _PLANNED - self.wall_seconds) / training

    def _rounds_within(self, device: float, wall: float, runs: int) -> int:
        seeds = self.search.confirm.seeds if self.search and self.search.confirm.enabled else 0
        fitting = (
            n for n in range(seeds, 0, -1) if n * runs <= device and math.ceil(n * runs / self.concurrency) <= wall
        )
        return next(fitting, 0)

    def confirmation_seeds(self, records: Collection[TrialRecord], settings: int, done: float) -> int:
        """On how many seeds this many settings can be trained now, when `done` trainings of that are behind."""
        device, wall = self._left(training_seconds(records) or 1e-9)
        # The search left room by an earlier pace, so the unplanned margin may be needed to fit the same rounds.
        return self._rounds_within(device + done + 0.25, wall + done / self.concurrency + 0.25, settings)

    def room(self, records: Collection[TrialRecord], promised: float) -> float:
        """How many whole trainings the search can still add, when `promised` of them are under way."""
        if not (self.search and self.capped and (training := training_seconds(records))):
            return math.inf
        settings = self.search.confirm.best + 1
        device_share, wall_share = (cap * _CONFIRMATION_SHARE / training for cap in self._caps())
        reserved = settings * self._rounds_within(device_share, wall_share, settings)
        device, wall = self._left(training)
        return min(device - promised - reserved, wall - math.ceil(reserved / self.concurrency))
