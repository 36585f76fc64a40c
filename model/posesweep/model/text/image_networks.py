"""Stage II's networks: attentional upsampling from the source, the words and the target pose."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.config import Config
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.layers import Norm, Residual, convolution_block
from posesweep.model.networks.warping import SkeletonFlow, warped
from posesweep.model.text.layers import CriticHead, Encoder, TextEncoder, critic_trunk, discs

Width = Annotated[int, Field(ge=4, le=2048)]


class ImageNetworkConfig(Config):
    text_width: int = Field(256, ge=8, le=2048, multiple_of=2, description="Of the word vectors.")
    widths: tuple[Width, Width, Width] = Field((256, 384, 512), description="At a half, a quarter and an eighth.")
    residuals: int = Field(2, ge=0, le=8, description="Residual blocks in each upsampling module.")
    single_attention: bool = Field(False, description="The SAU ablation: attention at the coarsest scale only.")
    skip: bool = Field(True, description="Give the decoder the source's features, and not only their attention.")
    warp: bool = Field(True, description="First move the source along the skeleton into the target pose.")


@dataclass(frozen=True)
class Painted:
    images: Tensor
    words: Tensor
    sentence: Tensor
    attention: list[Tensor]
    """Each word's weight (B, T, h, w), coarse to fine."""


class AttentionalUpsampling(nn.Module):
    def __init__(self, config: ImageNetworkConfig, width: int, previous: int, attends: bool, norm: Norm) -> None:
        super().__init__()
        self.skip = config.skip
        self.to_visual = nn.Linear(config.text_width, width, bias=False) if attends else None  # W
        self.join = convolution_block(width * (1 + attends + config.skip), width, norm)
        self.refine = nn.Sequential(
            convolution_block(width + previous, width, norm), *(Residual(width, norm) for _ in range(config.residuals))
        )

    def forward(
        self, visual: Tensor, pose: Tensor, words: Tensor, present: Tensor, previous: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """z = E softmax(E^T v) over the words, with E = W e. Returns the doubled map and the attention."""
        parts, attention = [pose, *[visual] * self.skip], None
        if self.to_visual:
            keys = self.to_visual(words)
            scores = visual.flatten(2).mT @ keys.mT
            weights = scores.float().masked_fill(~present[:, None], -1e9).softmax(dim=2)
            parts.append((weights.to(keys.dtype) @ keys).mT.unflatten(2, visual.shape[2:]))
            attention = weights.mT.unflatten(2, visual.shape[2:])
        maps = self.join(torch.cat(parts, dim=1))
        maps = self.refine(maps if previous is None else torch.cat([maps, previous], dim=1))
        return functional.interpolate(maps, scale_factor=2), attention


class ImageGenerator(nn.Module):
    def __init__(self, config: ImageNetworkConfig, norm: Norm, words: int) -> None:
        super().__init__()
        widths, residuals = config.widths[::-1], min(config.residuals, 1)
        self.flow = SkeletonFlow() if config.warp else None
        self.text = TextEncoder(words, config.text_width)
        self.image_encoder = Encoder(3, config.widths, norm, residuals)
        self.pose_encoder = Encoder(JOINT_COUNT, config.widths, norm, residuals)
        self.upsampling = nn.ModuleList(
            AttentionalUpsampling(config, width, previous, not (previous and config.single_attention), norm)
            for width, previous in zip(widths, (0, *widths[:-1]), strict=True)
        )
        self.to_image = nn.Conv2d(widths[-1], 3, 3, padding=1)
        self.to_words = nn.ModuleList(nn.Linear(width, config.text_width, bias=False) for width in config.widths)  # U

    def forward(self, source: Tensor, source_joints: Tensor, target_joints: Tensor, tokens: Tensor) -> Painted:
        size = (source.shape[2], source.shape[3])
        if self.flow:
            source = warped(source, self.flow(source_joints, target_joints, size, stride=4), size)
        words, sentence = self.text(tokens)
        scales = self.encode(source)[::-1], self.pose_encoder(discs(target_joints, size))[::-1]
        maps, attention = None, []
        for module, visual, pose in zip(self.upsampling, *scales, strict=True):
            maps, weights = module(visual, pose, words, tokens > 0, maps)
            attention += [] if weights is None else [weights]
        return Painted(self.to_image(maps).float().sigmoid(), words, sentence, attention)

    def encode(self, images: Tensor) -> list[Tensor]:
        return self.image_encoder((2 * images - 1).contiguous(memory_format=torch.channels_last))

    def regions(self, images: Tensor) -> list[Tensor]:
        """V = U v at each scale, (B, h w, C): the images in the words' space."""
        return [project(maps.flatten(2).mT) for project, maps in zip(self.to_words, self.encode(images), strict=True)]


class ImageDiscriminator(nn.Module):
    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.image, self.pose, features = critic_trunk(3, width), critic_trunk(JOINT_COUNT, width), 8 * width
        conditions = (text_width, features, text_width + features)
        self.heads = nn.ModuleList(CriticHead(features + condition, features) for condition in conditions)

    def forward(self, images: Tensor, pose: Tensor, sentence: Tensor) -> Tensor:
        """Logits (B, 3, h, w) given the text, the pose, and both. `pose` has been through `self.pose`."""
        maps, conditions = self.image(2 * images - 1), ([sentence], [pose], [sentence, pose])
        return torch.cat([head(maps, *given) for head, given in zip(self.heads, conditions, strict=True)], dim=1)


def similarity_loss(regions: list[Tensor], words: Tensor, present: Tensor, identities: Tensor) -> Tensor:
    """Each image should match its own text best, and each text its image. One person's other captions are left out."""
    count, length = present.shape
    queries, scores = words.flatten(0, 1).expand(count, 1, -1, -1), words.new_zeros(count, count)
    for scale in regions:
        # c = V softmax(V^T e), over places, for every image and every word of every text.
        contexts = functional.scaled_dot_product_attention(
            queries.to(scale.dtype), scale[:, None], scale[:, None], scale=1
        )
        cosines = functional.cosine_similarity(contexts.float(), queries, dim=3).view(count, count, length)
        scores = scores + cosines.masked_fill(~present, -1e9).logsumexp(dim=2)
    own = torch.arange(count, device=words.device)
    scores = scores.masked_fill((identities[:, None] == identities) & (own[:, None] != own), -1e9)
    return functional.cross_entropy(scores, own) + functional.cross_entropy(scores.T, own)
