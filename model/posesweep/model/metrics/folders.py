"""Matching anyone's folder of generated images with their targets, by name or by a pair list."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from posesweep.model.data.annotations import check_frame, read_joints, read_pairs
from posesweep.model.data.files import picture_size
from posesweep.model.data.finding import IMAGE_SUFFIXES, bare_name, find_files
from posesweep.model.data.framing import Size
from posesweep.model.data.names import file_key, folder_key, images_in, key_among
from posesweep.model.data.skeleton import rescale
from posesweep.model.errors import InputError
from posesweep.model.generation.outputs import pair_name
from posesweep.model.metrics.image_sets import References, digest_of, image_files, third_images
from posesweep.model.metrics.settings import MASKED, ScoringConfig

_BETWEEN = re.compile(r"(?=(___|_2_))")

_Matched = tuple[list[Path], list[str], References]
"""The generated files, their targets' keys, and the references."""


def generated_files(folder: Path, pairs: Sequence[tuple[str, str]]) -> list[Path]:
    """For each pair, `SOURCE___TARGET` or `SOURCE_2_TARGET`, as this field's scripts name them, `_vis` or not.

    Where the pairs' names are `person/file`, the files' may hold the person or not.
    """
    index: dict[str, set[Path]] = {}
    for path in find_files(folder, IMAGE_SUFFIXES):
        name = bare_name(path.name).removesuffix("_vis")
        for cut in _BETWEEN.finditer(name):  # DeepFashion's own names hold `_2_` too.
            index.setdefault(pair_name(*map(file_key, (name[: cut.start()], name[cut.end(1) :]))), set()).add(path)
    spellings = ([pair_name(*map(key, pair)) for pair in pairs] for key in (file_key, folder_key))
    wanted = max(spellings, key=lambda names: len(index.keys() & names))
    if missing := [name for name in wanted if name not in index]:
        raise InputError(f"{folder} lacks {len(missing)} of the {len(wanted)} pairs, such as {missing[0]}.png.")
    for name, count in Counter(wanted).items():
        if count > 1 or len(index[name]) > 1:
            raise InputError(f"{folder}: {name} stands for {count} pairs and {len(index[name])} files. Rename them.")
    return [min(index[name]) for name in wanted]


def match_folders(
    generated: Path, target: Path, pair_list: Path | None, joint_table: Path | None, config: ScoringConfig
) -> tuple[list[Path], References]:
    """The generated files in order, and what they are scored against."""
    real = images_in(target)
    if pair_list:
        files, targets, references = _by_pairs(generated, real, pair_list, config)
    else:
        files, targets, references = _by_name(generated, target, real, config)
    if joint_table and set(MASKED) & set(config.names):
        references = replace(references, joints=_joints(joint_table, real, targets, references.size))
    return files, references


def _by_name(generated: Path, target: Path, real: dict[str, Path], config: ScoringConfig) -> _Matched:
    made, keys = images_in(generated), list(real)
    for folder, extra, other in ((generated, made.keys() - real, target), (target, real.keys() - made, generated)):
        if extra:
            raise InputError(
                f"{folder} has {len(extra)} images with no namesake in {other}, such as {min(extra)}. "
                "For images named SOURCE___TARGET, give --pairs."
            )
    size = config.size or picture_size(real[keys[0]])
    shown = image_files(list(real.values()), size, config).taken(np.arange(len(keys)))
    references = References(size, shown, np.arange(len(keys)), shown, shown, _description(keys, "images"))
    return [made[key] for key in keys], keys, references


def _by_pairs(generated: Path, real: dict[str, Path], pair_list: Path, config: ScoringConfig) -> _Matched:
    keys, paths = list(real), list(real.values())
    pairs = read_pairs(pair_list, {key: number for number, key in enumerate(keys)}, lambda name: key_among(real, name))
    size = config.size or picture_size(paths[pairs[0, 1]])
    files = generated_files(generated, [(str(paths[source]), str(paths[target])) for source, target in pairs])
    used, groups = np.unique(pairs), _linked(pairs, len(keys))
    thirds, has_third = third_images(pairs, {number: keys[number] for number in used.tolist()}, groups)
    images = image_files([paths[number] for number in used], size, config)
    sources, shown, others = (images.taken(np.searchsorted(used, numbers)) for numbers in (*pairs.T, thirds))
    description = _description([keys[number] for number in pairs.ravel()], "images linked by pairs")
    references = References(
        size, shown, groups[pairs[:, 1]], shown, shown, description, sources, None, others, has_third
    )
    return files, [keys[number] for number in pairs[:, 1]], references


def _description(keys: list[str], resampled: str) -> dict[str, str]:
    return {"pair_list": digest_of(keys)[:12], "reference": "targets", "resampled": resampled}


def _linked(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each image, shared by those that a chain of pairs joins: they show one person."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return np.asarray(connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)))[1])


def _joints(table: Path, real: dict[str, Path], keys: list[str], size: Size) -> np.ndarray:
    """The table is in each target's own pixels."""
    given = read_joints(table, lambda name: key_among(real, name))
    if missing := [key for key in keys if key not in given]:
        raise InputError(f"{table} has no row for {len(missing)} targets, such as {missing[0]}.")
    poses = {key: rescale(given[key], picture_size(real[key]), size) for key in set(keys)}
    check_frame(table, poses, size)
    return np.stack([poses[key] for key in keys])
