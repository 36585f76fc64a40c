"""Paired perceptual distances: how far each image is from one other image."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import SerializeAsAny
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from posesweep.model.config import Component, by_name
from posesweep.model.errors import InputError
from posesweep.model.networks.features import load_features, stage_layers
from posesweep.model.networks.tensor_files import read_tensors
from posesweep.model.networks.weights import ALEXNET, NetworkName, Weights

Distance = Callable[[list[Tensor], list[Tensor]], list[list[Tensor]]]
"""From batches of images (B, 3, H, W) in [0, 1] and batches of references, to the distances (B,) of each to each."""


def _each_to_each(
    features: Callable[[Tensor], list[Tensor]], between: Callable[[list[Tensor], list[Tensor]], Tensor]
) -> Distance:
    """No batch goes through the network twice, and a reference's features last as long as its owner keeps it."""
    remembered = WeakTensorKeyDictionary()

    def distance(batches: list[Tensor], references: list[Tensor]) -> list[list[Tensor]]:
        for reference in references:
            if reference not in remembered:
                remembered[reference] = features(reference)
        return [[between(ours, remembered[theirs]) for theirs in references] for ours in map(features, batches)]

    return distance


class DistanceConfig(Component):
    @abstractmethod
    def build(self, weights: Weights, device: torch.device) -> Distance: ...

    def networks(self) -> list[str]:
        """The pretrained networks that it needs."""
        return []


class FeatureDistanceConfig(DistanceConfig):
    """The mean over a network's stages and positions of the squared distance between unit-length features."""

    name: str = "feature_distance"
    network: NetworkName = "resnet50.a1_in1k"

    def networks(self) -> list[str]:
        return [self.network]

    def build(self, weights: Weights, device: torch.device) -> Distance:
        features = load_features(self.network, weights.path(self.network), stage_layers(self.network), device)

        def unit_features(images: Tensor) -> list[Tensor]:
            return [functional.normalize(maps, dim=1) for maps in features(images)]

        def between(ours: list[Tensor], theirs: list[Tensor]) -> Tensor:
            stages = zip(ours, theirs, strict=True)
            return torch.stack([(a - b).square().sum(dim=1).mean(dim=(1, 2)) for a, b in stages]).mean(dim=0)

        return _each_to_each(unit_features, between)


class LpipsConfig(DistanceConfig):
    """LPIPS 0.1 on AlexNet (Zhang et al., 2018)."""

    name: str = "lpips"

    def networks(self) -> list[str]:
        return [ALEXNET]

    def build(self, weights: Weights, device: torch.device) -> Distance:
        import lpips

        network = _load_lpips(weights.path(ALEXNET), device)

        def unit_features(images: Tensor) -> list[Tensor]:
            return list(map(lpips.normalize_tensor, network.net(network.scaling_layer(2 * images - 1))))

        def between(ours: list[Tensor], theirs: list[Tensor]) -> Tensor:
            layers = zip(network.lins, ours, theirs, strict=True)
            return torch.stack([weigh((a - b).square()).mean(dim=(1, 2, 3)) for weigh, a, b in layers]).sum(dim=0)

        return _each_to_each(unit_features, between)


@lru_cache(maxsize=1)
def _load_lpips(file: Path, device: torch.device) -> Any:
    import lpips

    with warnings.catch_warnings(action="ignore", category=UserWarning), torch.random.fork_rng([]):
        # Or it would download AlexNet itself, and fail on its own file, which is in PyTorch's old format.
        network = lpips.LPIPS(pretrained=False, net="alex", pnet_rand=True, verbose=False)
    heads, state = read_tensors(Path(lpips.__file__).parent / "weights/v0.1/alex.pth"), read_tensors(file)
    network.lins.load_state_dict({key.removeprefix("lin"): value for key, value in heads.items()})
    try:
        # The package keeps torchvision's layer numbers: its slice2.3.weight is features.3.weight.
        network.net.load_state_dict(
            {key: state["features." + key.partition(".")[2]] for key in network.net.state_dict()}
        )
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{file} does not hold the weights of torchvision's AlexNet: {str(error)[:200]}") from error
    return network.requires_grad_(False).to(device)


DISTANCES: dict[str, type[DistanceConfig]] = {"lpips": LpipsConfig, "feature_distance": FeatureDistanceConfig}
AnyDistance = Annotated[SerializeAsAny[DistanceConfig], by_name(DistanceConfig, DISTANCES, "lpips")]
