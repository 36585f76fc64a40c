"""`bench step`: a whole training step of the `market` preset, beside the paper's equations in plain PyTorch."""

import copy
import logging
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from posesweep.experiments.benchmarks import literal
from posesweep.experiments.benchmarks.hardware import describe_hardware, peak_megabytes, seconds_of
from posesweep.experiments.benchmarks.settings import preset_config
from posesweep.experiments.benchmarks.stock_loader import stock_batches
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.model.context import local_path
from posesweep.model.data.batches import draw_positions
from posesweep.model.losses.feature_cache import FeatureCache, node_limit
from posesweep.model.losses.style import StyleLoss
from posesweep.model.networks.features import pretrained
from posesweep.model.networks.weights import file_name
from posesweep.model.precision import best_device, compute_dtype, exact_convolutions
from posesweep.model.training.pose_transfer import GanLearner, PoseTransferConfig, calibrated
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

_KEYS = ("data", "size", "batch_size", "steps", "weights")
_GPU_TURN = 20  # Steps between waits for the GPU: in training too, the host prepares a step during the one before.


class _Plain:
    """Algorithm 1 in eager float32, from the same weights and on the same pairs as `ours`."""

    def __init__(self, ours: GanLearner, steps: int) -> None:
        config, self.coefficients = ours.config, ours.coefficients
        self.generator, self.discriminator = copy.deepcopy((ours.generator, ours.discriminator))
        vgg: Any = pretrained(config.loss.network, ours.weights.path(config.loss.network))
        self.vgg = vgg.features[:32].to(ours.device).requires_grad_(False)
        for network in (self.generator, self.discriminator):
            network.to(memory_format=torch.contiguous_format)
        self.optimizers = [
            torch.optim.Adam(network.parameters(), optimizer.defaults["lr"], config.optimizer.betas)
            for network, optimizer in zip((self.generator, self.discriminator), ours.optimizers.values(), strict=True)
        ]
        drawn = [draw_positions(len(ours.pairs), config.batch_size, config.seed, step) for step in range(steps)]
        pairs = ours.pairs[np.concatenate(drawn)]
        self.batches = stock_batches(
            ours.data, pairs, config.size, config.pose_sigma, config.batch_size, ours.device, targets=True
        )

    def step(self) -> Tensor:
        pose, source, source_parsing, target, target_parsing = next(self.batches)
        fake = literal.generator(self.generator, source, source_parsing, pose)
        judge = partial(self.discriminator, batch=None)
        self.discriminator.requires_grad_(True)
        self._descend(-literal.adversarial_value(judge(target), judge(fake.detach())), self.optimizers[1])
        self.discriminator.requires_grad_(False)
        terms = {
            "l1": literal.reconstruction(fake, target),
            "adversarial": literal.non_saturating(judge(fake)),
            "perceptual": literal.perceptual(self.vgg[:4], fake, target),
            "style": literal.style(self.vgg, fake, target, target_parsing),
        }
        total = torch.stack([self.coefficients[name] * term for name, term in terms.items()]).sum()
        self._descend(total, self.optimizers[0])
        return total.detach()

    def tuned_step(self) -> Tensor:
        """With the two switches that anyone sets on a GPU: TF32, and cuDNN's search for its fastest kernels."""
        products, gpu = torch.backends.cuda.matmul.allow_tf32, next(self.vgg.parameters()).is_cuda
        torch.backends.cuda.matmul.allow_tf32 = gpu
        try:
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
                return self.step()
        finally:
            torch.backends.cuda.matmul.allow_tf32 = products

    @staticmethod
    def _descend(loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


class _Ours:
    def __init__(self, config: PoseTransferConfig, device: torch.device, cache: Path) -> None:
        self.learner = GanLearner(config, device, local_path)
        style = self.learner.terms["style"]
        assert isinstance(style, StyleLoss)
        self.cache = style.cache = FeatureCache(cache, limit=2**40)

    def step(self, number: int) -> Tensor:
        return self.learner.step(self.learner.batch(number, slice(None)))["loss/total"].detach()

    def cold_step(self, number: int) -> None:
        """Small data shows a target twice within a few steps; on a first pass over real data that is rare."""
        for file in self.cache.folder.iterdir():
            file.unlink()
        self.step(number)

    def needs(self) -> tuple[float, float]:
        """The parts in an image, and the bytes of all the training targets' features."""
        learner, size = self.learner, self.learner.config.size
        targets = np.unique(learner.pairs[:, 1])
        sample = targets[:: max(1, len(targets) // 1000)]
        batches = (learner.loader.batch(np.stack([some, some], axis=1)) for some in np.array_split(sample, 20))
        parts = sum(batch.target_parts().sum() for batch in batches) / len(sample)
        return float(parts), float(
            parts * len(targets) * 512 * (size[0] // 16) * (size[1] // 16) * learner.dtype.itemsize
        )


def bench_step(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """The sides take turns, and their median steps count. VGG-19's weights are random unless `weights` is given."""
    values, device = parse_overrides(overrides), best_device()
    if unknown := values.keys() - set(_KEYS):
        raise UsageError(f"{min(unknown)}: this benchmark takes {', '.join(_KEYS)}.")
    gpu = device.type == "cuda"
    unused = {"validation.kid_network": None, "validation.distance": {"name": "feature_distance"}}
    config = preset_config("market", {"steps": 100 if gpu else 5, **values, **unused}, workspace)
    with tempfile.TemporaryDirectory() as scratch:
        weights = config.weights or _random_weights(config.loss.network, Path(scratch))
        judge = config.validation.distance.model_copy(update={"network": config.loss.network})
        validation = config.validation.model_copy(update={"distance": judge})
        config = calibrated(config.model_copy(update={"weights": weights, "validation": validation}), local_path)
        default = str(compute_dtype("auto", device)).removeprefix("torch.")
        sides = {
            precision: _Ours(config.model_copy(update={"precision": precision}), device, Path(scratch, precision))
            for precision in dict.fromkeys([default, "float32"])
        }
        ours, baseline = _measure(sides, config.steps, gpu)
        parts, dataset = sides[default].needs()[0], sides[default].learner.data.manifest["dataset"]
        del sides
        errors, baseline["gradient_change_from_rounding"] = _agreement(config, device, Path(scratch, "exact"))
        ours["float32"] |= errors
    return {
        "ratio": ours[default]["ratio"],
        "ours": ours,
        "baseline": baseline,
        "work": {"size": list(config.size), "batch_size": config.batch_size, "parts_per_image": round(parts, 2)},
        "data": dataset,
        "hardware": describe_hardware(gpu),
    }


@exact_convolutions()
def _agreement(config: PoseTransferConfig, device: torch.device, cache: Path) -> tuple[dict[str, float], float]:
    """How our first float32 step differs from the baseline's; and how that one's gradient moves with rounding."""
    ours = _Ours(config.model_copy(update={"precision": "float32"}), device, cache)
    plain, nudged = _Plain(ours.learner, 1), _Plain(ours.learner, 1)
    # A ReLU whose input rounds to the other side of zero changes the gradient: by this much, in the baseline alone.
    for parameter in nudged.generator.parameters():
        parameter.data = parameter.data.nextafter(torch.randn_like(parameter))
    loss, expected_loss, _ = ours.step(0), plain.step(), nudged.step()
    expected = _gradient(plain.generator)
    ours_off, nudged_off = (
        float((_gradient(network) - expected).norm() / expected.norm())
        for network in (ours.learner.generator, nudged.generator)
    )
    return {"loss_error": abs(float(loss / expected_loss) - 1), "gradient_error": ours_off}, nudged_off


def _measure(sides: dict[str, _Ours], steps: int, gpu: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    plain = _Plain(sides["float32"].learner, steps + 1)

    def first(step: Callable[[], Tensor]) -> dict[str, Any]:
        seconds = []
        peak = peak_megabytes(lambda: seconds.append(seconds_of(step, gpu)), gpu)
        return {"first_step_seconds": round(seconds[0], 4), "peak_memory_mb": peak}

    def mean_seconds(step: Callable[[int], object], numbers: range) -> float:
        return seconds_of(lambda: [step(number) for number in numbers], gpu) / len(numbers)

    ours, baseline = {name: first(partial(side.step, 0)) for name, side in sides.items()}, first(plain.tuned_step)
    turns, length = [], _GPU_TURN if gpu else 1
    for start in range(1, steps + 1, length):
        numbers = range(start, min(start + length, steps + 1))
        turn = [mean_seconds(lambda _: plain.tuned_step(), numbers)]
        for side in sides.values():
            turn.append(mean_seconds(side.cold_step, numbers))
            if refill := numbers[:-1]:  # The cold steps have left only the last one's targets in the cache.
                mean_seconds(side.step, refill)
            turn.append(mean_seconds(side.step, numbers))
        turns.append(turn)
        logger.info("Timed %d of %d steps.", numbers[-1], steps)
    plain_seconds, *medians = map(statistics.median, zip(*turns, strict=True))
    for (name, side), cold, cached in zip(sides.items(), medians[::2], medians[1::2], strict=True):
        needed = side.needs()[1]
        hit_rate = min(1, node_limit() / needed)
        steady = hit_rate * cached + (1 - hit_rate) * cold
        rate = _flop(partial(side.step, steps)) / cached
        peak_rate = max(_matrix_rates(side.learner.device, side.learner.dtype))
        ours[name] |= {
            "first_pass_seconds": round(cold, 4),
            "cached_seconds": round(cached, 4),
            "all_targets_gb": round(needed / 1e9, 2),
            "hit_rate": round(hit_rate, 3),
            "steady_seconds": round(steady, 4),
            "first_pass_ratio": round(plain_seconds / cold, 2),
            "ratio": round(plain_seconds / steady, 2),
            "matrix_gflops": round(peak_rate / 1e9),
            "share_of_matrix_rate": round(rate / peak_rate, 2),
        }
    return ours, baseline | {"seconds": round(plain_seconds, 4)}


def _random_weights(network: str, folder: Path) -> str:
    save_file(timm.create_model(network).state_dict(), folder / file_name(network))
    return str(folder)


def _gradient(network: nn.Module) -> Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters() if parameter.grad is not None])


def _flop(work: Callable[[], object]) -> int:
    """Those that are really done: what the step skips is not counted."""

    def product(rows: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * rows.numel() * weight[0]

    sparse = {torch.ops.mkldnn._linear_pointwise: product} if torch.backends.mkldnn.is_available() else {}
    with FlopCounterMode(display=False, custom_mapping=sparse) as counter:
        work()
    return counter.get_total_flops()


def _matrix_rates(device: torch.device, dtype: torch.dtype) -> Iterator[float]:
    """FLOP a second of a large product and of a large convolution, which different libraries serve."""
    gpu = device.type == "cuda"
    matrix = torch.randn(8192 if gpu else 2048, 8192 if gpu else 2048, dtype=dtype, device=device)
    maps, kernel = (
        torch.randn(shape, dtype=dtype, device=device).to(memory_format=torch.channels_last)
        for shape in ((512 if gpu else 32, 256, 34, 18), (256, 256, 3, 3))
    )
    for work in (lambda: matrix @ matrix, lambda: functional.conv2d(maps, kernel)):
        yield _flop(work) / min(seconds_of(work, gpu) for _ in range(5))
