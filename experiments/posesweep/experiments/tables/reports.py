"""A table as people read it: in the terminal, and as Markdown, LaTeX and CSV."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posesweep.experiments.table_files import Rows, clear_results, write_csv, write_latex, write_markdown
from posesweep.experiments.tables.table import higher_is_better
from posesweep.platform.dotted import flatten

Result = Mapping[str, Any]


def _heading(metric: str) -> str:
    return f"{metric} {'↑' if higher_is_better(metric) else '↓'}"


def _number(value: float | None, sign: str = "") -> str:
    return "" if value is None else f"{value:{sign}.{3 if abs(value) < 10 else 1}f}"


def _estimate(estimate: Result | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    half = "" if estimate["low"] is None else f" ± {_number(estimate['high'] - estimate['mean'])}"
    return f"{_number(estimate['mean'], sign)}{half} {estimate.get('verdict') or ''}".strip()


def _all_metrics(result: Result) -> list[str]:
    return list(dict.fromkeys([*result["metrics"], *(name for row in result["published"].values() for name in row)]))


def captioned_tables(result: Result, with_published: bool = True) -> list[tuple[str, Rows]]:
    """The scores, the differences, and what each row cost."""
    published = result["published"] if with_published else {}
    metrics, rows = _all_metrics(result) if published else result["metrics"], result["table"]
    scores = [["", *map(_heading, metrics)]]
    scores += [[row["row"], *(_estimate(row["metrics"].get(name)) for name in metrics)] for row in rows]
    others = {f"Floor: {name.replace('_', ' ')}": values for name, values in result["floors"].items()}
    others |= {f"Published: {name}": values for name, values in published.items()}
    scores += [[label, *(_number(values.get(name)) for name in metrics)] for label, values in others.items()]
    tables: list[tuple[str, Rows]] = [(_caption(result, bool(published)), scores)]

    if compared := [row for row in rows if row["differences"]]:
        differences = [["", *map(_heading, result["metrics"])]]
        differences += [[row["row"], *(_estimate(d, "+") for d in row["differences"].values())] for row in compared]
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
        f"protocol {protocol['name']}. Intervals are 95%, over a row's runs and, for means over pairs, over people."
    )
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
    folder.mkdir(parents=True)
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
