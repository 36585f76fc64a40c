"""The benchmark's table as Markdown, CSV and LaTeX, and its plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posesweep.experiments.reid.table import METRICS, caption, text_rows
from posesweep.experiments.table_files import clear_results, write_csv, write_latex, write_markdown
from posesweep.platform.dotted import flatten

# Table 4 of Wang, Chen and Liu (2023): mAP on Market-1501 at 20, 40, 60, 80 and 100%.
_PAPER = {
    "resnet50": {"none": (28.7, 53.0, 59.4, 64.1, 68.4), "DSAT-GAN": (57.6, 60.1, 64.4, 67.2, 68.4)},
    "inception_v2": {"none": (15.9, 33.4, 41.8, 50.1, 53.3), "DSAT-GAN": (45.6, 48.3, 49.2, 52.1, 53.3)},
}


def write_reports(result: Mapping[str, Any], spec: Mapping[str, Any], folder: Path) -> None:
    clear_results(folder)
    if not result["table"]:
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_markdown(folder / "table.md", [(caption(result), text_rows(result))])
    write_latex(folder / "table.tex", [(caption(result), text_rows(result))])

    columns = ["protocol", "evaluate_on", "backbone", "share", "arm"]
    columns += [f"{name}.{part}" for name in METRICS for part in ("mean", "low", "high")] + ["map.seeds"]
    columns += [f"versus_{arm}.{part}" for arm in ("none", "ordinary") for part in ("mean", "low", "high", "verdict")]
    rows = ({key: result[key] for key in columns[:2]} | flatten(row) for row in result["table"])
    write_csv(folder / "table.csv", columns, rows)
    _plot(result, spec, folder / "map.png")


def _plot(result: Mapping[str, Any], spec: Mapping[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    backbones = list(dict.fromkeys(row["backbone"] for row in result["table"]))
    figure = Figure((max(7, 5 * len(backbones)), 4.5), layout="constrained")
    for axes, backbone in zip(figure.subplots(1, len(backbones), squeeze=False)[0], backbones, strict=True):
        for number, arm in enumerate(spec["arms"]):
            rows = [row for row in result["table"] if (row["backbone"], row["arm"]) == (backbone, arm)]
            shares = [row["share"] + 0.8 * (number - (len(spec["arms"]) - 1) / 2) for row in rows]  # Bars side by side.
            halves = [100 * ((row["map"]["high"] or row["map"]["mean"]) - row["map"]["mean"]) for row in rows]
            axes.errorbar(shares, [100 * row["map"]["mean"] for row in rows], halves, fmt="o-", capsize=3, label=arm)
        if (result["tags"]["dataset"], result["evaluate_on"]) == ("market-1501", "test"):
            published = _PAPER.get(spec["backbones"][backbone]["name"].partition(".")[0], {})
            for (arm, values), style in zip(published.items(), (":", "--"), strict=False):
                axes.plot((20, 40, 60, 80, 100), values, style, color="grey", label=f"{arm}, as published")
        axes.set(
            title=backbone, xlabel="share of the training images (%)", ylabel="mAP (%)", xlim=(0, 105), ylim=(0, None)
        )
        axes.legend()
    figure.supxlabel(caption(result), fontsize="small", wrap=True)
    figure.savefig(path, dpi=150)
