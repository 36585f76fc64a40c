"""`bench metrics`: SSIM and Mask-SSIM over the test pairs, beside the per-image scikit-image loop that peers use."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from posesweep.experiments.benchmarks.hardware import describe_hardware, peak_bytes
from posesweep.experiments.benchmarks.isolation import in_new_process
from posesweep.experiments.benchmarks.settings import data_folder
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.experiments.validation import validated
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.evaluation import ScoresConfig, references_of, scored_pairs
from posesweep.model.metrics.pose_mask import CLOSING, LIMBS, RADIUS
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.networks.weights import Weights
from posesweep.model.precision import best_device
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def stock_mask(joints: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    from skimage import draw, morphology

    mask, points = np.zeros(size, bool), joints[:, ::-1].astype(float)
    for start, end in points[LIMBS]:
        if (length := np.hypot(*(end - start))) > 0:
            side = RADIUS * np.array([start[1] - end[1], end[0] - start[0]]) / length
            corners = np.array([start + side, start - side, end - side, end + side])
            mask[draw.polygon(corners[:, 0], corners[:, 1], size)] = True
    for point in points[np.isfinite(points[:, 0])]:
        mask[draw.disk(point, RADIUS, shape=size)] = True
    return np.asarray(morphology.closing(mask, np.ones((CLOSING, CLOSING))))


def stock_ssim(generated: np.ndarray, target: np.ndarray, data_range: float = 255) -> float:
    from skimage.metrics import structural_similarity

    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return float(structural_similarity(generated, target, channel_axis=2, data_range=data_range, **window))


def _stock(config: ScoresConfig) -> dict[str, float]:
    data, values = PreparedData(Path(config.data)), []
    for source, target in scored_pairs(data, config):
        ours, theirs, mask = data.images[source], data.images[target], stock_mask(data.joints[target], data.size)
        values.append((stock_ssim(ours, theirs), stock_ssim(ours * mask[..., None], theirs * mask[..., None])))
    return dict(zip(config.names, np.mean(values, axis=0).tolist(), strict=True))


def _ours(config: ScoresConfig) -> dict[str, float]:
    references = references_of(PreparedData(Path(config.data)), config)
    scores, _ = Scorer(config, references, Weights(), best_device(), None).score(references.sources)
    assert scores is not None
    return scores.metrics


def _timed(side: Callable[[ScoresConfig], dict[str, float]], config: ScoresConfig) -> dict[str, float]:
    side(config.model_copy(update={"pairs": 1}))  # Imports.
    started = time.perf_counter()
    values = side(config)
    seconds = time.perf_counter() - started
    return {"seconds": round(seconds, 2), "peak_memory_mb": peak_bytes() >> 20, **values}


def bench_metrics(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """Each side has a process of its own, and scores the sources as if they were generated. Ours adds intervals."""
    if not find_spec("skimage"):
        raise UsageError("The baseline needs scikit-image: pip install scikit-image.")
    values = parse_overrides(overrides)
    if unknown := values.keys() - {"data", "pairs", "batch_size"}:
        raise UsageError(f"{min(unknown)}: this benchmark takes data, pairs and batch_size.")
    values |= {"data": data_folder(values.get("data"), workspace)}
    config = validated(ScoresConfig, values | {"metrics": ["ssim", "mask_ssim"], "floors": False})
    data = PreparedData(Path(config.data))
    ours, stock = (in_new_process(_timed, side, config) for side in (_ours, _stock))
    return {
        "ratio": round(stock["seconds"] / ours["seconds"], 2),
        "ours": ours,
        "baseline": stock,
        "work": {"pairs": len(scored_pairs(data, config)), "size": list(data.size)},
        "data": data.manifest["dataset"],
        "hardware": describe_hardware(),
    }
