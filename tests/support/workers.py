"""Training on several processes without Ray."""

import json

import torch

from posesweep.model.context import LocalContext
from tiny import run_task


def work(rank, size, variants, folder, backend):
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    if backend == "nccl":
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(backend, f"file://{folder}/store-{size}", world_size=size, rank=rank)
    for name, values in variants.items():
        context = LocalContext(folder / f"{name}-{size}-{rank}")
        context.rank, context.world_size, context.device = rank, size, device
        run_task(values, context)
    torch.distributed.destroy_process_group()


def losses(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return {f"{row['step']}/{name}": value for row in rows for name, value in row.items() if name.startswith("loss/")}
