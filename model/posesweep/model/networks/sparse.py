"""A VGG on masked images, computed only where the mask can reach.

Outside the mask, grown by the receptive field so far, every activation equals that of the black image. So maps are
tables with one row per pixel that differs, and a convolution is a matrix product over gathered rows. On Market-1501
that leaves about half of the arithmetic. Row 0 of a table is the zero padding, and the black image's rows follow it.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.networks import onednn
from posesweep.model.networks.features import FeatureNetwork

# Rows per product. They stay in the CPU's cache, and one shape gives a row the same bits whatever stands beside it.
_BLOCK = 512


class _Layout:
    """Where the pixels of maps (N, H, W) lie in their table. Map 0 is the black image, and wholly `active`."""

    def __init__(self, active: Tensor) -> None:
        self.active = active
        framed = functional.pad(active, (1, 1, 1, 1))
        self.places = framed.flatten().nonzero()[:, 0].int()
        black = torch.arange(1, active[0].numel() + 1, dtype=torch.int32).view_as(active[0])
        self.rows = functional.pad(black, (1, 1, 1, 1)).repeat(len(active), 1, 1)
        self.rows.view(-1)[self.places] = torch.arange(1, len(self.places) + 1, dtype=torch.int32)

    def grown(self) -> "_Layout":
        framed = functional.pad(self.active, (1, 1, 1, 1))
        tall = framed[:, :-2] | framed[:, 1:-1] | framed[:, 2:]
        return _Layout(tall[..., :-2] | tall[..., 1:-1] | tall[..., 2:])

    def halved(self) -> tuple["_Layout", Tensor]:
        """The layout after pooling, and the rows (M, 4) of each of its windows."""
        windows = self.rows[:, 1:-1, 1:-1].unfold(1, 2, 2).unfold(2, 2, 2)
        height, width = (side // 2 * 2 for side in self.active.shape[1:])
        tall = self.active[:, 0:height:2] | self.active[:, 1:height:2]
        active = tall[..., 0:width:2] | tall[..., 1:width:2]
        return _Layout(active), functional.pad(windows[active].flatten(1), (0, 0, 1, 0))

    def around(self, other: "_Layout") -> Tensor:
        """The rows (M, 9) of the 3x3 pixels around each active pixel of `other`."""
        steps = torch.tensor([-1, 0, 1], dtype=torch.int32)
        places = other.places[:, None] + (steps[:, None] * self.rows.shape[2] + steps).flatten()
        return self.rows.view(-1).index_select(0, places.flatten()).view(-1, 9)


def _gathered_product(table: Tensor, rows: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    blocks = functional.pad(rows, (0, 0, 0, -len(rows) % _BLOCK)).view(-1, _BLOCK * 9)
    result = table.new_empty(1 + len(blocks) * _BLOCK, len(weight))
    result[0] = 0
    gathered = table.new_empty(_BLOCK * 9, table.shape[1])
    for block, out in zip(blocks, result[1:].split(_BLOCK), strict=True):
        torch.index_select(table, 0, block, out=gathered)
        out.copy_(onednn.product(gathered.view(_BLOCK, -1), weight, bias, activation))
    return result[: 1 + len(rows)]


def _packed(kernel: Tensor) -> Tensor:
    return onednn.packed(kernel.permute(0, 2, 3, 1).flatten(1), _BLOCK)


@dataclass
class _Filters:
    forward: Tensor
    backward: Tensor
    bias: Tensor | None
    activation: str = "none"


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, filters: _Filters, before: _Layout, after: _Layout) -> Tensor:
        result = _gathered_product(table, before.around(after), filters.forward, filters.bias, filters.activation)
        context.save_for_backward(result)
        context.details = filters, before, after
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (filters, before, after), gradient = context.details, gradients[0]
        if filters.activation == "relu":
            gradient = torch.ops.aten.threshold_backward(gradient, context.saved_tensors[0], 0)
        return _gathered_product(gradient, after.around(before), filters.backward, None, "none"), None, None, None


class _Pooling(torch.autograd.Function):
    """Only the black image's rows lie in several windows. They need no gradient, so nothing is summed."""

    @staticmethod
    def forward(context: Any, table: Tensor, windows: Tensor) -> Tensor:
        corners = [table.index_select(0, rows) for rows in windows.T.contiguous()]
        result = torch.maximum(torch.maximum(*corners[:2]), torch.maximum(*corners[2:]))
        context.save_for_backward(result, windows, *corners)
        context.count = len(table)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (result, windows, *corners), left = context.saved_tensors, gradients[0]
        shares = left.new_empty(4, *left.shape)
        for corner, share in zip(corners, shares, strict=True):  # Of equal values the first wins, as in PyTorch.
            torch.ops.aten.threshold_backward(left, corner - result, -torch.finfo(left.dtype).tiny, grad_input=share)
            left = left - share
        back = windows.new_zeros(context.count)
        back[windows.T.flatten()] = torch.arange(windows.numel(), dtype=windows.dtype)
        return shares.flatten(0, 1).index_select(0, back), None


class SparseFeatures:
    """`features(images * masks)[0]`, for a network of which `suits` is true."""

    def __init__(self, features: FeatureNetwork) -> None:
        self.features = features
        self.layers: list[_Filters | None] = []  # None is a pooling.
        for module in _chain(features.network):
            if isinstance(module, nn.Conv2d):
                transposed = module.weight.flip(2, 3).transpose(0, 1)
                self.layers.append(filters := _Filters(_packed(module.weight), _packed(transposed), module.bias))
            elif isinstance(module, nn.ReLU):
                filters.activation = "relu"
            else:
                self.layers.append(None)

    @staticmethod
    def suits(features: FeatureNetwork) -> bool:
        """Never on a GPU, where finding the active pixels would make the host wait."""
        if not onednn.available(features.mean.device, features.dtype):
            return False
        chain = _chain(features.network)
        return bool(chain) and isinstance(chain[0], nn.Conv2d) and all(map(_is_vgg_layer, chain))

    def __call__(self, images: Tensor, masks: Tensor) -> Tensor:
        layout = _Layout(functional.pad(masks[:, 0] > 0, (0, 0, 0, 0, 1, 0), value=True))
        pixels = functional.pad((images * masks).permute(0, 2, 3, 1), (0, 0, 0, 0, 0, 0, 1, 0))[layout.active]
        table = functional.pad(self.features.normalised(pixels[..., None, None]).flatten(1), (0, 0, 1, 0))
        for filters in self.layers:
            if filters:
                before, layout = layout, layout.grown()
                table = _Convolution.apply(table, filters, before, layout)
            else:
                layout, windows = layout.halved()
                table = _Pooling.apply(table, windows)
        rows = layout.rows[1:, 1:-1, 1:-1]
        return table.float().index_select(0, rows.flatten()).view(*rows.shape, -1).permute(0, 3, 1, 2)


def _chain(network: Any) -> list[nn.Module]:
    """A traced network's modules, if each does nothing but read the one before it."""
    nodes = list(network.graph.nodes)
    if any(node.op != "call_module" or node.args != (node.prev,) for node in nodes[1:-1]):
        return []
    return [network.get_submodule(node.target) for node in nodes[1:-1]]


def _is_vgg_layer(module: nn.Module) -> bool:
    if type(module) is nn.Conv2d:
        shape = module.kernel_size, module.stride, module.padding, module.dilation, module.groups, module.padding_mode
        return shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
    if type(module) is nn.MaxPool2d:
        return (module.kernel_size, module.stride, module.padding, module.ceil_mode) == (2, 2, 0, False)
    return type(module) is nn.ReLU
