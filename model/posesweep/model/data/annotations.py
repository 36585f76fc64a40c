"""The field's joint and pair files, and other tables."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from posesweep.model.data.finding import bare_name, find_files, read_text
from posesweep.model.data.skeleton import JOINT_COUNT, outside
from posesweep.model.errors import InputError

NO_JOINTS = np.full((JOINT_COUNT, 2), np.nan, dtype=np.float32)


def find_table(folder: Path | None, kind: str, side: str, dataset: str) -> Path | None:
    """The file whose name holds `kind` and `side`; among several, the one that holds `dataset` too."""
    tables = find_files(folder, (".csv", ".tsv", ".txt")) if folder else []
    matches = [path for path in tables if kind.removesuffix("s") in path.name.lower() and side in path.name.lower()]
    matches = [path for path in matches if dataset in path.name.lower()] or matches
    if len(matches) > 1:
        raise InputError(f"Both {matches[0]} and {matches[1]} look like the {side} {kind} file. Keep one.")
    return matches[0] if matches else None


def read_joints(path: Path, key_of: Callable[[str], str] = bare_name) -> dict[str, np.ndarray]:
    """Joints (18, 2) by image, from rows of `name:keypoints_y:keypoints_x`."""
    poses: dict[str, np.ndarray] = {}
    lines: dict[str, int] = {}
    for line, (name, *lists) in read_rows(path, ("name", "keypoints_x", "keypoints_y")):
        try:
            joints = np.array([text.strip("[]() ").split(",") for text in lists], dtype=np.float32).T.copy()
            if joints.shape != (JOINT_COUNT, 2) or np.isinf(joints).any():
                raise ValueError
        except ValueError:
            raise InputError(f"{path}, line {line}: {name} needs two lists of {JOINT_COUNT} numbers.") from None
        joints[((joints == -1) | np.isnan(joints)).any(axis=1)] = np.nan
        key = key_of(name)
        if lines.setdefault(key, line) != line:
            raise InputError(f"{path}, line {line}: {name} is on line {lines[key]} already.")
        poses[key] = joints
    return poses


def check_frame(path: Path, poses: Mapping[str, np.ndarray], size: tuple[int, int], advice: str = "") -> None:
    """No file states its frame. A few joints past the edge are ordinary; a file in another frame is not."""
    points = np.concatenate(list(poses.values()))
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) and (outside(points, size).mean() > 0.1 or points[:, 1].max() < 0.6 * size[0]):
        raise InputError(
            f"{path}: the joints reach x={points[:, 0].max():g} and y={points[:, 1].max():g}, which does not fit "
            f"images {size[1]} wide and {size[0]} high. Are x and y swapped, or the joints from another size?{advice}"
        )
    if outside(points, size, 1).any():
        name = next(name for name, pose in poses.items() if outside(pose, size, 1).any())
        raise InputError(f"{path}: a joint of {name} lies more than the image's own size outside it.{advice}")


def read_pairs(
    path: Path, index: Mapping[str, int], key_of: Callable[[str], str] = bare_name, absent: list[str] | None = None
) -> np.ndarray:
    """Rows of `from,to` as (N, 2) positions in `index`. A pair with another image is an error, or goes in `absent`."""
    lines: dict[tuple[int, int], int] = {}
    for line, names in read_rows(path, ("from", "to")):
        source, target = (index.get(key_of(name)) for name in names)
        if source is None or target is None:
            if absent is None:
                name = names[source is not None]
                raise InputError(f"{path}, line {line}: {name} is missing, has no joints, or lies in two folders.")
            absent.append(",".join(names))
            continue
        if source == target:
            raise InputError(f"{path}, line {line}: {names[0]} is paired with itself.")
        if lines.setdefault((source, target), line) != line:
            raise InputError(f"{path}, line {line}: this pair is on line {lines[source, target]} already.")
    return np.array(list(lines), dtype=np.int32).reshape(-1, 2)


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line number and the named cells of each row. The header tells the separator."""
    lines = read_text(path).split("\n")
    line, separator, header = _find_header(path, lines, columns)
    positions, empty = [header.index(column) for column in columns], True
    reader = csv.reader(lines[line:], delimiter=separator, skipinitialspace=True)
    start = line
    try:
        for cells in reader:
            if (line := line + 1) != start + reader.line_num:
                raise InputError(f"{path}, line {line}: a quote opens here, and is not closed on this line.")
            cells = [cell.strip() for cell in cells]
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if len(cells) <= max(positions) or any(cells[len(header) :]) or not all(cells[i] for i in positions):
                raise InputError(f"{path}, line {line}: expected {', '.join(columns)}, separated by {separator!r}.")
            empty = False
            yield line, [cells[position] for position in positions]
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1} is not part of a readable table: {error}") from error
    if empty:
        raise InputError(f"{path} has a header but no rows.")


def _find_header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, text in enumerate(lines[:20], start=1):
        for separator in ":,;\t|":
            cells = next(csv.reader([text[:10_000]], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip().lower().replace(" ", "_") for cell in cells]
            if all(header.count(column) == 1 for column in columns):
                return number, separator, header
    raise InputError(f"{path} has no header with the columns {', '.join(columns)}, once each.")
