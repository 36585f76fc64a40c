"""A table as people read it: in the terminal, and as Markdown, LaTeX and CSV."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posesweep.experiments.statistics import higher_is_better
from posesweep.experiments.table_files import Rows, clear_results, write_csv, write_latex, write_markdown
from posesweep.platform.dotted import flatten

Result = Mapping[str, Any]


def _heading(metric: str) -> str:
    return f"{metric} {'↑' if higher_is_better(metric) else '↓'}"


def _decimals(estimates: list[Result]) -> int:
    """For a column: two digits of its narrowest interval, but at most five of its largest figure; else four."""
    largest = max((abs(value) for e in estimates for value in (e["mean"], e["high"] or 0)), default=0) or 1
    digits, halves = 4 - math.ceil(math.log10(largest)), [e["high"] - e["mean"] for e in estimates if e["high"]]
    narrowest = min(filter(None, halves), default=None)
    return max(0, min(8, min(digits + 1, 1 - math.floor(math.log10(narrowest))) if narrowest else digits))


def _cells(rows: list[Result], key: str, metrics: list[str], sign: str = "") -> tuple[list[list[str]], dict[str, int]]:
    """The measured rows, and each column's decimals."""
    decimals = {name: _decimals([row[key][name] for row in rows if name in row[key]]) for name in metrics}

    def cell(estimate: Result | None, places: int) -> str:
        if estimate is None:
            return ""
        half = "" if estimate["low"] is None else f" ± {estimate['high'] - estimate['mean']:.{places}f}"
        return f"{estimate['mean']:{sign}.{places}f}{half} {estimate.get('verdict') or ''}".strip()

    return [[row["row"], *(cell(row[key].get(name), decimals[name]) for name in metrics)] for row in rows], decimals


def _all_metrics(result: Result) -> list[str]:
    return list(dict.fromkeys([*result["metrics"], *(name for row in result["published"].values() for name in row)]))


def captioned_tables(result: Result, with_published: bool = True) -> list[tuple[str, Rows]]:
    """The scores, the differences, and what each row cost."""
    published = result["published"] if with_published else {}
    metrics, rows = _all_metrics(result) if published else result["metrics"], result["table"]
    measured, decimals = _cells(rows, "metrics", metrics)
    scores = [["", *map(_heading, metrics)], *measured]
    printed = dict.fromkeys(metrics, 3) | {"lpips": 4}
    for kind, others, places in (("Floor", result["floors"], decimals), ("Published", published, printed)):
        for label, values in others.items():
            figures = [f"{values[name]:.{places[name]}f}" if name in values else "" for name in metrics]
            scores.append([f"{kind}: {label.replace('_', ' ')}", *figures])
    tables: list[tuple[str, Rows]] = [(_caption(result, bool(published)), scores)]

    if compared := [row for row in rows if row["differences"]]:
        differences = [["", *map(_heading, result["metrics"])]]
        differences += _cells(compared, "differences", result["metrics"], "+")[0]
        tables.append((f"Each row less {result['against']}, on the same pairs, with 95% intervals.", differences))

    def scaled(value: float | None, unit: float) -> str:
        return "not stated" if value is None else f"{value / unit:.3g}"

    costs = [["", "runs", "parameters (M)", "GFLOP an image", "tuning", "parsing"]]
    for row in rows:
        counts = [str(row["runs"]), scaled(row["parameters"], 1e6), scaled(row["flop"], 1e9)]
        costs.append([row["row"], *counts, row["tuning"] or "not stated", row["parsing"] or "not stated"])
    return [*tables, ("What each row took.", costs)]


def _caption(result: Result, with_published: bool) -> str:
    protocol = result["protocol"]
    data = "synthetic data" if protocol["synthetic"] else protocol["dataset"]
    text = (
        f"{protocol['pairs']:,} {protocol['split']} pairs of {data} at {protocol['size'][0]}x{protocol['size'][1]}, "
        f"protocol {protocol['name']}."
    )
    over = " ".join(str(estimate["over"]) for row in result["table"] for estimate in row["metrics"].values())
    sources = {"seeds": "over a row's runs", "people": "over people for means over pairs"}
    if covered := [words for source, words in sources.items() if source in over]:
        text += f" Intervals are 95%, {', and '.join(covered)}."
    if any(row["runs"] == 1 for row in result["table"]):
        text += " A row of one run says nothing of how another seed would do."
    if missing := sum(not cell["metrics"] for cell in result["cells"]):
        text += f" {missing} of {len(result['cells'])} runs are not scored."
    if not result["comparable"]:
        text += " THE ROWS ARE NOT COMPARABLE: a network's weights changed while they were scored."
    if with_published:
        text += " Published rows are from Wang, Chen and Liu (2023), under an unstated protocol, and not comparable."
    return text


def write_reports(result: Result, spec: Result, folder: Path) -> None:
    clear_results(folder)
    if not result["table"]:
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_markdown(folder / "table.md", captioned_tables(result))
    write_latex(folder / "table.tex", captioned_tables(result))
    (folder / "protocol.json").write_text(json.dumps(result["protocol"], indent=1))

    columns = ["source", "row", "runs", "parameters", "flop", "tuning", "parsing"]
    columns += [f"{name}.{part}" for name in _all_metrics(result) for part in ("mean", "low", "high", "over")]
    columns += [
        f"differences.{name}.{part}" for name in result["metrics"] for part in ("mean", "low", "high", "verdict")
    ]
    lines = [flatten({**row, **row["metrics"], "source": "measured"}) for row in result["table"]]
    for source, rows in (("floor", result["floors"]), ("published", result["published"])):
        lines += [
            {"source": source, "row": name} | {f"{m}.mean": v for m, v in row.items()} for name, row in rows.items()
        ]
    write_csv(folder / "table.csv", columns, lines)
