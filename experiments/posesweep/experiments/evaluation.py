"""`evaluate` and `score images`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posesweep.experiments.runs import fetched, load_trained, prepared_data
from posesweep.experiments.validation import validated
from posesweep.model.errors import InputError
from posesweep.model.metrics import evaluation
from posesweep.model.metrics.folders import match_folders
from posesweep.model.metrics.image_sets import Images, References, image_files
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.metrics.settings import MASKED, PAPER_METRICS, ScoringConfig
from posesweep.model.networks.weights import Weights, file_name
from posesweep.model.precision import best_device
from posesweep.platform.dotted import assign
from posesweep.platform.workspace import Workspace


def evaluate_run(run: str, overrides: Mapping[str, Any], workspace: Workspace, trust_code: bool) -> dict[str, Any]:
    trained = load_trained(run, workspace, trust_code)
    stored, changes = trained.document["config"], dict(overrides)
    data = prepared_data(changes.pop("data", None), trained.document, workspace)
    config = validated(
        evaluation.EvaluationConfig,
        _values(evaluation.default_metrics(stored.get("validation", {})), changes),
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
    return _score(image_files(files, references.size, config.workers), references, config, workspace, None)


def _values(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    return assign(defaults, {key: value for key, value in overrides.items() if value is not None})


def _score(
    images: Images, references: References, config: ScoringConfig, workspace: Workspace, trained_with: str | None
) -> dict[str, Any]:
    # Files that were staged for the run, or for this workspace, spare a download.
    staged = filter(None, (trained_with, f"{workspace.root}/studies/_weights"))
    whole = [folder for folder in staged if all(Path(folder, file_name(name)).is_file() for name in config.networks())]
    weights = Weights(config.weights or next(iter(whole), None), fetched)
    for network in config.networks():
        try:
            weights.path(network)
        except InputError as error:
            needing = [
                name for name in config.names if network in config.model_copy(update={"metrics": [name]}).networks()
            ]
            advice = str(error).replace("weights SPEC", "weights SPEC --evaluation")
            raise InputError(f"{advice} Or leave {', '.join(needing)} out of --metrics.") from error
    scorer = Scorer(config, references, weights, best_device(), workspace.cache)
    scores, floors = scorer.score(images)
    assert scores is not None
    return {
        "metrics": scores.metrics,
        "intervals": scores.intervals,
        "floors": {name: floor.metrics for name, floor in floors.items()},
        "protocol": scorer.protocol(),
    }
