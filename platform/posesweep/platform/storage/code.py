"""Finding the code that a study runs, to name its version, keep a copy and ship it."""

import hashlib
import importlib.util
import os
import site
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import posesweep
from posesweep.platform.errors import UsageError

MAX_CODE_BYTES = 50 * 2**20
_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".txt", ".html")


def product_code() -> dict[str, Path]:
    """posesweep's own files by import path. In a checkout, the namespace is spread over four folders."""
    files: dict[str, Path] = {}
    for folder in map(Path, posesweep.__path__):
        for path in _source_files(folder):
            files.setdefault(path.relative_to(folder.parent).as_posix(), path)
    return files


def user_code(modules: Iterable[str]) -> dict[str, Path]:
    """The files of those `modules` that are not installed, with the modules and packages that lie beside them."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    files: dict[str, Path] = {}
    for name in {module.partition(".")[0] for module in modules} - {"posesweep"}:
        found = importlib.util.find_spec(name)
        if found is None:
            continue
        top = Path(next(iter(found.submodule_search_locations or [found.origin or "."]))).absolute()
        if any(top.is_relative_to(folder) for folder in installed):
            continue
        packages = {path.parent for path in top.parent.glob("*/__init__.py")} | ({top} if top.is_dir() else set())
        for path in [*top.parent.glob("*.py"), *(file for package in packages for file in _source_files(package))]:
            files[path.relative_to(top.parent).as_posix()] = path
    if sum(path.stat().st_size for path in files.values()) > MAX_CODE_BYTES:
        largest = max(files.values(), key=lambda path: path.stat().st_size)
        raise UsageError(f"The task's code is over {MAX_CODE_BYTES >> 20} MB. Move data such as {largest} out of it.")
    return files


def code_hash(files: Mapping[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:12]


def _source_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__", "posesweep-workspace"))]
        yield from (Path(parent, name) for name in names if name.endswith(_SUFFIXES) and not name.startswith("."))
