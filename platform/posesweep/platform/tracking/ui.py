"""The MLflow UI on a workspace, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import requests

from posesweep.platform.dotted import flatten
from posesweep.platform.errors import ServiceError, UsageError
from posesweep.platform.search.ledger import driving
from posesweep.platform.secrets import redact
from posesweep.platform.status import Status, read_statuses, status_of
from posesweep.platform.stopping import on_stop_signals
from posesweep.platform.tracking.store import QUIET, open_client, tracking_uri
from posesweep.platform.workspace import Workspace

DEFAULT_PORT = 5000
_PLAIN_SERVER = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
_VIEW_QUERY = "workflowType=machine_learning&viewStateShareKey="


@dataclass(frozen=True)
class Server:
    url: str
    links: dict[str, str]
    """For each study, its runs with the objective and the searched values as columns."""
    process: subprocess.Popen[bytes] | None = None

    def wait(self) -> None:
        """Until the server ends; at once if it is someone else's."""
        if self.process:
            self.process.wait()


@contextmanager
def serving(workspace: Workspace, port: int | None = None) -> Iterator[Server]:
    """Bring MLflow up to date with the studies that no driver runs, and serve it unless it has a server already."""
    uri = tracking_uri(workspace)
    if not workspace.tracking_server and not workspace.root.exists():
        raise UsageError(f"There is no workspace at {workspace.root}. Run a sweep first, or give --workspace.")
    if workspace.tracking_server:
        url = redact(uri.rstrip("/"))
        yield Server(url, _catch_up(workspace, url))
        return
    port = _free_port(port)
    url = f"http://127.0.0.1:{port}"
    open_client(workspace)
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, **QUIET, **_PLAIN_SERVER}
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with (workspace.root / "mlflow-ui.log").open("wb") as log:
        process = subprocess.Popen(
            command, env=os.environ | settings, cwd=workspace.root, stdout=log, stderr=log, start_new_session=True
        )
    try:
        with on_stop_signals(lambda name: sys.exit(0)):
            links = _catch_up(workspace, url)
            _wait_until_healthy(url, process, log.name)
            yield Server(url, links, process)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def _free_port(wanted: int | None) -> int:
    for port in (DEFAULT_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    raise UsageError(f"--port: {wanted} is in use.")


def _wait_until_healthy(url: str, process: subprocess.Popen[bytes], log: str) -> None:
    session = requests.Session()
    session.trust_env = False  # No proxy for loopback.
    while process.poll() is None:
        with suppress(requests.RequestException):
            if session.get(f"{url}/health", timeout=5).ok:
                return
        time.sleep(0.2)
    raise ServiceError(f"The MLflow server did not start. Its log is {log}.")


def _catch_up(workspace: Workspace, url: str) -> dict[str, str]:
    client, links = open_client(workspace), {}
    from mlflow.exceptions import MlflowException

    from posesweep.platform.tracking.mirror import Mirror

    try:
        for status in read_statuses(workspace):
            plan = status.plan
            if status.state != "running":
                with suppress(UsageError), driving(workspace, plan.name) as ledger:  # Unless a driver came first.
                    Mirror(client, workspace, ledger, plan).everything(status_of(ledger, plan, running=False))
            if experiment := client.get_experiment_by_name(plan.experiment):
                key = plan.uid[:12]
                client.set_experiment_tag(experiment.experiment_id, f"mlflow.sharedViewState.{key}", _view(status))
                links[plan.name] = f"{url}/#/experiments/{experiment.experiment_id}/runs?{_VIEW_QUERY}{key}"
    except MlflowException as error:
        raise ServiceError(f"MLflow cannot be written to: {str(error)[:300]}") from None
    return links


def _view(status: Status) -> str:
    """A saved view. The UI shows no param or metric as a column unless it is asked to."""
    search = status.stage.search
    searched = flatten(status.trials[0].params) if status.trials and search else {}
    scores = {name for floor in status.plan.baselines.values() for name in floor} - {search and search.objective}
    if not scores and status.trials:
        scores = {name for name in status.trials[0].metrics if not name.startswith("loss/")}
    columns = [
        *(f"metrics.`{name}`" for name in ("objective", *sorted(scores))),
        *(f"params.`{name}`" for name in searched),
        "tags.`state`",
    ]
    view = {
        "searchFilter": f"tags.`posesweep.study_uid` = '{status.plan.uid}' and tags.`posesweep.key` != 'parent'",
        "orderByKey": "metrics.`objective`",
        "orderByAsc": not (search and search.direction == "maximize"),
        "selectedColumns": columns,
    }
    return json.dumps({"name": status.plan.name, "createdAt": int(time.time() * 1000), "state": json.dumps(view)})
