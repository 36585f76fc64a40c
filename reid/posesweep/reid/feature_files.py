"""Scoring anyone's features, from an .npz file."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.model.data.archives import check_size
from posesweep.model.data.market import JUNK, parse_name
from posesweep.model.errors import InputError
from posesweep.reid.ranking import Side, score_ranking

logger = logging.getLogger(__name__)


def score_file(path: Path) -> dict[str, Any]:
    """`query_features` and `gallery_features`, each with Market-style `_names`, or `_identities` and `_cameras`."""
    if path.exists() and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file. Write it with numpy.savez.")
    with np.load(path) as file:
        check_size(file.zip)
        arrays = {name: _array(file, name, path) for name in file.files}
    by_name = "query_identities" not in arrays
    wanted = ("features", "names") if by_name else ("features", "identities", "cameras")
    if missing := [
        name for side in ("query", "gallery") for part in wanted if (name := f"{side}_{part}") not in arrays
    ]:
        raise InputError(f"{path} lacks {', '.join(missing)}. It holds {', '.join(arrays) or 'nothing'}.")
    labels = [_labels(arrays, side, by_name, path) for side in ("query", "gallery")]
    if len({(identities.dtype.kind == "U", cameras.dtype.kind == "U") for identities, cameras in labels}) > 1:
        raise InputError(f"{path} labels one side with text and the other with numbers.")
    if not by_name and (labels[1][0] == JUNK).any():
        logger.warning("Identity -1 is ranked as an ordinary person. For Market-1501's rules, give the names.")
    query, gallery = Side(arrays["query_features"], *labels[0]), Side(arrays["gallery_features"], *labels[1])
    return score_ranking(query, gallery, JUNK if by_name else None)


def _array(file: Any, name: str, path: Path) -> np.ndarray:
    try:
        array = file[name]
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: {name} is damaged, or holds Python objects. Save numbers and plain strings."
        ) from error
    if name.endswith("_features") and array.dtype.kind not in "fiub":
        raise InputError(f"{path}: {name} must hold numbers.")
    return np.asarray(array.astype(str) if array.dtype.kind == "S" else array)


def _labels(arrays: dict[str, np.ndarray], side: str, by_name: bool, path: Path) -> tuple[np.ndarray, np.ndarray]:
    if not by_name:
        return arrays[f"{side}_identities"].ravel(), arrays[f"{side}_cameras"].ravel()
    parsed = np.array([parse_name(str(name), f"{path}: {name}") for name in arrays[f"{side}_names"].ravel()]).reshape(
        -1, 2
    )
    return parsed[:, 0], parsed[:, 1]
