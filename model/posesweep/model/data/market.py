"""Market-1501 as users hold it, into the prepared format."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, find_table, read_joints
from posesweep.model.data.archives import unpacked
from posesweep.model.data.collection import Collection, Entry, Options
from posesweep.model.data.files import picture_size
from posesweep.model.data.finding import IMAGE_SUFFIXES, bare_name, find_files, index_by_name
from posesweep.model.data.framing import whole
from posesweep.model.data.market_captions import compose, read_attributes
from posesweep.model.data.prepared import Record
from posesweep.model.data.skeleton import rescale
from posesweep.model.errors import InputError

logger = logging.getLogger(__name__)

DATASET = "market-1501"
JUNK = -1
SIZE = (128, 64)
_NAME = re.compile(r"(-1|\d{1,9})_c(\d+)s\d+_\d+_\d+")
_SPLIT_FOLDERS = {
    "train": ("bounding_box_train", "train_all", "train"),
    "gallery": ("bounding_box_test", "gallery", "test"),
    "query": ("query",),
}
_SIDES = {"train": "train", "gallery": "test"}


def prepare_market(
    images: Path, annotations: Path | None, out: Path, attributes: Path | None = None, **options: Any
) -> dict[str, Any]:
    """Prepare the folder or zip `images`, and return the manifest. `options` are those of `collection.Options`."""
    collection = Collection(DATASET, out, SIZE, Options(**options))
    if not (annotations or collection.options.keypoint_model):
        raise InputError("Give --annotations, the folder with market-annotation-*.csv, or --keypoint-model.")
    people = read_attributes(attributes) if attributes else {}
    collection.captions = "composed" if people else None
    with unpacked(images) as root:
        for split, folder in _split_folders(root, collection.options.partial).items():
            collection.leave_out_unread(find_files(folder, None), IMAGE_SUFFIXES)
            files = index_by_name(find_files(folder, IMAGE_SUFFIXES))
            poses = _poses(collection, annotations, split, folder, files) if split != "query" else {}
            for name, path in sorted(files.items()):
                identity, camera = parse_name(name, path)
                caption = compose(people[identity], name) if identity in people else ""
                collection.leave_out(
                    "images with no attributes, which get no caption",
                    [name] * bool(people and identity > 0 and not caption),
                )
                record = Record(name, identity, camera, split, poses.get(name, NO_JOINTS), caption)
                collection.entries.append(Entry(str(path), record, whole))
        lists = {split: find_table(annotations, "pairs", side, "market") for split, side in _SIDES.items()}
        return collection.write(lists, bare_name, index_by_name)


def parse_name(name: str, origin: object) -> tuple[int, int]:
    """Identity and camera, from a file's name and never from its folders."""
    match = _NAME.fullmatch(bare_name(name))
    if match is None:
        raise InputError(f"{origin} is not named like Market-1501's images (0002_c1s1_000451_03.jpg).")
    return int(match[1]), int(match[2])


def _poses(
    collection: Collection, annotations: Path | None, split: str, folder: Path, files: dict[str, Path]
) -> dict[str, np.ndarray]:
    if collection.options.keypoint_model:
        people = {name: path for name, path in files.items() if parse_name(name, path)[0] > 0}
        found = zip(people, collection.estimated_joints(list(people.values())), strict=True)
        return {name: rescale(pose, picture_size(files[name]), SIZE) for name, pose in found if pose is not NO_JOINTS}
    table = find_table(annotations, "annotation", _SIDES[split], "market")
    if table is None:
        raise InputError(f"{annotations} has no market-annotation-{_SIDES[split]}.csv for {folder.name}.")
    poses = read_joints(table)
    check_frame(table, poses, SIZE)
    collection.match_rows(table, poses, files, folder)
    return poses


def _split_folders(root: Path, partial: bool) -> dict[str, Path]:
    if not root.is_dir():
        raise InputError(f"{root} does not exist.")
    for level in (root, *sorted(path for path in root.iterdir() if path.is_dir() and path.name != "__MACOSX")):
        present = {path.name.lower(): path for path in level.iterdir() if path.is_dir()}
        found = {split: [present[n] for n in names if n in present] for split, names in _SPLIT_FOLDERS.items()}
        if found["train"] or (partial and found["gallery"]):
            for first, *others in filter(None, found.values()):
                for other in others:
                    logger.warning("%s is read, and %s is not.", first, other)
            return {split: folders[0] for split, folders in found.items() if folders}
    raise InputError(f"{root} has no bounding_box_train or train folder. Give the folder that holds it.")
