"""Each metric against its oracle, and the scorer that streams them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch_fidelity
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric

from posesweep.experiments.benchmarks.metrics import stock_mask, stock_ssim
from posesweep.model.data.batches import to_images
from posesweep.model.data.prepared import PreparedData
from posesweep.model.errors import InputError
from posesweep.model.metrics import embeddings
from posesweep.model.metrics.evaluation import EvaluationConfig, references_of, scored_pairs
from posesweep.model.metrics.image_sets import Images
from posesweep.model.metrics.intervals import bootstrap_interval, group_sums
from posesweep.model.metrics.pose_mask import pose_masks
from posesweep.model.metrics.scoring import Scorer
from posesweep.model.metrics.ssim import ssim
from posesweep.model.networks.weights import INCEPTION, Weights, file_name

CPU = torch.device("cpu")
SMALL = "resnet18.a1_in1k"


@pytest.fixture
def data(demo_data):
    return PreparedData(demo_data)


def score(data, cache=None, device=CPU, **settings):
    """Of the sources."""
    config = EvaluationConfig(**{"floors": False, "distance_network": SMALL, **settings})
    references = references_of(data, config)
    scorer = Scorer(config, references, Weights(config.weights), device, cache)
    return *scorer.score(references.sources), scorer


@given(st.integers(0, 1000), st.integers(16, 40), st.integers(16, 40), st.sampled_from([1, 8, 256]))
def test_ssim_is_scikit_images(seed, height, width, spread):
    random = np.random.default_rng(seed)
    first, second = (255 - random.integers(spread, size=(2, 2, height, width, 3))).astype(np.uint8)
    ours = ssim(to_images(first, (height, width), CPU), to_images(second, (height, width), CPU))
    assert ours.tolist() == pytest.approx(list(map(stock_ssim, first, second)), abs=2e-4)


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 3]))
def test_the_pose_mask_is_scikit_images(seed, decimals):
    random = np.random.default_rng(seed)
    joints = random.uniform(-12, [76, 140], (18, 2)).round(decimals).astype(np.float32)
    joints[3], joints[6, 0], joints[9, 1] = joints[2], joints[5, 0], joints[8, 1]  # No length, upright, and level.
    joints[random.random(18) < 0.4] = np.nan
    ours, theirs = pose_masks(joints[None], (128, 64))[0], stock_mask(joints, (128, 64))
    # Its rounding drops some pixels that lie exactly on a slanted edge, which takes whole coordinates.
    assert (ours >= theirs).all() and (ours != theirs).sum() <= (0 if decimals else 8)


@pytest.mark.parametrize("protocol", ["standard", "patn"])
def test_ssim_and_mask_ssim_over_pairs(data, protocol):
    scores, _, scorer = score(data, metrics="SSIM, Mask-SSIM", pairs=12, protocol=protocol)
    expected = []
    for source, target in scored_pairs(data, scorer.config):
        masks = (True, stock_mask(data.joints[target], data.size)[..., None])
        sides = [(data.images[source] * mask, data.images[target] * mask) for mask in masks]
        expected.append([stock_ssim(a, b, float(np.ptp(a)) if protocol == "patn" else 255) for a, b in sides])
    assert list(scores.metrics.values()) == pytest.approx(np.mean(expected, axis=0), abs=1e-5)


def test_the_patn_protocol_pads_deepfashion_with_white(data):
    scores, _, scorer = score(data, metrics="ssim", pairs=1, protocol="patn", size=(256, 176))
    sides = (scorer.references.sources, scorer.references.targets)
    pixels = [(side.read(np.arange(1), (256, 176), CPU)[0] * 255).round().byte().permute(1, 2, 0) for side in sides]
    ours, theirs = (np.pad(image, [(0, 0), (40, 40), (0, 0)], constant_values=255) for image in pixels)
    assert scores.metrics["ssim"] == pytest.approx(stock_ssim(ours, theirs, float(np.ptp(ours))), abs=1e-5)
    assert scorer.protocol()["ssim_padding"] == 40


@pytest.mark.parametrize("count", [20, 300])
def test_the_frechet_distance_is_torch_fidelitys(count):
    first, second = torch.randn(count, 64).double(), torch.randn(count + 5, 64).double() @ torch.rand(64, 64).double()
    (expected,) = fid_statistics_to_metric(*map(fid_features_to_statistics, (first, second)), False).values()
    assert embeddings.frechet_distance(first, second) == pytest.approx(expected, rel=1e-6)
    assert embeddings.frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


class Pixels(torch.utils.data.Dataset):
    def __init__(self, images):
        self.images = torch.from_numpy(images).permute(0, 3, 1, 2)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, number):
        return self.images[number]


@pytest.mark.filterwarnings("ignore")
def test_fid_kid_and_is_are_torch_fidelitys_on_a_file_of_the_inception_architecture(data, tmp_path, monkeypatch):
    extractor = torch_fidelity.FeatureExtractorInceptionV3
    with monkeypatch.context() as patch:
        patch.setattr(extractor, "load_state_dict", lambda *_: None)
        torch.save({}, file := tmp_path / file_name(INCEPTION))
        network = extractor("random", ["2048"], file)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    network.fc.weight *= 30
    torch.save(network.state_dict(), file)
    # The graph's smallest input and two splits: the same code, in a fraction of the time.
    monkeypatch.setattr(extractor, "INPUT_IMAGE_SIZE", 75)
    monkeypatch.setattr(embeddings, "IS_SPLITS", 2)

    scores, _, scorer = score(data, metrics="fid,kid,is,mask_is", pairs=8, weights=str(tmp_path))
    sources, targets = scored_pairs(data, scorer.config).T
    common = {"feature_extractor_weights_path": str(file), "cuda": False, "verbose": False, "isc_splits": 2}
    common |= {"save_cpu_ram": True, "cache": False, "kid_subset_size": 8, "kid_subsets": 1, "isc": True}
    sides = {"input1": Pixels(data.images[sources]), "input2": Pixels(data.images[targets])}
    expected = torch_fidelity.calculate_metrics(**sides, fid=True, kid=True, **common)
    masked = Pixels(data.images[sources] * pose_masks(data.joints[targets], data.size)[..., None])
    assert scores.metrics == pytest.approx(
        {
            "fid": expected["frechet_inception_distance"],
            "kid": expected["kernel_inception_distance_mean"],
            "is": expected["inception_score_mean"],
            "mask_is": torch_fidelity.calculate_metrics(input1=masked, **common)["inception_score_mean"],
        },
        rel=2e-3,
    )
    assert 1 < scores.metrics["is"] != scores.metrics["mask_is"]
    assert set(scores.intervals.values()) == {None}


def test_an_inception_file_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / file_name(INCEPTION)).write_bytes(pickle.dumps(Touch(), protocol=2))
    with pytest.raises(InputError, match="is not a file of named tensors"):
        embeddings.load_embedder(INCEPTION, Weights(str(tmp_path)), (128, 64), CPU)
    assert not (tmp_path / "ran").exists()


def test_dinov2_gives_its_class_token_at_the_images_own_shape(data):
    name = embeddings.ALIASES["dinov2"]
    embed, size = embeddings.load_embedder(name, Weights(), (128, 64), CPU)
    assert size == (126, 70)
    network = timm.create_model(name, dynamic_img_size=True).eval()
    network.load_state_dict(load_file(Weights().path(name)))
    images = to_images(data.images[[0, 1]], size, CPU)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    expected = network.forward_features((images - mean) / deviation)[:, 0]
    torch.testing.assert_close(embed(images)["features"], expected, atol=1e-3, rtol=1e-3)


EVERY_KIND = {"metrics": f"ssim,mask_ssim,feature_distance,pose_retrieval,fd_{SMALL},kid_{SMALL}", "size": (32, 16)}


def test_no_score_depends_on_the_batch_size(data):
    first, second = (score(data, **EVERY_KIND, pairs=30, batch_size=size, floors=True) for size in (7, 64))
    assert first[0].metrics == pytest.approx(second[0].metrics, rel=1e-4, abs=1e-6)
    assert list(first[1]) == ["copied_source", "another_person", "mean_image", "blurred_source"]
    for name, floor in first[1].items():
        assert floor.metrics == pytest.approx(second[1][name].metrics, rel=1e-4, abs=1e-6)
    assert first[1]["copied_source"].metrics == first[0].metrics
    assert first[2].protocol() == second[2].protocol()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_no_score_depends_on_the_device(data):
    cpu, gpu = (score(data, device=torch.device(kind), **EVERY_KIND, pairs=30)[0] for kind in ("cpu", "cuda"))
    assert gpu.metrics == pytest.approx(cpu.metrics, rel=1e-3, abs=1e-5)


def test_the_targets_score_perfectly(data):
    scorer = score(data, **EVERY_KIND, pairs=20)[2]
    metrics = scorer.score(scorer.references.targets)[0].metrics
    assert list(metrics.values())[:5] == pytest.approx([1, 1, 0, 1, 0], abs=1e-5)


def test_references_are_cached_by_content(data, tmp_path):
    settings = {"metrics": f"fd_{SMALL}", "size": (32, 16), "floors": True, "pairs": 10}
    expected, floors, scorer = score(data, tmp_path, **settings)
    assert len(list(tmp_path.iterdir())) == 2

    embed, size = scorer.embedders[SMALL]
    again, seen = Scorer(scorer.config, scorer.references, Weights(), CPU, tmp_path), []
    again.embedders[SMALL] = lambda images: seen.append(len(images)) or embed(images), size
    assert again.score(scorer.references.sources) == (expected, floors) and seen == [10]

    for number, change in enumerate([{"pairs": 11}, {"size": (48, 24)}, {"reference": "train"}], start=2):
        assert score(data, tmp_path, **settings | change)[0].metrics != expected.metrics
        assert len(list(tmp_path.iterdir())) == 2 * number


def test_another_person_is_never_the_same_one(data):
    references = references_of(data, EvaluationConfig(metrics="ssim"))
    numbered = Images(len(references.groups), lambda numbers, _: torch.from_numpy(numbers))
    floors = type(references)(**vars(references) | {"sources": numbered}).floors(CPU)
    shown = floors["another_person"].pixels(np.arange(numbered.count), CPU)
    assert (references.groups[shown] != references.groups).all()


def test_the_interval_covers_the_mean_when_a_persons_pairs_agree():
    random, people, covered = np.random.default_rng(0), np.repeat(np.arange(40), 10), 0
    for _ in range(60):
        low, high = bootstrap_interval(group_sums(random.normal(size=40)[people] + random.normal(0, 0.1, 400), people))
        covered += low < 0 < high
    assert 52 <= covered < 60
    assert bootstrap_interval(group_sums(np.ones(400), people % 5)) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"metrics": "fid", "pairs": 1}, "at least 2"), ({"metrics": "is", "pairs": 19}, "at least 20")],
)
def test_too_few_images_are_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        score(data, **settings)
