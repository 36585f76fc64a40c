"""Who started a study, and with which code."""

import getpass
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from posesweep.platform.storage.code import code_hash, product_code


def code_version() -> str:
    """The release and a hash of the source, which also tells edited checkouts and shipped copies apart."""
    try:
        release = version("posesweep")
    except PackageNotFoundError:
        release = "uninstalled"
    return f"{release}+{code_hash(product_code())}"


def origin_tags() -> dict[str, str]:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = "unknown"
    tags = {"mlflow.user": user, "mlflow.source.name": "posesweep"}
    checkout = Path(__file__).parents[3]
    if (checkout / ".git").exists():
        commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=checkout, capture_output=True, text=True)
        if commit.returncode == 0:
            tags["mlflow.source.git.commit"] = commit.stdout.strip()
    return tags
