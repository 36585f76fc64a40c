"""Each node's own copy of shared data, made once however many trials ask for it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from posesweep.platform.errors import StorageError, UsageError
from posesweep.platform.plan import digest
from posesweep.platform.storage.folder import Stored


def scratch_folder() -> Path:
    if chosen := os.environ.get("POSESWEEP_SCRATCH"):
        Path(chosen).mkdir(parents=True, exist_ok=True)
        return Path(chosen)
    folder = Path(tempfile.gettempdir(), f"posesweep-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():  # Code is imported from here.
        raise UsageError(f"{folder} belongs to another user. Set POSESWEEP_SCRATCH to a folder of your own.")
    return folder


@contextmanager
def trial_scratch() -> Iterator[Path]:
    """A folder for one trial. Those of killed trials, whose locks nobody holds, are removed first."""
    try:
        parent = scratch_folder() / "trials"
        with FileLock(parent / "cleaning.lock"):
            for old in parent.glob("trial-*"):
                with suppress(Timeout, FileNotFoundError), FileLock(old / "lock", timeout=0):
                    shutil.rmtree(old, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix="trial-", dir=parent))
            lock = FileLock(folder / "lock")
            lock.acquire()
    except OSError as error:
        raise StorageError(f"This node's scratch folder cannot be used: {error}") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def fetch(location: str, copy_paths: bool = False) -> Path:
    """A local path for a file or folder. URLs are copied to this node; with `copy_paths`, so are shared paths."""
    source = Stored(location if "://" in location else str(Path(location).absolute()))
    if "://" in location and not source.remote:
        raise UsageError(f"{location}: give a path or an s3:// URL.")
    if not (source.remote or (copy_paths and source.exists())):
        return Path(source.location)
    try:
        info = source.info()
        files = {"": info} if info.is_file else source.files()
        if not files:
            raise UsageError(f"{location} does not exist, or is empty.")
        version = digest({name: [file.size, file.mtime_ns] for name, file in files.items()})
        cache = scratch_folder() / "copies" / digest(source.location)
        with FileLock(cache / "lock"):
            if not (cache / version).exists():
                draft = cache / "draft"
                shutil.rmtree(draft, ignore_errors=True)
                for name in files:
                    (source / name).download(draft / info.base_name / name)
                draft.rename(cache / version)
    except OSError as error:
        raise StorageError(f"{location} could not be copied to this node: {error}") from error
    return cache / version / str(info.base_name)
