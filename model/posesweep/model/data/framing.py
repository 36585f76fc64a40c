"""Which part of a picture becomes a network's image. Sizes are (height, width)."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from posesweep.model.data.skeleton import rescale

Size = tuple[int, int]
_MARGIN_ABOVE, _MARGIN_BELOW, _MARGIN_BESIDE = 0.14, 0.10, 0.12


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
    across, down = high - low
    height = max(down * (1 + _MARGIN_ABOVE + _MARGIN_BELOW), across * (1 + 2 * _MARGIN_BESIDE) * shape[0] / shape[1], 8)
    width, middle = height * shape[1] / shape[0], (low + high) / 2
    top = middle[1] - down * (_MARGIN_ABOVE - _MARGIN_BELOW) / 2 - height / 2
    return Box(round(middle[0] - width / 2), round(top), (round(height), round(width)))
