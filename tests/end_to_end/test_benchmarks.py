"""That the benchmarks run, and compare like with like. No test judges a time."""

import json
import subprocess
import sys

import pytest

from posesweep.experiments.benchmarks.generate import bench_generate
from posesweep.experiments.benchmarks.generators import bench_generators
from posesweep.experiments.benchmarks.sweep import bench_sweep
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

WITHOUT_RAY = """
import sys
sys.modules.update(ray=None, mlflow=None, optuna=None)
from posesweep.experiments.cli import main
main()
"""


def test_the_step_benchmark_needs_no_ray_and_both_sides_take_the_same_step(demo_data):
    arguments = ["bench", "step", f"data={demo_data}", "size=[32,32]", "batch_size=2", "steps=1", "--json"]
    result = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_RAY, *arguments]))
    exact, baseline = result["ours"]["float32"], result["baseline"]
    assert exact["loss_error"] < 1e-4 and exact["gradient_error"] < 0.02
    assert exact["ratio"] == pytest.approx(baseline["seconds"] / exact["steady_seconds"], rel=0.05)
    assert exact["hit_rate"] == 1 and 3 < result["work"]["parts_per_image"] < 8


def test_the_generate_benchmark_writes_every_image_on_each_side(demo_data, trained):
    result = bench_generate([f"data={demo_data}", f"run={trained}", "pairs=5"])
    assert result["work"] == {"pairs": 5, "size": [32, 16], "trained": True}


@pytest.mark.cluster
def test_the_sweep_benchmark_completes_the_trials_on_each_side(demo_data):
    result = bench_sweep([f"data={demo_data}", "trials=2", "steps=2", "validation.pairs=4"])
    assert result["baseline"]["worker_processes"] == 2 and result["work"]["steps"] == 2


def test_the_generators_benchmark_scores_each_run_once(demo_data, tmp_path):
    keys = [f"data={demo_data}", "minutes=0.01", "pairs=4", "size=[32,16]", "only=[dsat,dsat-plus]"]
    first = bench_generators(keys, Workspace(tmp_path))
    assert first["ratio"] == round(first["baseline"]["metrics"]["fd_dinov2"] / first["ours"]["metrics"]["fd_dinov2"], 2)
    assert first["others"]["dsat-plus at dsat's steps"]["steps"] == first["baseline"]["steps"]
    assert first["ours"]["undertrained"] and first["protocol"]["split"] == "test"
    scores = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/test-4.json")}
    assert bench_generators(keys, Workspace(tmp_path)) == first
    assert len(scores) == 3 and all(path.stat().st_mtime_ns == written for path, written in scores.items())
    with pytest.raises(UsageError, match="minutes"):
        bench_generators(["minutes=0", f"data={demo_data}"], Workspace(tmp_path))


def test_bench_search_replays_both_sides_on_a_recorded_table(shell):
    result = shell.json(
        "bench",
        "search",
        "tables=[rendered]",
        "seeds=2",
        "workers=[1]",
        "variants=false",
        "surrogates=[gaussian_process]",
    )
    table = result["tables"]["rendered/gaussian_process"]
    assert table["surrogate"]["held_out_rmse"] < table["surrogate"]["deviation_between_configurations"]
    assert result["ratio"] == table["workers_1"]["baselines"]["optuna_asha"]["ratio"]
    assert 32 <= result["baseline"]["trainings"] < 33 and table["workers_1"]["ours"][-1]["trainings"] < 34
