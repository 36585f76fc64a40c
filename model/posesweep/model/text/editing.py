"""Editing a person with sentences, step by step."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from posesweep.model.data.batches import Loader, to_device, to_pixels
from posesweep.model.data.prepared import People
from posesweep.model.data.skeleton import has_torso, rescale
from posesweep.model.errors import InputError
from posesweep.model.generation.photos import Joints, Person, Photo, PhotoReader
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.text.garments import COLOUR_NAMES
from posesweep.model.text.orientation import ORIENTATIONS, phrase, states_orientation
from posesweep.model.text.trained import Painter, Poser
from posesweep.model.text.words import Words, checked_words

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

    def checked(self, texts: Sequence[str], pose_given: bool = False) -> list[Words]:
        if not 0 < len(texts) <= MAX_STEPS:
            raise InputError(f"Give between 1 and {MAX_STEPS} texts.")
        steps = list(map(checked_words, texts))
        for words in steps:
            if len(self._unknown(words)) == len(set(words)):
                raise InputError(f"The model knows none of these words: {', '.join(self._unknown(words))}.")
            if states_orientation(words) and pose_given:
                raise InputError("The text says which way the person faces, and so does --target. Give one of them.")
            if states_orientation(words) and not self.poser:
                raise InputError("A new orientation needs a Stage I run, and this one has none. Give --pose-model RUN.")
            if not (states_orientation(words) or isinstance(self.painter, Painter)):
                raise InputError('This generator changes poses only: say which, as in "walking toward the left".')
        return steps

    def _unknown(self, words: Words) -> Words:
        model = self.painter if isinstance(self.painter, Painter) else self.poser
        return model.vocabulary.unknown(words) if model else []

    def edit(self, people: People, texts: Sequence[str]) -> list[Edit]:
        """The first of `people` is the source, and a second gives the pose. A text with no orientation keeps it."""
        steps, edits = self.checked(texts, len(people.joints) > 1), []
        joints, painter = people.joints[-1], self.painter
        if isinstance(painter, Painter):
            image, source_joints = (
                Loader(people, painter.size, 1, painter.device).images(np.array([0])),
                people.joints[0],
            )
        for words in steps:
            if unknown := self._unknown(words):
                logger.warning("These words are unknown to the model, and are left out: %s.", ", ".join(unknown))
            turns = states_orientation(words)
            if turns and self.poser:
                joints = rescale(self.poser([words])[1][0], self.poser.network.frame, people.size)
            model = painter if isinstance(painter, Painter) else self.poser
            way = int(model.basic_poses.orientations(joints[None])[0]) if model and has_torso(joints[None])[0] else None
            facts = joints, None if way is None else ORIENTATIONS[way], turns or len(people.joints) > 1, unknown
            if not isinstance(painter, Painter):
                edits.append(Edit(_transferred(painter, people, joints, words), *facts))
                continue
            # Every training text had an orientation phrase.
            words = painter.vocabulary.known(words if turns or way is None else words + phrase(way))
            poses = to_device(rescale(np.stack([source_joints, joints]), people.size, painter.size), painter.device)
            painted = painter(image, poses[:1], poses[1:], [words])
            image, source_joints = painted.images, joints
            edits.append(
                Edit(Image.fromarray(to_pixels(image)[0]), *facts, words, [one[0] for one in painted.attention])
            )
        return edits


@torch.no_grad()
def _transferred(generator: TrainedGenerator, people: People, joints: np.ndarray, words: Words) -> Image.Image:
    """Always from the source itself, since nothing but the pose has changed since."""
    if set(words) & set(COLOUR_NAMES):
        logger.warning("This generator takes only the pose from the text, so its colours change nothing.")
    pair = People(people.images[[0, 0]], people.parsing[[0, 0]], np.stack([people.joints[0], joints]))
    return Image.fromarray(to_pixels(generator(generator.loader(pair).batch(np.array([[0, 1]]))))[0])
