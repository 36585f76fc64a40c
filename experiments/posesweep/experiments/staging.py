"""Putting pretrained files and the demo data where every node can read them."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from posesweep.experiments import built_in
from posesweep.experiments.grids import planner
from posesweep.experiments.inputs import checked_spec
from posesweep.experiments.spec import RunSettings, Source, grid_kind, names_built_in
from posesweep.experiments.validation import validated
from posesweep.model.config import absolute
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.evaluation import EvaluationConfig, default_metrics
from posesweep.model.networks.weights import Weights, file_name
from posesweep.platform.config import weights_folder
from posesweep.platform.errors import UsageError
from posesweep.platform.storage.folder import Stored
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)


def default_weights_folder(storage_url: str | None) -> Stored:
    return Stored(weights_folder(storage_url))


def has_weights(folder: Stored, networks: Iterable[str]) -> bool:
    return all((folder / file_name(name)).exists() for name in networks)


def stage_weights(folder: Stored, networks: Iterable[str]) -> list[str]:
    """Download what `folder` lacks. Returns the location of every file."""
    files = {name: folder / file_name(name) for name in networks}
    for name, file in files.items():
        if not file.exists():
            file.write(Weights().path(name).read_bytes())
            logger.info("Stored %s.", file.location)
    return [file.location for file in files.values()]


def stage_data(folder: Path, storage_url: str | None) -> str:
    target = Stored(f"{storage_url}/_data/{PreparedData(folder).fingerprint}")
    if not (target / "manifest.json").exists():
        for path in sorted(folder.iterdir(), key=lambda path: path.name == "manifest.json"):  # The manifest last.
            (target / path.name).write(path.read_bytes())
    return target.location


def needs_of(source: Source, workspace: Workspace, metrics: str | None = None) -> tuple[RunSettings, list[str]]:
    """A spec's settings and pretrained networks, whatever its kind. Its data need not exist yet."""
    if kind := grid_kind(source.content):
        if metrics:
            raise UsageError("--metrics is for a generator's spec. A table names its own in evaluation.metrics.")
        grid = planner(kind).parse(source.content, workspace)
        return grid, planner(kind).networks(grid)
    ours = names_built_in(source.content)
    content = {**source.content, "data": "."} if ours else source.content
    spec = checked_spec(Source(source.stem, content), "sweep" if content.get("search") else "train")
    networks = built_in.networks(spec) if ours else []
    if metrics:
        defaults = built_in.adapter(spec).default_metrics(spec.values) if ours else default_metrics({})
        defaults |= {} if metrics == "default" else {"metrics": metrics}
        networks += validated(EvaluationConfig, defaults).networks() if defaults else []
    return spec.study, list(dict.fromkeys(networks))


def stage_for(source: Source, workspace: Workspace, out: str | None, metrics: str | None = None) -> dict[str, Any]:
    """What `posesweep weights` does."""
    settings, networks = needs_of(source, workspace, metrics)
    folder = Stored(absolute(out)) if out else default_weights_folder(workspace.storage(settings.storage).url)
    return {"paths": stage_weights(folder, networks)}
