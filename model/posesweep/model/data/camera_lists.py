"""Re-ID data given as lists of images: MSMT17's, and a CSV for a user's own cameras."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, read_joints, read_rows
from posesweep.model.data.files import picture_size, read_rgb
from posesweep.model.data.finding import bare_name, read_text
from posesweep.model.data.framing import Size
from posesweep.model.data.parsing import layout_from_skeleton
from posesweep.model.data.prepared import (
    Record,
    check_destination,
    pairs_in_splits,
    write_prepared,
)
from posesweep.model.data.skeleton import rescale
from posesweep.model.data.splits import choose_validation
from posesweep.model.errors import InputError
from posesweep.model.formats import file_digest

_SPLITS = {"train": "train", "query": "query", "gallery": "gallery", "test": "gallery"}


@dataclass(frozen=True)
class _Entry:
    origin: str
    path: Path
    name: str
    identity: str
    camera: str
    split: str


def prepare_csv(table: Path, out: Path, joints: Path | None = None, size: Size = (256, 128)) -> dict[str, Any]:
    """Rows of `path,identity,camera,split`. Paths start at the table's folder; identities and cameras are any text."""
    entries = []
    for line, (name, identity, camera, split) in read_rows(table, ("path", "identity", "camera", "split")):
        if split.lower() not in _SPLITS:
            raise InputError(f"{table}, line {line}: the split is {split!r}, not train, query or gallery.")
        name = name.replace("\\", "/")
        entries.append(
            _Entry(f"{table}, line {line}", table.parent / name, name, identity, camera, _SPLITS[split.lower()])
        )
    return _prepare("csv", entries, out, joints, size)


def prepare_msmt17(root: Path, out: Path, joints: Path | None = None, size: Size = (256, 128)) -> dict[str, Any]:
    """The folder with `list_train.txt`. As in the published counts, `list_val.txt` is part of the training set."""
    root = next((path.parent for path in root.glob("*/list_train.txt")), root)
    entries = []
    for part, split in (("train", "train"), ("val", "train"), ("query", "query"), ("gallery", "gallery")):
        side, listing = "train" if split == "train" else "test", root / f"list_{part}.txt"
        folder = f"mask_{side}_v2" if (root / f"mask_{side}_v2").is_dir() else side
        if not listing.is_file():
            raise InputError(f"{root} has no {listing.name}. Give MSMT17's own folder.")
        for line, text in enumerate(read_text(listing).splitlines(), start=1):
            if not text.strip():
                continue
            try:
                name, identity = text.split()
                camera = name.rpartition("/")[2].split("_")[2]
            except (ValueError, IndexError):
                raise InputError(f"{listing}, line {line}: expected `0000/0000_000_01_....jpg 0`.") from None
            # Training and test identities are both numbered from zero.
            origin = f"{listing}, line {line}"
            entries.append(_Entry(origin, root / folder / name, f"{side}/{name}", f"{side}/{identity}", camera, split))
    return _prepare("msmt17", entries, out, joints, size)


def _prepare(dataset: str, entries: list[_Entry], out: Path, joints: Path | None, size: Size) -> dict[str, Any]:
    check_destination(out, size)
    _check(entries)
    identities, cameras = _numbered(entries, "identity"), _numbered(entries, "camera")
    held_out = choose_validation((identities[e.identity] for e in entries if e.split == "train"), 0.1)
    poses = _poses(entries, joints, size) if joints else {}
    records = []
    for entry in entries:
        identity = identities[entry.identity]
        split = "validation" if identity in held_out else entry.split
        pose, digest = poses.get(entry.name, NO_JOINTS), file_digest(entry.path)[:16]
        records.append(Record(entry.name, identity, cameras[entry.camera], split, pose, digest=digest))
    pixels = (
        (read_rgb(e.path, size), layout_from_skeleton(r.joints, size)) for e, r in zip(entries, records, strict=True)
    )
    description = {"dataset": dataset, "synthetic": False, "parsing": "skeleton"}
    return write_prepared(out, records, pixels, size, *pairs_in_splits(records), description)


def _check(entries: list[_Entry]) -> None:
    seen: dict[tuple[Path, bool], str] = {}
    trained = {entry.identity for entry in entries if entry.split == "train"}
    for entry in entries:
        if not entry.path.is_file():
            raise InputError(f"{entry.origin}: {entry.path} does not exist.")
        first = seen.setdefault(
            (entry.path.resolve(), entry.split == "query"), entry.origin
        )  # A query may be in the gallery too.
        if first != entry.origin:
            raise InputError(f"{entry.origin}: {entry.name} is listed already, in {first}.")
        if entry.split != "train" and entry.identity in trained:
            raise InputError(f"{entry.origin}: identity {entry.identity} is in both the training and the test images.")


def _numbered(entries: list[_Entry], column: str) -> dict[str, int]:
    """From 1: only in Market-1501 do -1 and 0 mean anything."""
    spellings: dict[str, str] = {}
    for entry in entries:
        label = getattr(entry, column)
        plain = re.sub(r"^0+(?=\d+$)|(?<=\d)\.0+$", "", unicodedata.normalize("NFKC", label).casefold())
        if plain in ("nan", "n/a", "#n/a", "null", "none"):
            raise InputError(f"{entry.origin}: the {column} is missing ({label!r}).")
        if spellings.setdefault(plain, label) != label:
            raise InputError(
                f"{entry.origin}: is {column} {label!r} the same as {spellings[plain]!r}? Spell it one way."
            )
    return {label: number for number, label in enumerate(sorted(spellings.values()), start=1)}


def _poses(entries: list[_Entry], table: Path, size: Size) -> dict[str, np.ndarray]:
    """Joints by entry name, moved from each image's own frame to `size`."""
    given, poses = read_joints(table), {}
    owners: dict[str, str] = {}
    for entry in entries:
        if (key := bare_name(entry.name)) in given:
            if owners.setdefault(key, entry.name) != entry.name:
                raise InputError(f"{table} goes by file name, which {owners[key]} and {entry.name} share.")
            poses[entry.name] = rescale(given[key], picture_size(entry.path), size)
    if unknown := sorted(given.keys() - owners.keys()):
        raise InputError(f"{table} has joints for {len(unknown)} images that are not listed, such as {unknown[0]}.")
    check_frame(table, poses, size)
    return poses
