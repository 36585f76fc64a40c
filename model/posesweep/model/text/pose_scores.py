"""Scores of inferred poses. Each is one value per target, so that intervals can resample the people."""

import numpy as np

from posesweep.model.data.skeleton import MIRRORED, TORSO, rescale
from posesweep.model.text.corpus import Corpus
from posesweep.model.text.orientation import ORIENTATIONS, phrase
from posesweep.model.text.trained import Poser

POSE_METRICS = ("pose_distance", "orientation_accuracy")
_FRAME = (128, 64)


def paired_distance(inferred: np.ndarray, real: np.ndarray, frame: tuple[int, int]) -> np.ndarray:
    """The supplement's Eq. 1 in pixels of 128x64, over the joints that the real pose has.

    Offsets are from the middle of the shoulders, and a joint may match its mirror: no caption says which leg leads.
    """
    ours, theirs = (rescale(joints, frame, _FRAME) for joints in (inferred, real))
    ours, theirs = (joints - joints[:, TORSO[:2]].mean(axis=1, keepdims=True) for joints in (ours, theirs))
    nearest = np.fmin(np.linalg.norm(ours - theirs, axis=2), np.linalg.norm(ours[:, MIRRORED] - theirs, axis=2))
    return np.asarray(np.nanmean(nearest, axis=1))


def pose_scores(poser: Poser, corpus: Corpus, targets: np.ndarray) -> dict[str, np.ndarray]:
    """The distance is for each target's own orientation; the accuracy, for all eight in turn and in varied words."""
    real, random, frame = corpus.data.joints[targets], np.random.default_rng(0), corpus.data.size
    own = [
        corpus.caption(t) + phrase(way) for t, way in zip(targets, poser.basic_poses.orientations(real), strict=True)
    ]
    asked = np.arange(len(targets)) % len(ORIENTATIONS)
    poses = poser(
        [corpus.caption(target) + phrase(way, random) for target, way in zip(targets, asked.tolist(), strict=True)]
    )[1]
    return {
        "pose_distance": paired_distance(rescale(poser(own)[0], poser.network.frame, frame), real, frame),
        "orientation_accuracy": (poser.basic_poses.orientations(poses) == asked).astype(float),
    }


def pose_floors(corpus: Corpus, targets: np.ndarray) -> dict[str, dict[str, float]]:
    """The mean training pose, and that of the target's own cluster."""
    data, training = corpus.data, corpus.training_images
    basic = corpus.basic_poses

    def mean_of(positions: np.ndarray) -> np.ndarray:
        return np.asarray(np.ma.masked_invalid(data.joints[positions]).mean(axis=0).filled(np.nan))

    groups = [training[corpus.orientations[training] == way] for way in range(len(ORIENTATIONS))]
    overall, by_way = mean_of(training), np.stack([mean_of(group if len(group) else training) for group in groups])
    guesses = {"mean_pose": np.stack([overall] * len(targets)), "basic_pose": by_way[corpus.orientations[targets]]}
    right = float((basic.orientations(basic.joints) == np.arange(len(ORIENTATIONS))).mean())
    return {
        name: {
            "pose_distance": float(paired_distance(poses, data.joints[targets], data.size).mean()),
            "orientation_accuracy": accuracy,
        }
        for (name, poses), accuracy in zip(guesses.items(), (1 / len(ORIENTATIONS), right), strict=True)
    }
