"""Generating for many pairs, into PNG files named by pair."""

import re
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from posesweep.model.data.batches import to_pixels
from posesweep.model.data.finding import without_suffixes
from posesweep.model.data.prepared import People
from posesweep.model.errors import InputError
from posesweep.model.formats import replacing
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.precision import exact_convolutions
from posesweep.model.progress import Progress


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
    with replacing(path) as draft:
        picture.save(draft, "PNG", compress_level=1, compress_type=zlib.Z_RLE)  # For photos, as small as the default.


def generate_all(
    trained: TrainedGenerator, people: People, pairs: np.ndarray, receive: Callable[[int, np.ndarray], None]
) -> None:
    """`receive` gets each pair's number and pixels, from several threads and in no order."""
    loader, cores, on_cpu = trained.loader(people), torch.get_num_threads(), trained.device.type == "cpu"
    # On a CPU, few enough pixels that the maps stay in its cache.
    size = max(1, (2**17 if on_cpu else 2**19) // (loader.size[0] * loader.size[1]))

    def batch(start: int) -> int:
        for number, pixels in enumerate(to_pixels(trained(loader.batch(pairs[start : start + size]))), start):
            receive(number, pixels)
        return min(start + size, len(pairs))

    starts, progress = range(0, len(pairs), size), Progress("Generated %d of %d images.")
    # Small layers share cores badly, so each core takes batches of its own.
    workers = max(1, min(cores, len(starts), 8))
    share = cores // workers if trained.concurrent else cores
    threads = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(share,))
    try:
        with exact_convolutions():  # The flags are global, and threads would restore them in any order.
            for done in threads.map(batch, starts):
                progress(done, len(pairs))
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def write_generated(trained: TrainedGenerator, people: People, pairs: np.ndarray, paths: Sequence[Path]) -> None:
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    generate_all(trained, people, pairs, lambda number, pixels: save_png(Image.fromarray(pixels), paths[number]))
