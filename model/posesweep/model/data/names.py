"""The keys that join an image with its rows, maps and outputs, however each of them spells its name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container
from pathlib import Path

from posesweep.model.data.finding import IMAGE_SUFFIXES, bare_name, find_files, index_by_name
from posesweep.model.errors import InputError

_FASHION = re.compile(r"id_?(\d{8})[/_\\]?(\d{2})_?(\d{1,2})_?(front|side|back|full|additional|flat)")


def fashion_name(name: str | Path) -> str | None:
    """DeepFashion's item, outfit and view, which all its spellings share: `id0000730104_7additional`."""
    found = _FASHION.findall(str(name).lower())
    return "id{}{}_{}{}".format(*found[-1]) if found else None


def file_key(name: str | Path) -> str:
    """The file alone."""
    return fashion_name(name) or bare_name(unicodedata.normalize("NFC", str(name)))


def folder_key(name: str | Path) -> str:
    """`person/file`, or the file alone where no folder is given."""
    *folders, file = unicodedata.normalize("NFC", str(name).strip()).replace("\\", "/").lower().split("/")
    return "/".join([*(folder for folder in folders[-1:] if folder != "."), bare_name(file)])


def key_among(keys: Container[str], name: str | Path) -> str:
    return nested if (nested := folder_key(name)) in keys else file_key(name)


def images_in(folder: Path) -> dict[str, Path]:
    """By `file_key` or, where photos in a folder per person share their names, by `folder_key`."""
    paths = find_files(folder, IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    counts = Counter(map(file_key, paths))
    return index_by_name(paths, lambda path: file_key(path) if counts[file_key(path)] == 1 else folder_key(path))
