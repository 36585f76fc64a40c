"""The networks that a spec can name."""

from typing import Annotated

from pydantic import SerializeAsAny

from posesweep.model.config import by_name
from posesweep.model.networks.ablations import AblationConfig
from posesweep.model.networks.discriminator import ResidualDiscriminatorConfig
from posesweep.model.networks.dsat import DsatConfig
from posesweep.model.networks.interfaces import DiscriminatorConfig, GeneratorConfig

GENERATORS: dict[str, type[GeneratorConfig]] = {"dsat": DsatConfig, "dsat-ablation": AblationConfig}
DISCRIMINATORS: dict[str, type[DiscriminatorConfig]] = {"residual": ResidualDiscriminatorConfig}

AnyGenerator = Annotated[SerializeAsAny[GeneratorConfig], by_name(GeneratorConfig, GENERATORS, "dsat")]
AnyDiscriminator = Annotated[
    SerializeAsAny[DiscriminatorConfig], by_name(DiscriminatorConfig, DISCRIMINATORS, "residual")
]
