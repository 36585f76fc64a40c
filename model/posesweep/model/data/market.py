"""Market-1501 as users hold it, into the prepared format."""

import logging
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, check_frame, read_joints, read_pairs
from posesweep.model.data.files import IMAGE_SUFFIXES, bare_name, find_files, index_by_name, read_rgb
from posesweep.model.data.parsing import SCHEMES, check_scheme, layout_from_skeleton, read_parsing
from posesweep.model.data.prepared import (
    Record,
    choose_validation,
    pairs_within_identities,
    refuse_existing,
    write_prepared,
)
from posesweep.model.errors import InputError

logger = logging.getLogger(__name__)

DATASET = "market-1501"
JUNK = -1
SIZE = (128, 64)
MAX_ARCHIVE_BYTES = 20 * 2**30
_NAME = re.compile(r"(-1|\d{1,9})_c(\d+)s\d+_\d+_\d+")
_SPLIT_FOLDERS = {
    "train": ("bounding_box_train", "train_all", "train"),
    "gallery": ("bounding_box_test", "gallery", "test"),
    "query": ("query",),
}


def prepare_market(
    images: Path,
    annotations: Path,
    out: Path,
    parsing: Path | None = None,
    parsing_scheme: str | None = None,
    validation_share: float = 0.1,
) -> dict[str, Any]:
    """Prepare the folder or zip `images`, and return the manifest. Without `parsing`, skeletons give a layout."""
    refuse_existing(out)
    if (parsing is None) != (parsing_scheme is None) or (
        parsing_scheme and parsing_scheme.partition(":")[0] not in SCHEMES
    ):
        raise InputError(f"--parsing and --parsing-scheme go together; the schemes are {', '.join(SCHEMES)}.")
    if parsing is None:
        logger.warning("No --parsing maps were given, so the parsing is a rough layout drawn from each skeleton.")
    tables = find_files(annotations, (".csv", ".tsv", ".txt"))
    with _unpacked(images) as root:
        paths, records = _read_records(root, annotations, tables)
        held_out = choose_validation((r.identity for r in records if r.split == "train"), validation_share)
        train_pairs = _pairs(records, "train", _table(tables, "pairs", "train"))
        if not len(train_pairs):
            raise InputError(f"{annotations}: no training identity has two images with both shoulders and both hips.")
        test_pairs = _pairs(records, "gallery", _table(tables, "pairs", "test"))
        records = [
            replace(r, split="validation") if r.split == "train" and r.identity in held_out else r for r in records
        ]

        maps = index_by_name(find_files(parsing, (".png", ".npy"))) if parsing else {}
        if parsing and parsing_scheme:
            check_scheme(list(maps.values()), parsing_scheme)
            for position in np.unique(np.concatenate([train_pairs, test_pairs])):
                if records[position].name not in maps:
                    raise InputError(f"{parsing} has no map for {paths[position].name}, which is in a pair.")

        def pixels(path: Path, record: Record) -> tuple[np.ndarray, np.ndarray]:
            if parsing_scheme is None:
                parts = layout_from_skeleton(record.joints, SIZE)
            elif record.name in maps:
                parts = read_parsing(maps[record.name], parsing_scheme, SIZE)
            else:
                parts = np.zeros(SIZE, np.uint8)
            return read_rgb(path, SIZE), parts

        source = f"maps:{parsing_scheme}" if parsing else "skeleton"
        description = {"dataset": DATASET, "synthetic": False, "parsing": source}
        return write_prepared(out, records, map(pixels, paths, records), SIZE, train_pairs, test_pairs, description)


def parse_name(name: str, origin: object) -> tuple[int, int]:
    """Identity and camera, from a file's name and never from its folders."""
    match = _NAME.fullmatch(bare_name(name))
    if match is None:
        raise InputError(f"{origin} is not named like Market-1501's images (0002_c1s1_000451_03.jpg).")
    return int(match[1]), int(match[2])


@contextmanager
def _unpacked(images: Path) -> Iterator[Path]:
    if not images.is_file():
        yield images
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(images) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_ARCHIVE_BYTES:
                    raise InputError(f"{images} unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GB. Unpack it first.")
                archive.extractall(scratch)
        except zipfile.BadZipFile as error:
            raise InputError(f"{images} is neither a folder nor an intact zip file: {error}") from error
        yield Path(scratch)


def _read_records(root: Path, annotations: Path, tables: list[Path]) -> tuple[list[Path], list[Record]]:
    paths, records = [], []
    for split, folder in _split_folders(root).items():
        files = index_by_name(find_files(folder, IMAGE_SUFFIXES))
        poses = {}
        if split != "query":
            side = "train" if split == "train" else "test"
            table = _table(tables, "annotation", side)
            if table is None:
                raise InputError(f"{annotations} has no market-annotation-{side}.csv with the joints of {folder.name}.")
            poses = read_joints(table)
            check_frame(table, poses, SIZE)
            if absent := sorted(poses.keys() - files.keys()):
                raise InputError(f"{table} lists {len(absent)} images that are not in {folder}, such as {absent[0]}.")
            if unlisted := sorted(files.keys() - poses.keys()):
                logger.warning(
                    "%s has no row for %d images, such as %s: they enter no pair.", table, len(unlisted), unlisted[0]
                )
        for name, path in sorted(files.items()):
            paths.append(path)
            records.append(Record(name, *parse_name(name, path), split, poses.get(name, NO_JOINTS)))
    trained = {record.identity for record in records if record.split == "train" and record.identity > 0}
    if leaked := trained & {record.identity for record in records if record.split != "train"}:
        raise InputError(f"{root}: identity {min(leaked):04d} is in both the training and the test images.")
    return paths, records


def _split_folders(root: Path) -> dict[str, Path]:
    if not root.is_dir():
        raise InputError(f"{root} does not exist.")
    for level in (root, *sorted(path for path in root.iterdir() if path.is_dir() and path.name != "__MACOSX")):
        present = {path.name.lower(): path for path in level.iterdir() if path.is_dir()}
        found = {split: [present[n] for n in names if n in present] for split, names in _SPLIT_FOLDERS.items()}
        if found["train"]:
            return {split: folders[0] for split, folders in found.items() if folders}
    raise InputError(f"{root} has no bounding_box_train or train folder. Give the folder that holds it.")


def _table(tables: list[Path], kind: str, side: str) -> Path | None:
    matches = [path for path in tables if kind in path.name.lower() and side in path.name.lower()]
    matches = [path for path in matches if "market" in path.name.lower()] or matches
    if len(matches) > 1:
        raise InputError(f"Both {matches[0]} and {matches[1]} look like the {side} {kind} file. Keep one.")
    return matches[0] if matches else None


def _pairs(records: list[Record], split: str, table: Path | None) -> np.ndarray:
    positions = [i for i, record in enumerate(records) if record.split == split and record.joints is not NO_JOINTS]
    if table is None:  # Identity -1 is junk and 0000 a distractor: neither is one person.
        logger.info("There is no pair list for the %s images, so every pair within an identity is taken.", split)
        return pairs_within_identities(records, (i for i in positions if records[i].identity > 0))
    pairs = read_pairs(table, {records[i].name: i for i in positions})
    for source, target in pairs.tolist():
        if records[source].identity != records[target].identity:
            raise InputError(f"{table} pairs two people: {records[source].name} and {records[target].name}.")
    return pairs
