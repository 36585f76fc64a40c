"""The Pose-Attentional Transfer Network (Zhu et al., 2019), and its two discriminators."""

import torch
from pydantic import Field
from torch import Tensor, nn

from posesweep.model.data.batches import Batch
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.interfaces import DiscriminatorConfig, GeneratorConfig, check_multiples
from posesweep.model.networks.layers import (
    DoublingConvolution,
    Norm,
    Residual,
    convolution,
    convolution_block,
    normalisation,
)


class PatnConfig(GeneratorConfig):
    name: str = "patn"
    width: int = Field(
        64, ge=4, le=256, description="Channels at the image's size; the blocks have four times as many."
    )
    blocks: int = Field(9, ge=1, le=32, description="Pose-attentional transfer blocks.")
    dropout: float = Field(0.5, ge=0, lt=1)

    def check_size(self, size: tuple[int, int]) -> None:
        check_multiples(size, 4, "patn needs")

    def build(self, norm: Norm) -> nn.Module:
        return PatnGenerator(self, norm).apply(_initialise)


class PatnDiscriminatorConfig(DiscriminatorConfig):
    name: str = "patn"
    width: int = Field(64, ge=4, le=256, description="Channels of the first block; the next two double them.")
    residual_blocks: int = Field(3, ge=0, le=16)

    def build(self, norm: Norm) -> nn.Module:
        return PatnDiscriminators(self, norm).apply(_initialise)


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
        nn.init.normal_(module.weight, std=0.02)


def _encoder(inputs: int, width: int, norm: Norm) -> nn.Sequential:
    return nn.Sequential(
        convolution_block(inputs, width, norm, kernel=7),
        convolution_block(width, 2 * width, norm, stride=2),
        convolution_block(2 * width, 4 * width, norm, stride=2),
    )


class TransferBlock(nn.Module):
    """The pose pathway says where the image code is updated, and then takes that code in."""

    def __init__(self, width: int, pose_width: int, dropout: float, norm: Norm) -> None:
        super().__init__()
        self.image = nn.Sequential(
            convolution_block(width, width, norm), nn.Dropout(dropout), convolution_block(width, width, norm)[:-1]
        )
        self.pose = nn.Sequential(
            convolution_block(pose_width, pose_width, norm), nn.Dropout(dropout), convolution(pose_width, width, 3)
        )

    def forward(self, image: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
        pose = self.pose(pose)
        image = image + torch.sigmoid(pose) * self.image(image)
        return image, torch.cat([pose, image], dim=1)


class PatnGenerator(nn.Module):
    """From the source, its pose and the target's pose. It uses no parsing."""

    def __init__(self, config: PatnConfig, norm: Norm) -> None:
        super().__init__()
        width = 4 * config.width
        self.image, self.pose = _encoder(3, config.width, norm), _encoder(2 * JOINT_COUNT, config.width, norm)
        self.blocks = nn.ModuleList(
            TransferBlock(width, 2 * width if number else width, config.dropout, norm)
            for number in range(config.blocks)
        )
        self.decoder = nn.Sequential()
        for inputs in (width, width // 2):
            up = DoublingConvolution(inputs, inputs // 2, 3)
            self.decoder.extend([up, normalisation(norm, inputs // 2), nn.ReLU()])
        self.decoder.append(nn.Conv2d(config.width, 3, 7, padding=3))

    def forward(self, batch: Batch) -> Tensor:
        image = self.image(2 * batch.source - 1)
        pose = self.pose(torch.cat([batch.source_pose, batch.target_pose], dim=1))
        for block in self.blocks:
            image, pose = block(image, pose)
        return (self.decoder(image).float().tanh() + 1) / 2


class PatnDiscriminators(nn.Module):
    """One sees an image beside the source, the other beside the target's pose. Logits (B, 2, H/4, W/4)."""

    def __init__(self, config: PatnDiscriminatorConfig, norm: Norm) -> None:
        super().__init__()
        self.appearance, self.shape = (
            nn.Sequential(
                _encoder(3 + condition, config.width, norm),
                *(Residual(4 * config.width, norm) for _ in range(config.residual_blocks)),
                nn.Conv2d(4 * config.width, 1, 1),
            )
            for condition in (3, JOINT_COUNT)
        )

    def forward(self, images: Tensor, batch: Batch) -> Tensor:
        appearance = self.appearance(2 * torch.cat([images, batch.source], dim=1) - 1)
        return torch.cat([appearance, self.shape(torch.cat([2 * images - 1, batch.target_pose], dim=1))], dim=1)
