"""Which metrics score a set of images, and under which protocol."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, field_validator

from posesweep.model.config import Config, Location
from posesweep.model.metrics.distances import DistanceConfig, FeatureDistanceConfig, LpipsConfig
from posesweep.model.metrics.embeddings import ALIASES
from posesweep.model.metrics.identity import IDENTITY_METRICS
from posesweep.model.networks.weights import INCEPTION, NetworkName, tagged

PAPER_METRICS = ("is", "mask_is", "ssim", "mask_ssim", "fid", "lpips")
PAIRED_DISTANCES = ("lpips", "feature_distance")
MASKED = ("mask_ssim", "mask_is")
_ON_INCEPTION = {"fid": "fd", "kid": "kid", "is": "is", "mask_is": "mask_is"}
_PAIRED = ("ssim", "mask_ssim", *PAIRED_DISTANCES, "pose_retrieval", *IDENTITY_METRICS)


def of_whole_sets(metric: str) -> tuple[str, str] | None:
    """For a metric that is no mean over pairs: its kind (fd, kid, is or mask_is) and its network."""
    if metric in _PAIRED:
        return None
    if metric in _ON_INCEPTION:
        return _ON_INCEPTION[metric], INCEPTION
    kind, _, network = metric.partition("_")
    if kind not in ("fd", "kid") or not network:
        known = ", ".join([*_PAIRED, *_ON_INCEPTION])
        raise ValueError(f"unknown metric {metric!r}: choose {known}, fd_dinov2, kid_dinov2, fd_NETWORK or kid_NETWORK")
    return kind, tagged(ALIASES.get(network, network))


def _known(metric: str) -> str:
    of_whole_sets(metric)
    return metric


Side = Annotated[int, Field(ge=16, le=2048)]


class ScoringConfig(Config):
    metrics: list[Annotated[str, AfterValidator(_known)]] | None = Field(None, min_length=1)
    protocol: Literal["standard", "patn"] = Field("standard", description="How SSIM and Mask-SSIM are taken.")
    size: tuple[Side, Side] | None = Field(None, description="Height and width. Default: the targets' own.")
    distance_network: NetworkName = Field("resnet50.a1_in1k", description="The network of `feature_distance`.")
    floors: bool = Field(True, description="Score the trivial outputs too.")
    weights: Location | None = None
    batch_size: PositiveInt = Field(32, description="No score depends on it, nor on `workers`.")
    workers: PositiveInt = Field(4, description="Threads that read image files.")

    @field_validator("metrics", mode="before")
    @classmethod
    def _as_typed(cls, metrics: Any) -> Any:
        """`SSIM, Mask-SSIM` is a list, and `paper` stands for the paper's six."""
        names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
        if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
            return metrics
        names = [name if "." in name else name.lower().replace("-", "_") for name in names]
        return list(dict.fromkeys(one for name in names for one in (PAPER_METRICS if name == "paper" else [name])))

    @property
    def names(self) -> list[str]:
        assert self.metrics is not None, "Each caller has its own default."
        return self.metrics

    def distances(self) -> dict[str, DistanceConfig]:
        """The paired distances that are needed. Pose retrieval uses the first, and LPIPS if none is named."""
        named = [name for name in self.names if name in PAIRED_DISTANCES]
        known = {"lpips": LpipsConfig(), "feature_distance": FeatureDistanceConfig(network=self.distance_network)}
        return {name: known[name] for name in named or ["lpips"] * ("pose_retrieval" in self.names)}

    def set_metrics(self) -> dict[str, tuple[str, str]]:
        return {name: kind for name in self.names if (kind := of_whole_sets(name))}

    def networks(self) -> list[str]:
        paired = [network for distance in self.distances().values() for network in distance.networks()]
        return list(dict.fromkeys([*paired, *(network for _, network in self.set_metrics().values())]))
