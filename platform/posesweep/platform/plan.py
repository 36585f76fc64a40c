"""What a study is to do, as stored in its ledger, and what has become of its trials."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from posesweep.platform.config import Name, Resources, Settings, StorageConfig
from posesweep.platform.dotted import assign
from posesweep.platform.errors import UsageError
from posesweep.platform.search.config import SearchConfig

FORMAT_VERSION = 2
MAX_TRIALS = 100_000


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


class Item(Settings):
    values: dict[str, Any] = {}
    """Changes to its stage's config, by dotted key."""
    label: str | None = None
    identity: dict[str, Any] | None = None
    """What its result depends on, where that is not simply its values: a file's content, say, and not its path."""


class Earlier(Settings):
    """A trial of the sweep that another starts from."""

    params: dict[str, Any]
    costs: list[float]
    progress: float


class Stage(Settings):
    """A search of `trials` trials around `config`, or else a fixed list of `items`."""

    name: Name
    task: str
    config: dict[str, Any]
    resources: Resources = Resources()
    search: SearchConfig | None = None
    trials: int = 0
    items: list[Item] = []
    data_fingerprint: str = ""
    locations: dict[str, Any] = {}
    """Config values that say only where inputs lie. They may change between launches, and enter no hash."""
    always_ray_train: bool = False
    earlier: list[Earlier] = []
    """Best first."""
    may_fail: bool = False
    """Whether the study counts as finished though items of this stage failed."""

    @property
    def on_ray_train(self) -> bool:
        return self.always_ray_train or self.resources.workers > 1

    def trial_config(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return assign(self.config, {**self.locations, **params})

    def key_of(self, item: Item) -> str:
        """A hash of config and data: what is finished under it never runs again."""
        return digest([self.task, self.config, item.identity or item.values, self.data_fingerprint])

    def keyed_items(self) -> dict[str, Item]:
        return {self.key_of(item): item for item in self.items}


class Plan(Settings):
    format_version: int = FORMAT_VERSION
    name: Name
    uid: str
    kind: str
    stages: list[Stage]
    storage: StorageConfig
    experiment: str = "posesweep"
    tags: dict[str, str] = {}
    code_version: str = ""
    code: str | None = None
    """Where the copy of the user's own code lies."""
    spec: dict[str, Any] = {}
    """What the study was made from; the platform only keeps it."""
    notes: dict[str, Any] = {}
    """Whatever else its maker needs to read the results."""
    baselines: dict[str, dict[str, float]] = {}
    """Scores that need no trial, shown beside the trials'."""

    @property
    def location(self) -> str:
        return f"{self.storage.url}/{self.name}"

    @property
    def kept_trials(self) -> int:
        """How many of a search's best keep their checkpoint: any that confirmation could choose, too."""
        search = self.stages[0].search
        return max(self.storage.keep_best, search.confirm.best if search and search.confirm.enabled else 0)

    @property
    def marker(self) -> str:
        """A file that the driver writes. A node that cannot see it does not share the storage."""
        return f"{self.location}/study-{self.uid[:8]}"

    def moved(self, old: Path, new: Path) -> "Plan":
        """With its paths below `old` now below `new`. Configs and items stay, for their hashes name finished work."""

        def here(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: here(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(here, value))
            return (
                f"{new}{value.removeprefix(str(old))}"
                if isinstance(value, str) and value.startswith(f"{old}/")
                else value
            )

        def located(stage: Stage) -> Stage:
            paths = {key: here(value) for key, value in stage.config.items() if here(value) != value}
            return stage.model_copy(update={"locations": paths | here(stage.locations)})

        storage = self.storage.model_copy(update={"url": here(self.storage.url)})
        changes = {key: here(getattr(self, key)) for key in ("code", "spec", "notes")}
        return self.model_copy(update=changes | {"storage": storage, "stages": list(map(located, self.stages))})

    def located(self, record: "TrialRecord") -> "TrialRecord":
        """With its checkpoint where the study lies now."""
        folder, step = self.trial_location(record.stage, record.key), str(record.checkpoint).rpartition("/")[2]
        return replace(record, checkpoint=record.checkpoint and f"{folder}/checkpoints/{step}")

    def trial_location(self, stage: str, key: str) -> str:
        # The uid keeps a new study from adopting what an older one of the same name left on shared storage.
        return f"{self.location}/{stage}-{self.uid[:8]}/{key}"


def read_plan(stored: dict[str, Any]) -> Plan:
    if (version := stored["format_version"]) > FORMAT_VERSION:
        raise UsageError(
            f"The study {stored.get('name')} has format version {version}; "
            f"this posesweep reads up to {FORMAT_VERSION}. Upgrade it."
        )
    if version == 1 and stored["kind"] == "sweep":  # It confirmed nothing, and `resume` must not change its winner.
        stored = assign(stored, {"spec.search.confirm.seeds": 0, "stages.0.search.confirm.seeds": 0})
    return Plan.model_validate(stored | {"format_version": FORMAT_VERSION})


State = Literal["RUNNING", "PAUSED", "COMPLETE", "PRUNED", "FAILED"]


@dataclass(frozen=True)
class TrialRecord:
    stage: str
    number: int
    key: str
    state: State
    params: dict[str, Any]
    step: int = 0
    total_steps: int = 0
    value: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    checkpoint: str | None = None
    segments: int = 0
    label: str | None = None
    reason: str | None = None
    code_version: str = ""
    started: float = 0
    updated: float = 0
    run_id: str | None = None
    seconds: float = 0
    """For how long it has held its workers."""
    device_seconds: float = 0
    rungs: list[list[float]] = field(default_factory=list)
    """At each rung that it has reached: the step, and then the objectives as costs."""
    promotions: int = 0

    @property
    def name(self) -> str:
        return f"Run {self.label}" if self.label else f"Trial {self.number}"

    @property
    def progress(self) -> float:
        return 1 if self.state == "COMPLETE" else self.step / self.total_steps if self.total_steps else 0

    @property
    def finished(self) -> bool:
        return self.state not in ("RUNNING", "PAUSED")


def ranked(search: SearchConfig, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """The complete trials, best first. No other trial can win."""
    sign = -1 if search.direction == "maximize" else 1
    complete = [trial for trial in trials if trial.state == "COMPLETE"]
    return sorted(complete, key=lambda trial: (sign * (trial.value or 0), trial.number))
