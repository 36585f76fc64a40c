"""What a generator and a discriminator must offer to be trained by name."""

from abc import abstractmethod

from torch import nn

from posesweep.model.config import Component
from posesweep.model.networks.features import FeatureLoader
from posesweep.model.networks.layers import Norm


class GeneratorConfig(Component):
    @abstractmethod
    def build(self, norm: Norm) -> nn.Module:
        """A module from a `Batch` to images (B, 3, H, W) in [0, 1]. It must not read the target's image or parsing."""

    def check_size(self, size: tuple[int, int]) -> None:
        """Raise ValueError if images of (height, width) cannot be generated."""


def check_multiples(size: tuple[int, int], factor: int, subject: str) -> None:
    """For a network that shrinks each side by `factor`. `subject` starts the message, as in "patn needs"."""
    if size[0] % factor or size[1] % factor or size == (factor, factor):
        raise ValueError(
            f"{subject} sides that are multiples of {factor}, "
            f"and more than {factor}x{factor} pixels; the size is {size[0]}x{size[1]}"
        )


class DiscriminatorConfig(Component):
    @abstractmethod
    def build(self, norm: Norm) -> nn.Module:
        """A module from (images, `Batch`) to logits of any shape, high for real images."""

    def networks(self) -> list[str]:
        """The pretrained networks that `build_on` loads."""
        return []

    def build_on(self, features: FeatureLoader, norm: Norm) -> nn.Module:
        return self.build(norm)
