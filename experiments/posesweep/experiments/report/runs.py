"""The pages of a single run and of a grid, and what a run has left on storage."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posesweep.experiments.report.figures import BLUE, axis, figure, lines
from posesweep.experiments.report.page import Page, Section, new_page, picture, table
from posesweep.model.context import LocalContext

if TYPE_CHECKING:
    from posesweep.platform.plan import Plan, TrialRecord
    from posesweep.platform.status import Status

logger = logging.getLogger(__name__)

Result = Mapping[str, Any]
_MOST_CURVES = 24


def stored_file(location: str) -> bytes | None:
    from posesweep.platform.storage.folder import Stored

    try:
        return Stored(location).read()
    except OSError as error:
        logger.warning("The report goes without %s: %s", location, error)
        return None


def last_sheet(caption: str, plan: "Plan", trial: "TrialRecord") -> tuple[str, str] | None:
    from posesweep.platform.storage.folder import Stored

    folder = Stored(plan.trial_location(trial.stage, trial.key)) / "images"
    try:
        newest = max(
            folder.files(), key=lambda name: (name.rpartition("/")[2], name.startswith("samples/")), default=None
        )
    except OSError as error:
        logger.warning("The report goes without %s: %s", folder.location, error)
        return None
    png = newest and stored_file((folder / newest).location)
    return picture(caption, png) if png else None


def _run_page(result: Result, curves: Mapping[str, Mapping[int, float]], sheet: tuple[str, str] | None) -> Page:
    scores = {"this run": result["metrics"], **{name.replace("_", " "): one for name, one in result["floors"].items()}}
    names = sorted(result["metrics"], key=lambda name: not name.startswith("val/"))
    rows = ([name, *(one.get(name) for one in scores.values())] for name in names)
    moving = [name for name in names if len(set(curves.get(name, {}).values())) > 1][:_MOST_CURVES]
    plots = [
        figure([lines(name, {name: curves[name]}, BLUE, 2)], xaxis=axis("step"), yaxis=axis(name)) for name in moving
    ]
    sections: list[Section | None] = [
        {"title": "Scores", "tables": [table(["", *scores], rows)]},
        {"title": "Samples", "pictures": [sheet]} if sheet else None,
        {"title": "Learning curves", "figures": plots} if plots else None,
    ]
    return new_page(result, f"One run, on one seed, at step {result['steps']:,}.", sections)


def run_page(status: "Status", result: Result) -> Page:
    from posesweep.platform.storage.folder import Stored
    from posesweep.platform.storage.journal import read_segments

    curves: dict[str, dict[int, float]] = defaultdict(dict)
    for trial in status.trials:
        for segment in read_segments(Stored(status.plan.trial_location(trial.stage, trial.key)), 0):
            for name, step, value, _ in segment["points"]:
                curves[name][step] = value
    return _run_page(result, curves, next((last_sheet("The last sheet", status.plan, t) for t in status.trials), None))


def local_run_page(result: Result, folder: Path) -> Page:
    context, sheets = LocalContext(folder), sorted(folder.glob("images/*/*.png"), key=lambda path: path.name)
    curves = {name: context.curve(name) for name in result["metrics"]}
    return _run_page(result, curves, picture("The last sheet", sheets[-1].read_bytes()) if sheets else None)


def grid_page(result: Result) -> Page:
    from posesweep.experiments.reid.table import caption, text_rows
    from posesweep.experiments.tables.reports import captioned_tables

    if not result["table"]:
        return new_page(result, "Nothing has been scored yet.", [])
    tables = [(caption(result), text_rows(result))] if result["kind"] == "reid" else captioned_tables(result)
    sections: list[Section] = [
        {"title": f"Table {number}", "notes": [text], "tables": [table(rows[0], rows[1:])]}
        for number, (text, rows) in enumerate(tables, 1)
    ]
    done = sum(cell["state"] == "COMPLETE" for cell in result["cells"])
    return new_page(result, f"{done} of {len(result['cells'])} cells are complete.", sections)
