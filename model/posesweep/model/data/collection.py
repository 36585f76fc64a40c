"""What the image data sets share: from found images to splits, pairs, parsing and the prepared format."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from posesweep.model.data.annotations import NO_JOINTS, read_pairs
from posesweep.model.data.estimates import BATCH, Estimates, in_batches
from posesweep.model.data.files import open_rgb, picture_size
from posesweep.model.data.finding import find_files
from posesweep.model.data.framing import Box, Size, same_shape
from posesweep.model.data.parsing import SCHEMES, check_scheme, layout_from_skeleton, read_parts
from posesweep.model.data.prepared import (
    Record,
    check_destination,
    pairs_within_identities,
    write_prepared,
)
from posesweep.model.data.splits import with_fresh_split, with_validation
from posesweep.model.errors import InputError

if TYPE_CHECKING:
    from posesweep.model.data.estimators import ParsingModel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    parsing: Path | None = None
    """A folder of label maps."""
    parsing_scheme: str | None = None
    parsing_model: str | None = None
    keypoint_model: str | None = None
    partial: bool = False
    """Leave out, and list, what is missing, where that would otherwise be an error."""
    resplit: bool = False
    """Ignore the data set's own split and pair lists."""
    validation_share: float = 0.1
    test_share: float = 0.1

    def __post_init__(self) -> None:
        if self.parsing and self.parsing_model:
            raise InputError("--parsing and --parsing-model exclude each other.")
        lacking = self.parsing and not self.parsing_scheme
        if lacking or (self.parsing_scheme and self.parsing_scheme.partition(":")[0] not in SCHEMES):
            raise InputError(f"--parsing and --parsing-scheme go together; the schemes are {', '.join(SCHEMES)}.")
        if self.test_share != Options.test_share and not self.resplit:
            raise InputError("--test-share needs --resplit: this data comes with a split of its own.")
        if self.parsing_scheme and not (self.parsing or self.parsing_model):
            raise InputError("--parsing-scheme needs --parsing or --parsing-model.")


def files_beside_maps(root: Path, suffixes: tuple[str, ...] | None, maps: Path | None) -> list[Path]:
    """The folder of label maps may lie among the images."""
    root, maps = root.resolve(), maps and maps.resolve()
    if maps and root.is_relative_to(maps):
        raise InputError("--parsing: the label maps need a folder of their own, which holds no images.")
    return [path for path in find_files(root, suffixes) if not (maps and path.is_relative_to(maps))]


@dataclass(frozen=True, slots=True)
class Entry:
    file: str
    """A Path would take four times the memory, which counts in a large data set."""
    record: Record
    """Its joints are in the prepared frame."""
    box: Callable[[Size], Box]
    """The part that is used of this image, or of its label map, at a given size."""

    @property
    def path(self) -> Path:
        return Path(self.file)


@dataclass
class Collection:
    dataset: str
    out: Path
    size: Size
    options: Options
    entries: list[Entry] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    captions: str | None = None
    """`written` by people about each picture, or `composed` from labels."""

    def __post_init__(self) -> None:
        check_destination(self.out, self.size)
        self.estimates = Estimates(self.out.resolve())

    def leave_out(self, reason: str, names: list[str]) -> None:
        if names:
            self.left_out.setdefault(reason, []).extend(names)

    def leave_out_unread(self, files: list[Path], suffixes: tuple[str, ...]) -> None:
        if unread := [str(path) for path in files if path.suffix.lower() not in suffixes]:
            self.leave_out("files of a kind that is not read", unread)
            logger.warning("%d files are of a kind that is not read, such as %s.", len(unread), unread[0])

    def tolerate(self, reason: str, names: list[str], fault: str) -> None:
        """Leave `names` out of a partial copy; in a whole one, they are the `fault`."""
        if names and not self.options.partial:
            raise InputError(f"{fault} With --partial, such cases are left out and listed.")
        self.leave_out(reason, names)

    def match_rows(self, table: Path, rows: Mapping[str, Any], files: Mapping[str, Path], folder: object) -> None:
        absent = sorted(rows.keys() - files.keys())
        fault = f"{table} lists {len(absent)} images that are not in {folder}, such as {absent[:1] and absent[0]}."
        self.tolerate("listed images that are missing", absent, fault)
        self.leave_out("images with no joints given, which enter no pair", sorted(files.keys() - rows.keys()))

    def estimated_joints(self, paths: list[Path]) -> list[np.ndarray]:
        """In each picture's own pixels; `NO_JOINTS` where nobody is found."""
        from posesweep.model.data.estimators import KEYPOINT_MODEL, KeypointModel
        from posesweep.model.precision import best_device

        model = KeypointModel(self.options.keypoint_model or KEYPOINT_MODEL, best_device())

        def estimate(files: list[Path]) -> list[np.ndarray]:
            return [NO_JOINTS if pose is None else pose for pose in model(list(map(open_rgb, files)))]

        poses = []
        for batch in in_batches(paths, BATCH):
            poses += self.estimates.of(model.name, estimate, [(path.read_bytes(), path) for path in batch])
        empty = [str(path) for path, pose in zip(paths, poses, strict=True) if np.isnan(pose).all()]
        fault = f"{model.name} found no person in {len(empty)} images, such as {empty[:1] and empty[0]}."
        self.tolerate("images in which no person was found", empty, fault)
        return [NO_JOINTS if np.isnan(pose).all() else pose for pose in poses]

    def write(
        self, pair_lists: Mapping[str, Path | None], key: Callable[[str], str], find_maps: "MapFinder"
    ) -> dict[str, Any]:
        """`key` turns a name in a pair list into a record's name. Returns the manifest."""
        options, maps = self.options, self._maps(find_maps)
        records = [entry.record for entry in self.entries]
        usable = [r.joints is not NO_JOINTS and (maps is None or r.name in maps) for r in records]
        if options.resplit:
            records, pair_lists = with_fresh_split(records, usable, options.test_share), {}
        trained = {record.identity for record in records if record.split == "train" and record.identity > 0}
        if leaked := [record for record in records if record.split != "train" and record.identity in trained]:
            side = "validation" if leaked[0].split == "validation" else "test"
            raise InputError(f"The identity of {leaked[0].name} is in both the training and the {side} images.")
        owners: dict[str, Record] = {}
        for record in (record for record in records if record.digest):
            if (first := owners.setdefault(record.digest, record)).identity != record.identity:
                raise InputError(f"{first.name} and {record.name} are the same photo, of two people. Remove one.")
        train_pairs, test_pairs = (
            self._pairs(records, split, pair_lists.get(split), key, maps) for split in ("train", "gallery")
        )
        if not len(train_pairs):
            raise InputError(
                "No training identity has two images with both shoulders and both hips. "
                "If this is a part of the data set, --partial --resplit splits it afresh."
            )
        if len(own_validation := self._pairs(records, "validation", None, key, maps)):
            train_pairs = np.concatenate([train_pairs, own_validation])
        else:
            records = with_validation(records, train_pairs, options.validation_share)
        if maps is None and not options.parsing_model:
            logger.warning("No --parsing maps or model were given, so parsing is a rough layout from each skeleton.")
        source = "skeleton" if maps is None else f"maps:{options.parsing_scheme}"
        source = f"model:{self._parser.name}:{self._parser.scheme}" if options.parsing_model else source
        description = {"dataset": self.dataset, "synthetic": False, "parsing": source}
        description |= {"captions": self.captions} if self.captions else {}
        manifest = write_prepared(
            self.out, records, self._pixels(maps), self.size, train_pairs, test_pairs, description, self.left_out
        )
        self.estimates.discard()
        return manifest

    def _maps(self, find: "MapFinder") -> dict[str, Path] | None:
        if not self.options.parsing:
            return None
        files = find_files(self.options.parsing, (".png", ".npy"))
        found = find([path for path in files if not path.stem.endswith("_vis")])  # Parsers add coloured copies.
        maps = {entry.record.name: found[entry.record.name] for entry in self.entries if entry.record.name in found}
        check_scheme(list(maps.values()), str(self.options.parsing_scheme))
        return maps

    def _pairs(
        self,
        records: list[Record],
        split: str,
        table: Path | None,
        key: Callable[[str], str],
        maps: Mapping[str, Path] | None,
    ) -> np.ndarray:
        positions = [i for i, record in enumerate(records) if record.split == split and record.joints is not NO_JOINTS]
        if table is None:  # Market's identity -1 is junk and 0000 a distractor: neither is one person.
            pairs = pairs_within_identities(records, (i for i in positions if records[i].identity > 0))
        else:
            absent: list[str] | None = [] if self.options.partial else None
            pairs = read_pairs(table, {key(records[i].name): i for i in positions}, key, absent)
            self.leave_out("listed pairs with an image that is missing or has no joints", absent or [])
            for source, target in pairs.tolist():
                if records[source].identity != records[target].identity:
                    raise InputError(f"{table} pairs two people: {records[source].name} and {records[target].name}.")
        unmapped = [i for i in np.unique(pairs) if maps is not None and records[i].name not in maps]
        names = [records[i].name for i in unmapped]
        fault = f"{self.options.parsing} has no map for {names[:1] and names[0]}, which is in a pair."
        self.tolerate("images with no label map, which enter no pair", names, fault)
        return pairs[~np.isin(pairs, unmapped).any(axis=1)]

    @cached_property
    def _parser(self) -> "ParsingModel":
        from posesweep.model.data.estimators import ParsingModel
        from posesweep.model.precision import best_device

        return ParsingModel(str(self.options.parsing_model), self.options.parsing_scheme, best_device())

    def _pixels(self, maps: Mapping[str, Path] | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        def image(entry: Entry) -> np.ndarray:
            picture = open_rgb(entry.path)
            return entry.box(picture.size[::-1]).image(picture, self.size)

        def parts(entry: Entry) -> np.ndarray:
            if maps is None:
                return layout_from_skeleton(entry.record.joints, self.size)
            if entry.record.name not in maps:
                return np.zeros(self.size, np.uint8)
            labels = read_parts(maps[entry.record.name], str(self.options.parsing_scheme))
            box = entry.box(labels.shape)
            lost = np.count_nonzero(labels) - np.count_nonzero(box.labels(labels, box.size))
            if lost > 0.01 * np.count_nonzero(labels) and not same_shape(labels.shape, picture_size(entry.path)):
                raise InputError(f"{maps[entry.record.name]} has another shape than {entry.path}. Is it stretched?")
            return box.labels(labels, self.size)

        # Threads pay only where decoding outweighs Python's own work.
        large = self.entries[0].path.stat().st_size > 20_000
        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as threads:
            each: Any = threads.map if large else map
            for batch in in_batches(self.entries, BATCH):
                images = list(each(image, batch))
                if self.options.parsing_model:
                    model = self._parser
                    inputs = [(model.scheme.encode() + array.tobytes(), array) for array in images]
                    yield from zip(images, self.estimates.of(model.name, model, inputs), strict=True)
                else:
                    yield from zip(images, each(parts, batch), strict=True)


MapFinder = Callable[[list[Path]], dict[str, Path]]
"""From the files in a folder of maps to those of the records, by name."""
