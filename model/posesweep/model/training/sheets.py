"""Sheets of pictures, to judge a generator by eye."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from posesweep.model.data.batches import Batch, to_pixels
from posesweep.model.data.preview import draw_bones
from posesweep.model.data.skeleton import rescale

_MARGIN, _GAP, _MIN_HEIGHT = 64, 2, 128


def sample_sheet(batch: Batch, generated: Tensor) -> Image.Image:
    """A column per pair: source, pose, target, generated."""
    return _sheet(_rows(batch, generated))


def poses_sheet(batch: Batch, generated: Tensor, with_targets: bool) -> Image.Image:
    """The paper's Figure 7. A source stands only above the first of the columns that share it."""
    rows = _rows(batch, generated)
    repeated = [False, *(batch.source[1:] == batch.source[:-1]).flatten(1).all(dim=1).tolist()]
    rows["source"] = [None if again else picture for picture, again in zip(rows["source"], repeated, strict=True)]
    return _sheet({label: row for label, row in rows.items() if with_targets or label != "target"})


def attention_sheet(batch: Batch, generated: Tensor, maps: Mapping[str, Tensor]) -> Image.Image:
    """The paper's Figure 10: each of the `maps` (B, C, h, w) as its mean magnitude, scaled to its own range."""
    from matplotlib import colormaps

    rows = _rows(batch, generated)
    del rows["target"]
    for label, features in maps.items():
        heat = features.abs().mean(dim=1).cpu().numpy()
        low, high = heat.min(axis=(1, 2), keepdims=True), heat.max(axis=(1, 2), keepdims=True)
        coloured = colormaps["inferno"]((heat - low) / np.maximum(high - low, 1e-12), bytes=True)[..., :3]
        rows[label] = [Image.fromarray(one).resize(_cell(generated), Image.Resampling.BILINEAR) for one in coloured]
    return _sheet(rows)


def _cell(generated: Tensor) -> tuple[int, int]:
    """Width and height."""
    zoom = max(1, _MIN_HEIGHT // generated.shape[2])
    return generated.shape[3] * zoom, generated.shape[2] * zoom


def _rows(batch: Batch, generated: Tensor) -> dict[str, Sequence[Image.Image | None]]:
    cell = _cell(generated)

    def pictures(images: Tensor) -> list[Image.Image]:
        return [Image.fromarray(image).resize(cell, Image.Resampling.NEAREST) for image in to_pixels(images)]

    joints = rescale(batch.target_joints.cpu().numpy(), (generated.shape[2], generated.shape[3]), cell[::-1])
    return {
        "source": pictures(batch.source),
        "pose": [draw_bones(Image.new("RGB", cell), pose) for pose in joints],
        "target": pictures(batch.target),
        "generated": pictures(generated),
    }


def _sheet(rows: Mapping[str, Sequence[Image.Image | None]]) -> Image.Image:
    width, height = next(picture.size for picture in rows["generated"] if picture)
    sheet = Image.new("RGB", (_MARGIN + len(rows["generated"]) * (width + _GAP), len(rows) * (height + _GAP)), "white")
    for row, (label, pictures) in enumerate(rows.items()):
        top = row * (height + _GAP)
        ImageDraw.Draw(sheet).text((4, top + height // 2), label, fill="black", anchor="lm")
        for column, picture in enumerate(pictures):
            if picture:
                sheet.paste(picture, (_MARGIN + column * (width + _GAP), top))
    return sheet
