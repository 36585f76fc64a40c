"""From sentences to word numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from posesweep.model.data.batches import to_device
from posesweep.model.errors import InputError

MAX_WORDS, MAX_CHARACTERS = 120, 2000
_SPELLINGS = {"grey": "gray", "towards": "toward", "forwards": "forward", "backwards": "backward", "tshirt": "shirt"}

Words = list[str]


def split(text: str) -> Words:
    found = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return [_SPELLINGS.get(word, word) for word in found]


def check_length(text: str) -> None:
    """Of what a user typed."""
    if len(text) > MAX_CHARACTERS or len(words := split(text)) > MAX_WORDS:
        raise InputError(f"The text is too long: the limit is {MAX_WORDS} words and {MAX_CHARACTERS:,} characters.")
    if not words:
        raise InputError(
            'The text is empty. Describe the person, as in "a man in a red shirt, walking toward the left".'
        )


class Vocabulary:
    """Number 0 is padding. A word that is not here is skipped, in training as in use."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._numbers = {word: number for number, word in enumerate(self.words, 1)}

    @classmethod
    def of(cls, captions: Iterable[Words], always: Iterable[str]) -> "Vocabulary":
        """A word that one caption alone has is most often a misspelling."""
        counts = Counter(word for caption in captions for word in set(caption))
        return cls(sorted({*always, *(word for word, count in counts.items() if count > 1)}))

    def known(self, words: Words) -> Words:
        return [word for word in words if word in self._numbers]

    def unknown(self, words: Words) -> Words:
        return [word for word in dict.fromkeys(words) if word not in self._numbers]

    def encode(self, texts: Sequence[Words], device: torch.device) -> Tensor:
        """(B, T), padded at the end."""
        rows = [[self._numbers[word] for word in self.known(words)] for words in texts]
        numbers = np.zeros((len(rows), max(1, *map(len, rows))), np.int64)
        for padded, row in zip(numbers, rows, strict=True):
            padded[: len(row)] = row
        return to_device(numbers, device)
