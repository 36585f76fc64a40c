"""`bench scale`: what the platform itself costs per trial, and whether that grows with the sweep."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from posesweep.experiments.benchmarks.hardware import describe_hardware, peak_bytes
from posesweep.experiments.benchmarks.isolation import in_new_process


class Bowl(BaseModel):
    x: float = 0
    y: float = 0

    def height(self) -> float:
        return (self.x - 0.3) ** 2 + (self.y + 0.2) ** 2


def trivial(config: Bowl, context: Any) -> None:
    context.log(1, {"height": config.height()})


def _ours(trials: int, folder: Path) -> list[float]:
    from posesweep.experiments.spec import Source
    from posesweep.experiments.studies import launch
    from posesweep.platform.workspace import Workspace

    space = {key: {"type": "float", "low": -1, "high": 1} for key in ("x", "y")}
    search = {"space": space, "objective": "height", "direction": "minimize"}
    content = {"task": f"{__name__}:trivial", "trials": trials, "search": search}
    result = launch(Source("scale", content), "sweep", Workspace(folder))
    return [trial["updated"] for trial in result["trials"] if trial["state"] == "COMPLETE" and trial["run_id"]]


def _stock(trials: int, folder: Path) -> list[float]:
    """Ray's documented recipe at its quickest: reused actors, OptunaSearch in memory, and the MLflow callback."""
    from posesweep.platform.execution.cluster import connect

    with connect():
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.search.optuna import OptunaSearch

        results: Any = tune.Tuner(
            lambda config: {"height": Bowl(**config).height()},
            param_space={key: tune.uniform(-1, 1) for key in ("x", "y")},
            tune_config=tune.TuneConfig(
                metric="height", mode="min", search_alg=OptunaSearch(), num_samples=trials, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=str(folder),
                verbose=0,
                callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="scale")],
            ),
        ).fit()
        return [result.metrics["timestamp"] for result in results if result.metrics and not result.error]


def _measure(sweep: Callable[[int, Path], list[float]], trials: int) -> dict[str, float]:
    started = time.perf_counter()
    ends = sweep(trials, Path.cwd())
    seconds = time.perf_counter() - started
    if len(ends) != trials:
        raise RuntimeError(f"Only {len(ends)} of {trials} trials completed and were tracked.")
    peak = peak_bytes() / 2**20
    return {
        "trials": trials,
        "seconds_per_trial": round(seconds / trials, 4),
        "steady_seconds_per_trial": round((max(ends) - min(ends)) / (trials - 1), 4),
        "driver_peak_mb": round(peak),
    }


def bench_scale(trials: int = 1000) -> dict[str, Any]:
    """`seconds_per_trial` is whole wall time, start-up and tracking included; `steady` is first to last trial."""
    sides = ((_ours, trials // 10), (_ours, trials), (_stock, trials))
    short, ours, stock = (in_new_process(_measure, *side) for side in sides)
    return {
        "ratio": round(stock["seconds_per_trial"] / ours["seconds_per_trial"], 2),
        "ours": ours,
        "ours_at_a_tenth": short,
        "baseline": stock,
        "hardware": describe_hardware(),
    }
