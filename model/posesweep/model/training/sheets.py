"""Sample sheets, to judge a generator by eye."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from posesweep.model.data.batches import Batch, to_pixels
from posesweep.model.data.skeleton import BONES, rescale

_MARGIN, _GAP, _MIN_HEIGHT = 64, 2, 128


def sample_sheet(batch: Batch, generated: Tensor) -> Image.Image:
    """A column per pair: source, pose, target, generated."""
    size = (generated.shape[2], generated.shape[3])
    zoom = max(1, _MIN_HEIGHT // size[0])
    height, width = size[0] * zoom, size[1] * zoom
    joints = rescale(batch.target_joints.cpu().numpy(), size, (height, width))
    rows = {
        "source": _pictures(batch.source),
        "pose": [_stick_figure(pose, width, height) for pose in joints],
        "target": _pictures(batch.target),
        "generated": _pictures(generated),
    }
    sheet = Image.new("RGB", (_MARGIN + len(generated) * (width + _GAP), len(rows) * (height + _GAP)), "white")
    for row, (label, pictures) in enumerate(rows.items()):
        top = row * (height + _GAP)
        ImageDraw.Draw(sheet).text((4, top + height // 2), label, fill="black", anchor="lm")
        for column, picture in enumerate(pictures):
            enlarged = picture.resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(enlarged, (_MARGIN + column * (width + _GAP), top))
    return sheet


def _pictures(images: Tensor) -> list[Image.Image]:
    return [Image.fromarray(image) for image in to_pixels(images)]


def _stick_figure(joints: np.ndarray, width: int, height: int) -> Image.Image:
    picture = Image.new("RGB", (width, height))
    for number, bone in enumerate(BONES):
        ends = joints[list(bone)]
        if np.isfinite(ends).all():
            colour = ImageColor.getrgb(f"hsl({360 * number // len(BONES)}, 100%, 60%)")
            ImageDraw.Draw(picture).line(ends.ravel().tolist(), fill=colour, width=max(2, height // 64))
    return picture
