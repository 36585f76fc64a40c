"""A trial's metrics and images, in numbered segments on storage. MLflow is filled from here, however late."""

import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from posesweep.platform.storage.folder import Stored


def _segment(trial: Stored, number: int) -> Stored:
    return trial / "journal" / f"{number:08d}.json"


def read_segments(trial: Stored, first: int) -> Iterator[dict[str, Any]]:
    """Each has `points` of [name, step, value, milliseconds], and `images` as paths below the trial's folder."""
    number = first
    while True:
        try:
            yield json.loads(_segment(trial, number).read())
        except FileNotFoundError:
            return
        number += 1


class Journal:
    def __init__(self, trial: Stored) -> None:
        self._trial = trial
        self.segments = len((trial / "journal").names())
        last = next(read_segments(trial, self.segments - 1)) if self.segments else {"latest": {}}
        self._latest: dict[str, list[float]] = last["latest"]
        self._points: list[list[Any]] = []
        self._images: dict[str, bytes] = {}
        self.values = {name: value for name, (_, value) in self._latest.items()}

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        self.values |= metrics
        for name, value in metrics.items():
            # After a fault the steps since the last checkpoint run again; what they logged is here already.
            if name not in self._latest or step > self._latest[name][0]:
                self._latest[name] = [step, value]
                self._points.append([name, step, value, int(time.time() * 1000)])

    def add_image(self, step: int, name: str, png: bytes) -> None:
        self._images[f"images/{name}/step-{step:07d}.png"] = png

    def commit(self) -> None:
        if not (self._points or self._images):
            return
        for path, png in self._images.items():
            (self._trial / path).write(png)
        content = {"points": self._points, "images": list(self._images), "latest": self._latest}
        _segment(self._trial, self.segments).write(json.dumps(content).encode())
        self.segments, self._points, self._images = self.segments + 1, [], {}
