"""DSAT-GAN's generator with a part taken out, as in the paper's Table 3."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.data.batches import Batch
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.dsat import DsatConfig, DsatGenerator, FeatureFusion, halving_block
from posesweep.model.networks.layers import Norm, convolution, normalisation


class AblationConfig(DsatConfig):
    name: str = "dsat-ablation"
    without: Literal["srn", "ptn", "ffn", "all"] = Field(description="`all` is the baseline, a plain autoencoder.")

    def build(self, norm: Norm) -> nn.Module:
        if self.without == "all":
            return Autoencoder(self, norm)
        generator, widths = DsatGenerator(self, norm), self.widths
        if self.without == "srn":
            generator.style = nn.ModuleList(map(PooledSource, widths))
        elif self.without == "ptn":
            levels = zip([JOINT_COUNT, *widths], widths, self.kernels, strict=False)
            generator.pose = nn.ModuleList(PlainPoseLevel(*level, self.convolutions, norm) for level in levels)
        else:
            generator.fusion = FeatureFusion(widths, self.kernels, self.convolutions, norm, skips=False)
        return generator


class PooledSource(nn.Module):
    """In place of SRN^(l): the source itself at this level's size, its colours repeated to the level's width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, features: Tensor, semantics: Tensor) -> tuple[Tensor, Tensor]:
        colours = functional.avg_pool2d(features[:, :3], 2)
        return colours.repeat(1, -(-self.width // 3), 1, 1)[:, : self.width], semantics


class PlainPoseLevel(nn.Module):
    """In place of PTN^(l): an ordinary convolution on the pose code, then one that mixes in the features F."""

    def __init__(self, inputs: int, width: int, kernel: int, depth: int, norm: Norm) -> None:
        super().__init__()
        self.pose = halving_block(convolution, inputs, width, kernel, depth, norm)
        self.mix = nn.Sequential(convolution(2 * width, width, 1), normalisation(norm, width), nn.ReLU())

    def forward(self, pose: Tensor, features: Tensor) -> Tensor:
        return self.mix(torch.cat([self.pose(pose), features], dim=1))


class Autoencoder(nn.Module):
    """From the source and the target pose, joined, with the widths and kernels of the full model."""

    def __init__(self, config: DsatConfig, norm: Norm) -> None:
        super().__init__()
        levels = zip([3 + JOINT_COUNT, *config.widths], config.widths, config.kernels, strict=False)
        self.encoder = nn.Sequential(
            *(halving_block(convolution, *level, config.convolutions, norm) for level in levels)
        )
        self.decoder = FeatureFusion(config.widths, config.kernels, config.convolutions, norm, skips=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.decoder([self.encoder(torch.cat([batch.source, batch.target_pose], dim=1))])
