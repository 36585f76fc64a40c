from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from posesweep.experiments.benchmarks import literal
from posesweep.model.networks.ablations import AblationConfig
from posesweep.model.networks.discriminator import ResidualDiscriminatorConfig
from posesweep.model.networks.dsat import DsatConfig
from posesweep.model.networks.layers import ChannelSeparatedConvolution, DoublingConvolution, adaptive_instance_norm
from posesweep.model.networks.registry import GENERATORS
from posesweep.model.training.placement import place

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture
def generator():
    network = DsatConfig(kernels=(7, 5, 3)).build("batch")
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, 0, 0.3)
    return network


def test_style_level_is_equations_1_to_4(generator, batch):
    level = generator.style[0]
    assert_close(
        level(batch.source, batch.source_parsing), literal.srn(level, batch.source, batch.source_parsing), **CLOSE
    )


def test_semantic_attention_can_fall_below_one_half(generator, batch):
    assert generator.style[0](batch.source, batch.source_parsing)[1].min() < 0.4


def test_pose_level_is_equations_5_to_11(generator):
    pose, features = torch.rand(3, 18, 16, 8), torch.randn(3, 36, 8, 4)
    assert_close(generator.pose[1](pose, features), literal.ptn(generator.pose[1], pose, features), **CLOSE)


def test_adain_is_equations_8_to_10():
    content, style = torch.randn(2, 5, 6, 4), 3 * torch.randn(2, 5, 6, 4) + 1
    assert_close(adaptive_instance_norm(content, style), literal.adain(content, style), **CLOSE)
    assert adaptive_instance_norm(content.bfloat16(), style.bfloat16()).dtype == torch.float32


def test_fusion_is_equations_12_and_13(generator):
    codes = [torch.randn(2, 18 * 2**level, 16 >> level, 8 >> level) for level in range(3)]
    assert_close(generator.fusion(codes), literal.ffn(generator.fusion, codes), **CLOSE)


def test_generator_is_the_forward_pass_of_algorithm_1(generator, batch):
    expected = literal.generator(generator, batch.source, batch.source_parsing, batch.target_pose)
    assert_close(generator(batch), expected, atol=2e-3, rtol=0)


def test_paper_widths_and_size():
    network = DsatConfig().build("batch")
    assert [level.image[0].out_channels for level in network.style] == [18, 36, 72, 144]
    assert [level.image[0].kernel_size[0] for level in network.style] == [7, 5, 3, 3]
    assert 340_000 < sum(parameter.numel() for parameter in network.parameters()) < 360_000


def test_eight_classes_get_two_or_three_filters_each():
    assert sorted(ChannelSeparatedConvolution(8, 18, 3).repeats.sum(dim=1).tolist()) == [2] * 6 + [3] * 2


@pytest.mark.parametrize("norm", ["batch", "group"])
@pytest.mark.parametrize("width", [18, 24])
def test_no_channel_ever_sees_two_classes_or_joints(norm, width):
    network = DsatConfig(width=width, kernels=(5, 3, 3), convolutions=2).build(norm)
    for count, blocks in (
        (8, [level.parsing for level in network.style]),
        (18, [level.pose for level in network.pose]),
    ):
        path, maps = nn.Sequential(*blocks), torch.rand(2, count, 32, 16)
        reached = []
        for channel in range(count):
            changed = maps.clone()
            changed[:, channel] = torch.rand(2, 32, 16)
            reached.append((path(changed) - path(maps)).abs().amax(dim=(0, 2, 3)) > 0)
        assert torch.stack(reached).sum(dim=0).tolist() == [1] * (4 * width)


SETTINGS = {"dsat-ablation": [{"without": part} for part in ("srn", "ptn", "ffn", "all")]}


@pytest.mark.parametrize(("name", "settings"), [(name, one) for name in GENERATORS for one in SETTINGS.get(name, [{}])])
def test_every_generator_makes_images_without_seeing_the_target(name, settings, batch):
    network = GENERATORS[name](name=name, **settings).build("batch").eval()
    images = network(batch)
    blind = replace(batch, target=torch.zeros_like(batch.target), target_parsing=torch.zeros_like(batch.target_parsing))
    assert images.shape == batch.target.shape and images.min() >= 0 and images.max() <= 1
    assert torch.equal(images, network(blind))


@pytest.mark.parametrize(("without", "parsed"), [("srn", False), ("ptn", True), ("ffn", True), ("all", False)])
def test_an_ablation_trains_every_parameter_and_reads_only_its_inputs(without, parsed, batch):
    network = AblationConfig(without=without, kernels=(5, 3, 3)).build("batch")
    (images := network(batch)).square().mean().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    for field, matters in (("source", True), ("target_joints", True), ("source_parsing", parsed)):
        assert torch.equal(network(replace(batch, **{field: getattr(batch, field).roll(1, 0)})), images) != matters


def test_discriminator_is_figure_4(batch):
    network = ResidualDiscriminatorConfig().build("batch")
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    shapes = [(module.kernel_size[0], module.stride[0], module.out_channels) for module in convolutions]
    assert shapes == [(5, 2, 64), (3, 2, 128), (3, 2, 256), *[(3, 1, 256)] * 6, (1, 1, 1)]
    assert network(batch.target, batch).shape == (3, 1, 4, 2)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (7, 1)])
def test_bfloat16_gradients_are_right_on_maps_one_pixel_wide(kernel, stride):
    layer, maps = nn.Conv2d(144, 72, kernel, stride, kernel // 2), torch.randn(16, 144, 2, 1)
    expected = torch.autograd.grad(layer(maps).sum(), layer.weight)[0]
    with torch.autocast("cpu", torch.bfloat16):
        output = place(layer, torch.device("cpu"))(maps)
    assert_close(torch.autograd.grad(output.sum(), layer.weight)[0], expected, atol=0.2, rtol=0.02)


@pytest.mark.parametrize("kernel", [1, 3, 5, 7, 9])
def test_the_doubling_convolution_is_a_transposed_one(kernel):
    layer, maps = DoublingConvolution(4, 3, kernel), torch.randn(2, 4, 5, 3)
    assert_close(layer(maps), nn.ConvTranspose2d.forward(layer, maps))
