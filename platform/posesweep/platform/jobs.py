"""Running a module of ours on a cluster through Ray's Jobs API, and hearing its answer.

The request travels as a file beside the code, so no text of the user's reaches a shell or the job's metadata.
"""

import json
import logging
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from posesweep.platform.environment import environment
from posesweep.platform.errors import ServiceError, UsageError
from posesweep.platform.job_lines import REQUEST_FILE, parse_line
from posesweep.platform.secrets import holds_url_password
from posesweep.platform.storage.folder import Stored

logger = logging.getLogger(__name__)


class _Client(JobSubmissionClient):
    def _do_request(self, *arguments: Any, **options: Any) -> Any:
        return super()._do_request(*arguments, **{"timeout": (10, 120), **options})  # Ray would wait for ever.


class Jobs:
    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")) or holds_url_password(address):
            raise UsageError("--address must be the URL of Ray's dashboard, such as http://127.0.0.1:8265.")
        self._address = address
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Ray lets RAY_ADDRESS override the address that it is given, but this variable overrides both.
        with self._errors(), environment({"RAY_API_SERVER_ADDRESS": address}):
            self._client = _Client(address)

    def submit(self, module: str, request: Mapping[str, Any], code: Mapping[str, Path]) -> str:
        with self._errors(), tempfile.TemporaryDirectory() as folder:
            Stored(folder).upload_all(code)
            Path(folder, REQUEST_FILE).write_text(json.dumps(request))
            return self._client.submit_job(
                entrypoint=f"python -m {module}",
                submission_id=f"posesweep-{request['action']}-{uuid.uuid4().hex[:10]}",
                runtime_env={"working_dir": folder},
            )

    def listen(self, job: str) -> Iterator[tuple[str, Any]]:
        """The job's messages as (kind, content), until it ends."""
        began, seen, warned = time.monotonic(), 0, False
        while True:
            with self._errors():
                info = self._client.get_job_info(job)
                text = "" if info.status == JobStatus.PENDING else self._client.get_job_logs(job)
            *lines, _ = text[seen:].split("\n")
            seen += sum(len(line) + 1 for line in lines)
            yield from filter(None, map(parse_line, lines))
            if info.status.is_terminal():
                raise ServiceError(f"The job {job} ended without an answer: {info.message}")
            waited = time.monotonic() - began
            if info.status == JobStatus.PENDING and waited > 20 and not warned:
                logger.warning("The job %s is waiting for the cluster.", job)
                warned = True
            time.sleep(0.25 if waited < 60 else 2)

    def discard(self, job: str) -> None:
        """Take a short job off the cluster's list."""
        with suppress(RuntimeError, OSError):
            self._client.stop_job(job)
            for _ in range(20):
                if self._client.get_job_status(job).is_terminal():
                    self._client.delete_job(job)
                    return
                time.sleep(0.1)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise UsageError(
                f"The cluster at {self._address} refused the token. Set RAY_AUTH_TOKEN to the cluster's token."
            ) from None
        except (ConnectionError, requests.RequestException) as error:
            raise UsageError(f"No Ray dashboard answers at {self._address} ({type(error).__name__}).") from None
        except RuntimeError as error:
            raise ServiceError(f"The cluster at {self._address} answered: {str(error)[:500]}") from None
