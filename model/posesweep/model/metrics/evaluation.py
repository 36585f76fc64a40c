"""Scoring a generator, or anyone's images, on the pairs of prepared data. It is also a task, for tables."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from posesweep.model.config import Location
from posesweep.model.context import RunContext
from posesweep.model.data.prepared import PreparedData, fixed_sample, person_or_image
from posesweep.model.data.skeleton import rescale
from posesweep.model.errors import InputError
from posesweep.model.formats import SCORES, write_document
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.metrics.folders import generated_files
from posesweep.model.metrics.identity import IdentityJudge
from posesweep.model.metrics.image_sets import Images, References, digest_of, image_files, prepared_images, third_images
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.metrics.settings import PAPER_METRICS, ScoringConfig
from posesweep.model.networks.weights import Weights


class EvaluationConfig(ScoringConfig):
    split: Literal["test", "validation"] = "test"
    pairs: PositiveInt | None = Field(None, description="A fixed sample of this many pairs. Default: all.")
    reference: Literal["targets", "train"] = Field("targets", description="The real images of FID and KID.")


def default_metrics(config: Mapping[str, Any]) -> dict[str, Any]:
    """For a run's config: the paper's metrics, unless it named another distance than LPIPS."""
    distance = config.get("validation", {}).get("distance", {})
    if distance.get("name") == "feature_distance":
        metrics = ["ssim", "mask_ssim", "feature_distance", "pose_retrieval", "fd_dinov2", "kid_dinov2"]
        return {"metrics": metrics, "distance_network": distance["network"]}
    return {"metrics": [*PAPER_METRICS, "kid", "pose_retrieval"]}


def scored_pairs(data: PreparedData, config: EvaluationConfig) -> np.ndarray:
    pairs = data.pairs(config.split)
    if not len(pairs):
        raise InputError(f"data: {data.folder} has no {config.split} pairs.")
    return fixed_sample(pairs, config.pairs)


def references_of(data: PreparedData, config: EvaluationConfig, pairs: np.ndarray | None = None) -> References:
    pairs, size = scored_pairs(data, config) if pairs is None else pairs, config.size or data.size
    names = {position: data.records[position]["name"] for position in np.unique(data.pairs(config.split)).tolist()}
    thirds, has_third = third_images(pairs, names, data.identities)
    training = data.positions("train", "validation")
    return References(
        size=size,
        targets=prepared_images(data, pairs[:, 1]),
        groups=data.identities[pairs[:, 1]],
        population=prepared_images(data, training if config.reference == "train" else pairs[:, 1]),
        typical=prepared_images(data, data.positions("train")),
        description={
            "dataset": data.manifest["dataset"],
            "synthetic": data.manifest["synthetic"],
            "data_fingerprint": data.fingerprint,
            "split": config.split,
            "pair_list": digest_of(pairs)[:12],
            "reference": config.reference,
            "resampled": "people",
        },
        sources=prepared_images(data, pairs[:, 0]),
        joints=rescale(data.joints[pairs[:, 1]], data.size, size),
        others=prepared_images(data, thirds),
        has_other=has_third,
        identity=IdentityJudge(data, np.column_stack([pairs, thirds])),
    )


def refuse_seen(document: Mapping[str, Any], checkpoint: object, data: PreparedData, pairs: np.ndarray) -> None:
    scoring = set(map(person_or_image, data.qualified_names(np.unique(pairs))))
    if seen := [name for name in document.get("training_images") or () if person_or_image(name) in scoring]:
        raise InputError(
            f"{checkpoint} was trained on {len(seen)} of the images that would score it, or of their people, "
            f"such as {min(seen)}. Give the data that it was trained from, split as it was then."
        )


def generated_images(trained: TrainedGenerator, data: PreparedData, config: EvaluationConfig) -> Images:
    pairs, loader = scored_pairs(data, config), trained.loader(data)
    refuse_seen(trained.document, trained.checkpoint, data, pairs)
    trained.check_parsing(data)
    return Images(len(pairs), lambda numbers, _: trained(loader.batch(pairs[numbers])).mul(255).round_().div_(255))


def folder_files(folder: Path, data: PreparedData, config: EvaluationConfig) -> list[Path]:
    names = [
        (data.records[source]["name"], data.records[target]["name"]) for source, target in scored_pairs(data, config)
    ]
    return generated_files(folder, names)


class ScoresConfig(EvaluationConfig):
    """With neither `checkpoint` nor `folder`, the floors are scored."""

    data: Location
    checkpoint: Location | None = None
    folder: Location | None = None
    trust_code: bool = False
    cache: Location | None = None


class _Stopped(Exception):
    pass


def run(config: ScoresConfig, context: RunContext) -> None:
    """The task. It saves `scores.json` as step 1."""
    if context.restore():
        return
    data, device, images, about = PreparedData(context.fetch(config.data)), context.device, None, {}
    references = references_of(data, config)
    if config.checkpoint:
        trained = TrainedGenerator(context.fetch(config.checkpoint), device, config.trust_code)
        images, about = generated_images(trained, data, config), trained.cost() | {"parsing": trained.parsing}
    elif config.folder:
        images = image_files(folder_files(context.fetch(config.folder), data, config), references.size, config)
    cache = Path(config.cache) if config.cache else None
    scorer = Scorer(config, references, Weights(config.weights, context.fetch), device, cache)

    def report(done: int, total: int) -> None:
        if context.should_stop(0, 1):
            raise _Stopped

    try:
        scores, floors = scorer.score(images, report)
    except _Stopped:
        return
    named = {"": scores} if scores else {f"{name}/": floor for name, floor in floors.items()}
    context.log(1, {f"{config.split}/{prefix}{k}": v for prefix, one in named.items() for k, v in one.metrics.items()})
    document = {"scores": scores and asdict(scores), "floors": {name: asdict(floor) for name, floor in floors.items()}}
    with context.save(1) as folder:
        write_document(folder / SCORES, document | about | {"protocol": scorer.protocol()})
