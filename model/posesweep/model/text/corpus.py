"""Prepared data as both stages see it: captions, their words, and each pose's orientation."""

from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch

from posesweep.model.data.batches import to_images
from posesweep.model.data.prepared import PreparedData, fixed_sample
from posesweep.model.data.skeleton import TORSO, has_torso
from posesweep.model.errors import InputError
from posesweep.model.text.colours import Wardrobe, garment_colours
from posesweep.model.text.directions import Sentence
from posesweep.model.text.garments import GARMENTS, SHORT_FORM_WORDS, named_garments
from posesweep.model.text.orientation import BasicPoses, phrase, phrase_words
from posesweep.model.text.words import MAX_WORDS, Vocabulary, Words

_WARDROBE_IMAGES = 4000


def corpus_of(data: PreparedData) -> "Corpus":
    """Trials in one process share it."""
    return _corpus(data.folder, data.fingerprint)


@lru_cache(maxsize=1)
def _corpus(folder: Path, fingerprint: str) -> "Corpus":
    return Corpus(PreparedData(folder))


@lru_cache(maxsize=4096)
def _description(caption: str) -> Words:
    """A caption's own direction goes, since the phrase that is appended comes from the pose."""
    return Sentence.of(caption).description


class Corpus:
    def __init__(self, data: PreparedData) -> None:
        self.data = data
        self.captions: list[list[Words]] = [
            [words[:MAX_WORDS] for line in record["caption"].splitlines() if (words := _description(line))]
            for record in data.records
        ]
        self._usable = np.array(list(map(bool, self.captions))) & has_torso(data.joints)
        if not self._usable.any():
            raise InputError(
                f"data: {data.folder} has no captions. Make it with `prepare cuhk-pedes`, `prepare demo`, "
                "or `prepare market --attributes market_attribute.mat`."
            )

    def pairs(self, split: str) -> np.ndarray:
        """Those whose two images have a caption and a torso."""
        pairs = self.data.pairs(split)
        if not len(pairs := pairs[self._usable[pairs].all(axis=1)]):
            raise InputError(f"data: {self.data.folder} has no {split} pair with captions.")
        return pairs

    def sample(self, split: str, count: int | None) -> np.ndarray:
        return fixed_sample(self.pairs(split), count)

    def caption(self, position: int, random: np.random.Generator | None = None) -> Words:
        own = self.captions[position] or [[]]
        return list(own[random.integers(len(own)) if random else 0])

    def oriented_caption(self, position: int) -> Words:
        return self.caption(position) + phrase(self.orientations[position])

    def colour_names(self, position: int) -> list[str | None]:
        """What the first caption calls the top and the bottom."""
        named = named_garments(words := self.caption(position))
        return [words[named[garment].colour] if garment in named else None for garment in GARMENTS]

    @cached_property
    def training_images(self) -> np.ndarray:
        return np.unique(self.pairs("train"))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        captions = (words for position in self.training_images for words in self.captions[position])
        return Vocabulary.of(captions, [*phrase_words(), *SHORT_FORM_WORDS])

    @cached_property
    def basic_poses(self) -> BasicPoses:
        return BasicPoses.of(self.data.joints[self.training_images])

    @cached_property
    def standard_joints(self) -> np.ndarray:
        """Every pose moved and scaled to the mean torso. No caption says where in its crop a person stands."""
        torsos = self.data.joints[:, TORSO]
        centres = torsos.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(torsos[:, :2].mean(axis=1, keepdims=True) - centres, axis=2, keepdims=True).clip(1e-3)
        scales = (lengths[self.training_images].mean() / lengths).clip(0.7, 1.4)
        return np.asarray(
            (self.data.joints - centres) * scales + centres[self.training_images].mean(axis=0), np.float32
        )

    @cached_property
    def orientations(self) -> np.ndarray:
        return self.basic_poses.orientations(self.data.joints)

    @cached_property
    def wardrobe(self) -> Wardrobe:
        data, positions = self.data, self.training_images[:: -(-len(self.training_images) // _WARDROBE_IMAGES)]
        colours = [
            garment_colours(
                to_images(data.read_images(some), data.size, torch.device("cpu")), torch.tensor(data.joints[some])
            )
            for some in np.array_split(positions, 1 + len(positions) // 128)
        ]
        return Wardrobe(torch.cat(colours).numpy(), list(map(self.colour_names, positions)))
