"""The style loss's shortcuts change no result."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from torch.testing import assert_close

from posesweep.model.context import LocalContext, local_path
from posesweep.model.errors import InputError
from posesweep.model.losses.feature_cache import FeatureCache
from posesweep.model.losses.style import StyleLoss
from posesweep.model.networks.features import FeatureNetwork, load_features
from posesweep.model.networks.sparse import SparseFeatures
from posesweep.model.networks.weights import Weights
from posesweep.model.training.pose_transfer import GanLearner, run
from tiny import config_of

CPU = torch.device("cpu")


def vgg(layer="features.22", dtype=torch.float32, seed=0):
    torch.manual_seed(seed)
    with torch.device("meta"):
        network = timm.create_model("vgg19.tv_in1k")
    for module in network.features.to_empty(device="cpu"):
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
            torch.nn.init.normal_(module.bias, std=0.1)
    return FeatureNetwork(network, (layer,), dtype)


def resnet(layer="layer3", dtype=torch.float32):
    return load_features("resnet18.a1_in1k", Weights().path("resnet18.a1_in1k"), (layer,), CPU, dtype)


def with_gradient(function, images):
    images = images.clone().requires_grad_()
    result = function(images)
    return result.detach(), torch.autograd.grad(result.square().sum(), images)[0]


@pytest.mark.parametrize(
    ("layer", "size", "flat"),
    [("features.22", (32, 16), False), ("features.10", (27, 13), False), ("features.9", (24, 24), True)],
)
def test_sparse_features_equal_dense_ones(layer, size, flat):
    """Also on odd sizes, before a ReLU, and on a flat picture, whose pooling windows tie."""
    features, masks = vgg(layer), torch.zeros(5, 1, *size)
    masks[0], masks[1, :, 0, 0], masks[2, :, -3:, -2:], masks[3, :, 5:12, 3:6] = 1, 1, 1, 0.5
    images = torch.full((5, 3, *size), 0.7) if flat else torch.rand(5, 3, *size)
    assert SparseFeatures.suits(features)
    ours = with_gradient(lambda x: SparseFeatures(features)(x, masks), images)
    dense = with_gradient(lambda x: features(x * masks)[0], images)
    for one, other in zip(ours, dense, strict=True):
        assert (one - other).norm() < 1e-4 * other.norm()
    assert not SparseFeatures.suits(resnet())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("network", [vgg, resnet])
def test_no_bit_depends_on_what_is_cached(network, dtype, loader, tmp_path):
    features, pairs = network(dtype=dtype), loader.data.pairs("train")[::37][:8]
    batch = loader.batch(pairs, np.arange(8) % 2 == 0)
    expected = with_gradient(lambda x: StyleLoss(features, FeatureCache(limit=0))(x, replace(batch)), batch.source)
    other_trial = StyleLoss(features, FeatureCache(tmp_path))
    for some, flip in (([5], [False]), ([2, 1, 0], [True, True, False])):
        earlier = loader.batch(pairs[some], np.array(flip))
        other_trial(earlier.source, earlier)
    for state in ("partly", "wholly"):
        style = StyleLoss(features, FeatureCache(tmp_path))
        assert_close(with_gradient(lambda x, style=style: style(x, batch), batch.source), expected, atol=0, rtol=0)
        assert style.cache.hits and bool(style.cache.misses) == (state == "partly")
    assert style.cache.hits == batch.target_parsing.amax(dim=(2, 3)).sum()


def test_other_weights_layers_precisions_sizes_and_data_share_nothing(loader, batch, tmp_path):
    resized = replace(loader, size=(16, 32)).batch(loader.data.pairs("train")[[0, 40, 90]])
    other_data = loader.batch(loader.data.pairs("train")[[0, 40, 90]])
    object.__setattr__(other_data, "origin", replace(batch.origin, data="another fingerprint"))
    networks = [vgg(), vgg(seed=1), vgg("features.20"), vgg(dtype=torch.bfloat16)]
    cache = FeatureCache(tmp_path)
    for features, given in [*((network, batch) for network in networks), (networks[0], resized), (vgg(), other_data)]:
        StyleLoss(features, cache)(given.source, given)
    assert cache.hits == 0 and len(list(tmp_path.iterdir())) == 6


def test_a_run_ends_the_same_with_a_cold_a_warm_or_no_cache(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("POSESWEEP_SCRATCH", str(tmp_path / "scratch"))
    endings = set()
    for number, limit in enumerate(("1", "1", "0")):
        monkeypatch.setenv("POSESWEEP_FEATURE_CACHE_GB", limit)
        run(config_of(tiny, flip=True), context := LocalContext(tmp_path / str(number)))
        endings.add((context.checkpoint / "generator.safetensors").read_bytes())
    assert len(endings) == 1 and list(tmp_path.glob("scratch/*/*"))
    monkeypatch.setenv("POSESWEEP_FEATURE_CACHE_GB", "8 GB")
    with pytest.raises(InputError, match="POSESWEEP_FEATURE_CACHE_GB"):
        FeatureCache()


ROWS = np.random.default_rng(0).integers(256, size=(3, 50_000), dtype=np.uint8)


def test_holes_and_damaged_slots_are_misses(tmp_path):
    cache, read = FeatureCache(tmp_path), np.empty((5, 50_000), np.uint8)
    cache.write("kind", np.array([1, 2, 4]), ROWS)
    with (tmp_path / "kind").open("r+b") as file:
        file.seek(120_000)
        file.write(b"damage")
    assert cache.read("kind", np.array([0, 1, 2, 4, 9]), read).tolist() == [False, True, False, True, False]
    assert (read[[1, 3]] == ROWS[[0, 2]]).all()


def test_the_cache_keeps_its_limit_and_only_idle_kinds_give_way(tmp_path):
    cache = FeatureCache(tmp_path, limit=200_000)
    assert cache.make_room(ROWS.nbytes)
    cache.write("first", np.array([0, 1000, 5000]), ROWS)
    assert not cache.make_room(ROWS.nbytes)
    os.utime(tmp_path / "first", (0, time.time() - 3600))
    assert cache.make_room(ROWS.nbytes) and not list(tmp_path.iterdir())


def test_an_unusable_folder_costs_only_speed(batch, tmp_path, caplog):
    (tmp_path / "file").touch()
    broken, none = (StyleLoss(resnet(), cache) for cache in (FeatureCache(tmp_path / "file"), FeatureCache(limit=0)))
    assert broken(batch.source, batch) == broken(batch.source, batch) == none(batch.source, batch)
    assert caplog.text.count("without the feature cache") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_a_cached_step_never_waits_for_the_device(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("POSESWEEP_SCRATCH", str(tmp_path))
    config = config_of(tiny, flip=True, precision="auto", loss__scales="none")
    learner = GanLearner(config, torch.device("cuda"), local_path)
    learner.step(learner.batch(0, slice(None)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = learner.step(learner.batch(0, slice(None)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.terms["style"].cache.hits and losses["loss/total"].isfinite()
