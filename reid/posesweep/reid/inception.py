"""BN-Inception (Ioffe and Szegedy, 2015), which TF-slim ships as Inception-v2."""

from pathlib import Path

import torch
from torch import Tensor, nn

from posesweep.model.errors import InputError
from posesweep.model.networks.tensor_files import read_tensors

# Per block, the widths of: the 1x1 path; the 3x3 path; the double 3x3 path; the pooling path's projection.
# A block with neither a 1x1 path nor a projection halves the size.
_BLOCKS = {
    "3a": (64, (64, 64), (64, 96), 32),
    "3b": (64, (64, 96), (64, 96), 64),
    "3c": (0, (128, 160), (64, 96), 0),
    "4a": (224, (64, 96), (96, 128), 128),
    "4b": (192, (96, 128), (96, 128), 128),
    "4c": (160, (128, 160), (128, 160), 128),
    "4d": (96, (128, 192), (160, 192), 128),
    "4e": (0, (128, 192), (192, 256), 0),
    "5a": (352, (192, 320), (160, 224), 128),
    "5b": (352, (192, 320), (192, 224), 128),
}


class _Unit(nn.Sequential):
    """`name` is the layer's in the Caffe model, whose conversions are the weights in circulation."""

    def __init__(self, name: str, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.BatchNorm2d(outputs), nn.ReLU(True)
        )
        self.name = name


def _halve() -> nn.Module:
    return nn.MaxPool2d(3, 2, ceil_mode=True)


class _Block(nn.Module):
    def __init__(self, label: str, inputs: int) -> None:
        super().__init__()
        direct, single, double, projection = _BLOCKS[label]
        name, stride = f"inception_{label}_", 1 if direct else 2
        self.outputs = direct + single[1] + double[1] + (projection or inputs)
        pool = nn.MaxPool2d(3, 1, 1) if label == "5b" else nn.AvgPool2d(3, 1, 1)
        self.paths = nn.ModuleList(
            [
                *([_Unit(f"{name}1x1", inputs, direct, 1)] if direct else []),
                nn.Sequential(
                    _Unit(f"{name}3x3_reduce", inputs, single[0], 1), _Unit(f"{name}3x3", *single, 3, stride)
                ),
                nn.Sequential(
                    _Unit(f"{name}double_3x3_reduce", inputs, double[0], 1),
                    _Unit(f"{name}double_3x3_1", *double, 3),
                    _Unit(f"{name}double_3x3_2", double[1], double[1], 3, stride),
                ),
                nn.Sequential(pool, _Unit(f"{name}pool_proj", inputs, projection, 1)) if direct else _halve(),
            ]
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([path(maps) for path in self.paths], dim=1)


class BnInception(nn.Module):
    """Images (B, 3, H, W) in [0, 1], with sides that are multiples of 32, to features (B, 1024)."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([104.0, 117.0, 128.0]).view(1, 3, 1, 1), persistent=False)
        layers = [_Unit("conv1_7x7_s2", 3, 64, 7, 2), _halve()]
        layers += [_Unit("conv2_3x3_reduce", 64, 64, 1), _Unit("conv2_3x3", 64, 192, 3), _halve()]
        width = 192
        for label in _BLOCKS:
            layers.append(block := _Block(label, width))
            width = block.outputs
        self.layers = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images.flip(1) * 255 - self.mean).mean(dim=(2, 3))  # Caffe's input: BGR, 0 to 255.

    def load_caffe_weights(self, file: Path) -> None:
        """A state dict with Caffe's layer names (`inception_3a_1x1`, `inception_3a_1x1_bn`, ...)."""
        try:
            state = read_tensors(file)
            own = self.state_dict()
            for path, unit in self.named_modules():
                for key in unit.state_dict() if isinstance(unit, _Unit) else ():
                    if not key.endswith("num_batches_tracked"):
                        theirs = key[1:] if key.startswith("0.") else f"_bn{key[1:]}"
                        # Some conversions store BatchNorm's vectors as (1, C).
                        own[f"{path}.{key}"] = state[f"{unit.name}{theirs}"].view(own[f"{path}.{key}"].shape)
            self.load_state_dict(own)
        except (KeyError, RuntimeError) as error:
            raise InputError(
                f"{file} does not hold BN-Inception under Caffe's layer names: {str(error)[:200]}"
            ) from error
