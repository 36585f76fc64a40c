"""The commands that run and watch studies."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from posesweep.experiments.cli.shared import (
    Address,
    Json,
    Local,
    Overrides,
    SpecName,
    StudyName,
    WorkspaceFolder,
    command,
    fields_command,
)

app = typer.Typer()


def _study_command(
    function: str, *arguments: Any, as_json: bool, workspace: Path | None, address: str | None, **options: Any
) -> None:
    from posesweep.experiments import api, display
    from posesweep.experiments.terminal import study_exit_code

    runs_it = function in ("train", "sweep", "reid", "resume")
    where = "".join(f" --{k} {shlex.quote(str(v))}" for k, v in (("workspace", workspace), ("address", address)) if v)
    with command(as_json) as terminal:
        options |= {"watch": terminal.watch} if runs_it else {}
        result = getattr(api, function)(*arguments, workspace=workspace, address=address, **options)
        if "studies" in result:
            rows = (study.values() for study in result["studies"])
            terminal.show(result, lambda: display.table(["name", "kind", "state", "trials", "done", "best"], rows))
        elif "state" not in result:
            terminal.show(result, lambda: display.fields({"lists": len(result["paths"])}), *result["paths"])
        else:
            terminal.show(result, lambda: display.study(result, where), *display.next_steps(result, where))
    raise typer.Exit(study_exit_code(result) if runs_it else 0)


@app.command()
def init(
    preset: str, out: Annotated[Path | None, typer.Option(help="Default: PRESET.yaml.")] = None, as_json: Json = False
) -> None:
    """Write a preset as a commented spec to edit."""
    from posesweep.experiments.spec_files import write_preset

    fields_command(lambda: {"path": str(write_preset(preset, out))}, as_json)


@app.command()
def train(
    spec: SpecName,
    overrides: Overrides = None,
    local: Local = False,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Train one model. The same command again continues it."""
    _study_command("train", spec, overrides or (), local=local, as_json=as_json, workspace=workspace, address=address)


@app.command()
def sweep(
    spec: SpecName,
    overrides: Overrides = None,
    local: Annotated[bool, typer.Option("--local", help="For a table: in this process, without Ray.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the spec; show sample trials and the cost.")
    ] = False,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Search for the best settings, e.g. `sweep demo name=first trials=12`; or make a table, e.g. `sweep table-3`."""
    options = {"local": local, "dry_run": dry_run}
    _study_command("sweep", spec, overrides or (), as_json=as_json, workspace=workspace, address=address, **options)


@app.command()
def reid(
    spec: SpecName,
    overrides: Overrides = None,
    local: Local = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the spec and list all its work.")] = False,
    export_pairs: Annotated[Path | None, typer.Option(help="Write pair lists for an outside generator here.")] = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Measure whether generated images help Re-ID, e.g. `reid demo`."""
    options = {"local": local, "dry_run": dry_run, "export_pairs": export_pairs}
    _study_command("reid", spec, overrides or (), as_json=as_json, workspace=workspace, address=address, **options)


@app.command()
def resume(
    name: StudyName,
    overrides: Overrides = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Continue a study. A larger trials=K extends a sweep."""
    _study_command("resume", name, overrides or (), as_json=as_json, workspace=workspace, address=address)


@app.command()
def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Show a study's trials, or list all studies."""
    _study_command("status", name, as_json=as_json, workspace=workspace, address=address)


@app.command()
def stop(name: StudyName, workspace: WorkspaceFolder = None, address: Address = None, as_json: Json = False) -> None:
    """Save and stop a study's running trials."""
    _study_command("stop", name, as_json=as_json, workspace=workspace, address=address)


@app.command()
def logs(
    name: StudyName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the study stops.")] = False,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Print a study's events, and what its trials print."""
    from posesweep.experiments import api

    with command(as_json) as terminal:
        pieces = api.logs(name, follow=follow, workspace=workspace, address=address)
        if as_json:
            terminal.show({"name": name, "lines": "".join(pieces).splitlines()}, str)
        for piece in pieces:
            print(piece, end="", file=terminal.stdout, flush=True)


@app.command()
def report(
    name: StudyName,
    out: Annotated[Path | None, typer.Option(help="A file for a copy of the page.")] = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Write what a study found as one HTML page, and attach it to its MLflow run."""
    from posesweep.experiments import api

    fields_command(lambda: api.report(name, out=out, workspace=workspace, address=address), as_json)


@app.command()
def ui(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 5000, or a free one.")] = None,
    workspace: WorkspaceFolder = None,
    as_json: Json = False,
) -> None:
    """Open the workspace in the MLflow UI, on this machine only."""
    from posesweep.experiments import display
    from posesweep.platform.tracking.ui import serving
    from posesweep.platform.workspace import Workspace

    with command(as_json) as terminal, serving(Workspace.at(workspace), port) as server:
        links = [f"{name}: {url}" for name, url in server.links.items()]
        terminal.show(
            {"url": server.url, "studies": server.links}, lambda: display.fields({"MLflow": server.url}), *links
        )
        terminal.stdout.flush()
        server.wait()


@app.command()
def weights(
    spec: SpecName,
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option(help="A folder or s3:// URL. Default: in the studies' storage.")] = None,
    metrics: Annotated[
        str | None, typer.Option(help="Also those for these metrics of `evaluate`, or `default`.")
    ] = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Store the pretrained files that a spec needs, for nodes with no internet."""
    from posesweep.experiments import api

    options: dict[str, Any] = {"out": out, "metrics": metrics, "workspace": workspace, "address": address}
    fields_command(lambda: api.weights(spec, overrides or (), **options), as_json)


@app.command()
def doctor(
    spec: Annotated[str | None, typer.Argument(metavar="[SPEC]", help="Also check its data and weights.")] = None,
    overrides: Overrides = None,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Check versions, devices, storage, data, weights and tracking on every node."""
    from posesweep.experiments import api, display

    with command(as_json) as terminal:
        result = api.doctor(spec, overrides or (), workspace=workspace, address=address)
        rows = ([c["node"], c["check"], "ok" if c["ok"] else "FAILED", c["detail"]] for c in result["checks"])
        terminal.show(result, lambda: display.table(["node", "check", "result", "detail"], rows))
    raise typer.Exit(int(not result["ok"]))
