"""Decoding users' image files. MLflow models that users have exported import `open_image` from here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from posesweep.model.errors import InputError

MAX_PIXELS = 120_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "GIF")  # Pillow has others, some of which start programs.


@contextmanager
def _opened(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it is {image.width} by {image.height}, and the limit is {MAX_PIXELS:,} pixels")
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is not a readable image: {error}") from error


def open_image(file: Path | IO[bytes]) -> Image.Image:
    with _opened(file) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return image


def picture_size(path: Path) -> tuple[int, int]:
    """Height and width as shown, from the header alone."""
    with _opened(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size if turned else image.size[::-1]


def has_one_channel(path: Path) -> bool:
    with _opened(path) as image:
        return len(image.getbands()) == 1


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # What lies under a cut-out's transparent pixels is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def open_rgb(path: Path) -> Image.Image:
    if (image := open_image(path)).mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit values, whose range is not known. Save it with 8 or 16 bits.")
    return as_rgb(image)


def read_rgb(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """An image as uint8 (height, width, 3)."""
    image = open_rgb(path)
    return np.asarray(image.resize(size[::-1], Image.Resampling.BICUBIC) if size else image)
