"""The spec of the benchmark: a grid of backbones, shares, arms and seeds."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from posesweep.experiments.spec import RunSettings, Seed, without_nulls
from posesweep.model.config import Location
from posesweep.platform.config import Name, Settings
from posesweep.platform.plan import MAX_TRIALS


class Arm(Settings):
    """With nothing set, the kept images alone."""

    augment: bool = Field(False, description="Random erasing and colour jitter.")
    generator: str | dict[str, Any] | None = Field(
        None, description="A preset, a spec file, or a sweep for its winner."
    )
    overrides: dict[str, Any] = Field({}, description="Changes to that generator's config.")
    checkpoint: str | None = Field(None, description="A generator that is trained already.")
    trust_code: str | None = Field(None, description="The outside generator that it may import, by name.")
    folder: str | None = Field(None, description="Anyone's images, made for the lists of `--export-pairs`.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.generator, self.checkpoint, self.folder)) > 1:
            raise ValueError("give only one of generator, checkpoint and folder")
        if self.overrides and not self.generator:
            raise ValueError("overrides apply to a generator, and this arm has none")
        return self

    @property
    def adds_images(self) -> bool:
        return bool(self.generator or self.checkpoint or self.folder)


class Backbone(Settings):
    name: str
    pretrained: bool | None = None
    file: Location | None = None
    training: dict[str, Any] = Field({}, description="Changes to `training` for this backbone.")
    seeds: list[Seed] | None = Field(None, min_length=1, description="Instead of the study's.")


class ReidSpec(RunSettings):
    data: str
    weights: str | None = None
    shares: list[Annotated[float, Field(ge=1, le=100)]] = Field([20, 40, 60, 80, 100], min_length=1)
    seeds: list[Seed] = Field([0, 1, 2], min_length=1)
    backbones: dict[Name, Backbone] = Field(min_length=1)
    arms: dict[Name, Arm]
    protocol: Literal["strict", "paper"] = "strict"
    fill: float = Field(100, gt=0, le=1000)
    evaluate_on: Literal["test", "validation"] = "test"
    training: dict[str, Any] = {}

    _entries = field_validator("arms", "backbones", mode="before")(without_nulls)

    @model_validator(mode="after")
    def _a_sound_grid(self) -> Self:
        if self.arms.get("none") != Arm():
            raise ValueError("arms must hold `none: {}`, with which the others are compared")
        if any((arm == Arm(augment=True)) != (name == "ordinary") for name, arm in self.arms.items()):
            raise ValueError("arms: the control, `{augment: true}`, must be the one named `ordinary`")
        if self.protocol == "paper" and self.fill > 100:
            raise ValueError("fill: the paper's protocol remakes withheld images only, so it cannot exceed 100")
        if len({arm.model_dump_json() for arm in self.arms.values()}) < len(self.arms):
            raise ValueError("arms: two of them are the same")
        lists: list[Sequence[float]] = [self.shares, *map(self.seeds_of, self.backbones)]
        for values in lists:
            if len(set(values)) < len(values):
                raise ValueError(f"{values} holds a value twice")
        if self.resources.workers > 1:
            raise ValueError("resources.workers: cells run side by side, on one worker each")
        if len(self.shares) * len(self.arms) * sum(map(len, map(self.seeds_of, self.backbones))) > MAX_TRIALS:
            raise ValueError(f"the grid has more than {MAX_TRIALS:,} cells")
        return self

    def seeds_of(self, backbone: str) -> list[int]:
        return self.backbones[backbone].seeds or self.seeds

    @property
    def all_seeds(self) -> list[int]:
        return sorted({seed for backbone in self.backbones for seed in self.seeds_of(backbone)})
