"""One vector per image, and the scores of whole sets of them: FID, KID and the Inception score."""

import io
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.errors import InputError
from posesweep.model.networks.features import pretrained
from posesweep.model.networks.onednn import pack_linear_layers
from posesweep.model.networks.tensor_files import read_tensors
from posesweep.model.networks.weights import INCEPTION, Weights

Embedder = Callable[[Tensor], dict[str, Tensor]]
"""From images (B, 3, H, W) in [0, 1] to `features` (B, D) and, for Inception, `logits`."""

ALIASES = {"dinov2": "vit_small_patch14_dinov2.lvd142m"}
IS_SPLITS, KID_SUBSETS, KID_SUBSET_SIZE = 10, 100, 1000
_LONGEST_SIDE = 224


def load_embedder(
    network: str, weights: Weights, size: tuple[int, int], device: torch.device
) -> tuple[Embedder, tuple[int, int]]:
    """For images of `size`. Also returns the size at which the network sees them."""
    if network == INCEPTION:
        return _inception(weights.path(network), device), (299, 299)
    model = pretrained(network, weights.path(network)).eval().requires_grad_(False)
    trained_with = getattr(model, "pretrained_cfg", {})
    if hasattr(model, "set_input_size") or trained_with.get("fixed_input_size"):
        size = _fit_transformer(model, size, trained_with["input_size"][1:])
    getattr(model, "reset_classifier")(0)  # noqa: B009
    pack_linear_layers(model.to(device).to(memory_format=torch.channels_last))
    mean, deviation = (torch.tensor(trained_with[key], device=device).view(3, 1, 1) for key in ("mean", "std"))

    def embed(images: Tensor) -> dict[str, Tensor]:
        if images.shape[2:] != size:
            images = functional.interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 1)
        return {"features": model((images - mean) / deviation)}

    return embed, size


def _fit_transformer(model: nn.Module, size: tuple[int, int], native: tuple[int, int]) -> tuple[int, int]:
    """A plain ViT keeps the images' shape, in whole patches; enlarging them would add cost and no information."""
    from timm.models import VisionTransformer

    if not isinstance(model, VisionTransformer):
        return native
    patch, scale = model.patch_embed.patch_size[0], min(1, _LONGEST_SIDE / max(size))
    height, width = (patch * max(1, round(side * scale / patch)) for side in size)
    model.set_input_size((height, width))
    return height, width


def _inception(file: Path, device: torch.device) -> Embedder:
    from torch_fidelity import FeatureExtractorInceptionV3

    try:
        # torch-fidelity would unpickle whatever the file holds, so it gets a copy that holds tensors only.
        torch.save(read_tensors(file), tensors := io.BytesIO())
        tensors.seek(0)
        with torch.random.fork_rng([]):
            network = FeatureExtractorInceptionV3(INCEPTION, ["2048", "logits_unbiased"], tensors).to(device)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{file} does not hold the weights of the 2015 Inception: {str(error)[:200]}") from error
    return lambda images: dict(zip(("features", "logits"), network((images * 255).round().byte()), strict=True))


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Between Gaussians fitted to two sets of features (N, D).

    With the covariances as A'A and B'B, the trace of the root of their product is the sum of AB''s singular values.
    That needs no matrix root, which is unsound with fewer images than dimensions.
    """

    def fitted(features: Tensor) -> tuple[Tensor, Tensor]:
        mean = features.double().mean(dim=0)
        return mean, torch.linalg.qr(features - mean, mode="r").R / (len(features) - 1) ** 0.5

    (first_mean, first_root), (second_mean, second_root) = fitted(first), fitted(second)
    spread = first_root.square().sum() + second_root.square().sum()
    overlap = torch.linalg.svdvals(first_root @ second_root.T).sum()
    return max(0.0, float((first_mean - second_mean).square().sum() + spread - 2 * overlap))


def kernel_distance(first: Tensor, second: Tensor) -> float:
    """KID: the unbiased MMD^2 with a cubic kernel between two sets of features (N, D), over subsets of large ones."""
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    size = min(KID_SUBSET_SIZE, len(first), len(second))
    subsets = KID_SUBSETS if size < max(len(first), len(second)) else 1
    scores = kid_features_to_metric(
        first.double(), second.double(), kid_subsets=subsets, kid_subset_size=size, verbose=False
    )
    return float(scores[KEY_METRIC_KID_MEAN])


def inception_score(logits: Tensor) -> float:
    from torch_fidelity.metric_isc import KEY_METRIC_ISC_MEAN, isc_features_to_metric

    return float(isc_features_to_metric(logits, IS_SPLITS)[KEY_METRIC_ISC_MEAN])
