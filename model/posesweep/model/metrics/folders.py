"""Matching anyone's folder of generated images with their targets, by name or by a pair list."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from posesweep.model.data.annotations import check_frame, read_joints, read_pairs
from posesweep.model.data.deepfashion import image_key, short_name
from posesweep.model.data.files import IMAGE_SUFFIXES, bare_name, find_files, index_by_name, picture_size
from posesweep.model.data.framing import Size, same_shape
from posesweep.model.data.skeleton import rescale
from posesweep.model.errors import InputError
from posesweep.model.generation.outputs import pair_name
from posesweep.model.metrics.image_sets import References, digest_of, image_files, third_images
from posesweep.model.metrics.settings import MASKED, ScoringConfig

_BETWEEN = re.compile(r"(?=(___|_2_))")


def images_in(folder: Path) -> dict[str, Path]:
    """By `image_key`. Photos in a folder per person may share a name; then each key is `person/name`."""
    paths = find_files(folder, IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    keys = {path: short_name(str(path)) or bare_name(path.name) for path in paths}
    if len(set(keys.values())) < len(paths):
        keys = {path: short_name(str(path)) or f"{path.parent.name.lower()}/{bare_name(path.name)}" for path in paths}
    return index_by_name(paths, keys.__getitem__)


def key_among(images: Container[str], name: str) -> str:
    """The key for a name in a list."""
    folder = name.replace("\\", "/").rpartition("/")[0].rpartition("/")[2].lower()
    return nested if (nested := f"{folder}/{bare_name(name)}") in images else image_key(name)


def generated_files(folder: Path, pairs: Sequence[tuple[str, str]], shape: Size | None) -> list[Path]:
    """For each pair, `SOURCE___TARGET` or `SOURCE_2_TARGET`, as this field's scripts name them, `_vis` or not."""
    index: dict[str, Path] = {}
    wanted = [pair_name(*pair).lower() for pair in pairs]
    for path in find_files(folder, IMAGE_SUFFIXES):
        name = bare_name(path.name).removesuffix("_vis")
        for cut in _BETWEEN.finditer(name):  # DeepFashion's own names hold `_2_` too.
            key = pair_name(*map(image_key, (name[: cut.start()], name[cut.end(1) :])))
            if (first := index.setdefault(key, path)) != path:
                raise InputError(f"{first} and {path} are named after the same pair. Remove one.")
    if missing := [name for name in wanted if name not in index]:
        raise InputError(f"{folder} lacks {len(missing)} of the {len(wanted)} pairs, such as {missing[0]}.png.")
    files = [index[name] for name in wanted]
    _check_shapes(files, shape)
    return files


def _check_shapes(files: Sequence[Path], shape: Size | None) -> None:
    """A padded image, or a strip of several, would be squeezed and score as nonsense."""
    for path in files[:: max(1, len(files) // 200)] if shape else ():
        if shape and not same_shape(size := picture_size(path), shape):
            raise InputError(
                f"{path} is {size[0]}x{size[1]}, and its target {shape[0]}x{shape[1]}. Cut it to the generated image "
                "alone or, if it is only stretched, give size=[HEIGHT,WIDTH]."
            )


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
    own = picture_size(real[keys[targets[0]]])
    size, shape = config.size or own, None if config.size else own
    sample = [real[keys[number]] for number in targets[:: max(1, len(targets) // 200)]]
    if shape and (odd := [path for path in sample if picture_size(path) != own]):
        raise InputError(f"The targets differ in size, such as {sample[0]} and {odd[0]}. Give size=[HEIGHT,WIDTH].")
    if pairs is None:
        _check_shapes(files := [made[key] for key in keys], shape)
    else:
        files = generated_files(generated, [(keys[source], keys[pose]) for source, pose in pairs], shape)

    used = np.unique(targets if pairs is None else pairs)
    images = image_files([real[keys[number]] for number in used], size, config.workers)
    groups = np.arange(len(keys)) if pairs is None else _linked(pairs, len(keys))
    thirds, has_third = (
        (None, None) if pairs is None else third_images(pairs, {n: keys[n] for n in used.tolist()}, groups)
    )
    joints = None
    if joint_table and set(MASKED) & set(config.names):
        joints = _joints(joint_table, real, [keys[number] for number in targets], size, shape)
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


def _joints(table: Path, real: dict[str, Path], keys: list[str], size: Size, own: Size | None) -> np.ndarray:
    """The table is in each target's own pixels."""
    given = read_joints(table, lambda name: key_among(real, name))
    if missing := [key for key in keys if key not in given]:
        raise InputError(f"{table} has no row for {len(missing)} targets, such as {missing[0]}.")
    poses = {key: rescale(given[key], own or picture_size(real[key]), size) for key in set(keys)}
    check_frame(table, poses, size)
    return np.stack([poses[key] for key in keys])
