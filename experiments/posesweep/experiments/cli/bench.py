"""`posesweep bench`."""

from typing import Annotated

import typer

from posesweep.experiments.cli.shared import STYLE, Json, Overrides, WorkspaceFolder, fields_command

bench = typer.Typer(help="Run a benchmark beside its baseline.", **STYLE)


@bench.command()
def scale(trials: Annotated[int, typer.Option(min=20)] = 1000, as_json: Json = False) -> None:
    """The cost of a trivial trial in a long sweep and a tenth as long, beside Ray Tune's stock recipe."""
    from posesweep.experiments.benchmarks.scale import bench_scale

    fields_command(lambda: bench_scale(trials), as_json)


@bench.command("reid")
def bench_reid(overrides: Overrides = None, workspace: WorkspaceFolder = None, as_json: Json = False) -> None:
    """Re-ID training images a second, beside a stock DataLoader and float32 loop."""
    from posesweep.experiments.benchmarks import reid
    from posesweep.platform.workspace import Workspace

    fields_command(lambda: reid.bench_reid(overrides or (), Workspace.at(workspace)), as_json)


@bench.command("metrics")
def bench_metrics(overrides: Overrides = None, workspace: WorkspaceFolder = None, as_json: Json = False) -> None:
    """SSIM and Mask-SSIM over the test pairs, beside a per-image scikit-image loop."""
    from posesweep.experiments.benchmarks import metrics
    from posesweep.platform.workspace import Workspace

    fields_command(lambda: metrics.bench_metrics(overrides or (), Workspace.at(workspace)), as_json)
