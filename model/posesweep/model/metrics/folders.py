"""Matching anyone's folder of generated images with their targets, by name or by a pair list."""

import re
from collections import Counter
from collections.abc import Sequence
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
    keys = list(real)
    index, pairs = {key: number for number, key in enumerate(keys)}, None
    if pair_list:
        pairs = read_pairs(pair_list, index, lambda name: key_among(real, name))
        targets = pairs[:, 1]
    else:
        made = _matched_by_name(generated, target, real)
        targets = np.arange(len(keys))
    size = config.size or picture_size(real[keys[targets[0]]])
    if pairs is None:
        files = [made[key] for key in keys]
    else:
        files = generated_files(generated, [(str(real[keys[source]]), str(real[keys[pose]])) for source, pose in pairs])

    used = np.unique(targets if pairs is None else pairs)
    images = image_files([real[keys[number]] for number in used], size, config)
    groups = np.arange(len(keys)) if pairs is None else _linked(pairs, len(keys))
    thirds, has_third = (
        (None, None) if pairs is None else third_images(pairs, {n: keys[n] for n in used.tolist()}, groups)
    )
    joints = None
    if joint_table and set(MASKED) & set(config.names):
        joints = _joints(joint_table, real, [keys[number] for number in targets], size)
    description = {
        "pair_list": digest_of([keys[number] for number in (targets if pairs is None else pairs.ravel())])[:12],
        "reference": "targets",
        "resampled": "images" if pairs is None else "images linked by pairs",
    }
    shown = images.taken(np.searchsorted(used, targets))
    sources = None if pairs is None else images.taken(np.searchsorted(used, pairs[:, 0]))
    others = None if thirds is None else images.taken(np.searchsorted(used, thirds))
    return files, References(
        size, shown, groups[targets], shown, shown, description, sources, joints, others, has_third
    )


def _matched_by_name(generated: Path, target: Path, real: dict[str, Path]) -> dict[str, Path]:
    made = images_in(generated)
    for folder, extra, other in ((generated, made.keys() - real, target), (target, real.keys() - made, generated)):
        if extra:
            raise InputError(
                f"{folder} has {len(extra)} images with no namesake in {other}, such as {min(extra)}. "
                "For images named SOURCE___TARGET, give --pairs."
            )
    return made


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
