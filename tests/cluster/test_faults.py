"""The table of faults in docs/clusters.md."""

import os
import random
import signal
import time

import pytest
import requests

from commands import assert_toy_sweep_is_whole, ended, kill_tree, toy_spec, wait_for
from posesweep.experiments import api
from posesweep.platform.storage.folder import Stored
from stack import end


def submit(laptop, name, **changes):
    laptop.json("sweep", laptop.write(f"{name}.yaml", toy_spec(**changes)))


def log_of(name):
    return "".join(api.logs(name))


def checkpointed(name, count):
    trials = [trial for trial in api.status(name)["trials"] if trial["state"] == "RUNNING" and trial["checkpoint"]]
    return len(trials) >= count and trials


def test_a_killed_worker_and_a_removed_node(cluster, laptop, mlflow, tmp_path):
    submit(laptop, "lost", trials=2, steps=120, pace=0.1, marks=str(tmp_path), resources={"max_restarts": 1})
    first, second = wait_for(lambda: checkpointed("lost", 2))
    pid, _ = (tmp_path / f"pid-{first['params']['x']}-0").read_text().split()
    _, node = (tmp_path / f"pid-{second['params']['x']}-0").read_text().split()
    os.kill(int(pid), signal.SIGKILL)
    cluster.stop(node)
    assert_toy_sweep_is_whole(ended("lost"), mlflow, 2)
    log = log_of("lost")
    assert log.count("lost its worker") >= 2 and log.count("from step 0 ") == 2


def test_a_kill_or_a_full_disk_during_a_checkpoint(cluster, laptop, mlflow, storage, tmp_path):
    name, faults = f"saving-{len(storage['url'])}", ["die_saving", "full_disk"]
    space = {"x": {"type": "float", "low": 0, "high": 1}, "fault": {"type": "choice", "values": faults}}
    search = {"space": space, "enqueue": [{"fault": fault} for fault in faults]}
    submit(laptop, name, trials=2, pace=0.2, marks=str(tmp_path), storage=storage, search=search)
    assert_toy_sweep_is_whole(ended(name), mlflow, 2)
    log = log_of(name)
    assert "Trial 0 lost its worker" in log and log.count("from step 4 ") == 2
    assert "Trial 1: The checkpoint of step 8 could not be written: [Errno 28] No space left on device" in log


def test_a_truncated_or_unfinished_checkpoint(cluster, laptop, mlflow, storage):
    name = f"cut-{len(storage['url'])}"
    submit(laptop, name, trials=2, steps=100, pace=0.1, storage=storage)
    wait_for(lambda: (trials := checkpointed(name, 2)) and min(trial["step"] for trial in trials) > 8)
    cut, unfinished = api.stop(name)["trials"]
    (Stored(cut["checkpoint"]) / "weights").write(b"3f")
    (Stored(unfinished["checkpoint"]) / "posesweep-manifest.json").remove()
    laptop.json("resume", name)
    assert_toy_sweep_is_whole(ended(name), mlflow, 2)
    log = log_of(name)
    assert f"step {cut['step']} has a damaged weights; falling back" in log
    assert f"step {unfinished['step']} was never finished; falling back" in log and log.count("from step 0 ") == 2


def test_a_disk_that_stays_full_stops_the_study_and_fails_no_trial(cluster, laptop):
    submit(laptop, "full", trials=1, fault="always_full", storage={"retry_seconds": 3})
    result = ended("full")
    assert "Storage keeps failing" in result["reason"]
    assert [(trial["state"], trial["checkpoint"][-3:]) for trial in result["trials"]] == [("PAUSED", "004")]


def test_mlflow_down_for_a_minute(cluster, laptop, mlflow):
    submit(laptop, "outage", trials=10, steps=80, pace=0.1, every=10)
    wait_for(lambda: any(trial["run_id"] for trial in checkpointed("outage", 1) or []))
    cluster.stop("mlflow")
    try:
        went_down = time.monotonic()
        # Every trial ends while it is down, so none has waited for it.
        wait_for(
            lambda: sum(trial["state"] == "COMPLETE" for trial in api.status("outage")["trials"]) == 10 or time.sleep(1)
        )
        time.sleep(max(0, 60 - (time.monotonic() - went_down)))
    finally:
        cluster.start("mlflow")
    assert_toy_sweep_is_whole(ended("outage"), mlflow, 10)
    assert "MLflow answers again" in log_of("outage")


def test_a_pruned_trial_on_two_workers_frees_them_within_five_seconds(cluster, laptop, mlflow, tmp_path):
    search = {"enqueue": [{"x": 0.3}, {"x": 1.0}], "pruner": {"name": "median", "startup_trials": 1}}
    # Two trials that queue together may get the workers in either order, and the first to run is never pruned.
    resources = {"workers": 2, "concurrent": 1}
    submit(laptop, "wide", trials=2, pace=0.6, marks=str(tmp_path), search=search, resources=resources)
    headers = {"Authorization": f"Bearer {cluster.secrets['RAY_AUTH_TOKEN']}"}

    def cpus_held():
        query = {"detail": 1, "filter_keys": "state", "filter_predicates": "=", "filter_values": "CREATED"}
        groups = requests.get(f"{cluster.address}/api/v0/placement_groups", query, headers=headers).json()["data"][
            "result"
        ]["result"]
        return sum(bundle["unit_resources"].get("CPU", 0) for group in groups for bundle in group["bundles"])

    wait_for((tmp_path / "pid-1.0-1").exists)
    assert cpus_held() == 2
    wait_for((tmp_path / "stopped-1.0").exists)
    wait_for(lambda: cpus_held() == 0)
    freed_after = time.time() - (tmp_path / "stopped-1.0").stat().st_mtime
    print(f"freed after {freed_after:.2f} s")
    assert freed_after < 5
    result = ended("wide")
    assert [trial["state"] for trial in result["trials"]] == ["COMPLETE", "PRUNED"]
    assert_toy_sweep_is_whole(result, mlflow, 2)


def test_an_error_on_one_of_two_workers_is_the_trials_reason(cluster, laptop):
    laptop.json("train", laptop.write("half.yaml", toy_spec(name="half", fault="raise", resources={"workers": 2})))
    result = ended("half")
    assert result["state"] == "failed" and "no such layer" in result["reason"]


@pytest.mark.parametrize("kills", [int(os.environ.get("POSESWEEP_TEST_KILLS", "3"))])
def test_the_driver_or_the_whole_cluster_is_killed_at_random_moments(cluster, laptop, mlflow, kills):
    moments, trials = random.Random(0), 6 + 3 * kills
    blows = [
        ("driver", signal.SIGKILL),
        ("cluster", signal.SIGTERM),
        ("cluster", signal.SIGKILL),
        ("driver", signal.SIGTERM),
    ]
    wait_for(lambda: not cluster.drivers())
    pruner = {"name": "median", "warmup_steps": 24}
    submit(laptop, "chaos", trials=trials, steps=48, pace=0.1, search={"pruner": pruner}, resources={"max_restarts": 1})
    for number in range(kills):
        (target, signal_), resuming = blows[number % 4], laptop.start("resume", "chaos") if number else None
        (driver,) = wait_for(cluster.drivers)
        starting = number % 3 == 2  # Every third blow falls on a driver that is starting; the others among trials.
        if resuming and not starting:
            laptop.finish(resuming)
        delay = moments.uniform(0, 4) if starting else moments.uniform(1, 11)
        time.sleep(delay)
        assert driver.is_running()
        if target == "driver":
            driver.send_signal(signal_)
            end(driver.pid, 0)
        else:
            cluster.stop_ray(signal_)
        if resuming:
            kill_tree(resuming.pid)
        states = [trial["state"] for trial in ended("chaos")["trials"]]
        moment = f"{delay:.1f} s into {'start-up' if starting else 'the trials'}"
        print(f"{signal_.name} to the {target}, {moment}: {len(states)} trials, {states.count('PAUSED')} paused")
        assert "RUNNING" not in states
        cluster.start_ray()
    laptop.json("resume", "chaos")
    assert_toy_sweep_is_whole(ended("chaos"), mlflow, trials)
