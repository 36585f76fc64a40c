"""A trial on several workers, through Ray Train."""

import os
import tempfile
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch.config import _TorchBackend

from posesweep.platform.config import Resources
from posesweep.platform.execution.context import Ask
from posesweep.platform.execution.messages import Assignment
from posesweep.platform.execution.worker import run_assignment


@dataclass
class OneMachine(TorchConfig):
    """The workers meet through a file. PyTorch's usual TCP store listens on every interface."""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        def join(rank: int, size: int) -> None:
            timeout = timedelta(seconds=backend_config.timeout_s)
            torch.distributed.init_process_group(
                backend_config.backend, backend_config.init_method, timeout, size, rank
            )

        size = len(worker_group)
        ray.get([worker_group.execute_single_async(rank, join, rank, size) for rank in range(size)])


def run_on_ray_train(assignment: Assignment, ask: Ask, resources: Resources, one_machine: bool) -> None:
    gpu = resources.gpus > 0

    def work() -> None:
        context = ray.train.get_context()
        torch.set_num_threads(max(1, int(resources.cpus)))
        if not run_assignment(assignment, ask, context.get_world_rank(), context.get_world_size(), gpu):
            raise RuntimeError("The task failed.")  # The driver knows why; this releases the other workers.

    # Train's controller would otherwise notice the end of a trial up to two seconds late.
    os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.1"
    backend = "cpu:gloo,cuda:nccl" if gpu else "gloo"
    with tempfile.TemporaryDirectory() as scratch:
        TorchTrainer(
            work,
            torch_config=OneMachine(backend, f"file://{scratch}/store") if one_machine else TorchConfig(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=gpu,
                resources_per_worker={"CPU": resources.cpus, **({"GPU": resources.gpus} if gpu else {})},
            ),
            run_config=ray.train.RunConfig(name=uuid.uuid4().hex, storage_path=scratch),
        ).fit()
