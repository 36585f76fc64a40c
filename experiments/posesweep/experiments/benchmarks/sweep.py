"""`bench sweep`: short real trials, beside Ray's documented recipe running the same task for the same steps."""

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from posesweep.experiments.benchmarks.hardware import describe_hardware
from posesweep.experiments.benchmarks.isolation import in_new_process
from posesweep.experiments.benchmarks.settings import preset_config
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.model.config import Config
from posesweep.model.context import LocalContext, RunContext, local_path
from posesweep.model.precision import best_device
from posesweep.model.training.pose_transfer import PoseTransferConfig, calibrated, run
from posesweep.platform.dotted import assign
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

_SHORT = {"steps": 100, "validation.every": 100, "validation.pairs": 32}
_RATES = (1e-3, 1e-2)


class Timed(Config):
    training: PoseTransferConfig
    times: str


def timed(config: Timed, context: RunContext) -> None:
    """The pose-transfer task, which also notes where and when it ran."""
    started = time.time()
    run(config.training, context)
    with Path(config.times).open("a") as file:
        print(json.dumps([os.getpid(), started, time.time()]), file=file)


def _ours(config: Timed, trials: int, gpus: int) -> None:
    from posesweep.experiments.spec import Source
    from posesweep.experiments.studies import launch

    space = {"training.optimizer.learning_rate": {"type": "float", "low": _RATES[0], "high": _RATES[1], "log": True}}
    search = {"space": space, "objective": config.training.validation.distance_metric, "direction": "minimize"}
    study = {"task": f"{__name__}:timed", "trials": trials, "resources": {"cpus": 1, "gpus": gpus}}
    content = study | config.model_dump(mode="json") | {"search": search | {"pruner": {"name": "none"}}}
    launch(Source("bench", content), "sweep", Workspace(Path.cwd()))


def _stock(config: Timed, trials: int, gpus: int) -> None:
    """A TorchTrainer in each Tune trial, OptunaSearch and the MLflow callback, as Ray's guides have them."""
    from posesweep.platform.config import Resources
    from posesweep.platform.execution.cluster import connect, trials_that_fit

    folder, objective = Path.cwd(), config.training.validation.distance_metric
    with connect() as cluster:
        from ray import train, tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.train.torch import TorchTrainer
        from ray.tune.integration.ray_train import TuneReportCallback
        from ray.tune.search.optuna import OptunaSearch

        from posesweep.platform.execution.ray_train import OneMachine

        def work(drawn: dict[str, float]) -> None:
            os.environ.update(cluster.worker_environment)
            values = assign(config.model_dump(mode="json"), {"training.optimizer.learning_rate": drawn["rate"]})
            context = LocalContext(Path(tempfile.mkdtemp(dir=folder)), gpu=gpus > 0)
            timed(Timed.model_validate(values), context)
            train.report(context.metrics, train.Checkpoint.from_directory(context.checkpoints()[-1]))

        def trial(drawn: dict[str, float]) -> None:
            name = tune.get_context().get_trial_id()
            reporting: Any = [TuneReportCallback()]
            TorchTrainer(
                work,
                train_loop_config=drawn,
                torch_config=OneMachine("gloo", f"file://{folder}/{name}.store"),
                scaling_config=train.ScalingConfig(num_workers=1, use_gpu=gpus > 0),
                run_config=train.RunConfig(name=name, storage_path=str(folder), callbacks=reporting),
            ).fit()

        at_once = trials_that_fit(list(cluster.nodes().values()), Resources(cpus=1, gpus=gpus))
        tune.Tuner(
            # Any share of a CPU would keep a worker from starting.
            tune.with_resources(trial, {"cpu": 0, "memory": 2**20}),
            param_space={"rate": tune.loguniform(*_RATES)},
            tune_config=tune.TuneConfig(
                metric=objective,
                mode="min",
                search_alg=OptunaSearch(),
                num_samples=trials,
                max_concurrent_trials=at_once,
            ),
            run_config=tune.RunConfig(
                storage_path=str(folder),
                verbose=0,
                callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="bench")],
            ),
        ).fit()


def _measure(side: Any, training: PoseTransferConfig, trials: int, gpus: int) -> dict[str, Any]:
    times = Path("times.jsonl").absolute()
    os.environ["POSESWEEP_SCRATCH"] = str(Path("scratch").absolute())  # Each side starts with an empty feature cache.
    started = time.perf_counter()
    side(Timed(training=training, times=str(times)), trials, gpus)
    seconds = time.perf_counter() - started
    spans = sorted(map(json.loads, times.read_text().splitlines()), key=lambda span: span[1]) if times.exists() else []
    if len(spans) != trials:
        raise RuntimeError(f"Only {len(spans)} of {trials} trials completed.")
    by_process = defaultdict(list)
    for process, start, end in spans:
        by_process[process].append((start, end))
    gaps = [later[0] - earlier[1] for own in by_process.values() for earlier, later in pairwise(own)]
    return {
        "seconds": round(seconds, 1),
        "median_seconds_in_task": round(statistics.median(end - start for _, start, end in spans), 2),
        "most_trials_at_once": max(sum(start <= moment < end for _, start, end in spans) for _, moment, _ in spans),
        "worker_processes": len(by_process),
        "median_seconds_between_trials": round(statistics.median(gaps), 3) if gaps else None,
        "most_seconds_between_trials": round(max(gaps), 3) if gaps else None,
    }


def bench_sweep(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """The `demo` preset, shortened. Wall time includes starting Ray; neither side prunes."""
    values, gpus = parse_overrides(overrides), int(best_device().type == "cuda")
    trials = values.pop("trials", 16)
    if not isinstance(trials, int) or trials < 1:
        raise UsageError(f"trials: give a whole number above zero, not {trials!r}.")
    config = calibrated(preset_config("demo", _SHORT | values, workspace), local_path)
    ours, stock = (in_new_process(_measure, side, config, trials, gpus) for side in (_ours, _stock))
    return {
        "ratio": round(stock["seconds"] / ours["seconds"], 2),
        "ours": ours,
        "baseline": stock,
        "work": {"trials": trials, "steps": config.steps, "size": list(config.size), "batch_size": config.batch_size},
        "hardware": describe_hardware(gpus > 0),
    }
