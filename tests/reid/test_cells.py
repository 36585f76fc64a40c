import numpy as np
import pytest
import torch
from PIL import Image

from posesweep.model.context import LocalContext, local_path
from posesweep.model.data.subsets import Subset
from posesweep.model.errors import InputError
from posesweep.model.generation.trained import generator_settings
from posesweep.model.networks.weights import Weights
from posesweep.model.training import pose_transfer
from posesweep.reid import augmentation, images, task
from posesweep.reid.backbones import BackboneConfig
from posesweep.reid.filling import Filling
from posesweep.reid.inception import BnInception
from posesweep.reid.recipes import RECIPES, batch_hard_triplet
from tiny import config_of

CPU = torch.device("cpu")


def cell(data, **changes):
    values = {"backbone": {"name": "resnet18.a1_in1k"}, "size": [32, 16], "batch_size": 16, "steps": 4, "log_every": 2}
    return task.ReidConfig(data=str(data.folder), **values | changes)


def test_subsets_are_seeded_nested_and_keep_every_identity(data):
    everything = data.positions("train", "validation")
    tiny, small, large = (Subset(share=share, seed=1).kept(data) for share in (1, 25, 50))
    assert (len(tiny), len(small), len(large)) == (18, 27, 54) and set(tiny) < set(small) < set(large) < set(everything)
    assert set(data.identities[tiny]) == set(data.identities[everything])
    assert list(Subset(share=25, seed=1).kept(data)) == list(small) != list(Subset(share=25, seed=2).kept(data))


def test_strict_orders_fill_the_set_from_kept_images_alone(data):
    filling = Filling(share=40)
    kept, pairs = filling.kept(data), filling.orders(data).pairs
    assert len(kept) + len(pairs) == 108 and np.isin(pairs, kept).all() and (pairs[:, 0] != pairs[:, 1]).all()
    assert len(Filling(share=40, fill=200).orders(data).pairs) == 216 - len(kept)
    assert not len(Filling(share=100).orders(data).pairs)


def test_the_papers_orders_remake_each_withheld_image(data):
    filling = Filling(share=40, protocol="paper")
    sources, poses = filling.orders(data).pairs.T
    assert sorted([*poses, *filling.kept(data)]) == list(data.positions("train", "validation"))
    assert (data.identities[sources] == data.identities[poses]).all() and np.isin(sources, filling.kept(data)).all()


def test_identities_without_a_usable_source_are_counted(data):
    data.joints = np.where(data.identities[:, None, None] <= 2, np.nan, data.joints)
    orders = Filling(share=40).orders(data)
    assert orders.identities_without_source == 2 and data.identities[orders.pairs].min() == 3


def test_a_generator_that_saw_withheld_images_is_refused_even_after_fine_tuning(data, tiny, tmp_path):
    def trained(name, **changes):
        pose_transfer.run(config_of(tiny, steps=1, **changes), context := LocalContext(tmp_path / name))
        return context.checkpoint

    subset = {"share": 60, "seed": 3}
    clean, whole = trained("clean", subset=subset), trained("whole")
    tuned = trained("tuned", subset=subset, init_from=str(whole))
    images.refuse_leaks(clean, data, Filling(**subset))
    images.refuse_leaks(whole, data, Filling(**subset, protocol="paper"))
    for checkpoint, filling in ((whole, Filling(**subset)), (tuned, Filling(**subset)), (clean, Filling(share=60))):
        with pytest.raises(InputError, match="withheld, validation or test images"):
            images.refuse_leaks(checkpoint, data, filling)
    document = whole / "checkpoint.json"
    test_image = data.qualified_names(data.positions("query"))[0]
    document.write_text(document.read_text().replace('"training_images": [', f'"training_images": ["{test_image}",'))
    with pytest.raises(InputError, match="trained on 1 images"):
        images.refuse_leaks(whole, data, Filling(**subset, protocol="paper"))
    document.write_text(document.read_text().replace('"dsat"', '"this:Generator"'))
    with pytest.raises(InputError, match="names outside code"):
        generator_settings(whole, trust_code=False)


def test_generated_images_carry_their_sources_identity_and_validation_identities_stay_out(data, tmp_path):
    filling = Filling(share=40)
    orders = filling.orders(data)
    for name, (source, _) in zip(orders.output_names(), orders.pairs, strict=True):
        Image.new("RGB", (64, 128), (int(data.identities[source]),) * 3).save(tmp_path / f"{name}.png")
    images.run(
        images.ImagesConfig(data=str(data.folder), filling=filling, folder=str(tmp_path)),
        made := LocalContext(tmp_path / ".run"),
    )
    for split, people in (("test", 18), ("validation", 15)):
        config = cell(data, subset=filling.subset, generated=str(made.checkpoint), evaluate_on=split, batch_size=64)
        learner = task.ReidLearner(config, CPU, local_path)
        identities = np.unique(data.identities[learner.real])
        pictures, labels = learner.batch(0, slice(None))
        shades = (pictures.amax(dim=(1, 2, 3)) * 255).round().int()
        assert len(identities) == people and (shades <= 18).sum() > 20
        assert identities[labels[shades <= 18]].tolist() == shades[shades <= 18].tolist()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_cell_resumes_exactly(data, tmp_path, recipe):
    config, contexts = cell(data, recipe=recipe, augment=True, evaluate_on="test"), []
    for name, stop_at in (("whole", None), ("parts", 1), ("parts", None)):
        contexts.append(LocalContext(tmp_path / name, lambda step, total, stop_at=stop_at: step == stop_at))
        task.run(config, contexts[-1])
    whole, _, parts = contexts
    assert (whole.checkpoint / "reid.safetensors").read_bytes() == (parts.checkpoint / "reid.safetensors").read_bytes()
    assert 0 < whole.metrics["test/map"] == parts.metrics["test/map"] and whole.metrics["test/queries"] == 6
    assert ("loss/triplet" in whole.metrics) == (recipe == "bag_of_tricks")


def test_the_bag_of_tricks(data):
    learner = task.ReidLearner(cell(data, recipe="bag_of_tricks"), CPU, local_path)
    assert learner.batch(0, slice(None))[1].unique(return_counts=True)[1].tolist() == [4] * 4
    assert learner.network.backbone.network.forward_features(torch.rand(2, 3, 64, 32)).shape[2:] == (4, 2)
    factors = [RECIPES["bag_of_tricks"].rate_factor(epoch, 120) for epoch in (0, 5, 10, 39, 40, 70)]
    assert factors == pytest.approx([0.1, 0.55, 1, 1, 0.1, 0.01])
    features, labels = torch.tensor([[0.0], [1.0], [1.1], [5.0]]), torch.tensor([0, 0, 1, 1])
    expected = ((1 - 1.1 + 0.3) + (1 - 0.1 + 0.3) + (3.9 - 0.1 + 0.3) + (3.9 - 4 + 0.3)) / 4
    assert batch_hard_triplet(features, labels).item() == pytest.approx(expected)


def test_augmentations():
    ramp = torch.linspace(0.1, 0.9, 32).expand(400, 3, 64, 32)
    moved = augmentation.flip_and_shift(ramp)
    assert 0.4 < (moved[:, 0, 32, 10] < moved[:, 0, 32, 20]).float().mean() < 0.6
    assert set((moved[:, 0, :, 16] == 0).sum(dim=1).tolist()) == {0, 1, 2}
    erased = (augmentation.erase(ramp) != ramp).float().mean(dim=(1, 2, 3))
    assert 0.4 < (erased > 0).float().mean() < 0.6 and 0.3 < erased.max() < 0.45
    brightness = augmentation.jitter_colour(ramp).mean(dim=(1, 2, 3)) / 0.5
    assert 0.79 < brightness.min() < 0.83 and 1.15 < brightness.max() < 1.21


def test_inception_has_bn_inceptions_size_and_loads_caffe_names(tmp_path):
    first = BnInception().eval()
    assert sum(parameter.numel() for parameter in first.parameters()) == 10_270_240
    units = [module for module in first.modules() if hasattr(module, "name")]
    state = {
        f"{u.name}{suffix}.{k}": v
        for u in units
        for suffix, layer in (("", u[0]), ("_bn", u[1]))
        for k, v in layer.state_dict().items()
    }
    assert state["inception_4e_double_3x3_2.weight"].shape == (256, 256, 3, 3)
    torch.save(state, tmp_path / "weights.pth")
    config = BackboneConfig(name="inception_v2", file=str(tmp_path / "weights.pth"))
    pictures = torch.rand(2, 3, 64, 32)
    assert torch.equal(config.build(Weights(), (64, 32), False).eval()(pictures), first(pictures))
    torch.save({}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="does not hold BN-Inception"):
        config.build(Weights(), (64, 32), False)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "vit_tiny_patch16_224", "resnet10t"])
def test_any_timm_name(data, name):
    config = cell(data, backbone={"name": name, "pretrained": False}, recipe="bag_of_tricks", batch_size=8)
    learner = task.ReidLearner(config, CPU, local_path)
    assert all(loss.isfinite() for loss in learner.step(learner.batch(0, slice(None))).values())
