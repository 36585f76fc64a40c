"""What a search looks for, where, and when it gives up on a trial."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from posesweep.platform.config import Settings
from posesweep.platform.search.space import Dimension


class SamplerConfig(Settings):
    name: Literal["tpe", "random"] = "tpe"
    seed: NonNegativeInt = 0
    startup_trials: NonNegativeInt = Field(10, description="Random trials before TPE starts to model the objective.")


class PrunerConfig(Settings):
    name: Literal["median", "halving", "none"] = Field(
        "median", description="`median` stops trials worse than the median at their step; `halving` is ASHA."
    )
    warmup_steps: NonNegativeInt = Field(0, description="No trial is stopped before this step: halving's first rung.")
    startup_trials: NonNegativeInt = Field(4, description="Complete trials before `median` stops any.")
    reduction_factor: int = Field(3, ge=2, description="One in this many trials passes each rung of `halving`.")


class SearchConfig(Settings):
    space: dict[str, Dimension] = Field(min_length=1, description="What to search, by the config's dotted keys.")
    objective: str | None = Field(None, description="A metric that the task logs. Default: the task's own choice.")
    direction: Literal["minimize", "maximize"] | None = Field(None, description="Required with `objective`.")
    enqueue: list[dict[str, JsonValue]] = Field([], description="Points to try first; keys left out are sampled.")
    sampler: SamplerConfig = SamplerConfig()
    pruner: PrunerConfig = PrunerConfig()
    max_failures: PositiveInt = Field(5, description="The sweep stops when this many trials fail in one launch.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.objective is not None and self.direction is None:
            raise ValueError(f"say whether {self.objective} should fall or rise: set direction to minimize or maximize")
        for key in self.space:
            if inner := [other for other in self.space if other.startswith(f"{key}.")]:
                raise ValueError(f"space.{inner[0]} lies inside space.{key}")
        for position in range(len(self.enqueue)):
            self.enqueued_variables(position)
        return self

    def enqueued_variables(self, position: int) -> dict[str, Any]:
        """Optuna's variables for an enqueued point; none past the end of the list."""
        variables: dict[str, Any] = {}
        for key, value in (self.enqueue[position] if position < len(self.enqueue) else {}).items():
            if key not in self.space:
                raise ValueError(f"enqueue.{position}: {key} is not in the space, which has {', '.join(self.space)}")
            try:
                variables |= self.space[key].encode(key, value)
            except ValueError as error:
                raise ValueError(
                    f"enqueue.{position}.{key}: {error}. Change the point, or set search.enqueue=[]"
                ) from None
        return variables
