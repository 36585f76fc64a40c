"""A generator from its checkpoint, with no data set, loss or discriminator."""

import logging
import threading
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveFloat, ValidationError
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from posesweep.model.config import Config
from posesweep.model.data.batches import Batch, Loader
from posesweep.model.data.prepared import People, PreparedData
from posesweep.model.errors import InputError
from posesweep.model.networks.cost import generator_flop, parameter_count
from posesweep.model.networks.layers import ChannelSeparatedConvolution, DoublingConvolution, Norm
from posesweep.model.networks.registry import AnyGenerator
from posesweep.model.precision import exact_convolutions
from posesweep.model.training.checkpoint import Side, load_networks, no_larger_than_stored, read_checkpoint

logger = logging.getLogger(__name__)

_ONE_AT_A_TIME = threading.RLock()


class GeneratorSettings(Config):
    """The part of a checkpoint's config that generating needs."""

    size: tuple[Side, Side]
    pose_sigma: PositiveFloat
    norm: Norm
    generator: AnyGenerator


def generator_settings(checkpoint: Path, trust_code: bool | str | None) -> GeneratorSettings:
    """A stranger's checkpoint must not choose code to run: `trust_code` is True, or names what may be imported."""
    stored = (document := read_checkpoint(checkpoint)).get("config", {})
    if "generator" not in stored or "parsing" not in document.get("data", {}):
        raise InputError(f"{checkpoint} holds no pose-transfer generator.")
    name = stored["generator"].get("name", "") if isinstance(stored["generator"], dict) else stored["generator"]
    if ":" in str(name) and trust_code not in (True, name):
        raise InputError(
            f"{checkpoint} names outside code, {name}. To import it, give --trust-code; "
            "in a spec, give that name as trust_code."
        )
    try:
        return GeneratorSettings.model_validate({key: stored.get(key) for key in GeneratorSettings.model_fields})
    except ValidationError as error:
        raise InputError(f"The generator in {checkpoint} cannot be built: {error.errors()[0]['msg']}") from None


def _fold_batch_norms(network: nn.Module) -> None:
    for block in (module for module in list(network.modules()) if type(module) is nn.Sequential):
        for number, (before, norm) in enumerate(pairwise(list(block))):
            if type(norm) is not nn.BatchNorm2d or not (norm.affine and norm.track_running_stats):
                continue
            if isinstance(before, ChannelSeparatedConvolution):
                before.filters = fuse_conv_bn_eval(before.filters, norm)
            elif type(before) is nn.Conv2d or type(before) is DoublingConvolution:
                block[number] = fuse_conv_bn_eval(before, norm, transpose=before.transposed)
            else:
                continue
            block[number + 1] = nn.Identity()


class TrainedGenerator:
    def __init__(self, checkpoint: Path, device: torch.device, trust_code: bool = False) -> None:
        self.checkpoint = checkpoint
        self.device = torch.empty(0, device=device).device  # With its index: each thread has a current GPU of its own.
        self.settings = settings = generator_settings(checkpoint, trust_code)
        with no_larger_than_stored(checkpoint, "generator"):
            self.network = settings.generator.build(settings.norm)
        self.document = load_networks(checkpoint, {"generator": self.network})
        self._parameters = parameter_count(self.network)
        self.network.eval()
        built_in = ":" not in settings.generator.name
        if built_in:  # Of another's layers and state, nothing can be assumed.
            _fold_batch_norms(self.network)
        self.concurrent = built_in and device.type == "cpu"
        """Whether several threads run it at once. Otherwise they take turns."""
        self.network.to(device).to(memory_format=torch.channels_last)
        height, width = self.document["data"].get("size", settings.size)
        self.frame: tuple[int, int] = (height, width)
        """The size of the images that it was trained from, which may be larger than its own."""
        self.parsing: str = self.document["data"]["parsing"]

    def check_parsing(self, data: PreparedData) -> None:
        if data.manifest["parsing"] != self.parsing:
            logger.warning(
                "The generator learnt from %s parsing, and this data has %s.", self.parsing, data.manifest["parsing"]
            )

    def loader(self, people: People) -> Loader:
        return Loader(people, self.settings.size, self.settings.pose_sigma, self.device)

    @torch.no_grad()
    @exact_convolutions()
    def __call__(self, batch: Batch) -> Tensor:
        with nullcontext() if self.concurrent else _ONE_AT_A_TIME:
            images = self.network(batch)
        if not images.isfinite().all():
            raise InputError(f"The generator in {self.checkpoint} gives NaN.")
        return images

    def cost(self) -> dict[str, Any]:
        """Its parameters, and the floating-point operations for one image."""
        flop = generator_flop(self.network, self.settings.generator, self.settings.size, self.device)
        return {"parameters": self._parameters, "flop": flop}
