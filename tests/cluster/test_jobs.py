"""Submitting from a laptop, and walking away."""

import json
import shutil
from html import unescape
from pathlib import Path

import psutil
import requests

from commands import Shell, assert_toy_sweep_is_whole, ended, toy_spec, wait_for
from posesweep.experiments import api
from posesweep.platform.storage.folder import Stored
from tiny import tiny_benchmark


def test_a_sweep_is_submitted_watched_stopped_and_resumed_with_only_address_and_token(cluster, laptop, mlflow):
    tags = {"note": "$(touch pwned); 'quoted'"}
    spec = laptop.write("away.yaml", toy_spec(trials=60, steps=20, pace=0.2, tags=tags, api_key="hunter2"))
    submitted = laptop.json("sweep", spec)
    assert submitted["name"] == "away" and submitted["job_id"]
    shutil.rmtree(laptop.folder / "toy_lab")
    follower = laptop.start("logs", "away", "--follow")
    assert "Another driver is running away" in laptop.refused("resume", "away")
    wait_for(lambda: api.status("away")["best"])
    assert laptop.json("status", "away")["state"] == "running"

    stopped = laptop.json("stop", "away")
    assert stopped["state"] == "stopped" and "RUNNING" not in {trial["state"] for trial in stopped["trials"]}
    followed = laptop.finish(follower)
    assert "[trial 0] from step 0 with ***" in followed and "Stopping (posesweep stop)" in followed
    count = len(stopped["trials"]) + 2
    laptop.json("resume", "away", f"trials={count}")
    result = ended("away")
    assert_toy_sweep_is_whole(result, mlflow, count)
    assert not laptop.workspace.exists()
    assert mlflow.get_run(result["run_id"]).data.tags["note"] == tags["note"]
    assert [artifact.path for artifact in mlflow.list_artifacts(result["run_id"])] == ["report.html", "winner.yaml"]
    page = laptop.json("report", "away")["path"]
    assert result["verdict"] in unescape(Path(laptop.folder, page).read_text())
    kept = {Path(name).parent for name in Stored("s3://posesweep/away").files() if "/checkpoints/" in name}
    assert len(kept) == 3

    def dashboard(path):
        headers = {"Authorization": f"Bearer {cluster.secrets['RAY_AUTH_TOKEN']}"}
        return requests.get(f"{cluster.address}/api/jobs/{path}", headers=headers).text

    runs = [mlflow.get_run(trial["run_id"]).to_dictionary() for trial in result["trials"]]
    seen = json.dumps(
        [dashboard(""), dashboard(f"{submitted['job_id']}/logs"), laptop.run("logs", "away"), runs, result]
    )
    assert "Trial 0 starts" in seen and "pwned" not in dashboard("")
    assert not [secret for secret in (*cluster.secrets.values(), "hunter2") if secret in seen]


def test_refusals_reach_the_laptop(cluster, laptop):
    spec = laptop.write("never.yaml", toy_spec())
    assert "refused the token" in laptop.refused("sweep", spec, RAY_AUTH_TOKEN="wrong")
    assert "refused the token" in laptop.refused("status", RAY_AUTH_TOKEN="", HOME=str(laptop.folder))
    assert "No Ray dashboard answers" in laptop.refused("status", "--address", "http://127.0.0.1:9")
    assert "Did you mean steps?" in laptop.refused("sweep", spec, "stepz=1")
    assert "have 2 CPU and 0 GPU, and no autoscaler" in laptop.refused("sweep", spec, "resources.gpus=1")
    assert "does not see" in laptop.refused("sweep", spec, "storage.url=/proc/self/cwd/unshared")
    assert "no study named never" in laptop.refused("status", "never")


def test_the_real_generator_trains_on_two_nodes_and_survives_a_killed_worker(cluster, laptop, tiny, demo_data, mlflow):
    for file in demo_data.iterdir():
        Stored(f"s3://posesweep/_data/people/{file.name}").upload(file)
    values = {**tiny, "data": "s3://posesweep/_data/people", "steps": 120, "checkpoint_every": 10, "log_every": 10}
    spec = laptop.write("gan.yaml", {**values, "resources": {"workers": 2}})
    failed = {check["check"] for check in laptop.json("doctor", spec, code=1)["checks"] if not check["ok"]}
    assert failed == {"weights"}
    assert "resnet18.a1_in1k cannot be had" in laptop.refused("train", spec)
    staged = Shell(laptop.folder.with_name("online"), with_code=False).json("weights", laptop.folder / spec)
    assert staged["paths"] == ["s3://posesweep/_weights/resnet18.a1_in1k.safetensors"]
    checks = laptop.json("doctor", spec)["checks"]
    for kind in ("versions", "devices", "storage", "data", "weights", "tracking"):
        assert len({check["node"] for check in checks if check["check"] == kind} - {"driver"}) == 3

    laptop.json("train", spec, "name=calm")
    calm = ended("calm")
    laptop.json("train", spec, "name=disturbed")
    wait_for(lambda: api.status("disturbed")["checkpoint"])
    on_nodes = [
        [
            p
            for p in psutil.Process(cluster.processes[node].pid).children(recursive=True)
            if "RayTrainWorker" in p.cmdline()[0]
        ]
        for node in cluster.workers
    ]
    assert list(map(len, on_nodes)) == [1, 1]
    on_nodes[1][0].kill()
    disturbed = ended("disturbed")

    assert (calm["state"], disturbed["state"], disturbed["steps"]) == ("finished", "finished", 120)
    assert "lost its worker" in "".join(api.logs("disturbed"))
    for file in ("generator.safetensors", "discriminator.safetensors"):
        assert (Stored(calm["checkpoint"]) / file).read() == (Stored(disturbed["checkpoint"]) / file).read()
    curves = [[(p.step, p.value) for p in mlflow.get_metric_history(r["run_id"], "loss/l1")] for r in (calm, disturbed)]
    assert sorted(curves[0]) == sorted(curves[1]) and len(curves[0]) == 12
    assert len(mlflow.list_artifacts(calm["run_id"])) == 1
    for node in cluster.workers:
        assert len(list((cluster.folder / node).glob("scratch/copies/*/*/people/images.npy"))) == 1
        assert not (cluster.folder / node / "models" / "hub").exists()


def test_an_autoscaling_cluster_is_waited_for_but_not_for_what_it_can_never_add(stores, laptop):
    stores.stop_ray()
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    small = {"CPU": 1, "object_store_memory": 100_000_000}
    provider = {"type": "fake_multinode", "use_node_id_as_ip": True, "disable_node_updaters": True}
    provider |= {"disable_launch_config_check": True, "launch_multiple": True, "head_node_id": FAKE_HEAD_NODE_ID}
    provider["gcs_address"] = stores.native("head:6379")
    config = {
        "cluster_name": "growing",
        "max_workers": 1,
        "provider": provider,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": small, "node_config": {}, "min_workers": 0, "max_workers": 1},
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "idle_timeout_minutes": 5,
    }
    config |= {f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")}
    config |= {"head_start_ray_commands": [], "worker_start_ray_commands": [], "cluster_synced_files": []}
    # Ray's wheel leaves out this provider's file of defaults, so its monitor is pointed at ours.
    # The node that it adds needs a folder of its own, or it deletes the job's code while the head imports it.
    (stores.folder / "site").mkdir()
    (stores.folder / "site" / "sitecustomize.py").write_text(f"""
import sys
if any(word.endswith("v2/monitor.py") for word in sys.orig_argv):
    from ray.autoscaler._private.providers import _DEFAULT_CONFIGS
    _DEFAULT_CONFIGS["fake_multinode"] = lambda: "{stores.folder}/autoscaling.yaml"
    from functools import partial
    from ray._private import parameter
    parameter.RayParams = partial(parameter.RayParams, temp_dir="{stores.folder}/added")
""")
    (stores.folder / "autoscaling.yaml").write_text(json.dumps(config))
    settings = {
        "RAY_FAKE_CLUSTER": "1",  # Ray's provider that adds nodes as local processes.
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        "RAY_NODE_TYPE_NAME": "ray.head.default",
        "PYTHONPATH": str(stores.folder / "site"),
    }
    try:
        stores.start_head(f"--autoscaling-config={stores.folder}/autoscaling.yaml", **settings)
        spec = laptop.write("grow.yaml", toy_spec(trials=2))
        assert "no autoscaler can add" in laptop.refused("sweep", spec, "resources.cpus=2")
        laptop.json("sweep", spec)
        assert "Waiting for the cluster to add nodes" in laptop.errors
        assert [trial["state"] for trial in ended("grow")["trials"]] == ["COMPLETE"] * 2
        assert list(stores.folder.glob("added/*/runtime_resources/working_dir_files"))
    finally:
        stores.stop_ray()


def test_the_reid_benchmark_runs_as_a_job(cluster, laptop, tiny):
    spec = laptop.write("grid.yaml", tiny_benchmark(tiny) | {"shares": [60], "seeds": [0]})
    Shell(laptop.folder.with_name("online"), with_code=False).json("weights", laptop.folder / spec)
    assert laptop.json("reid", spec)["job_id"]
    assert ended("grid")["state"] == "finished"
    assert [row["arm"] for row in laptop.json("status", "grid")["table"]] == ["none", "ordinary", "dsat"]


def test_a_table_runs_as_a_job(cluster, laptop, tiny):
    rows = {"plain": {"overrides": {"loss.weights.style": 0}}, "full": {}}
    evaluation = {"metrics": "ssim,fd_resnet18.a1_in1k", "size": [32, 16], "pairs": 8}
    table = {"data": tiny["data"], "base": tiny | {"steps": 2}, "seeds": [0], "rows": rows, "evaluation": evaluation}
    spec = laptop.write("rows.yaml", table)
    Shell(laptop.folder.with_name("online"), with_code=False).json("weights", laptop.folder / spec)
    assert laptop.json("sweep", spec)["job_id"]
    assert ended("rows")["state"] == "finished"
    result = laptop.json("status", "rows")
    assert result["cells"][0]["checkpoint"].startswith("s3://") and len(result["floors"]) == 4
    assert result["table"][0]["differences"]["ssim"]["mean"] != 0
