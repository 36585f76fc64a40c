"""OpenPose's 18 joints. Coordinates are (x, y) in pixels, and NaN where a joint is missing."""

from enum import IntEnum

import numpy as np


class Joint(IntEnum):
    NOSE = 0
    NECK = 1
    RIGHT_SHOULDER = 2
    RIGHT_ELBOW = 3
    RIGHT_WRIST = 4
    LEFT_SHOULDER = 5
    LEFT_ELBOW = 6
    LEFT_WRIST = 7
    RIGHT_HIP = 8
    RIGHT_KNEE = 9
    RIGHT_ANKLE = 10
    LEFT_HIP = 11
    LEFT_KNEE = 12
    LEFT_ANKLE = 13
    RIGHT_EYE = 14
    LEFT_EYE = 15
    RIGHT_EAR = 16
    LEFT_EAR = 17


JOINT_COUNT = len(Joint)
MIN_JOINTS = 4
"""Fewer are not a person."""
ARMS = ((2, 3, 4), (5, 6, 7))
LEGS = ((8, 9, 10), (11, 12, 13))
TORSO = [2, 5, 11, 8]
HEAD = [0, 14, 15, 16, 17]
MIRRORED = [0, 1, 5, 6, 7, 2, 3, 4, 11, 12, 13, 8, 9, 10, 15, 14, 17, 16]
BONES = (
    (1, 2), (1, 5), (2, 3), (3, 4), (5, 6), (6, 7), (1, 8), (8, 9), (9, 10),
    (1, 11), (11, 12), (12, 13), (1, 0), (0, 14), (14, 16), (0, 15), (15, 17),
)  # fmt: skip
_FROM_COCO = [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3]


def from_coco(points: np.ndarray) -> np.ndarray:
    """From COCO's (17, 2), which lacks the neck: that becomes the midpoint of the shoulders."""
    joints = points[_FROM_COCO]
    joints[Joint.NECK] = joints[[Joint.RIGHT_SHOULDER, Joint.LEFT_SHOULDER]].mean(axis=0)
    return joints


def outside(joints: np.ndarray, size: tuple[int, int], margin: float = 0) -> np.ndarray:
    """For each of the joints (N, 2) that is known, whether it lies past the frame by over `margin` of its side."""
    points, sides = joints[np.isfinite(joints).all(axis=1)], np.array(size[::-1])
    return np.asarray(((points < -1 - margin * sides) | (points > (1 + margin) * sides)).any(axis=1))


def has_torso(joints: np.ndarray) -> np.ndarray:
    """Which of the poses (N, 18, 2) have both shoulders and both hips: the field's rule for entering a pair."""
    return np.asarray(np.isfinite(joints[:, TORSO]).all(axis=(1, 2)))


def rescale(joints: np.ndarray, old_size: tuple[int, int], new_size: tuple[int, int]) -> np.ndarray:
    """Move joints between frames of (height, width), keeping pixel centres aligned as image resizing does."""
    scale = np.array([new_size[1] / old_size[1], new_size[0] / old_size[0]], dtype=np.float32)
    return (joints + 0.5) * scale - 0.5
