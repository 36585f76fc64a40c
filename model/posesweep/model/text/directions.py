"""Finding where a sentence says which way a person faces, in any of the usual wordings."""

import re
from dataclasses import dataclass

from posesweep.model.errors import InputError
from posesweep.model.text.orientation import ORIENTATIONS
from posesweep.model.text.words import Words, split

_FORWARD, _BACKWARD = {"forward", "front", "camera", "viewer", "us"}, {"backward", "back", "away", "behind", "rear"}
_WAY = f"(?:{'|'.join(sorted({'left', 'right', *_FORWARD, *_BACKWARD}))})"
_VERB = r"(?:(?:walk|turn|look|stand|step|run|go)(?:s|es|ed|ing|ning|ping)?"
_VERB += r"|(?:fac|mov|rotat)(?:e|es|ed|ing)|heading|toward)"
_BETWEEN = r"(?:(?:to|toward|at|from|the|him|her|them|his|their|is|and|off|around|straight|\w+ly) )"
_STATED = re.compile(
    rf"\b(?:not |never )?(?:{_VERB} {_BETWEEN}{{0,4}}{_WAY}(?: {_BETWEEN}{{0,3}}{_WAY}){{0,3}}"
    r"(?: hand(?= side))?(?: side)?(?: of the (?:picture|image|photo|frame))?"
    r"|(?:(?:seen|viewed|shown) )?from (?:the )?(?:behind|back|rear|front)|(?:back|rear|front) view"
    r"|(?:with )?(?:his|her|their) back (?:turned )?(?:to|toward) (?:the )?(?:camera|viewer|us))"
    r"\b(?! (?:hand|arm|shoulder|leg|foot|wrist|pocket|pack)\b)"
)
_HINTS = {"left", "right", "forward", "backward", "away", "facing", "around", "sideways", "profile", "behind"}


@dataclass(frozen=True)
class Sentence:
    description: Words
    """Without the `directions`."""
    directions: list[Words]

    @classmethod
    def of(cls, text: str) -> "Sentence":
        clauses = [" ".join(split(clause)) for clause in re.split(r"[,.;:!?\n]", text)]
        found = [phrase.split() for clause in clauses for phrase in _STATED.findall(clause)]
        return cls([word for clause in clauses for word in _STATED.sub(" ", clause).split()], found)

    @property
    def hints(self) -> Words:
        """Words that might have been meant as a direction."""
        return [word for word in self.description if word in _HINTS]

    def orientation(self) -> int | None:
        """Raises where a reader could take it in two ways."""
        ways = set(map(_orientation, self.directions))
        if len(ways) > 1:
            raise InputError(
                f"The text gives several directions: {'; '.join(map(' '.join, self.directions))}. Give one."
            )
        return ways.pop() if ways else None


def _orientation(words: Words) -> int:
    said, present = " ".join(words), set(words)
    if present & {"not", "never"} or present >= {"left", "right"}:
        raise InputError(f'"{said}" does not say which way the person faces. Name one direction.')
    if re.search(r"\b(his|their|(to|toward) her) (left|right)", said):
        raise InputError(f'"{said}" depends on where the person faces now. Say left or right as the viewer sees it.')
    depth = ["backward"] if present & _BACKWARD else ["forward"] if present & _FORWARD else []
    return ORIENTATIONS.index(" ".join([*depth, *(present & {"left", "right"})]))
