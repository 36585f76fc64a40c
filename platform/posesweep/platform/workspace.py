"""The folder that holds a user's studies and embedded MLflow store, and the servers that can replace its parts."""

import os
from dataclasses import dataclass
from pathlib import Path

from posesweep.platform.config import StorageConfig, checked_name
from posesweep.platform.errors import UsageError


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, folder: "str | Path | None" = None) -> "Workspace":
        root = Path(folder or os.environ.get("POSESWEEP_WORKSPACE") or "posesweep-workspace").expanduser().absolute()
        if root.exists() and not root.is_dir():
            raise UsageError(f"The workspace {root} is a file, not a folder.")
        return cls(root)

    def study(self, name: str) -> Path:
        return self.root / "studies" / checked_name(name)

    def local_run(self, name: str) -> Path:
        return self.root / "runs" / checked_name(name)

    def log(self, name: str) -> Path:
        return self.study(name) / "driver.log"

    @property
    def cache(self) -> Path:
        """What can be computed again."""
        return self.root / "cache"

    @property
    def ledger_url(self) -> str | None:
        """A PostgreSQL URL; without one, each study's ledger is a journal file in its folder."""
        return os.environ.get("POSESWEEP_LEDGER") or None

    @property
    def tracking_server(self) -> bool:
        return os.environ.get("MLFLOW_TRACKING_URI", "").startswith(("http://", "https://"))

    @property
    def tracking_deferred(self) -> bool:
        """Whether runs reach MLflow only later, through `posesweep ui`."""
        return os.environ.get("POSESWEEP_TRACKING") == "later"

    def storage(self, config: StorageConfig) -> StorageConfig:
        """`config` with its location filled in."""
        url = config.url or os.environ.get("POSESWEEP_STORAGE") or str(self.root / "studies")
        try:
            return StorageConfig.model_validate(config.model_dump() | {"url": url})
        except ValueError:
            raise UsageError("POSESWEEP_STORAGE must be a folder or an s3:// URL.") from None
