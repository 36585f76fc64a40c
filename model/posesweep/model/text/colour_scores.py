"""The colour-edit score: name another colour for one garment, and let a judge say what the picture shows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from posesweep.model.data.batches import Loader, to_device
from posesweep.model.data.skeleton import rescale
from posesweep.model.text.corpus import Corpus
from posesweep.model.text.garments import mentions, named_garments, short_form
from posesweep.model.text.orientation import phrase
from posesweep.model.text.trained import BATCH, Painter, Poser
from posesweep.model.text.words import Words

COLOUR_METRICS = ("colour_edit", "colour_edit_alone", "colour_shown")
"""Of edits in the whole caption, those that show the new colour and keep the other garment's. The same for texts
that name the edited garment alone. And, in the whole caption, those that show the new colour at all."""


def paint_pairs(
    painter: Painter, poser: Poser | None, corpus: Corpus, pairs: np.ndarray, captions: Sequence[Words]
) -> tuple[Tensor, Tensor]:
    """The images and their joints. The poses are inferred from the texts or, without a `poser`, the true ones."""
    data, device = corpus.data, painter.device
    joints, frame = data.joints[pairs[:, 1]], data.size
    texts = [words + phrase(way) for words, way in zip(captions, painter.basic_poses.orientations(joints), strict=True)]
    if poser:
        joints, frame = poser(texts)[1], poser.network.frame
    source = Loader(data, painter.size, 1, device).images(pairs[:, 0])
    source_joints = to_device(rescale(data.joints[pairs[:, 0]], data.size, painter.size), device)
    target_joints = to_device(rescale(joints, frame, painter.size), device)
    return painter(source, source_joints, target_joints, texts).images, target_joints


def judged_real(corpus: Corpus, positions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The judge's words (N, 2) for real images, at the size of the generated ones."""
    data, loader = corpus.data, Loader(corpus.data, size, 1, torch.device("cpu"))
    batches = np.array_split(positions, 1 + len(positions) // BATCH)
    joints = [torch.tensor(rescale(data.joints[some], data.size, size)) for some in batches]
    return np.concatenate([corpus.wardrobe.judge(loader.images(s), j) for s, j in zip(batches, joints, strict=True)])


def judge_accuracy(corpus: Corpus, positions: np.ndarray, size: tuple[int, int]) -> dict[str, float]:
    """How often it gives real garments their captions' colours: overall, and as the mean over colours."""
    named, judged = np.array(list(map(corpus.colour_names, positions)), object), judged_real(corpus, positions, size)
    known = named.astype(bool)
    right, names = (named == judged)[known].astype(float), named[known]
    by_colour = [right[names == name].mean() for name in set(names)]
    return (
        {"accuracy": float(right.mean()), "mean_over_colours": float(np.mean(by_colour)), "garments": len(right)}
        if by_colour
        else {}
    )


class _Edits:
    """One for each pair whose caption names a garment's colour. They do not depend on the model."""

    def __init__(self, corpus: Corpus, pairs: np.ndarray, size: tuple[int, int]) -> None:
        random, self.count = np.random.default_rng(0), len(pairs)
        self.in_source = judged_real(corpus, pairs[:, 0], size)
        self.numbers: list[int] = []
        self.garments: list[int] = []
        self.wanted: list[list[str]] = []
        self.texts: dict[str, list[Words]] = {"whole": [], "alone": []}
        for number, target in enumerate(pairs[:, 1]):
            words = corpus.caption(target)
            named = {g: mention for g, mention in named_garments(words).items() if corpus.wardrobe.can_edit(g)}
            editable = sorted(g for g, mention in named.items() if corpus.wardrobe.can_edit(*mentions(words)[mention]))
            if not editable:
                continue
            garment = editable[random.integers(len(editable))]
            worn_as = mentions(words)[named[garment]]
            words[named[garment].colour] = corpus.wardrobe.other_name(worn_as, words[named[garment].colour], random)
            # A garment whose colour the caption does not give should keep what the judge sees in the source.
            self.wanted.append(
                [words[named[g].colour] if g in named else seen for g, seen in enumerate(self.in_source[number])]
            )
            self.numbers.append(number)
            self.garments.append(garment)
            self.texts["whole"].append(words)
            self.texts["alone"].append(short_form(words, [named[garment]]))

    def scores(self, whole: np.ndarray, alone: np.ndarray) -> dict[str, np.ndarray]:
        """From the judge's words for the two kinds of text. NaN for a pair with nothing to edit."""
        wanted = np.array(self.wanted, object).reshape(-1, 2)
        shown = (whole == wanted)[np.arange(len(wanted)), np.array(self.garments, int)]
        scores = np.full((len(COLOUR_METRICS), self.count), np.nan)
        scores[:, self.numbers] = (whole == wanted).all(axis=1), (alone == wanted).all(axis=1), shown
        return dict(zip(COLOUR_METRICS, scores, strict=True))


def colour_scores(painter: Painter, poser: Poser | None, corpus: Corpus, pairs: np.ndarray) -> dict[str, np.ndarray]:
    edits = _Edits(corpus, pairs, painter.size)
    edited = pairs[edits.numbers]

    def judged(texts: list[Words]) -> np.ndarray:
        batches = (slice(start, start + BATCH) for start in range(0, len(texts), BATCH))
        words = [corpus.wardrobe.judge(*paint_pairs(painter, poser, corpus, edited[b], texts[b])) for b in batches]
        return np.concatenate([np.empty((0, 2), object), *words])

    return edits.scores(*map(judged, edits.texts.values()))


def unedited_scores(corpus: Corpus, pairs: np.ndarray, size: tuple[int, int]) -> dict[str, float]:
    """The floor: the source itself, offered as the answer to each edit."""
    edits = _Edits(corpus, pairs, size)
    scores = edits.scores(*[edits.in_source[edits.numbers]] * 2)
    return {name: float(np.nanmean(values)) for name, values in scores.items() if edits.numbers}
