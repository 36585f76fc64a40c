"""Running one assignment in a worker process, and telling the driver how it ended."""

import gc
import os
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Literal

from posesweep.platform.errors import StorageError
from posesweep.platform.execution.context import Ask, Output, TrialContext
from posesweep.platform.execution.messages import Assignment, Outcome, Progress
from posesweep.platform.secrets import redact
from posesweep.platform.storage import node_cache
from posesweep.platform.tasks import load_task

# One per process: a logging handler made in one trial keeps its stream through the trials that follow.
_OUTPUT = Output()


def run_assignment(assignment: Assignment, ask: Ask, rank: int = 0, world_size: int = 1, gpu: bool = False) -> bool:
    """Returns whether the task ended without an error."""
    os.environ.update(assignment.environment)
    context = None
    failure: tuple[Literal["storage", "failed"], str] | None = None
    try:
        with redirect_stdout(_OUTPUT), redirect_stderr(_OUTPUT), node_cache.trial_scratch() as scratch:
            context = TrialContext(assignment, ask, _OUTPUT, scratch, rank, world_size, gpu)
            if assignment.code and (code := str(context.fetch(assignment.code))) not in sys.path:
                sys.path.insert(0, code)
            load_task(assignment.task).perform(assignment.config, context)
            context.commit_journal()
    except (Exception, SystemExit) as error:
        if _is_interruption(error, world_size):
            raise
        if isinstance(error, StorageError):
            failure = ("storage", str(error))
        else:
            failure = ("failed", f"{type(error).__name__}: {error}")
            _OUTPUT.write(traceback.format_exc())
            if context:
                with suppress(StorageError):
                    context.commit_journal()

    if failure or rank == 0:
        progress = context.progress() if context and rank == 0 else Progress(assignment.ticket, output=_OUTPUT.take())
        if failure:
            time.sleep(ask(Outcome(failure[0], progress, redact(failure[1])[:1000])).result())
        else:
            ask(Outcome("stopped" if context and context.stopped else "done", progress)).result()
    if gpu:  # Trials share the device with others, and this process with the next.
        import torch

        gc.collect()
        torch.cuda.empty_cache()
    return failure is None


def _is_interruption(error: BaseException, world_size: int) -> bool:
    """Whether the process is being ended, or has only lost its peers or its driver. None of those fails a trial."""
    import ray

    if isinstance(error, SystemExit):
        frames = traceback.extract_tb(error.__traceback__)
        return frames[-1].filename.startswith(str(Path(ray.__file__).parent))  # Ray's handler for SIGTERM.
    if isinstance(error, ray.exceptions.RayActorError):
        return True
    if world_size == 1:
        return False
    import torch

    return isinstance(error, torch.distributed.DistError) or (isinstance(error, RuntimeError) and "gloo" in str(error))
