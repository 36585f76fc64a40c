"""Stage I's networks: a sentence picks a basic pose, and the two together give the pose."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.config import Config
from posesweep.model.data.skeleton import JOINT_COUNT, TORSO, Joint, rescale
from posesweep.model.networks.layers import Norm, normalisation
from posesweep.model.text.layers import CriticHead, Encoder, TextEncoder, critic_trunk, disc_radius, discs
from posesweep.model.text.orientation import BasicPoses

_LEVELS = 5


class PoseNetworkConfig(Config):
    output: Literal["heatmaps", "coordinates"] = Field(
        "heatmaps", description="`coordinates` is the regression baseline."
    )
    text_width: int = Field(
        256, ge=8, le=2048, multiple_of=2, description="Of the sentence's and the basic pose's vectors."
    )
    width: int = Field(32, ge=2, le=128, description="Of the last transposed convolution; the first has 16 times that.")


@dataclass(frozen=True)
class InferredPose:
    orientation_logits: Tensor
    sentence: Tensor
    output: Tensor
    """The heatmaps' logits (B, 18, H, W); or for each joint x, y and the logit that it is seen, (B, 18, 3)."""


class PoseGenerator(nn.Module):
    basic_maps: Tensor

    def __init__(
        self,
        config: PoseNetworkConfig,
        size: tuple[int, int],
        norm: Norm,
        words: int,
        basic: BasicPoses,
        frame: tuple[int, int],
    ) -> None:
        """`frame` is the size in which `basic` has its joints, and in which `joints` answers."""
        super().__init__()
        self.size, self.frame, self.regresses = size, frame, config.output == "coordinates"
        text, width, coarsest = config.text_width, config.width, (size[0] // 16, size[1] // 16)
        self.register_buffer(
            "basic_maps", discs(torch.tensor(rescale(basic.joints, frame, size)), size), persistent=False
        )
        self.text = TextEncoder(words, text)
        self.selector = nn.Sequential(nn.Linear(text, text), nn.ReLU(), nn.Linear(text, len(basic.joints)))
        self.pose_encoder = Encoder(JOINT_COUNT, [width * (level + 1) for level in range(_LEVELS)], "group")
        self.pose_vector = nn.Linear(width * _LEVELS, text)
        if self.regresses:
            self.decoder = nn.Sequential(nn.Linear(2 * text, 4 * text), nn.ReLU(), nn.Linear(4 * text, 3 * JOINT_COUNT))
            return
        widths = [width * 2**level for level in reversed(range(_LEVELS))]
        # The first transposed convolution, of a 1x1 map, is a linear layer.
        layers: list[nn.Module] = [
            nn.Linear(2 * text, widths[0] * coarsest[0] * coarsest[1]),
            nn.Unflatten(1, (-1, *coarsest)),
        ]
        for before, after in pairwise(widths):
            layers += [
                normalisation(norm, before),
                nn.ReLU(inplace=True),
                nn.ConvTranspose2d(before, after, 4, 2, 1, bias=False),
            ]
        last = nn.Conv2d(width, JOINT_COUNT, 1)
        assert last.bias is not None
        nn.init.constant_(last.bias, -4)  # Nearly all of a heatmap is zero.
        self.decoder = nn.Sequential(*layers, normalisation(norm, width), nn.ReLU(inplace=True), last)

    def forward(self, tokens: Tensor, orientations: Tensor | None = None) -> InferredPose:
        """Training gives the true `orientations`; otherwise the sentence selects them."""
        sentence = self.text(tokens)[1]
        logits = self.selector(sentence).float()
        basic = self.pose_vector(self.pose_encoder(self.basic_maps)[-1].mean(dim=(2, 3)))
        chosen = basic[logits.argmax(dim=1) if orientations is None else orientations]
        output = self.decoder(torch.cat([sentence, chosen], dim=1)).float()
        if not self.regresses:
            return InferredPose(logits, sentence, output)
        output, sides = output.unflatten(1, (JOINT_COUNT, 3)), torch.tensor(self.size[::-1]).to(output)
        return InferredPose(logits, sentence, torch.cat([output[..., :2].sigmoid() * sides, output[..., 2:]], dim=2))

    def joints(self, inferred: InferredPose) -> tuple[np.ndarray, np.ndarray]:
        """Every joint's place (B, 18, 2), and the pose: the same without the joints that it expects to be hidden."""
        if self.regresses:
            places, seen = inferred.output[..., :2], inferred.output[..., 2] > 0
        else:
            places, seen = _peaks(inferred.output.sigmoid())
        seen[:, [*TORSO, Joint.NECK]] = True  # Every training pose has them.
        everywhere = rescale(places.detach().cpu().numpy(), self.size, self.frame)
        return everywhere, np.where(seen.cpu().numpy()[..., None], everywhere, np.float32("nan"))


def _peaks(maps: Tensor) -> tuple[Tensor, Tensor]:
    """An unsure joint has a low, wide heatmap of the same mass. So mass, and not height, says whether it is seen."""
    size = (maps.shape[2], maps.shape[3])
    radius = disc_radius(size)
    reach = round(3 * radius)
    masses = functional.avg_pool2d(maps, 2 * reach + 1, 1, reach, divisor_override=1)
    weights = (maps * (masses > 0.5 * masses.amax(dim=(2, 3), keepdim=True))).square().clamp(min=1e-16)  # No specks.
    x, y = ((weights.sum(dim=2 + axis) * torch.arange(size[1 - axis]).to(maps)).sum(dim=2) for axis in (0, 1))
    seen = maps.sum(dim=(2, 3)) > 0.5 * torch.pi * radius**2
    return torch.stack([x, y], dim=2) / weights.sum(dim=(2, 3))[..., None], seen


class PoseDiscriminator(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.trunk, self.head = critic_trunk(JOINT_COUNT, width), CriticHead(8 * width + text_width, 8 * width)

    def forward(self, maps: Tensor, sentence: Tensor) -> Tensor:
        return self.head(self.trunk(maps), sentence)
