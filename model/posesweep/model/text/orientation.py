"""The eight basic poses, and the phrases that name which way each faces. Left and right are the viewer's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from posesweep.model.data.skeleton import JOINT_COUNT, TORSO, Joint
from posesweep.model.text.words import Words, split

ORIENTATIONS = (
    "forward",
    "forward right",
    "right",
    "backward right",
    "backward",
    "backward left",
    "left",
    "forward left",
)
_ANGLES = np.arange(len(ORIENTATIONS)) * 2 * np.pi / len(ORIENTATIONS)
_COMPASS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_SHOULDERS, _NOSE = 0.65, 0.19  # In torso lengths: the shoulders' width, and how far the nose is ahead of the neck.

_VERBS = ("walking", "facing", "walks", "faces", "turned", "turning", "moving", "heading", "going")
_SUBJECTS = ("", "", "", "he is", "she is", "and is", "the person is", "now")
_WAYS = {
    "forward": ("forward", "toward the camera", "the camera", "to the front", "toward forward"),
    "backward": ("backward", "away", "away from the camera", "to the back", "toward backward"),
}


def phrases(orientation: int) -> list[str]:
    """Ways to say it, after a verb. The first is the paper's."""
    name = ORIENTATIONS[orientation]
    if name in _WAYS:
        return list(_WAYS[name])
    ways = [f"toward the {name}", name, f"to the {name}", f"toward the {name} side"]
    if " " in name:
        depth, side = name.split()
        short = {"forward": "front", "backward": "back"}[depth]
        ways += [f"toward the {side} {depth}", f"{depth} and to the {side}", f"to the {short} {side}"]
        ways += [f"away to the {side}"] * (depth == "backward")
    return ways


def phrase(orientation: int, random: np.random.Generator | None = None) -> Words:
    if random is None:
        return split(f"{_VERBS[0]} {phrases(orientation)[0]}")
    return split(
        " ".join(options[random.integers(len(options))] for options in (_SUBJECTS, _VERBS, phrases(orientation)))
    )


def phrase_words() -> Words:
    return split(" ".join([*_VERBS, *_SUBJECTS, *(way for n in range(len(ORIENTATIONS)) for way in phrases(n))]))


def headings(joints: np.ndarray) -> np.ndarray:
    """Unit vectors (N, 2), towards the camera and to the right, from poses (N, 18, 2) that have a torso.

    The shoulders' signed width gives the first. The second is in the nose's offset, and in which ear is hidden.
    """
    x, seen = joints[..., 0], np.isfinite(joints[..., 0])
    shoulders, hips = joints[:, TORSO[:2]].mean(axis=1), joints[:, TORSO[2:]].mean(axis=1)
    torso = np.maximum(np.linalg.norm(shoulders - hips, axis=1), 1e-3)
    front = ((x[:, Joint.LEFT_SHOULDER] - x[:, Joint.RIGHT_SHOULDER]) / (_SHOULDERS * torso)).clip(-1, 1)
    by_ears = 0.7 * (seen[:, Joint.RIGHT_EAR].astype(float) - seen[:, Joint.LEFT_EAR])
    by_nose = ((x[:, Joint.NOSE] - shoulders[:, 0]) / (_NOSE * torso)).clip(-1, 1)
    vectors = np.nan_to_num(np.stack([front, np.where(seen[:, Joint.NOSE], (by_ears + by_nose) / 2, by_ears)], axis=1))
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


@dataclass(frozen=True)
class BasicPoses:
    """In the order of ORIENTATIONS: each cluster's centre among the `headings`, and its mean pose."""

    centres: np.ndarray
    joints: np.ndarray

    @classmethod
    def of(cls, joints: np.ndarray) -> "BasicPoses":
        """K-means on headings: on coordinates it sorts people by stride and place, which no phrase describes."""
        from sklearn.cluster import KMeans

        vectors = headings(joints)
        # Each compass sector weighs the same. Street cameras see mostly fronts and backs, which would pull all centres.
        sectors = (vectors @ _COMPASS.T).argmax(axis=1)
        weights = np.concatenate([1 / np.bincount(sectors)[sectors], np.full(len(_COMPASS), 0.5)])
        clusters = KMeans(len(_COMPASS), init=_COMPASS, n_init=1).fit(
            np.concatenate([vectors, _COMPASS]), None, weights
        )
        centres = clusters.cluster_centers_.round(4)
        labels = cls(centres, joints).orientations(joints)
        return cls(
            centres, np.stack([mean_pose(joints[labels == n] if n in labels else joints) for n in range(len(centres))])
        )

    @classmethod
    def read(cls, stored: dict[str, Any]) -> "BasicPoses":
        count = len(ORIENTATIONS)
        return cls(
            np.array(stored["centres"], float).reshape(count, 2),
            np.array(stored["joints"], np.float32).reshape(count, JOINT_COUNT, 2),
        )

    def stored(self) -> dict[str, Any]:
        return {"centres": self.centres.tolist(), "joints": np.where(np.isnan(self.joints), None, self.joints).tolist()}  # type: ignore[call-overload]

    def orientations(self, joints: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(headings(joints)[:, None] - self.centres).sum(axis=2).argmin(axis=1))


def mean_pose(joints: np.ndarray) -> np.ndarray:
    """It has the joints that most of the poses have."""
    seen = np.isfinite(joints)
    mean = np.nansum(joints, axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.where(seen.mean(axis=0) >= 0.5, mean, np.nan).astype(np.float32)
