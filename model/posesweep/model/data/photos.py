"""A user's own photos, one folder per person, into the prepared format."""

import hashlib
import unicodedata
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, read_joints
from posesweep.model.data.collection import Collection, Entry, Options
from posesweep.model.data.files import IMAGE_SUFFIXES, bare_name, find_files, index_by_name, picture_size, unpacked
from posesweep.model.data.framing import Box, Size, around_person, full_height, same_shape
from posesweep.model.data.pose_files import Pose, pose_in_picture, read_pose
from posesweep.model.data.prepared import Record
from posesweep.model.data.skeleton import MIN_JOINTS, rescale
from posesweep.model.errors import InputError, NoPersonError

DATASET = "folder"
Value = TypeVar("Value")
_SPLITS = {"train": "train", "test": "gallery"}


def prepare_folder(
    images: Path, annotations: Path | None, out: Path, size: Size = (256, 176), **options: Any
) -> dict[str, Any]:
    """`annotations` is a joint table or a folder of JSON files; without it, a keypoint model finds the joints."""
    with unpacked(images) as root:
        root, files = _photos(root, options.get("parsing"))
        given = {name: _SPLITS.get(path.relative_to(root).parts[0].lower()) for name, path in files.items()}
        presplit = all(split and len(files[name].relative_to(root).parts) > 2 for name, split in given.items())
        options["resplit"] = options.get("resplit") or not presplit
        collection = Collection(DATASET, out, size, Options(**options))
        if annotations and collection.options.keypoint_model:
            raise InputError("--annotations and --keypoint-model exclude each other.")
        sizes = {name: picture_size(path) for name, path in files.items()}
        poses = _poses(collection, annotations, files, sizes)
        for name, path in files.items():
            own, joints = sizes[name], poses.get(name, NO_JOINTS)
            box = full_height(own, size) if joints is NO_JOINTS else around_person(joints, own, size)
            joints = joints if joints is NO_JOINTS else box.joints(joints, size)
            # By name and not by order, so that adding a person moves nobody else to another split.
            identity = int(hashlib.sha256(name.partition("/")[0].encode()).hexdigest()[:12], 16) + 1
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            record = Record(name, identity, 1, (presplit and given[name]) or "train", joints, digest=digest)
            collection.entries.append(Entry(path, record, partial(_box_in_copy, path, box, own)))
        return collection.write(
            {}, _key, lambda maps: _matched(index_by_name(maps, _key), files, collection.options.parsing)
        )


def _key(name: str | Path) -> str:
    """The person's folder and the file, without case or suffix."""
    *folders, file = unicodedata.normalize("NFC", str(name).strip()).replace("\\", "/").lower().split("/")
    return "/".join([*folders[-1:], bare_name(file.removesuffix(".json").removesuffix("_keypoints"))])


def _photos(root: Path, maps: Path | None) -> tuple[Path, dict[str, Path]]:
    """The folder that holds the people, or `train` and `test`, and the photos by name."""
    root = root.resolve()
    paths = [path for path in find_files(root, IMAGE_SUFFIXES) if not (maps and maps.resolve() in path.parents)]
    while len(tops := {path.relative_to(root).parts[0] for path in paths}) == 1 and (root / min(tops)).is_dir():
        root /= min(tops)
    for path in paths:
        *folders, _ = path.relative_to(root).parts
        if not (len(folders) == 1 or (len(folders) == 2 and folders[0].lower() in _SPLITS)):
            raise InputError(f"{path} is not in a person's own folder. Give one folder per person, of several people.")
    if not paths:
        raise InputError(f"{root} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    return root, dict(sorted(index_by_name(paths, _key).items()))


def _matched(given: Mapping[str, Value], files: Mapping[str, Path], origin: object) -> dict[str, Value]:
    """By photo's name. A file's name alone will do where one photo has it. What matches nothing keeps its key."""
    owners: dict[str, list[str]] = {}
    for name in files:
        owners.setdefault(name.partition("/")[2], []).append(name)
    people, matched = {name.partition("/")[0] for name in files}, {}
    for key, value in given.items():
        folder, _, file = key.rpartition("/")
        names = [key] if folder in people else owners.get(file, [key])
        if len(names) > 1:
            raise InputError(f"{origin}: {file} could be {names[0]} or {names[1]}. Put the person's folder before it.")
        if names[0] in matched:
            raise InputError(f"{origin} has {names[0]} twice.")
        matched[names[0]] = value
    return matched


def _poses(
    collection: Collection, annotations: Path | None, files: dict[str, Path], sizes: dict[str, Size]
) -> dict[str, np.ndarray]:
    """In each photo's own pixels."""
    if annotations is None:
        return dict(zip(files, collection.estimated_joints(list(files.values())), strict=True))
    tables = [annotations] if annotations.is_file() else find_files(annotations, (".csv", ".tsv", ".json"))
    documents = index_by_name((path for path in tables if path.suffix.lower() == ".json"), _key)
    if not documents and len(tables) != 1:
        raise InputError(f"{annotations} must be one joint table, or a folder with a JSON file for each photo.")
    given: Mapping[str, Path | np.ndarray] = documents or read_joints(tables[0], _key)
    rows, poses, empty = _matched(given, files, annotations), {}, []
    collection.match_rows(annotations, rows, files, "the photos")
    for name in sorted(rows.keys() & files.keys()):
        try:
            pose = read_pose(row) if isinstance(row := rows[name], Path) else Pose(row)
        except NoPersonError:
            pose = Pose(NO_JOINTS)
        if np.isfinite(pose.joints[:, 0]).sum() < MIN_JOINTS:
            empty.append(name)
        else:
            poses[name] = pose_in_picture(pose, sizes[name], files[name])
    collection.leave_out("images for which the annotations hold no person", empty)
    if poses:
        check_frame(annotations, {n: rescale(pose, sizes[n], (100, 100)) for n, pose in poses.items()}, (100, 100))
    return poses


def _box_in_copy(path: Path, box: Box, own: Size, size: Size) -> Box:
    if not same_shape(own, size):
        raise InputError(f"The label map of {path} is {size[1]} by {size[0]}, but the photo {own[1]} by {own[0]}.")
    return box.scaled(own, size)
