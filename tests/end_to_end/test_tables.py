import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import mlflow_client
from posesweep.experiments import api
from posesweep.experiments.generator_specs import generator_values
from posesweep.experiments.spec import load_source
from posesweep.experiments.tables import inputs
from posesweep.experiments.tables.published import published_rows
from posesweep.experiments.tables.table import _difference
from posesweep.platform.workspace import Workspace

EVALUATION = {"metrics": ["ssim", "feature_distance", "kid_resnet18.a1_in1k"], "size": [32, 16], "pairs": 16}


def test_table_3_runs_over_seeds_on_ray_and_its_runs_can_be_used(shell, tiny):
    base = shell.write("base.yaml", tiny | {"steps": 2})
    command = ("sweep", "table-3", f"data={tiny['data']}", f"base={base}", f"evaluation={json.dumps(EVALUATION)}")
    result = shell.json(*command, "seeds=[0,1]")
    rows = {row["row"]: row for row in result["table"]}
    assert list(rows) == ["baseline", "without-srn", "without-ptn", "without-ffn", "without-style", "full"]
    assert len({row["parameters"] for row in rows.values()}) == 5 and len(result["floors"]) == 4
    assert len({cell["metrics"]["ssim"] for cell in result["cells"]}) == 12
    ssim = {(cell["row"], cell["seed"]): cell["metrics"]["ssim"] for cell in result["cells"]}
    differences = [ssim["baseline", seed] - ssim["full", seed] for seed in (0, 1)]
    difference = rows["baseline"]["differences"]["ssim"]
    assert difference["mean"] == pytest.approx(sum(differences) / 2)
    assert difference["high"] - difference["mean"] == pytest.approx(
        12.706 * abs(differences[0] - differences[1]) / 2, 1e-3
    )

    cell, client = result["cells"][-1], mlflow_client(shell.workspace)
    assert client.get_run(cell["scores_run_id"]).data.metrics["test/ssim"] == pytest.approx(cell["metrics"]["ssim"])
    scales = {client.get_run(cell["run_id"]).data.params["loss.scales.style"] for cell in result["cells"]}
    assert len(scales) == 1
    again = shell.json("evaluate", cell["run_id"], "--metrics", "ssim", "size=[32,16]", "pairs=16")
    assert again["metrics"]["ssim"] == pytest.approx(cell["metrics"]["ssim"])
    assert "Each row less full" in shell.run("status", "table-3")
    assert shell.json("resume", "table-3")["cells"] == result["cells"]  # The same runs, so nothing ran again.


def test_table_2_takes_runs_and_folders_and_keeps_text_as_text(trained, demo_data, tmp_path):
    api.generate(trained, tmp_path / "made", pairs="test")
    tuning = "=1+1 | <b>50% & \\input{x}"
    rows = {
        "outside": {"folder": str(tmp_path / "made"), "parameters": 4e7, "tuning": tuning},
        "ours": {"runs": str(trained)},
    }
    changes = {"data": str(demo_data), "base": None, "rows": rows, "evaluation": {"metrics": "ssim", "floors": False}}
    result = api.sweep("table-2", changes, local=True, workspace=tmp_path / "w")
    assert result["table"][0]["differences"]["ssim"]["mean"] == pytest.approx(0, abs=1e-6)
    assert [row["parsing"] for row in result["table"]] == [None, "rendered"]
    files = {Path(path).name: Path(path).read_text() for path in result["paths"]}
    assert r"=1+1 \| \<b\>50% \& \\input{x}" in files["table.md"] and "synthetic data" in files["table.md"]
    assert r"\textless{}b\textgreater{}50\% \& \textbackslash{}input\{x\}" in files["table.tex"]
    assert next(csv.DictReader(files["table.csv"].splitlines()))["tuning"] == "'" + tuning

    next((tmp_path / "made").iterdir()).unlink()
    with pytest.raises(ValueError, match="lacks 1 of the 120 pairs"):
        api.sweep("table-2", changes, dry_run=True, workspace=tmp_path / "w")


def test_differences_are_paired_by_seed_and_never_by_position():
    def runs(values):
        return {seed: {"metrics": {"fid": value}, "sums": {}} for seed, value in values.items()}

    control = runs({0: 10, 1: 20, 2: 30})
    paired = _difference("fid", runs({2: 31.1, 1: 20.9}), control)
    assert (paired["mean"], paired["high"]) == pytest.approx((1, 1 + 12.706 * 0.1), rel=1e-3)
    unpaired = _difference("fid", runs({7: 21, 8: 31}), control)
    assert (unpaired["mean"], unpaired["verdict"]) == (6, "unclear")
    assert _difference("fid", runs({None: 90}), control)["verdict"] == "worse"


@pytest.mark.parametrize(
    ("change", "message"),
    [({}, "both have seed 0"), ({"seed": 1, "flip": True}, "differ in flip"), ({"steps": 9}, "6 of 9")],
)
def test_a_rows_runs_must_be_finished_seeds_of_one_setting(trained, demo_data, tmp_path, change, message):
    document = json.loads((shutil.copytree(trained, tmp_path / "b") / "checkpoint.json").read_text())
    (tmp_path / "b/checkpoint.json").write_text(json.dumps(document | {"config": document["config"] | change}))
    rows = {"ours": {"runs": [str(trained), str(tmp_path / "b")]}}
    changes = {"data": str(demo_data), "base": None, "rows": rows, "evaluation.metrics": "ssim"}
    with pytest.raises(ValueError, match=message):
        api.sweep("table-2", changes, dry_run=True, workspace=tmp_path / "w")


@pytest.mark.parametrize("preset", ["table-1", "table-1-deepfashion", "table-2", "table-3"])
def test_each_preset_has_the_papers_rows_and_metrics(preset, tmp_path):
    spec = inputs.parse(load_source(preset, (), "sweep").content, Workspace.at(tmp_path))
    configs, published = (
        inputs.row_configs(spec),
        published_rows(spec.published, "deepfashion" if "fash" in preset else "market-1501"),
    )
    assert {"fid", "lpips", "mask_is"} < set(spec.evaluation["metrics"]) and spec.resources.gpus == 1
    assert preset == "table-2" or configs.keys() == published.keys() - {"Real data"}
    for name, config in configs.items() if "1" in preset else ():
        assert "-".join(f"{weight:g}" for weight in config.loss.weights.values()) == name


def test_scales_that_were_measured_for_another_loss_are_dropped(tiny):
    base = tiny | {"loss": tiny["loss"] | {"scales": dict.fromkeys(("l1", "adversarial", "perceptual", "style"), 2)}}
    assert generator_values("base", base, {"steps": 3})["loss"]["scales"]["style"] == 2
    assert generator_values("base", base, {"loss": {"network": "vgg19.tv_in1k"}})["loss"]["scales"] == "calibrate"


def test_evaluate_and_generate_need_neither_ray_nor_mlflow(trained, tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(("ray", "mlflow", "optuna", "pyarrow", "transformers")))
from posesweep.experiments.cli import app
app(["evaluate", {str(trained)!r}, "pairs=4"], standalone_mode=False)
app(["generate", {str(trained)!r}, "--pairs", "test", "--limit", "2", "--sheet"], standalone_mode=False)
"""
    output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "fd_dinov2" in output.stdout and "Wrote generated/sheet.png" in output.stdout, output.stderr
