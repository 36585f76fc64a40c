"""Scoring a generator on the validation identities, beside outputs that need no training."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from posesweep.model.config import Config
from posesweep.model.data.batches import Batch, Loader, resize
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError
from posesweep.model.metrics.distances import AnyDistance, LpipsConfig
from posesweep.model.metrics.embeddings import kernel_distance
from posesweep.model.metrics.floors import blurred, mean_image
from posesweep.model.metrics.identity import IDENTITY_METRICS, IdentityJudge
from posesweep.model.networks.features import load_features, stage_layers
from posesweep.model.networks.weights import NetworkName, Weights
from posesweep.model.precision import exact_convolutions

Output = Callable[[Batch], Tensor]

_BATCH = 32
_KEPT_PIXELS = 700_000  # Of targets whose features are kept between validations: about 250 MB with ResNet-50.


class ValidationConfig(Config):
    every: PositiveInt = Field(2500, description="Steps between validations; the last step always has one.")
    pairs: int = Field(1000, ge=2, description="How many fixed validation pairs are scored, at most.")
    size: tuple[PositiveInt, PositiveInt] | None = Field(
        None, description="Height and width at which images are scored. Default: the study's `size`."
    )
    distance: AnyDistance = Field(LpipsConfig(), description="The paired distance, which sweeps minimise by default.")
    kid_network: NetworkName | None = Field("resnet50.a1_in1k", description="The features for KID; null skips it.")

    @property
    def distance_metric(self) -> str:
        return "val/" + self.distance.name.rpartition(":")[2]

    @property
    def kid_metric(self) -> str:
        return f"val/kid_{str(self.kid_network).partition('.')[0]}"

    def metrics(self) -> list[str]:
        kid, identity = [self.kid_metric] if self.kid_network else [], [f"val/{name}" for name in IDENTITY_METRICS]
        return [self.distance_metric, "val/pose_retrieval", *kid, *identity]

    def check_size(self, training_size: tuple[int, int]) -> None:
        if isinstance(self.distance, LpipsConfig) and min(self.size or training_size) < 32:
            raise ValueError("LPIPS needs images of at least 32x32: set validation.size")

    def networks(self) -> list[str]:
        return self.distance.networks() + ([self.kid_network] if self.kid_network else [])


def validation_triples(data: PreparedData, count: int) -> np.ndarray:
    """(N, 3) positions: a source, its target, and a third image of that person. No training seed enters."""
    pairs = data.pairs("validation")
    people = data.identities[pairs[:, 0]]
    random = np.random.RandomState(0)  # NumPy freezes this generator's stream, so the pairs outlast upgrades.
    triples: list[tuple[int, ...]] = []
    for person in random.permutation(np.unique(people)):
        own = pairs[people == person]
        images = np.unique(own)
        if len(images) < 3:
            continue
        for turn, pair in enumerate(random.permutation(own)[:count]):
            triples.append((turn, *pair, random.choice(images[(images != pair[0]) & (images != pair[1])])))
    if len(triples) < 2:
        raise InputError(
            f"data: no validation identity in {data.folder} has the three posed images that scoring needs."
        )
    # People take turns, so that those with many images do not fill the set.
    return np.array(sorted(triples, key=lambda triple: triple[0])[:count])[:, 1:]


class Validator:
    def __init__(self, config: ValidationConfig, data: PreparedData, loader: Loader, weights: Weights) -> None:
        self.config, self.data, self.loader = config, data, loader
        self.triples = validation_triples(data, config.pairs)
        self._references = replace(loader, size=config.size or loader.size)
        self._distance = config.distance.build(weights, loader.device)
        self._kid_features = None
        if name := config.kid_network:
            self._kid_features = load_features(name, weights.path(name), stage_layers(name)[-1:], loader.device)
        self._identity = IdentityJudge(data, self.triples)
        self._real_features: list[Tensor] = []
        self._kept: dict[int, list[Tensor]] = {}

    def protocol(self) -> dict[str, Any]:
        """Everything that a score depends on besides the generator."""
        return {
            "split": "validation",
            "pairs": len(self.triples),
            "size": list(self._references.size),
            "distance": self.config.distance.model_dump(),
            "kid_network": self.config.kid_network,
        }

    def score(self, generate: Output) -> dict[str, float]:
        """The paired distance; how often the output is nearer its target than the third image; KID; and identity."""
        return self._scores({"": generate})[""]

    @torch.no_grad()
    @exact_convolutions()
    def _scores(self, outputs: Mapping[str, Output]) -> dict[str, dict[str, float]]:
        """The references go through the networks once for all the outputs."""
        measured: dict[str, list[dict[str, Tensor]]] = {name: [] for name in outputs}
        for number, start in enumerate(range(0, len(self.triples), _BATCH)):
            triples = self.triples[start : start + _BATCH]
            batch = self.loader.batch(triples[:, :2])
            sets = [resize(output(batch), self._references.size) for output in outputs.values()]
            target, other = self._kept.get(start) or (self._references.images(triples[:, n]) for n in (1, 2))
            if (start + len(triples)) * math.prod(self._references.size) <= _KEPT_PIXELS:
                self._kept[start] = [target, other]
            for name, images, (near, far) in zip(outputs, sets, self._distance(sets, [target, other]), strict=True):
                values = {"near": near, "far": far} | self._identity(images, start + np.arange(len(triples)))
                if self._kid_features:
                    values["features"] = self._kid_features(images)[0].mean(dim=(2, 3))
                measured[name].append(values)
            if self._kid_features and number == len(self._real_features):
                self._real_features.append(self._kid_features(target)[0].mean(dim=(2, 3)))
        return {name: self._summary(batches) for name, batches in measured.items()}

    def _summary(self, batches: list[dict[str, Tensor]]) -> dict[str, float]:
        values = {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
        scores = {
            self.config.distance_metric: float(values["near"].mean()),
            "val/pose_retrieval": float((values["near"] < values["far"]).float().mean()),
        }
        if self._kid_features:
            scores[self.config.kid_metric] = kernel_distance(values["features"], torch.cat(self._real_features))
        means = {name: values[name].nanmean() for name in IDENTITY_METRICS}
        # Parsing that shows no person leaves them undefined, which must not fail a trial.
        return scores | {f"val/{name}": float(mean) for name, mean in means.items() if mean.isfinite()}

    def floors(self) -> dict[str, dict[str, float]]:
        """The scores of the trivial outputs."""
        mean = mean_image(self.loader.images, np.unique(self.data.pairs("train")))
        outputs: dict[str, Output] = {
            "copied_source": lambda batch: batch.source,
            "another_person": lambda batch: batch.source.roll(1, dims=0),  # Neighbouring pairs show different people.
            "mean_image": lambda batch: mean.expand_as(batch.source),
            "blurred_source": lambda batch: blurred(batch.source),
        }
        if len(set(self.data.identities[self.triples[:, 0]])) < 2:
            del outputs["another_person"]
        return self._scores(outputs)
