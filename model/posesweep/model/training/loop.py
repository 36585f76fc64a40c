"""The one training loop. Tasks differ in the `Learner` that they give it."""

import math
import time
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from PIL.Image import Image
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from posesweep.model.config import Config
from posesweep.model.context import RunContext
from posesweep.model.errors import InputError
from posesweep.model.training.checkpoint import load_networks, load_optimizers, write_checkpoint
from posesweep.model.training.distributed import average_across_workers


class LoopConfig(Config):
    seed: int = Field(0, ge=0, lt=2**32)
    steps: PositiveInt = 100_000
    batch_size: PositiveInt = Field(16, description="The global batch, shared among the workers.")
    log_every: PositiveInt = Field(100, description="Losses are logged as their mean over this many steps.")
    checkpoint_every: PositiveInt = Field(1000, description="Validations and stops also write a checkpoint.")

    def check_workers(self, workers: int) -> None:
        if self.batch_size % workers:
            raise InputError(f"batch_size: {workers} workers cannot share a batch of {self.batch_size} equally.")


class Learner(Protocol):
    networks: dict[str, nn.Module]
    optimizers: dict[str, torch.optim.Optimizer]
    validate_every: int

    def start(self, restored: dict[str, Any] | None) -> None:
        """Called first, with the document of the checkpoint that the run continues from, if any."""

    def rate_factor(self, step: int) -> float:
        """Of the learning rates, for the update that follows `step` finished ones."""

    def batch(self, step: int, share: slice) -> Any:
        """This worker's share of the global batch of a step."""

    def step(self, batch: Any) -> dict[str, Tensor]:
        """Update the networks, and return the named losses."""

    def validate(self) -> tuple[dict[str, float], Image | None]:
        """Metrics and a sample sheet."""

    def describe(self) -> dict[str, Any]:
        """What a checkpoint records of how it was made."""


class _LossWindow:
    """Sums of the losses since they were last logged. They stay on the device, so that steps do not wait for it."""

    def __init__(self, sums: Mapping[str, float], device: torch.device) -> None:
        self.sums = {name: torch.tensor(value, device=device) for name, value in sums.items()}

    def add(self, losses: Mapping[str, Tensor]) -> None:
        self.sums = {name: self.sums.get(name, 0) + loss.detach() for name, loss in losses.items()}

    def read(self, step: int) -> dict[str, float]:
        average_across_workers(list(self.sums.values()))
        return _finite({name: float(value) for name, value in self.sums.items()}, step)


def _finite(values: dict[str, float], step: int) -> dict[str, float]:
    for name, value in values.items():
        if not math.isfinite(value):
            raise FloatingPointError(f"{name} became {value} by step {step}")
    return values


def train(learner: Learner, config: LoopConfig, context: RunContext) -> None:
    """Train from the newest checkpoint, if any, to `config.steps` or until the context says stop."""
    config.check_workers(context.world_size)
    size = config.batch_size // context.world_size
    share = slice(context.rank * size, (context.rank + 1) * size)
    rates = [group["lr"] for optimizer in learner.optimizers.values() for group in optimizer.param_groups]
    step, window, document = 0, _LossWindow({}, context.device), None
    if checkpoint := context.restore():
        document = load_networks(checkpoint, learner.networks)
        step, window = document["step"], _LossWindow(document["loss_sums"], context.device)
        if step < config.steps:
            load_optimizers(checkpoint, learner.optimizers)
    learner.start(document)
    groups = [group for optimizer in learner.optimizers.values() for group in optimizer.param_groups]

    def save() -> None:
        document = {**learner.describe(), "step": step, "loss_sums": window.read(step)}
        with context.save(step) as folder:
            if context.rank == 0:
                # A finished run has no use for the optimizers, which are two thirds of a checkpoint.
                write_checkpoint(folder, learner.networks, learner.optimizers if step < config.steps else {}, document)

    saved_step, timed_from, clock = step, step, time.perf_counter()
    while not context.should_stop(step, config.steps) and step < config.steps:
        # Reseeding each step gives a resumed run the random numbers of an uninterrupted one.
        torch.manual_seed(int(np.random.SeedSequence([config.seed, step, context.rank]).generate_state(1)[0]))
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * learner.rate_factor(step)
        window.add(learner.step(learner.batch(step, share)))
        step += 1

        if step % config.log_every == 0 or step == config.steps:
            count = (step - 1) % config.log_every + 1
            means = {name: total / count for name, total in window.read(step).items()}
            throughput = (step - timed_from) * config.batch_size / (time.perf_counter() - clock)
            context.log(step, {**means, "learning_rate": groups[0]["lr"], "samples_per_second": throughput})
            window, timed_from, clock = _LossWindow({}, context.device), step, time.perf_counter()
        validating = step % learner.validate_every == 0 or step == config.steps
        if validating:
            started = time.perf_counter()
            if context.rank == 0:
                metrics, sheet = learner.validate()
                if sheet:
                    context.log_image(step, "samples", sheet)
                context.log(step, _finite(metrics, step))
            clock += time.perf_counter() - started
        if validating or step % config.checkpoint_every == 0:
            save()
            saved_step = step
    if saved_step != step:
        save()
