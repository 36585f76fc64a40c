"""Stage II as a task: from a source, a caption and the true target pose to the target."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL.Image import Image
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from posesweep.model.config import Config, Location
from posesweep.model.context import Fetch, RunContext
from posesweep.model.data.batches import Batch, Loader, draw_positions, resize, to_device
from posesweep.model.metrics.pose_mask import pose_masks
from posesweep.model.metrics.validation import ValidationConfig, Validator
from posesweep.model.networks.weights import Weights
from posesweep.model.precision import autocast
from posesweep.model.text.colour_scores import COLOUR_METRICS, colour_scores
from posesweep.model.text.colours import recoloured
from posesweep.model.text.edits import EditsConfig, edited
from posesweep.model.text.image_networks import ImageDiscriminator, ImageGenerator, ImageNetworkConfig, similarity_loss
from posesweep.model.text.layers import discs
from posesweep.model.text.learner import TextConfig, TextLearner
from posesweep.model.text.orientation import phrase
from posesweep.model.text.trained import TEXT_TO_IMAGE, Painter, load_poser
from posesweep.model.training.distributed import gathered
from posesweep.model.training.loop import train
from posesweep.model.training.sheets import sample_sheet


class ImageLossWeights(Config):
    adversarial: NonNegativeFloat = 1
    l1: NonNegativeFloat = Field(0.5, description="Of the error inside the pose mask, summed over a 128x64 image.")
    similarity: NonNegativeFloat = 30
    background: NonNegativeFloat = Field(0.1, description="Of the error outside the mask. The paper has none.")

    @model_validator(mode="after")
    def _not_all_zero(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("the weights cannot all be 0")
        return self


class TextToImageConfig(TextConfig):
    steps: PositiveInt = 200_000
    pose_model: Location | None = Field(None, description="A Stage I run. Checkpoints carry it, for tests and edits.")
    network: ImageNetworkConfig = ImageNetworkConfig()
    edits: EditsConfig | None = Field(
        EditsConfig(), description="null trains on the captions as they are, as the paper does."
    )
    loss: ImageLossWeights = ImageLossWeights()
    validation: ValidationConfig = ValidationConfig()

    @model_validator(mode="after")
    def _scorable(self) -> Self:
        self.validation.check_size(self.size)
        return self

    def metrics(self) -> list[str]:
        return [*self.validation.metrics(), *(f"val/{name}" for name in COLOUR_METRICS)]

    def networks(self) -> list[str]:
        return self.validation.networks()


@dataclass(frozen=True)
class TextBatch:
    people: Batch
    tokens: Tensor
    masks: Tensor
    identities: Tensor


class ImageLearner(TextLearner):
    task = TEXT_TO_IMAGE

    def __init__(
        self, config: TextToImageConfig, device: torch.device, fetch: Fetch, restored: Path | None = None
    ) -> None:
        super().__init__(config, device, fetch)
        self.config, self.validate_every, self.weights = config, config.validation.every, config.loss.model_dump()
        self.pairs, self.loader = self.corpus.pairs("train"), Loader(self.data, config.size, 1, device)
        self.generator = ImageGenerator(config.network, config.norm, len(self.corpus.vocabulary.words))
        self.discriminator = ImageDiscriminator(config.discriminator_width, config.network.text_width)
        self.adopt(generator=self.generator, discriminator=self.discriminator)
        self.validator = Validator(config.validation, self.data, self.loader, Weights(config.weights, fetch))
        self._pose_model = None
        if config.pose_model:
            poser, self._pose_model = load_poser(restored or fetch(config.pose_model), torch.device("cpu"))
            self.networks["pose_model"] = poser.network

    def batch(self, step: int, share: slice) -> TextBatch:
        config, corpus, random = self.config, self.corpus, self.random(step)
        pairs = self.pairs[draw_positions(len(self.pairs), config.batch_size, config.seed, step)]
        captions = [corpus.caption(target, random) for target in pairs[:, 1]]
        if config.edits:
            pairs = np.where(random.random((len(pairs), 1)) < config.edits.same_image, pairs[:, 1:], pairs)
            edits = [edited(words, config.edits, corpus.wardrobe, random) for words in captions]
            captions, colours = [edit.words for edit in edits], np.stack([edit.colours for edit in edits[share]])
        texts = [
            words + phrase(way, random) for words, way in zip(captions, corpus.orientations[pairs[:, 1]], strict=True)
        ]
        people, targets = self.loader.batch(pairs[share]), pairs[share, 1]
        if config.edits:
            people = self._recoloured(people, to_device(colours, self.device))
        masks = to_device(pose_masks(self.data.joints[targets], self.data.size), self.device)[:, None].float()
        tokens, identities = corpus.vocabulary.encode(texts, self.device), self.data.identities[pairs[:, 1]]
        return TextBatch(people, tokens[share], resize(masks, config.size), to_device(identities, self.device))

    def _recoloured(self, people: Batch, colours: Tensor) -> Batch:
        exact = self.data.manifest["parsing"] != "skeleton"
        source = recoloured(people.source, people.source_parsing, people.source_joints, colours[:, 0], exact)
        target = recoloured(people.target, people.target_parsing, people.target_joints, colours[:, 1], exact)
        return replace(people, source=source, target=target)

    def step(self, batch: TextBatch) -> dict[str, Tensor]:
        people, weights = batch.people, self.weights
        with autocast(self.device, self.dtype):
            painted = self.generator(people.source, people.source_joints, people.target_joints, batch.tokens)
        errors = (painted.images - people.target).abs() * 3 * 128 * 64
        losses = {"l1": (errors * batch.masks).mean(), "background": (errors * (1 - batch.masks)).mean()}
        if weights["adversarial"]:
            maps, sentence = discs(people.target_joints, people.size), painted.sentence.detach()
            with autocast(self.device, self.dtype):
                pose = self.discriminator.pose(maps)
                logits = [
                    self.discriminator(images, pose, sentence) for images in (people.target, painted.images.detach())
                ]
            losses["discriminator"] = self.train_discriminator(*logits)
            with autocast(self.device, self.dtype):
                losses["adversarial"] = self.adversarial_loss(
                    self.discriminator(painted.images, pose.detach(), sentence)
                )
        if weights["similarity"]:
            with autocast(self.device, self.dtype):
                regions = self.generator.regions(painted.images)
            # Over the global batch, so that the negatives do not depend on the number of workers.
            words, present = gathered(painted.words), gathered(batch.tokens) > 0
            losses["similarity"] = similarity_loss(
                [gathered(one.float()) for one in regions], words, present, batch.identities
            )
        return self.train_generator(losses, weights)

    @torch.no_grad()
    def validate(self) -> tuple[dict[str, float], Image]:
        corpus = self.corpus
        painter = Painter(self.generator.eval(), corpus.vocabulary, corpus.basic_poses, self.config.size)

        def generate(batch: Batch) -> Tensor:
            assert batch.origin
            texts = [corpus.oriented_caption(target) for target in batch.origin.targets // 2]
            return painter(batch.source, batch.source_joints, batch.target_joints, texts).images

        scores = colour_scores(painter, None, corpus, corpus.sample("validation", self.config.validation.pairs))
        metrics = {f"val/{name}": float(np.nanmean(one)) for name, one in scores.items() if np.isfinite(one).any()}
        metrics, shown = self.validator.score(generate) | metrics, self.loader.batch(self.validator.triples[:12, :2])
        sheet = sample_sheet(shown, generate(shown))
        self.generator.train()
        return metrics, sheet

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"protocol": self.validator.protocol(), "pose_model": self._pose_model}


def run(config: TextToImageConfig, context: RunContext) -> None:
    """The task."""
    restored = context.restore() if config.pose_model else None  # It carries Stage I, whose own run may be gone.
    train(ImageLearner(config, context.device, context.fetch, restored), config, context)
