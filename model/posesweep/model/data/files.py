"""Finding and opening users' image files."""

import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from posesweep.model.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".jfif", ".tif", ".tiff", ".avif")
MAX_ARCHIVE_BYTES = 20 * 2**30


def without_suffixes(name: str) -> str:
    """Market has `.jpg.jpg`."""
    while name.lower().endswith((*IMAGE_SUFFIXES, ".npy")):
        name = name.rpartition(".")[0]
    return name


def bare_name(name: str) -> str:
    """The key that joins an image with its rows and maps: no folder, case or suffix."""
    return without_suffixes(name.strip().replace("\\", "/").rpartition("/")[2].lower())


def find_files(folder: Path, suffixes: Collection[str] | None) -> list[Path]:
    """Files below `folder`, without the hidden ones that archivers and file managers leave."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or path.name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if path.is_file() if suffixes is None else path.suffix.lower() in suffixes:
            found.append(path)
        elif path.is_dir():
            found += find_files(path, suffixes)
    return found


def index_by_name(
    paths: Iterable[Path], key: Callable[[Path], str] = lambda path: bare_name(path.name)
) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for path in paths:
        first = index.setdefault(key(path), path)
        if first != path:
            raise InputError(f"{first} and {path} have the same name. Rename or remove one.")
    return index


@contextmanager
def _opened(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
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
    return as_rgb(open_image(path))


def read_rgb(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """An image as uint8 (height, width, 3)."""
    image = open_rgb(path)
    return np.asarray(image.resize(size[::-1], Image.Resampling.BICUBIC) if size else image)


@contextmanager
def unpacked(images: Path) -> Iterator[Path]:
    """A folder as it is, and a zip file as a temporary folder."""
    if not images.is_file():
        yield images
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(images) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_ARCHIVE_BYTES:
                    raise InputError(f"{images} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GB. Unpack it first.")
                archive.extractall(scratch)
        except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: it has a password.
            raise InputError(f"{images} is neither a folder nor an intact, open zip file: {error}") from error
        yield Path(scratch)
