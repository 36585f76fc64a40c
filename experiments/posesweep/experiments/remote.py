"""The laptop's side of a command with `--address`. The cluster checks the spec, since the paths in it are its own."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from posesweep.experiments.provenance import origin_tags
from posesweep.experiments.spec import Source, named_modules
from posesweep.platform.errors import ServiceError, UsageError
from posesweep.platform.jobs import Jobs
from posesweep.platform.storage.code import product_code, user_code

logger = logging.getLogger(__name__)


class Remote:
    def __init__(self, address: str, workspace: str | Path | None) -> None:
        self._jobs, self._workspace = Jobs(address), workspace and str(workspace)

    def launch(self, source: Source, kind: str) -> dict[str, Any]:
        return self._start(self._submit("launch", source, kind=kind, origin=origin_tags()))

    def resume(self, name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return self._start(self._submit("resume", None, name=name, overrides=overrides))

    def call(self, action: str, source: Source | None = None, **arguments: Any) -> dict[str, Any]:
        """Run a short job to its end, and return its answer."""
        job = self._submit(action, source, **arguments)
        try:
            return next(content for kind, content in self._listen(job) if kind == "result")
        finally:
            self._jobs.discard(job)

    def logs(self, name: str, follow: bool) -> Iterator[str]:
        job = self._submit("logs", None, name=name, follow=follow)
        try:
            for kind, content in self._listen(job):
                if kind == "result":
                    return
                yield content
        finally:
            self._jobs.discard(job)

    def _submit(self, action: str, source: Source | None, **arguments: Any) -> str:
        code = product_code() | (user_code(named_modules(source.content)) if source else {})
        request = {"action": action, "source": source and asdict(source), "workspace": self._workspace, **arguments}
        return self._jobs.submit("posesweep.experiments.job", request, code)

    def _start(self, job: str) -> dict[str, Any]:
        """Wait until the study has passed its checks and runs, so that a refusal reaches the user; then detach."""
        logger.info("Submitted as job %s, which goes on if you leave. Waiting for the cluster's checks.", job)
        return {**next(self._listen(job))[1], "job_id": job}

    def _listen(self, job: str) -> Iterator[tuple[str, Any]]:
        for kind, content in self._jobs.listen(job):
            if kind == "event":
                logger.info("%s", content)
            elif kind == "error":
                raise (UsageError if content["code"] == 2 else ServiceError)(content["message"])
            else:
                yield kind, content
