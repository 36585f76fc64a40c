"""Whether a generated image still shows its source's person, judged by the colours of the body parts."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from posesweep.model.data.batches import resize, to_images
from posesweep.model.data.parsing import PART_COUNT
from posesweep.model.data.prepared import PreparedData

IDENTITY_METRICS = ("colour_error", "identity_retrieval")
_SIZE, _LEVELS = (64, 32), 5


class IdentityJudge:
    """For `triples` (N, 3) of positions: a source, its target, and a third image of that person or the target again."""

    def __init__(self, data: PreparedData, triples: np.ndarray) -> None:
        self.data = data
        self.gallery, places = np.unique(triples, return_inverse=True)
        self.triples = places.reshape(triples.shape)

    @torch.no_grad()
    def __call__(self, images: Tensor, numbers: np.ndarray) -> dict[str, Tensor]:
        """One value for each of those pairs; NaN where it is undefined."""
        sources, targets = self.triples[numbers, :2].T
        areas, colours, signatures = _describe(images.cpu(), self.data.parsing[self.gallery[targets]])
        real_areas, real_colours, real_signatures = self._real
        shared = torch.minimum(areas, real_areas[sources])
        errors = 255 * (colours - real_colours[sources]).norm(dim=2)
        same, left_out = self._matches(sources, targets)
        nearest = (signatures @ real_signatures.T).masked_fill(left_out, -1).argmax(dim=1)
        found = same.gather(1, nearest[:, None])[:, 0].float()
        return {
            "colour_error": (shared * errors).sum(dim=1) / shared.sum(dim=1),
            "identity_retrieval": found.where((same & ~left_out).any(dim=1) & areas.any(dim=1), torch.nan),
        }

    def _matches(self, sources: np.ndarray, targets: np.ndarray) -> tuple[Tensor, Tensor]:
        """As in Re-ID, a person's images from the source's camera do not count, provided that others remain."""
        people, cameras = self.data.identities[self.gallery], self.data.cameras[self.gallery]
        same, places = people == people[sources, None], np.arange(len(people))
        own = (places == sources[:, None]) | (places == targets[:, None])
        strict = own | (same & (cameras == cameras[sources, None]))
        left_out = np.where((same & ~strict).any(axis=1, keepdims=True), strict, own)
        return torch.from_numpy(same), torch.from_numpy(left_out)

    @cached_property
    def _real(self) -> list[Tensor]:
        described = [
            _describe(to_images(self.data.read_images(some), _SIZE, torch.device("cpu")), self.data.parsing[some])
            for some in np.split(self.gallery, range(64, len(self.gallery), 64))
        ]
        return [torch.cat(values) for values in zip(*described, strict=True)]


def _describe(images: Tensor, parsing: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """For each part but the background, its area (B, 7) and mean colour (B, 7, 3); and a unit vector of histograms."""
    pixels = resize(images, _SIZE).flatten(2).mT
    labels = functional.interpolate(torch.from_numpy(parsing)[:, None], _SIZE, mode="nearest-exact").flatten(2)
    masks = (labels == torch.arange(1, PART_COUNT)[:, None]).float()
    areas = masks.sum(dim=2)
    # Each value is shared between its two nearest levels, so that a slight change of light moves little.
    red, green, blue = (1 - (pixels[..., None] * (_LEVELS - 1) - torch.arange(_LEVELS)).abs()).clamp(min=0).unbind(2)
    red_and_green = (red[..., None] * green[..., None, :]).flatten(2)
    histograms = (masks[:, :, None] * blue.mT[:, None]).flatten(1, 2) @ red_and_green
    return areas, masks @ pixels / areas.clamp(min=1)[..., None], functional.normalize(histograms.flatten(1).sqrt())
