"""Training samples whose text and source disagree. Without them, a model can ignore colour words and lose nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from posesweep.model.config import Config
from posesweep.model.text.colours import Wardrobe
from posesweep.model.text.garments import GARMENTS, mentions, short_form
from posesweep.model.text.words import Words


class EditsConfig(Config):
    """The first two are chances for each garment whose colour the caption names; the others, for each sample."""

    recolour: float = Field(0.5, ge=0, le=1, description="Recolour it in the source, or in the target and the caption.")
    unname: float = Field(0.35, ge=0, le=1, description="Leave its colour out, so that only the source shows it.")
    shorten: float = Field(0.4, ge=0, le=1, description="Cut the caption down to the person and the named garments.")
    same_image: float = Field(
        0.2, ge=0, le=1, description="Take the target as its own source, as an edit in place does."
    )

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.recolour + self.unname > 1:
            raise ValueError("recolour and unname exclude each other, so they cannot sum to more than 1")
        return self


@dataclass(frozen=True)
class Edited:
    words: Words
    colours: np.ndarray
    """(2, 2, 3): new RGB for the source's and the target's top and bottom, or NaN."""


def edited(words: Words, config: EditsConfig, wardrobe: Wardrobe, random: np.random.Generator) -> Edited:
    colours, words, named = np.full((2, len(GARMENTS), 3), np.nan, np.float32), list(words), []
    for mention, garments in mentions(words).items():
        chance = random.random()
        if chance < config.recolour and wardrobe.can_edit(*garments):
            # Were only sources recoloured, the traces of that would tell the model when to heed the text.
            name, in_target = wardrobe.other_name(garments, words[mention.colour], random), chance < config.recolour / 2
            colours[int(in_target), garments] = [wardrobe.shade(garment, name, random) for garment in garments]
            words[mention.colour] = name if in_target else words[mention.colour]
        if chance > 1 - config.unname:
            words[mention.colour] = ""
        else:
            named.append(mention)
    return Edited(
        short_form(words, named, random) if random.random() < config.shorten else list(filter(None, words)), colours
    )
