"""A zip file in place of a folder."""

import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from posesweep.model.errors import InputError

MAX_BYTES, MAX_ENTRIES = 20 * 2**30, 2_000_000


def check_size(archive: zipfile.ZipFile) -> None:
    entries = archive.infolist()
    if len(entries) > MAX_ENTRIES or sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise InputError(
            f"{archive.filename} holds more than {MAX_BYTES >> 30} GB or {MAX_ENTRIES:,} files, the limits."
        )


def _files(archive: zipfile.ZipFile) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    """By their paths' parts. Some Windows tools write backslashes."""
    files: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for entry in (entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))):
        path = PureWindowsPath(entry.filename)
        if path.anchor or ".." in path.parts or not path.parts:
            raise InputError(f"{archive.filename}: the entry {entry.filename} leads outside its folder.")
        if files.setdefault(path.parts, entry) is not entry:
            raise InputError(f"{archive.filename} holds {entry.filename} twice.")
    return files


@contextmanager
def unpacked(images: Path) -> Iterator[Path]:
    """A folder as it is, and a zip file as a temporary folder."""
    if not images.is_file():
        yield images
        return
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        try:
            with zipfile.ZipFile(images) as archive:
                check_size(archive)
                for parts, entry in _files(archive).items():
                    (path := root.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(entry) as packed, path.open("wb") as file:
                        shutil.copyfileobj(packed, file)
        except (
            zipfile.BadZipFile,
            zlib.error,
            lzma.LZMAError,
            EOFError,
            RuntimeError,
        ) as error:  # The last: a password.
            raise InputError(f"{images} is neither a folder nor an intact, open zip file: {error}") from error
        try:
            yield root
        except InputError as error:
            raise type(error)(str(error).replace(str(root), str(images))) from None
