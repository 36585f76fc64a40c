"""What workers and the driver say to each other."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Claim:
    """A Tune trial has its resources and asks for work. The answer is an Assignment, or None."""

    ticket: str


@dataclass(frozen=True)
class Assignment:
    ticket: str
    task: str
    config: dict[str, Any]
    location: str
    marker: str
    objective: str | None
    code: str | None
    copy_paths: bool
    environment: dict[str, str]


@dataclass(frozen=True)
class Progress:
    """The answer says whether to stop. `judge` is a step and the objective there, for the pruner."""

    ticket: str
    step: int = 0
    total_steps: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    checkpoint: str | None = None
    segments: int = 0
    output: str = ""
    warnings: list[str] = field(default_factory=list)
    judge: tuple[int, float] | None = None


@dataclass(frozen=True)
class Outcome:
    """The answer is how many seconds the worker should rest before it takes other work."""

    kind: Literal["done", "stopped", "failed", "storage"]
    progress: Progress
    reason: str | None = None


@dataclass(frozen=True)
class TicketEnded:
    """Tune has seen a trial end. With no Outcome before it, its process was lost."""

    ticket: str
    reason: str | None = None
