"""DeepFashion's In-shop images, under any of their names and in any of their frames, into the prepared format."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, find_table, read_joints
from posesweep.model.data.archives import unpacked
from posesweep.model.data.collection import Collection, Entry, Options, files_beside_maps
from posesweep.model.data.files import has_one_channel, picture_size
from posesweep.model.data.finding import IMAGE_SUFFIXES
from posesweep.model.data.framing import Size, full_height, same_shape
from posesweep.model.data.names import fashion_name, file_key
from posesweep.model.data.prepared import Record
from posesweep.model.errors import InputError

DATASET = "deepfashion"
SIZE = (256, 176)
_SIDES = {"train": "train", "gallery": "test"}
_ROWS_FOR_A_MEDIAN = 20


def prepare_deepfashion(
    images: Path, annotations: Path | None, out: Path, frame: Size = SIZE, size: Size = SIZE, **options: Any
) -> dict[str, Any]:
    """`frame` is that of the joint files, and `size` the prepared images'. `options`: see `collection.Options`."""
    collection = Collection(DATASET, out, size, Options(**options))
    for option, shape in (("--frame", frame), ("--size", size)):
        if min(shape) < 1 or not (same_shape(shape, SIZE) or shape[0] == shape[1]):
            raise InputError(f"{option}: give HEIGHT WIDTH, square or shaped like 256 176 and 1101 750.")
    with unpacked(images) as root:
        files = _images(collection, root)
        listed = _listed(collection, annotations, root, files, frame)
        if collection.options.resplit:
            listed = dict.fromkeys(files, ("train", NO_JOINTS)) | listed
        else:
            collection.leave_out("images that no joint file lists", sorted(files.keys() - listed.keys()))
        names = sorted(listed)
        poses = [listed[name][1] for name in names]
        frames = [frame] * len(names)
        if collection.options.keypoint_model:
            poses = collection.estimated_joints([files[name] for name in names])
            frames = [picture_size(files[name]) for name in names]
        for name, pose, own in zip(names, poses, frames, strict=True):
            joints = pose if pose is NO_JOINTS else full_height(own, size).joints(pose, size)
            record = Record(name, int(name[2:12]), 1, listed[name][0], joints)  # An identity is item plus outfit.
            collection.entries.append(Entry(str(files[name]), record, partial(full_height, shape=size)))
        lists = {split: find_table(annotations, "pairs", side, "fas") for split, side in _SIDES.items()}
        return collection.write(lists, file_key, _by_name)


def _images(collection: Collection, root: Path) -> dict[str, Path]:
    """Label maps often lie among the images, under the same names, and always as PNG."""
    paths = files_beside_maps(root, IMAGE_SUFFIXES, collection.options.parsing)
    strange = {path for path in paths if not fashion_name(path)}
    photos = {fashion_name(path) for path in paths if path.suffix.lower() != ".png"}
    pngs = [path for path in paths if path.suffix.lower() == ".png" and path not in strange]
    maps = {path for path in pngs if fashion_name(path) in photos or "_segm" in path.name or has_one_channel(path)}
    collection.leave_out("files not named like DeepFashion's images", sorted(map(str, strange)))
    collection.leave_out("PNG files that are taken for label maps", sorted(map(str, maps)))
    if not (files := _by_name(path for path in paths if path not in maps)):
        raise InputError(f"{root} has no image named like id_00007301/04_7_additional.jpg or id0000730104_7additional.")
    return files


def _by_name(paths: Iterable[Path]) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for path in paths:
        first = index.setdefault(name, path) if (name := fashion_name(path)) else path
        if first != path and first.read_bytes() != path.read_bytes():
            raise InputError(f"{first} and {path} are the same item, outfit and view. Remove one.")
    return index


def _listed(
    collection: Collection, annotations: Path | None, root: Path, files: dict[str, Path], frame: Size
) -> dict[str, tuple[str, np.ndarray]]:
    """The split and the joints of each image that a joint file lists."""
    options, listed = collection.options, dict[str, tuple[str, np.ndarray]]()
    tables = {split: find_table(annotations, "annotation", side, "fas") for split, side in _SIDES.items()}
    if not tables["train"] and not (options.resplit and (tables["gallery"] or options.keypoint_model)):
        raise InputError(
            f"{annotations or '--annotations'}: there is no fasion-annotation-train.csv for joints and split. "
            "--partial --resplit splits a partial copy afresh; --resplit --keypoint-model NAME needs no such file."
        )
    for split, table in tables.items():
        if table:
            poses = read_joints(table, file_key)
            _check_frame(table, poses, frame)
            collection.match_rows(table, poses, {name: files[name] for name in poses if name in files}, root)
            if twice := sorted(poses.keys() & listed.keys()):
                raise InputError(f"{twice[0]} is in both {tables['train']} and {table}.")
            listed |= {name: (split, pose) for name, pose in poses.items() if name in files}
    return listed


def _check_frame(table: Path, poses: dict[str, np.ndarray], frame: Size) -> None:
    """The narrow frame fits inside the square one, so only where the people stand tells the two apart."""
    advice = f" --frame says {frame[0]} {frame[1]}; the usual ones are 256 176, 256 256 and 1101 750."
    check_frame(table, poses, frame, advice)
    across = np.concatenate(list(poses.values()))[:, 0]
    if len(poses) >= _ROWS_FOR_A_MEDIAN and abs((middle := np.nanmedian(across)) / frame[1] - 0.5) > 0.08:
        raise InputError(f"{table}: its people stand around x={middle:g}, far from the middle.{advice}")
