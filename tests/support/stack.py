"""The Compose stack without Docker: its own commands, settings and health checks, as processes on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from commands import ROOT, kill_tree, wait_for

PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
)


def program(name):
    found = shutil.which(name, path=PATH)
    assert found, f"{name} is not installed; .ci/run shows how to get it"
    return found


def compose_config(env_file):
    command = [
        program("docker-compose"),
        "-f",
        ROOT / "docker/compose.yaml",
        "--env-file",
        env_file,
        "--profile",
        "gpu",
    ]
    return subprocess.run([*command, "config", "--format", "json"], capture_output=True, text=True)


def free_ports(count):
    """Each with port + 10000 free too, where SeaweedFS puts gRPC; above Ray's workers and below ephemeral ports."""
    ports = []
    for port in range(20001 + os.getpid() % 100 * 20, 22700):
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.create_server(("127.0.0.1", port + 10000)),
        ):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("no free ports")


def end(pid, number=9):
    """Signal a process and all below it, and make sure that they are gone."""
    family = kill_tree(pid, number)

    def alive():
        return [process for process in family if process.is_running() and not _zombie(process)]

    with suppress(AssertionError):
        wait_for(lambda: not alive(), 30)  # As Slurm and Kubernetes wait.
    for process in alive():
        kill_tree(process.pid)


def _zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Stack:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="st-", dir="/tmp"))  # Short, for Ray's sockets.
        self.folder.chmod(0o755)
        subprocess.run([ROOT / "docker/make-env", self.folder / "env"], check=True)
        self.secrets = dict(line.split("=") for line in (self.folder / "env").read_text().split())
        self.services = json.loads(compose_config(self.folder / "env").stdout)["services"]
        wanted = ("5432", "8333", "9333", "8080", "8888", "5000", "6379", "8265")
        self.ports = dict(zip(wanted, map(str, free_ports(len(wanted))), strict=True))
        self.address = self.native("http://head:8265")
        self.processes, self.nodes_started = {}, 0

    def native(self, text):
        text = re.sub(r"\b(postgres|objects|mlflow|head)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda match: self.ports[match[0]], text)
        return text.replace("=/data", f"={self.folder}/objects")

    def environment(self, service):
        return {name: self.native(value) for name, value in self.services[service]["environment"].items()}

    def spawn(self, name, command, environment, user=None):
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command,
                env=os.environ | {"PATH": PATH} | environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                user=user,
                start_new_session=True,
            )
        return self.processes[name]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self, name, *extra, user=None, **environment):
        service = self.services[name]
        first, *rest = map(self.native, [*(service.get("entrypoint") or []), *service["command"]])
        process = self.spawn(name, [program(first), *rest, *extra], self.environment(name) | environment, user)
        if "healthcheck" not in service:
            assert process.wait() == 0, self.log(name)
            return
        check = list(map(self.native, service["healthcheck"]["test"][1:]))

        def healthy():
            assert process.poll() is None, self.log(name)
            return subprocess.run(check, env=os.environ | {"PATH": PATH}, capture_output=True).returncode == 0

        wait_for(healthy)

    def stop(self, name, number=9):
        process = self.processes.pop(name)
        end(process.pid, number)
        process.wait()

    def start_stores(self):
        data, user = self.folder / "postgres", "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        data.mkdir()
        if user:
            shutil.chown(data, user)
        (self.folder / "password").write_text(self.secrets["POSTGRES_PASSWORD"])
        initdb = [program("initdb"), data, "-U", "posesweep", "-A", "scram-sha-256", "--pwfile", "password"]
        subprocess.run(initdb, user=user, cwd=self.folder, check=True, capture_output=True)
        self.start("postgres", "-k", data, user=user, PGDATA=str(data))
        url = self.environment("head")["POSESWEEP_LEDGER"].replace("/ledger", "/postgres")
        subprocess.run([program("psql"), url, "-q", "-f", ROOT / "docker/databases.sql"], check=True)
        (self.folder / "objects").mkdir()
        for name in ("objects", "bucket", "mlflow"):
            self.start(name)

    def node_environment(self, name):
        """A home, a scratch folder and an empty model cache of the node's own."""
        home = self.folder / name
        home.mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        own = {"HOME": home, "POSESWEEP_SCRATCH": home / "scratch", "HF_HOME": home / "models", "NODE_NAME": name}
        return PRIVATE_RAY | {key: str(value) for key, value in own.items()} | {"HF_HUB_OFFLINE": "1"}

    def start_head(self, *extra, **environment):
        small = ["--object-store-memory=100000000", "--dashboard-agent-listen-port=0", "--num-gpus=0"]
        ports = ["--min-worker-port=0", "--max-worker-port=0", f"--ray-client-server-port={free_ports(1)[0] + 10000}"]
        shutil.rmtree(self.folder / "ray", ignore_errors=True)
        self.start(
            "head",
            f"--temp-dir={self.folder}/ray",
            *small,
            *ports,
            *extra,
            **self.node_environment("head") | environment,
        )
        wait_for(lambda: "Ray runtime started" in self.log("head"))

    def add_worker(self):
        name, self.nodes_started = f"worker-{self.nodes_started}", self.nodes_started + 1
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), self.native("head:6379")]
        command.append(self.folder / f"r{self.nodes_started}")  # Nodes that share it overwrite each other's job code.
        process = self.spawn(name, command, self.environment("worker") | self.node_environment(name))
        wait_for(lambda: "ready" in self.log(name) or process.poll() is not None)
        assert process.poll() is None, self.log(name)

    @property
    def workers(self):
        return [name for name in self.processes if name.startswith("worker-")]

    def start_ray(self):
        if "head" not in self.processes:
            self.start_head()
        while len(self.workers) < 2:
            self.add_worker()

    def stop_ray(self, number=9):
        """Every process at once, as when a whole allocation is pre-empted."""
        names = [name for name in ("head", *self.workers) if name in self.processes]
        family = [process for name in names for process in kill_tree(self.processes[name].pid, number)]
        for process in family:
            end(process.pid, 0)
        for name in names:
            self.processes.pop(name).wait()
        (self.folder / "head.log").unlink(missing_ok=True)

    def drivers(self):
        found = []
        for process in psutil.Process(self.processes["head"].pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.cmdline()[1:] == ["-m", "posesweep.experiments.job"]:
                    found.append(process)
        return found

    def close(self):
        for name in reversed(list(self.processes)):
            self.stop(name, 2 if name == "postgres" else 9)
        shutil.rmtree(self.folder, ignore_errors=True)
