"""What studies over a fixed grid share, the Re-ID benchmark and tables: lists of tasks, and what each kind supplies."""

import hashlib
import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posesweep.model.context import Fetch
from posesweep.platform.plan import Item, Stage
from posesweep.platform.workspace import Workspace

GRID_KINDS = {"reid": "posesweep.experiments.reid", "table": "posesweep.experiments.tables"}
_BOOKKEEPING = ("log_every", "checkpoint_every")

Locate = Callable[[str, str], str]
"""From a stage's name and an item's key to the item's folder."""


@dataclass
class Work:
    stages: dict[str, Stage]
    notes: dict[str, Any]
    """`cells` holds each place in the grid, with the key of its item. Places with equal work share an item."""
    tags: dict[str, str] = field(default_factory=dict)
    _keys: set[str] = field(default_factory=set)

    def add(self, stage_name: str, label: str, values: dict[str, Any], identity: dict[str, Any]) -> str:
        """`identity` stands in for those `values` that are paths. Returns the item's key."""
        decisive = {key: value for key, value in (values | identity).items() if key not in _BOOKKEEPING}
        stage, item = self.stages[stage_name], Item(values=values, label=label, identity=decisive)
        if (key := stage.key_of(item)) not in self._keys:
            self._keys.add(key)
            stage.items.append(item)
        return key

    def items(self) -> Iterable[tuple[Stage, Item]]:
        """In the order of running."""
        return ((stage, item) for stage in self.stages.values() for item in stage.items)


@dataclass(frozen=True)
class Planner:
    parse: Callable[[Mapping[str, Any], Workspace], Any]
    """Checks a spec without its data."""
    networks: Callable[[Any], list[str]]
    locate: Callable[[Mapping[str, Any], Workspace, Fetch, bool], Any]
    """Also finds and checks its inputs; the flag says that workers are on other machines."""
    plan: Callable[[Any, Fetch, Locate], Work]
    write_reports: Callable[[Mapping[str, Any], Mapping[str, Any], Path], None]


def planner(kind: str) -> Planner:
    found: Planner = importlib.import_module(f"{GRID_KINDS[kind]}.planning").PLANNER
    return found


def grid_result(
    kind: str, spec: Mapping[str, Any], notes: Mapping[str, Any], items: Mapping[str, Mapping[str, Any]], folder: Path
) -> dict[str, Any]:
    """`items` holds each started item's state, run id, metrics and checkpoint, by key. Reading needs no PyTorch."""
    result = importlib.import_module(f"{GRID_KINDS[kind]}.table").result(spec, notes, items)
    return {"kind": kind, **result, "paths": sorted(map(str, folder.glob("results/*")))}


def checkpoint_of(folder: str, step: int) -> str:
    return f"{folder}/checkpoints/{step:09d}"


def content_hash(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
