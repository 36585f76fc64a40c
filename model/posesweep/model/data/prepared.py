"""The prepared format: memory-mapped arrays and a manifest, written once and read by every trial."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.skeleton import has_torso
from posesweep.model.errors import InputError
from posesweep.model.formats import read_document, write_document


@dataclass(frozen=True)
class Record:
    """What is known of one image. `split` is train, validation, gallery or query."""

    name: str
    identity: int
    camera: int
    split: str
    joints: np.ndarray
    caption: str = ""
    digest: str = ""
    """Of the file, where its name is only a path that another list may spell otherwise."""


class PreparedData:
    """images (N, H, W, 3) and parsing (N, H, W) in uint8, joints (N, 18, 2), and pairs of positions in them."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "manifest.json").is_file():
            cause = "is not prepared data (it has no manifest.json)" if folder.exists() else "does not exist"
            raise InputError(f"data: {folder} {cause}. Make it with `posesweep prepare`.")
        self.folder = folder
        self.manifest = read_document(folder / "manifest.json")
        self.fingerprint: str = self.manifest["fingerprint"]
        self.images = self._array("images")
        self.parsing = self._array("parsing")
        self.joints = self._array("joints")
        self.identities = self._array("identities")
        self.size = (self.images.shape[1], self.images.shape[2])

    def pairs(self, split: str) -> np.ndarray:
        """(N, 2) source and target positions for train, validation or test."""
        return self._array(f"pairs_{split}")

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """Each image's name, camera, split and caption."""
        return list(json.loads((self.folder / "records.json").read_bytes()))

    @property
    def tags(self) -> dict[str, str]:
        """What runs record of their data."""
        described = {key: self.manifest[key] for key in ("dataset", "parsing")}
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


def choose_validation(identities: Iterable[int], share: float) -> set[int]:
    """The identities to set aside. A hash orders them, so no seed or library version changes the choice."""
    ordered = sorted(set(identities), key=lambda identity: hashlib.sha256(str(identity).encode()).digest())
    count = max(1, round(share * len(ordered)))
    if not 0 < share < 1 or count >= len(ordered):
        raise InputError(f"A validation share of {share} cannot divide {len(ordered)} training identities in two.")
    return set(ordered[:count])


def pairs_within_identities(records: Sequence[Record], positions: Iterable[int]) -> np.ndarray:
    """Every ordered pair of one person's images, among those at `positions` that show a torso."""
    groups: dict[int, list[int]] = {}
    for position in positions:
        if has_torso(records[position].joints[None])[0]:
            groups.setdefault(records[position].identity, []).append(position)
    blocks = [np.array(group)[np.argwhere(~np.eye(len(group), dtype=bool))] for group in groups.values()]
    return np.concatenate([np.empty((0, 2), np.int32), *blocks], dtype=np.int32)


def refuse_existing(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not empty. Choose another --out, or remove it.")


def write_prepared(
    out: Path,
    records: Sequence[Record],
    pixels: Iterable[tuple[np.ndarray, np.ndarray]],
    size: tuple[int, int],
    train_pairs: np.ndarray,
    test_pairs: np.ndarray,
    description: Mapping[str, Any],
) -> dict[str, Any]:
    """Write a data set, whole or not at all, and return its manifest. `pixels` yields each image and its parsing."""
    refuse_existing(out)
    splits = np.array([record.split for record in records])
    arrays = {
        "joints": np.stack([record.joints for record in records]).astype(np.float32),
        "identities": np.array([record.identity for record in records], dtype=np.int64),
        "pairs_train": train_pairs[(splits[train_pairs] == "train").all(axis=1)],
        "pairs_validation": train_pairs[(splits[train_pairs] == "validation").all(axis=1)],
        "pairs_test": test_pairs,
    }
    listing = json.dumps(
        [
            {"name": r.name, "camera": r.camera, "split": r.split, "caption": r.caption}
            | ({"digest": r.digest} if r.digest else {})
            for r in records
        ]
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        digest = hashlib.sha256(_write_pixels(draft, pixels, (len(records), *size)) + listing.encode())
        (draft / "records.json").write_text(listing)
        for name, array in arrays.items():
            np.save(draft / f"{name}.npy", array)
            digest.update(name.encode() + array.tobytes())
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
        }
        write_document(draft / "manifest.json", manifest)
        draft.replace(out)
    return manifest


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
