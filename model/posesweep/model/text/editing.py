"""Editing a person with sentences, step by step."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from posesweep.model.data.batches import Loader, to_device, to_pixels
from posesweep.model.data.framing import full_height
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import has_torso, rescale
from posesweep.model.errors import InputError
from posesweep.model.generation.photos import Joints, Person, Photo, PhotoReader
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.text.directions import Sentence
from posesweep.model.text.garments import COLOUR_NAMES
from posesweep.model.text.orientation import ORIENTATIONS, phrase
from posesweep.model.text.trained import Painter, Poser
from posesweep.model.text.words import Words, check_length

logger = logging.getLogger(__name__)

MAX_STEPS = 50


@dataclass(frozen=True)
class Edit:
    picture: Image.Image
    joints: np.ndarray
    """In the frame of the training data."""
    orientation: str | None
    new_pose: bool
    unknown_words: Words
    words: Words = field(default_factory=list)
    attention: list[Tensor] = field(default_factory=list)
    """For each scale, the weights (T, h, w) of `words`."""


@dataclass
class TextEditor:
    """`editor(photo, text)` is that person as the text describes them; with several texts, after each in turn."""

    reader: PhotoReader
    painter: Painter | TrainedGenerator
    poser: Poser | None
    document: dict[str, Any]
    """Of the painter's checkpoint."""

    def __call__(self, source: Photo, *texts: str, source_joints: Joints = None) -> Image.Image:
        return self.edit(self.reader.people([Person(source, source_joints)], sources={0}), texts)[-1].picture

    def checked(self, texts: Sequence[str], pose_given: bool = False) -> list[Sentence]:
        if not 0 < len(texts) <= MAX_STEPS:
            raise InputError(f"Give between 1 and {MAX_STEPS} texts.")
        for text in texts:
            check_length(text)
        sentences = list(map(Sentence.of, texts))
        for sentence in sentences:
            turns, unknown = sentence.orientation() is not None, self._unknown(sentence)
            if not turns and len(unknown) == len(set(sentence.description)):
                raise InputError(f"The model knows none of these words: {', '.join(unknown)}.")
            if turns and pose_given:
                raise InputError("The text says which way the person faces, and so does --target. Give one of them.")
            if turns and not self.poser:
                raise InputError("A new orientation needs a Stage I run, and this one has none. Give --pose-model RUN.")
            if not (turns or isinstance(self.painter, Painter)):
                raise InputError('This generator changes poses only: say which, as in "walking toward the left".')
        return sentences

    def _unknown(self, sentence: Sentence) -> Words:
        readers = [
            self.painter if isinstance(self.painter, Painter) else None,
            self.poser if sentence.directions else None,
        ]
        return list(
            dict.fromkeys(word for one in readers if one for word in one.vocabulary.unknown(sentence.description))
        )

    def edit(self, people: People, texts: Sequence[str]) -> list[Edit]:
        """The first of `people` is the source, and a second gives the pose. A text with no orientation keeps it."""
        pose_given, painter, edits = len(people.joints) > 1, self.painter, []
        joints, source_joints, image = people.joints[-1], people.joints[0], None
        for sentence in self.checked(texts, pose_given):
            way, unknown = sentence.orientation(), self._unknown(sentence)
            if unknown:
                logger.warning("These words are unknown to the model, and are left out: %s.", ", ".join(unknown))
            if way is not None and self.poser:
                joints = _fitted(
                    self.poser([sentence.description + phrase(way)])[1][0], self.poser.network.frame, people.size
                )
            elif sentence.hints and not pose_given:
                logger.warning(
                    '"%s" was not read as a direction, so the pose stays. Try "facing left".', sentence.hints[0]
                )
            new_pose = pose_given or way is not None
            if not isinstance(painter, Painter):
                picture = _transferred(painter, people, joints, sentence.description)
                edits.append(Edit(picture, joints, ORIENTATIONS[way or 0], new_pose, unknown))
                continue
            if way is None and has_torso(joints[None])[0]:  # Every training text had an orientation phrase.
                way = int(painter.basic_poses.orientations(joints[None])[0])
            words = painter.vocabulary.known(sentence.description + ([] if way is None else phrase(way)))
            if image is None:
                image = Loader(people, painter.size, 1, painter.device).images(np.array([0]))
            poses = to_device(rescale(np.stack([source_joints, joints]), people.size, painter.size), painter.device)
            painted = painter(image, poses[:1], poses[1:], [words])
            if not painted.images.isfinite().all():
                raise InputError("This model gives NaN.")
            image, source_joints, attention = painted.images, joints, [scale[0] for scale in painted.attention]
            orientation = None if way is None else ORIENTATIONS[way]
            edits.append(
                Edit(Image.fromarray(to_pixels(image)[0]), joints, orientation, new_pose, unknown, words, attention)
            )
        return edits


def _fitted(joints: np.ndarray, frame: tuple[int, int], other: tuple[int, int]) -> np.ndarray:
    """Into the middle of a frame of any shape, unstretched."""
    return full_height(frame, other).joints(joints, other)


def _transferred(generator: TrainedGenerator, people: People, joints: np.ndarray, words: Words) -> Image.Image:
    """Always from the source itself, since nothing but the pose has changed since."""
    if set(words) & set(COLOUR_NAMES):
        logger.warning("This generator takes only the pose from the text, so its colours change nothing.")
    pair = People(people.images[[0, 0]], people.parsing[[0, 0]], np.stack([people.joints[0], joints]))
    return Image.fromarray(to_pixels(generator(generator.loader(pair).batch(np.array([[0, 1]]))))[0])
