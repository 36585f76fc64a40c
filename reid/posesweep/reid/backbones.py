"""Networks from images in [0, 1] to one feature vector each."""

from typing import Any, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from posesweep.model.config import Config, Location
from posesweep.model.networks.features import architecture
from posesweep.model.networks.weights import Weights, tagged
from posesweep.reid.inception import BnInception

INCEPTION_V2 = "inception_v2"


class BackboneConfig(Config):
    name: str = Field("resnet50.tv_in1k", description="`inception_v2`, or a timm name with its weights' tag.")
    pretrained: bool | None = Field(None, description="Default: yes for timm; for `inception_v2`, if `file` is given.")
    file: Location | None = Field(None, description="Weights for `inception_v2`, under Caffe's layer names.")

    @model_validator(mode="after")
    def _weights_can_be_had(self) -> Self:
        if self.name == INCEPTION_V2 and self.pretrained not in (None, self.file is not None):
            raise ValueError("inception_v2 is pretrained exactly when `file` is given")
        if self.name != INCEPTION_V2:
            if self.file:
                raise ValueError("`file` is for inception_v2; put a timm network's file in the `weights` folder")
            architecture(tagged(self.name) if self.networks() else self.name)
        return self

    def networks(self) -> list[str]:
        return [] if self.name == INCEPTION_V2 or self.pretrained is False else [self.name]

    def build(self, weights: Weights, size: tuple[int, int], keep_last_size: bool) -> nn.Module:
        """`keep_last_size` is the bag of tricks' last stride of 1; it applies to ResNets."""
        if self.name != INCEPTION_V2:
            return _TimmBackbone(self, weights, size, keep_last_size)
        network = BnInception()
        if self.file:
            network.load_caffe_weights(weights.fetch(self.file))
        return network


class _TimmBackbone(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, config: BackboneConfig, weights: Weights, size: tuple[int, int], keep_last_size: bool) -> None:
        import timm

        super().__init__()
        trained_with = getattr(architecture(config.name), "pretrained_cfg", {})
        self.register_buffer("mean", torch.tensor(trained_with["mean"]).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(trained_with["std"]).view(1, 3, 1, 1), persistent=False)
        file = {"file": str(weights.path(config.name)), "custom_load": False} if config.networks() else None
        sized: dict[str, Any] = {"img_size": size} if trained_with.get("fixed_input_size") else {}
        self.network = timm.create_model(
            config.name, file is not None, pretrained_cfg_overlay=file, num_classes=0, **sized
        )
        if keep_last_size and isinstance(self.network, timm.models.ResNet):
            for layer in self.network.get_submodule("layer4.0").modules():
                if isinstance(layer, nn.Conv2d):
                    layer.stride = (1, 1)
                elif isinstance(layer, nn.AvgPool2d):  # The shortcut of the "D" variants.
                    layer.kernel_size = layer.stride = 1

    def forward(self, images: Tensor) -> Tensor:
        return self.network((images - self.mean) / self.deviation)
