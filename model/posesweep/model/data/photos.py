"""A user's own photos, one folder per person, into the prepared format."""

import hashlib
import logging
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, read_joints
from posesweep.model.data.collection import Collection, Entry, Options, files_beside_maps
from posesweep.model.data.files import IMAGE_SUFFIXES, find_files, index_by_name, picture_size, unpacked
from posesweep.model.data.framing import Box, Size, around_person, full_height, same_shape
from posesweep.model.data.names import folder_key
from posesweep.model.data.pose_files import Pose, pose_in_picture, read_pose
from posesweep.model.data.prepared import Record
from posesweep.model.data.skeleton import MIN_JOINTS, rescale
from posesweep.model.errors import InputError, NoPersonError

logger = logging.getLogger(__name__)

DATASET = "folder"
_READ = (*IMAGE_SUFFIXES, ".csv", ".tsv", ".json")
Value = TypeVar("Value")
_SPLITS = {"train": "train", "test": "gallery"}


def prepare_folder(
    images: Path, annotations: Path | None, out: Path, size: Size = (256, 176), **options: Any
) -> dict[str, Any]:
    """`annotations` is a joint table or a folder of JSON files; without it, a keypoint model finds the joints."""
    with unpacked(images) as root:
        root, files, given = _photos(root, options.get("parsing"))
        options["resplit"] = options.get("resplit") or not given
        collection = Collection(DATASET, out, size, Options(**options))
        unread = [
            path for path in files_beside_maps(root, None, options.get("parsing")) if path.suffix.lower() not in _READ
        ]
        collection.leave_out("files of a kind that is not read", list(map(str, unread)))
        if unread:
            logger.warning("%d files are of a kind that is not read, such as %s.", len(unread), unread[0])
        if annotations and collection.options.keypoint_model:
            raise InputError("--annotations and --keypoint-model exclude each other.")
        sizes = {name: picture_size(path) for name, path in files.items()}
        poses = photo_poses(collection, annotations, files, sizes)
        for name, path in files.items():
            own, joints = sizes[name], poses.get(name, NO_JOINTS)
            box = full_height(own, size) if joints is NO_JOINTS else around_person(joints, own, size)
            joints = joints if joints is NO_JOINTS else box.joints(joints, size)
            identity = int(hashlib.sha256(name.partition("/")[0].encode()).hexdigest()[:12], 16) + 1
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            record = Record(name, identity, 1, given.get(name, "train"), joints, digest=digest)
            collection.entries.append(Entry(path, record, partial(_box_in_copy, path, box, own)))
        return collection.write(
            {},
            photo_key,
            lambda maps: matched_to_photos(index_by_name(maps, photo_key), files, collection.options.parsing),
        )


def photo_key(name: str | Path) -> str:
    return folder_key(re.sub(r"(_keypoints)?\.json$", "", str(name), flags=re.IGNORECASE))


def _photos(root: Path, maps: Path | None) -> tuple[Path, dict[str, Path], dict[str, str]]:
    """The folder that holds the people; the photos by name; and their splits, if they lie in `train` and `test`."""
    root = root.resolve()
    paths = files_beside_maps(root, IMAGE_SUFFIXES, maps)
    if not paths:
        raise InputError(f"{root} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    while len(tops := {path.relative_to(root).parts[0] for path in paths}) == 1 and (root / min(tops)).is_dir():
        root /= min(tops)
    files = dict(sorted(index_by_name(paths, photo_key).items()))
    folders = {name: path.relative_to(root).parts[:-1] for name, path in files.items()}
    given = {
        n: _SPLITS[parts[0].lower()] for n, parts in folders.items() if len(parts) == 2 and parts[0].lower() in _SPLITS
    }
    for name, parts in folders.items():
        if name not in given and (given or len(parts) != 1):
            place = "a person's folder in train/ or test/" if given else "a person's own folder, one of several"
            raise InputError(f"{files[name]} is not in {place}. Move or remove it.")
    return root, files, given


def matched_to_photos(given: Mapping[str, Value], files: Mapping[str, Path], origin: object) -> dict[str, Value]:
    """By photo's name. Where no person is named, a file's name will do. What matches nothing keeps its key."""
    owners: dict[str, list[str]] = {}
    for name in files:
        owners.setdefault(name.partition("/")[2], []).append(name)
    people, matched = {name.partition("/")[0] for name in files}, {}
    by_person = any(key.rpartition("/")[0] in people for key in given)
    for key, value in given.items():
        folder, _, file = key.rpartition("/")
        names = [key] if folder and by_person else owners.get(file, [key])
        if len(names) > 1:
            raise InputError(f"{origin}: {file} could be {names[0]} or {names[1]}. Put the person's folder before it.")
        if names[0] in matched:
            raise InputError(f"{origin} has {names[0]} twice.")
        matched[names[0]] = value
    return matched


def photo_poses(
    collection: Collection, annotations: Path | None, files: dict[str, Path], sizes: dict[str, Size]
) -> dict[str, np.ndarray]:
    """In each photo's own pixels."""
    if annotations is None:
        return dict(zip(files, collection.estimated_joints(list(files.values())), strict=True))
    tables = [annotations] if annotations.is_file() else find_files(annotations, (".csv", ".tsv", ".json"))
    documents = index_by_name((path for path in tables if path.suffix.lower() == ".json"), photo_key)
    if not documents and len(tables) != 1:
        raise InputError(f"{annotations} must be one joint table, or a folder with a JSON file for each photo.")
    given: Mapping[str, Path | np.ndarray] = documents or read_joints(tables[0], photo_key)
    rows, poses, empty = matched_to_photos(given, files, annotations), {}, []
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
