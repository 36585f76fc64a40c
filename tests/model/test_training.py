import copy
import json

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from posesweep.experiments.benchmarks import literal
from posesweep.model.context import LocalContext, local_path
from posesweep.model.errors import InputError
from posesweep.model.networks.weights import Weights
from posesweep.model.training.pose_transfer import GanLearner, PoseTransferConfig, run
from tiny import config_of

SCALES = {"l1": 1, "adversarial": 0.05, "perceptual": 0.5, "style": 0.01}


def history(folder):
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return [{name: value for name, value in row.items() if name != "samples_per_second"} for row in rows]


def trained(config, folder, stop_at=None):
    context = LocalContext(folder, lambda step, total: step == stop_at)
    run(config, context)
    return context


def test_a_step_is_algorithm_1_with_equation_20(tiny):
    learner = GanLearner(config_of(tiny, loss__scales=SCALES), torch.device("cpu"), local_path)
    assert [optimizer.param_groups[0]["lr"] for optimizer in learner.optimizers.values()] == pytest.approx([2e-4, 2e-5])
    assert learner.optimizers["generator"].param_groups[0]["betas"] == (0.5, 0.999)
    g, d = copy.deepcopy(learner.generator), copy.deepcopy(learner.discriminator)
    # Plain descent on both sides: Adam's first step would hide the gradients' sizes.
    learner.optimizers = {
        name: torch.optim.SGD(network.parameters(), 0.1) for name, network in learner.networks.items()
    }
    resnet = timm.create_model("resnet18").eval()
    resnet.load_state_dict(load_file(Weights().path("resnet18.a1_in1k")))
    stem = torch.nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1)
    deep = torch.nn.Sequential(stem, resnet.maxpool, resnet.layer1)
    batch = learner.batch(0, slice(None))

    def descend(loss, network):
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        for parameter, gradient in zip(network.parameters(), gradients, strict=True):
            parameter.data -= 0.1 * gradient

    fake = g(batch)
    descend(-literal.adversarial_value(d(batch.target, batch), d(fake.detach(), batch)), d)
    full = (
        10 / 120 * literal.reconstruction(fake, batch.target)
        + 5 / 120 * 0.05 * literal.non_saturating(d(fake, batch))
        + 5 / 120 * 0.5 * literal.perceptual(stem, fake, batch.target)
        + 100 / 120 * 0.01 * literal.style(deep, fake, batch.target, batch.target_parsing)
    )
    descend(full, g)

    assert_close(learner.step(batch)["loss/total"], full)
    assert_close(learner.generator.state_dict(), g.state_dict(), atol=2e-5, rtol=1e-4)
    assert_close(learner.discriminator.state_dict(), d.state_dict(), atol=2e-5, rtol=1e-4)


def test_schedule_is_flat_for_200_epochs_then_falls_linearly_to_zero():
    factors = [PoseTransferConfig(data="x").rate_factor(epoch * 4000 // 16) for epoch in (0, 199, 200, 300, 350, 400)]
    assert factors == [1, 1, 1, 0.5, 0.25, 0]
    assert PoseTransferConfig(data="x", steps=10, decay_from=1).rate_factor(9) == 1


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_resumed_run_equals_an_uninterrupted_one_bit_for_bit(tiny, tmp_path, precision):
    config = config_of(tiny, flip=True, precision=precision)
    whole = trained(config, tmp_path / "whole")
    assert trained(config, tmp_path / "parts", stop_at=1).stopped
    trained(config, tmp_path / "parts", stop_at=5)
    parts = trained(config, tmp_path / "parts")
    for file in whole.checkpoint.iterdir():
        assert file.read_bytes() == (parts.checkpoint / file.name).read_bytes(), file.name
    assert history(tmp_path / "whole") == history(tmp_path / "parts")
    assert [row["step"] for row in history(tmp_path / "whole")] == [2, 4, 6]


def test_the_generator_can_learn_one_batch(tiny):
    config = config_of(tiny, loss__scales=SCALES, optimizer__learning_rate=5e-3)
    learner = GanLearner(config, torch.device("cpu"), local_path)
    batch = learner.batch(0, slice(None))
    first, *_, last = (learner.step(batch) for _ in range(40))
    assert all(last[name] < 0.7 * first[name] for name in ("loss/l1", "loss/style", "loss/total"))


def test_init_from_starts_at_the_weights_but_at_step_zero(tiny, tmp_path):
    first = trained(config_of(tiny), tmp_path / "first").checkpoint
    tuned = trained(
        config_of(tiny, init_from=str(first), seed=1, steps=2, optimizer__learning_rate=1e-9), tmp_path / "b"
    )
    before, after = (load_file(folder / "generator.safetensors") for folder in (first, tuned.checkpoint))
    assert tuned.step == 2
    assert_close(before["fusion.to_image.weight"], after["fusion.to_image.weight"])
    with pytest.raises(InputError, match="built with other settings"):
        trained(config_of(tiny, init_from=str(first), generator__width=20), tmp_path / "c")


def test_divergence_raises_and_is_never_checkpointed(tiny, tmp_path):
    with pytest.raises(FloatingPointError, match="loss/"):
        trained(config_of(tiny, optimizer__learning_rate=1e30), tmp_path)
    assert not list((tmp_path / "checkpoints").iterdir())


def test_a_newer_checkpoint_format_is_refused_by_name(tiny, tmp_path):
    (tmp_path / "checkpoint.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        trained(config_of(tiny, init_from=str(tmp_path)), tmp_path / "run")


def test_a_generator_and_a_fifth_term_can_come_from_outside(tiny, tmp_path):
    config = config_of(
        tiny,
        generator={"name": "toy_lab.parts:PainterConfig", "kernel": 5},
        loss__terms__smooth={"name": "toy_lab.parts:Smoothness"},
        loss__weights=dict.fromkeys([*SCALES, "smooth"], 1),
    )
    context = trained(config, tmp_path)
    assert load_file(context.checkpoint / "generator.safetensors")["weight"].shape == (3, 18, 5, 5)
    assert context.metrics["loss/smooth"] > 0
    stored = json.loads((context.checkpoint / "checkpoint.json").read_text())["config"]
    assert stored["generator"]["kernel"] == 5 and stored["loss"]["scales"]["smooth"] > 0
