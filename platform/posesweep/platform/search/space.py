"""The types of a search space. Each turns Optuna's variables into a config value, and a known value back."""

import itertools
import json
import math
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from posesweep.platform.config import Settings

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

MAX_GRID_VALUES = 100_000
_DISCRETE_SPAN = 0.7  # Discrete values lie at the ends of their range more often than continuous ones do.


class _Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs low above zero")
        return self

    def examples(self) -> list[Any]:
        """Values at the edges of the space, to check against the task's config before anything runs."""
        return [self.low, self.high]

    def encode(self, key: str, value: Any) -> dict[str, Any]:
        """Optuna's variables for a known value. Raises ValueError if the space cannot give it."""
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is not between {self.low} and {self.high}")
        return {key: value}

    def quantities(self, key: str, value: Any) -> dict[str, Any]:
        """A value as the numbers or labels that a reader thinks in, whatever Optuna's variables are."""
        return {key: value}

    def coordinates(self, value: Any) -> list[float]:
        """Numbers of about 0 to 1, which are near each other where values are alike."""
        low, at, high = map(math.log if self.log else float, (self.low, value, self.high))
        return [(at - low) / (high - low or 1)]

    def _spread(self, points: int) -> list[float]:
        shares = [position / (points - 1) for position in range(points)]
        if self.log:
            return [self.low * (self.high / self.low) ** share for share in shares]
        return [self.low + (self.high - self.low) * share for share in shares]


class FloatRange(_Range):
    type: Literal["float"]

    def count(self) -> float:
        """How many different values it can give."""
        return 1 if self.low == self.high else math.inf

    def grid(self, points: int) -> list[Any]:
        """The grid sampler's values: all of them if there are few, and otherwise `points` along each edge."""
        return sorted({min(max(float(f"{value:.6g}"), self.low), self.high) for value in self._spread(points)})

    def suggest(self, trial: "BaseTrial", key: str) -> float:
        return trial.suggest_float(key, self.low, self.high, log=self.log)


class IntRange(_Range):
    type: Literal["int"]
    low: int
    high: int
    step: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _whole_steps(self) -> Self:
        if (self.high - self.low) % self.step or (self.log and self.step != 1):
            raise ValueError("step must divide high - low, and be 1 in a log range")
        return self

    def count(self) -> float:
        return (self.high - self.low) // self.step + 1

    def grid(self, points: int) -> list[Any]:
        if self.count() <= points:
            return list(range(self.low, self.high + 1, self.step))
        return sorted({self.low + round((value - self.low) / self.step) * self.step for value in self._spread(points)})

    def examples(self) -> list[Any]:
        return [self.low, min(self.low + self.step, self.high), self.high]

    def suggest(self, trial: "BaseTrial", key: str) -> int:
        return trial.suggest_int(key, self.low, self.high, step=self.step, log=self.log)

    def encode(self, key: str, value: Any) -> dict[str, Any]:
        super().encode(key, value)
        if (value - self.low) % self.step:
            raise ValueError(f"{value!r} is not {self.low} plus a multiple of {self.step}")
        return {key: int(value)}


class Choice(Settings):
    type: Literal["choice"]
    values: list[JsonValue] = Field(min_length=1)

    def suggest(self, trial: "BaseTrial", key: str) -> Any:
        # Positions, since Optuna stores only scalars and a choice may be a list or a mapping.
        return self.values[trial.suggest_categorical(key, list(range(len(self.values))))]

    def examples(self) -> list[Any]:
        return self.values

    def count(self) -> float:
        return len(self.grid(0))

    def grid(self, points: int) -> list[Any]:
        return list({json.dumps(value, sort_keys=True): value for value in self.values}.values())

    def quantities(self, key: str, value: Any) -> dict[str, Any]:
        return {key: value if isinstance(value, str) else json.dumps(value)}

    def coordinates(self, value: Any) -> list[float]:
        return [_DISCRETE_SPAN * (option == value) for option in self.values]

    def encode(self, key: str, value: Any) -> dict[str, Any]:
        if value not in self.values:
            raise ValueError(f"{value!r} is not one of {self.values}")
        return {key: self.values.index(value)}


class Simplex(Settings):
    """Named weights that sum to 1.

    Stick-breaking through the inverse Beta CDF maps the unit cube evenly onto the simplex, corners included, which
    normalised uniforms do not. Lower bounds shrink the simplex; upper bounds truncate each break.
    """

    type: Literal["simplex"]
    names: list[str] = Field(min_length=2)
    bounds: dict[str, tuple[float, float]] = Field({}, description="[low, high] for any of the names.")

    @model_validator(mode="after")
    def _feasible(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("names holds a name twice")
        for name, (low, high) in self.bounds.items():
            if name not in self.names:
                raise ValueError(f"bounds.{name} is not among the names {', '.join(self.names)}")
            if not 0 <= low <= high <= 1:
                raise ValueError(f"bounds.{name} must satisfy 0 <= low <= high <= 1")
        lows, highs = (math.fsum(side) for side in zip(*self._bounds(), strict=True))
        if lows > 1 + 1e-9 or highs < 1 - 1e-9:
            side, total = ("lower", lows) if lows > 1 else ("upper", highs)
            raise ValueError(f"the {side} bounds sum to {total:g}, so no weights within them can sum to 1")
        return self

    def _bounds(self) -> list[tuple[float, float]]:
        return [self.bounds.get(name, (0.0, 1.0)) for name in self.names]

    def _break(self, taken: list[float]) -> tuple[float, float, int, float, float]:
        """For the next weight: its lower bound, the stick left, the later weights' count, and its range in the CDF."""
        (low, high), *later = self._bounds()[len(taken) :]
        stick = max(1 - math.fsum(taken) - low - math.fsum(bound[0] for bound in later), 1e-15)
        least = max(0.0, stick - math.fsum(bound[1] - bound[0] for bound in later))
        first, last = (1 - (1 - min(extra / stick, 1)) ** len(later) for extra in (least, high - low))
        return low, stick, len(later), first, last

    def decode(self, units: list[float]) -> dict[str, float]:
        weights: list[float] = []
        for unit in units:
            low, stick, later, first, last = self._break(weights)
            survival = max(0.0, 1 - first - unit * (last - first))
            weights.append(round(low + stick * (1 - survival ** (1 / later)), 6))  # Short enough to read in a table.
        return dict(zip(self.names, [*weights, max(0.0, round(1 - math.fsum(weights), 6))], strict=True))

    def suggest(self, trial: "BaseTrial", key: str) -> dict[str, float]:
        return self.decode([trial.suggest_float(f"{key}/{name}", 0, 1) for name in self.names[:-1]])

    def examples(self) -> list[Any]:
        return [self.decode([0.5] * (len(self.names) - 1))]

    def count(self) -> float:
        return math.inf if sum(low < high for low, high in self._bounds()) > 1 else 1

    def grid(self, points: int) -> list[Any]:
        """An even lattice on what the lower bounds leave, without the points that pass an upper bound."""
        lows, highs = zip(*self._bounds(), strict=True)
        _check_grid(math.comb(len(lows) + points - 2, points - 1))
        portion, lattice = (1 - math.fsum(lows)) / (points - 1), {}
        for receivers in itertools.combinations_with_replacement(range(len(lows)), points - 1):
            weights = tuple(low + portion * receivers.count(position) for position, low in enumerate(lows))
            if all(weight <= high + 1e-9 for weight, high in zip(weights, highs, strict=True)):
                lattice[weights] = dict(zip(self.names, weights, strict=True))
        return list(lattice.values()) or self.examples()

    def quantities(self, key: str, value: Any) -> dict[str, Any]:
        return {f"{key}.{name}": value[name] / sum(value.values()) for name in self.names}

    def coordinates(self, value: Any) -> list[float]:
        spans = zip(self.names, self._bounds(), strict=True)
        return [math.sqrt(2) * (value[name] - low) / (high - low or 1) for name, (low, high) in spans]

    def encode(self, key: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict) or value.keys() != set(self.names):
            raise ValueError(f"give a weight for each of {', '.join(self.names)}")
        if not all(isinstance(weight, int | float) and weight >= 0 for weight in value.values()) or not any(
            value.values()
        ):
            raise ValueError("weights must be numbers, none negative and not all zero")
        weights = [value[name] / sum(value.values()) for name in self.names]
        for name, weight, (low, high) in zip(self.names, weights, self._bounds(), strict=True):
            if not low - 1e-5 <= weight <= high + 1e-5:  # Decoded weights are rounded.
                raise ValueError(f"{name} is {weight:.4g} of the sum, outside its bounds [{low:g}, {high:g}]")
        units = {}
        for position, name in enumerate(self.names[:-1]):
            low, stick, later, first, last = self._break(weights[:position])
            level = 1 - max(0.0, 1 - (weights[position] - low) / stick) ** later
            units[f"{key}/{name}"] = min(max((level - first) / (last - first), 0.0), 1.0) if last > first else 0.5
        return units


class KernelSchedule(Settings):
    """An odd kernel size per level. Each level has one ordered variable, and all schedules are equally likely."""

    type: Literal["kernel_schedule"]
    levels: int = Field(4, ge=1, le=16)
    sizes: list[int] = Field([3, 5, 7], min_length=1)
    non_increasing: bool = False

    @field_validator("sizes")
    @classmethod
    def _odd(cls, sizes: list[int]) -> list[int]:
        for size in sizes:
            if size < 1 or size % 2 == 0:
                raise ValueError(f"kernel sizes must be odd and positive, and {size} is not")
        return sorted(set(sizes))

    def _edges(self, earlier: list[int]) -> dict[int, tuple[float, float]]:
        """For each size that may follow `earlier`, its part of [0, 1]: as wide as the schedules that it leads to."""
        allowed = [size for size in self.sizes if not (self.non_increasing and earlier and size > earlier[-1])]
        return dict(
            zip(allowed, _parts(len(allowed), self.levels - len(earlier) - 1, self.non_increasing), strict=True)
        )

    def suggest(self, trial: "BaseTrial", key: str) -> list[int]:
        kernels: list[int] = []
        for level in range(1, self.levels + 1):
            unit = trial.suggest_float(f"{key}/{level}", 0, 1)
            kernels.append(max(size for size, (start, _) in self._edges(kernels).items() if start <= unit))
        return kernels

    def examples(self) -> list[Any]:
        return [[size] * self.levels for size in self.sizes]

    def count(self) -> float:
        sizes = len(self.sizes)
        return math.comb(sizes + self.levels - 1, self.levels) if self.non_increasing else sizes**self.levels

    def grid(self, points: int) -> list[Any]:
        _check_grid(self.count())
        if self.non_increasing:
            return list(map(list, itertools.combinations_with_replacement(self.sizes[::-1], self.levels)))
        return list(map(list, itertools.product(self.sizes, repeat=self.levels)))

    def quantities(self, key: str, value: Any) -> dict[str, Any]:
        return {f"{key} level {level}": size for level, size in enumerate(value, 1)}

    def coordinates(self, value: Any) -> list[float]:
        return [_DISCRETE_SPAN * self.sizes.index(size) / (len(self.sizes) - 1 or 1) for size in value]

    def encode(self, key: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, list) or len(value) != self.levels:
            raise ValueError(f"give a list of {self.levels} sizes")
        units = {}
        for level, size in enumerate(value):
            edges = self._edges(value[:level])
            if size not in list(edges):
                raise ValueError(f"level {level + 1} of {value} must be one of {list(edges)}")
            units[f"{key}/{level + 1}"] = sum(edges[size]) / 2
        return units


def _check_grid(count: float) -> None:
    if count > MAX_GRID_VALUES:
        raise ValueError(f"its grid would have {count:,} values, and the limit is {MAX_GRID_VALUES:,}")


@cache
def _parts(options: int, later_levels: int, non_increasing: bool) -> list[tuple[float, float]]:
    counts = [math.comb(rank + later_levels, later_levels) if non_increasing else 1 for rank in range(options)]
    return [(sum(counts[:rank]) / sum(counts), sum(counts[: rank + 1]) / sum(counts)) for rank in range(options)]


Dimension = Annotated[FloatRange | IntRange | Choice | Simplex | KernelSchedule, Field(discriminator="type")]
