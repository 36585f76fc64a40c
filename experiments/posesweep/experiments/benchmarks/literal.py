"""The paper's equations in plain PyTorch: the tests' oracle, and the benchmarks' baseline.

Of our networks, it uses only the parameters.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Network = Callable[[Tensor], Tensor]


def batch_norm(x: Tensor, norm: Any) -> Tensor:
    return functional.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training)


def down(x: Tensor, block: Any) -> Tensor:
    """Eq. 1."""
    weight = block[0].weight
    return batch_norm(functional.conv2d(x, weight, stride=2, padding=weight.shape[-1] // 2), block[1]).relu()


def separated_down(x: Tensor, block: Any) -> Tensor:
    """Fig. 3b, before any activation: output channel j is one filter on one input channel."""
    weight = block[0].filters.weight
    if len(weight) % x.shape[1]:
        x = x[:, [j * x.shape[1] // len(weight) for j in range(len(weight))]]
    return batch_norm(functional.conv2d(x, weight, None, 2, weight.shape[-1] // 2, groups=x.shape[1]), block[1])


def adain(d: Tensor, q: Tensor) -> Tensor:
    """Eq. 8-10, per sample and channel."""
    mu_d, mu_q = d.mean(dim=(2, 3), keepdim=True), q.mean(dim=(2, 3), keepdim=True)
    gamma_d = torch.sqrt(((d - mu_d) ** 2).mean(dim=(2, 3), keepdim=True) + 1e-5)
    gamma_q = torch.sqrt(((q - mu_q) ** 2).mean(dim=(2, 3), keepdim=True) + 1e-5)
    return gamma_q * ((d - mu_d) / gamma_d) + mu_q


def srn(level: Any, f: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
    f_tilde = down(f, level.image)  # Eq. 1
    s = torch.sigmoid(separated_down(s, level.parsing))  # Eq. 2-3
    return s * f_tilde + f_tilde, s  # Eq. 4


def ptn(level: Any, p: Tensor, f: Tensor) -> Tensor:
    p_tilde = separated_down(p, level.pose).relu()  # Eq. 5
    m = torch.sigmoid(p_tilde)  # Eq. 6
    f_hat = m * f + f  # Eq. 7
    return adain(p_tilde, f_hat) + p_tilde  # Eq. 11


def ffn(fusion: Any, codes: list[Tensor]) -> Tensor:
    r: list[Tensor] = []
    for p, block in zip(codes[::-1], fusion.levels[::-1], strict=True):
        x, weight = torch.cat([p, *r], dim=1), block[0].weight  # Eq. 12
        up = functional.conv_transpose2d(x, weight, stride=2, padding=weight.shape[-1] // 2, output_padding=1)
        r = [batch_norm(up, block[1]).relu()]
    return torch.sigmoid(functional.conv2d(r[0], fusion.to_image.weight, fusion.to_image.bias))  # Eq. 13


def generator(network: Any, source: Tensor, parsing: Tensor, pose: Tensor) -> Tensor:
    f, s, p, codes = source, parsing, pose, []
    for style_level, pose_level in zip(network.style, network.pose, strict=True):
        f, s = srn(style_level, f, s)
        p = ptn(pose_level, p, f)
        codes.append(p)
    return ffn(network.fusion, codes)


def imagenet(x: Tensor) -> Tensor:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).to(x, non_blocking=True)
    return (x - mean.view(1, 3, 1, 1)) / deviation.view(1, 3, 1, 1)


def gram(maps: Tensor) -> Tensor:
    """Eq. 15, divided by CHW."""
    n, c, h, w = maps.shape
    flat = maps.reshape(n, c, h * w)
    return flat @ flat.transpose(1, 2) / (c * h * w)


def style(phi: Network, generated: Tensor, target: Tensor, parsing: Tensor) -> Tensor:
    total = generated.new_zeros(())
    for c in range(8):
        x_t, x_g = target * parsing[:, c : c + 1], generated * parsing[:, c : c + 1]  # Eq. 14
        total = total + ((gram(phi(imagenet(x_t))) - gram(phi(imagenet(x_g)))) ** 2).sum()  # Eq. 16
    return total / len(target)


def adversarial_value(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Eq. 17."""
    return torch.log(1 - torch.sigmoid(fake_logits)).mean() + torch.log(torch.sigmoid(real_logits)).mean()


def non_saturating(fake_logits: Tensor) -> Tensor:
    return -torch.log(torch.sigmoid(fake_logits)).mean()


def reconstruction(generated: Tensor, target: Tensor) -> Tensor:
    """Eq. 18."""
    n, _, h, w = target.shape
    return (generated - target).abs().sum() / (h * w) / n


def perceptual(phi: Network, generated: Tensor, target: Tensor) -> Tensor:
    """Eq. 19."""
    return (phi(imagenet(generated)) - phi(imagenet(target))).abs().mean()
