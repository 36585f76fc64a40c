"""Features that every trial on a node would compute alike, kept on its disk.

Each kind of feature is a sparse file of equal slots, and each slot ends in a checksum. Writers of one slot write the
same bytes, and a slot that is empty, half written or damaged is a miss; so there are no locks.
"""

import logging
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from posesweep.model.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_GB = 8
_CHECKSUM_BYTES = 4
_IDLE_SECONDS = 600
_SPARE_BYTES = 4 * 10**9  # Checkpoints may need the same disk.


def node_folder() -> Path:
    return Path(os.environ.get("POSESWEEP_SCRATCH") or tempfile.gettempdir(), f"posesweep-features-{os.getuid()}")


def node_limit() -> int:
    given = os.environ.get("POSESWEEP_FEATURE_CACHE_GB") or DEFAULT_GB
    try:
        return max(0, int(float(given) * 10**9))
    except (ValueError, OverflowError):
        raise InputError(f"POSESWEEP_FEATURE_CACHE_GB must be a number of gigabytes, not {given!r}.") from None


@dataclass
class FeatureCache:
    folder: Path = field(default_factory=node_folder)
    limit: int = field(default_factory=node_limit)
    """In bytes, for all kinds together."""
    hits: int = 0
    misses: int = 0

    def read(self, kind: str, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Fill `rows`, of uint8, from their slots. Returns which of them were found."""
        found, checksum = np.zeros(len(slots), bool), bytearray(_CHECKSUM_BYTES)
        with self._tolerating_faults():
            if self.limit:
                with self._opened(kind) as file:
                    for number, (slot, row) in enumerate(zip(slots.tolist(), rows, strict=True)):
                        size = row.nbytes + _CHECKSUM_BYTES
                        if os.preadv(file, [row.data, checksum], slot * size) == size:
                            found[number] = checksum == _checksum(slot, row)
        self.hits, self.misses = self.hits + int(found.sum()), self.misses + int((~found).sum())
        return found

    def make_room(self, size: int) -> bool:
        """Only kinds that nobody has read lately give way. Within a kind, all slots are read equally often."""
        with self._tolerating_faults():
            files = {}
            for path in self.folder.iterdir() if self.limit else ():
                with suppress(FileNotFoundError):
                    files[path] = path.stat()
            used = sum(512 * status.st_blocks for status in files.values())
            room = self.limit and min(self.limit - used, shutil.disk_usage(self.folder).free - _SPARE_BYTES)
            for path, status in sorted(files.items(), key=lambda entry: entry[1].st_mtime):
                if room < size and time.time() - status.st_mtime > _IDLE_SECONDS:
                    path.unlink(missing_ok=True)
                    room += 512 * status.st_blocks
            return room >= size
        return False

    def write(self, kind: str, slots: np.ndarray, rows: np.ndarray) -> None:
        with self._tolerating_faults(), self._opened(kind) as file:
            for slot, row in zip(slots.tolist(), rows, strict=True):
                os.pwritev(file, [row.data, _checksum(slot, row)], slot * (row.nbytes + _CHECKSUM_BYTES))

    @contextmanager
    def _opened(self, kind: str) -> Iterator[int]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.folder.lstat().st_uid != os.getuid():
            raise PermissionError("it belongs to another user")
        file = os.open(self.folder / kind, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            os.utime(file)
            yield file
        finally:
            os.close(file)

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.warning("Training goes on without the feature cache in %s: %s", self.folder, error)
            self.limit = 0


def _checksum(slot: int, row: np.ndarray) -> bytes:
    return (zlib.crc32(row.data, slot % 2**32) | 1).to_bytes(_CHECKSUM_BYTES)  # Never zero, as a hole is.
