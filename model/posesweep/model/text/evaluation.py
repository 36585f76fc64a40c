"""Scoring a text-guided run on held-out people. It is also a task, for a sweep's winner."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, field_validator

from posesweep.model.config import Location
from posesweep.model.context import RunContext
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError
from posesweep.model.formats import SCORES, write_document
from posesweep.model.metrics.evaluation import EvaluationConfig, references_of, refuse_seen
from posesweep.model.metrics.image_sets import Images
from posesweep.model.metrics.intervals import bootstrap_interval, group_sums
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.networks.weights import Weights
from posesweep.model.text.colour_scores import colour_scores, judge_accuracy, paint_pairs, unedited_scores
from posesweep.model.text.corpus import corpus_of
from posesweep.model.text.pose_scores import pose_floors, pose_scores
from posesweep.model.text.trained import TEXT_TO_IMAGE, load_painter, load_poser
from posesweep.model.training.checkpoint import read_checkpoint


class TextEvaluationConfig(EvaluationConfig):
    """`metrics` are those of images. The pose and colour scores are always given."""

    poses: Literal["inferred", "true"] | None = Field(
        None, description="Default: inferred, if the run has a pose model."
    )

    @field_validator("poses", mode="before")
    @classmethod
    def _as_typed(cls, poses: Any) -> Any:
        return "true" if poses is True else poses  # YAML reads the word as a boolean.

    def networks(self) -> list[str]:
        return super().networks() if self.metrics else []


def default_metrics(config: Mapping[str, Any]) -> dict[str, Any]:
    """For a run's config: the paper's SSIM and IS, unless it named another distance than LPIPS. Stage I has none."""
    distance = config["validation"].get("distance")
    if distance and distance["name"] == "feature_distance":
        return {"metrics": ["ssim", "feature_distance"], "distance_network": distance["network"]}
    return {"metrics": ["ssim", "is"]} if distance else {}


def evaluate(
    checkpoint: Path,
    data: PreparedData,
    config: TextEvaluationConfig,
    weights: Weights,
    device: torch.device,
    cache: Path | None,
) -> dict[str, Any]:
    document, corpus = read_checkpoint(checkpoint), corpus_of(data)
    pairs, paints = corpus.sample(config.split, config.pairs), document["task"] == TEXT_TO_IMAGE
    if paints and config.poses == "inferred" and not document["pose_model"]:
        raise InputError("poses: this run was trained without pose_model, so it can be scored on true poses only.")
    for trained in filter(None, (document, document.get("pose_model"))):
        refuse_seen(trained, checkpoint, data, pairs)
    poser = (
        load_poser(checkpoint, device)[0] if not paints or (document["pose_model"] and config.poses != "true") else None
    )
    values = pose_scores(poser, corpus, pairs[:, 1]) if poser else {}
    references = references_of(data, config, pairs)
    protocol: dict[str, Any] = references.description | {
        "name": config.protocol,
        "networks": {},
        "size": list(data.size),
    }
    result: dict[str, Any] = {
        "metrics": {},
        "intervals": {},
        "floors": pose_floors(corpus, pairs[:, 1]) if poser else {},
    }
    if paints:
        painter = load_painter(checkpoint, device)

        def pixels(numbers: np.ndarray, _: torch.device) -> torch.Tensor:
            return paint_pairs(painter, poser, corpus, pairs[numbers], list(map(corpus.caption, pairs[numbers, 1])))[0]

        scorer = Scorer(config, references, weights, device, cache)
        scores, floors = scorer.score(Images(len(pairs), pixels))
        assert scores
        values |= colour_scores(painter, poser, corpus, pairs)
        result |= {"metrics": scores.metrics, "intervals": scores.intervals}
        result["floors"] |= {name: floor.metrics for name, floor in floors.items()}
        result["floors"].setdefault("copied_source", {}).update(unedited_scores(corpus, pairs, painter.size))
        protocol = scorer.protocol() | {"colour_edits": int(np.isfinite(values["colour_edit"]).sum())}
        protocol |= {"colour_judge": judge_accuracy(corpus, np.unique(pairs), painter.size)}
    for name, one in values.items():
        if np.isfinite(one).any():
            result["metrics"][name] = float(np.nanmean(one))
            result["intervals"][name] = bootstrap_interval(group_sums(one, data.identities[pairs[:, 1]]))
    protocol |= {
        "poses": "inferred" if poser else "true",
        "captions": data.manifest.get("captions"),
        "pairs": len(pairs),
    }
    return result | {"protocol": protocol}


class TextScoresConfig(TextEvaluationConfig):
    data: Location
    checkpoint: Location


def run(config: TextScoresConfig, context: RunContext) -> None:
    """The task. It saves `scores.json` as step 1."""
    if context.restore() or context.should_stop(0, 1):
        return
    data, weights = PreparedData(context.fetch(config.data)), Weights(config.weights, context.fetch)
    result = evaluate(context.fetch(config.checkpoint), data, config, weights, context.device, None)
    context.log(1, {f"{config.split}/{name}": value for name, value in result["metrics"].items()})
    scores = {"metrics": result["metrics"], "intervals": result["intervals"]}
    floors = {name: {"metrics": metrics} for name, metrics in result["floors"].items()}
    with context.save(1) as folder:
        write_document(folder / SCORES, {"scores": scores, "floors": floors, "protocol": result["protocol"]})
