"""The two stages in use, and reading them from checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AliasPath, BaseModel, Field, PlainValidator, ValidationError
from torch import Tensor

from posesweep.model.errors import InputError
from posesweep.model.networks.layers import Norm
from posesweep.model.precision import exact_convolutions
from posesweep.model.text.image_networks import ImageGenerator, ImageNetworkConfig, Painted
from posesweep.model.text.orientation import BasicPoses
from posesweep.model.text.pose_networks import PoseGenerator, PoseNetworkConfig
from posesweep.model.text.words import Vocabulary, Words
from posesweep.model.training.checkpoint import Side, load_networks, no_larger_than_stored, read_checkpoint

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


class _Settings[Network: (PoseNetworkConfig, ImageNetworkConfig)](BaseModel):
    size: tuple[Side, Side]
    norm: Norm
    network: Network


class _Stored[Network: (PoseNetworkConfig, ImageNetworkConfig)](BaseModel):
    """What building needs of a checkpoint's document, within bounds: it may be a stranger's."""

    config: _Settings[Network]
    frame: tuple[Side, Side] = Field(validation_alias=AliasPath("data", "size"))
    vocabulary: list[str] = Field(max_length=200_000)
    basic_poses: Annotated[BasicPoses, PlainValidator(BasicPoses.read)]


def _checked[Network: (PoseNetworkConfig, ImageNetworkConfig)](
    kind: type[_Stored[Network]], document: dict[str, Any], checkpoint: Path
) -> _Stored[Network]:
    try:
        return kind.model_validate(document)
    except (ValidationError, KeyError, TypeError) as error:
        raise InputError(f"The model in {checkpoint} cannot be built: {error!s:.300}") from None


def load_poser(checkpoint: Path, device: torch.device) -> tuple[Poser, dict[str, Any]]:
    """Stage I and its document, from its own checkpoint or from one of Stage II that carries it."""
    document, name = read_checkpoint(checkpoint), "generator"
    if isinstance(document.get("pose_model"), dict):
        document, name = document["pose_model"], "pose_model"
    if document.get("task") != TEXT_TO_POSE:
        raise InputError(f"{checkpoint} holds no pose model. Name a run of the task {TEXT_TO_POSE}.")
    stored = _checked(_Stored[PoseNetworkConfig], document, checkpoint)
    config, basic = stored.config, stored.basic_poses
    with no_larger_than_stored(checkpoint, name):
        network = PoseGenerator(config.network, config.size, config.norm, len(stored.vocabulary), basic, stored.frame)
    load_networks(checkpoint, {name: network})
    return Poser(network.to(device).eval(), Vocabulary(stored.vocabulary), basic), document


def load_painter(checkpoint: Path, device: torch.device) -> Painter:
    stored = _checked(_Stored[ImageNetworkConfig], read_checkpoint(checkpoint), checkpoint)
    with no_larger_than_stored(checkpoint, "generator"):
        network = ImageGenerator(stored.config.network, stored.config.norm, len(stored.vocabulary))
    load_networks(checkpoint, {"generator": network})
    return Painter(network.to(device).eval(), Vocabulary(stored.vocabulary), stored.basic_poses, stored.config.size)
