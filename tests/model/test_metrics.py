from functools import partial

import lpips
import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from posesweep.experiments.benchmarks.literal import imagenet
from posesweep.model.context import LocalContext
from posesweep.model.errors import InputError
from posesweep.model.metrics.distances import FeatureDistanceConfig, LpipsConfig
from posesweep.model.metrics.embeddings import kernel_distance
from posesweep.model.metrics.validation import Validator, validation_triples
from posesweep.model.networks.features import architecture, load_features
from posesweep.model.networks.weights import Weights, file_name
from posesweep.model.training.pose_transfer import run
from tiny import config_of

CPU = torch.device("cpu")


def test_feature_distance_is_the_mean_squared_distance_of_unit_features(batch):
    network = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3, 4)).eval()
    network.load_state_dict(load_file(Weights().path("resnet18.a1_in1k")), strict=False)
    expected = 0
    for a, b in zip(network(imagenet(batch.source)), network(imagenet(batch.target)), strict=True):
        a, b = a / a.norm(dim=1, keepdim=True), b / b.norm(dim=1, keepdim=True)
        expected += ((a - b) ** 2).sum(dim=1).mean(dim=(1, 2)) / 4
    distance = FeatureDistanceConfig(network="resnet18.a1_in1k").build(Weights(), CPU)
    assert_close(distance([batch.source], [batch.target])[0][0], expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def paper_weights(tmp_path_factory):
    """Files of the paper presets' architectures, with random weights: the published ones need a download."""
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    alexnet = torchvision.models.alexnet().features
    torch.save({f"features.{key}": value for key, value in alexnet.state_dict().items()}, folder / file_name("alexnet"))
    shapes = {key: value.shape for key, value in architecture("vgg19.tv_in1k").state_dict().items()}
    state = {key: torch.zeros(shape, dtype=torch.float16) for key, shape in shapes.items()}
    state |= {k: torch.nn.init.kaiming_normal_(torch.empty(s)) for k, s in shapes.items() if s[2:] == (3, 3)}
    state |= {k: v.float() for k, v in state.items() if k.startswith("features")}
    save_file(state, folder / file_name("vgg19.tv_in1k"))
    return folder, alexnet


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_is_the_package_on_the_given_alexnet(paper_weights, monkeypatch):
    folder, features = paper_weights
    first, second = torch.rand(2, 2, 3, 64, 32)
    ours = LpipsConfig().build(Weights(str(folder)), CPU)([first], [second])[0][0]
    monkeypatch.setattr(torchvision.models, "alexnet", lambda **_: type("Loaded", (), {"features": features}))
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # For the package's own file.
    assert_close(ours, lpips.LPIPS(net="alex", verbose=False)(2 * first - 1, 2 * second - 1).flatten())


def test_vgg_and_lpips_train_from_a_weights_folder(paper_weights, tiny, tmp_path):
    changes = {"loss": {"network": "vgg19.tv_in1k"}, "validation": {"pairs": 4, "kid_network": None, "size": [64, 32]}}
    context = LocalContext(tmp_path)
    run(config_of(tiny, steps=1, weights=str(paper_weights[0]), **changes), context)
    assert context.metrics["val/lpips"] > 0 and context.metrics["loss/style"] > 0


def test_missing_or_wrong_weights_are_named_and_never_replaced(tmp_path):
    with pytest.raises(InputError, match=r"vgg19.tv_in1k cannot be had: it is not in .* weights=DIR"):
        Weights(str(tmp_path)).path("vgg19.tv_in1k")
    with pytest.raises(InputError, match="does not hold the weights of resnet50"):
        load_features("resnet50.a1_in1k", Weights().path("resnet18.a1_in1k"), ("layer1",), CPU)


def test_kid_is_the_unbiased_cubic_mmd():
    x, y = torch.randn(5, 7).double(), torch.randn(5, 7).double() + 1

    def mean_kernel(a, b):
        return np.mean([(a[i] @ b[j] / 7 + 1) ** 3 for i in range(5) for j in range(5) if a is not b or i != j])

    assert kernel_distance(x, y) == pytest.approx(mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y))


def test_validation_uses_three_images_of_one_held_out_person(loader):
    triples = validation_triples(loader.data, 30)
    assert len(triples) == 30
    assert {loader.data.records[position]["split"] for position in triples.ravel()} == {"validation"}
    assert all(len(set(triple)) == 3 and len(set(loader.data.identities[triple])) == 1 for triple in triples)


def test_the_target_scores_perfectly_and_the_floors_do_not(loader, tiny):
    validator = Validator(config_of(tiny, validation__pairs=40).validation, loader.data, loader, Weights())
    perfect, floors = validator.score(lambda batch: batch.target), validator.floors()
    assert (perfect["val/feature_distance"], perfect["val/pose_retrieval"]) == (0, 1)
    assert list(floors) == ["copied_source", "another_person", "mean_image", "blurred_source"]
    assert 0 < floors["copied_source"]["val/feature_distance"] < floors["another_person"]["val/feature_distance"]
    assert floors["mean_image"]["val/kid_resnet18"] > floors["copied_source"]["val/kid_resnet18"]
