"""The prepared format: memory-mapped arrays and a manifest, written once and read by every trial."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from posesweep.model.data.preview import SHOWN, preview_sheet
from posesweep.model.data.skeleton import has_torso
from posesweep.model.errors import InputError
from posesweep.model.formats import new_folder, read_document, refuse_existing, write_document

MAX_PAIRS = 50_000_000


@dataclass(frozen=True, slots=True)
class Record:
    """What is known of one image. `split` is train, validation, gallery or query."""

    name: str
    identity: int
    camera: int
    split: str
    joints: np.ndarray
    caption: str = ""
    """Several, one to a line."""
    digest: str = ""
    """Of the file, where its name is only a path that another list may spell otherwise."""


class _Manifest(BaseModel):
    dataset: str
    synthetic: bool
    parsing: str
    fingerprint: str
    size: tuple[int, int]


class People:
    """images (N, H, W, 3) and parsing (N, H, W) in uint8, and joints (N, 18, 2)."""

    def __init__(self, images: np.ndarray, parsing: np.ndarray, joints: np.ndarray) -> None:
        self.images, self.parsing, self.joints = images, parsing, joints
        self.size = (images.shape[1], images.shape[2])


class PreparedData(People):
    """People on disk, with their identities, and pairs of positions among them."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "manifest.json").is_file():
            cause = "is not prepared data (it has no manifest.json)" if folder.exists() else "does not exist"
            raise InputError(f"data: {folder} {cause}. Make it with `posesweep prepare`.")
        self.folder = folder
        self.manifest = read_document(folder / "manifest.json", _Manifest)
        self.fingerprint: str = self.manifest["fingerprint"]
        super().__init__(*map(self._array, ("images", "parsing", "joints")))
        self.identities = self._array("identities")

    def read_images(self, positions: np.ndarray) -> np.ndarray:
        """`images[positions]` for a single pass: a map of its own, so that what was read does not stay resident."""
        return self._array("images")[positions]

    def pairs(self, split: str) -> np.ndarray:
        """(N, 2) source and target positions for train, validation or test."""
        return self._array(f"pairs_{split}")

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """Each image's name, camera, split and caption."""
        return list(json.loads((self.folder / "records.json").read_bytes()))

    @property
    def description(self) -> dict[str, Any]:
        """What checkpoints record of their data."""
        return {key: self.manifest[key] for key in ("dataset", "synthetic", "parsing", "fingerprint", "size")}

    @property
    def tags(self) -> dict[str, str]:
        """What runs record of their data."""
        described = {key: self.manifest[key] for key in ("dataset", "parsing", "captions") if key in self.manifest}
        return described | {"synthetic": str(self.manifest["synthetic"]).lower(), "data_fingerprint": self.fingerprint}

    @cached_property
    def cameras(self) -> np.ndarray:
        return np.array([record["camera"] for record in self.records])

    def positions(self, *splits: str) -> np.ndarray:
        return np.flatnonzero([record["split"] in splits for record in self.records])

    def qualified_names(self, positions: np.ndarray) -> list[str]:
        """Names that hold across prepared copies of one data set."""
        records = (self.records[position] for position in positions)
        return [record.get("digest") or f"{self.manifest['dataset']}/{record['name']}" for record in records]

    def _array(self, name: str) -> np.ndarray:
        path = self.folder / f"{name}.npy"
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path} is missing or cut short ({error}). Copy or prepare the data again.") from error


def person_or_image(qualified_name: str) -> str:
    """Market-1501's names hold the identity, and other data sets show its people in other crops."""
    return qualified_name.partition("_")[0] if qualified_name.startswith("market-1501/") else qualified_name


def fixed_sample(pairs: np.ndarray, count: int | None) -> np.ndarray:
    """NumPy freezes RandomState's stream, and a larger sample holds the smaller ones."""
    return pairs[np.sort(np.random.RandomState(0).permutation(len(pairs))[:count])]


def pairs_within_identities(records: Sequence[Record], positions: Iterable[int]) -> np.ndarray:
    """Every ordered pair of one person's images, among those at `positions` that show a torso."""
    groups: dict[int, list[int]] = {}
    for position in positions:
        if has_torso(records[position].joints[None])[0]:
            groups.setdefault(records[position].identity, []).append(position)
    if (count := sum(len(group) * (len(group) - 1) for group in groups.values())) > MAX_PAIRS:
        largest = max(groups.values(), key=len)
        raise InputError(
            f"These images make {count:,} pairs, and the limit is {MAX_PAIRS:,}. The person of "
            f"{records[largest[0]].name} alone has {len(largest):,} images: keep fewer frames of each."
        )
    blocks = [np.array(group, np.int32)[np.argwhere(~np.eye(len(group), dtype=bool))] for group in groups.values()]
    return np.concatenate([np.empty((0, 2), np.int32), *blocks])


def pairs_in_splits(records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """Every training pair, validation included, and every test pair."""
    train, test = (
        [n for n, r in enumerate(records) if r.split in splits] for splits in (("train", "validation"), ("gallery",))
    )
    return pairs_within_identities(records, train), pairs_within_identities(records, test)


def check_destination(out: Path, size: tuple[int, int]) -> None:
    refuse_existing(out)
    if not all(16 <= side <= 2048 for side in size):
        raise InputError("--size: give a height and a width between 16 and 2048.")


def write_prepared(
    out: Path,
    records: Sequence[Record],
    pixels: Iterable[tuple[np.ndarray, np.ndarray]],
    size: tuple[int, int],
    train_pairs: np.ndarray,
    test_pairs: np.ndarray,
    description: Mapping[str, Any],
    left_out: Mapping[str, list[str]] | None = None,
) -> dict[str, Any]:
    """Write a data set, whole or not at all, and return its manifest.

    `pixels` yields each image and its parsing. `left_out` holds names by reason.
    """
    splits = np.array([record.split for record in records])
    arrays = {
        "joints": np.array([record.joints for record in records], dtype=np.float32),
        "identities": np.array([record.identity for record in records], dtype=np.int64),
        "pairs_train": train_pairs[(splits == "train")[train_pairs].all(axis=1)],
        "pairs_validation": train_pairs[(splits == "validation")[train_pairs].all(axis=1)],
        "pairs_test": test_pairs,
    }
    with new_folder(out, "manifest.json") as draft:
        digest = hashlib.sha256(_write_pixels(draft, pixels, (len(records), *size)))
        with (draft / "records.json").open("wb") as file:
            for piece in map(str.encode, _listing(records)):
                file.write(piece)
                digest.update(piece)
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array)
            digest.update(name.encode())
            digest.update(array.ravel().data)
        paired = np.union1d(np.unique(train_pairs), test_pairs)
        left_out = {**(left_out or {}), **_unpaired(records, paired, left_out or {})}
        manifest = {
            **description,
            "fingerprint": digest.hexdigest()[:32],
            "size": list(size),
            "train_images": int(np.isin(splits, ("train", "validation")).sum()),
            "train_pairs": len(train_pairs),
            "validation_identities": len(np.unique(arrays["identities"][splits == "validation"])),
            "validation_pairs": len(arrays["pairs_validation"]),
            "gallery_images": int((splits == "gallery").sum()),
            "query_images": int((splits == "query").sum()),
            "test_pairs": len(test_pairs),
            "images_without_joints": int(np.isnan(arrays["joints"]).all(axis=(1, 2)).sum()),
            "left_out": {reason: len(names) for reason, names in left_out.items()},
        }
        write_document(draft / "manifest.json", manifest)
        (draft / "left-out.json").write_text(json.dumps(left_out, indent=1))
        _write_preview(PreparedData(draft), paired)
    return manifest | {"preview": str(out / "preview.png")}


def _listing(records: Sequence[Record]) -> Iterator[str]:
    """`records.json` in pieces: whole, it would set the peak memory of a large data set."""
    for number, record in enumerate(records):
        entry = {"name": record.name, "camera": record.camera, "split": record.split, "caption": record.caption}
        yield (", " if number else "[") + json.dumps(entry | ({"digest": record.digest} if record.digest else {}))
    yield "]"


def _unpaired(records: Sequence[Record], paired: np.ndarray, listed: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Images of a person that are stored, but that no generator will see."""
    known, reasons = {name for names in listed.values() for name in names}, defaultdict(list)
    for record in (records[position] for position in np.setdiff1d(np.arange(len(records)), paired)):
        if record.name not in known and record.split != "query" and record.identity > 0:
            cause = "no partner or not listed" if has_torso(record.joints[None])[0] else "a shoulder or hip is unknown"
            reasons[f"images in no pair: {cause}"].append(record.name)
    return reasons


def _write_preview(data: PreparedData, paired: np.ndarray) -> None:
    positions = paired if len(paired) else np.arange(len(data.identities))
    shown = positions[np.unique(np.linspace(0, len(positions) - 1, SHOWN).astype(int))]
    preview_sheet(data.images[shown], data.parsing[shown], data.joints[shown]).save(data.folder / "preview.png")


def _write_pixels(folder: Path, pixels: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...]) -> bytes:
    # Appending, not filling a memory map, keeps memory flat however large the set is.
    digest = hashlib.sha256()
    with (folder / "images.npy").open("wb") as images, (folder / "parsing.npy").open("wb") as parsing:
        for file, full_shape in ((images, (*shape, 3)), (parsing, shape)):
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": full_shape})
        for arrays in pixels:
            for file, array in zip((images, parsing), arrays, strict=True):
                content = array.tobytes()
                file.write(content)
                digest.update(content)
        for file in (images, parsing):
            file.flush()
            os.fsync(file.fileno())
    return digest.digest()
