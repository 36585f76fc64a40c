"""oneDNN's matrix product with packed weights. In float32, `functional.linear` is under half as fast on AMD's CPUs."""

import torch
from torch import Tensor, nn


def available(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return dtype != torch.bfloat16 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def packed(weight: Tensor, rows: int) -> Tensor:
    """Laid out for about that many rows."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), rows)


def product(rows: Tensor, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Tensor:
    """It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, activation, [], "")


class _PackedLinear(nn.Linear):
    packed_weight: Tensor

    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.packed_weight, self.bias)


def pack_linear_layers(frozen: nn.Module) -> None:
    for module in frozen.modules():
        if type(module) is nn.Linear and available(module.weight.device, module.weight.dtype):
            module.__class__ = _PackedLinear
            module.packed_weight = packed(module.weight, 1024)
