"""Generating for many pairs, into PNG files named by pair."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from posesweep.model.data.batches import Batch, to_pixels
from posesweep.model.data.files import without_suffixes
from posesweep.model.errors import InputError
from posesweep.model.generation.trained import TrainedGenerator

logger = logging.getLogger(__name__)

BATCH = 32


def pair_name(source: str, target: str) -> str:
    """Many pairs share a target, so a file is named after both. No name can leave its folder."""
    source, target = (re.sub(r"[^\w.+-]", "-", without_suffixes(name)).lstrip(".") for name in (source, target))
    return f"{source}___{target}"


def output_paths(out: Path, names: Sequence[str], overwrite: bool) -> list[Path]:
    paths, seen = [out / f"{name}.png" for name in names], set()
    for path in paths:
        if path.name.lower() in seen:
            raise InputError(f"Two outputs would both be called {path.name}. Give the inputs different names.")
        if len(path.name.encode()) > 240:
            raise InputError(f"{path.name} is too long for a file's name. Give the inputs shorter ones.")
        if not overwrite and path.exists():
            raise InputError(f"{path} exists already. Choose another --out, or give --overwrite.")
        seen.add(path.name.lower())
    return paths


def save_png(picture: Image.Image, path: Path) -> None:
    """Whole or not at all."""
    draft = path.with_name(f".{path.name}")
    picture.save(draft, "PNG", compress_level=1)
    draft.replace(path)


def write_generated(trained: TrainedGenerator, batches: Iterator[Batch], paths: Sequence[Path]) -> None:
    """A batch's files are compressed while the next batch is generated."""
    done, last_report = 0, time.monotonic()
    pending: Iterable[None] = ()
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        for batch in batches:
            pixels = to_pixels(trained(batch))
            paths[done].parent.mkdir(parents=True, exist_ok=True)
            list(pending)
            pending = threads.map(save_png, map(Image.fromarray, pixels), paths[done : done + len(pixels)])
            done += len(pixels)
            if time.monotonic() - last_report > 10:
                last_report = time.monotonic()
                logger.info("Generated %d of %d images.", done, len(paths))
        list(pending)


def batches_of(pairs: np.ndarray, load: Callable[[np.ndarray], Batch]) -> Iterator[Batch]:
    return map(load, np.split(pairs, range(BATCH, len(pairs), BATCH)))
