"""Means over seeds with their 95% intervals, and what a difference amounts to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_HIGHER_IS_BETTER: tuple[str, ...] = ("ssim", "mask_ssim", "is", "mask_is", "pose_retrieval", "identity_retrieval")
_HIGHER_IS_BETTER += ("orientation_accuracy", "colour_edit", "colour_edit_alone", "colour_shown")


def higher_is_better(metric: str) -> bool:
    return metric in _HIGHER_IS_BETTER


def summarise(values: Sequence[float], comparisons: int = 1) -> dict[str, Any]:
    """The mean and Student's interval, widened by Bonferroni's rule for the pick of several. One value has none."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None, "seeds": 1}
    from scipy import stats

    half = float(stats.t.ppf(1 - 0.025 / comparisons, len(values) - 1) * stats.sem(values))
    return {"mean": mean, "low": mean - half, "high": mean + half, "seeds": len(values)}


def paired_difference(
    arm: Mapping[int, float], control: Mapping[int, float], comparisons: int = 1
) -> dict[str, Any] | None:
    """Over the seeds that both have: a seed fixes the subset, whose luck then cancels."""
    differences = [arm[seed] - control[seed] for seed in arm if seed in control]
    if not differences:
        return None
    summary = summarise(differences, comparisons)
    if summary["low"] is None:
        verdict = "one seed cannot tell"
    else:
        verdict = (
            "better" if summary["low"] > 0 else "worse" if summary["high"] < 0 else "not distinguishable from zero"
        )
    return summary | {"verdict": verdict}
