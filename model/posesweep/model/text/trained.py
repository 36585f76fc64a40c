"""The two stages in use, and reading them from checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from posesweep.model.errors import InputError
from posesweep.model.precision import exact_convolutions
from posesweep.model.text.image_networks import ImageGenerator, ImageNetworkConfig, Painted
from posesweep.model.text.orientation import BasicPoses
from posesweep.model.text.pose_networks import PoseGenerator, PoseNetworkConfig
from posesweep.model.text.words import Vocabulary, Words
from posesweep.model.training.checkpoint import load_networks, read_checkpoint

TEXT_TO_POSE, TEXT_TO_IMAGE = "text_to_pose", "text_to_image"
BATCH = 64


@dataclass(frozen=True)
class Poser:
    network: PoseGenerator
    vocabulary: Vocabulary
    basic_poses: BasicPoses

    @torch.no_grad()
    @exact_convolutions()
    def __call__(self, texts: Sequence[Words]) -> tuple[np.ndarray, np.ndarray]:
        """Every joint's place, and the poses with their hidden joints missing; both in the training data's frame."""
        device, starts = self.network.basic_maps.device, range(0, len(texts), BATCH)
        batches = (self.vocabulary.encode(texts[start : start + BATCH], device) for start in starts)
        places, poses = zip(*(self.network.joints(self.network(tokens)) for tokens in batches), strict=True)
        return np.concatenate(places), np.concatenate(poses)


@dataclass(frozen=True)
class Painter:
    network: ImageGenerator
    vocabulary: Vocabulary
    basic_poses: BasicPoses
    size: tuple[int, int]

    @property
    def device(self) -> torch.device:
        return self.network.to_image.weight.device

    @torch.no_grad()
    @exact_convolutions()
    def __call__(self, source: Tensor, source_joints: Tensor, target_joints: Tensor, texts: Sequence[Words]) -> Painted:
        """Images and joints are at its own size."""
        return self.network(source, source_joints, target_joints, self.vocabulary.encode(texts, source.device))


def _parts(document: dict[str, Any]) -> tuple[dict[str, Any], Vocabulary, BasicPoses]:
    return document["config"], Vocabulary(document["vocabulary"]), BasicPoses.read(document["basic_poses"])


def _unbuildable(checkpoint: Path, error: Exception) -> InputError:
    return InputError(f"The model in {checkpoint} cannot be built: {error!r:.300}")


def load_poser(checkpoint: Path, device: torch.device) -> tuple[Poser, dict[str, Any]]:
    """Stage I and its document, from its own checkpoint or from one of Stage II that carries it."""
    document, name = read_checkpoint(checkpoint), "generator"
    if document.get("pose_model"):
        document, name = document["pose_model"], "pose_model"
    if document.get("task") != TEXT_TO_POSE:
        raise InputError(f"{checkpoint} holds no pose model. Name a run of the task {TEXT_TO_POSE}.")
    try:
        config, vocabulary, basic = _parts(document)
        settings, size, frame = (
            PoseNetworkConfig(**config["network"]),
            tuple(config["size"]),
            tuple(document["data"]["size"]),
        )
        with torch.random.fork_rng([]):
            network = PoseGenerator(settings, size, config["norm"], len(vocabulary.words), basic, frame)
    except (KeyError, TypeError, ValidationError) as error:
        raise _unbuildable(checkpoint, error) from None
    load_networks(checkpoint, {name: network})
    return Poser(network.to(device).eval(), vocabulary, basic), document


def load_painter(checkpoint: Path, device: torch.device) -> Painter:
    try:
        config, vocabulary, basic = _parts(read_checkpoint(checkpoint))
        with torch.random.fork_rng([]):
            network = ImageGenerator(ImageNetworkConfig(**config["network"]), config["norm"], len(vocabulary.words))
    except (KeyError, TypeError, ValidationError) as error:
        raise _unbuildable(checkpoint, error) from None
    load_networks(checkpoint, {"generator": network})
    return Painter(network.to(device).eval(), vocabulary, basic, tuple(config["size"]))
