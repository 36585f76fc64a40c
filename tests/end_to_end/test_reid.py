import csv
from pathlib import Path

import pytest
from PIL import Image

from commands import mlflow_client
from posesweep.experiments import api
from posesweep.experiments.spec_files import to_yaml
from tiny import tiny_benchmark


@pytest.fixture
def benchmark(tiny, tmp_path):
    """Runs the tiny benchmark in this process."""
    (tmp_path / "grid.yaml").write_text(to_yaml(tiny_benchmark(tiny)))
    return lambda *overrides, **options: api.reid(
        tmp_path / "grid.yaml", overrides, workspace=tmp_path / "w", **options
    )


def test_the_grid_runs_on_ray_with_a_run_a_cell_and_extends_without_repeating(shell, tiny):
    spec = shell.write("grid.yaml", tiny_benchmark(tiny))
    first = shell.json("reid", spec, "seeds=[0]")
    assert "mAP against none" in shell.run("resume", "grid", "seeds=[0,1]")
    assert shell.errors.count(" starts.") == 1 + 1 + 5 and "seed0" not in shell.errors
    result, client = shell.json("status", "grid"), mlflow_client(shell.workspace)
    cells = {(cell["share"], cell["arm"], cell["seed"]): cell for cell in result["cells"]}
    assert len(cells) == 12 and all(cells[c["share"], c["arm"], 0] == c for c in first["cells"])
    assert cells[100, "dsat", 1]["run_id"] == cells[100, "none", 1]["run_id"], "a full set needs no filling"
    for (share, arm, _), cell in cells.items():
        run = client.get_run(cell["run_id"])
        assert (run.info.status, run.data.metrics["test/map"]) == ("FINISHED", cell["metrics"]["map"])
        assert run.data.params["steps"] == "3" and run.data.tags["mlflow.parentRunId"] == result["run_id"]
        counts = run.data.metrics["images/real"], run.data.metrics["images/generated"]
        assert counts == ((108, 0) if share == 100 else (65, 43 * (arm == "dsat")))
    row = next(row for row in result["table"] if (row["share"], row["arm"]) == (60, "dsat"))
    gains = [cells[60, "dsat", seed]["metrics"]["map"] - cells[60, "none", seed]["metrics"]["map"] for seed in (0, 1)]
    assert row["versus_none"]["mean"] == pytest.approx(sum(gains) / 2) and row["versus_ordinary"]["seeds"] == 2
    files = {Path(path).name: Path(path) for path in result["paths"]}
    assert {artifact.path for artifact in client.list_artifacts(result["run_id"])} == set(files)
    assert r"small\_net & 60\% & dsat & 2" in files["table.tex"].read_text()
    assert "synthetic data" in files["table.md"].read_text() and Image.open(files["map.png"]).width > 500
    assert len(list(csv.DictReader(files["table.csv"].open()))) == 6


def test_a_dry_run_lists_the_work_which_backbones_share(benchmark):
    def counts(*overrides):
        stages = [item["stage"] for item in benchmark(*overrides, dry_run=True)["work"]]
        return [stages.count(stage) for stage in ("generators", "images", "cells")]

    def keys(*overrides):
        return [cell["key"] for cell in benchmark(*overrides, dry_run=True)["cells"]]

    assert keys() == keys("training.checkpoint_every=7") and not set(keys()) & set(keys("training.steps=7"))
    assert counts() == [2, 2, 10]
    assert counts("backbones.other={name: resnet10t, pretrained: false, seeds: [0]}") == [2, 2, 15]
    assert counts("shares=[40,60]") == [4, 4, 12] and counts("shares=[40,60]", "protocol=paper") == [2, 4, 12]


def test_the_market_preset_is_the_whole_of_table_4(demo_data, tmp_path):
    for name in ("resnet50.tv_in1k", "resnet50.a1_in1k", "resnet18.a1_in1k", "vgg19.tv_in1k"):
        (tmp_path / f"{name}.safetensors").touch()
    (tmp_path / "alexnet-owt-7be5be79.pth").touch()
    cells = api.reid("reid-market", {"data": demo_data, "weights": tmp_path}, dry_run=True, workspace=tmp_path)["cells"]
    assert len(cells) == 2 * 5 * 4 * 3 and {cell["share"] for cell in cells} == {20, 40, 60, 80, 100}


def test_anyones_images_go_in_through_the_exported_lists(benchmark, tmp_path):
    grid = ["shares=[60]", "seeds=[0]", "arms.dsat=null", "arms.ordinary=null", "protocol=paper"]
    grid.append(f"arms.theirs.folder={tmp_path}/theirs")
    pairs, allowed = map(Path, benchmark(*grid, export_pairs=tmp_path / "theirs")["paths"])
    with pytest.raises(ValueError, match="lacks 43 of the 43 images"):
        benchmark(*grid, local=True)
    for row in csv.DictReader(pairs.open()):
        Image.new("RGB", (64, 128), "red").save(pairs.with_name(row["output"]))
    assert len(allowed.read_text().split()) == 1 + 15 * 6, "the validation identities stay out"
    with pytest.raises(ValueError, match="A list holds for one data set, protocol and fill"):
        benchmark(*grid[:4], grid[5], local=True)
    first = benchmark(*grid, local=True)
    assert [cell["state"] for cell in first["cells"]] == ["COMPLETE"] * 2
    assert "PAPER'S PROTOCOL" in Path(first["paths"][2]).read_text()
    Image.new("RGB", (64, 128), "blue").save(pairs.with_name(row["output"]))
    again = api.resume(first["name"], workspace=tmp_path / "w")
    assert [a["key"] == b["key"] for a, b in zip(first["cells"], again["cells"], strict=True)] == [True, False]


def test_a_diverged_generator_costs_only_its_own_cells(benchmark):
    result = benchmark("shares=[60]", "seeds=[0]", "arms.dsat.overrides.optimizer.learning_rate=1e30", local=True)
    assert result["state"] == "failed" and "became nan" in result["reason"]
    assert [cell["state"] for cell in result["cells"]] == ["COMPLETE", "COMPLETE", "FAILED"]
    assert "1 of 3 cells are not finished" in Path(result["paths"][2]).read_text()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.stpes=3", "Did you mean steps"),
        ("training.seed=3", "set by the benchmark itself"),
        ("arms.none=null", "must hold `none"),
        ("arms.dsat.overrides.generator.kernels=[4]", "In arms.dsat.generator:\ngenerator.kernels: .* odd"),
        ("backbones.small_net.name=resnet18", "with its weights' tag"),
        ("backbones.small_net.name=resnot18.a1", "no network named"),
        ("shares=[0.2]", "greater than or equal to 1"),
        ("shares=[1]", "no training pair at share 1%"),
    ],
)
def test_bad_specs(benchmark, override, message):
    with pytest.raises(ValueError, match=message):
        benchmark(override, dry_run=True)
