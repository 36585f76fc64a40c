"""`format-1` was written by posesweep 0.1.0, from rendered people, in /lab. Never write it again: add a folder.

It holds prepared data, a local run, and a sweep with halving that was stopped in its second trial.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from commands import mlflow_client
from posesweep.experiments import api
from posesweep.model.data.prepared import PreparedData

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED / "workspace", tmp_path / "möved here")


def test_data_and_checkpoints_give_what_they_gave(old, tmp_path):
    expected, data = json.loads((STORED / "expected.json").read_text()), old / "data" / "tiny"
    assert PreparedData(data).fingerprint == expected["fingerprint"]
    for run in ("local", "old"):
        scores = api.evaluate(run, {"metrics": "ssim", "floors": False}, workspace=old)
        assert scores["metrics"]["ssim"] == pytest.approx(expected["ssim"][run], abs=1e-4)
    picture = Image.open(api.generate("old", tmp_path / "out", pairs="test", limit=1, workspace=old)["paths"][0])
    assert abs(np.asarray(picture, int) - np.asarray(Image.open(STORED / "generated.png"))).max() <= 1


def test_a_stopped_sweep_reports_and_goes_on_as_it_began(old, shell):
    before = api.status("old", workspace=old)
    assert [trial["state"] for trial in before["trials"]] == ["COMPLETE", "PAUSED"]
    assert "leads so far" in api.report("old", workspace=old)["verdict"]
    after = shell.json("resume", "old", "--workspace", old)
    assert after["state"] == "finished" and after["confirmation"] is None and not after["other_trials"]
    assert after["trials"][0]["value"] == before["trials"][0]["value"]
    assert after["trials"][1]["params"] == before["trials"][1]["params"] and "Trial 1 continues" in shell.errors
    assert Path(after["best"]["checkpoint"]).is_relative_to(old) and Path(after["best"]["checkpoint"]).exists()
    steps = [point.step for point in mlflow_client(old).get_metric_history(after["trials"][1]["run_id"], "loss/l1")]
    assert sorted(steps) == list(range(10, after["trials"][1]["step"] + 1, 10))


@pytest.mark.parametrize(
    "file", ["data/tiny/manifest.json", "runs/local/run.json", "runs/local/checkpoints/*/checkpoint.json"]
)
def test_a_newer_format_is_refused_by_name(old, file):
    for path in old.glob(file):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 9}))
    with pytest.raises(ValueError, match=rf"{Path(file).name} has format version 9"):
        api.status("local", workspace=old)
        api.evaluate("local", {"data": str(old / "data" / "tiny")}, workspace=old)
