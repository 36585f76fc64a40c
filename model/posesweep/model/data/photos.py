"""A user's own photos, one folder per person, into the prepared format."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from posesweep.model.data.annotations import NO_JOINTS
from posesweep.model.data.archives import unpacked
from posesweep.model.data.collection import Collection, Entry, Options, files_beside_maps
from posesweep.model.data.files import picture_size
from posesweep.model.data.finding import IMAGE_SUFFIXES, index_by_name
from posesweep.model.data.framing import Box, Size, around_person, full_height, same_shape
from posesweep.model.data.photo_joints import matched_to_photos, photo_key, photo_poses
from posesweep.model.data.prepared import Record
from posesweep.model.errors import InputError
from posesweep.model.formats import file_digest

DATASET = "folder"
_READ = (*IMAGE_SUFFIXES, ".csv", ".tsv", ".json")
_SPLITS = {"train": "train", "test": "gallery"}


def prepare_folder(
    images: Path, annotations: Path | None, out: Path, size: Size = (256, 176), **options: Any
) -> dict[str, Any]:
    """`annotations` is a joint table or a folder of JSON files; without it, a keypoint model finds the joints."""
    with unpacked(images) as root:
        root, files, given = _photos(root, options.get("parsing"))
        options["resplit"] = options.get("resplit") or not given
        collection = Collection(DATASET, out, size, Options(**options))
        collection.leave_out_unread(files_beside_maps(root, None, options.get("parsing")), _READ)
        if annotations and collection.options.keypoint_model:
            raise InputError("--annotations and --keypoint-model exclude each other.")
        sizes = {name: picture_size(path) for name, path in files.items()}
        poses = photo_poses(collection, annotations, files, sizes)
        for name, path in files.items():
            own, joints = sizes[name], poses.get(name, NO_JOINTS)
            box = full_height(own, size) if joints is NO_JOINTS else around_person(joints, own, size)
            joints = joints if joints is NO_JOINTS else box.joints(joints, size)
            identity = int(hashlib.sha256(name.partition("/")[0].encode()).hexdigest()[:12], 16) + 1
            digest = file_digest(path)[:16]
            record = Record(name, identity, 1, given.get(name, "train"), joints, digest=digest)
            collection.entries.append(Entry(str(path), record, partial(_box_in_copy, path, box, own)))
        return collection.write(
            {},
            photo_key,
            lambda maps: matched_to_photos(index_by_name(maps, photo_key), files, collection.options.parsing),
        )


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
    spellings: dict[str, str] = {}
    for name, parts in folders.items():
        if (first := spellings.setdefault(name.partition("/")[0], parts[-1])) != parts[-1]:
            raise InputError(f"Are the folders {first} and {parts[-1]} one person? Join them, or rename one.")
    return root, files, given


def _box_in_copy(path: Path, box: Box, own: Size, size: Size) -> Box:
    if not same_shape(own, size):
        raise InputError(f"The label map of {path} is {size[1]} by {size[0]}, but the photo {own[1]} by {own[0]}.")
    return box.scaled(own, size)
