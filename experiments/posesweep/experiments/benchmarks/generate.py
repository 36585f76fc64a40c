"""`bench generate`: PNG files a second, through Python and as a command, beside an eager float32 loop."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveInt

from posesweep.experiments.benchmarks import literal
from posesweep.experiments.benchmarks.hardware import describe_hardware, seconds_of
from posesweep.experiments.benchmarks.stock_loader import stock_batches
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.experiments.validation import validated
from posesweep.model.config import Config, Location
from posesweep.model.data.prepared import PreparedData
from posesweep.model.generation.trained import generator_settings
from posesweep.model.precision import best_device
from posesweep.model.training.checkpoint import load_networks, write_checkpoint
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

_ROUNDS = 2


class _Settings(Config):
    data: Location
    run: str | None = None
    pairs: PositiveInt = 12_000


@torch.no_grad()
def stock_loop(checkpoint: str, folder: str, count: str, out: str) -> None:
    settings, data, device = generator_settings(Path(checkpoint), False), PreparedData(Path(folder)), best_device()
    load_networks(Path(checkpoint), {"generator": (network := settings.generator.build(settings.norm))})
    network.to(device).eval()
    pairs = data.pairs("test")[: int(count)]
    names = (f"{data.records[source]['name']}___{data.records[target]['name']}.png" for source, target in pairs)
    for pose, source, parsing in stock_batches(data, pairs, settings.size, settings.pose_sigma, 32, device, False):
        images = literal.generator(network, source, parsing, pose)
        for pixels in images.mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy():
            Image.fromarray(pixels).save(Path(out, next(names).replace("/", "-")))


def bench_generate(overrides: Overrides = (), workspace: Workspace | None = None) -> dict[str, Any]:
    """Both sides write the test pairs; each one's better turn counts. A command's time includes its start."""
    from posesweep.experiments import api  # Here, so that the baseline's process does not pay for these.
    from posesweep.experiments.benchmarks.settings import data_folder
    from posesweep.experiments.runs import fetched, find_checkpoint

    values = parse_overrides(overrides)
    settings = validated(_Settings, values | {"data": data_folder(values.get("data"), workspace)})
    data, gpu = PreparedData(Path(settings.data)), torch.cuda.is_available()
    count = min(settings.pairs, len(data.pairs("test")))
    with tempfile.TemporaryDirectory() as scratch:
        found = settings.run and fetched(find_checkpoint(settings.run, workspace or Workspace.at()))
        checkpoint = found or _untrained(settings.data, Path(scratch))
        generator = generator_settings(checkpoint, False)
        if (generator.generator.name, generator.norm, getattr(generator.generator, "convolutions", 0)) != (
            "dsat",
            "batch",
            1,
        ):
            raise UsageError(
                "run: the baseline is the paper's generator: dsat, with batch norm and one convolution a block."
            )
        stock = (str(checkpoint), settings.data, str(count))
        ours = [str(checkpoint), "--pairs", "test", f"data={settings.data}", "--limit", str(count), "--out"]
        script = f"import sys, {__name__} as bench; bench.stock_loop(*sys.argv[1:])"
        sides = (
            lambda out: api.generate(checkpoint, out, pairs="test", data=settings.data, limit=count),
            lambda out: stock_loop(*stock, out),
            lambda out: _python("-m", "posesweep.experiments", "generate", *ours, out),
            lambda out: _python("-c", script, *stock, out),
        )

        def rate(side: Any) -> float:
            with tempfile.TemporaryDirectory(dir=scratch) as out:
                seconds = seconds_of(lambda: side(out), gpu)
                if len(list(Path(out).glob("*.png"))) != count:
                    raise RuntimeError(f"A side did not write all {count} images.")
            return count / seconds

        rates = np.max([list(map(rate, sides)) for _ in range(_ROUNDS)], axis=0).round(1).tolist()
    return {
        "ratio": round(rates[0] / rates[1], 2),
        "command_ratio": round(rates[2] / rates[3], 2),
        "ours": {"images_per_second": rates[0], "as_command": rates[2]},
        "baseline": {"images_per_second": rates[1], "as_command": rates[3]},
        "work": {"pairs": count, "size": list(generator.size), "trained": bool(settings.run)},
        "data": data.manifest["dataset"],
        "hardware": describe_hardware(gpu),
    }


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


@torch.no_grad()
def _untrained(data: str, folder: Path) -> Path:
    """The `market` preset's generator, with real batch statistics, or its pictures would be flat."""
    from posesweep.experiments.benchmarks.settings import preset_config
    from posesweep.model.context import local_path
    from posesweep.model.training.pose_transfer import Gan

    gan = Gan(preset_config("market", {"data": data}, None), torch.device("cpu"), local_path)
    for step in range(30):
        gan.generator(gan.batch(step, slice(4)))
    document = {"config": gan.config.model_dump(mode="json"), "data": gan.data.manifest}
    write_checkpoint(folder, {"generator": gan.generator}, {}, document)
    return folder
