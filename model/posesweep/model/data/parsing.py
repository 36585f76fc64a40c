"""The paper's eight body classes: from a parser's label maps, or laid out from the skeleton."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from posesweep.model.data.files import open_image
from posesweep.model.data.skeleton import ARMS, HEAD, LEGS, TORSO, Joint
from posesweep.model.errors import InputError


class Part(IntEnum):
    BACKGROUND = 0
    HAIR = 1
    FACE = 2
    TOP = 3
    UPPER_SKIN = 4
    DRESS = 5
    PANTS = 6
    LEGS = 7


PART_COUNT = len(Part)

# For each label of a scheme, its Part.
SCHEMES = {
    "lip": (0, 1, 1, 4, 2, 3, 5, 3, 7, 6, 5, 3, 5, 2, 4, 4, 7, 7, 7, 7),
    "cihp": (0, 1, 1, 4, 2, 3, 5, 3, 7, 6, 4, 3, 5, 2, 4, 4, 7, 7, 7, 7),
    "atr": (0, 1, 1, 2, 3, 5, 6, 5, 6, 7, 7, 2, 7, 7, 4, 4, 0, 3),
    "eight": tuple(range(PART_COUNT)),
}


LabelMap = Path | Image.Image | np.ndarray


def _read_labels(given: LabelMap) -> np.ndarray:
    if isinstance(given, Path) and given.suffix.lower() == ".npy":
        try:
            labels = np.load(given).squeeze()
        except (ValueError, EOFError, AttributeError) as error:
            raise InputError(f"{given} is not a readable array: {error}") from error
    else:
        labels = np.asarray(open_image(given) if isinstance(given, Path) else given)
    if labels.ndim == 3 and labels.shape[2] <= 4 and (labels[..., :3] == labels[..., :1]).all():
        labels = labels[..., 0]
    if labels.ndim != 2:
        raise InputError(
            f"{_origin(given)} holds colours or scores, not one label a pixel. Save it as a palette or grey PNG."
        )
    return labels


def _origin(given: LabelMap) -> object:
    return given if isinstance(given, Path) else "The label map"


def check_scheme(maps: Sequence[LabelMap], scheme: str) -> None:
    """Eight-label maps are valid under every scheme, and would be scrambled by the others."""
    sample = maps[:: max(1, len(maps) // 200)]
    if not scheme.startswith("eight") and sample and max(_read_labels(one).max() for one in sample) < PART_COUNT:
        others = " and the other maps have" if len(sample) > 1 else " has"
        raise InputError(f"{_origin(sample[0])}{others} only the labels 0 to 7: their scheme is eight, not {scheme}.")


def parts_of(labels: np.ndarray, scheme: str, origin: object) -> np.ndarray:
    """A scheme's labels as Parts. `eight:NAME` names a peer's order, which passes through."""
    table = np.array(SCHEMES[scheme.partition(":")[0]], dtype=np.uint8)
    known = np.isin(labels, np.arange(len(table)))
    if not known.all():
        raise InputError(f"{origin} has label {labels[~known][0]}, but scheme {scheme!r} has 0 to {len(table) - 1}.")
    return table[labels.astype(np.intp)]


def read_parts(given: LabelMap, scheme: str) -> np.ndarray:
    """From a label map: a palette or grey PNG, or .npy."""
    return parts_of(_read_labels(given), scheme, _origin(given))


def draw_limb(draw: ImageDraw.ImageDraw, ends: np.ndarray, radius: float, fill: int) -> None:
    """A line with round caps between the two points of `ends`; equal points give a disc."""
    draw.line(ends.ravel().tolist(), fill=fill, width=max(1, round(2 * radius)))
    for point in ends.tolist():
        draw.circle(point, max(radius - 0.5, 0.5), fill=fill)


def layout_from_skeleton(joints: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A rough parsing: a person in short sleeves and knee-length pants, wherever the joints are known."""
    canvas = Image.new("L", size[::-1])
    draw = ImageDraw.Draw(canvas)
    seen = np.isfinite(joints).all(axis=1)
    # Widths follow the torso's length; a person who fills the frame has a torso of about 0.3 of its height.
    torso = 0.3 * size[0]
    if seen[TORSO].all():
        length = np.linalg.norm(joints[TORSO[:2]].mean(axis=0) - joints[TORSO[2:]].mean(axis=0))
        torso = float(np.clip(length, 0.15 * size[0], 0.6 * size[0]))

    def limb(start: int, end: int, radius: float, part: Part) -> None:
        if seen[start] and seen[end]:
            draw_limb(draw, joints[[start, end]], radius * torso, part)

    for hip, knee, ankle in LEGS:
        limb(knee, ankle, 0.13, Part.LEGS)
        limb(hip, knee, 0.17, Part.PANTS)
    limb(Joint.RIGHT_HIP, Joint.LEFT_HIP, 0.17, Part.PANTS)
    if seen[TORSO].all():
        draw.polygon(joints[TORSO].ravel().tolist(), fill=Part.TOP)
    limb(Joint.RIGHT_SHOULDER, Joint.LEFT_SHOULDER, 0.12, Part.TOP)
    for (shoulder, elbow, wrist), (hip, _, _) in zip(ARMS, LEGS, strict=True):
        limb(shoulder, hip, 0.12, Part.TOP)
        limb(shoulder, elbow, 0.12, Part.TOP)
        limb(elbow, wrist, 0.09, Part.UPPER_SKIN)
    if seen[HEAD].any():
        draw.circle(np.nanmean(joints[HEAD], axis=0).tolist(), 0.24 * torso, fill=Part.HAIR)
    if seen[Joint.NOSE]:
        draw.circle(joints[Joint.NOSE].tolist(), 0.15 * torso, fill=Part.FACE)
    return np.asarray(canvas)
