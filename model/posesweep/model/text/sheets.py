"""Sheets for text-guided synthesis: poses by phrase, edits with their texts, and each word's attention."""

import textwrap
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from posesweep.model.data.preview import draw_bones
from posesweep.model.data.skeleton import rescale
from posesweep.model.text.orientation import ORIENTATIONS, phrase
from posesweep.model.text.trained import Poser
from posesweep.model.text.words import Words

_HEIGHT, _GAP, _LINE, _LETTER, _MOST_LINES = 192, 6, 12, 5.4, 8


def _cell(frame: tuple[int, int]) -> tuple[int, int]:
    """Width and height."""
    return round(_HEIGHT * frame[1] / frame[0]), _HEIGHT


def labelled_sheet(rows: Sequence[Sequence[Image.Image]], labels: Sequence[str]) -> Image.Image:
    """A label under each column."""
    width, height = _cell(rows[0][0].size[::-1])
    wrapped = [textwrap.wrap(label, max(8, int(width / _LETTER)), max_lines=_MOST_LINES) for label in labels]
    top = len(rows) * (height + _GAP)
    sheet = Image.new("RGB", (len(labels) * (width + _GAP), top + _LINE * max(map(len, wrapped)) + _GAP), "white")
    for column, lines in enumerate(wrapped):
        left = column * (width + _GAP)
        ImageDraw.Draw(sheet).multiline_text((left, top), "\n".join(lines), fill="black", spacing=2)
        for row, pictures in enumerate(rows):
            sheet.paste(
                pictures[column].resize((width, height), Image.Resampling.BICUBIC), (left, row * (height + _GAP))
            )
    return sheet


def pose_picture(joints: np.ndarray, frame: tuple[int, int]) -> Image.Image:
    cell = _cell(frame)
    return draw_bones(Image.new("RGB", cell), rescale(joints, frame, cell[::-1]))


def orientation_sheet(poser: Poser, captions: Sequence[Words]) -> Image.Image:
    """The basic poses, and under them what each caption gives with each phrase."""
    ways = range(len(ORIENTATIONS))
    rows = [poser.basic_poses.joints, *(poser([words + phrase(way) for way in ways])[1] for words in captions)]
    return labelled_sheet([[pose_picture(pose, poser.network.frame) for pose in row] for row in rows], ORIENTATIONS)


def word_attention_sheet(picture: Image.Image, words: Words, attention: Sequence[Tensor]) -> Image.Image:
    """A column for each word, and a row for each scale's weights (T, h, w), coarse to fine, all from 0 to 1."""
    from matplotlib import colormaps

    backdrop = picture.convert("L").convert("RGB").resize(_cell(picture.size[::-1]))

    def over_picture(weights: np.ndarray) -> Image.Image:
        heat = Image.fromarray(colormaps["inferno"](weights, bytes=True)[..., :3])
        return Image.blend(backdrop, heat.resize(backdrop.size, Image.Resampling.BILINEAR), 0.7)

    return labelled_sheet([list(map(over_picture, scale.cpu().numpy())) for scale in attention], words)
