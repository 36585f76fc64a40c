"""DN, the discriminator of DSAT-GAN (Fig. 4)."""

from pydantic import Field
from torch import Tensor, nn

from posesweep.model.data.batches import Batch
from posesweep.model.networks.interfaces import DiscriminatorConfig
from posesweep.model.networks.layers import Norm, Residual, convolution, normalisation


class ResidualDiscriminatorConfig(DiscriminatorConfig):
    name: str = "residual"
    width: int = Field(64, ge=4, le=1024, description="Channels of the first block; the next two double them.")
    residual_blocks: int = Field(3, ge=0, le=16)

    def build(self, norm: Norm) -> nn.Module:
        return ResidualDiscriminator(self, norm)


class ResidualDiscriminator(nn.Module):
    """Images (B, 3, H, W) to logits (B, 1, H/8, W/8). The paper's final sigmoid is part of the loss."""

    def __init__(self, config: ResidualDiscriminatorConfig, norm: Norm) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 3
        for level, kernel in enumerate((5, 3, 3)):
            width = config.width * 2**level
            layers += [convolution(inputs, width, kernel, 2), normalisation(norm, width), nn.ReLU()]
            inputs = width
        layers += [Residual(inputs, norm) for _ in range(config.residual_blocks)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(inputs, 1, 1))

    def forward(self, images: Tensor, batch: Batch) -> Tensor:
        return self.layers(2 * images - 1)
