"""What a benchmark ran on, and how time and memory are taken there."""

import os
import platform
import re
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

_STATUS = Path("/proc/self/status")


def describe_hardware(gpu: bool = False) -> str:
    if gpu:
        import torch

        return torch.cuda.get_device_name()
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"


def seconds_of(work: Callable[[], object], gpu: bool = False) -> float:
    started = time.perf_counter()
    work()
    if gpu:
        import torch

        torch.cuda.synchronize()
    return time.perf_counter() - started


def peak_bytes() -> int:
    """The most memory that this process has ever held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak_megabytes(work: Callable[[], object], gpu: bool) -> int | None:
    """The most that the GPU, or else the whole process, held during `work`. None where the system cannot say."""
    import torch

    if gpu:
        torch.cuda.reset_peak_memory_stats()
        work()
        return torch.cuda.max_memory_allocated() >> 20
    try:
        _STATUS.with_name("clear_refs").write_text("5")  # It resets the high-water mark.
    except OSError:
        work()
        return None
    work()
    return int(_STATUS.read_text().partition("VmHWM:")[2].split()[0]) >> 10
