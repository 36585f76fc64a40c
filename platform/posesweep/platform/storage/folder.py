"""One interface to a local or shared folder and to S3-compatible storage."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyarrow import fs

from posesweep.platform.errors import UsageError


@cache
def _s3() -> fs.FileSystem:
    # Naming the region spares a lookup at Amazon, which a cluster with its own object store cannot reach.
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(
        region=region,
        endpoint_override=endpoint,
        connect_timeout=10,
        request_timeout=60,
        allow_delayed_open=True,  # A small file then costs one request, not a multipart upload's three.
    )


@dataclass(frozen=True)
class Stored:
    """A file or folder at an absolute path or an s3:// URL."""

    location: str

    def __truediv__(self, name: str) -> "Stored":
        return Stored(f"{self.location.rstrip('/')}/{name}")

    @property
    def remote(self) -> bool:
        return self.location.startswith("s3://")

    @property
    def _system(self) -> fs.FileSystem:
        return _s3() if self.remote else fs.LocalFileSystem()

    @property
    def _path(self) -> str:
        return self.location.removeprefix("s3://").rstrip("/")

    def info(self) -> fs.FileInfo:
        return self._system.get_file_info(self._path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        entries = self._system.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def files(self) -> dict[str, fs.FileInfo]:
        """Every file below this folder, by relative path."""
        entries = self._system.get_file_info(fs.FileSelector(self._path, allow_not_found=True, recursive=True))
        return {entry.path[len(self._path) + 1 :]: entry for entry in entries if entry.is_file}

    def read(self) -> bytes:
        with self._system.open_input_stream(self._path, compression=None) as stream:
            return bytes(stream.read())

    def write(self, content: bytes) -> None:
        """Readers see all of it or none."""
        if self.remote:
            with self._system.open_output_stream(self._path, compression=None) as stream:
                stream.write(content)
            return
        path = Path(self._path)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def upload(self, source: Path) -> None:
        """Copy a file here, in a stream. It is not atomic."""
        if not self.remote:
            Path(self._path).parent.mkdir(parents=True, exist_ok=True)
        _copy(Stored(str(source)), self)

    def upload_all(self, files: Mapping[str, Path]) -> None:
        for name, path in files.items():
            (self / name).upload(path)

    def download(self, destination: Path) -> None:
        destination.parent.mkdir(parents=True, exist_ok=True)
        _copy(self, Stored(str(destination)))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            kind = self.info().type
            if kind == fs.FileType.File:
                self._system.delete_file(self._path)
            elif kind == fs.FileType.Directory:
                self._system.delete_dir(self._path)


@contextmanager
def probe(storage: Stored) -> Iterator[Stored]:
    """A small file that exists for as long as the block."""
    file = storage / f".probe-{uuid.uuid4().hex}"
    try:
        file.write(b"")
    except OSError as error:
        raise UsageError(f"storage: {storage.location} cannot be written to: {error}") from error
    try:
        yield file
    finally:
        file.remove()


def is_present(file: Stored) -> bool:
    return file.exists()


def _copy(source: Stored, destination: Stored) -> None:
    with (
        source._system.open_input_stream(source._path, compression=None) as reader,
        destination._system.open_output_stream(destination._path, compression=None) as writer,
    ):
        while chunk := reader.read(16 * 2**20):
            writer.write(chunk)
