"""The benchmark's work, as three lists of tasks. Leaks and missing images are found here, before any training."""

import csv
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from posesweep.experiments.built_in import LOCATION_KEYS
from posesweep.experiments.generator_specs import generator_config
from posesweep.experiments.grids import Locate, Planner, Work, checkpoint_of, content_hash
from posesweep.experiments.reid import inputs
from posesweep.experiments.reid.reports import write_reports
from posesweep.experiments.reid.spec import Arm, ReidSpec
from posesweep.experiments.spec import BUILT_IN_TASKS, POSE_TRANSFER
from posesweep.model.context import Fetch
from posesweep.model.data.prepared import PreparedData
from posesweep.model.generation.trained import generator_settings
from posesweep.model.metrics.validation import validation_triples
from posesweep.model.training.pose_transfer import training_pairs
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import Stage
from posesweep.reid.filling import Filling, Orders
from posesweep.reid.images import ordered_files, refuse_leaks
from posesweep.reid.task import query_and_gallery

_TASKS = {
    "generators": BUILT_IN_TASKS[POSE_TRANSFER].function,
    "images": "posesweep.reid.images:run",
    "cells": "posesweep.reid.task:run",
}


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
    work = Work(stages, {"cells": [], "fillings": []}, {**data.tags, "protocol": spec.protocol})
    cells = {label: inputs.cell_config(spec, label) for label in spec.backbones}
    files = {label: content_hash([fetch(cell.backbone.file)]) for label, cell in cells.items() if cell.backbone.file}
    for filling in _fillings(spec):
        orders, place = filling.orders(data), f"{filling.share:g}-seed{filling.seed}"
        counts = {"kept": len(filling.kept(data)), "generated": len(orders.pairs)}
        work.notes["fillings"].append(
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
                values["generated"] = images and checkpoint_of(locate("images", images), 1)
                identity = {"generated": images, "backbone": values["backbone"] | {"file": files.get(backbone)}}
                key = work.add("cells", f"{backbone}-{label}-{place}", values, identity)
                work.notes["cells"].append(
                    {"backbone": backbone, "share": filling.share, "arm": name, "seed": filling.seed, "key": key}
                )
    return work


def _needs_filling(filling: Filling, orders: Orders, data: PreparedData) -> bool:
    if not len(orders.pairs) and filling.shortfall(data) > 0:
        raise UsageError(
            f"The images kept at {_subfolder(filling)} have no joints to pose from. Prepare the data with joints."
        )
    return bool(len(orders.pairs))


def _image_source(
    work: Work, name: str, arm: Arm, filling: Filling, data: PreparedData, fetch: Fetch, locate: Locate
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The images task's source, and what identifies it."""
    if arm.folder:
        folder = f"{arm.folder}/{_subfolder(filling)}"
        return {"folder": folder}, {"folder": content_hash(ordered_files(fetch(folder), filling.orders(data)))}

    def checked(checkpoint: str) -> str:
        refuse_leaks(fetch(checkpoint), data, filling)
        return content_hash([fetch(checkpoint) / "generator.safetensors"])

    if arm.checkpoint:
        generator_settings(fetch(arm.checkpoint), arm.trust_code)
        return {"checkpoint": arm.checkpoint, "trust_code": bool(arm.trust_code)}, {
            "checkpoint": checked(arm.checkpoint)
        }
    config, subset = generator_config(arm.generator), filling.subset if filling.protocol == "strict" else None
    training_pairs(data, subset)
    validation_triples(data, 2)
    assert isinstance(arm.generator, dict)
    values = {**arm.generator, "seed": filling.seed, "subset": subset and subset.model_dump()}
    label = f"generator-{name}-{subset.share if subset else 100:g}-seed{filling.seed}"
    key = work.add("generators", label, values, {"init_from": config.init_from and checked(config.init_from)})
    return {"checkpoint": checkpoint_of(locate("generators", key), config.steps), "trust_code": True}, {
        "checkpoint": key
    }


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


PLANNER = Planner(inputs.parse, inputs.networks, inputs.locate, plan_work, write_reports)
