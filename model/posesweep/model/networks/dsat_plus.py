"""dsat-plus: DSAT-GAN's separation of body parts, with paths that carry the source's colours and patterns."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.data.batches import Batch
from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.interfaces import GeneratorConfig, check_multiples
from posesweep.model.networks.layers import Norm, Residual, convolution_block
from posesweep.model.networks.warping import SkeletonFlow, warped


class DsatPlusConfig(GeneratorConfig):
    name: str = "dsat-plus"
    width: int = Field(32, ge=8, le=256, description="Channels at half the image's size; two levels double them.")
    blocks: int = Field(2, ge=0, le=16, description="Residual blocks at the coarsest level.")
    warp: bool = Field(True, description="Move the source's pixels along the skeleton first.")
    learnt_flow: bool = Field(True, description="Let the decoder correct that movement.")
    copy_pixels: bool = Field(True, description="Let the output take the moved pixels themselves.")
    part_codes: bool = Field(True, description="Paint each body part's mean features where the target has that part.")

    def check_size(self, size: tuple[int, int]) -> None:
        check_multiples(size, 8, "dsat-plus needs")

    def build(self, norm: Norm) -> nn.Module:
        return DsatPlusGenerator(self, norm)


def _zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


class PartPainter(nn.Module):
    """One code for each of the source's body parts, laid out where the target is expected to have that part."""

    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        self.encoder = nn.Sequential(convolution_block(3 * 16, width, norm, 1), convolution_block(width, width, norm))
        self.layout = nn.Conv2d(width, PART_COUNT, 1)

    def forward(self, maps: Tensor, source: Tensor, parsing: Tensor, moved_parsing: Tensor) -> Tensor:
        """`maps` are at a quarter of the source's size, and the two parsings at half."""
        features, masks = self.encoder(functional.pixel_unshuffle(source, 4)), functional.avg_pool2d(parsing, 2)
        codes = torch.einsum("bphw,bchw->bpc", masks / (masks.sum(dim=(2, 3), keepdim=True) + 1e-3), features)
        layout = (self.layout(maps) + 3 * functional.avg_pool2d(moved_parsing, 2)).softmax(dim=1)
        return maps + torch.einsum("bphw,bpc->bhwc", layout, codes).permute(0, 3, 1, 2)


class DsatPlusGenerator(nn.Module):
    """A small U-Net that corrects the warped source. No convolution runs at the image's own size."""

    def __init__(self, config: DsatPlusConfig, norm: Norm) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.skeleton_flow = SkeletonFlow()
        self.to_half = convolution_block(3 * 4 + PART_COUNT + JOINT_COUNT, width, norm)
        self.to_quarter = convolution_block(width, 2 * width, norm, stride=2)
        self.eighth = nn.Sequential(
            convolution_block(2 * width, 4 * width, norm, stride=2),
            *(Residual(4 * width, norm) for _ in range(config.blocks)),
            nn.Conv2d(4 * width, 2 * width, 1),
        )
        self.painter = PartPainter(2 * width, norm) if config.part_codes else None
        self.at_quarter = convolution_block(2 * width, 2 * width, norm)
        self.to_flow = _zeroed(nn.Conv2d(2 * width, 2, 1)) if config.learnt_flow else None
        self.narrow, self.detail = nn.Conv2d(2 * width, width, 1), nn.Conv2d(3 * 4, width, 1)
        self.at_half = convolution_block(width, width, norm)
        self.to_image = _zeroed(nn.Conv2d(width, 4 * 4, 3, padding=1))  # A colour and a gate, for 2x2 pixels.

    def forward(self, batch: Batch) -> Tensor:
        size, source, parsing = batch.size, 2 * batch.source - 1, functional.avg_pool2d(batch.source_parsing, 2)
        flow = self.skeleton_flow(batch.source_joints, batch.target_joints, size, stride=4) * self.config.warp
        moved, moved_parsing = warped(source, flow, size), warped(parsing, flow, size)
        pose = batch.target_pose_at((size[0] // 2, size[1] // 2))
        joined = torch.cat([functional.pixel_unshuffle(moved, 2), moved_parsing, pose], dim=1)

        half = self.to_half(joined.contiguous(memory_format=torch.channels_last))
        quarter = self.to_quarter(half)
        quarter = quarter + _doubled(self.eighth(quarter))
        quarter = self.at_quarter(self.painter(quarter, source, parsing, moved_parsing) if self.painter else quarter)
        if self.to_flow:
            moved = warped(source, flow + self.to_flow(quarter) * (size[0] / 64), size)
        half = self.at_half(half + _doubled(self.narrow(quarter)) + self.detail(functional.pixel_unshuffle(moved, 2)))

        pixels = functional.pixel_shuffle(self.to_image(half), 2).float()
        pixels = functional.avg_pool2d(functional.pad(pixels, (0, 1, 0, 1), "replicate"), 2, 1)  # Or a grid shows.
        colour, gate = pixels.split([3, 1], dim=1)
        if self.config.copy_pixels:  # As logits, so that an open gate and no colour give the moved source.
            colour = colour + torch.sigmoid(2 * gate + 1) * 2 * torch.atanh(0.98 * moved)
        return torch.sigmoid(colour)
