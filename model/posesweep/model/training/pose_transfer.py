"""The pose-transfer task: a generator and a discriminator, trained by the paper's Algorithm 1."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from PIL.Image import Image
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from posesweep.model.config import Location
from posesweep.model.context import Fetch, RunContext
from posesweep.model.data.batches import Batch, Loader, draw_positions
from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.subsets import Subset
from posesweep.model.errors import InputError
from posesweep.model.losses.config import LossConfig
from posesweep.model.losses.terms import Term, TermTools, discriminator_loss, gradient_norm
from posesweep.model.metrics.validation import ValidationConfig, Validator
from posesweep.model.networks.cost import COST_METRICS, generator_flop, parameter_count
from posesweep.model.networks.discriminator import ResidualDiscriminatorConfig
from posesweep.model.networks.dsat import DsatConfig
from posesweep.model.networks.features import FeatureNetwork, load_features
from posesweep.model.networks.layers import Norm
from posesweep.model.networks.registry import AnyDiscriminator, AnyGenerator
from posesweep.model.networks.weights import Weights
from posesweep.model.precision import Precision, autocast, compute_dtype
from posesweep.model.training.adversarial import OptimizerConfig, decayed
from posesweep.model.training.checkpoint import load_networks
from posesweep.model.training.distributed import descend
from posesweep.model.training.loop import LoopConfig, train
from posesweep.model.training.placement import place
from posesweep.model.training.sheets import sample_sheet


class PoseTransferConfig(LoopConfig):
    data: Location = Field(description="Prepared data: a folder or a storage URL.")
    weights: Location | None = Field(None, description="A folder of pretrained files. Default: download them.")
    init_from: Location | None = Field(None, description="A run or checkpoint whose networks this one starts from.")
    subset: Subset | None = Field(None, description="Train on this `share` (percent) of the images, drawn by `seed`.")
    decay_from: float = Field(0.5, ge=0, le=1, description="The share of `steps` after which rates fall linearly to 0.")
    size: tuple[PositiveInt, PositiveInt] = Field((128, 64), description="Height and width of the images.")
    pose_sigma: PositiveFloat = Field(6, description="The heatmaps' sigma, in pixels at `size`.")
    flip: bool = Field(False, description="Mirror half of the training pairs.")
    norm: Norm = "batch"
    precision: Precision = Field(
        "auto", description="`auto` is bfloat16 where the hardware has it. Scores are always float32."
    )
    generator: AnyGenerator = DsatConfig()
    discriminator: AnyDiscriminator = ResidualDiscriminatorConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    validation: ValidationConfig = ValidationConfig()

    @model_validator(mode="after")
    def _size_fits(self) -> Self:
        self.generator.check_size(self.size)
        self.validation.check_size(self.size)
        return self

    def rate_factor(self, step: int) -> float:
        return decayed(step, self.steps, self.decay_from)

    def metrics(self) -> list[str]:
        """What a sweep can optimise, its default first."""
        return [*self.validation.metrics(), *COST_METRICS]

    def networks(self) -> list[str]:
        """The pretrained networks that a run needs."""
        return list(dict.fromkeys([self.loss.network, *self.discriminator.networks(), *self.validation.networks()]))


def training_pairs(data: PreparedData, subset: Subset | None) -> np.ndarray:
    pairs = data.pairs("train")
    if subset:
        pairs = pairs[np.isin(pairs, subset.kept(data)).all(axis=1)]
    if not len(pairs):
        which = f" at share {subset.share:g}% and seed {subset.seed}" if subset else ""
        raise InputError(f"data: {data.folder} has no training pair{which}: two images of one person, with joints.")
    return pairs


class Gan:
    """The two networks, on their device and in their precision, with the data and the loss terms."""

    def __init__(self, config: PoseTransferConfig, device: torch.device, fetch: Fetch) -> None:
        self.config, self.device = config, device
        self.dtype = compute_dtype(config.precision, device)
        self.weights = Weights(config.weights, fetch)
        self.data = PreparedData(fetch(config.data))
        self.loader = Loader(self.data, config.size, config.pose_sigma, device)
        self.pairs = training_pairs(self.data, config.subset)
        torch.manual_seed(config.seed)
        self.generator = place(config.generator.build(config.norm), device)
        self.discriminator = place(config.discriminator.build_on(self._features, config.norm), device)
        self.networks = {"generator": self.generator, "discriminator": self.discriminator}

    def batch(self, step: int, share: slice) -> Batch:
        config = self.config
        positions = draw_positions(len(self.pairs), config.batch_size, config.seed, step)
        flip = np.random.default_rng([config.seed, step, 1]).random(config.batch_size) < 0.5
        return self.loader.batch(self.pairs[positions[share]], flip[share] if config.flip else None)

    def start(self, restored: dict[str, Any] | None) -> None:
        if restored is None and self.config.init_from:
            restored = load_networks(self.weights.fetch(self.config.init_from), self.networks)
        # What the weights have seen, through every run before this one: the Re-ID benchmark checks it for leaks.
        earlier = restored.get("training_images") if restored else []
        own = self.data.qualified_names(np.unique(self.pairs))
        self.training_images = None if earlier is None else sorted({*earlier, *own})

    def generate(self, batch: Batch) -> Tensor:
        with autocast(self.device, self.dtype):
            return self.generator(batch).float()

    def discriminate(self, images: Tensor, batch: Batch) -> Tensor:
        with autocast(self.device, self.dtype):
            return self.discriminator(images, batch).float()

    def build_terms(self, names: Iterable[str]) -> dict[str, Term]:
        network = self.config.loss.network
        tools = TermTools(network, lambda layer: self._features(network, (layer,)), self.discriminate)
        return {name: self.config.loss.terms[name].build(tools) for name in names}

    def _features(self, name: str, layers: tuple[str, ...]) -> FeatureNetwork:
        with torch.random.fork_rng([]):  # Only the first trial in a process loads it; the others must draw alike.
            return load_features(name, self.weights.path(name), layers, self.device, self.dtype)


class GanLearner(Gan):
    def __init__(self, config: PoseTransferConfig, device: torch.device, fetch: Fetch) -> None:
        super().__init__(config, device, fetch)
        self.coefficients = config.loss.coefficients()
        self.terms = self.build_terms(self.coefficients)
        self.validator = Validator(config.validation, self.data, self.loader, self.weights)
        self.validate_every = config.validation.every
        self.optimizers = config.optimizer.build(self.networks)

    def rate_factor(self, step: int) -> float:
        return self.config.rate_factor(step)

    def step(self, batch: Batch) -> dict[str, Tensor]:
        generated = self.generate(batch)
        losses = {}
        if "adversarial" in self.terms:
            real, fake = self.discriminate(batch.target, batch), self.discriminate(generated.detach(), batch)
            losses["discriminator"] = discriminator_loss(real, fake)
            descend(losses["discriminator"], self.optimizers["discriminator"])
        losses |= {name: term(generated, batch) for name, term in self.terms.items()}
        losses["total"] = torch.stack([factor * losses[name] for name, factor in self.coefficients.items()]).sum()
        descend(losses["total"], self.optimizers["generator"])  # Eq. 20
        return {f"loss/{name}": loss for name, loss in losses.items()}

    @cached_property
    def _cost(self) -> dict[str, float]:
        flop = generator_flop(self.generator, self.config.generator, self.config.size, self.device)
        return dict(zip(COST_METRICS, (parameter_count(self.generator), flop / 1e9), strict=True))

    @torch.no_grad()
    def validate(self) -> tuple[dict[str, float], Image]:
        self.generator.eval()
        metrics = self.validator.score(self.generator) | self._cost
        shown = self.loader.batch(self.validator.triples[:12, :2])
        sheet = sample_sheet(shown, self.generator(shown))
        self.generator.train()
        return metrics, sheet

    def describe(self) -> dict[str, Any]:
        return {
            "config": self.config.model_dump(mode="json"),
            "data": self.data.description,
            "precision": str(self.dtype).removeprefix("torch."),
            "training_images": self.training_images,
            "protocol": self.validator.protocol(),
        }


def changes_scales(keys: Iterable[str]) -> bool:
    """Whether setting these dotted keys makes calibrated scales stale."""
    return any(key.startswith(("loss.network", "loss.terms")) for key in keys)


def calibrated(config: PoseTransferConfig, fetch: Fetch) -> PoseTransferConfig:
    """The config with `loss.scales` measured: each term gets L1's gradient norm at the generated images.

    Seed, batch, device and precision are fixed, so that runs which differ only in those share their scales.
    """
    if config.loss.scales != "calibrate":
        return config
    gan = Gan(
        config.model_copy(update={"seed": 0, "batch_size": 8, "precision": "float32"}), torch.device("cpu"), fetch
    )
    batch = gan.batch(0, slice(None))
    with torch.no_grad():
        generated = gan.generate(batch)
    norms = {name: gradient_norm(term, generated, batch) for name, term in gan.build_terms(config.loss.terms).items()}
    for name, norm in norms.items():
        if not 0 < norm < float("inf"):
            raise InputError(f"loss.scales: the term {name} has a gradient norm of {norm}, so it cannot be calibrated.")
    # Rounding keeps the scales the same on machines whose sums differ in the last bits.
    scales = {name: float(f"{norms['l1'] / norm:.3g}") for name, norm in norms.items()}
    return config.model_copy(update={"loss": config.loss.model_copy(update={"scales": scales})})


def run(config: PoseTransferConfig, context: RunContext) -> None:
    """The task."""
    config = calibrated(config, context.fetch)
    train(GanLearner(config, context.device, context.fetch), config, context)
