"""A user's task that takes no time to import, and misbehaves on request."""

import hashlib
import os
import signal
import time
from pathlib import Path

from pydantic import BaseModel


class Config(BaseModel):
    x: float = 0.5
    seed: int = 0
    steps: int = 12
    every: int = 4
    pace: float = 0
    fault: str = "none"
    fault_step: int = 8
    marks: Path | None = None
    clip: float = float("inf")
    api_key: str = "unused"


def weights_after(config, steps):
    """What an undisturbed run ends with: any step that is skipped or done twice changes it."""
    weights = str(config.x)
    for step in range(steps):
        weights = advance(weights, step)
    return weights


def advance(weights, step):
    return hashlib.sha256(f"{weights}{step}".encode()).hexdigest()


def first_time(config, name):
    mark = config.marks / f"{name}-{config.x}"
    return not mark.exists() and not mark.touch()


def run(config: Config, context):
    step, weights = 0, str(config.x)
    if folder := context.restore():
        step, weights = int((folder / "step").read_text()), (folder / "weights").read_text()
    print(f"from step {step} with {os.environ.get('AWS_SECRET_ACCESS_KEY')}")
    if config.marks:
        (config.marks / f"pid-{config.x}-{context.rank}").write_text(f"{os.getpid()} {os.environ.get('NODE_NAME')}")
    stop = False
    while step < config.steps and not stop:
        time.sleep(config.pace)
        weights, step = advance(weights, step), step + 1
        fault = config.fault if step == config.fault_step and context.rank == context.world_size - 1 else "none"
        if fault == "raise":
            raise KeyError("no such layer")
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        context.log(step, {"loss": float("nan") if fault == "nan" else 1 / step})
        if step % config.every == 0:
            context.log(step, {"score": (config.x - 0.3) ** 2 + 1 / step})
        stop = context.should_stop(step, config.steps)
        if stop or step % config.every == 0:
            with context.save(step) as folder:
                (folder / "step").write_text(str(step))
                if fault == "die_saving" and first_time(config, fault):
                    os.kill(os.getpid(), signal.SIGKILL)
                if fault == "always_full" or (fault == "full_disk" and first_time(config, fault)):
                    (folder / "weights").symlink_to("/dev/full")
                (folder / "weights").write_text(weights)
    if config.marks and stop:
        (config.marks / f"stopped-{config.x}").touch()
