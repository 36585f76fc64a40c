"""Who the rendered people are, and how they stand."""

from dataclasses import dataclass

import numpy as np

from posesweep.model.data.skeleton import ARMS, JOINT_COUNT, LEGS, Joint

Colour = tuple[int, int, int]

COLOURS: dict[str, Colour] = {
    "black": (30, 30, 34),
    "white": (236, 236, 232),
    "gray": (128, 130, 134),
    "red": (204, 36, 42),
    "yellow": (238, 208, 44),
    "green": (44, 152, 72),
    "blue": (42, 84, 204),
    "purple": (126, 58, 172),
    "pink": (242, 146, 186),
    "brown": (122, 78, 42),
}
PATTERNS = ("plain", "striped", "checked", "dotted")
MAX_PEOPLE = len(COLOURS) ** 2 * len(PATTERNS) * 3
_SKINS = ((244, 208, 178), (224, 174, 132), (178, 124, 86), (116, 78, 54))
_HAIRS = ((26, 22, 22), (78, 50, 30), (190, 152, 84), (150, 70, 36), (170, 170, 172))


@dataclass(frozen=True)
class Person:
    top_colour: str
    bottom_colour: str
    pattern: str
    bottom: str
    woman: bool
    long_sleeves: bool
    skin: Colour
    hair: Colour
    build: float

    def caption(self, random: np.random.Generator) -> str:
        pattern = "" if self.pattern == "plain" else f" {self.pattern}"
        top = f"a {self.top_colour}{pattern} {'long' if self.long_sleeves else 'short'}-sleeved shirt"
        bottom = f"{'a ' if self.bottom == 'skirt' else ''}{self.bottom_colour} {self.bottom}"
        forms = ("A {0} in {1} and {2}.", "The {0} is wearing {1} with {2}.", "A {0} wearing {2} and {1}.")
        return _pick(random, forms).format("woman" if self.woman else "man", top, bottom)


def _pick[T](random: np.random.Generator, options: tuple[T, ...]) -> T:
    return options[random.integers(len(options))]


def draw_people(count: int, random: np.random.Generator) -> list[Person]:
    """No two of them dress alike."""
    names, people = list(COLOURS), []
    for outfit in random.permutation(MAX_PEOPLE)[:count]:
        top, bottom, pattern, cut = np.unravel_index(outfit, (len(names), len(names), len(PATTERNS), 3))
        garment = ("pants", "shorts", "skirt")[cut]
        people.append(
            Person(
                top_colour=names[top],
                bottom_colour=names[bottom],
                pattern=PATTERNS[pattern],
                bottom=garment,
                woman=garment == "skirt" or random.random() < 0.25,
                long_sleeves=random.random() < 0.4,
                skin=_pick(random, _SKINS),
                hair=_pick(random, _HAIRS),
                build=random.uniform(0.88, 1.15),
            )
        )
    return people


def draw_pose(person: Person, random: np.random.Generator) -> np.ndarray:
    """Joints (18, 3) of a walk seen from any side, in body heights: x right, y down from the crown, z to the camera."""
    joints = np.zeros((JOINT_COUNT, 3))
    stride, width = random.uniform(-0.45, 0.45), person.build

    def limb(length: float, forward: float, outward: float) -> np.ndarray:
        direction = np.array([np.sin(outward), np.cos(forward) * np.cos(outward), np.sin(forward) * np.cos(outward)])
        return length * direction

    joints[Joint.NOSE], joints[Joint.NECK] = (0, 0.09, 0.06), (0, 0.19, 0)
    joints[[Joint.RIGHT_EYE, Joint.LEFT_EYE]] = (-0.025, 0.07, 0.05), (0.025, 0.07, 0.05)
    joints[[Joint.RIGHT_EAR, Joint.LEFT_EAR]] = (-0.055, 0.08, 0), (0.055, 0.08, 0)
    for side, (shoulder, elbow, wrist), (hip, knee, ankle) in zip((-1, 1), ARMS, LEGS, strict=True):
        swing, spread = side * stride, side * random.uniform(0.05, 0.3)
        joints[shoulder] = (side * 0.1 * width, 0.19, 0)
        joints[elbow] = joints[shoulder] + limb(0.16, -swing, spread)
        joints[wrist] = joints[elbow] + limb(0.14, -swing + random.uniform(0.1, 1.3), spread / 2)
        joints[hip] = (side * 0.055 * width, 0.5, 0)
        joints[knee] = joints[hip] + limb(0.23, swing + 0.08, side * random.uniform(0, 0.16))
        joints[ankle] = joints[knee] + limb(0.23, swing - random.uniform(0, 0.35), 0)
    yaw = random.integers(8) * np.pi / 4 + random.uniform(-0.2, 0.2)
    turn = np.array([[np.cos(yaw), 0, -np.sin(yaw)], [0, 1, 0], [np.sin(yaw), 0, np.cos(yaw)]])
    return joints @ turn
