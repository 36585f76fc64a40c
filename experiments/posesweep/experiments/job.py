"""The cluster's side of a command with `--address`: the entry point of every job."""

import json
import logging
import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posesweep.experiments import api
from posesweep.experiments.logs import RedactingFormatter, logging_to
from posesweep.experiments.spec import Source
from posesweep.experiments.terminal import exit_code
from posesweep.platform.job_lines import REQUEST_FILE, say
from posesweep.platform.secrets import redact
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.platform.status import Status


class _Events(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("event", RedactingFormatter().format(record))


class _Announcer:
    """Tells the submitter, once, that the study runs."""

    done = False

    def __call__(self, status: "Status") -> None:
        if not self.done:
            self.done = True
            say("result", {"name": status.plan.name, "kind": status.plan.kind, "state": "running"})


def _perform(request: dict[str, Any]) -> dict[str, Any]:
    action, folder = request["action"], request["workspace"]
    source, workspace = request["source"] and Source(**request["source"]), Workspace.at(folder)
    if action == "launch":
        from posesweep.experiments.studies import launch

        return launch(source, request["kind"], workspace, _Announcer(), request["origin"])
    if action == "resume":
        return api.resume(request["name"], request["overrides"], workspace=folder, watch=_Announcer())
    if action == "weights":
        from posesweep.experiments.staging import stage_for

        return stage_for(source, workspace, request["out"], request["metrics"])
    if action == "doctor":
        from posesweep.experiments.doctor import examine

        return examine(source, workspace)
    if action == "report":
        from posesweep.experiments.report import report

        return report(request["name"], workspace)
    if action == "logs":
        for piece in filter(None, api.logs(request["name"], follow=request["follow"], workspace=folder)):
            say("piece", piece)
        return {}
    return (api.stop if action == "stop" else api.status)(request["name"], workspace=folder)


def main() -> int:
    request = json.loads(Path(REQUEST_FILE).read_bytes())
    os.chdir(Path.home())  # Relative paths, and the default workspace, must outlast the job's temporary folder.
    try:
        with logging_to(_Events(logging.INFO)):
            result = _perform(request)
    except Exception as error:
        code = exit_code(error)
        say("error", {"code": code or 1, "message": redact(str(error) if code else traceback.format_exc())})
        return code or 1
    say("result", result)
    return int(request["action"] in ("launch", "resume") and result["state"] == "failed")


if __name__ == "__main__":
    sys.exit(main())
