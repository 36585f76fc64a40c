"""What a sweep will cost: a few timed steps, and its search simulated at that pace."""

import logging
import math
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

import numpy as np

from posesweep.experiments.inputs import Inputs
from posesweep.experiments.sweep_stages import TEST
from posesweep.experiments.timing import Timing, TimingError, time_task
from posesweep.platform.config import Resources
from posesweep.platform.dotted import assign
from posesweep.platform.execution.cluster import trials_that_fit
from posesweep.platform.plan import Stage, digest
from posesweep.platform.search.config import PrunerConfig, SamplerConfig
from posesweep.platform.search.halving import rung_steps
from posesweep.platform.search.simulation import Course, Simulated, simulate
from posesweep.platform.storage.node_cache import fetch

logger = logging.getLogger(__name__)

_TIMED_CONFIGS, _TIMED_STEPS, _MOST_PROCESSES = 6, 20, 4
_GPU_STRIDE = 10  # The host prepares a step during the one before, so single steps would seem too slow.
_ALL_TEST_PAIRS = 12_000  # As in Market-1501.
_SIMULATED_TRIALS, _SIMULATED_REPORTS = 200, 50
_ASSUMED_REPORTS = 9
_SERVICE_SECONDS = 15  # To start Ray and MLflow, and to write the report.
_SERVICE_BYTES = 12e6  # An empty MLflow store, and the report in the study and in its run.
_KEPT = 3
_LUCK = 0.5  # How far early scores scatter, against the differences between settings.


def estimate(inputs: Inputs, stages: list[Stage], points: list[dict[str, Any]]) -> dict[str, Any]:
    resources = stages[0].resources
    node: dict[str, float] = {"CPU": os.cpu_count() or 1, "GPU": _gpus() if resources.gpus else 0}
    if resources.gpus and not node["GPU"]:
        return {"basis": "No cost is estimated: the spec asks for a GPU, and this machine has none to time it on."}
    fitting = max(1, trials_that_fit([node], resources))
    began, concurrent = time.monotonic(), resources.concurrent or fitting
    inputs = inputs.measured(fetch)
    preparation = time.monotonic() - began
    logger.info("Timing a few steps.")
    try:
        pace = _Pace(inputs, stages, points, min(concurrent, fitting, _MOST_PROCESSES))
    except TimingError as error:
        return {"basis": f"No cost is estimated: {error}."}
    cases = {
        name: _case(stages, pace, concurrent, preparation, name == "worst_case") for name in ("expected", "worst_case")
    }
    cases["worst_case"] = {key: max(value, cases["expected"][key]) for key, value in cases["worst_case"].items()}
    basis = (
        f"From {pace.step(worst=False):.3g} s a step on this machine. The worst case stops no trial early, and has the "
        "slowest pace that was timed. For a cluster of such devices, give resources.concurrent."
    )
    if resources.workers > 1:
        basis += f" One worker was timed; {resources.workers} are taken to be {resources.workers} times as fast."
    device = "GPU" if resources.gpus else "core"
    return cases | {
        "device": device,
        "concurrent": concurrent,
        "seconds_per_step": pace.step(False),
        "basis": basis + pace.caveat,
    }


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


class _Pace:
    """As many processes run at once as trials will, since they slow each other.

    A process's first timing is cold, and has the reports. The others find caches full, as most trials do.
    """

    def __init__(self, inputs: Inputs, stages: list[Stage], points: list[dict[str, Any]], processes: int) -> None:
        spec, search = inputs.spec, stages[0].search
        assert search
        self.resources: Resources = stages[0].resources
        configs, objective = [assign(spec.values, point) for point in points], str(search.objective)
        stride = _GPU_STRIDE if self.resources.gpus else 1
        quick = {"validation.every": stride * _TIMED_STEPS // 2} if spec.is_built_in else {}
        limits = (stride, stride * _TIMED_STEPS, 600, 1800) if spec.is_built_in else (1, 10**9, 3, 120)

        def timed(process: int) -> list[Timing]:
            own = (configs[process::processes] or configs)[: max(1, _TIMED_CONFIGS // processes)]
            return time_task(spec.task, [assign(own[0], quick), *own], objective, self.resources, *limits, process)

        with ThreadPoolExecutor(processes) as threads:
            timings = list(threads.map(timed, range(processes)))
        self.cold, self.warm = timings[0][0], [timing for one in timings for timing in one[1:]]
        self.total_steps = round(fmean(timing.total_steps for timing in self.warm))
        self.every: int = spec.values["validation"]["every"] if spec.is_built_in else self.cold.first_report or 0
        self.first_checkpoint = min(self.every, spec.values["checkpoint_every"]) if spec.is_built_in else 0
        self.test_reports, self.caveat = 0.0, ""
        if not self.every:
            self.every = max(1, self.total_steps // _ASSUMED_REPORTS)
            self.caveat = (
                f" No objective was logged in that time; it is taken to come {_ASSUMED_REPORTS} times a trial."
            )
        if stages[-1].name == TEST:  # It also scores the floors, and nothing is cached: about four reports a pair.
            self.test_reports = 4 * (stages[-1].config["pairs"] or _ALL_TEST_PAIRS) / spec.values["validation"]["pairs"]

    def step(self, worst: bool) -> float:
        steps = [timing.step / self.resources.workers for timing in self.warm]
        return max(*steps, self.cold.step / self.resources.workers) if worst else fmean(steps)

    def largest(self, name: str) -> float:
        timings: list[Timing] = [self.cold, *self.warm]
        return max(getattr(timing, name) for timing in timings)

    @property
    def reports(self) -> int:
        return -(-self.total_steps // self.every)

    def course(self, params: Mapping[str, Any], worst: bool) -> Course:
        every = self.every * math.ceil(self.reports / _SIMULATED_REPORTS)
        steps = [*range(every, self.total_steps, every), self.total_steps]
        random = np.random.default_rng(int(digest(params), 16))
        seconds = (self.total_steps * self.step(worst) + self.reports * self.cold.report) / len(steps)
        # A launch's first report finds nothing cached, and takes about twice as long.
        launch = fmean(timing.launch for timing in self.warm) + self.cold.report
        return Course(steps, (random.normal() + random.normal(0, _LUCK, len(steps))).tolist(), seconds, launch)


def _simulated(stage: Stage, pace: _Pace, concurrent: int, worst: bool) -> Simulated:
    assert stage.search
    plain: dict[str, Any] = {"sampler": SamplerConfig(name="random")} | (
        {"pruner": PrunerConfig(name="none")} if worst else {}
    )
    changes = {"search": stage.search.model_copy(update=plain), "trials": min(stage.trials, _SIMULATED_TRIALS)}
    return simulate(stage.model_copy(update=changes), lambda params: pace.course(params, worst), concurrent)


def _case(stages: list[Stage], pace: _Pace, concurrent: int, preparation: float, worst: bool) -> dict[str, Any]:
    stage, search = stages[0], stages[0].search
    assert search
    run = _simulated(stage, pace, concurrent, worst)
    # Beyond the simulated trials, the search grows in proportion.
    more = stage.trials / _SIMULATED_TRIALS - 1 if len(run.trials) == _SIMULATED_TRIALS else 0
    extra = more * sum(trial.seconds for trial in run.trials)
    test = pace.test_reports * pace.cold.report
    processes = min(concurrent, len(run.trials)) + min(concurrent, len(run.confirmations)) + bool(test)
    busy = run.budget.trial_seconds + extra + test + processes * pace.cold.launch
    wall = run.budget.wall_seconds + extra / concurrent + test + len(stages) * pace.cold.launch
    hours = {"device": busy * stage.resources.devices / 3600, "wall": (wall + preparation + _SERVICE_SECONDS) / 3600}
    caps = {"device": search.max_device_hours or math.inf, "wall": search.max_hours or math.inf}
    within = min(1, *(caps[kind] / hours[kind] for kind in hours))
    steps = (run.steps + more * sum(trial.step for trial in run.trials)) * (within if more else 1)
    unfinished = run.most_unfinished * (1 + more * (run.most_unfinished > concurrent))
    checkpoints = 2 * unfinished
    rungs = rung_steps(search.pruner, pace.total_steps) if unfinished > concurrent else []
    if rungs and rungs[0] <= pace.first_checkpoint:  # Only those that pass the first rung write a second.
        checkpoints = unfinished * (1 + 1 / search.pruner.reduction_factor)
    images = 2 * pace.cold.image_bytes * pace.reports * steps / pace.total_steps  # In the study, and in MLflow.
    sizes = [timing.checkpoint_bytes for timing in pace.warm]
    size = max(sizes) if worst else fmean(sizes)
    during = checkpoints * size + images / 2
    # A finished run's checkpoint has no optimizers, which are two thirds of the others.
    after = (_KEPT + len(run.confirmations)) * size / 3 + images + _SERVICE_BYTES
    return {
        "steps": round(steps),
        "device_hours": hours["device"] * within,
        "wall_hours": hours["wall"] * within,
        "memory_gb": pace.largest("memory_bytes") * stage.resources.workers / 1e9,
        "gpu_memory_gb": pace.largest("gpu_bytes") / 1e9,
        "disk_gb": max(during, after) / 1e9,
    }
