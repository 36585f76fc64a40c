"""`evaluate` and `score images`."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from posesweep.experiments.runs import fetched, find_checkpoint, load_trained, prepared_data
from posesweep.experiments.validation import validated
from posesweep.model.errors import InputError
from posesweep.model.metrics import evaluation
from posesweep.model.metrics.folders import match_folders
from posesweep.model.metrics.image_sets import Images, References, image_files
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.metrics.settings import MASKED, PAPER_METRICS, ScoringConfig
from posesweep.model.networks.weights import Weights
from posesweep.model.precision import best_device
from posesweep.model.training.checkpoint import read_checkpoint
from posesweep.platform.config import StorageConfig, weights_folder
from posesweep.platform.dotted import assign
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)


def evaluate_run(run: str, overrides: Mapping[str, Any], workspace: Workspace, trust_code: bool) -> dict[str, Any]:
    checkpoint = fetched(find_checkpoint(run, workspace))
    document, changes = read_checkpoint(checkpoint), dict(overrides)
    stored = document.get("config", {})
    if document.get("step", 0) < stored.get("steps", 0):
        logger.warning("The run is not finished: this is step %d of %d.", document["step"], stored["steps"])
    if "task" in document:
        return _evaluate_text(checkpoint, document, changes, workspace)
    trained = load_trained(checkpoint, workspace, trust_code)
    data = prepared_data(changes.pop("data", None), trained.document, workspace)
    config = validated(
        evaluation.EvaluationConfig,
        _values(evaluation.default_metrics(stored), changes),
        ["data"],
    )
    references = evaluation.references_of(data, config)
    result = _score(
        evaluation.generated_images(trained, data, config), references, config, workspace, stored.get("weights")
    )
    model = {
        "checkpoint": str(trained.checkpoint),
        "step": trained.document["step"],
        "parsing": trained.parsing,
        **trained.cost(),
    }
    return result | {"model": model}


def _evaluate_text(
    checkpoint: Path, document: dict[str, Any], changes: dict[str, Any], workspace: Workspace
) -> dict[str, Any]:
    from posesweep.model.text import evaluation as text

    data, stored = prepared_data(changes.pop("data", None), document, workspace), document["config"]
    config = validated(text.TextEvaluationConfig, _values(text.default_metrics(stored), changes), ["data"])
    weights = _weights(config, workspace, stored.get("weights"))
    result = text.evaluate(checkpoint, data, config, weights, best_device(), workspace.cache)
    return result | {"model": {"checkpoint": str(checkpoint), "step": document["step"]}}


def score_folders(
    generated: Path,
    target: Path,
    pairs: Path | None,
    joints: Path | None,
    overrides: Mapping[str, Any],
    workspace: Workspace,
) -> dict[str, Any]:
    metrics = [name for name in PAPER_METRICS if joints or name not in MASKED]
    config = validated(ScoringConfig, _values({"metrics": metrics}, overrides))
    files, references = match_folders(generated, target, pairs, joints, config)
    return _score(image_files(files, references.size, config), references, config, workspace, None)


def _values(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    return assign(defaults, {key: value for key, value in overrides.items() if value is not None})


def _staged(networks: list[str], trained_with: str | None, workspace: Workspace) -> str | None:
    """The run's own folder of weights, or the workspace's, if it holds them all: that spares a download."""
    own = weights_folder(workspace.storage(StorageConfig()).url)
    for folder in (own, *([trained_with] if trained_with and "://" not in trained_with else [])):
        with suppress(InputError):
            if all(Weights(folder, fetched).path(network) for network in networks):
                return folder
    return None


def _weights(config: ScoringConfig, workspace: Workspace, trained_with: str | None) -> Weights:
    weights = Weights(config.weights or _staged(config.networks(), trained_with, workspace), fetched)
    for network in config.networks():
        try:
            weights.path(network)
        except InputError as error:
            needing = [
                name for name in config.names if network in config.model_copy(update={"metrics": [name]}).networks()
            ]
            advice = str(error).replace("weights SPEC", f"weights SPEC --metrics {','.join(config.names)}")
            raise InputError(f"{advice} Or leave {', '.join(needing)} out of --metrics.") from error
    return weights


def _score(
    images: Images, references: References, config: ScoringConfig, workspace: Workspace, trained_with: str | None
) -> dict[str, Any]:
    scorer = Scorer(config, references, _weights(config, workspace, trained_with), best_device(), workspace.cache)
    scores, floors = scorer.score(images)
    assert scores is not None
    return {
        "metrics": scores.metrics,
        "intervals": scores.intervals,
        "floors": {name: floor.metrics for name, floor in floors.items()},
        "protocol": scorer.protocol(),
    }
