"""What a search looks for, where, when it gives up on a trial, and how it confirms its winner."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from posesweep.platform.config import Name, Settings
from posesweep.platform.search.space import Dimension

Direction = Literal["minimize", "maximize"]
Point = dict[str, JsonValue]
CHANGEABLE = {"max_failures", "max_device_hours", "max_hours", "confirm"}
"""What may differ between the launches of one search."""


class SamplerConfig(Settings):
    name: Literal["auto", "tpe", "gp", "random", "grid"] = Field(
        "auto", description="`auto` is a Gaussian process over all rungs; with several objectives, TPE."
    )
    seed: NonNegativeInt = 0
    startup_trials: NonNegativeInt = Field(6, description="Random trials before the objective is modelled.")
    grid_points: int = Field(3, ge=2, le=1000, description="For `grid`: values along a range, or a simplex's edge.")


class PrunerConfig(Settings):
    name: Literal["halving", "median", "none"] = Field(
        "halving",
        description="`halving` pauses trials at rungs and promotes the best; `median` stops the worse half for good.",
    )
    warmup_steps: NonNegativeInt = Field(0, description="No trial is stopped before this step: halving's first rung.")
    startup_trials: NonNegativeInt = Field(4, description="Complete trials before `median` stops any.")
    reduction_factor: int = Field(3, ge=2, description="One in this many trials passes each rung of `halving`.")


class ConfirmConfig(Settings):
    best: int = Field(3, ge=1, le=100, description="How many of the best trials are trained again.")
    seeds: int = Field(3, ge=0, le=100, description="Fresh seeds for each, and for the reference. 0 confirms nothing.")
    seed_key: str | None = Field(None, description="The config's seed. A task of your own is confirmed only with it.")
    test: Point | None = Field(
        {}, description="Settings of `evaluate` for the winner's one score on the test set; null skips it."
    )

    @property
    def enabled(self) -> bool:
        return bool(self.seeds and self.seed_key)


class SearchConfig(Settings):
    space: dict[str, Dimension] = Field(min_length=1, description="What to search, by the config's dotted keys.")
    objective: str | None = Field(None, description="A metric that the task logs. Default: the task's own choice.")
    direction: Direction | None = Field(None, description="Required with `objective`.")
    other_objectives: dict[str, Direction] = Field(
        {}, max_length=3, description="Metrics to trade against `objective`, on a Pareto front."
    )
    prior: Point = Field(
        {}, description="Values that you believe good: tried first, searched around, and the reference."
    )
    prior_name: str = Field("the prior", max_length=100, description="What results call those values.")
    warm_start: Name | None = Field(None, description="An earlier sweep whose results guide the first proposals.")
    enqueue: list[Point] = Field([], description="Points to try first; keys left out are sampled.")
    sampler: SamplerConfig = SamplerConfig()
    pruner: PrunerConfig = PrunerConfig()
    confirm: ConfirmConfig = ConfirmConfig()
    max_device_hours: PositiveFloat | None = Field(None, description="A cap on GPU hours; without GPUs, core hours.")
    max_hours: PositiveFloat | None = Field(None, description="A cap on wall time, over all launches.")
    max_failures: PositiveInt = Field(5, description="The sweep stops when this many trials fail in one launch.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.objective is not None and self.direction is None:
            raise ValueError(f"say whether {self.objective} should fall or rise: set direction to minimize or maximize")
        if self.objective in self.other_objectives:
            raise ValueError(f"other_objectives.{self.objective} is the objective already")
        if self.other_objectives and self.pruner.name == "median":
            raise ValueError("the median pruner sees one objective. With other_objectives, use halving or none")
        if self.confirm.enabled and self.confirm.seed_key in self.space:
            raise ValueError(f"{self.confirm.seed_key} is searched, so nothing can be confirmed: set confirm.seeds=0")
        for key in self.space:
            if inner := [other for other in self.space if other.startswith(f"{key}.")]:
                raise ValueError(f"space.{inner[0]} lies inside space.{key}")
        points = {"prior": self.prior} | {f"enqueue.{position}": point for position, point in enumerate(self.enqueue)}
        for place, point in points.items():
            try:
                self.encode(point)
            except ValueError as error:
                empty = "prior={}" if place == "prior" else "enqueue=[]"
                raise ValueError(f"{place}.{error}. Change the point, or set search.{empty}") from None
        for key, dimension in self.space.items() if self.sampler.name == "grid" else ():
            try:
                dimension.grid(self.sampler.grid_points)
            except ValueError as error:
                raise ValueError(f"space.{key}: {error}") from None
        return self

    @property
    def signs(self) -> dict[str, int]:
        """Each objective, the main one first, with the factor that makes lower better."""
        directions = {str(self.objective): self.direction, **self.other_objectives}
        return {name: -1 if direction == "maximize" else 1 for name, direction in directions.items()}

    def costs(self, metrics: Mapping[str, float]) -> list[float]:
        """The objectives that have been logged, as numbers to minimise: all of them, or else the main one alone."""
        costs = [sign * metrics[name] for name, sign in self.signs.items() if name in metrics]
        return costs if len(costs) == len(self.signs) else costs[:1]

    def encode(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Optuna's variables for known values. Raises ValueError if the space cannot give them."""
        variables: dict[str, Any] = {}
        for key, value in point.items():
            if key not in self.space:
                raise ValueError(f"{key} is not in the space, which has {', '.join(self.space)}")
            try:
                variables |= self.space[key].encode(key, value)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        return variables

    def coordinates(self, params: Mapping[str, Any]) -> list[float]:
        """For the keys that `params` has."""
        return [at for key, kind in self.space.items() if key in params for at in kind.coordinates(params[key])]

    def quantities(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Each real weight, kernel size and number of a point."""
        return {
            name: quantity
            for key, dimension in self.space.items()
            for name, quantity in dimension.quantities(key, params[key]).items()
        }
