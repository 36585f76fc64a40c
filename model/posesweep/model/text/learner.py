"""What training the two stages has in common."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.config import Location
from posesweep.model.context import Fetch
from posesweep.model.data.prepared import PreparedData
from posesweep.model.losses.terms import discriminator_loss
from posesweep.model.networks.interfaces import check_multiples
from posesweep.model.networks.layers import Norm
from posesweep.model.precision import Precision, compute_dtype
from posesweep.model.text.corpus import corpus_of
from posesweep.model.training.adversarial import OptimizerConfig, decayed
from posesweep.model.training.distributed import descend
from posesweep.model.training.loop import LoopConfig
from posesweep.model.training.placement import place


class TextOptimizerConfig(OptimizerConfig):
    discriminator_ratio: float = Field(1, gt=0, description="The discriminator's rate over the generator's.")


class TextConfig(LoopConfig):
    data: Location = Field(description="Prepared data with captions: a folder or a storage URL.")
    weights: Location | None = Field(None, description="A folder of pretrained files. Default: download them.")
    batch_size: PositiveInt = Field(32, description="The global batch, shared among the workers.")
    decay_from: float = Field(1, ge=0, le=1, description="The share of `steps` after which rates fall linearly to 0.")
    size: tuple[PositiveInt, PositiveInt] = Field((128, 64), description="Height and width of images and heatmaps.")
    norm: Norm = "batch"
    precision: Precision = Field("auto", description="`auto` is bfloat16 where the hardware has it.")
    discriminator_width: int = Field(64, ge=2, le=256)
    optimizer: TextOptimizerConfig = TextOptimizerConfig()

    @model_validator(mode="after")
    def _size_fits(self) -> Self:
        check_multiples(self.size, 16, "the text-guided networks need")
        return self


class TextLearner:
    task: ClassVar[str]

    def __init__(self, config: TextConfig, device: torch.device, fetch: Fetch) -> None:
        self._config, self.device, self.dtype = config, device, compute_dtype(config.precision, device)
        self.corpus = corpus_of(PreparedData(fetch(config.data)))
        self.data = self.corpus.data
        self.networks: dict[str, nn.Module] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        torch.manual_seed(config.seed)

    def adopt(self, **networks: nn.Module) -> None:
        self.networks = {name: place(network, self.device) for name, network in networks.items()}
        self.optimizers = self._config.optimizer.build(self.networks)

    def start(self, restored: dict[str, Any] | None) -> None:
        pass

    def rate_factor(self, step: int) -> float:
        return decayed(step, self._config.steps, self._config.decay_from)

    def random(self, step: int) -> np.random.Generator:
        """The same on every worker, since each draws the texts of the whole batch."""
        return np.random.default_rng([self._config.seed, step, 2])

    def train_discriminator(self, real_logits: Tensor, fake_logits: Tensor) -> Tensor:
        """Summed over the conditions, which are the channels."""
        loss = discriminator_loss(real_logits, fake_logits) * real_logits.shape[1]
        descend(loss, self.optimizers["discriminator"])
        return loss

    @staticmethod
    def adversarial_loss(fake_logits: Tensor) -> Tensor:
        return functional.softplus(-fake_logits).mean() * fake_logits.shape[1]

    def train_generator(self, losses: dict[str, Tensor], weights: dict[str, float]) -> dict[str, Tensor]:
        total = torch.stack([weight * losses[name] for name, weight in weights.items() if weight]).sum()
        descend(total, self.optimizers["generator"])
        return {f"loss/{name}": loss for name, loss in (losses | {"total": total}).items()}

    def describe(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "config": self._config.model_dump(mode="json"),
            "data": self.data.description,
            "training_images": self.data.qualified_names(self.corpus.training_images),
            "vocabulary": self.corpus.vocabulary.words,
            "basic_poses": self.corpus.basic_poses.stored(),
        }
