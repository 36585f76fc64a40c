"""From each run's scores to a table's rows: means, intervals, and paired differences."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from posesweep.experiments.runs import fetched
from posesweep.experiments.statistics import higher_is_better, summarise
from posesweep.experiments.tables.published import published_rows
from posesweep.model.formats import SCORES, read_document
from posesweep.model.metrics.intervals import bootstrap_interval

Runs = Mapping[int | None, Mapping[str, Any]]
"""A row's `posesweep.model.metrics.scoring.Scores`, by seed."""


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
        if runs := scores[name]:
            first, control = next(iter(documents[name].values())), name != against and scores[against]
            inherited = None if row["base"] or row["runs"] or row["folder"] else spec["tuning"]
            table.append(
                {"row": name, "runs": len(runs), "tuning": row["tuning"] or inherited}
                | {key: first.get(key, row[key]) for key in ("parameters", "flop", "parsing")}
                | {"metrics": {metric: _estimate(metric, runs) for metric in metrics}}
                | {"differences": {m: _difference(m, runs, control) for m in metrics} if control else {}}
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


def _estimate(metric: str, ours: Runs, theirs: Runs | None = None) -> dict[str, Any]:
    """The mean over runs, less that of `theirs`. Errors from seeds and from people add in quadrature."""

    def values(runs: Runs) -> np.ndarray:
        return np.array([run["metrics"][metric] for run in runs.values()])

    def totals(runs: Runs) -> np.ndarray:
        return np.mean([run["sums"][metric][0] for run in runs.values()], axis=0)

    samples = [values(ours), *([-values(theirs)] if theirs else [])]
    if theirs and len(shared := [seed for seed in ours if seed in theirs]) > 1:  # A seed's luck then cancels.
        ours, theirs = ({seed: runs[seed] for seed in shared} for runs in (ours, theirs))
        samples = [values(ours) - values(theirs)]
    summaries, halves = [summarise(sample.tolist()) for sample in samples], {}
    if spreads := [summary["high"] - summary["mean"] for summary in summaries if summary["high"] is not None]:
        halves["seeds"] = math.hypot(*spreads)
    if sums := next(iter(ours.values()))["sums"].get(metric):
        interval = bootstrap_interval(np.stack([totals(ours) - (totals(theirs) if theirs else 0), sums[1]]))
        halves |= {"people": (interval[1] - interval[0]) / 2} if interval else {}
    mean, half = sum(summary["mean"] for summary in summaries), math.hypot(*halves.values())
    low, high = (mean - half, mean + half) if halves else (None, None)
    return {"mean": mean, "low": low, "high": high, "over": " and ".join(halves) or None}


def _difference(metric: str, ours: Runs, theirs: Runs) -> dict[str, Any]:
    estimate, verdict = _estimate(metric, ours, theirs), None
    if estimate["low"] is not None:
        above, below = estimate["low"] > 0, estimate["high"] < 0
        verdict = "unclear" if not (above or below) else "better" if above == higher_is_better(metric) else "worse"
    return estimate | {"verdict": verdict}
