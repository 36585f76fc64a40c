"""The command line: a thin shell over `api`. Imports wait until a command runs, so that --help is quick."""

import typer

from posesweep.experiments.cli import bench, models, prepare, studies
from posesweep.experiments.cli.shared import STYLE

app = typer.Typer(help="Sweeps for person image generation.", add_completion=False, **STYLE)
app.add_typer(studies.app)
app.add_typer(models.app)
app.add_typer(prepare.prepare, name="prepare")
app.add_typer(models.score, name="score")
app.add_typer(bench.bench, name="bench")


def main() -> None:
    app(prog_name="posesweep")
