"""The commands that score and use trained generators."""

from pathlib import Path
from typing import Annotated

import typer

from posesweep.experiments.cli.shared import (
    STYLE,
    Json,
    KeypointModel,
    Overrides,
    ParsingModel,
    ParsingScheme,
    WorkspaceFolder,
    command,
    fields_command,
)

app = typer.Typer()
score = typer.Typer(help="Score anyone's results.", **STYLE)

Run = Annotated[str, typer.Argument(metavar="RUN", help="A study's name, an MLflow run id or a checkpoint's folder.")]
Metrics = Annotated[str | None, typer.Option(help="Such as ssim,mask_ssim,is,mask_is,fid,kid,lpips,fd_dinov2.")]
Protocol = Annotated[str | None, typer.Option(help="standard, or patn for that lineage's SSIM.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Import the outside code that the checkpoint names.")]


def _settings(overrides: list[str] | None, **options: str | None) -> list[str]:
    return [*(overrides or ()), *(f"{key}={value!r}" for key, value in options.items() if value is not None)]


@app.command()
def evaluate(
    run: Run,
    overrides: Overrides = None,
    metrics: Metrics = None,
    split: Annotated[str | None, typer.Option(help="test (the default) or validation.")] = None,
    protocol: Protocol = None,
    trust_code: TrustCode = False,
    workspace: WorkspaceFolder = None,
    as_json: Json = False,
) -> None:
    """Score a run beside the floors, e.g. `evaluate demo pairs=100`."""
    from posesweep.experiments import api, display

    with command(as_json) as terminal:
        settings = _settings(overrides, metrics=metrics, split=split, protocol=protocol)
        result = api.evaluate(run, settings, workspace=workspace, trust_code=trust_code)
        terminal.show(result, lambda: display.scoring(result, "this run"))


@score.command("images")
def score_images(
    generated: Path,
    target: Path,
    overrides: Overrides = None,
    metrics: Metrics = None,
    pairs: Annotated[Path | None, typer.Option(help="A list of from,to. Default: match the files by name.")] = None,
    joints: Annotated[Path | None, typer.Option(help="The targets' joint table, for the masks.")] = None,
    protocol: Protocol = None,
    workspace: WorkspaceFolder = None,
    as_json: Json = False,
) -> None:
    """Score a folder of generated images against a folder of real ones."""
    from posesweep.experiments import api, display

    with command(as_json) as terminal:
        settings = _settings(overrides, metrics=metrics, protocol=protocol)
        result = api.score_images(generated, target, settings, pairs=pairs, joints=joints, workspace=workspace)
        terminal.show(result, lambda: display.scoring(result, "generated"))


@score.command("reid")
def score_reid(file: Annotated[Path, typer.Argument(metavar="FILE.npz")], as_json: Json = False) -> None:
    """mAP and rank-k of query and gallery features, by cosine distance."""
    from posesweep.reid.feature_files import score_file

    fields_command(lambda: score_file(file), as_json)


@app.command()
def generate(
    run: Run,
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[data=DIR]", help="Default: the run's.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the PNG files.")] = Path("generated"),
    source: Annotated[str | None, typer.Option(help="A photo, or with data= an image's name.")] = None,
    target: Annotated[list[str] | None, typer.Option(help="The same, or OpenPose or COCO JSON. Repeatable.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="The person as they should be. Several edit in turn.")] = None,
    pose_model: Annotated[str | None, typer.Option(help="A Stage I run, to turn texts into poses.")] = None,
    poses: Annotated[int, typer.Option(help="Draw this many targets from the data's test pairs.")] = 0,
    source_joints: Annotated[Path | None, typer.Option(help="A JSON file. Default: the keypoint model.")] = None,
    source_parsing: Annotated[Path | None, typer.Option(help="A label map of the source.")] = None,
    pairs: Annotated[str | None, typer.Option(help="test, validation, or a list of from,to.")] = None,
    images: Annotated[Path | None, typer.Option(help="The photos of that list, in place of prepared data.")] = None,
    joints: Annotated[Path | None, typer.Option(help="A joint table for photos.")] = None,
    parsing: Annotated[Path | None, typer.Option(help="Label maps for those of --images.")] = None,
    limit: Annotated[int | None, typer.Option(help="Only the first so many pairs.")] = None,
    sheet: Annotated[bool, typer.Option("--sheet", help="Also write sheet.png: people, poses, outputs.")] = False,
    attention: Annotated[bool, typer.Option("--attention", help="Also write attention.png: heat maps.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
    mlflow_model: Annotated[Path | None, typer.Option(help="Only save the generator here, for MLflow.")] = None,
    keypoint_model: KeypointModel = None,
    parsing_model: ParsingModel = None,
    parsing_scheme: ParsingScheme = None,
    trust_code: TrustCode = False,
    workspace: WorkspaceFolder = None,
    as_json: Json = False,
) -> None:
    """Put people in new poses or clothes, e.g. `generate demo --source me.jpg --target pose.json`."""
    from posesweep.experiments import api, display
    from posesweep.experiments.spec_files import parse_overrides
    from posesweep.platform.errors import UsageError

    with command(as_json) as terminal:
        values = parse_overrides(overrides or ())
        if unknown := values.keys() - {"data"}:
            raise UsageError(f"{min(unknown)}: `generate` takes only data=DIR. See `posesweep generate --help`.")
        if mlflow_model and (source or target or pairs or poses or text):
            raise UsageError("--mlflow-model only saves the model. Generate with another command.")
        models = {"keypoint_model": keypoint_model, "parsing_model": parsing_model, "parsing_scheme": parsing_scheme}
        generator = api.load_generator(run, pose_model=pose_model, trust_code=trust_code, workspace=workspace, **models)
        if mlflow_model:
            result = api.export_model(generator, mlflow_model)
        else:
            values |= {"source": source, "source_joints": source_joints, "source_parsing": source_parsing}
            values |= {"targets": target or (), "poses": poses, "pairs": pairs, "images": images, "joints": joints}
            values |= {
                "texts": text or (),
                "parsing": parsing,
                "limit": limit,
                "sheet": sheet,
                "attention": attention,
                "overwrite": overwrite,
            }
            result = api.generate(generator, out, workspace=workspace, **values)
        terminal.show(result, lambda: display.written(result))
