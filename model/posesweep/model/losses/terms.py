"""The generator's loss terms, each unweighted and averaged over the batch."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from posesweep.model.config import Component
from posesweep.model.data.batches import Batch
from posesweep.model.errors import InputError
from posesweep.model.losses.feature_cache import FeatureCache
from posesweep.model.losses.style import StyleLoss
from posesweep.model.networks.features import FeatureNetwork

Term = Callable[[Tensor, Batch], Tensor]
"""From the generated images and their batch to a scalar."""


@dataclass(frozen=True)
class TermTools:
    """What a term may build on: the loss network up to a layer, and the discriminator's logits."""

    network: str
    features: Callable[[str], FeatureNetwork]
    discriminate: Callable[[Tensor, Batch], Tensor]


class TermConfig(Component):
    @abstractmethod
    def build(self, tools: TermTools) -> Term: ...


def reconstruction_loss(generated: Tensor, batch: Batch) -> Tensor:
    """Eq. 18, which divides by HW only."""
    return (generated - batch.target).abs().sum(dim=1).mean()


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Minus Eq. 17, which the discriminator maximises."""
    return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()


def perceptual_loss(features: FeatureNetwork, generated: Tensor, batch: Batch) -> Tensor:
    """Eq. 19."""
    return functional.l1_loss(features(generated)[0], features(batch.target)[0])


class ReconstructionConfig(TermConfig):
    def build(self, tools: TermTools) -> Term:
        return reconstruction_loss


class AdversarialConfig(TermConfig):
    """The non-saturating form of Eq. 17."""

    def build(self, tools: TermTools) -> Term:
        return lambda generated, batch: functional.softplus(-tools.discriminate(generated, batch)).mean()


class _LayerConfig(TermConfig):
    layer: str | None = Field(None, description="A module of the loss network; known for VGG-19 and ResNets.")

    def features(self, tools: TermTools, vgg: str, resnet: str) -> FeatureNetwork:
        known = vgg if tools.network.startswith("vgg19.") else resnet if tools.network.startswith("resnet") else None
        layer = self.layer or known
        if layer is None:
            raise InputError(f"loss.terms.{self.name}.layer must name a module of {tools.network}.")
        return tools.features(layer)


class PerceptualConfig(_LayerConfig):
    def build(self, tools: TermTools) -> Term:
        return partial(perceptual_loss, self.features(tools, vgg="features.3", resnet="act1"))  # relu1_2


class StyleConfig(_LayerConfig):
    def build(self, tools: TermTools) -> Term:
        return StyleLoss(self.features(tools, vgg="features.31", resnet="layer3"), FeatureCache())  # relu5_2


TERMS: dict[str, type[TermConfig]] = {
    "l1": ReconstructionConfig,
    "adversarial": AdversarialConfig,
    "perceptual": PerceptualConfig,
    "style": StyleConfig,
}


def gradient_norm(term: Term, generated: Tensor, batch: Batch) -> float:
    """How hard a term pulls at the generated images."""
    images = generated.detach().requires_grad_()
    return float(torch.autograd.grad(term(images, batch), images)[0].norm())
