"""Finding users' files, and reading those that are text."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from posesweep.model.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".jfif", ".tif", ".tiff", ".avif")
MAX_TEXT_BYTES = 1024 * 2**20


def without_suffixes(name: str) -> str:
    """Market has `.jpg.jpg`."""
    while name.lower().endswith((*IMAGE_SUFFIXES, ".npy")):
        name = name.rpartition(".")[0]
    return name


def bare_name(name: str) -> str:
    """The key that joins an image with its rows and maps: no folder, case or suffix."""
    return without_suffixes(name.strip().replace("\\", "/").rpartition("/")[2].lower())


def find_files(folder: Path, suffixes: Collection[str] | None, _above: tuple[Path, ...] = ()) -> list[Path]:
    """Files below `folder`, without the hidden ones that archivers and file managers leave."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    if (real := folder.resolve()) in _above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or path.name.lower() in ("thumbs.db", "desktop.ini"):
            continue
        if path.is_file() if suffixes is None else path.suffix.lower() in suffixes:
            found.append(path)
        elif path.is_dir():
            found += find_files(path, suffixes, (*_above, real))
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


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than {limit >> 20} MB, the limit for such a file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`: by itself, `json` keeps the last of two equal keys."""
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError(
            f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} stands twice in one object"
        )
    return content
