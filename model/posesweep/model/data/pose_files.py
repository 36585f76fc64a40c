"""One person's joints from a JSON file: OpenPose's, COCO's, or a plain list."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.finding import without_repeats
from posesweep.model.data.framing import same_shape
from posesweep.model.data.skeleton import JOINT_COUNT, MIN_JOINTS, from_coco, outside, rescale
from posesweep.model.errors import InputError, NoPersonError

MAX_BYTES = 16 * 2**20
_BODY_25 = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18]
_KEYS = ("pose_keypoints_2d", "pose_keypoints", "keypoints")
_COUNTS = (17, JOINT_COUNT, 25)


@dataclass(frozen=True)
class Pose:
    joints: np.ndarray
    """(18, 2) as (x, y), in pixels."""
    frame: tuple[int, int] | None = None
    """The height and width of their picture, where that is stated."""


def read_pose(path: Path) -> Pose:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB. Give a file with one person's joints.")
    return parse_pose(path.read_bytes(), str(path))


def parse_pose(content: Any, origin: str) -> Pose:
    """`content` is JSON text, what that parses to, or an array."""
    try:
        content = (
            json.loads(content, object_pairs_hook=without_repeats) if isinstance(content, str | bytes) else content
        )
        people, frame = _people(content)
        poses = list(map(_joints, people))
    except (ValueError, TypeError, KeyError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(
            f"{origin} is not OpenPose or COCO JSON, nor a list of 17, 18 or 25 points (x, y): {error}"
        ) from None
    found = [int(np.isfinite(pose[:, 0]).sum()) for pose in poses]
    # OpenPose often reports a stray limb as a second person.
    poses = [pose for pose, count in zip(poses, found, strict=True) if count >= max(MIN_JOINTS, max(found) / 2)]
    if not poses:
        raise NoPersonError(f"No person was found in {origin}: a pose needs at least {MIN_JOINTS} joints.")
    if len(poses) > 1:
        raise InputError(f"{origin} holds {len(poses)} people. Keep one.")
    if np.nanmax(abs(poses[0])) > 1.5:
        return Pose(poses[0], frame)
    if frame is None:
        raise InputError(f"{origin} gives fractions of a picture whose size it does not state. Give pixels.")
    return Pose(poses[0] * np.array(frame[::-1], np.float32), frame)


def _people(content: Any) -> tuple[list[Any], tuple[int, int] | None]:
    if isinstance(content, list) and all(isinstance(entry, dict) for entry in content):
        parts = list(map(_people, content))
        return [person for people, _ in parts for person in people], parts[0][1] if len(parts) == 1 else None
    if not isinstance(content, dict):
        return [content], None
    frame = None
    if "canvas_height" in content:
        frame = int(content["canvas_height"]), int(content["canvas_width"])
    elif len(images := content.get("images", [])) == 1 and "height" in images[0]:
        frame = int(images[0]["height"]), int(images[0]["width"])
    if frame and not all(0 < side <= 100_000 for side in frame):
        raise ValueError(f"its picture is {frame[0]}x{frame[1]}")
    for key in ("people", "annotations"):
        if key in content:
            return _people(content[key])[0], frame
    return [content[next((key for key in _KEYS if key in content), "keypoints")]], frame


def _joints(person: Any) -> np.ndarray:
    unknown = next(([None] * len(point) for point in person if isinstance(point, list | tuple)), None)
    points = np.array([unknown if point is None else point for point in person], np.float64)
    if points.ndim == 1:  # 34, 36 and 50 numbers are pairs; 51, 54 and 75 have a confidence each.
        points = points.reshape(-1, 3 if len(points) / 3 in _COUNTS else 2)
    if len(points) not in _COUNTS or points.shape[1:] not in ((2,), (3,)):
        raise ValueError(f"it has {len(points)} points")
    if (abs(points) > 1e6).any():
        raise ValueError("a number is too large")
    missing = np.isnan(points).any(axis=1) | (points[:, :2] == -1).any(axis=1) | (points[:, :2] == 0).all(axis=1)
    missing |= (points[:, 2:] <= 0).any(axis=1)
    joints = np.where(missing[:, None], np.nan, points[:, :2]).astype(np.float32)
    return from_coco(joints) if len(joints) == 17 else joints[_BODY_25] if len(joints) == 25 else joints


def pose_in_picture(pose: Pose, picture: tuple[int, int], origin: object) -> np.ndarray:
    """The joints in the pixels of a picture of (height, width), to which they must belong."""
    joints = rescale(pose.joints, pose.frame, picture) if pose.frame else pose.joints
    astray = outside(joints, picture, 0.1).mean() > 0.2 or outside(joints, picture, 1).any()
    if (pose.frame and not same_shape(pose.frame, picture)) or astray:
        raise InputError(
            f"The joints for {origin} reach x={np.nanmax(pose.joints[:, 0]):g} and y={np.nanmax(pose.joints[:, 1]):g}"
            f"{f' in a frame of {pose.frame[1]} by {pose.frame[0]}' if pose.frame else ''}, but the picture is "
            f"{picture[1]} wide and {picture[0]} high. Are x and y swapped, or the joints from another picture?"
        )
    return joints
