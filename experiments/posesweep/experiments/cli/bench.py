"""`posesweep bench`."""

import pkgutil
from typing import Annotated

import typer

from posesweep.experiments.cli.shared import STYLE, Json, Overrides, WorkspaceFolder, fields_command

bench = typer.Typer(help="Run a benchmark beside its baseline.", **STYLE)


@bench.command()
def scale(trials: Annotated[int, typer.Option(min=20)] = 1000, as_json: Json = False) -> None:
    """The cost of a trivial trial in a long sweep and a tenth as long, beside Ray Tune's stock recipe."""
    from posesweep.experiments.benchmarks.scale import bench_scale

    fields_command(lambda: bench_scale(trials), as_json)


def _add(name: str, summary: str) -> None:
    @bench.command(name, help=summary)
    def command(overrides: Overrides = None, workspace: WorkspaceFolder = None, as_json: Json = False) -> None:
        from posesweep.platform.workspace import Workspace

        work = pkgutil.resolve_name(f"posesweep.experiments.benchmarks.{name}:bench_{name}")
        fields_command(lambda: work(overrides or (), Workspace.at(workspace)), as_json)


_add("step", "A training step of the market preset, beside the paper's equations in plain PyTorch.")
_add("sweep", "16 short real trials, beside Ray's documented recipe.")
_add("search", "The default search, beside random search and Ray's OptunaSearch with ASHA, on recorded curves.")
_add("generate", "Images a second, beside an eager float32 loop.")
_add("reid", "Re-ID training images a second, beside a stock DataLoader and float32 loop.")
_add("metrics", "SSIM and Mask-SSIM over the test pairs, beside a per-image scikit-image loop.")
_add("generators", "dsat, dsat-plus and PATN, trained for equal time and scored on test pairs.")
