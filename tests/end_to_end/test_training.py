import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch

from commands import mlflow_client, wait_for
from workers import losses


def test_two_ray_train_workers_give_the_losses_of_a_local_run_and_stay_on_loopback(shell, tiny):
    spec = shell.write("tiny.yaml", {**tiny, "norm": "group"})
    local = shell.json("train", spec, "--local")
    driver, addresses = shell.start("train", spec, "name=two", "resources.workers=2", "--json"), set()

    def ended():
        with suppress(psutil.Error):
            for process in (root := psutil.Process(driver.pid), *root.children(recursive=True)):
                for link in process.net_connections():
                    addresses.update(end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end)
        return driver.poll() is not None

    wait_for(ended, 500)
    shell.finish(driver)
    assert addresses and addresses <= {"127.0.0.1", "::1"}
    result, client = shell.json("status", "two"), mlflow_client(shell.workspace)
    assert result["steps"] == 6 and (Path(result["checkpoint"]) / "generator.safetensors").exists()
    expected = losses(shell.workspace / "runs" / local["name"])
    names = {key.partition("/")[2] for key in expected}
    logged = {f"{p.step}/{p.key}": p.value for name in names for p in client.get_metric_history(result["run_id"], name)}
    assert logged == pytest.approx(expected, rel=2e-3)

    tuned = shell.json("train", spec, "--local", f"init_from={result['run_id']}", "steps=2")
    assert tuned["name"] != local["name"] and tuned["metrics"]["loss/l1"] < expected["2/loss/l1"]


def test_a_local_run_needs_neither_ray_nor_mlflow_and_stops_and_resumes(shell, tiny):
    spec = shell.write("tiny.yaml", {**tiny, "steps": 60, "name": "mine"})
    program = "import sys; sys.modules.update(dict.fromkeys(['ray', 'mlflow', 'optuna', 'pyarrow', 'sqlalchemy']))\n"
    program += "from posesweep.experiments.cli import main; main()"
    run = subprocess.Popen([sys.executable, "-c", program, "train", spec, "--local"], cwd=shell.folder)
    wait_for(lambda: list(shell.workspace.glob("runs/mine/checkpoints/*")) or run.poll() is not None)
    run.terminate()
    assert run.wait() == 143
    assert 0 < shell.json("status", "mine")["steps"] < 60
    result = shell.json("resume", "mine")
    assert (result["state"], result["steps"], result["run_id"]) == ("finished", 60, "mine")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_two_trials_share_a_gpu(shell, demo_data):
    result = shell.json("sweep", "demo", f"data={demo_data}", "trials=2", "steps=20", "resources.gpus=0.5")
    assert [trial["state"] for trial in result["trials"]] == ["COMPLETE"] * 2


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs 2 GPUs")
def test_ray_train_on_two_gpus_over_nccl(shell, tiny):
    result = shell.json("train", shell.write("tiny.yaml", tiny), "resources.workers=2", "resources.gpus=1")
    assert (result["state"], result["steps"]) == ("finished", 6)
