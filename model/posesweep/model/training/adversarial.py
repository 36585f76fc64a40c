"""The optimizers and the schedule of a generator and its discriminator."""

from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import nn

from posesweep.model.config import Config

Beta = Annotated[float, Field(ge=0, lt=1)]


class OptimizerConfig(Config):
    learning_rate: PositiveFloat = Field(2e-4, description="Adam's, for the generator.")
    discriminator_ratio: PositiveFloat = Field(0.1, description="The discriminator's rate over the generator's.")
    betas: tuple[Beta, Beta] = (0.5, 0.999)

    def build(self, networks: Mapping[str, nn.Module]) -> dict[str, torch.optim.Optimizer]:
        rates = {"generator": self.learning_rate, "discriminator": self.learning_rate * self.discriminator_ratio}
        return {
            name: torch.optim.Adam(one.parameters(), rates[name], self.betas, fused=True)
            for name, one in networks.items()
        }


def decayed(step: int, steps: int, decay_from: float) -> float:
    """The rates' factor: 1, and after that share of the steps falling linearly to 0."""
    return min(1.0, (steps - step) / max(1.0, (1 - decay_from) * steps))
