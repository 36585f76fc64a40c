"""dsat-plus, PATN, their discriminators, and the identity metrics that compare them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from posesweep.experiments.benchmarks import literal
from posesweep.model.context import LocalContext, local_path
from posesweep.model.data.parsing import Part
from posesweep.model.data.skeleton import MIRRORED
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.metrics.identity import IdentityJudge
from posesweep.model.metrics.validation import validation_triples
from posesweep.model.networks.dsat_plus import DsatPlusConfig
from posesweep.model.networks.patn import PatnConfig, PatnDiscriminatorConfig, TransferBlock
from posesweep.model.networks.warping import SkeletonFlow, warped
from posesweep.model.training.checkpoint import load_networks
from posesweep.model.training.pose_transfer import Gan, run
from tiny import config_of

CPU = torch.device("cpu")
RECIPES = {
    "dsat": {},
    "dsat-plus": {"generator": {"name": "dsat-plus", "width": 8}, "discriminator": {"name": "features", "width": 8}},
    "patn": {"generator": {"name": "patn", "width": 4, "blocks": 2}, "discriminator": {"name": "patn", "width": 4}},
}


def test_patn_has_its_published_size_and_dsat_plus_a_small_share_of_it(loader):
    batch = replace(loader, size=(128, 64)).batch(np.array([[0, 1]]))

    def cost(config):
        network = config.build("batch").eval()
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            network(batch)
        return sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops()

    patn, plus = cost(PatnConfig()), cost(DsatPlusConfig())
    assert round(patn[0] / 1e6, 1) == 41.4 and round(patn[1] / 1e9) == 45
    assert plus[0] < 5e6 and plus[1] < patn[1] / 10


def test_a_transfer_block_updates_the_image_only_where_the_pose_attends():
    block, image, pose = TransferBlock(4, 8, 0, "batch"), torch.randn(2, 4, 6, 3), torch.randn(2, 8, 6, 3)
    attention = torch.where(torch.arange(6)[:, None] < 3, 1e4, -1e4).expand(2, 4, 6, 3)
    block.pose.forward = lambda pose: attention
    updated, joined = block(image, pose)
    assert_close(updated[:, :, 3:], image[:, :, 3:])
    assert_close(updated[:, :, :3], (image + block.image(image))[:, :, :3])
    assert_close(joined, torch.cat([attention, updated], dim=1))


def test_each_of_patns_discriminators_sees_its_own_condition(batch):
    network = PatnDiscriminatorConfig(width=4).build("batch")
    logits = network(batch.target, batch)
    for field, changed in (("source", [True, False]), ("target_joints", [False, True])):
        other = network(batch.target, replace(batch, **{field: getattr(batch, field).roll(1, 0)}))
        assert (other != logits).flatten(2).any(dim=2).any(dim=0).tolist() == changed


def test_the_skeleton_carries_pixels_with_it(loader):
    batch, size = replace(loader, size=(128, 64)).batch(np.array([[0, 1]])), (128, 64)
    joints, flow = batch.source_joints, SkeletonFlow()
    assert_close(warped(batch.source, flow(joints, joints, size, 4), size), batch.source, atol=1e-4, rtol=0)
    assert flow(joints, joints[:, MIRRORED], size, 4).abs().max() == 0, "turning round must not fold the picture"
    assert flow(joints, joints * torch.nan, size, 4).abs().max() == 0
    moved = warped(batch.source, flow(joints, joints + torch.tensor([4, 6]), size, 4), size)
    top = batch.source_parsing[0, Part.TOP].bool()
    assert (moved.roll((-6, -4), (2, 3)) - batch.source)[0][:, top].abs().mean() < 0.01


@pytest.mark.parametrize("off", [None, "warp", "learnt_flow", "copy_pixels", "part_codes"])
def test_dsat_plus_trains_every_parameter_even_with_joints_missing(off, batch):
    network = DsatPlusConfig(width=8, **({off: False} if off else {})).build("batch")
    batch.source_joints[0], batch.target_joints[1, :9] = torch.nan, torch.nan
    batch.target_joints[2, 3] = batch.target_joints[2, 2]  # A bone of no length.
    optimizer = torch.optim.SGD(network.parameters(), 1)
    for _ in range(2):  # The last layer starts at zero, and passes nothing back until it has moved.
        optimizer.zero_grad()
        (network(batch) - batch.target).abs().mean().backward()
        optimizer.step()
    assert all(0 < parameter.grad.norm() < torch.inf for parameter in network.parameters())


@pytest.mark.parametrize("name", RECIPES)
def test_a_generator_resumes_exactly_and_generates_what_it_trained(name, tiny, tmp_path, batch):
    config = config_of(tiny | RECIPES[name], steps=4, precision="auto", optimizer__learning_rate=0.01)
    run(config, whole := LocalContext(tmp_path / "whole"))
    run(config, LocalContext(tmp_path / "parts", lambda step, total: step == 1))
    run(config, parts := LocalContext(tmp_path / "parts"))
    for file in whole.checkpoint.iterdir():
        assert file.read_bytes() == (parts.checkpoint / file.name).read_bytes(), file.name
    load_networks(whole.checkpoint, {"generator": (plain := config.generator.build(config.norm).eval())})
    trained = TrainedGenerator(whole.checkpoint, CPU)
    assert_close(trained(batch), plain(batch), atol=1e-4, rtol=0)
    assert trained.cost()["parameters"] == sum(parameter.numel() for parameter in plain.parameters())
    if name == "dsat":
        with FlopCounterMode(display=False) as counter:
            literal.generator(plain, batch.source[:1], batch.source_parsing[:1], batch.target_pose[:1])
        assert trained.cost()["flop"] == counter.get_total_flops()
    if name == "dsat-plus":
        assert all(key.startswith("heads.") for key in load_file(whole.checkpoint / "discriminator.safetensors"))


def test_a_discriminators_network_is_among_those_that_a_run_needs(tiny):
    config = config_of(tiny, discriminator={"name": "features", "network": "resnet50.a1_in1k"})
    assert config.networks() == ["resnet18.a1_in1k", "resnet50.a1_in1k"]
    assert len(Gan(config, CPU, local_path).discriminator.heads) == 3


def test_identity_metrics_tell_a_person_from_a_stranger_and_from_a_recolouring(loader):
    triples = validation_triples(loader.data, 30)
    judge, numbers = IdentityJudge(loader.data, triples), np.arange(len(triples))
    batch = replace(loader, size=(64, 32)).batch(triples[:, :2])

    def means(images):
        return {name: float(values.mean()) for name, values in judge(images, numbers).items()}

    real, stranger = means(batch.target), means(batch.target.roll(1, 0))
    assert real["identity_retrieval"] > 0.9 and stranger["identity_retrieval"] < 0.5
    assert 2 * real["colour_error"] < stranger["colour_error"]
    itself = IdentityJudge(loader.data, triples[:, [0, 0, 2]])
    errors = itself(batch.source + torch.tensor([30, 0, 40]).view(3, 1, 1) / 255, numbers)["colour_error"]
    assert_close(errors, torch.full_like(errors, 50), atol=0.01, rtol=0)
    alone = IdentityJudge(loader.data, triples[:1, [0, 1, 1]])(batch.target[:1], numbers[:1])
    assert alone["identity_retrieval"].isnan().all(), "the source and the target are never the match"
