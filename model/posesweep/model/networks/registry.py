"""The networks that a spec can name."""

from typing import Annotated

from pydantic import SerializeAsAny

from posesweep.model.config import by_name
from posesweep.model.networks.ablations import AblationConfig
from posesweep.model.networks.discriminator import ResidualDiscriminatorConfig
from posesweep.model.networks.dsat import DsatConfig
from posesweep.model.networks.dsat_plus import DsatPlusConfig
from posesweep.model.networks.feature_discriminator import FeatureDiscriminatorConfig
from posesweep.model.networks.interfaces import DiscriminatorConfig, GeneratorConfig
from posesweep.model.networks.patn import PatnConfig, PatnDiscriminatorConfig

GENERATORS: dict[str, type[GeneratorConfig]] = {
    "dsat": DsatConfig,
    "dsat-ablation": AblationConfig,
    "dsat-plus": DsatPlusConfig,
    "patn": PatnConfig,
}
DISCRIMINATORS: dict[str, type[DiscriminatorConfig]] = {
    "residual": ResidualDiscriminatorConfig,
    "features": FeatureDiscriminatorConfig,
    "patn": PatnDiscriminatorConfig,
}

AnyGenerator = Annotated[SerializeAsAny[GeneratorConfig], by_name(GeneratorConfig, GENERATORS, "dsat")]
AnyDiscriminator = Annotated[
    SerializeAsAny[DiscriminatorConfig], by_name(DiscriminatorConfig, DISCRIMINATORS, "residual")
]
