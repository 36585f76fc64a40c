"""`bench generators`: dsat, dsat-plus and PATN, trained for the same time and scored once on the same test pairs.

Each is an ordinary local run, whose steps come from timing a few. So the same command continues where it stopped.
"""

import json
import logging
import math
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from posesweep.experiments import api
from posesweep.experiments.benchmarks.hardware import describe_hardware, seconds_of
from posesweep.experiments.benchmarks.settings import data_folder, preset_config
from posesweep.experiments.local import is_local_run
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.experiments.validation import validated
from posesweep.model.config import Config, Location
from posesweep.model.context import local_path
from posesweep.model.data.prepared import PreparedData
from posesweep.model.formats import replacing
from posesweep.model.losses.feature_cache import FeatureCache
from posesweep.model.losses.style import StyleLoss
from posesweep.model.precision import best_device
from posesweep.model.training.pose_transfer import GanLearner, PoseTransferConfig, calibrated
from posesweep.platform.errors import ServiceError
from posesweep.platform.plan import digest
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

Generator = Literal["dsat", "dsat-plus", "patn"]

# Each with the best settings that were found for it on validation identities. ResNet-18 is in every loss.
_RECIPES: dict[Generator, tuple[str, dict[str, Any]]] = {
    "dsat": (
        "market-cpu",
        {
            "loss.weights": {"l1": 0.09, "adversarial": 0.17, "perceptual": 0.03, "style": 0.71},
            "generator.kernels": [7, 7, 7, 5],
        },
    ),
    "dsat-plus": ("market-plus-cpu", {}),
    "patn": ("market-patn", {"loss.network": "resnet18.a1_in1k", "batch_size": 8, "optimizer.learning_rate": 4e-3}),
}
_JUDGE = {"name": "feature_distance", "network": "resnet50.a1_in1k"}
_METRICS = ["fd_dinov2", "feature_distance", "pose_retrieval", "colour_error", "identity_retrieval", "ssim"]
_DISTANCE = "val/feature_distance"
_UNDERTRAINED_BELOW = 1000


class _Settings(Config):
    data: Location
    weights: Location | None = None
    minutes: PositiveFloat
    pairs: int = Field(2000, ge=2)
    size: tuple[PositiveInt, PositiveInt] | None = None
    only: list[Generator] = Field(["dsat", "dsat-plus", "patn"], min_length=1)


class _Bench:
    def __init__(self, settings: _Settings, workspace: Workspace) -> None:
        self.settings, self.workspace, self.device = settings, workspace, best_device()
        data = PreparedData(Path(settings.data))
        self.size, self.dataset = settings.size or data.size, data.manifest["dataset"]
        self.conditions = [data.fingerprint, settings.minutes, self.device.type, torch.get_num_threads()]

    def config(self, generator: Generator) -> PoseTransferConfig:
        return preset_config(_RECIPES[generator][0], self.changes(generator), self.workspace)

    def changes(self, generator: Generator) -> dict[str, Any]:
        return _RECIPES[generator][1] | {
            "data": self.settings.data,
            "weights": self.settings.weights,
            "size": list(self.size),
            "pose_sigma": 6 * self.size[0] / 128,
            "validation": {"pairs": 200, "distance": _JUDGE, "kid_network": None},
            "resources.gpus": int(self.device.type == "cuda"),
        }

    def steps_in_time(self, generator: Generator) -> int:
        """A step that meets its targets for the first time costs more, so those are counted apart."""
        config = calibrated(self.config(generator), local_path)
        learner, gpu = GanLearner(config, self.device, local_path), self.device.type == "cuda"
        budget = 60 * self.settings.minutes

        def seconds(step: int) -> float:
            return seconds_of(lambda: learner.step(learner.batch(step, slice(None))), gpu)

        with tempfile.TemporaryDirectory() as folder:
            if isinstance(style := learner.terms.get("style"), StyleLoss):
                style.cache = FeatureCache(Path(folder))
            rounds = range(1, 1 + max(1, min(20, int(budget / 100 / seconds(0)))))
            cold, warm = (median(map(seconds, rounds)) for _ in range(2))
        first_pass = len(np.unique(learner.pairs[:, 1])) / config.batch_size
        return max(2, round(max(budget / cold, first_pass + (budget - first_pass * cold) / warm)))

    def row(self, generator: Generator, steps: int | None = None) -> dict[str, Any]:
        recipe = self.config(generator).model_dump(mode="json", exclude={"data", "weights"})
        name, root = f"bench-{generator}-{digest([recipe, self.conditions, steps])[:6]}", self.workspace.root
        if is_local_run(name, self.workspace):
            run = api.resume(name, workspace=root)
        else:
            steps = steps or self.steps_in_time(generator)
            logger.info("Training %s for %d steps, as %s.", generator, steps, name)
            every = math.ceil(steps / (2 if steps < _UNDERTRAINED_BELOW else 8))
            plan = {"name": name, "steps": steps, "validation.every": every, "log_every": every}
            changes = self.changes(generator) | plan | {"checkpoint_every": math.ceil(steps / 16)}
            run = api.train(_RECIPES[generator][0], changes, workspace=root, local=True)
        if run["state"] != "finished":
            raise ServiceError(f"{name} has {run['state']} ({run['reason']}). The same command continues it.")
        folder = self.workspace.local_run(name)
        scored, curve = self._scored(name, folder), _curve(folder)
        return {
            "run": name,
            "steps": run["steps"],
            "seconds": curve[-1]["seconds"],
            "undertrained": run["steps"] < _UNDERTRAINED_BELOW,
            **{key: scored["model"][key] for key in ("parameters", "flop")},
            **{key: scored[key] for key in ("metrics", "intervals", "floors", "protocol", "sheet")},
            "validation_curve": curve,
        }

    def _scored(self, name: str, folder: Path) -> dict[str, Any]:
        stored, root = folder / f"test-{self.settings.pairs}.json", self.workspace.root
        if not stored.exists():
            keys = {"metrics": _METRICS, "pairs": self.settings.pairs, "distance_network": _JUDGE["network"]}
            scored = api.evaluate(name, keys | {"data": self.settings.data}, workspace=root)
            shown = {"pairs": "test", "limit": 32, "sheet": True, "overwrite": True, "data": self.settings.data}
            scored["sheet"] = api.generate(name, folder / "first-test-pairs", workspace=root, **shown)["sheets"][0]
            with replacing(stored) as draft:
                draft.write_text(json.dumps(scored))
        return dict(json.loads(stored.read_text()))


def _curve(folder: Path) -> list[dict[str, float]]:
    """The paired distance against the time spent on training alone."""
    batch_size = json.loads((folder / "run.json").read_text())["config"]["batch_size"]
    curve, seconds, step = [], 0.0, 0
    for row in map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()):
        seconds, step = seconds + (row["step"] - step) * batch_size / row["samples_per_second"], row["step"]
        curve.append({"step": step, "seconds": round(seconds, 1), "distance": row[_DISTANCE]})
    return curve


def bench_generators(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """`ratio` is dsat's fd_dinov2 over dsat-plus's. The networks that judge are in no loss and no discriminator."""
    values, gpu = parse_overrides(overrides), torch.cuda.is_available()
    values = {"minutes": 5 if gpu else 30, **values, "data": data_folder(values.get("data"), workspace)}
    bench = _Bench(validated(_Settings, values), workspace or Workspace.at())
    rows: dict[str, dict[str, Any]] = {generator: bench.row(generator) for generator in bench.settings.only}
    ours, baseline, compared = rows.get("dsat-plus"), rows.get("dsat"), {"ratio": None}
    if ours and baseline:
        rows["dsat-plus at dsat's steps"] = bench.row("dsat-plus", baseline["steps"])
        goal = baseline["validation_curve"][-1]["distance"]
        reached = next((point["seconds"] for point in ours["validation_curve"] if point["distance"] <= goal), None)
        compared = {
            "ratio": round(baseline["metrics"]["fd_dinov2"] / ours["metrics"]["fd_dinov2"], 2),
            "share_of_time_to_dsats_distance": reached and round(reached / baseline["seconds"], 3),
        }
    for row in rows.values():  # All have the same, so the result states them once.
        shared = {key: row.pop(key) for key in ("floors", "protocol")}
    return compared | {
        "ours": rows.pop("dsat-plus", None),
        "baseline": rows.pop("dsat", None),
        "others": rows,
        **shared,
        "work": {"minutes": bench.settings.minutes, "size": list(bench.size), "threads": torch.get_num_threads()},
        "data": bench.dataset,
        "hardware": describe_hardware(gpu),
    }
