"""Scoring sets of images against their references, in one pass of batches."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional

from posesweep.model.errors import InputError
from posesweep.model.formats import file_digest, replacing
from posesweep.model.metrics import embeddings
from posesweep.model.metrics.identity import IDENTITY_METRICS
from posesweep.model.metrics.image_sets import Images, References, digest_of
from posesweep.model.metrics.intervals import bootstrap_interval, group_sums
from posesweep.model.metrics.pose_mask import pose_masks
from posesweep.model.metrics.settings import MASKED, ScoringConfig
from posesweep.model.metrics.ssim import pose_transfer_ssim, ssim
from posesweep.model.networks.weights import INCEPTION, Weights
from posesweep.model.precision import exact_convolutions
from posesweep.model.progress import Progress

logger = logging.getLogger(__name__)

_CACHE_VERSION = 1  # Raise it when a metric or a floor changes.
_FASHION_SIZE, _FASHION_PADDING = (256, 176), (40, 40)


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    intervals: dict[str, list[float] | None]
    sums: dict[str, list[list[float]]]
    """For the means over pairs, their `group_sums`: what a paired comparison needs."""


class Scorer:
    def __init__(
        self, config: ScoringConfig, references: References, weights: Weights, device: torch.device, cache: Path | None
    ) -> None:
        check_scorable(config, references)
        self.config, self.references, self.device, self.cache = config, references, device, cache
        self.set_metrics = config.set_metrics()
        self.files = {network: file_digest(weights.path(network))[:32] for network in config.networks()}
        self.distances = {name: distance.build(weights, device) for name, distance in config.distances().items()}
        self.embedders = {
            network: embeddings.load_embedder(network, weights, references.size, device)
            for _, network in self.set_metrics.values()
        }
        self._padded = config.protocol == "patn" and references.size == _FASHION_SIZE
        self._real: dict[str, Tensor] = {}

    def protocol(self) -> dict[str, Any]:
        """Everything that a score depends on besides the images. Scores compare only where it is equal."""
        references, joints, networks = self.references, self.references.joints, {}
        for name, distance in self.config.distances().items():
            networks[name] = {"network": distance.networks()[0], "size": list(references.size)}
        if "pose_retrieval" in self.config.names:
            networks["pose_retrieval"] = networks[next(iter(self.distances))]
        for name, (_, network) in self.set_metrics.items():
            networks[name] = {"network": network, "size": list(self.embedders[network][1])}
        return {
            "name": self.config.protocol,
            **references.description,
            "pairs": references.targets.count,
            "targets_without_joints": None if joints is None else int(np.isnan(joints).all(axis=(1, 2)).sum()),
            "groups": len(set(references.groups)),
            "size": list(references.size),
            "ssim_range": "generated image" if self.config.protocol == "patn" else "full",
            "ssim_padding": _FASHION_PADDING[0] * self._padded,
            "reference_images": references.population.count,
            "networks": {
                name: used | {"weights_sha256": self.files[str(used["network"])]}
                for name, used in networks.items()
                if name in self.config.names
            },
        }

    def score(
        self, images: Images | None, report: Callable[[int, int], None] | None = None
    ) -> tuple[Scores | None, dict[str, Scores]]:
        """The scores of `images`, and of the floors. `report` hears how many pairs are done, and of how many."""
        floors: dict[str, Scores] = {}
        sets = {"": images} if images else {}
        stored = None
        if self.config.floors:
            stored = self._cache_file("floors", lambda: (self.protocol(), self.config.names, self.references.digest()))
            if cached := _cached(stored, json.loads):
                floors = {name: Scores(**scores) for name, scores in cached.items()}
            else:
                sets |= self.references.floors(self.device)
        scores = {
            name: self._summarise(values)
            for name, values in self._measure(sets, report or Progress("Scored %d of %d pairs.")).items()
        }
        own = scores.pop("", None)
        if stored and scores:
            _store(stored, json.dumps({name: asdict(floor) for name, floor in scores.items()}).encode())
        return own, floors or scores

    def _batches(self, count: int) -> Iterator[np.ndarray]:
        yield from np.split(np.arange(count), range(self.config.batch_size, count, self.config.batch_size))

    @torch.no_grad()
    @exact_convolutions()
    def _measure(self, sets: Mapping[str, Images], report: Callable[[int, int], None]) -> dict[str, dict[str, Tensor]]:
        """Each set's values, one per pair. Targets, masks and their features are made once for all the sets."""
        count, size = self.references.targets.count, self.references.size
        measured: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for numbers in self._batches(count) if sets else ():
            report(int(numbers[0]), count)
            batches = [images.read(numbers, size, self.device) for images in sets.values()]
            for name, values in zip(sets, self._measure_batch(batches, numbers), strict=True):
                for key, value in values.items():
                    if key not in measured[name]:  # Filling one array keeps small leftovers from fragmenting memory.
                        measured[name][key] = torch.empty(count, *value.shape[1:])
                    measured[name][key][numbers] = value.cpu()
        return measured

    def _measure_batch(self, batches: list[Tensor], numbers: np.ndarray) -> list[dict[str, Tensor]]:
        references, names = self.references, self.config.names
        target = references.targets.read(numbers, references.size, self.device)
        mask = None
        if references.joints is not None and set(MASKED) & set(names):
            mask = torch.from_numpy(pose_masks(references.joints[numbers], references.size)[:, None]).to(self.device)
        measured = [self._of_one_set(images, target, mask) for images in batches]
        if references.identity and set(IDENTITY_METRICS) & set(names):
            for values, images in zip(measured, batches, strict=True):
                values |= references.identity(images, numbers)
        for order, (name, distance) in enumerate(self.distances.items()):
            retrieving = references.others if order == 0 and "pose_retrieval" in names else None
            others = [retrieving.read(numbers, references.size, self.device)] if retrieving else []
            for values, (near, *far) in zip(measured, distance(batches, [target, *others]), strict=True):
                values[name] = near
                if far and references.has_other is not None:
                    has_other = torch.from_numpy(references.has_other[numbers]).to(self.device)
                    values["pose_retrieval"] = torch.where(has_other, (near < far[0]).float(), torch.nan)
        return measured

    def _of_one_set(self, images: Tensor, target: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        names, values = self.config.names, {}
        similarity = pose_transfer_ssim if self.config.protocol == "patn" else ssim
        padding = _FASHION_PADDING if self._padded else None
        ours, theirs = (functional.pad(side, padding, value=1) if padding else side for side in (images, target))
        if "ssim" in names:
            values["ssim"] = similarity(ours, theirs)
        if "mask_ssim" in names and mask is not None:
            body = (functional.pad(mask, padding) if padding else mask).float()
            # A target with no joints has an empty mask, which would score a perfect 1.
            values["mask_ssim"] = similarity(ours * body, theirs * body).where(body.amax(dim=(1, 2, 3)) > 0, torch.nan)
        for network in {network for kind, network in self.set_metrics.values() if kind != "mask_is"}:
            values |= {f"{network}/{key}": value for key, value in self.embedders[network][0](images).items()}
        if "mask_is" in names and mask is not None:
            values["masked/logits"] = self.embedders[INCEPTION][0](images * mask)["logits"]
            values["masked/drawn"] = mask.flatten(1).any(dim=1).float()
        return values

    def _summarise(self, values: Mapping[str, Tensor]) -> Scores:
        scores = Scores({}, {}, {})
        for name in self.config.names:
            kind, network = self.set_metrics.get(name, ("", ""))
            interval = None  # FID and IS are biased by the sample's size, and KID is not normal near zero.
            if kind in ("fd", "kid"):
                distance = embeddings.frechet_distance if kind == "fd" else embeddings.kernel_distance
                value = distance(values[f"{network}/features"], self._real_features(network))
            elif kind == "is":
                value = embeddings.inception_score(values[f"{network}/logits"])
            elif kind == "mask_is":
                value = embeddings.inception_score(values["masked/logits"][values["masked/drawn"] > 0])
            else:
                sums = group_sums(values[name].double().numpy(), self.references.groups)
                value, interval, scores.sums[name] = (
                    sums[0].sum() / sums[1].sum(),
                    bootstrap_interval(sums),
                    sums.tolist(),
                )
            scores.metrics[name], scores.intervals[name] = float(value), interval
        return scores

    @torch.no_grad()
    @exact_convolutions()
    def _real_features(self, network: str) -> Tensor:
        if network not in self._real:
            real, size = self.references.population, self.references.size
            stored = self._cache_file("features", lambda: (self.files[network], size, real.digest and real.digest()))
            if cached := _cached(stored, load):
                self._real[network] = cached["features"]
            else:
                batches = (real.read(numbers, size, self.device) for numbers in self._batches(real.count))
                self._real[network] = torch.cat([self.embedders[network][0](b)["features"].cpu() for b in batches])
                if stored:
                    _store(stored, save({"features": self._real[network]}))
        return self._real[network]

    def _cache_file(self, kind: str, content: Callable[[], tuple[Any, ...]]) -> Path | None:
        return self.cache and self.cache / f"{kind}-{digest_of(_CACHE_VERSION, *content())}"


def _cached(path: Path | None, parse: Callable[[bytes], Any]) -> Any:
    try:
        return path and parse(path.read_bytes())
    except (OSError, ValueError, SafetensorError):
        return None


def _store(path: Path, content: bytes) -> None:
    """A cache that cannot be written must not cost the scores."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        logger.warning("%s could not be cached: %s", path, error)


def check_scorable(config: ScoringConfig, references: References) -> None:
    kinds = {name: kind for name, (kind, _) in config.set_metrics().items()}
    for name in config.names:
        fewest = {"fd": 2, "kid": 2, "": 1}.get(kinds.get(name, ""), 2 * embeddings.IS_SPLITS)
        if references.targets.count < fewest:
            raise InputError(f"{name} needs at least {fewest} images, and there are {references.targets.count}.")
        if name in MASKED and (references.joints is None or np.isnan(references.joints).all()):
            raise InputError(f"{name} needs the targets' joints. Give --joints FILE.")
        if name in IDENTITY_METRICS and references.identity is None:
            raise InputError(f"{name} needs prepared data, for its parsing. Score the folder as a table's row.")
        if name.endswith("_retrieval") and (references.has_other is None or not references.has_other.any()):
            raise InputError(f"{name} needs a pair list in which somebody has three images.")
    if min(references.size) < (32 if "lpips" in config.distances() else 16):
        raise InputError(f"Images of {references.size[0]}x{references.size[1]} are too small to score. Give size=.")
