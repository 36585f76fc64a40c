"""The spec of a table: rows that are trained over seeds, were trained before, or are anyone's images."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from posesweep.experiments.spec import RunSettings, Seed, without_nulls
from posesweep.platform.config import Name, Settings
from posesweep.platform.plan import MAX_TRIALS


class Row(Settings):
    """With nothing set, the table's `base`, trained once for each seed."""

    base: str | dict[str, Any] | None = Field(None, description="Instead of the table's.")
    overrides: dict[str, Any] = {}
    runs: list[str] | None = Field(None, min_length=1, description="Trained already: one for each of its seeds.")
    trust_code: str | None = Field(None, description="The outside generator that `runs` may import, by name.")
    folder: str | None = Field(None, description="Anyone's images, named SOURCE___TARGET.")
    parameters: PositiveFloat | None = Field(None, description="Of a folder's generator; ours are counted.")
    flop: PositiveFloat | None = None
    parsing: str | None = Field(None, max_length=200)
    tuning: str | None = Field(None, max_length=200, description="How much search went into its settings.")

    @field_validator("runs", mode="before")
    @classmethod
    def _one_or_more(cls, runs: Any) -> Any:
        return [runs] if isinstance(runs, str) else runs

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.base or self.overrides) + bool(self.runs) + bool(self.folder) > 1:
            raise ValueError("a row is trained (base, overrides), or has runs, or a folder: give one of them")
        if not self.folder and (self.parameters or self.flop or self.parsing):
            raise ValueError("parameters, flop and parsing are for a folder; a checkpoint states its own")
        return self

    @property
    def trained(self) -> bool:
        return not (self.runs or self.folder)


class TableSpec(RunSettings):
    data: str
    weights: str | None = None
    base: str | dict[str, Any] | None = Field(None, description="A preset, a spec file, or sweep:NAME for its winner.")
    overrides: dict[str, Any] = Field({}, description="Changes to `base`.")
    tuning: str | None = Field(None, max_length=200, description="How much search went into `base`.")
    seeds: list[Seed] = Field([0, 1, 2], min_length=1)
    rows: dict[Name, Row] = Field(min_length=1)
    against: str | None = Field(None, description="The row that the others are compared with. Default: the last.")
    published: Literal["table-1", "table-2", "table-3"] | None = None
    evaluation: dict[str, Any] = {}
    cache: str | None = None
    """Set by the study."""

    _rows = field_validator("rows", mode="before")(without_nulls)

    @model_validator(mode="after")
    def _a_sound_grid(self) -> Self:
        if self.against not in (None, *self.rows):
            raise ValueError(f"against: {self.against} is not one of the rows, {', '.join(self.rows)}")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"seeds: {self.seeds} holds a value twice")
        if len(self.seeds) * len(self.rows) > MAX_TRIALS:
            raise ValueError(f"the table has more than {MAX_TRIALS:,} runs")
        for name, row in self.rows.items():
            if row.trained and not (row.base or self.base):
                raise ValueError(f"rows.{name} has neither runs nor a folder, so it needs `base` to train from")
        return self
