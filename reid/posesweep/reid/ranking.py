"""Mean average precision and rank-k, by cosine distance. Only the ranks of the true matches are ever computed."""

import logging
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from posesweep.model.errors import InputError

logger = logging.getLogger(__name__)

RANKS = (1, 5, 10)
_TIE = 1e-6  # A matrix product rounds equal rows differently, depending on where they stand.
_BLOCK = 2**25  # Similarities held at once: 128 MB, however large the gallery.


@dataclass(frozen=True)
class Side:
    """The queries or the gallery: features (N, D), and an identity and a camera for each."""

    features: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray


def _lengths(name: str, side: Side) -> np.ndarray:
    features = side.features
    if features.ndim != 2 or not features.size or {side.identities.shape, side.cameras.shape} != {features.shape[:1]}:
        raise InputError(
            f"The {name} needs features of shape (images, dimensions) and one identity and camera per image; "
            f"the shapes are {features.shape}, {side.identities.shape} and {side.cameras.shape}."
        )
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features))
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise InputError(f"{len(bad)} {name} features are NaN, infinite or all zero, the first in row {bad[0]}.")
    return lengths


def score_ranking(query: Side, gallery: Side, junk: int | None = None) -> dict[str, Any]:
    """Gallery images of identity `junk` are ignored, and for each query those of its own identity and camera.

    Images that tie with a match count as ranked before it, so that the gallery's order never matters.
    """
    query, gallery = (
        Side(s.features.astype(np.float32, copy=False), s.identities, s.cameras) for s in (query, gallery)
    )
    query_lengths, gallery_lengths = _lengths("query", query), _lengths("gallery", gallery)
    if query.features.shape[1] != gallery.features.shape[1]:
        raise InputError(
            f"Queries have {query.features.shape[1]} dimensions, and the gallery {gallery.features.shape[1]}."
        )
    order = np.argsort(gallery.identities, kind="stable")
    starts, ends = (np.searchsorted(gallery.identities[order], query.identities, side) for side in ("left", "right"))
    ignored = np.flatnonzero(gallery.identities == junk) if junk is not None else np.empty(0, int)
    rows, seconds, block = [], 0.0, max(1, _BLOCK // len(order))
    for first in range(0, len(starts), block):
        similarities = (
            query.features[first : first + block] / query_lengths[first : first + block, None] @ gallery.features.T
        )
        similarities /= gallery_lengths
        started = time.perf_counter()
        for index, row in enumerate(similarities, start=first):
            own = order[starts[index] : ends[index]]
            matches = np.sort(row[own[gallery.cameras[own] != query.cameras[index]]])
            if len(matches) and query.identities[index] != junk:
                row[own] = row[ignored] = -np.inf
                rows.append(_score_query(matches, np.sort(row[row >= matches[0] - _TIE])))
        seconds += time.perf_counter() - started
    skipped = len(starts) - len(rows)
    if not rows:
        single = len(np.union1d(query.cameras, gallery.cameras)) == 1
        cause = "all images are from one camera" if single else "none has its identity there under another camera"
        raise InputError(f"No query has a match in the gallery: {cause}.")
    if skipped:
        logger.warning("%d of %d queries have no match under another camera, and are left out.", skipped, len(starts))
    step, trapezoid, first_rank = np.array(rows).T
    return {
        "map": float(step.mean()),
        "map_trapezoid": float(trapezoid.mean()),
        **{f"rank{k}": float((first_rank <= k).mean()) for k in RANKS},
        "queries": len(rows),
        "skipped_queries": skipped,
        "seconds": seconds,
    }


def _score_query(matches: np.ndarray, others: np.ndarray) -> tuple[float, float, int]:
    """Both average precisions and the first match's rank, from ascending similarities. Hit k stands at rank r."""
    hits = len(matches) - np.searchsorted(matches, matches - _TIE)
    misses = len(others) - np.searchsorted(others, matches - _TIE)
    ranks = hits + misses
    precision = hits / ranks
    before = np.where(ranks == 1, 1, (hits - 1) / np.maximum(ranks - 1, 1))
    return precision.mean(), (precision + before).mean() / 2, misses[-1] + 1
