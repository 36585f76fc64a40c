import pytest
import timm
import torch
import torchvision
from torch.testing import assert_close

from posesweep.experiments.benchmarks import literal
from posesweep.model.context import local_path
from posesweep.model.losses import terms
from posesweep.model.losses.config import LossConfig
from posesweep.model.losses.style import gram_distance
from posesweep.model.networks.features import FeatureNetwork
from posesweep.model.training.pose_transfer import Gan, calibrated
from tiny import config_of


@pytest.fixture(scope="module")
def vgg():
    """Our terms on timm's VGG-19, and torchvision's layers with the same random weights for the literal side."""
    torch.manual_seed(0)
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])
    for layer in reference:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    with torch.device("meta"):
        network = timm.create_model("vgg19.tv_in1k")
    network.features.load_state_dict(reference.state_dict(), assign=True)
    tools = terms.TermTools("vgg19.tv_in1k", lambda layer: FeatureNetwork(network, (layer,)), None)
    relus = [index for index, layer in enumerate(reference) if isinstance(layer, torch.nn.ReLU)]
    return tools, reference[: relus[1] + 1], reference[: relus[2 + 2 + 4 + 4 + 1] + 1]  # relu1_2, relu5_2


def assert_same_with_gradient(ours, theirs, like):
    images = torch.rand_like(like).requires_grad_()
    first, second = ours(images), theirs(images)
    assert_close(first, second, rtol=1e-4, atol=0)
    gradients = [torch.autograd.grad(loss, images)[0] for loss in (first, second)]
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()


def test_style_is_equations_14_to_16(vgg, batch):
    tools, _, relu5_2 = vgg
    term = terms.StyleConfig(name="style").build(tools)
    assert (batch.target_parsing.amax(dim=(2, 3)) == 0).any(), "some parts must be empty, for skipping to be tested"
    assert_same_with_gradient(
        lambda images: term(images, batch),
        lambda images: literal.style(relu5_2, images, batch.target, batch.target_parsing),
        batch.target,
    )


@pytest.mark.parametrize("shape", [(2, 64, 4, 2), (2, 8, 16, 8)])
def test_gram_distance_keeps_its_precision_for_nearly_equal_maps(shape):
    first = torch.rand(shape)
    second = first + 1e-4 * torch.randn_like(first)
    exact = ((literal.gram(first.double()) - literal.gram(second.double())) ** 2).sum(dim=(1, 2))
    assert_close(gram_distance(first, second).double(), exact, rtol=1e-4, atol=0)


def test_perceptual_is_equation_19(vgg, batch):
    tools, relu1_2, _ = vgg
    term = terms.PerceptualConfig(name="perceptual").build(tools)
    assert_same_with_gradient(
        lambda images: term(images, batch),
        lambda images: literal.perceptual(relu1_2, images, batch.target),
        batch.target,
    )


def test_reconstruction_is_equation_18(batch):
    assert_close(terms.reconstruction_loss(batch.source, batch), literal.reconstruction(batch.source, batch.target))


def test_adversarial_is_equation_17(batch):
    real, fake = torch.randn(3, 1, 4, 2), torch.randn(3, 1, 4, 2)
    assert_close(terms.discriminator_loss(real, fake), -literal.adversarial_value(real, fake))
    term = terms.AdversarialConfig(name="adversarial").build(terms.TermTools("", None, lambda images, batch: fake))
    assert_close(term(batch.source, batch), literal.non_saturating(fake))


def test_calibration_gives_every_term_the_pull_of_l1(tiny):
    config = calibrated(config_of(tiny, batch_size=8), local_path)
    gan = Gan(config, torch.device("cpu"), local_path)
    batch = gan.batch(0, slice(None))
    generated = gan.generate(batch)
    pulls = [
        config.loss.scales[name] * terms.gradient_norm(term, generated, batch)
        for name, term in gan.build_terms(config.loss.terms).items()
    ]
    assert pulls == pytest.approx([pulls[0]] * 4, rel=0.01)
    assert calibrated(config_of(tiny, seed=5), local_path).loss.scales == config.loss.scales


def test_mixed_precision_keeps_the_style_gradient(tiny, batch):
    gradients = []
    for precision in ("float32", "bfloat16"):
        term = Gan(config_of(tiny, precision=precision), torch.device("cpu"), local_path).build_terms(["style"])[
            "style"
        ]
        images = batch.source.clone().requires_grad_()
        gradients.append(torch.autograd.grad(term(images, batch), images)[0].flatten())
    assert not torch.equal(*gradients)
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


def test_weights_are_normalised_once_and_zero_switches_a_term_off():
    config = LossConfig(weights={"l1": 10, "adversarial": 0, "perceptual": 10, "style": 110}, scales="none")
    assert config.coefficients() == pytest.approx({"l1": 1 / 13, "perceptual": 1 / 13, "style": 11 / 13})
    assert config.weights["style"] == 110, "a search over one weight must meet the others as they were typed"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"l1": 1}, "lacks adversarial, perceptual, style"),
        ({"stile": 1}, "did you mean weights.style"),
        ({"l1": 0}, "above zero"),
    ],
)
def test_doubtful_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        LossConfig(weights=weights)
