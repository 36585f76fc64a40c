"""From each run's scores to a table's rows: means, intervals, and paired differences."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from posesweep.experiments.runs import fetched
from posesweep.experiments.tables.published import published_rows
from posesweep.model.formats import SCORES, read_document
from posesweep.model.metrics.intervals import bootstrap_interval
from posesweep.reid.statistics import summarise

_HIGHER_IS_BETTER = ("ssim", "mask_ssim", "is", "mask_is", "pose_retrieval")

Scores = Mapping[str, Any]
"""As `posesweep.model.metrics.scoring.Scores`."""


def higher_is_better(metric: str) -> bool:
    return metric in _HIGHER_IS_BETTER


def result(spec: Mapping[str, Any], notes: Mapping[str, Any], items: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    cells: list[dict[str, Any]] = []
    documents: dict[str, dict[int | None, dict[str, Any]]] = {name: {} for name in spec["rows"]}
    for place in notes["cells"]:
        item, trained = items.get(place["key"], {}), items.get(place.get("generator", ""), {})
        if document := _document(item):
            documents[place["row"]][place["seed"]] = document
        cells.append(
            {key: place[key] for key in ("row", "seed", "checkpoint")}
            | {"state": item.get("state", "PLANNED"), "reason": trained.get("reason") or item.get("reason")}
            | {"run_id": trained.get("run_id"), "scores_run_id": item.get("run_id")}
            | {"metrics": document["scores"]["metrics"] if document else {}}
        )
    against, metrics = spec["against"] or list(spec["rows"])[-1], spec["evaluation"]["metrics"]
    scores = {name: {seed: one["scores"] for seed, one in runs.items()} for name, runs in documents.items()}
    table = []
    for name, row in spec["rows"].items():
        if runs := list(scores[name].values()):
            first, pairs = next(iter(documents[name].values())), _paired(scores[name], scores[against])
            inherited = None if row["base"] or row["runs"] or row["folder"] else spec["tuning"]
            table.append(
                {"row": name, "runs": len(runs), "tuning": row["tuning"] or inherited}
                | {key: first.get(key, row[key]) for key in ("parameters", "flop", "parsing")}
                | {"metrics": {metric: _estimate(metric, [(run, None) for run in runs]) for metric in metrics}}
                | {"differences": {m: _difference(m, pairs) for m in metrics if pairs and name != against}}
            )
    floors = _document(items.get(notes.get("floors", ""), {})) or {}
    protocols = [one["protocol"] for one in (floors, *(d for runs in documents.values() for d in runs.values())) if one]
    return {
        "best": None,  # Picking a winner here would be tuning on the scored pairs.
        "cells": cells,
        "table": table,
        "against": against,
        "floors": {name: floor["metrics"] for name, floor in floors.get("floors", {}).items()},
        "published": published_rows(spec["published"], notes["dataset"]),
        "metrics": metrics,
        "protocol": protocols[0] if protocols else None,
        "comparable": all(protocol == protocols[0] for protocol in protocols),
    }


def _document(item: Mapping[str, Any]) -> dict[str, Any] | None:
    if item.get("state") != "COMPLETE" or not item.get("checkpoint"):
        return None
    return read_document(fetched(f"{item['checkpoint']}/{SCORES}"))


def _paired(ours: Mapping[Any, Scores], theirs: Mapping[Any, Scores]) -> list[tuple[Scores, Scores | None]]:
    """Seed by seed where both rows have the same; otherwise in order, and a single run against each of the other's."""
    if ours.keys() == theirs.keys():
        return [(ours[seed], theirs[seed]) for seed in ours]
    if min(len(ours), len(theirs)) == 1:
        return [(one, other) for one in ours.values() for other in theirs.values()]
    return list(zip(ours.values(), theirs.values(), strict=False))


def _estimate(metric: str, runs: Sequence[tuple[Scores, Scores | None]]) -> dict[str, Any]:
    """The mean over runs, each less its counterpart if it has one. The two sources of error add in quadrature."""
    over_seeds = summarise([one["metrics"][metric] - (other["metrics"][metric] if other else 0) for one, other in runs])
    mean, halves = over_seeds["mean"], {}
    if over_seeds["low"] is not None:
        halves["seeds"] = over_seeds["high"] - mean
    if metric in runs[0][0]["sums"]:
        totals = [np.subtract(one["sums"][metric][0], other["sums"][metric][0] if other else 0) for one, other in runs]
        if interval := bootstrap_interval(np.stack([np.mean(totals, axis=0), runs[0][0]["sums"][metric][1]])):
            halves["people"] = (interval[1] - interval[0]) / 2
    half = math.hypot(*halves.values())
    return {"mean": mean, "low": mean - half if halves else None, "high": mean + half if halves else None} | {
        "over": " and ".join(halves) or None
    }


def _difference(metric: str, pairs: Sequence[tuple[Scores, Scores | None]]) -> dict[str, Any]:
    estimate, verdict = _estimate(metric, pairs), None
    if estimate["low"] is not None:
        above, below = estimate["low"] > 0, estimate["high"] < 0
        verdict = "unclear" if not (above or below) else "better" if above == higher_is_better(metric) else "worse"
    return estimate | {"verdict": verdict}
