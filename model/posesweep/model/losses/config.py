"""Which terms make the generator's loss (Eq. 20), and how they are weighted."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, SerializeAsAny, field_validator, model_validator

from posesweep.model.config import Config, by_name
from posesweep.model.losses.terms import TERMS, TermConfig
from posesweep.model.networks.weights import NetworkName


class LossConfig(Config):
    network: NetworkName = Field("vgg19.tv_in1k", description="The frozen network of the perceptual and style terms.")
    weights: dict[str, NonNegativeFloat] = Field(
        {"l1": 10, "adversarial": 5, "perceptual": 5, "style": 100},
        description="One per term, normalised to sum 1. Zero switches a term off.",
    )
    scales: Literal["calibrate", "none"] | dict[str, PositiveFloat] = Field(
        "calibrate", description="A factor per term. `calibrate` gives each the gradient norm of L1, once per study."
    )
    terms: dict[str, Annotated[SerializeAsAny[TermConfig], by_name(TermConfig, TERMS, "l1")]] = Field(
        {}, description="Settings of the four built-in terms, and any further terms."
    )

    @field_validator("terms", mode="before")
    @classmethod
    def _with_built_in_terms(cls, terms: Any) -> Any:
        if not isinstance(terms, Mapping):
            return terms
        every = {**{key: {} for key in TERMS}, **terms}
        return {key: {"name": key, **term} if isinstance(term, Mapping) else term for key, term in every.items()}

    @field_validator("weights")
    @classmethod
    def _not_all_zero(cls, weights: dict[str, float]) -> dict[str, float]:
        if not any(weights.values()):
            raise ValueError("at least one weight must be above zero")
        return weights

    @model_validator(mode="after")
    def _one_per_term(self) -> Self:
        for field, given in (("weights", self.weights), ("scales", self.scales)):
            if isinstance(given, str):
                continue
            if unknown := given.keys() - self.terms.keys():
                nearest = get_close_matches(min(unknown), self.terms, 1, 0)[0]
                raise ValueError(f"{field}.{min(unknown)} is not a term; did you mean {field}.{nearest}?")
            if missing := self.terms.keys() - given.keys():
                raise ValueError(f"{field} must list every term, and lacks {', '.join(sorted(missing))}")
        return self

    def coefficients(self) -> dict[str, float]:
        """Normalised weight times scale, for the terms that are switched on."""
        if self.scales == "calibrate":
            raise ValueError("The loss scales are not calibrated yet.")
        scales = self.scales if isinstance(self.scales, dict) else dict.fromkeys(self.terms, 1.0)
        total = sum(self.weights.values())
        return {key: self.weights[key] / total * scales[key] for key in self.terms if self.weights[key] > 0}
