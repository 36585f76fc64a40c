"""Matching joints and maps with photos that go by `folder/file`."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, read_joints
from posesweep.model.data.collection import Collection
from posesweep.model.data.finding import find_files, index_by_name
from posesweep.model.data.framing import Size
from posesweep.model.data.names import folder_key
from posesweep.model.data.pose_files import Pose, pose_in_picture, read_pose
from posesweep.model.data.skeleton import MIN_JOINTS, rescale
from posesweep.model.errors import InputError, NoPersonError


def photo_key(name: str | Path) -> str:
    return folder_key(re.sub(r"(_keypoints)?\.json$", "", str(name), flags=re.IGNORECASE))


def matched_to_photos[Value](given: Mapping[str, Value], files: Mapping[str, Path], origin: object) -> dict[str, Value]:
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
