"""From the cells' scores to the benchmark's answer."""

from collections.abc import Mapping
from typing import Any

from posesweep.experiments.statistics import paired_difference, summarise

METRICS = ("map", "map_trapezoid", "rank1", "rank5", "rank10")
_PROTOCOLS = {
    "strict": "Generators saw only the kept images.",
    "paper": "PAPER'S PROTOCOL: generators saw the withheld images and their poses, so gains are inflated.",
}


def result(spec: Mapping[str, Any], notes: Mapping[str, Any], items: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    cells = []
    groups: dict[tuple[str, float, str], dict[int, dict[str, float]]] = {}
    for place in notes["cells"]:
        item = items.get(place["key"], {})
        scores = {name.partition("/")[2]: value for name, value in item.get("metrics", {}).items()}
        done = item.get("state") == "COMPLETE"
        metrics = {name: scores[name] for name in (*METRICS, "queries", "skipped_queries")} if done else {}
        cell = {**place, "state": item.get("state", "PLANNED"), "run_id": item.get("run_id"), "metrics": metrics}
        cells.append(cell | {"reason": item.get("reason")})
        if done:
            groups.setdefault((cell["backbone"], cell["share"], cell["arm"]), {})[cell["seed"]] = metrics

    def maps(backbone: str, share: float, arm: str) -> dict[int, float]:
        return {seed: metrics["map"] for seed, metrics in groups.get((backbone, share, arm), {}).items()}

    table = []
    for backbone, share, arm in sorted(
        groups, key=lambda g: (list(spec["backbones"]).index(g[0]), g[1], list(spec["arms"]).index(g[2]))
    ):
        row: dict[str, Any] = {"backbone": backbone, "share": share, "arm": arm}
        row |= {name: summarise([m[name] for m in groups[backbone, share, arm].values()]) for name in METRICS}
        for control in ("none", "ordinary"):
            compared = arm not in ("none", control)
            difference = paired_difference(maps(backbone, share, arm), maps(backbone, share, control))
            row[f"versus_{control}"] = difference if compared else None
        table.append(row)
    return {
        "protocol": spec["protocol"],
        "evaluate_on": spec["evaluate_on"],
        "cells": cells,
        "table": table,
        "fillings": notes["fillings"],
    }


def caption(result: Mapping[str, Any]) -> str:
    data = "synthetic data" if result["tags"]["synthetic"] == "true" else result["tags"]["dataset"]
    text = (
        f"Scores in percent on the {result['evaluate_on']} identities of {data}: means over seeds, with 95% intervals. "
    )
    if missing := sum(cell["state"] != "COMPLETE" for cell in result["cells"]):
        text += f"{missing} of {len(result['cells'])} cells are not finished. "
    return text + _PROTOCOLS[result["protocol"]]


def text_rows(result: Mapping[str, Any]) -> list[list[str]]:
    """The table as people read it, headings first."""

    def number(summary: Mapping[str, Any], sign: str = "") -> str:
        mean = f"{100 * summary['mean']:{sign}.1f}"
        return mean if summary["low"] is None else f"{mean} ± {100 * (summary['high'] - summary['mean']):.1f}"

    headings = ["backbone", "share", "arm", "seeds", "mAP", "mAP (trapezoid)", "rank-1", "rank-5", "rank-10"]
    rows = [[*headings, "mAP against none", "against ordinary"]]
    for row in result["table"]:
        versus = [
            f"{number(d, '+')}, {d['verdict']}" if d else "" for d in (row["versus_none"], row["versus_ordinary"])
        ]
        scores = [number(row[name]) for name in METRICS]
        rows.append([row["backbone"], f"{row['share']:g}%", row["arm"], str(row["map"]["seeds"]), *scores, *versus])
    return rows
