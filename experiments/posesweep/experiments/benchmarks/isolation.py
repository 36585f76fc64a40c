"""A benchmark's side in a process and a folder of its own, which leaves nothing in the user's stores."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from typing import Any

from posesweep.platform.tracking.store import QUIET


def in_new_process[T](work: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_isolated, work, *arguments).result()


def _isolated[T](work: Callable[..., T], *arguments: Any) -> T:
    for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "POSESWEEP_LEDGER", "POSESWEEP_STORAGE", "POSESWEEP_TRACKING"):
        os.environ.pop(name, None)
    os.environ.update(QUIET)
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return work(*arguments)
