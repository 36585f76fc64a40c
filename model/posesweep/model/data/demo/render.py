"""Drawing one person. The picture is coloured in from the label map, so the parsing is exact."""

import numpy as np
from PIL import Image, ImageDraw

from posesweep.model.data.demo.people import COLOURS, Person
from posesweep.model.data.parsing import Part, draw_limb
from posesweep.model.data.skeleton import ARMS, HEAD, LEGS, TORSO, Joint, rescale

SIZE = (128, 64)
_FINE = (2 * SIZE[0], 2 * SIZE[1])  # Drawn at twice the size, for smooth edges.
_ROWS, _COLUMNS = np.mgrid[: _FINE[0], : _FINE[1]]
_SHOE = len(Part)

# Per camera: wall, ground, and the gain of each colour channel.
CAMERAS = (
    ((168, 160, 146), (112, 112, 116), (1.0, 1.0, 1.0)),
    ((92, 122, 88), (150, 142, 126), (1.04, 1.0, 0.9)),
    ((140, 158, 178), (90, 94, 102), (0.9, 0.96, 1.05)),
    ((146, 104, 88), (172, 168, 160), (0.86, 0.86, 0.86)),
)


def place(pose: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """A pose in pixels of the fine frame, and the person's height there."""
    height = _FINE[0] * random.uniform(0.82, 0.94)
    offset = (_FINE[1] * random.uniform(0.42, 0.58), (_FINE[0] - height) * random.uniform(0.2, 0.7), 0)
    return pose * height + offset, height


def visible_joints(points: np.ndarray, height: float) -> np.ndarray:
    """(18, 2) in the final frame. As with a pose estimator, the side of the head that faces away is missing."""
    joints = rescale(points[:, :2].astype(np.float32), _FINE, SIZE)
    joints[[joint for joint in HEAD if points[joint, 2] < -0.025 * height]] = np.nan
    return joints


def render(
    person: Person, points: np.ndarray, height: float, camera: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The image (128, 64, 3) and its parsing."""
    labels = _draw_labels(person, points, height)
    top, bottom = COLOURS[person.top_colour], COLOURS[person.bottom_colour]
    palette = [(0, 0, 0), person.hair, person.skin, top, person.skin, bottom, bottom, person.skin, (40, 36, 36)]
    image = np.array(palette, np.float32)[labels]
    marked = (labels == Part.TOP) & _pattern(person.pattern, points[Joint.NECK], height)
    image[marked] = 0.55 * image[marked] + 0.45 * (20 if sum(top) > 480 else 250)
    image = np.where(labels[..., None] == Part.BACKGROUND, _background(camera, random), image)
    light = random.uniform(0.9, 1.08) + random.uniform(-0.2, 0.2) * (_COLUMNS / _FINE[1] - 0.5)
    image = np.clip(image * light[..., None] * CAMERAS[camera][2], 0, 255).astype(np.uint8)
    noisy = np.asarray(Image.fromarray(image).reduce(2)) + random.normal(0, 2.5, (*SIZE, 3))
    return np.clip(noisy, 0, 255).astype(np.uint8), np.minimum(labels[::2, ::2], Part.LEGS).astype(np.uint8)


def _draw_labels(person: Person, points: np.ndarray, height: float) -> np.ndarray:
    canvas = Image.new("L", _FINE[::-1])
    draw, flat, depth = ImageDraw.Draw(canvas), points[:, :2], points[:, 2]

    def limb(start: int, end: int, radius: float, label: int) -> None:
        draw_limb(draw, flat[[start, end]], radius * height * person.build, label)

    def arm(shoulder: int, elbow: int, wrist: int) -> None:
        limb(elbow, wrist, 0.022, Part.TOP if person.long_sleeves else Part.UPPER_SKIN)
        limb(wrist, wrist, 0.024, Part.UPPER_SKIN)
        limb(shoulder, elbow, 0.03, Part.TOP)

    far_arm, near_arm = sorted(ARMS, key=lambda joints: depth[joints[1]])
    arm(*far_arm)
    for hip, knee, ankle in sorted(LEGS, key=lambda joints: depth[joints[1]]):
        limb(knee, ankle, 0.031, Part.PANTS if person.bottom == "pants" else Part.LEGS)
        limb(ankle, ankle, 0.033, _SHOE)
        limb(hip, knee, 0.046, Part.DRESS if person.bottom == "skirt" else Part.PANTS)
    if person.bottom == "skirt":
        for corners in ([8, 11, 12], [8, 11, 9], [8, 9, 12], [11, 9, 12]):
            draw.polygon(flat[corners].ravel().tolist(), fill=Part.DRESS)
        limb(Joint.RIGHT_KNEE, Joint.LEFT_KNEE, 0.046, Part.DRESS)
    waist = flat[TORSO] + np.array([[0, 0.02], [0, 0.02], [0, -0.03], [0, -0.03]]) * height
    waist[:, 0] += 0.3 * (flat[Joint.NECK, 0] - waist[:, 0])
    draw.polygon(waist.ravel().tolist(), fill=Part.TOP)
    for corner in range(4):
        draw_limb(draw, waist[[corner, corner - 1]], 0.05 * height * person.build, Part.TOP)

    centre = flat[[Joint.RIGHT_EAR, Joint.LEFT_EAR]].mean(axis=0) - (0, 0.01 * height)
    ahead = (flat[Joint.NOSE, 0] - centre[0], 0)
    draw_limb(draw, np.array([centre, flat[Joint.NECK] - (0, 0.04 * height)]), 0.022 * height, Part.UPPER_SKIN)
    fall = np.array([-0.4 * ahead[0], 0.09 * height]) * person.woman
    draw_limb(draw, np.array([centre, centre + fall]), 0.06 * height, Part.HAIR)
    if (facing := depth[Joint.NOSE] / (0.06 * height)) > -0.4:
        face = centre + np.multiply(ahead, 0.45) + (0, 0.02 * height)
        draw.circle(face.tolist(), (0.04 + 0.008 * facing) * height, fill=Part.FACE)
    arm(*near_arm)
    return np.asarray(canvas)


def _pattern(name: str, neck: np.ndarray, height: float) -> np.ndarray:
    across, down = (_COLUMNS - neck[0]) / (0.07 * height) % 1, (_ROWS - neck[1]) / (0.07 * height) % 1
    if name == "striped":
        return np.asarray(down < 0.35)
    if name == "checked":
        return np.asarray((down < 0.2) | (across < 0.2))
    return np.asarray(((across - 0.5) ** 2 + (down - 0.5) ** 2 < 0.06) & (name == "dotted"))


def _background(camera: int, random: np.random.Generator) -> np.ndarray:
    wall, ground, _ = CAMERAS[camera]
    horizon = _FINE[0] * random.uniform(0.35, 0.7) + random.uniform(-0.2, 0.2) * _COLUMNS
    panels = (_COLUMNS + random.integers(100)) // (24 + 12 * camera) % 2
    scene = np.where((horizon > _ROWS)[..., None], np.array(wall) + 16 * panels[..., None], ground)
    return np.asarray(scene + random.normal(0, 8, 3))
