"""Sweeps of a user's own task, through the command line, on real Ray, Optuna and MLflow."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from commands import ROOT, STATUS_IN_MLFLOW, assert_toy_sweep_is_whole, mlflow_client, toy_spec, wait_for
from posesweep.experiments import api


def trials_of(shell, name):
    started = (shell.workspace / "studies" / name / "driver.log").exists()
    return (
        api.status(workspace=shell.workspace)["studies"]
        and started
        and api.status(name, workspace=shell.workspace)["trials"]
    )


def wait_until_training(shell, name, finished):
    def ready():
        trials = trials_of(shell, name) or []
        done = sum(trial["state"] == "COMPLETE" for trial in trials)
        return done >= finished and any(t["state"] == "RUNNING" and t["checkpoint"] and t["step"] < 20 for t in trials)

    wait_for(ready)


def test_ctrl_c_kill_and_stop_lose_nothing_and_a_finished_sweep_extends(shell):
    spec = shell.write("toy.yaml", toy_spec(trials=10, steps=40, pace=0.07, resources={"concurrent": 2}))
    driver = shell.start("sweep", spec, "--json")
    wait_until_training(shell, "toy", 0)
    os.killpg(driver.pid, signal.SIGINT)  # As a terminal does.
    paused = json.loads(shell.finish(driver, 130))
    assert {trial["state"] for trial in paused["trials"]} <= {"PAUSED", "COMPLETE"}
    assert all(trial["checkpoint"].endswith(f"{trial['step']:09d}") for trial in paused["trials"] if trial["step"])
    client = mlflow_client(shell.workspace)
    assert not client.search_runs([client.get_run(paused["run_id"]).info.experiment_id], "status = 'RUNNING'")

    shutil.rmtree(shell.folder / "toy_lab")  # The study has its own copy.
    (shell.folder / spec).unlink()
    driver = shell.start("resume", "toy")
    wait_until_training(shell, "toy", 2)
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.wait()
    wait_for(lambda: not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE], 90)
    assert "RUNNING" not in {trial["state"] for trial in trials_of(shell, "toy")}

    driver = shell.start("resume", "toy", "trials=30")
    wait_until_training(shell, "toy", 4)
    assert "Another driver is running toy" in shell.refused("resume", "toy")
    stopped = shell.json("stop", "toy")
    assert (stopped["state"], stopped["reason"]) == ("stopped", "posesweep stop")
    shell.finish(driver, 143)

    count = len(stopped["trials"])
    assert_toy_sweep_is_whole(shell.json("resume", "toy", f"trials={count}"), client, count)
    assert_toy_sweep_is_whole(shell.json("resume", "toy", f"trials={count + 1}"), client, count + 1)
    assert len(list(shell.workspace.glob("studies/toy/search-*/*/checkpoints/*"))) == 3
    assert "search.space.x.high was 1.0, and is now 2.0" in shell.refused("resume", "toy", "search.space.x.high=2")
    assert re.search(r"\[trial \d+\] from step [1-9]", shell.run("logs", "toy"))


def test_failed_trials_have_reasons_never_win_and_do_not_end_the_sweep(shell):
    faults = ["nan", "raise", "die", "none", "none"]
    space = {"x": {"type": "float", "low": 0, "high": 1}, "fault": {"type": "choice", "values": faults}}
    points = [{"x": x, "fault": fault} for x, fault in zip([0.3, 0.3, 0.3, 0.5, 1.0], faults, strict=True)]
    search = {"space": space, "enqueue": points, "pruner": {"name": "median", "startup_trials": 1}}
    resources = {"concurrent": 1, "max_restarts": 1}
    spec = shell.write(
        "toy.yaml", toy_spec(trials=5, search=search, resources=resources, api_key="hunter2", tags={"a": "b"})
    )
    result = shell.json("sweep", spec)
    nan, raised, died, complete, pruned = trials = result["trials"]
    assert [trial["state"] for trial in trials] == ["FAILED"] * 3 + ["COMPLETE", "PRUNED"]
    assert "loss became nan by step 8" in nan["reason"] and "no such layer" in raised["reason"]
    assert "died 2 times" in died["reason"]
    assert result["best"] == complete and pruned["step"] == 4
    assert all(line.startswith(("Starting", "Trial ")) for line in shell.errors.splitlines()), "Ray's logs show"
    client = mlflow_client(shell.workspace)
    for trial in trials:
        run = client.get_run(trial["run_id"])
        assert (run.info.status, run.data.tags.get("reason")) == (STATUS_IN_MLFLOW[trial["state"]], trial["reason"])
        assert ("objective" in run.data.metrics) == (trial is complete)
        assert (run.data.params["api_key"], run.data.tags["a"]) == ("***", "b")
    assert "hunter2" not in Path(result["winner_spec"]).read_text()
    assert "storage.keep_best was 3" in shell.refused("resume", "toy", "storage.keep_best=5")
    assert "other settings: steps was 12, and is now 13" in shell.refused("sweep", spec, "steps=13")


def test_the_failure_limit_ends_a_sweep_and_tracking_can_follow_later(shell):
    spec = shell.write("toy.yaml", toy_spec(trials=50, fault="raise", search={"max_failures": 2}))
    result = shell.json("sweep", spec, code=1, POSESWEEP_TRACKING="later")
    assert result["state"] == "failed" and "no such layer" in result["reason"] and result["best"] is None
    assert len(result["trials"]) < 6 and not (shell.workspace / "mlflow.db").exists()
    uri = f"sqlite:///{shell.folder.parent}/mlflow.db"
    ui = shell.start("ui", "--port", "0", MLFLOW_TRACKING_URI=uri)
    assert "http://127.0.0.1:" in ui.stdout.readline()
    ui.terminate()
    shell.finish(ui)
    parent = mlflow_client(shell.folder.parent).get_run(shell.json("status", "toy")["run_id"])
    assert parent.info.status == "FAILED" and not (shell.workspace / "mlflow.db").exists()


def test_more_gpus_than_exist_are_refused(shell):
    spec = shell.write("toy.yaml", toy_spec(resources={"workers": 64, "gpus": 1, "cpus": 0.01}))
    assert re.search(r"needs 64 worker.* 1 GPU each, but this machine has .* GPU", shell.refused("sweep", spec))
    assert shell.json("status") == {"studies": []}


def test_the_docs_own_task_runs_twice_in_one_python_program(shell):
    page = (ROOT / "docs" / "own-task.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL))
    assert sum(text.count("\n") for text in files.values()) < 40
    for name, text in files.items():
        (shell.folder / name).parent.mkdir(exist_ok=True)
        (shell.folder / name).write_text(text)
    program = """
import json
from posesweep.experiments import api
api.sweep("fit.yaml", ["trials=2"])
print(json.dumps(api.resume("fit", {"trials": 4})))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=shell.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert len(result["trials"]) == 4 and result["best"]["value"] == min(t["value"] for t in result["trials"]) < 1
    assert shell.json("train", result["winner_spec"], "--local")["metrics"]["loss"] == result["best"]["value"]


def test_halving_continues_from_checkpoints_and_a_later_sweep_starts_from_its_results(shell):
    spec = shell.write("toy.yaml", toy_spec(trials=9, steps=36, search={"pruner": {"name": "halving"}}))
    result = shell.json("sweep", spec)
    assert_toy_sweep_is_whole(result, mlflow_client(shell.workspace), 9)
    assert {trial["step"] for trial in result["trials"]} == {4, 12, 36}
    assert re.search(r"\[trial \d+\] from step (4|12) ", shell.run("logs", "toy"))
    planned = shell.json("sweep", spec, "name=next", "search.warm_start=toy", "pace=0.01", "--dry-run")
    assert planned["trials"][0]["params"] == result["best"]["params"]
    expected, worst = planned["estimate"]["expected"], planned["estimate"]["worst_case"]
    assert expected["steps"] < worst["steps"] == 9 * 36 and expected["device_hours"] < worst["device_hours"]
    assert planned["estimate"]["seconds_per_step"] >= 0.01 and not (shell.workspace / "studies" / "next").exists()
    outside = ["name=next", "search.warm_start=toy", "search.space.x.low=2", "search.space.x.high=3", "--dry-run"]
    assert "none of the 9 scored trials" in shell.refused("sweep", spec, *outside)


def test_a_cap_ends_a_sweep_with_a_winner_and_can_be_raised(shell):
    search = {"max_device_hours": 16 / 3600, "confirm": {"seed_key": "seed", "best": 1, "seeds": 2}}
    result = shell.json("sweep", shell.write("toy.yaml", toy_spec(trials=1000, pace=0.05, search=search)))
    assert result["state"] == "finished" and result["best"] and len(result["trials"]) < 30
    more = shell.json("resume", "toy", f"trials={len(result['trials']) + 1}", "search.max_device_hours=1")
    assert len(more["trials"]) == len(result["trials"]) + 1 and more["confirmation"]["winner"]["seeds"] == 2
    assert more["confirmation"]["reference"] == "the spec's own values"
    assert more["device_hours"] > result["device_hours"]
