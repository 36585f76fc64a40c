"""Settings of where and on what a study runs. Credentials come from the environment, never from here."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from posesweep.platform.errors import UsageError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, ser_json_inf_nan="constants")


NAME_PATTERN = re.compile(r"[^\W_][\w.+-]{0,99}")


def checked_name(name: str) -> str:
    """A study's name becomes a folder, so it cannot be a path."""
    if not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} cannot be a name: use a letter or digit, then up to 99 of those and . _ + -")
    return name


Name = Annotated[str, AfterValidator(checked_name)]


class Resources(Settings):
    workers: PositiveInt = Field(1, description="Processes per trial. More than one runs on Ray Train.")
    cpus: PositiveFloat = Field(1, description="Per worker.")
    gpus: float = Field(0, ge=0, le=1, description="Per worker; 0.25 puts four trials on a GPU.")
    concurrent: PositiveInt | None = Field(None, description="Trials at once. Default: as many as fit.")
    wait_for_nodes: bool = Field(False, description="Wait for a cluster that is too small, even with no autoscaler.")
    max_restarts: int = Field(3, ge=0, description="Deaths of a trial's process, with no new checkpoint, to tolerate.")

    @property
    def devices(self) -> float:
        """What a trial holds: GPUs or, without any, cores."""
        return self.workers * (self.gpus or self.cpus)

    @model_validator(mode="before")
    @classmethod
    def _one_gpu_a_worker(cls, values: object) -> object:
        gpus = values.get("gpus") if isinstance(values, dict) else None
        if isinstance(gpus, int | float) and gpus > 1:
            raise ValueError(f"gpus is per worker, and at most 1. For {gpus} GPUs, set workers={gpus} and gpus=1")
        return values

    @model_validator(mode="after")
    def _whole_gpus_for_groups(self) -> Self:
        if self.workers > 1 and 0 < self.gpus < 1:
            raise ValueError("several workers need a whole GPU each: NCCL cannot share one")
        return self


def _storage_location(url: str) -> str:
    if "://" not in url:
        return str(Path(url).expanduser().absolute())
    if not url.startswith("s3://"):
        raise ValueError("give a folder or an s3:// URL")
    return url.rstrip("/")


def weights_folder(storage_url: str | None) -> str:
    """Where a storage's studies find pretrained files."""
    return f"{storage_url}/_weights"


class StorageConfig(Settings):
    url: Annotated[str, AfterValidator(_storage_location)] | None = Field(
        None, description="A shared folder or s3://bucket/prefix. Default: $POSESWEEP_STORAGE, else the workspace."
    )
    retry_seconds: NonNegativeFloat = Field(600, description="How long storage may fail before the study stops.")
    keep_best: PositiveInt = Field(3, description="Finished trials of a search whose checkpoints are kept.")
