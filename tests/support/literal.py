"""The paper's equations, written out as plainly as possible. Nothing here calls the product's code."""

import torch
from torch.nn import functional


def sigmoid(x):
    return 1 / (1 + torch.exp(-x))


def batch_norm(x, module):
    mean = x.mean(dim=(0, 2, 3), keepdim=True)
    variance = ((x - mean) ** 2).mean(dim=(0, 2, 3), keepdim=True)
    return (x - mean) / torch.sqrt(variance + 1e-5) * module.weight.view(1, -1, 1, 1) + module.bias.view(1, -1, 1, 1)


def down(x, block):
    """Eq. 1."""
    weight = block[0].weight
    return batch_norm(functional.conv2d(x, weight, stride=2, padding=weight.shape[-1] // 2), block[1]).clamp(min=0)


def separated_down(x, block):
    """Fig. 3b, before any activation: output channel j is one filter on one input channel."""
    weight = block[0].filters.weight
    outputs = []
    for j in range(len(weight)):
        c = j * x.shape[1] // len(weight)
        outputs.append(functional.conv2d(x[:, c : c + 1], weight[j : j + 1], stride=2, padding=weight.shape[-1] // 2))
    return batch_norm(torch.cat(outputs, dim=1), block[1])


def adain(d, q):
    """Eq. 8-10, per sample and channel."""
    result = torch.zeros_like(d)
    for n in range(d.shape[0]):
        for c in range(d.shape[1]):
            mu_d, mu_q = d[n, c].sum() / d[n, c].numel(), q[n, c].sum() / q[n, c].numel()
            gamma_d = torch.sqrt(((d[n, c] - mu_d) ** 2).sum() / d[n, c].numel() + 1e-5)
            gamma_q = torch.sqrt(((q[n, c] - mu_q) ** 2).sum() / q[n, c].numel() + 1e-5)
            result[n, c] = gamma_q * ((d[n, c] - mu_d) / gamma_d) + mu_q
    return result


def srn(level, f, s):
    f_tilde = down(f, level.image)  # Eq. 1
    s = sigmoid(separated_down(s, level.parsing))  # Eq. 2-3
    return s * f_tilde + f_tilde, s  # Eq. 4


def ptn(level, p, f):
    p_tilde = separated_down(p, level.pose).clamp(min=0)  # Eq. 5
    m = sigmoid(p_tilde)  # Eq. 6
    f_hat = m * f + f  # Eq. 7
    return adain(p_tilde, f_hat) + p_tilde  # Eq. 11


def ffn(fusion, codes):
    r = None
    for p, block in zip(codes[::-1], list(fusion.levels)[::-1], strict=True):
        x, weight = p if r is None else torch.cat([p, r], dim=1), block[0].weight  # Eq. 12
        up = functional.conv_transpose2d(x, weight, stride=2, padding=weight.shape[-1] // 2, output_padding=1)
        r = batch_norm(up, block[1]).clamp(min=0)
    return sigmoid(functional.conv2d(r, fusion.to_image.weight, fusion.to_image.bias))  # Eq. 13


def generator(network, source, parsing, pose):
    f, s, p, codes = source, parsing, pose, []
    for style_level, pose_level in zip(network.style, network.pose, strict=True):
        f, s = srn(style_level, f, s)
        p = ptn(pose_level, p, f)
        codes.append(p)
    return ffn(network.fusion, codes)


def imagenet(x):
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return (x - mean.view(1, 3, 1, 1)) / deviation.view(1, 3, 1, 1)


def gram(maps):
    """Eq. 15, divided by CHW."""
    n, c, h, w = maps.shape
    flat = maps.reshape(n, c, h * w)
    return flat @ flat.transpose(1, 2) / (c * h * w)


def style(phi, generated, target, parsing):
    total = 0
    for c in range(8):
        x_t, x_g = target * parsing[:, c : c + 1], generated * parsing[:, c : c + 1]  # Eq. 14
        total = total + ((gram(phi(imagenet(x_t))) - gram(phi(imagenet(x_g)))) ** 2).sum()  # Eq. 16
    return total / len(target)


def adversarial_value(real_logits, fake_logits):
    """Eq. 17."""
    return torch.log(1 - sigmoid(fake_logits)).mean() + torch.log(sigmoid(real_logits)).mean()


def non_saturating(fake_logits):
    return -torch.log(sigmoid(fake_logits)).mean()


def reconstruction(generated, target):
    """Eq. 18."""
    n, _, h, w = target.shape
    return (generated - target).abs().sum() / (h * w) / n


def perceptual(phi, generated, target):
    """Eq. 19."""
    difference = phi(imagenet(generated)) - phi(imagenet(target))
    n, c, h, w = difference.shape
    return difference.abs().sum() / (c * h * w) / n
