"""`bench reid`: training images a second, beside a stock DataLoader and a float32 loop on the same network."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from posesweep.experiments.benchmarks.hardware import describe_hardware, seconds_of
from posesweep.experiments.benchmarks.settings import data_folder
from posesweep.experiments.benchmarks.stock_loader import forked
from posesweep.experiments.spec_files import Overrides, apply_overrides, parse_overrides
from posesweep.experiments.validation import validated
from posesweep.model.context import local_path
from posesweep.platform.workspace import Workspace
from posesweep.reid.task import ReidConfig, ReidLearner

_WARM_UP, _ROUNDS = 3, 3


def _ours(learner: ReidLearner) -> Iterator[None]:
    for step in range(10**9):
        learner.step(learner.batch(step, slice(None)))
        yield


def _stock(config: ReidConfig, learner: ReidLearner, folder: Path) -> Iterator[None]:
    for position in np.random.default_rng(0).permutation(learner.real)[:2000]:
        (person := folder / str(learner.data.identities[position])).mkdir(exist_ok=True)
        Image.fromarray(learner.data.images[position]).save(person / f"{position}.jpg")
    steps = [
        transforms.Resize(config.size),
        transforms.RandomHorizontalFlip(),
        transforms.RandomCrop(config.size, padding=round(config.size[0] * 10 / 256)),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    images, gpu = datasets.ImageFolder(folder, transforms.Compose(steps)), learner.device.type == "cuda"
    workers = min(8, (os.cpu_count() or 2) // 2)
    loader = DataLoader(images, config.batch_size, True, pin_memory=gpu, drop_last=True, **forked(workers))
    network = timm.create_model(config.backbone.name, num_classes=len(learner.groups)).to(learner.device)
    optimizer = torch.optim.Adam(network.parameters(), 3e-4, weight_decay=config.weight_decay)
    while True:
        for pixels, labels in loader:
            optimizer.zero_grad()
            functional.cross_entropy(network(pixels.to(learner.device)), labels.to(learner.device)).backward()
            optimizer.step()
            yield


def bench_reid(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """The two sides take turns of `steps` steps, and each one's best turn counts. Weights are random."""
    gpu = torch.cuda.is_available()
    values = {"backbone": {"name": "resnet50", "pretrained": False}, "size": [256, 128] if gpu else [128, 64]}
    values = apply_overrides(values | {"steps": 50 if gpu else 5, "evaluate_on": "test"}, parse_overrides(overrides))
    config = validated(ReidConfig, values | {"data": data_folder(values.get("data"), workspace)})
    learner = ReidLearner(config, torch.device("cuda" if gpu else "cpu"), local_path)

    def rate(side: Iterator[None], steps: int) -> float:
        return steps * config.batch_size / seconds_of(lambda: [next(side) for _ in range(steps)], gpu)

    with tempfile.TemporaryDirectory() as folder:
        sides = (_ours(learner), _stock(config, learner, Path(folder)))
        turns = [[rate(side, steps) for side in sides] for steps in (_WARM_UP, *[config.steps] * _ROUNDS)]
    ours, stock = np.max(turns[1:], axis=0).tolist()
    return {
        "ratio": round(ours / stock, 2),
        "ours": {"images_per_second": round(ours, 1), "precision": str(learner.dtype).removeprefix("torch.")},
        "baseline": {"images_per_second": round(stock, 1), "precision": "float32"},
        "work": {"backbone": config.backbone.name, "size": list(config.size), "batch_size": config.batch_size},
        "data": learner.data.manifest["dataset"],
        "hardware": describe_hardware(gpu),
    }
