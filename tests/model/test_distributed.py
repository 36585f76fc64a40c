import sys

import pytest
import torch

from posesweep.model.context import LocalContext
from posesweep.model.errors import InputError
from posesweep.model.training.pose_transfer import run
from tiny import config_of, tiny_text
from workers import losses, work


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU(s)")


@pytest.mark.parametrize("backend", ["gloo", pytest.param("nccl", marks=needs_gpus(2))])
def test_two_workers_give_the_losses_of_one(tiny, tmp_path, monkeypatch, backend):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    variants = {norm: {**tiny, "norm": norm, "flip": True, "log_every": 1, "steps": 4} for norm in ("group", "batch")}
    variants |= {task: tiny_text(tiny["data"], task) for task in ("text_to_pose", "text_to_image")}
    work(0, 1, variants, tmp_path, backend)
    torch.multiprocessing.spawn(work, (2, variants, tmp_path, backend), nprocs=2)
    for name in variants:
        one, two = losses(tmp_path / f"{name}-1-0"), losses(tmp_path / f"{name}-2-0")
        assert len(one) >= 4 * 5
        assert two == pytest.approx(one, rel=1e-3 if backend == "gloo" else 2e-2)


def test_a_batch_that_the_workers_do_not_divide_is_refused(tiny):
    with pytest.raises(InputError, match="3 workers cannot share a batch of 4"):
        config_of(tiny).check_workers(3)


@needs_gpus(1)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_gpu_run_resumes_and_agrees_with_the_cpu(tiny, tmp_path, precision):
    work(0, 1, {"cpu": tiny}, tmp_path, "gloo")
    for stop_at in (3, None):
        context = LocalContext(tmp_path / "gpu", lambda step, total, stop_at=stop_at: step == stop_at, gpu=True)
        run(config_of(tiny, precision=precision), context)
    assert context.device.type == "cuda"
    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu-1-0"), rel=0.1)
