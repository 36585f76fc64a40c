"""Frozen pretrained networks, cut off after the last layer that is asked for."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.fx.proxy import TraceError

from posesweep.model.errors import InputError


class FeatureNetwork(nn.Module):
    """Images (B, 3, H, W) in [0, 1] to the float32 activations of `layers`, which are module names."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module, layers: tuple[str, ...], dtype: torch.dtype = torch.float32) -> None:
        from timm.models import create_feature_extractor
        from torch.fx.experimental.optimization import fuse

        super().__init__()
        trained_with = getattr(network, "pretrained_cfg", {})
        self.register_buffer("mean", torch.tensor(trained_with["mean"]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(trained_with["std"]).view(1, 3, 1, 1))
        cut = create_feature_extractor(network.eval(), list(layers))
        # A frozen BatchNorm folds into the convolution before it.
        self.network = fuse(cut, inplace=True, no_trace=True).to(dtype).to(memory_format=torch.channels_last)
        self.layers, self.dtype = layers, dtype
        self.requires_grad_(False)

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).to(self.dtype, memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> list[Tensor]:
        activations = self.network(self.normalised(images))
        return [activations[layer].float() for layer in self.layers]


FeatureLoader = Callable[[str, tuple[str, ...]], FeatureNetwork]
"""From a network's name and some of its layers."""


def architecture(name: str) -> nn.Module:
    """A timm network without any weights."""
    import timm

    if not timm.is_model(name):
        raise InputError(f"timm has no network named {name}.")
    try:
        with torch.device("meta"):
            return timm.create_model(name)
    except RuntimeError as error:
        raise InputError(f"timm cannot make {name}: {error}") from error


def pretrained(name: str, file: Path) -> nn.Module:
    network = architecture(name)
    try:
        network.load_state_dict(load_file(file), assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{file} does not hold the weights of {name}: {str(error)[:200]}") from error
    if any(buffer.is_meta for buffer in network.buffers()):  # It computes tables that its file does not hold.
        import timm

        state, network = network.state_dict(), timm.create_model(name)
        network.load_state_dict(state)
    return network


def _stages(name: str) -> list[dict[str, Any]]:
    return list(getattr(architecture(name), "feature_info", []))


def middle_stages(name: str) -> dict[str, int]:
    """The layers that end its stages at strides 4 to 16, and their channels."""
    return {stage["module"]: stage["num_chs"] for stage in _stages(name) if 4 <= stage["reduction"] <= 16}


def stage_layers(name: str) -> tuple[str, ...]:
    """The layers that end the network's stages at strides 4 to 32."""
    return tuple(stage["module"] for stage in _stages(name)[-4:])


@lru_cache(maxsize=8)  # Reused actors run trial after trial with the same networks.
def load_features(
    name: str, file: Path, layers: tuple[str, ...], device: torch.device, dtype: torch.dtype = torch.float32
) -> FeatureNetwork:
    network = pretrained(name, file)
    if unknown := set(layers) - dict(network.named_modules()).keys():
        raise InputError(f"{name} has no layer {min(unknown)!r}. Its stages end at {', '.join(stage_layers(name))}.")
    try:
        features = FeatureNetwork(network, layers, dtype).to(device)
        features(torch.zeros(1, 3, 64, 32, device=device))
    except (TraceError, AssertionError) as error:
        raise InputError(
            f"{name} cannot give feature maps of any image size ({error}). Choose a convolutional one."
        ) from error
    return features
