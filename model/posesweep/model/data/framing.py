"""Which part of a picture becomes a network's image. Sizes are (height, width)."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from posesweep.model.data.skeleton import TORSO, rescale

Size = tuple[int, int]
_ABOVE, _ABOVE_IN_TORSOS, _BELOW, _BESIDE = 0.14, 0.4, 0.10, 0.12


@dataclass(frozen=True)
class Box:
    """In pixels. It may reach past the picture."""

    left: int
    top: int
    size: Size

    def cut(self, picture: Image.Image, size: Size, resampling: Image.Resampling, fill: str) -> np.ndarray:
        if self != Box(0, 0, picture.size[::-1]):
            canvas = Image.new(picture.mode, self.size[::-1], fill)
            canvas.paste(picture, (-self.left, -self.top))
            picture = canvas
        return np.asarray(picture.resize(size[::-1], resampling))

    def image(self, picture: Image.Image, size: Size) -> np.ndarray:
        return self.cut(picture, size, Image.Resampling.BICUBIC, "white")

    def labels(self, labels: np.ndarray, size: Size) -> np.ndarray:
        return self.cut(Image.fromarray(labels), size, Image.Resampling.NEAREST, "black")

    def joints(self, joints: np.ndarray, size: Size) -> np.ndarray:
        return rescale(joints - np.array([self.left, self.top], np.float32), self.size, size)

    def scaled(self, picture: Size, other: Size) -> "Box":
        """The same place in another copy of the picture."""
        down, across = other[0] / picture[0], other[1] / picture[1]
        size = max(1, round(self.size[0] * down)), max(1, round(self.size[1] * across))
        return Box(round(self.left * across), round(self.top * down), size)


def same_shape(first: Size, second: Size, tolerance: float = 0.03) -> bool:
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= tolerance


def whole(picture: Size) -> Box:
    return Box(0, 0, picture)


def full_height(picture: Size, shape: Size) -> Box:
    """The middle columns, or more than all of them: how DeepFashion's frames lie in one another."""
    width = picture[1] if same_shape(picture, shape) else round(picture[0] * shape[1] / shape[0])
    return Box((picture[1] - width) // 2, 0, (picture[0], width))


def fills(joints: np.ndarray, picture: Size) -> bool:
    return bool(np.nanmax(joints[:, 1]) - np.nanmin(joints[:, 1]) >= 0.5 * picture[0])


def around_person(joints: np.ndarray, picture: Size | None, shape: Size) -> Box:
    """A picture that is already framed like the training images stays whole; any other is cut around the joints.

    Joints without a picture are taken to be in a frame of `shape` if they fit it.
    """
    low, high = np.nanmin(joints, axis=0), np.nanmax(joints, axis=0)
    if picture is None and (low > -0.1 * np.array(shape[::-1])).all() and (high < 1.1 * np.array(shape[::-1])).all():
        picture = shape
    if picture == shape or (picture and same_shape(picture, shape, 0.1) and fills(joints, picture)):
        return whole(picture)
    (across, down), middle = high - low, (low[0] + high[0]) / 2
    # The eyes are the highest joints, and the crown is further above them than a half-length pose would suggest.
    torso = np.linalg.norm(joints[TORSO[:2]].mean(axis=0) - joints[TORSO[2:]].mean(axis=0))
    top, bottom = low[1] - np.fmax(_ABOVE * down, _ABOVE_IN_TORSOS * torso), high[1] + _BELOW * down
    height = max(bottom - top, across * (1 + 2 * _BESIDE) * shape[0] / shape[1], 8)
    width = height * shape[1] / shape[0]
    return Box(round(middle - width / 2), round((top + bottom - height) / 2), (round(height), round(width)))
