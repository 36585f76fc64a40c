"""Results as terminal tables. Users' text goes in as Text, never as markup."""

import shlex
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

Result = Mapping[str, Any]
_STYLES = {"RUNNING": "cyan", "COMPLETE": "green", "FAILED": "red", "PRUNED": "dim", "PAUSED": "yellow"}


def cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{item:.2f}" if isinstance(item, float) else cell(item) for item in value.values())
    if isinstance(value, list):
        return ",".join(map(cell, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        result.add_column(Text(heading), overflow="fold")
    for row in rows:
        result.add_row(*(value if isinstance(value, Text) else Text(cell(value)) for value in row))
    return result


_SIZES = {"memory_gb": "memory of a trial, GB", "gpu_memory_gb": "GPU memory of a trial, GB", "disk_gb": "disk, GB"}
_COUNTED = {"search": "trials", "confirm": "confirmation runs", "test": "test scores"}
_BEST_ONLY = ("val/kid", "val/colour", "val/identity")  # A list of trials has no room for them.


def _ordered(result: Result) -> list[Result]:
    """Running trials, then the ranking, then the rest."""
    sign = -1 if result.get("direction") == "maximize" else 1

    def place(trial: Result) -> tuple[int, float]:
        group = ["RUNNING", "COMPLETE", "PAUSED", "PRUNED", "FAILED", "PLANNED"].index(trial["state"])
        ranked = trial["state"] == "COMPLETE" and trial["value"] is not None  # A list's items have no objective.
        return group, sign * trial["value"] if ranked else trial["number"]

    return sorted(result["trials"], key=place)


def _floor_metrics(floors: Result, objective: str | None) -> list[str]:
    return [name for name in next(iter(floors.values()), ()) if name != objective and not name.startswith(_BEST_ONLY)]


def _short(metric: str) -> str:
    return metric.removeprefix("val/").replace("_", "\n", 1)


def _trials(result: Result, most: int) -> RenderableType:
    trials, objective, floors = _ordered(result), result.get("objective"), result.get("floors") or {}
    labelled = any(trial.get("label") for trial in trials)
    params = trials[0]["params"] if trials and not labelled else {}
    metrics = [objective] if objective else []
    metrics += result.get("other_objectives") or _floor_metrics(floors, objective)
    headings = ["trial", "state", "step", *map(_short, metrics)]
    for key, value in params.items():
        names = "\n" + " ".join(f"{name:<4.4}" for name in value) if isinstance(value, Mapping) else ""
        headings.append(key.rpartition(".")[2] + names)
    rows: list[list[Any]] = []
    for trial in trials[:most]:
        step = f"{trial['step']}/{trial['total_steps']}" if trial.get("total_steps") else ""
        scores = [trial.get("metrics", {}).get(name) for name in metrics]
        state = Text(trial["state"], _STYLES.get(trial["state"], ""))
        rows.append(
            [
                trial["label" if labelled else "number"],
                state,
                step,
                *scores,
                *(trial["params"].get(key) for key in params),
            ]
        )
    rest = [Text(f"and {len(trials) - most} more; --json lists all.", "dim")] if len(trials) > most else []
    return Group(table(headings, rows), *rest)


def _heading(result: Result) -> Text:
    text = Text.assemble((result["name"], "bold"), f": {result['state']}")
    if result["kind"] != "train" and "trials" in result:
        done = sum(trial["state"] in ("COMPLETE", "PRUNED", "FAILED") for trial in result["trials"])
        text.append(
            f", {done} of {result['planned_trials']} {_COUNTED.get(stage := result.get('stage', 'search'), stage)} done"
        )
    if result.get("seconds_left") is not None:
        text.append(f", about {timedelta(seconds=round(result['seconds_left']))} left")
    if result.get("tags", {}).get("synthetic") == "true":
        text.append(" (synthetic data)", "yellow")
    return text


def progress(result: Result, height: int) -> RenderableType:
    return Group(_heading(result), _trials(result, max(3, height - 8)))


def _work(result: Result) -> Iterable[RenderableType]:
    if "work" in result:
        yield table(["stage", "item", "steps"], (item.values() for item in result["work"]))
    elif result["state"] != "finished" and result.get("trials"):
        yield _trials({**result, "floors": {}}, 10)


def _comparison(result: Result) -> Iterable[RenderableType]:
    from posesweep.experiments.tables.reports import captioned_tables

    for caption, (headings, *rows) in captioned_tables(result, with_published=False) if result["table"] else ():
        yield Group(Text(), Text(caption), table([heading.replace("_", "\n", 1) for heading in headings], rows))


def scoring(result: Result, label: str) -> RenderableType:
    """Of `evaluate` and `score images`: a line for each metric."""
    protocol, floors = result["protocol"], result["floors"]
    rows = []
    for name, value in result["metrics"].items():
        interval = result["intervals"][name]
        network = protocol["networks"].get(name, {}).get("network")
        span = interval and f"{interval[0]:.4g} to {interval[1]:.4g}"
        rows.append([name, value, span, *(floor.get(name) for floor in floors.values()), network])
    headings = ["", label, "95% interval", *(name.replace("_", "\n") for name in floors), "network"]
    where = f" {protocol['split']} pairs of {protocol['dataset']}" if "split" in protocol else " pairs"
    note = (
        f"{protocol['pairs']:,}{where}{' (synthetic data)' * bool(protocol.get('synthetic'))} at "
        f"{protocol['size'][0]}x{protocol['size'][1]}, protocol {protocol['name']}; --json states all of it."
    )
    if skipped := protocol.get("targets_without_joints"):
        note += f" Masked metrics leave out {skipped} targets that have no joints."
    if "poses" in protocol:
        note += f" The poses are {protocol['poses']}, and the captions {protocol['captions'] or 'those of the data'}."
    if judge := protocol.get("colour_judge"):
        note += f" On {judge['garments']:,} real garments the colour judge is right for {judge['accuracy']:.0%}."
    return Group(table(headings, rows), Text(), Text(note))


def _benchmark(result: Result) -> Iterable[RenderableType]:
    from posesweep.experiments.reid.table import caption, text_rows

    yield Text()
    headings = ["share", "seed", "kept images", "generated", "identities with no usable source"]
    yield table(headings, (filling.values() for filling in result["fillings"]))
    if result["table"]:
        headings, *rows = text_rows(result)
        # Two tables, to fit a terminal: the scores, and the differences.
        yield Group(Text(), table(headings[:-2], (row[:-2] for row in rows)), Text())
        yield table(headings[:3] + headings[-2:], (row[:3] + row[-2:] for row in rows if row[-2]))
        yield Text(caption(result))


def _estimate(result: Result) -> Iterable[RenderableType]:
    if not (estimate := result.get("estimate")):
        return
    if cases := [estimate[case] for case in ("expected", "worst_case") if case in estimate]:
        rows: list[list[Any]] = [
            ["steps", *(f"{case['steps']:,}" for case in cases)],
            [f"{estimate['device']} hours", *(f"{case['device_hours']:.3g}" for case in cases)],
            [
                f"wall time, {estimate['concurrent']} at once",
                *(timedelta(seconds=round(c["wall_hours"] * 3600)) for c in cases),
            ],
            *([label, *(f"{case[key]:.3g}" for case in cases)] for key, label in _SIZES.items() if cases[0][key]),
        ]
        yield Group(Text(), table(["", "expected", "worst case"], rows))
    yield Group(Text(), Text(estimate["basis"]))


def _conclusion(result: Result) -> Iterable[RenderableType]:
    if confirmation := result.get("confirmation"):
        keys = ("label", "search_value", "mean", "low", "high")
        rows = ([candidate[key] for key in keys] for candidate in confirmation["candidates"])
        yield Group(Text(), table(["", "in the search", "on fresh seeds", "95% from", "to"], rows))
    if "verdict" in result:
        yield Group(Text(), Text(result["verdict"], "bold"))
    if front := result.get("pareto_front"):
        yield Text(f"On the Pareto front: trials {', '.join(map(str, front))}.")
    if test := result.get("test"):
        yield Text("On the test set: " + ", ".join(f"{name} {cell(value)}" for name, value in test["metrics"].items()))


def study(result: Result, where: str) -> RenderableType:
    """`where` holds the options that later commands need to find the study."""
    name = shlex.quote(result["name"])
    if "job_id" in result and result["state"] == "running":
        return Text(f"{name} runs as job {result['job_id']}.\nWatch it: posesweep status {name}{where}")
    parts: list[RenderableType] = [_heading(result)]
    if result["kind"] in ("reid", "table"):
        return Group(*parts, *_work(result), *(_benchmark if result["kind"] == "reid" else _comparison)(result))
    floors = result.get("floors") or {}
    scores = {name.replace("_", " "): values for name, values in floors.items()}
    if result["kind"] == "sweep":
        parts.append(_trials(result, 30))
        parts += [Text(f"Trial {t['number']}: {t['reason']}", "red") for t in result["trials"] if t.get("reason")][:5]
        scores = {f"trial {best['number']} (best)": best["metrics"], **scores} if (best := result["best"]) else {}
    else:
        parts.append(Text(f"Step {result['steps']}. Checkpoint: {result['checkpoint'] or 'none'}"))
        scores = {"this run": result["metrics"], **scores}
    if names := list(next(iter(floors.values()), None) or scores.get("this run") or ()) if scores else []:
        rows = ([label, *(values.get(metric) for metric in names)] for label, values in scores.items())
        parts += [Text(), table(["", *map(_short, names)], rows)]
    parts += [*_estimate(result), *_conclusion(result)]
    parts += [Text(flag, "yellow") for flag in result.get("flags", [])]
    return Group(*parts)


def next_steps(result: Result, where: str) -> list[str]:
    """Lines to print unwrapped, so that their commands can be copied."""
    lines: list[str] = []
    if result["state"] == "dry run" or ("trials" not in result and "job_id" in result):
        return lines
    if result["state"] in ("stopped", "failed"):
        lines += [f"Reason: {result['reason']}", f"Continue: posesweep resume {shlex.quote(result['name'])}{where}"]
    elif result.get("reason"):
        lines.append(result["reason"])
    lines += [f"Wrote {path}" for path in result.get("paths", [])]
    if result.get("winner_spec") and "--address" not in where:
        lines.append(f"Train the winner: posesweep train {shlex.quote(result['winner_spec'])}{where}")
    if result.get("best"):
        lines.append(f"Read what it found: posesweep report {shlex.quote(result['name'])}{where}")
    if not result.get("local") and "--address" not in where:
        lines.append(f"Compare the runs in MLflow: posesweep ui{where}")
    return lines


def written(result: Result) -> Text:
    paths = result["paths"]
    shown = paths if len(paths) <= 10 else [f"{len(paths):,} images, from {paths[0]} on"]
    lines = [
        f"Step {number}: {'new' if step['new_pose'] else 'same'} pose, facing {step['orientation'] or 'any way'}."
        for number, step in enumerate(result.get("steps", ()), 1)
    ]
    lines += [f"Wrote {path}" for path in [*shown, *result.get("sheets", ())]]
    return Text("\n".join(lines), overflow="ignore", no_wrap=True)


def fields(values: Mapping[str, Any]) -> Text:
    width = max(map(len, values)) + 2
    return Text(
        "\n".join(f"{key:<{width}}{cell(value)}" for key, value in values.items()), overflow="ignore", no_wrap=True
    )
