"""A discriminator of small heads on a frozen pretrained network, after Projected GANs (Sauer et al., 2021)."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.data.batches import Batch
from posesweep.model.data.skeleton import JOINT_COUNT
from posesweep.model.networks.features import FeatureLoader, FeatureNetwork, middle_stages
from posesweep.model.networks.interfaces import DiscriminatorConfig
from posesweep.model.networks.layers import Norm, convolution, normalisation
from posesweep.model.networks.weights import NetworkName


class FeatureDiscriminatorConfig(DiscriminatorConfig):
    name: str = "features"
    network: NetworkName = Field("resnet18.a1_in1k", description="Frozen; a head judges each stage to stride 16.")
    width: int = Field(48, ge=4, le=1024, description="Channels of each head.")

    sees_pose: bool = Field(True, description="Give the heads the target's joints too.")

    def networks(self) -> list[str]:
        return [self.network]

    def build(self, norm: Norm) -> nn.Module:
        raise TypeError("This discriminator needs its pretrained network: call build_on.")

    def build_on(self, features: FeatureLoader, norm: Norm) -> nn.Module:
        stages = middle_stages(self.network)
        return FeatureDiscriminator(
            features(self.network, tuple(stages)), list(stages.values()), self.width, self.sees_pose
        )


class FeatureDiscriminator(nn.Module):
    """Images to logits (B, stages, H/4, W/4). Each image is judged alone: no statistic spans the batch."""

    def __init__(self, features: FeatureNetwork, channels: list[int], width: int, sees_pose: bool) -> None:
        super().__init__()
        self.sees_pose = sees_pose
        self.features = features.forward  # Not a child: it is neither trained nor saved.
        self.heads = nn.ModuleList(
            nn.Sequential(
                convolution(inputs + JOINT_COUNT * sees_pose, width, 1),
                normalisation("group", width),
                nn.LeakyReLU(0.2),
                nn.Conv2d(width, width, 3, padding=1),
                nn.LeakyReLU(0.2),
                nn.Conv2d(width, 1, 1),
            )
            for inputs in channels
        )

    def forward(self, images: Tensor, batch: Batch) -> Tensor:
        logits = []
        for head, maps in zip(self.heads, self.features(images), strict=True):
            pose = [batch.target_pose_at((maps.shape[2], maps.shape[3]))] if self.sees_pose else []
            logits.append(head(torch.cat([functional.normalize(maps, dim=1), *pose], dim=1)))
        return torch.cat([functional.interpolate(one, logits[0].shape[2:]) for one in logits], dim=1)
