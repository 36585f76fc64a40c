"""Sentences composed from Market-1501's attribute labels (Lin et al., 2019). Nobody wrote them about a picture."""

import random
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from posesweep.model.errors import InputError

_TOP = ("black", "white", "red", "purple", "yellow", "gray", "blue", "green")
_BOTTOM = ("black", "white", "pink", "purple", "yellow", "gray", "blue", "green", "brown")
_BAGS = ("backpack", "bag", "handbag")
_FIELDS = (
    "gender",
    "hair",
    "up",
    "down",
    "clothes",
    "hat",
    *_BAGS,
    *(f"up{c}" for c in _TOP),
    *(f"down{c}" for c in _BOTTOM),
)
_FORMS = ("A {0} in {1} and {2}", "The {0} is wearing {1} with {2}", "A {0} wearing {2} and {1}")

Attributes = Mapping[str, bool]
"""True where the file has 2."""


def read_attributes(path: Path) -> dict[int, Attributes]:
    """By identity. Fields are read by name, since `train` and `test` order them differently."""
    from scipy.io import loadmat, matlab

    try:
        people: dict[int, Attributes] = {}
        with path.open("rb") as file:
            sides = loadmat(file, simplify_cells=True)["market_attribute"]
        for side in (sides["train"], sides["test"]):
            columns = zip(*(np.atleast_1d(side[name]) for name in ("image_index", *_FIELDS)), strict=True)
            people |= {
                int(identity): dict(zip(_FIELDS, np.equal(row, 2).tolist(), strict=True)) for identity, *row in columns
            }
    except (ValueError, KeyError, TypeError, IndexError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"{path} is not Market-1501's market_attribute.mat: {error!r:.200}") from error
    return people


def compose(person: Attributes, image: str) -> str:
    """The image's name picks the sentence's form."""
    top, bottom = (
        next((c for c in colours if person[side + c]), "") for side, colours in (("up", _TOP), ("down", _BOTTOM))
    )
    lower = f"a {bottom} skirt" if not person["clothes"] else f"{bottom} {'shorts' if person['down'] else 'pants'}"
    upper = f"a {top} {'short' if person['up'] else 'long'}-sleeved shirt"
    who = f"{'woman' if person['gender'] else 'man'}{' with long hair' * person['hair']}"
    text = random.Random(image).choice(_FORMS).format(who, upper, lower) + " and a hat" * person["hat"]
    if bags := [f"a {name}" for name in _BAGS if person[name]]:
        text += f", carrying {' and '.join(bags)}"
    return " ".join(text.split()) + "."
