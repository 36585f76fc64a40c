"""What is scored, and what against: numbered images, wherever they come from."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from posesweep.model.data.batches import resize, to_images
from posesweep.model.data.files import read_rgb
from posesweep.model.data.framing import Size, same_shape
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError
from posesweep.model.formats import file_digest
from posesweep.model.metrics.floors import blurred, mean_image
from posesweep.model.metrics.identity import IdentityJudge
from posesweep.model.metrics.settings import ScoringConfig


def digest_of(*parts: Any) -> str:
    plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Images:
    count: int
    pixels: Callable[[np.ndarray, torch.device], Tensor]
    """From numbers to images (B, 3, H, W) in [0, 1] on that device, all of one size."""
    digest: Callable[[], str] | None = None
    """Of the content; only what has one is cached."""

    def read(self, numbers: np.ndarray, size: Size, device: torch.device) -> Tensor:
        """Rounded to 8 bits, so that an image scores the same in memory and in a PNG file."""
        return (resize(self.pixels(numbers, device), size) * 255).round_().clamp_(0, 255).div_(255)

    def taken(self, order: np.ndarray) -> "Images":
        digest = self.digest
        return Images(
            len(order),
            lambda numbers, device: self.pixels(order[numbers], device),
            digest and (lambda: digest_of(digest(), order)),
        )


def prepared_images(data: PreparedData, positions: np.ndarray) -> Images:
    def pixels(numbers: np.ndarray, device: torch.device) -> Tensor:
        return to_images(data.read_images(numbers), data.size, device)

    return Images(len(data.identities), pixels, lambda: data.fingerprint).taken(positions)


def check_shape(path: Path, own: Size, size: Size) -> None:
    """A padded image, or a strip of several, would be squeezed and score as nonsense."""
    if not same_shape(own, size):
        raise InputError(
            f"{path} is {own[0]}x{own[1]}, and the targets {size[0]}x{size[1]}. Cut it to the generated image alone "
            "or, if it is to be stretched, give size=[HEIGHT,WIDTH]."
        )


def image_files(paths: Sequence[Path], size: Size, config: ScoringConfig) -> Images:
    """Files of another size are resized as `Images.read` would."""

    def one(number: int) -> np.ndarray:
        pixels = read_rgb(paths[number])
        if config.size is None:
            check_shape(paths[number], (pixels.shape[0], pixels.shape[1]), size)
        return pixels

    def pixels(numbers: np.ndarray, device: torch.device) -> Tensor:
        with ThreadPoolExecutor(min(config.workers, torch.get_num_threads())) as threads:
            arrays = list(threads.map(one, numbers))
        if len({array.shape for array in arrays}) == 1:
            return to_images(np.stack(arrays), size, device)
        return torch.cat([to_images(np.stack([array]), size, device) for array in arrays])

    return Images(len(paths), pixels, cache(lambda: digest_of(size, *map(file_digest, paths))))


@dataclass(frozen=True)
class References:
    """For N pairs, in order."""

    size: Size
    targets: Images
    groups: np.ndarray
    """Pairs that share a number here are of one person, as far as that is known."""
    population: Images
    """The real images that FID and KID compare with."""
    typical: Images
    """Those whose mean is a floor."""
    description: dict[str, Any]
    sources: Images | None = None
    joints: np.ndarray | None = None
    """The targets', (N, 18, 2) at `size`."""
    others: Images | None = None
    has_other: np.ndarray | None = None
    """Whether the pair's person has a third image, which is then the pair's entry in `others`."""
    identity: IdentityJudge | None = None

    def digest(self) -> str:
        sets = (self.targets, self.population, self.typical, self.sources, self.others)
        digests = [images.digest() for images in sets if images and images.digest]
        return digest_of(self.size, self.groups, self.joints, self.has_other, *digests)

    def floors(self, device: torch.device) -> dict[str, Images]:
        count, sources = self.targets.count, self.sources
        mean = mean_image(lambda numbers: self.typical.read(numbers, self.size, device), np.arange(self.typical.count))
        # Half way round the list, sorted by person, stands somebody else.
        by_person, strangers = np.argsort(self.groups, kind="stable"), np.empty(count, int)
        strangers[by_person] = np.roll(by_person, count // 2)
        floors = {
            "copied_source": sources,
            "another_person": (sources or self.targets).taken(strangers) if len(set(self.groups)) > 1 else None,
            "mean_image": Images(count, lambda numbers, _: mean.expand(len(numbers), -1, -1, -1)),
            "blurred_source": sources and Images(count, lambda ns, _: blurred(sources.read(ns, self.size, device))),
        }
        return {name: images for name, images in floors.items() if images}


def third_images(pairs: np.ndarray, candidates: Mapping[int, str], people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, another of its person's `candidates`, and whether there is one.

    `candidates` holds names, and `people` identities, by position. The names fix the order, as they outlast a copy.
    """
    own: dict[int, list[int]] = {}
    for position in sorted(candidates, key=candidates.__getitem__):
        own.setdefault(people[position], []).append(position)
    random, thirds = np.random.RandomState(0), pairs[:, 1].copy()
    for number, (source, target) in enumerate(pairs.tolist()):
        if rest := [position for position in own[people[target]] if position not in (source, target)]:
            thirds[number] = rest[random.randint(len(rest))]
    return thirds, thirds != pairs[:, 1]
