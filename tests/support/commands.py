"""Running the product as its users do, and checking what it leaves in the ledger and in MLflow."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from posesweep.experiments.spec_files import to_yaml

ROOT = Path(__file__).parents[2]
STATUS_IN_MLFLOW = {"COMPLETE": "FINISHED", "PRUNED": "KILLED", "FAILED": "FAILED"}


class Shell:
    """A user's folder, with the package `toy_lab` in it and no other way to import that."""

    def __init__(self, folder, with_code=True, **environment):
        self.folder, self.environment, self.started = folder, environment, []
        folder.mkdir(exist_ok=True)
        if with_code:
            shutil.copytree(Path(__file__).with_name("toy_lab"), folder / "toy_lab")
        self.workspace = folder / "posesweep-workspace"

    def start(self, *arguments, **environment):
        with (self.folder / f"stderr-{len(self.started)}").open("w") as errors:
            process = subprocess.Popen(
                [Path(sys.executable).with_name("posesweep"), *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | self.environment | environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )
        process.errors = Path(errors.name)
        self.started.append(process)
        return process

    def finish(self, process, code=0):
        output = process.communicate(timeout=500)[0]
        self.errors = process.errors.read_text()
        assert process.returncode == code, self.errors + output[:2000]
        assert code != 2 or "Traceback" not in self.errors
        return output

    def run(self, *arguments, code=0, **environment):
        return self.finish(self.start(*arguments, **environment), code)

    def json(self, *arguments, code=0, **environment):
        return json.loads(self.run(*arguments, "--json", code=code, **environment))

    def refused(self, *arguments, **environment):
        assert self.run(*arguments, code=2, **environment) == ""
        return self.errors

    def write(self, name, content):
        (self.folder / name).write_text(to_yaml(content))
        return name

    def close(self):
        for process in self.started:
            if process.poll() is None:
                kill_tree(process.pid)
                process.wait()


def documented_commands(page):
    """The arguments of each `posesweep` line in a page's shell blocks."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", "")
    lines = (shlex.split(line, comments=True) for line in blocks.splitlines() if line.startswith("posesweep "))
    return [words[1:] for words in lines]


def kill_tree(pid, number=9):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family
    return []


def toy_spec(**changes):
    search = {
        "space": {"x": {"type": "float", "low": 0, "high": 1}},
        "objective": "score",
        "direction": "minimize",
        "pruner": {"name": "none"},
    }
    return {"task": "toy_lab.task:run", "trials": 4, **changes, "search": search | changes.get("search", {})}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def mlflow_client(workspace):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{workspace}/mlflow.db")


def assert_toy_sweep_is_whole(result, client, trials):
    """Exactly the trials asked for, one run each, every point once, nothing running, and undisturbed weights."""
    from posesweep.platform.storage.folder import Stored
    from toy_lab.task import Config, weights_after

    assert result["state"] == "finished"
    assert [trial["number"] for trial in result["trials"]] == list(range(trials))
    assert len({json.dumps(trial["params"]) for trial in result["trials"]}) == trials
    parent = client.get_run(result["run_id"])
    runs = client.search_runs([parent.info.experiment_id], f"tags.study = '{result['name']}'")
    assert sorted(run.info.run_id for run in runs) == sorted(
        [result["run_id"], *(t["run_id"] for t in result["trials"])]
    )
    assert parent.info.status == "FINISHED"
    for trial in result["trials"]:
        assert trial["state"] in ("COMPLETE", "PRUNED"), trial["reason"]
        run = client.get_run(trial["run_id"])
        assert run.info.status == STATUS_IN_MLFLOW[trial["state"]]
        assert run.data.tags["mlflow.parentRunId"] == result["run_id"]
        steps = sorted(point.step for point in client.get_metric_history(trial["run_id"], "loss"))
        assert steps == list(range(1, trial["step"] + 1))
        if trial["checkpoint"]:
            expected = weights_after(Config(**trial["params"]), trial["total_steps"])
            assert (Stored(trial["checkpoint"]) / "weights").read().decode() == expected
    assert result["best"]["checkpoint"]


def ended(name):
    """The study's result once its driver has gone, read straight from the ledger."""
    from posesweep.experiments import api

    def result():
        time.sleep(0.5)
        status = api.status(name)
        return status["state"] != "running" and status

    return wait_for(result, 900)
