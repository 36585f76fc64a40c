"""The task that makes a filling's images: with one of our generators, or by collecting anyone's from a folder."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from posesweep.model.config import Config, Location
from posesweep.model.context import RunContext
from posesweep.model.data.files import read_rgb
from posesweep.model.data.finding import IMAGE_SUFFIXES, find_files, index_by_name
from posesweep.model.data.prepared import PreparedData, person_or_image
from posesweep.model.errors import InputError
from posesweep.model.formats import write_document
from posesweep.model.generation.outputs import generate_all
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.training.checkpoint import read_checkpoint
from posesweep.model.training.sheets import sample_sheet
from posesweep.reid.filling import Filling, Orders


class ImagesConfig(Config):
    data: Location
    filling: Filling
    checkpoint: Location | None = None
    folder: Location | None = None
    trust_code: bool = False
    """Whether the checkpoint may name a generator from outside posesweep: true for those that the study trains."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.checkpoint is None) == (self.folder is None):
            raise ValueError("give either checkpoint or folder")
        return self


def refuse_leaks(checkpoint: Path, data: PreparedData, filling: Filling) -> None:
    seen = read_checkpoint(checkpoint).get("training_images")
    if seen is None:
        raise InputError(f"{checkpoint} does not record what it was trained on, so a leak cannot be ruled out.")
    forbidden = np.setdiff1d(np.arange(len(data.identities)), filling.allowed_for_generator(data))
    test_people = set(map(person_or_image, data.qualified_names(data.positions("gallery", "query"))))
    banned = set(data.qualified_names(forbidden))
    if leaked := sorted(name for name in seen if name in banned or person_or_image(name) in test_people):
        raise InputError(
            f"{checkpoint} was trained on {len(leaked)} images that are withheld, validation or test images at share "
            f"{filling.share:g}% and seed {filling.seed}, such as {leaked[0]}. Name its spec as `generator` instead, "
            "and the study trains it on the kept images."
        )


def ordered_files(folder: Path, orders: Orders) -> list[Path]:
    files, names = index_by_name(find_files(folder, IMAGE_SUFFIXES)), orders.output_names()
    if missing := [name for name in names if name not in files]:
        raise InputError(
            f"{folder} lacks {len(missing)} of the {len(names)} images in its pair list, such as {missing[0]}.png. "
            "A list holds for one data set, protocol and fill; --export-pairs writes it."
        )
    return [files[name] for name in names]


def run(config: ImagesConfig, context: RunContext) -> None:
    """Saves `images.npy` and `sources.npy` as step 1."""
    if context.restore():
        return
    data = PreparedData(context.fetch(config.data))
    orders = config.filling.orders(data)
    if config.checkpoint:
        images = _generate(context.fetch(config.checkpoint), data, config, orders.pairs, context)
    else:
        images = np.stack([read_rgb(f, data.size) for f in ordered_files(context.fetch(str(config.folder)), orders)])
    context.log(1, {"images": len(images), "identities_without_source": orders.identities_without_source})
    with context.save(1) as folder:
        np.save(folder / "images.npy", images)
        np.save(folder / "sources.npy", orders.pairs[:, 0])
        write_document(folder / "images.json", {"filling": config.filling.model_dump(), "data": data.fingerprint})


def _generate(
    checkpoint: Path, data: PreparedData, config: ImagesConfig, pairs: np.ndarray, context: RunContext
) -> np.ndarray:
    refuse_leaks(checkpoint, data, config.filling)
    generator = TrainedGenerator(checkpoint, context.device, config.trust_code)
    loader = generator.loader(data)
    shown = loader.batch(pairs[:12])
    context.log_image(1, "samples", sample_sheet(shown, generator(shown)))
    images = np.empty((len(pairs), *loader.size, 3), np.uint8)
    generate_all(generator, data, pairs, images.__setitem__)
    return images
