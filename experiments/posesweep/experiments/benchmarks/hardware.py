import os
import platform
import re
from pathlib import Path


def describe_hardware() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
