"""The options and the output that commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from posesweep.experiments.terminal import Terminal

STYLE: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
SpecName = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or a preset's name.")]
StudyName = Annotated[str, typer.Argument(metavar="NAME")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Override any dotted key.")]
WorkspaceFolder = Annotated[
    Path | None, typer.Option("--workspace", help="Default: $POSESWEEP_WORKSPACE, else ./posesweep-workspace.")
]
Address = Annotated[str | None, typer.Option(help="A Ray cluster's dashboard URL. Default: $RAY_ADDRESS.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
KeypointModel = Annotated[str | None, typer.Option(help="A ViTPose model, by Hugging Face name or folder.")]
ParsingModel = Annotated[str | None, typer.Option(help="A segmentation model, by Hugging Face name or folder.")]
ParsingScheme = Annotated[str | None, typer.Option(help="The labels of the maps or model: lip, cihp, atr or eight.")]
Local = Annotated[bool, typer.Option("--local", help="In this process, without Ray or MLflow.")]


def command(as_json: bool) -> AbstractContextManager["Terminal"]:
    from posesweep.experiments import terminal

    return terminal.command(as_json)


def fields_command(work: Callable[[], dict[str, Any]], as_json: bool) -> None:
    from posesweep.experiments import display
    from posesweep.platform.dotted import flatten

    with command(as_json) as terminal:
        result = work()
        terminal.show(result, lambda: display.fields(flatten(result)))
