"""The sheet that `prepare` writes, to see at a glance that joints and parsing lie on the people."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from posesweep.model.data.skeleton import BONES, rescale

_HEIGHT, _COLUMNS, _GAP = 256, 6, 6
_PART_COLOURS = ("black", "orange", "yellow", "red", "cyan", "magenta", "blue", "lime")
SHOWN = 24


def draw_bones(picture: Image.Image, joints: np.ndarray) -> Image.Image:
    for number, bone in enumerate(BONES):
        ends = joints[list(bone)]
        if np.isfinite(ends).all():
            colour = ImageColor.getrgb(f"hsl({360 * number // len(BONES)}, 100%, 60%)")
            ImageDraw.Draw(picture).line(ends.ravel().tolist(), fill=colour, width=max(2, picture.height // 96))
    return picture


def preview_sheet(images: np.ndarray, parsing: np.ndarray, joints: np.ndarray) -> Image.Image:
    """Each image twice: under its joints, and under its parsing."""
    size = (images.shape[1], images.shape[2])
    width = max(1, round(size[1] * _HEIGHT / size[0]))
    rows, cell = -(-len(images) // _COLUMNS), (2 * width + _GAP, _HEIGHT + _GAP)
    sheet = Image.new("RGB", (_COLUMNS * cell[0], rows * cell[1]), "grey")
    palette = np.array([ImageColor.getrgb(colour) for colour in _PART_COLOURS])
    for number, (image, parts, pose) in enumerate(zip(images, parsing, joints, strict=True)):
        tinted = np.where(parts[..., None] > 0, (image + palette[parts]) // 2, image).astype(np.uint8)
        plain, parsed = (Image.fromarray(pixels).resize((width, _HEIGHT)) for pixels in (image, tinted))
        left, top = number % _COLUMNS * cell[0], number // _COLUMNS * cell[1]
        sheet.paste(draw_bones(plain, rescale(pose, size, (_HEIGHT, width))), (left, top))
        sheet.paste(parsed, (left + width, top))
    return sheet
