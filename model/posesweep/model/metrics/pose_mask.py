"""The body mask of Mask-SSIM and Mask-IS (Ma et al., 2017), drawn from the target's joints."""

from functools import reduce

import numpy as np

from posesweep.model.data.skeleton import BONES

LIMBS = np.array([*BONES, (1, 16), (1, 17), (8, 11), (11, 5), (8, 2), (16, 17)])
RADIUS, CLOSING = 4, 5
_ON_THE_EDGE = 1e-9


def pose_masks(joints: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Booleans (B, H, W) from joints (B, 18, 2): a rectangle on each limb and a disc on each joint, closed.

    Every shape is convex, so it meets a row in one span, and only the spans' ends are computed.
    """
    joints, rows = joints.astype(np.float64), np.arange(size[0])
    with np.errstate(invalid="ignore", divide="ignore"):  # Missing joints and rows that miss a shape give NaN.
        spans = (_limb_spans(joints, rows), _disc_spans(joints, rows))
        edges = np.zeros(len(joints) * size[0] * (size[1] + 1), np.int8)
        for left, right in spans:
            image, shape, row = np.nonzero(left <= right)
            first, last = np.ceil(left[image, shape, row]), np.floor(right[image, shape, row])
            starts = (image * size[0] + row) * (size[1] + 1)
            np.add.at(edges, starts + first.clip(0, size[1]).astype(int), np.int8(1))
            np.add.at(edges, starts + (last + 1).clip(0, size[1]).astype(int), np.int8(-1))
    masks = edges.cumsum(dtype=np.int8).reshape(len(joints), size[0], -1)[..., :-1] > 0
    return ~_grown(~_grown(masks))


def _disc_spans(joints: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    half = np.sqrt(RADIUS**2 - (rows - joints[..., 1:]) ** 2) - _ON_THE_EDGE  # A disc leaves its rim out.
    return joints[..., :1] - half, joints[..., :1] + half


def _limb_spans(joints: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rectangle is where two bands cross: one along the limb, and one across it."""
    start, end = joints[:, LIMBS[:, 0]], joints[:, LIMBS[:, 1]]
    centre, length = (start + end) / 2, np.linalg.norm(end - start, axis=-1, keepdims=True)
    x, y = np.split((end - start) / length, 2, axis=-1)
    below = rows - centre[..., 1:]

    def band(slope: np.ndarray, offset: np.ndarray, half: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Where |slope * column + offset| <= half. A slope of zero gives the whole row, or none of it."""
        slope = np.where(slope == 0, 1e-15, slope)
        middle, reach = offset / -slope, (half + _ON_THE_EDGE) / abs(slope)
        return middle - reach, middle + reach

    along, across = band(x, y * below, length / 2), band(y, -x * below, RADIUS)
    return centre[..., :1] + np.maximum(along[0], across[0]), centre[..., :1] + np.minimum(along[1], across[1])


def _grown(masks: np.ndarray) -> np.ndarray:
    _, height, width = masks.shape
    padded = np.pad(masks, [(0, 0), *[(CLOSING // 2, CLOSING // 2)] * 2])
    tall = reduce(np.logical_or, (padded[:, shift : shift + height] for shift in range(CLOSING)))
    return reduce(np.logical_or, (tall[..., shift : shift + width] for shift in range(CLOSING)))
