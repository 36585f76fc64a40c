"""The command line: a thin shell over `api`. Imports wait until a command runs, so that --help is quick."""

import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from posesweep.experiments.terminal import Terminal

_STYLE: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
app = typer.Typer(help="Sweeps for person image generation.", add_completion=False, **_STYLE)
prepare = typer.Typer(help="Prepare a data set, once, for training.", **_STYLE)
bench = typer.Typer(help="Run a benchmark beside its baseline.", **_STYLE)
app.add_typer(prepare, name="prepare")
score = typer.Typer(help="Score anyone's results.", **_STYLE)
app.add_typer(score, name="score")
app.add_typer(bench, name="bench")

SpecName = Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file, or a preset's name.")]
StudyName = Annotated[str, typer.Argument(metavar="NAME")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Override any dotted key.")]
WorkspaceFolder = Annotated[
    Path | None, typer.Option("--workspace", help="Default: $POSESWEEP_WORKSPACE, else ./posesweep-workspace.")
]
Address = Annotated[str | None, typer.Option(help="A Ray cluster's dashboard URL. Default: $RAY_ADDRESS.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Local = Annotated[bool, typer.Option("--local", help="In this process, without Ray or MLflow.")]
Joints = Annotated[Path | None, typer.Option(help="A joint file, in each image's own pixels. Generators need it.")]
Size = Annotated[tuple[int, int], typer.Option(metavar="HEIGHT WIDTH")]
Out = Annotated[Path, typer.Option(help="A new folder for the prepared data.")]


def _command(as_json: bool) -> AbstractContextManager["Terminal"]:
    from posesweep.experiments.terminal import command

    return command(as_json)


def _study_command(
    function: str, *arguments: Any, as_json: bool, workspace: Path | None, address: str | None, **options: Any
) -> None:
    from posesweep.experiments import api, display
    from posesweep.experiments.terminal import study_exit_code

    runs_it = function in ("train", "sweep", "reid", "resume")
    where = "".join(f" --{k} {shlex.quote(str(v))}" for k, v in (("workspace", workspace), ("address", address)) if v)
    with _command(as_json) as terminal:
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


def _fields_command(work: Callable[[], dict[str, Any]], as_json: bool) -> None:
    from posesweep.experiments import display
    from posesweep.platform.dotted import flatten

    with _command(as_json) as terminal:
        result = work()
        terminal.show(result, lambda: display.fields(flatten(result)))


@prepare.command("market")
def prepare_market(
    images: Annotated[Path, typer.Argument(help="The Market-1501 folder or zip file.")],
    annotations: Annotated[Path, typer.Option(help="The folder with market-annotation-*.csv and any pair lists.")],
    out: Out,
    parsing: Annotated[Path | None, typer.Option(help="Label maps. Default: a layout from the skeleton.")] = None,
    parsing_scheme: Annotated[str | None, typer.Option(help="The maps' labels: lip, cihp, atr or eight.")] = None,
    validation_share: Annotated[float, typer.Option(help="Of the training identities.")] = 0.1,
    as_json: Json = False,
) -> None:
    """Market-1501, with the field's joint and pair files."""
    from posesweep.model.data import market

    _fields_command(
        lambda: market.prepare_market(images, annotations, out, parsing, parsing_scheme, validation_share), as_json
    )


@prepare.command("msmt17")
def prepare_msmt17(
    folder: Path, out: Out, joints: Joints = None, size: Size = (256, 128), as_json: Json = False
) -> None:
    """MSMT17, from the folder with its lists."""
    from posesweep.model.data import camera_lists

    _fields_command(lambda: camera_lists.prepare_msmt17(folder, out, joints, size), as_json)


@prepare.command("csv")
def prepare_csv(table: Path, out: Out, joints: Joints = None, size: Size = (256, 128), as_json: Json = False) -> None:
    """Your own cameras, from rows of path,identity,camera,split."""
    from posesweep.model.data import camera_lists

    _fields_command(lambda: camera_lists.prepare_csv(table, out, joints, size), as_json)


@prepare.command("demo")
def prepare_demo(out: Out, seed: int = 0, identities: int = 120, views: int = 8, as_json: Json = False) -> None:
    """Rendered pedestrians (synthetic)."""
    from posesweep.model.data.demo import prepare

    _fields_command(lambda: prepare.prepare_demo(out, seed, identities, views), as_json)


@app.command()
def init(
    preset: str, out: Annotated[Path | None, typer.Option(help="Default: PRESET.yaml.")] = None, as_json: Json = False
) -> None:
    """Write a preset as a commented spec to edit."""
    from posesweep.experiments.spec_files import write_preset

    _fields_command(lambda: {"path": str(write_preset(preset, out))}, as_json)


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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the spec and show sample trials.")] = False,
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Search for the best settings, e.g. `sweep demo name=first trials=12`."""
    _study_command(
        "sweep", spec, overrides or (), dry_run=dry_run, as_json=as_json, workspace=workspace, address=address
    )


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


@score.command("reid")
def score_reid(file: Annotated[Path, typer.Argument(metavar="FILE.npz")], as_json: Json = False) -> None:
    """mAP and rank-k of query and gallery features, by cosine distance."""
    from posesweep.reid.feature_files import score_file

    _fields_command(lambda: score_file(file), as_json)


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

    with _command(as_json) as terminal:
        pieces = api.logs(name, follow=follow, workspace=workspace, address=address)
        if as_json:
            terminal.show({"name": name, "lines": "".join(pieces).splitlines()}, str)
        for piece in pieces:
            print(piece, end="", file=terminal.stdout, flush=True)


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

    with _command(as_json) as terminal, serving(Workspace.at(workspace), port) as server:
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
    workspace: WorkspaceFolder = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Store the pretrained files that a spec needs, for nodes with no internet."""
    from posesweep.experiments import api

    _fields_command(lambda: api.weights(spec, overrides or (), out=out, workspace=workspace, address=address), as_json)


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

    with _command(as_json) as terminal:
        result = api.doctor(spec, overrides or (), workspace=workspace, address=address)
        rows = ([c["node"], c["check"], "ok" if c["ok"] else "FAILED", c["detail"]] for c in result["checks"])
        terminal.show(result, lambda: display.table(["node", "check", "result", "detail"], rows))
    raise typer.Exit(int(not result["ok"]))


@bench.command()
def scale(trials: Annotated[int, typer.Option(min=20)] = 1000, as_json: Json = False) -> None:
    """The cost of a trivial trial in a long sweep and a tenth as long, beside Ray Tune's stock recipe."""
    from posesweep.experiments.benchmarks.scale import bench_scale

    _fields_command(lambda: bench_scale(trials), as_json)


@bench.command("reid")
def bench_reid(overrides: Overrides = None, workspace: WorkspaceFolder = None, as_json: Json = False) -> None:
    """Re-ID training images a second, beside a stock DataLoader and float32 loop."""
    from posesweep.experiments.benchmarks import reid
    from posesweep.platform.workspace import Workspace

    _fields_command(lambda: reid.bench_reid(overrides or (), Workspace.at(workspace)), as_json)


def main() -> None:
    app(prog_name="posesweep")
