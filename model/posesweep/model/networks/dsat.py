"""Ms-SMGN, the generator of DSAT-GAN (Wang, Chen and Liu, 2023). Equation numbers are the paper's."""

from collections.abc import Callable, Iterator

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from posesweep.model.data.batches import Batch
from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.interfaces import GeneratorConfig, check_multiples
from posesweep.model.networks.layers import (
    ChannelSeparatedConvolution,
    DoublingConvolution,
    Norm,
    adaptive_instance_norm,
    convolution,
    normalisation,
)


class DsatConfig(GeneratorConfig):
    name: str = "dsat"
    width: int = Field(18, ge=JOINT_COUNT, le=512, description="Channels at level 1; each level doubles them.")
    kernels: tuple[int, ...] = Field(
        (7, 5, 3, 3), min_length=1, max_length=8, description="An odd size per level; their count sets the levels."
    )
    convolutions: int = Field(1, ge=1, le=8, description="Convolutions per block.")

    @field_validator("kernels")
    @classmethod
    def _odd(cls, kernels: tuple[int, ...]) -> tuple[int, ...]:
        for kernel in kernels:
            if kernel < 1 or kernel % 2 == 0:
                raise ValueError(f"kernel sizes must be odd and positive, and {kernel} is not")
        return kernels

    @property
    def widths(self) -> list[int]:
        return [self.width * 2**level for level in range(len(self.kernels))]

    def check_size(self, size: tuple[int, int]) -> None:
        check_multiples(size, 2 ** len(self.kernels), f"{len(self.kernels)} generator levels need")

    def build(self, norm: Norm) -> nn.Module:
        return DsatGenerator(self, norm)


def _block(
    first: nn.Module,
    further: Callable[[int, int, int], nn.Module],
    width: int,
    kernel: int,
    depth: int,
    norm: Norm,
) -> nn.Sequential:
    """`depth` convolutions, each normalised and rectified; the first changes the size."""
    separated = further is ChannelSeparatedConvolution
    layers: list[nn.Module] = []
    for layer in (first, *(further(width, width, kernel) for _ in range(depth - 1))):
        layers += [layer, normalisation(norm, width, separated), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def halving_block(
    kind: Callable[..., nn.Module], inputs: int, width: int, kernel: int, depth: int, norm: Norm
) -> nn.Sequential:
    return _block(kind(inputs, width, kernel, 2), kind, width, kernel, depth, norm)


class StyleLevel(nn.Module):
    """SRN^(l): features F and semantic attention S of the level before, to those of this one at half the size."""

    def __init__(self, features: int, classes: int, width: int, kernel: int, depth: int, norm: Norm) -> None:
        super().__init__()
        self.image = halving_block(convolution, features, width, kernel, depth, norm)
        # No ReLU before the sigmoid: it would keep the attention above one half.
        self.parsing = halving_block(ChannelSeparatedConvolution, classes, width, kernel, depth, norm)[:-1]

    def forward(self, features: Tensor, semantics: Tensor) -> tuple[Tensor, Tensor]:
        features = self.image(features)  # Eq. 1
        semantics = torch.sigmoid(self.parsing(semantics))  # Eq. 2-3
        return torch.addcmul(features, semantics, features), semantics  # Eq. 4


class PoseLevel(nn.Module):
    """PTN^(l): the pose code P of the level before and this level's features F, to this level's pose code."""

    def __init__(self, inputs: int, width: int, kernel: int, depth: int, norm: Norm) -> None:
        super().__init__()
        self.pose = halving_block(ChannelSeparatedConvolution, inputs, width, kernel, depth, norm)

    def forward(self, pose: Tensor, features: Tensor) -> Tensor:
        pose = self.pose(pose)  # Eq. 5
        attended = torch.addcmul(features, torch.sigmoid(pose), features)  # Eq. 6-7
        return adaptive_instance_norm(pose, attended) + pose  # Eq. 11


class FeatureFusion(nn.Module):
    """FFN: the pose codes P^(1..L), finest first, to the image I_g. Without `skips`, it reads the last alone."""

    def __init__(self, widths: list[int], kernels: tuple[int, ...], depth: int, norm: Norm, skips: bool = True) -> None:
        super().__init__()
        self.levels, self.skips = nn.ModuleList(), skips
        for level, (width, kernel) in enumerate(zip(widths, kernels, strict=True)):
            inputs = 2 * width if skips and level < len(widths) - 1 else width
            outputs = widths[max(level - 1, 0)]
            up = DoublingConvolution(inputs, outputs, kernel)
            self.levels.append(_block(up, convolution, outputs, kernel, depth, norm))
        self.to_image = nn.Conv2d(widths[0], 3, 1)

    def forward(self, codes: list[Tensor]) -> Tensor:
        fused = self.levels[-1](codes[-1])  # Eq. 12, l = L
        for level in reversed(range(len(self.levels) - 1)):
            fused = self.levels[level](torch.cat([codes[level], fused], dim=1) if self.skips else fused)  # l < L
        with torch.autocast("cuda" if fused.is_cuda else "cpu", enabled=False):  # bfloat16 is too coarse for pixels.
            return torch.sigmoid(self.to_image(fused.float()))  # Eq. 13


class DsatGenerator(nn.Module):
    """I_g = N_g(I_s, S_s, P_t)."""

    def __init__(self, config: DsatConfig, norm: Norm) -> None:
        super().__init__()
        widths = config.widths
        self.style, self.pose = nn.ModuleList(), nn.ModuleList()
        features, classes, joints = 3, PART_COUNT, JOINT_COUNT
        for width, kernel in zip(widths, config.kernels, strict=True):
            self.style.append(StyleLevel(features, classes, width, kernel, config.convolutions, norm))
            self.pose.append(PoseLevel(joints, width, kernel, config.convolutions, norm))
            features = classes = joints = width
        self.fusion = FeatureFusion(widths, config.kernels, config.convolutions, norm)

    def _levels(self, batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
        features, semantics, pose = batch.source, batch.source_parsing, batch.target_pose
        for style_level, pose_level in zip(self.style, self.pose, strict=True):
            features, semantics = style_level(features, semantics)
            pose = pose_level(pose, features)
            yield features, pose

    def forward(self, batch: Batch) -> Tensor:
        return self.fusion([pose for _, pose in self._levels(batch)])

    def attention_maps(self, batch: Batch) -> dict[str, Tensor]:
        """F^(l) and P^(l), which Figure 10 shows."""
        by_kind = zip("FP", zip(*self._levels(batch), strict=True), strict=True)
        return {f"{kind}{level}": maps for kind, levels in by_kind for level, maps in enumerate(levels, start=1)}
