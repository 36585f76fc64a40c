"""The colours that a caption gives the upper and the lower garment."""

from dataclasses import dataclass

import numpy as np

from posesweep.model.text.words import Words, split

COLOUR_NAMES = ("black", "white", "gray", "red", "yellow", "green", "blue", "purple", "pink", "brown")
TOP, BOTTOM = GARMENTS = range(2)
_NOUNS: dict[str, tuple[int, ...]] = dict.fromkeys(
    split("shirt top jacket sweater sweatshirt hoodie coat blouse tee polo vest"), (TOP,)
)
_NOUNS |= dict.fromkeys(split("pants shorts skirt jeans trousers leggings slacks capris"), (BOTTOM,))
_NOUNS["dress"] = (TOP, BOTTOM)
_OTHER_COLOURS = {"orange", "tan", "beige", "khaki", "navy", "gold", "silver", "teal", "maroon", "cream"}
_ENDS = {*_NOUNS, *split("a an the and with in on over under of is wearing has his her their")}
_ENDS |= {*split("hair shoes sneakers boots sandals socks hat cap glasses bag backpack purse belt tie scarf")}
_REACH = 5
_PEOPLE, _LINKS = ("man", "woman", "boy", "girl", "lady"), ("in", "wearing", "with", "is wearing")
SHORT_FORM_WORDS = split(" ".join(["a the and person", *_LINKS, *_PEOPLE[:2], *COLOUR_NAMES]))


@dataclass(frozen=True)
class Named:
    """The positions of a garment's colour and noun among a caption's words."""

    colour: int
    noun: int


def named_garments(words: Words) -> dict[int, Named]:
    """Only where there is no doubt: one garment of its kind, of one of the ten colours."""
    found: dict[int, list[Named | None]] = {}
    for noun, word in enumerate(words):
        before, after = " ".join(words[noun - 1 : noun]), " ".join(words[noun + 1 : noun + 2])
        if word not in _NOUNS or after in (*_NOUNS, "shoes") or (before, word) == ("on", "top"):  # As in "dress shirt".
            continue
        start = noun - (before in _NOUNS)
        while start > max(0, noun - _REACH) and words[start - 1] not in _ENDS:
            start -= 1
        start -= 2 * (start > 1 and words[start - 1] == "and" and words[start - 2] in (*COLOUR_NAMES, *_OTHER_COLOURS))
        colours = [place for place in range(start, noun) if words[place] in (*COLOUR_NAMES, *_OTHER_COLOURS)]
        clear = len(colours) == 1 and words[colours[0]] in COLOUR_NAMES
        for garment in _NOUNS[word]:
            found.setdefault(garment, []).append(Named(colours[0], noun) if clear else None)
    return {garment: mentions[0] for garment, mentions in found.items() if len(mentions) == 1 and mentions[0]}


def mentions(words: Words) -> dict[Named, list[int]]:
    """The other way round, since a dress is both garments."""
    named = named_garments(words)
    return {mention: [garment for garment in named if named[garment] == mention] for mention in named.values()}


def short_form(words: Words, garments: list[Named], random: np.random.Generator | None = None) -> Words:
    """What a user would type: the person, and these garments with their colours alone."""
    person, link = next((word for word in words if word in _PEOPLE), "person"), _LINKS[0]
    if random:
        garments = [garments[place] for place in random.permutation(len(garments))]
        person, link = person if random.random() < 0.5 else "person", _LINKS[random.integers(len(_LINKS))]
    clothes = " and ".join(
        f"{'' if words[g.noun].endswith('s') else 'a '}{words[g.colour]} {words[g.noun]}" for g in garments
    )
    if random and random.random() < 0.25:
        return split(clothes)
    return split(f"a {person} {link} {clothes}" if clothes else f"a {person}")
