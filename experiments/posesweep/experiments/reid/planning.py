"""The benchmark's work, as three lists of tasks. Leaks and missing images are found here, before any training."""

import csv
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from posesweep.experiments.pose_transfer import LOCATION_KEYS, Fetch
from posesweep.experiments.reid.inputs import cell_config, generator_config
from posesweep.experiments.reid.spec import Arm, ReidSpec
from posesweep.experiments.spec import BUILT_IN_TASKS, POSE_TRANSFER
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.validation import validation_triples
from posesweep.model.training.pose_transfer import generator_settings, training_pairs
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import Item, Stage
from posesweep.reid.filling import Filling, Orders
from posesweep.reid.images import ordered_files, refuse_leaks
from posesweep.reid.task import query_and_gallery

_TASKS = {
    "generators": BUILT_IN_TASKS[POSE_TRANSFER],
    "images": "posesweep.reid.images:run",
    "cells": "posesweep.reid.task:run",
}

_BOOKKEEPING = ("log_every", "checkpoint_every")

Locate = Callable[[str, str], str]
"""From a stage's name and an item's key to the item's folder."""


@dataclass
class Work:
    stages: dict[str, Stage]
    cells: list[dict[str, Any]] = field(default_factory=list)
    """Each place in the grid, with the key of the item that fills it. Places with equal work share an item."""
    fillings: list[dict[str, Any]] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)

    def add(self, stage_name: str, label: str, values: dict[str, Any], identity: dict[str, Any]) -> str:
        """`identity` stands in for those `values` that are paths. Returns the item's key."""
        decisive = {key: value for key, value in (values | identity).items() if key not in _BOOKKEEPING}
        stage, item = self.stages[stage_name], Item(values=values, label=label, identity=decisive)
        if all(other.identity != decisive for other in stage.items):
            stage.items.append(item)
        return stage.key_of(item)

    def items(self) -> Iterable[tuple[Stage, Item]]:
        """In the order of running."""
        return ((stage, item) for stage in self.stages.values() for item in stage.items)

    @property
    def notes(self) -> dict[str, Any]:
        return {"cells": self.cells, "fillings": self.fillings}


def _fillings(spec: ReidSpec) -> Iterable[Filling]:
    for share, seed in product(spec.shares, spec.all_seeds):
        yield Filling(share=share, seed=seed, protocol=spec.protocol, fill=spec.fill)


def _subfolder(filling: Filling) -> str:
    return f"share-{filling.share:g}/seed-{filling.seed}"


def plan_work(spec: ReidSpec, fetch: Fetch, locate: Locate) -> Work:
    data = PreparedData(fetch(spec.data))
    query_and_gallery(data, spec.evaluate_on)
    locations = {key: getattr(spec, key) for key in LOCATION_KEYS}
    stages = {
        name: Stage(
            name=name,
            task=task,
            config={},
            resources=spec.resources,
            data_fingerprint=data.fingerprint,
            locations={"data": spec.data} if name == "images" else locations,
        )
        for name, task in _TASKS.items()
    }
    work = Work(stages, tags={**data.tags, "protocol": spec.protocol})
    cells = {label: cell_config(spec, label) for label in spec.backbones}
    files = {label: _hash([fetch(cell.backbone.file)]) for label, cell in cells.items() if cell.backbone.file}
    for filling in _fillings(spec):
        orders, place = filling.orders(data), f"{filling.share:g}-seed{filling.seed}"
        counts = {"kept": len(filling.kept(data)), "generated": len(orders.pairs)}
        work.fillings.append(
            {"share": filling.share, "seed": filling.seed, **counts, "no_source": orders.identities_without_source}
        )
        for name, arm in spec.arms.items():
            images, label = None, "ordinary" if arm.augment else "none"
            if arm.adds_images and _needs_filling(filling, orders, data):
                source, identity = _image_source(work, name, arm, filling, data, fetch, locate)
                images = work.add(
                    "images", f"images-{name}-{place}", {"filling": filling.model_dump(), **source}, identity
                )
                label = name
            for backbone in (backbone for backbone in cells if filling.seed in spec.seeds_of(backbone)):
                values = cells[backbone].model_dump(mode="json", exclude=set(LOCATION_KEYS))
                values |= {"seed": filling.seed, "subset": filling.subset.model_dump(), "augment": arm.augment}
                values["generated"] = images and _last_checkpoint(locate("images", images), 1)
                identity = {"generated": images, "backbone": values["backbone"] | {"file": files.get(backbone)}}
                key = work.add("cells", f"{backbone}-{label}-{place}", values, identity)
                work.cells.append(
                    {"backbone": backbone, "share": filling.share, "arm": name, "seed": filling.seed, "key": key}
                )
    return work


def _needs_filling(filling: Filling, orders: Orders, data: PreparedData) -> bool:
    if not len(orders.pairs) and filling.shortfall(data) > 0:
        raise UsageError(
            f"The images kept at {_subfolder(filling)} have no joints to pose from. Prepare the data with joints."
        )
    return bool(len(orders.pairs))


def _last_checkpoint(folder: str, step: int) -> str:
    return f"{folder}/checkpoints/{step:09d}"


def _image_source(
    work: Work, name: str, arm: Arm, filling: Filling, data: PreparedData, fetch: Fetch, locate: Locate
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The images task's source, and what identifies it."""
    if arm.folder:
        folder = f"{arm.folder}/{_subfolder(filling)}"
        return {"folder": folder}, {"folder": _hash(ordered_files(fetch(folder), filling.orders(data)))}

    def checked(checkpoint: str) -> str:
        refuse_leaks(fetch(checkpoint), data, filling)
        return _hash([fetch(checkpoint) / "generator.safetensors"])

    if arm.checkpoint:
        generator_settings(fetch(arm.checkpoint), may_import=False)
        return {"checkpoint": arm.checkpoint}, {"checkpoint": checked(arm.checkpoint)}
    config, subset = generator_config(arm), filling.subset if filling.protocol == "strict" else None
    training_pairs(data, subset)
    validation_triples(data, 2)
    assert isinstance(arm.generator, dict)
    values = {**arm.generator, "seed": filling.seed, "subset": subset and subset.model_dump()}
    label = f"generator-{name}-{subset.share if subset else 100:g}-seed{filling.seed}"
    key = work.add("generators", label, values, {"init_from": config.init_from and checked(config.init_from)})
    return {"checkpoint": _last_checkpoint(locate("generators", key), config.steps), "may_import": True}, {
        "checkpoint": key
    }


def _hash(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def export_pairs(spec: ReidSpec, fetch: Fetch, out: Path) -> list[str]:
    """For each share and seed, the images that an outside generator may train on and those that it is to make."""
    data = PreparedData(fetch(spec.data))
    tables: dict[Path, list[tuple[str, ...]]] = {}
    names = [record["name"] if "." in record["name"] else f"{record['name']}.jpg" for record in data.records]
    for filling in _fillings(spec):
        if _needs_filling(filling, orders := filling.orders(data), data):
            folder, outputs = out / _subfolder(filling), orders.output_names()
            rows = [
                (names[s], names[pose], f"{output}.png")
                for (s, pose), output in zip(orders.pairs, outputs, strict=True)
            ]
            tables[folder / "pairs.csv"] = [("from", "to", "output"), *rows]
            tables[folder / "train.csv"] = [("name",), *((names[i],) for i in filling.allowed_for_generator(data))]
    if existing := [path for path in tables if path.exists()]:
        raise UsageError(f"{existing[0]} exists already, and images may have been made for it. Choose another folder.")
    for path, table in tables.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            # A leading ./ keeps a file's name from being taken for a formula.
            csv.writer(file).writerows([f"./{cell}" if cell[0] in "=+-@" else cell for cell in row] for row in table)
    return list(map(str, tables))
