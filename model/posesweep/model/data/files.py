"""Finding and opening users' image files."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from posesweep.model.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def bare_name(name: str) -> str:
    """The key that joins an image with its rows and maps: no folder, case or suffix (Market has `.jpg.jpg`)."""
    name = name.strip().replace("\\", "/").rpartition("/")[2].lower()
    while name.endswith((*IMAGE_SUFFIXES, ".npy")):
        name = name.rpartition(".")[0]
    return name


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files below `folder`, without the hidden ones that archivers and file managers leave."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.suffix.lower() in suffixes:
            found.append(path)
        elif path.is_dir():
            found += find_files(path, suffixes)
    return found


def index_by_name(paths: list[Path]) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for path in paths:
        first = index.setdefault(bare_name(path.name), path)
        if first != path:
            raise InputError(f"{first} and {path} have the same name. Remove one.")
    return index


def open_image(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image: {error}") from error


def read_rgb(path: Path, size: tuple[int, int]) -> np.ndarray:
    """An image as uint8 (height, width, 3)."""
    image = open_image(path)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image.convert("RGB").resize(size[::-1], Image.Resampling.BICUBIC))
