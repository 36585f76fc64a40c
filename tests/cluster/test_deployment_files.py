import os
import subprocess
import tomllib

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from commands import ROOT, Shell, toy_spec, wait_for
from stack import PATH, PRIVATE_RAY, compose_config, free_ports, program


def test_compose_has_no_default_password_and_publishes_on_loopback_only(stores, tmp_path, monkeypatch):
    ports = [port for service in stores.services.values() for port in service.get("ports", [])]
    assert len(ports) == 3 and {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert [name for name, service in stores.services.items() if "healthcheck" not in service] == ["bucket"]
    for name in stores.secrets:
        monkeypatch.delenv(name, raising=False)
    for name in stores.secrets:
        (tmp_path / "env").write_text("".join(f"{other}=x\n" for other in stores.secrets if other != name))
        assert "run docker/make-env" in compose_config(tmp_path / "env").stderr


def test_the_images_pins_satisfy_the_project_and_match_the_manifest():
    pins = dict(line.split("==") for line in (ROOT / "docker/constraints.txt").read_text().splitlines()[1:])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[requirement.name.replace(".", "-")] in requirement.specifier
    _, cluster = YAML(typ="safe").load_all(ROOT / "docker/kuberay.yaml")
    assert cluster["spec"]["rayVersion"] == pins["ray"]


def test_shell_scripts():
    done = subprocess.run([program("shellcheck"), "docker/slurm.sbatch", "docker/make-env", ".ci/run"], cwd=ROOT)
    assert done.returncode == 0


def test_the_slurm_script_saves_on_sigterm_asks_to_be_requeued_and_continues(tmp_path):
    """On one node, with a stand-in for `scontrol`: no Slurm runs here."""
    shell = Shell(tmp_path / "shared", **dict.fromkeys(["POSESWEEP_LEDGER", "POSESWEEP_WORKSPACE"], ""))
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/requeued\n')
    (tmp_path / "scontrol").chmod(0o755)
    job = str(free_ports(1)[0] - 20000)
    slurm = {
        "SLURM_JOB_ID": job,
        "SLURM_JOB_NUM_NODES": "1",
        "SLURMD_NODENAME": "127.0.0.1",
        "PATH": f"{tmp_path}:{PATH}",
    }
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("POSESWEEP_", "MLFLOW_TRACKING"))}
    command = [
        "bash",
        ROOT / "docker/slurm.sbatch",
        "sweep",
        shell.write("toy.yaml", toy_spec(trials=2, steps=60, pace=0.1)),
    ]

    def sbatch():
        shell.started.append(subprocess.Popen(command, cwd=shell.folder, env=inherited | PRIVATE_RAY | slurm))
        return shell.started[-1]

    try:
        first = sbatch()
        wait_for(lambda: list(shell.workspace.glob("studies/toy/*/*/checkpoints/*")) or first.poll() is not None)
        first.terminate()
        assert first.wait() == 143 and (tmp_path / "requeued").read_text() == f"requeue {job}\n"
        trial = shell.json("status", "toy")["trials"][0]
        assert trial["state"] == "PAUSED" and trial["checkpoint"].endswith(f"{trial['step']:09d}")
        assert sbatch().wait() == 0
    finally:
        shell.close()
    assert [trial["state"] for trial in shell.json("status", "toy")["trials"]] == ["COMPLETE"] * 2
    assert not list(shell.workspace.rglob("*.db"))
