"""Dividing identities into training, validation and test. A hash orders them, so no seed or library changes it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from posesweep.model.data.prepared import Record
from posesweep.model.data.skeleton import has_torso
from posesweep.model.errors import InputError


def _ordered(identities: Iterable[int], salt: str = "") -> list[int]:
    return sorted(set(identities), key=lambda identity: hashlib.sha256(f"{salt}{identity}".encode()).digest())


def choose_validation(identities: Iterable[int], share: float) -> set[int]:
    ordered = _ordered(identities)
    count = max(1, round(share * len(ordered)))
    if not 0 < share < 1 or count >= len(ordered):
        raise InputError(f"A validation share of {share} cannot divide {len(ordered)} training identities in two.")
    return set(ordered[:count])


def with_validation(records: Sequence[Record], train_pairs: np.ndarray, share: float) -> list[Record]:
    """Validation needs somebody with three paired images. In a small set, one may have to replace those drawn."""
    held_out = choose_validation((record.identity for record in records if record.split == "train"), share)
    paired = Counter(records[position].identity for position in np.unique(train_pairs))
    if all(paired[identity] < 3 for identity in held_out):
        able = set(_ordered(identity for identity, count in paired.items() if count >= 3)[:1])
        held_out = (held_out - paired.keys()) | able if able else held_out
    if paired.keys() <= held_out:
        raise InputError("Too few identities have a pair: none would be left for training beside validation.")
    return [replace(r, split="validation") if r.split == "train" and r.identity in held_out else r for r in records]


def with_fresh_split(records: Sequence[Record], usable: Sequence[bool], test_share: float) -> list[Record]:
    """A share of the people who can form a pair become the test set."""
    posed = Counter(
        record.identity
        for record, fit in zip(records, usable, strict=True)
        if fit and record.identity > 0 and has_torso(record.joints[None])[0]
    )
    ordered = _ordered((identity for identity, count in posed.items() if count >= 2), "test")
    if not 0 <= test_share < 1:
        raise InputError(f"--test-share must be at least 0 and below 1, not {test_share}.")
    spared = [identity for identity in ordered if posed[identity] >= 3][-1:]  # For validation.
    count = max(1, round(test_share * len(ordered))) if test_share else 0
    if len(ordered) < count + 2:
        raise InputError(
            f"{len(ordered)} people have two images with both shoulders and both hips; a split needs {count + 2}."
        )
    test = set([identity for identity in ordered if identity not in spared][:count])

    def split(record: Record) -> str:
        if record.identity > 0 and record.identity not in test:
            return "train"
        return "query" if record.split == "query" else "gallery"

    return [replace(record, split=split(record)) for record in records]
