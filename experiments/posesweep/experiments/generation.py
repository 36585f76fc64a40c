"""`generate`: which people are to take which poses, and the files that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from posesweep.experiments.runs import prepared_data
from posesweep.model.config import Config
from posesweep.model.data.annotations import check_frame, read_joints, read_pairs
from posesweep.model.data.estimates import BATCH, in_batches
from posesweep.model.data.files import picture_size
from posesweep.model.data.finding import find_files, index_by_name
from posesweep.model.data.names import fashion_name, folder_key, images_in, key_among
from posesweep.model.data.pose_files import Pose
from posesweep.model.data.prepared import People, PreparedData
from posesweep.model.data.skeleton import rescale
from posesweep.model.generation.outputs import output_paths, pair_name, save_png, write_generated
from posesweep.model.generation.photos import Person, PhotoGenerator, PhotoReader
from posesweep.model.training.sheets import attention_sheet, poses_sheet
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

_SHEET_COLUMNS = {"sheet": 32, "attention": 8}


class Request(Config):
    source: str | Path | None = None
    """A photo or, with `data`, an image's name there."""
    targets: Sequence[str | Path] = ()
    """Photos, JSON files or such names."""
    poses: NonNegativeInt = 0
    """How many more targets to draw from the data's test pairs."""
    texts: Sequence[str] = ()
    """Descriptions, each of which edits the result of the one before."""
    source_joints: Path | None = None
    source_parsing: Path | None = None
    pairs: str | Path | None = None
    """`test`, `validation`, or a file of `from,to`."""
    data: str | Path | None = None
    images: Path | None = None
    """The photos that a pair file names, where they are not prepared data."""
    joints: Path | None = None
    """A joint table for photos, in each one's own pixels."""
    parsing: Path | None = None
    """Label maps, named like the `images`."""
    limit: PositiveInt | None = None
    sheet: bool = False
    attention: bool = False
    overwrite: bool = False

    @field_validator("targets", "texts", mode="before")
    @classmethod
    def _one_or_more(cls, targets: Any) -> Any:
        return [targets] if isinstance(targets, str | Path) else targets

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        for_one = self.source or self.targets or self.poses or self.source_joints or self.source_parsing
        if self.texts and (self.pairs or self.poses or len(self.targets) > 1 or not self.source):
            raise UsageError("--text goes with --source, and at most one --target.")
        if not (not for_one if self.pairs else self.source and (self.targets or self.poses or self.texts)):
            raise UsageError("Give either --source with --target, --poses or --text, or --pairs.")
        if self.images and (self.data or str(self.pairs) in ("None", "test", "validation")):
            raise UsageError("--images goes with --pairs FILE, and in place of data=.")
        if self.joints and self.pairs and not self.images:
            raise UsageError("--joints is for photos; prepared data has its own.")
        if self.parsing and not self.images:
            raise UsageError("--parsing goes with --images. For one photo, give --source-parsing.")
        return self


@dataclass(frozen=True)
class _Job:
    people: People
    pairs: np.ndarray
    names: Sequence[str]


def generate_files(generator: PhotoGenerator, request: Request, out: Path, workspace: Workspace) -> dict[str, Any]:
    """Every input is read, and every output's name checked, before the first file is written."""
    trained = generator.trained
    if request.attention and not hasattr(trained.network, "attention_maps"):
        raise UsageError(f"--attention: the generator {trained.settings.generator.name} has no attention maps.")
    if request.images:
        job = _listed_photos(generator.reader, request, request.images)
    else:
        needs_data = request.pairs or request.poses or request.data
        data = prepared_data(request.data, trained.document, workspace) if needs_data else None
        job = _prepared_pairs(request, data) if data and request.pairs else one_source(generator.reader, request, data)
        if data:
            trained.check_parsing(data)
    pairs, loader = job.pairs[: request.limit], trained.loader(job.people)
    sheets = [name for name in _SHEET_COLUMNS if getattr(request, name)]
    names = [pair_name(job.names[source], job.names[target]) for source, target in pairs]
    paths = output_paths(out, [*names, *sheets], request.overwrite)
    write_generated(trained, job.people, pairs, paths)
    for name, path in zip(sheets, paths[len(names) :], strict=True):
        batch = loader.batch(pairs[: _SHEET_COLUMNS[name]])
        if name == "sheet":
            save_png(poses_sheet(batch, trained(batch), with_targets=bool((batch.target < 0.99).any())), path)
        else:
            with torch.no_grad():
                maps = getattr(trained.network, "attention_maps")(batch)  # noqa: B009
            save_png(attention_sheet(batch, trained(batch), maps), path)
    written = list(map(str, paths))
    return {"paths": written[: len(names)], "sheets": written[len(names) :], "size": list(trained.settings.size)}


def _prepared_pairs(request: Request, data: PreparedData) -> _Job:
    names = [record["name"] for record in data.records]
    if request.pairs in ("test", "validation"):
        if not len(pairs := data.pairs(str(request.pairs))):
            raise UsageError(f"--pairs: {data.folder} has no {request.pairs} pairs.")
        return _Job(data, pairs, names)
    posed = _posed(data)
    return _Job(data, read_pairs(Path(str(request.pairs)), posed, lambda name: key_among(posed, name)), names)


def _posed(data: PreparedData) -> dict[str, int]:
    known = np.isfinite(data.joints).any(axis=(1, 2))
    return {record["name"].lower(): position for position, record in enumerate(data.records) if known[position]}


def one_source(reader: PhotoReader, request: Request, data: PreparedData | None) -> _Job:
    posed = _posed(data) if data else {}
    table = read_joints(request.joints, lambda name: fashion_name(name) or folder_key(name)) if request.joints else {}
    rows: dict[Path, np.ndarray] = {}

    def stored(position: int, with_picture: bool = True) -> tuple[str, Person]:
        assert data is not None
        picture = Image.fromarray(data.images[position]) if with_picture else None
        person = Person(picture, Pose(data.joints[position], data.size), parts=data.parsing[position])
        return data.records[position]["name"], person

    def named(given: str | Path, joints: Path | None = None, parsing: Path | None = None) -> tuple[str, Person]:
        path = Path(given).expanduser()
        if not path.is_file():
            if (key := key_among(posed, str(given))) in posed:
                if joints or parsing:
                    raise UsageError(f"{given} is in the prepared data, which has its joints and parsing.")
                return stored(posed[key])
            raise UsageError(f"{given} is not a file{f', nor an image with joints in {data.folder}' if data else ''}.")
        if path.suffix.lower() == ".json":
            return path.stem, Person(joints=path)
        if request.joints and not joints:
            if (key := key_among(table, path.absolute())) not in table:
                raise UsageError(f"{request.joints} has no row for {path.name}, nor for {folder_key(path.absolute())}.")
            rows[path] = table[key]
        return path.name, Person(path, Pose(rows[path]) if path in rows else joints, parsing)

    people = [named(str(request.source), request.source_joints, request.source_parsing), *map(named, request.targets)]
    if request.joints and rows:
        _check_table(request.joints, rows, reader)
    if people[0][1].photo is None:
        raise UsageError(f"--source: {request.source} is not a photo. Its joints go in --source-joints.")
    if data and request.poses:
        choices = np.unique((data.pairs("test") if len(data.pairs("test")) else data.pairs("validation"))[:, 1])
        people += [
            stored(position, False) for position in np.random.RandomState(0).permutation(choices)[: request.poses]
        ]
    pairs = np.array([(0, target) for target in range(1, len(people))])
    return _Job(reader.people([person for _, person in people], sources={0}), pairs, [name for name, _ in people])


def _check_table(table: Path, rows: dict[Path, np.ndarray], reader: PhotoReader) -> None:
    frame = reader.frame
    moved = {str(photo): rescale(joints, picture_size(photo), frame) for photo, joints in rows.items()}
    check_frame(table, moved, frame, " Here each photo is scaled to that size; rows must be in its own pixels.")


def _listed_photos(reader: PhotoReader, request: Request, folder: Path) -> _Job:
    files = images_in(folder)
    keys, index = list(files), {key: number for number, key in enumerate(files)}
    listed = read_pairs(Path(str(request.pairs)), index, lambda name: key_among(files, name))[: request.limit]
    used, pairs = np.unique(listed, return_inverse=True)
    names, poses = [keys[number] for number in used], {}
    if request.joints:
        poses = read_joints(request.joints, lambda name: key_among(files, name))
        if missing := [name for name in names if name not in poses]:
            raise UsageError(f"{request.joints} has no row for {len(missing)} images, such as {missing[0]}.")
        _check_table(request.joints, {files[name]: poses[name] for name in names}, reader)
    sources, parts, maps = set(pairs[:, 0].tolist()), [], {}
    if request.parsing:
        maps = index_by_name(find_files(request.parsing, (".png", ".npy")), lambda path: key_among(files, path))
        if missing := [names[number] for number in sorted(sources) if names[number] not in maps]:
            raise UsageError(f"{request.parsing} has no map for {len(missing)} sources, such as {missing[0]}.")
    for numbers in in_batches(range(len(names)), BATCH):
        given = [Person(files[names[n]], Pose(poses[names[n]]) if poses else None, maps.get(names[n])) for n in numbers]
        parts.append(reader.people(given, {place for place, n in enumerate(numbers) if n in sources}))
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("images", "parsing", "joints"))
    return _Job(People(*arrays), pairs, names)
