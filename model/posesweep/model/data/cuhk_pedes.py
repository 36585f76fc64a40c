"""CUHK-PEDES, with its captions, into the prepared format."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError

from posesweep.model.data import market
from posesweep.model.data.annotations import NO_JOINTS
from posesweep.model.data.archives import unpacked
from posesweep.model.data.collection import Collection, Entry, Options, files_beside_maps
from posesweep.model.data.files import picture_size
from posesweep.model.data.finding import (
    IMAGE_SUFFIXES,
    bare_name,
    find_files,
    index_by_name,
    read_text,
    without_repeats,
)
from posesweep.model.data.framing import whole
from posesweep.model.data.photo_joints import matched_to_photos, photo_key, photo_poses
from posesweep.model.data.prepared import Record
from posesweep.model.data.skeleton import rescale
from posesweep.model.errors import InputError

DATASET, SIZE = "cuhk-pedes", (128, 64)
MAX_CAPTION_BYTES = 200 * 2**20
_SPLITS = {"train": "train", "val": "validation", "test": "gallery"}


class Described(BaseModel):
    id: int
    file_path: str
    split: Annotated[Literal["train", "val", "test"], BeforeValidator(lambda split: str(split).strip().lower())]
    captions: Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


def read_captions(files: list[Path]) -> dict[str, Described]:
    """By `folder/image`. An image that is listed twice for one person gets both entries' captions."""
    found: dict[str, Described] = {}
    for file in files:
        text = read_text(file, MAX_CAPTION_BYTES)
        try:
            entries = TypeAdapter(list[Described]).validate_python(json.loads(text, object_pairs_hook=without_repeats))
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(
                f", entry {part + 1}" if isinstance(part, int) else f", {part}" for part in fault["loc"][:2]
            )
            raise InputError(
                f"{file}{place}: {fault['msg']}. It should list id, file_path, split and captions."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file} is not valid JSON: {error}") from None
        for number, entry in enumerate(entries, 1):
            first = found.setdefault(photo_key(entry.file_path), entry)
            if (first.id, first.split) != (entry.id, entry.split):
                raise InputError(
                    f"{file}, entry {number}: {entry.file_path} is listed before, with another id or split."
                )
            lines = (" ".join(caption.split()) for caption in (*first.captions, *entry.captions))
            first.captions = list(dict.fromkeys(filter(None, lines)))
    if not found:
        raise InputError(f"{files[0]} lists no images.")
    return found


def _caption_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    files = [
        path
        for path in find_files(place, (".json",))
        if "reid" in path.name.lower().replace("_", " ").replace(".", " ").split()
    ]
    if not files:
        raise InputError(f"{place} has no reid_raw.json, nor files such as val_reid.json. Give --captions.")
    return [path for path in files if path.name.lower() == "reid_raw.json"] or files


def prepare_cuhk_pedes(
    images: Path, out: Path, captions: Path | None = None, annotations: Path | None = None, **options: Any
) -> dict[str, Any]:
    """`annotations` is a joint table or a folder of JSON files; without it, a keypoint model finds the joints."""
    collection = Collection(DATASET, out, SIZE, Options(**options), captions="written")
    if annotations and collection.options.keypoint_model:
        raise InputError("--annotations and --keypoint-model exclude each other.")
    with unpacked(images) as root:
        source = captions or (root.absolute().parent if root.absolute().name.lower() == "imgs" else root)
        described = read_captions(_caption_files(source))
        present = index_by_name(files_beside_maps(root, IMAGE_SUFFIXES, collection.options.parsing), photo_key)
        absent = [entry.file_path for key, entry in described.items() if key not in present]
        fault = f"The captions name {len(absent)} images that are not in {images}, such as {absent[:1] and absent[0]}."
        collection.tolerate("listed images that are missing", absent, fault)
        collection.leave_out(
            "images that have no caption",
            sorted(key for key in present if not (key in described and described[key].captions)),
        )
        if not (files := {key: present[key] for key in sorted(described) if key in present}):
            raise InputError(fault)
        sizes = {key: picture_size(path) for key, path in files.items()}
        poses = photo_poses(collection, annotations, files, sizes)
        lowest = min(entry.id for entry in described.values())
        for key, path in files.items():
            entry, joints = described[key], poses.get(key, NO_JOINTS)
            joints = joints if joints is NO_JOINTS else rescale(joints, sizes[key], SIZE)
            # Under Market-1501's own name, so that scoring there refuses a model that has seen its people here.
            origin = f"{market.DATASET}/{bare_name(key)}" if key.startswith("market/") else ""
            identity = entry.id + max(0, 1 - lowest)  # 0 means nobody.
            record = Record(key, identity, 1, _SPLITS[entry.split], joints, "\n".join(entry.captions), origin)
            collection.entries.append(Entry(str(path), record, whole))
        return collection.write(
            {}, photo_key, lambda maps: matched_to_photos(index_by_name(maps, photo_key), files, images)
        )
