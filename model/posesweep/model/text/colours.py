"""Garments' colours in pictures: reading them, naming them, and changing them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from posesweep.model.data.parsing import Part
from posesweep.model.data.skeleton import LEGS, TORSO
from posesweep.model.text.garments import GARMENTS

_LIKENESS = 0.22  # How far in RGB a pixel may be from a garment's colour, where no parsing says that it belongs.


def garment_colours(images: Tensor, joints: Tensor) -> Tensor:
    """The median RGB (B, 2, 3) of points on the chest, and on the thighs. Joints are at the images' size."""
    right_shoulder, left_shoulder, left_hip, right_hip = joints[:, TORSO, None, None].unbind(1)
    across, down = torch.linspace(0.25, 0.75, 4).to(joints)[:, None], torch.linspace(0, 1, 8).to(joints)[:, None, None]
    shoulders, hips = right_shoulder.lerp(left_shoulder, across), right_hip.lerp(left_hip, across)
    chest, thighs = shoulders.lerp(hips, 0.2 + 0.55 * down), []
    for hip, knee in ((joints[:, hip, None, None], joints[:, knee, None, None]) for hip, knee, _ in LEGS):
        knee = knee.where(knee.isfinite(), hip + 0.75 * (hips - shoulders).mean(dim=2, keepdim=True))
        thighs += [
            hip.lerp(knee, 0.25 + 0.4 * down) + torch.tensor([side * images.shape[2] / 128, 0]).to(hip)
            for side in (-1, 1)
        ]
    points = torch.stack([chest.flatten(1, 2), torch.cat(thighs, dim=2).flatten(1, 2)], dim=1).nan_to_num()
    grid = (2 * points + 1) / torch.tensor(images.shape[:1:-1]).to(points) - 1
    pixels = functional.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    return pixels.median(dim=3).values.mT


def recoloured(images: Tensor, parsing: Tensor, joints: Tensor, colours: Tensor, exact_parsing: bool) -> Tensor:
    """Each garment shifted to its entry in `colours` (B, 2, 3), so that folds and patterns stay. NaN leaves it."""
    own = garment_colours(images, joints)[..., None, None]
    masks = torch.stack([parsing[:, Part.TOP], parsing[:, Part.DRESS] + parsing[:, Part.PANTS]], dim=1)
    if not exact_parsing:  # A layout from the skeleton knows neither sleeves nor hems: likeness in colour finds them.
        reach = 2 * max(1, images.shape[2] // 48) + 1
        near = functional.max_pool2d(masks + parsing[:, [Part.UPPER_SKIN, Part.LEGS]], reach, 1, reach // 2)
        distances = (images[:, None] - own).square().sum(dim=2) / _LIKENESS**2
        masks = (
            near
            * (1 - masks.flip(1))
            * (1 - parsing[:, [Part.HAIR]] - parsing[:, [Part.FACE]])
            / (1 + distances.square())
        )
    shifts = (colours[..., None, None] - own).nan_to_num()
    return (images + (masks[:, :, None] * shifts).sum(dim=1)).clamp(0, 1)


class Wardrobe:
    """The garments of real training images, with the colour words that their captions give them."""

    def __init__(self, colours: np.ndarray, names: Sequence[Sequence[str | None]]) -> None:
        """`colours` (N, 2, 3) and `names` (N, 2) are for the top and the bottom."""
        self.examples: list[dict[str, np.ndarray]] = [
            {
                name: colours[[one[g] == name for one in names], g]
                for name in sorted({one[g] or "" for one in names} - {""})
            }
            for g in GARMENTS
        ]

    def _names(self, garments: Sequence[int]) -> list[str]:
        return sorted(set.intersection(*(set(self.examples[garment]) for garment in garments)))

    def can_edit(self, *garments: int) -> bool:
        return len(self._names(garments)) > 1

    def other_name(self, garments: Sequence[int], name: str, random: np.random.Generator) -> str:
        others = [other for other in self._names(garments) if other != name]
        return others[random.integers(len(others))]

    def shade(self, garment: int, name: str, random: np.random.Generator) -> np.ndarray:
        """The median of a few, since some examples are hidden by a bag or misread."""
        examples = self.examples[garment][name]
        return np.asarray(np.median(examples[random.integers(len(examples), size=3)], axis=0))

    @cached_property
    def _judges(self) -> dict[int, Any]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import PolynomialFeatures, StandardScaler

        judges = {}
        for garment in filter(self.can_edit, GARMENTS):
            examples = self.examples[garment]
            names = [name for name, colours in examples.items() for _ in colours]
            steps = (
                StandardScaler(),
                PolynomialFeatures(2),
                LogisticRegression(class_weight="balanced", max_iter=300, tol=1e-3),
            )
            judges[garment] = make_pipeline(*steps).fit(_opponent(np.concatenate(list(examples.values()))), names)
        return judges

    def judge(self, images: Tensor, joints: Tensor) -> np.ndarray:
        """The colour words (B, 2) that the pictures show."""
        colours = garment_colours(images, joints).cpu().numpy()
        words = np.full((len(images), len(GARMENTS)), "", object)
        for garment, judge in self._judges.items():
            words[:, garment] = judge.predict(_opponent(colours[:, garment]))
        return words


def _opponent(colours: np.ndarray) -> np.ndarray:
    """Lightness, and two hue axes that change little with it."""
    red, green, blue = colours.T.astype(float)
    lightness = (red + green + blue) / 3
    return np.stack(
        [lightness, (red - green) / (lightness + 0.2), (red + green - 2 * blue) / (lightness + 0.2)], axis=1
    )
