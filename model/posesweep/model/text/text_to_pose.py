"""Stage I as a task: from a caption with an orientation phrase to a pose."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from PIL.Image import Image
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor
from torch.nn import functional

from posesweep.model.config import Config
from posesweep.model.context import Fetch, RunContext
from posesweep.model.data.batches import draw_positions, to_device
from posesweep.model.data.skeleton import rescale
from posesweep.model.precision import autocast
from posesweep.model.text.garments import mentions, short_form
from posesweep.model.text.layers import disc_radius, discs
from posesweep.model.text.learner import TextConfig, TextLearner
from posesweep.model.text.orientation import phrase
from posesweep.model.text.pose_networks import PoseDiscriminator, PoseGenerator, PoseNetworkConfig
from posesweep.model.text.pose_scores import POSE_METRICS, pose_scores
from posesweep.model.text.sheets import orientation_sheet
from posesweep.model.text.trained import TEXT_TO_POSE, Poser
from posesweep.model.training.loop import train

_SHORTENED, _PHRASE_FIRST = 0.3, 0.15  # Users type less than annotators wrote, and in any order.


class PoseLossWeights(Config):
    adversarial: NonNegativeFloat = Field(1, description="Not used with coordinates.")
    pose: NonNegativeFloat = Field(1, description="Of the heatmaps' error, or of the coordinates' distance.")
    orientation: NonNegativeFloat = 1

    @model_validator(mode="after")
    def _not_all_zero(self) -> Self:
        if not (self.pose or self.orientation):
            raise ValueError("pose and orientation cannot both be 0")
        return self


class PoseValidationConfig(Config):
    every: PositiveInt = Field(5000, description="Steps between validations; the last step always has one.")
    pairs: PositiveInt = Field(1000, description="How many fixed validation pairs' targets are scored, at most.")


class TextToPoseConfig(TextConfig):
    steps: PositiveInt = 150_000
    network: PoseNetworkConfig = PoseNetworkConfig()
    heatmap_loss: Literal["cross_entropy", "squared_error"] = Field(
        "cross_entropy", description="Under the paper's squared error, the heatmaps of unsure joints die out."
    )
    loss: PoseLossWeights = PoseLossWeights()
    validation: PoseValidationConfig = PoseValidationConfig()

    def metrics(self) -> list[str]:
        return [f"val/{name}" for name in POSE_METRICS]

    def networks(self) -> list[str]:
        return []


@dataclass(frozen=True)
class PoseBatch:
    tokens: Tensor
    orientations: Tensor
    joints: Tensor


class PoseLearner(TextLearner):
    task = TEXT_TO_POSE

    def __init__(self, config: TextToPoseConfig, device: torch.device, fetch: Fetch) -> None:
        super().__init__(config, device, fetch)
        self.config, self.validate_every, corpus = config, config.validation.every, self.corpus
        words = len(corpus.vocabulary.words)
        self.generator = PoseGenerator(
            config.network, config.size, config.norm, words, corpus.basic_poses, self.data.size
        )
        self.weights = config.loss.model_dump() | ({"adversarial": 0} if self.generator.regresses else {})
        self.discriminator = PoseDiscriminator(config.discriminator_width, config.network.text_width)
        self.adopt(
            generator=self.generator, **({"discriminator": self.discriminator} if self.weights["adversarial"] else {})
        )

    def batch(self, step: int, share: slice) -> PoseBatch:
        config, corpus, random = self.config, self.corpus, self.random(step)
        positions = corpus.training_images[
            draw_positions(len(corpus.training_images), config.batch_size, config.seed, step)
        ]
        texts = []
        for position in positions:
            words, way = corpus.caption(position, random), phrase(corpus.orientations[position], random)
            if random.random() < _SHORTENED:
                words = short_form(words, [g for g in mentions(words) if random.random() < 0.5], random)
            texts.append(way + words if random.random() < _PHRASE_FIRST else words + way)
        joints = rescale(corpus.standard_joints[positions[share]], self.data.size, config.size)
        arrays = (to_device(array, self.device) for array in (corpus.orientations[positions[share]], joints))
        return PoseBatch(corpus.vocabulary.encode(texts, self.device)[share], *arrays)

    def step(self, batch: PoseBatch) -> dict[str, Tensor]:
        with autocast(self.device, self.dtype):
            inferred = self.generator(batch.tokens, batch.orientations)
        losses = {"orientation": functional.cross_entropy(inferred.orientation_logits, batch.orientations)}
        output, size, seen = inferred.output, self.config.size, batch.joints[..., 0].isfinite()
        if self.generator.regresses:
            distances = (output[..., :2] - batch.joints.nan_to_num()).norm(dim=2) / disc_radius(size)
            hidden = functional.binary_cross_entropy_with_logits(output[..., 2], seen.float())
            return self.train_generator(losses | {"pose": (distances * seen).mean() + hidden}, self.weights)
        real, sentence = discs(batch.joints, size), inferred.sentence.detach()
        logits, output = output, output.sigmoid()
        if self.config.heatmap_loss == "squared_error":
            error = functional.mse_loss(output, real)
        else:
            error = functional.binary_cross_entropy_with_logits(logits, real)
        losses["pose"] = error * 128 * 64  # Summed over a heatmap of that size: a mean would be too small to count.
        if self.weights["adversarial"]:
            losses["discriminator"] = self.train_discriminator(
                *(self._judged(m, sentence) for m in (real, output.detach()))
            )
            losses["adversarial"] = self.adversarial_loss(self._judged(output, sentence))
        return self.train_generator(losses, self.weights)

    def _judged(self, maps: Tensor, sentence: Tensor) -> Tensor:
        with autocast(self.device, self.dtype):
            return self.discriminator(maps, sentence)

    def validate(self) -> tuple[dict[str, Any], Image]:
        poser = Poser(self.generator.eval(), self.corpus.vocabulary, self.corpus.basic_poses)
        targets = self.corpus.sample("validation", self.config.validation.pairs)[:, 1]
        scores = pose_scores(poser, self.corpus, targets)
        sheet = orientation_sheet(
            poser, [self.corpus.caption(position) for position in targets[:: -(-len(targets) // 2)]]
        )
        self.generator.train()
        return {f"val/{name}": float(np.nanmean(values)) for name, values in scores.items()}, sheet


def run(config: TextToPoseConfig, context: RunContext) -> None:
    """The task."""
    train(PoseLearner(config, context.device, context.fetch), config, context)
