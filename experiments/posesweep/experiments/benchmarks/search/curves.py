"""Recording real learning curves over a search space, for searches to be replayed on."""

import json
import logging
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import filelock
import optuna

from posesweep.experiments.benchmarks.hardware import describe_hardware
from posesweep.experiments.built_in import check_inputs
from posesweep.experiments.pose_transfer import config_of, measure
from posesweep.experiments.spec import Spec, load_source, parse_spec
from posesweep.model.context import LocalContext, local_path
from posesweep.model.formats import replacing
from posesweep.model.training.pose_transfer import run
from posesweep.platform.search.config import SearchConfig

logger = logging.getLogger(__name__)

CONFIGURATIONS, REPEATS = 48, 8
_CHANGES = {
    "steps": 960,
    "log_every": 60,
    "checkpoint_every": 960,
    "validation.every": 60,
    "validation.kid_network": None,
    "search.space.optimizer.learning_rate": {"type": "float", "low": 5e-4, "high": 3e-2, "log": True},
}


def sobol_points(search: SearchConfig, count: int) -> list[dict[str, Any]]:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True, seed=0))
    points = []
    for _ in range(count + 1):
        trial = study.ask()
        points.append({key: dimension.suggest(trial, key) for key, dimension in search.space.items()})
        study.tell(trial, 0)
    return points[1:]  # The first trial only shows the sampler its variables.


def record_curves(data: str, folder: Path) -> dict[str, Any]:
    """The table of `data`. Each run leaves a file in `folder`, so that processes share the work and can resume it."""
    spec = parse_spec(load_source("demo", {**_CHANGES, "data": data}, "sweep").content)
    search = spec.study.search
    assert search
    tags, points = check_inputs(spec, local_path), sobol_points(search, CONFIGURATIONS)
    spec, floors, protocol = measure(spec, local_path)
    folder = folder / tags["data_fingerprint"]
    wanted = [(number, 0) for number in range(CONFIGURATIONS)] + [(number, 1) for number in range(REPEATS)]
    files = {(number, seed): folder / f"{number:02d}-{seed}.json" for number, seed in wanted}
    for timeout in (0, -1):  # The second round waits for what other processes have taken.
        for (number, seed), file in files.items():
            try:
                with filelock.FileLock(file.with_suffix(".lock"), timeout):
                    if not file.exists():
                        row: dict[str, Any] = {"configuration": number, "seed": seed, "params": points[number]}
                        row |= _curve(spec.with_values({**points[number], "seed": seed}))
                        with replacing(file) as draft:
                            draft.write_text(json.dumps(row))
                        logger.info("Configuration %d, seed %d: %s", number, seed, row["values"][-1:])
            except filelock.Timeout:
                continue
    config = config_of(spec)
    return {
        "tags": tags | protocol,
        "hardware": describe_hardware(),
        "config": {key: value for key, value in spec.values.items() if key != "data"},
        "space": search.model_dump(mode="json")["space"],
        "objective": config.validation.distance_metric,
        "steps": list(range(config.validation.every, config.steps + 1, config.validation.every)),
        "floors": floors,
        "runs": [json.loads(file.read_text()) for file in files.values()],
    }


def _curve(spec: Spec) -> dict[str, Any]:
    config, started = config_of(spec), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        context = LocalContext(Path(folder))
        try:
            run(config, context)
        except FloatingPointError as error:
            logger.warning("The run diverged, and its curve ends there: %s", error)
    values = [round(value, 5) for value in context.curve(config.validation.distance_metric).values()]
    return {"values": values, "seconds": round(time.perf_counter() - started, 1)}
