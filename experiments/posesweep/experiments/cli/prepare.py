"""`posesweep prepare`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from posesweep.experiments.cli.shared import STYLE, Json, KeypointModel, ParsingModel, ParsingScheme, fields_command

prepare = typer.Typer(help="Prepare a data set, once, for training.", **STYLE)

Joints = Annotated[Path | None, typer.Option(help="A joint file, in each image's own pixels. Generators need it.")]
Size = Annotated[tuple[int, int], typer.Option(metavar="HEIGHT WIDTH")]
Out = Annotated[Path, typer.Option(help="A new folder for the prepared data.")]
Images = Annotated[Path, typer.Argument(help="The folder, or its zip file.")]
Annotations = Annotated[Path | None, typer.Option(help="The folder with the joint files and any pair lists.")]
PhotoJoints = Annotated[Path | None, typer.Option(help="A joint table, or JSON files. Default: a model.")]
Parsing = Annotated[Path | None, typer.Option(help="Label maps. Default: a layout from the skeleton.")]
Partial = Annotated[bool, typer.Option("--partial", help="Leave out, and list, whatever is missing.")]
Resplit = Annotated[bool, typer.Option("--resplit", help="Split the people afresh, and pair all their images.")]
ValidationShare = Annotated[float, typer.Option(help="Of the training identities.")]
TestShare = Annotated[float, typer.Option(help="Of the people, in a fresh split.")]


def _prepare_with(function: Callable[..., dict[str, Any]], arguments: dict[str, Any]) -> None:
    """`arguments` are a command's own, which are the function's too."""
    fields_command(lambda: function(**{k: v for k, v in arguments.items() if k != "as_json"}), arguments["as_json"])


@prepare.command("market")
def prepare_market(
    images: Images,
    out: Out,
    annotations: Annotations = None,
    attributes: Annotated[Path | None, typer.Option(help="market_attribute.mat, to compose captions from.")] = None,
    parsing: Parsing = None,
    parsing_scheme: ParsingScheme = None,
    parsing_model: ParsingModel = None,
    keypoint_model: KeypointModel = None,
    partial: Partial = False,
    resplit: Resplit = False,
    validation_share: ValidationShare = 0.1,
    test_share: TestShare = 0.1,
    as_json: Json = False,
) -> None:
    """Market-1501, with the field's joint and pair files."""
    arguments = dict(locals())
    from posesweep.model.data import market

    _prepare_with(market.prepare_market, arguments)


@prepare.command("deepfashion")
def prepare_deepfashion(
    images: Images,
    out: Out,
    annotations: Annotations = None,
    frame: Annotated[tuple[int, int], typer.Option(metavar="HEIGHT WIDTH", help="Of the joint files.")] = (256, 176),
    size: Size = (256, 176),
    parsing: Parsing = None,
    parsing_scheme: ParsingScheme = None,
    parsing_model: ParsingModel = None,
    keypoint_model: KeypointModel = None,
    partial: Partial = False,
    resplit: Resplit = False,
    validation_share: ValidationShare = 0.1,
    test_share: TestShare = 0.1,
    as_json: Json = False,
) -> None:
    """DeepFashion's In-shop images, with nested or flattened names, at any of their sizes."""
    arguments = dict(locals())
    from posesweep.model.data import deepfashion

    _prepare_with(deepfashion.prepare_deepfashion, arguments)


@prepare.command("folder")
def prepare_folder(
    images: Images,
    out: Out,
    annotations: PhotoJoints = None,
    size: Size = (256, 176),
    parsing: Parsing = None,
    parsing_scheme: ParsingScheme = None,
    parsing_model: ParsingModel = None,
    keypoint_model: KeypointModel = None,
    partial: Partial = False,
    resplit: Resplit = False,
    validation_share: ValidationShare = 0.1,
    test_share: TestShare = 0.1,
    as_json: Json = False,
) -> None:
    """Your own photos, one folder per person."""
    arguments = dict(locals())
    from posesweep.model.data import photos

    _prepare_with(photos.prepare_folder, arguments)


@prepare.command("cuhk-pedes")
def prepare_cuhk_pedes(
    images: Images,
    out: Out,
    captions: Annotated[Path | None, typer.Option(help="reid_raw.json, or a folder. Default: beside imgs/.")] = None,
    annotations: PhotoJoints = None,
    parsing: Parsing = None,
    parsing_scheme: ParsingScheme = None,
    parsing_model: ParsingModel = None,
    keypoint_model: KeypointModel = None,
    partial: Partial = False,
    resplit: Resplit = False,
    validation_share: ValidationShare = 0.1,
    test_share: TestShare = 0.1,
    as_json: Json = False,
) -> None:
    """CUHK-PEDES, with its captions."""
    arguments = dict(locals())
    from posesweep.model.data import cuhk_pedes

    _prepare_with(cuhk_pedes.prepare_cuhk_pedes, arguments)


@prepare.command("msmt17")
def prepare_msmt17(
    folder: Path, out: Out, joints: Joints = None, size: Size = (256, 128), as_json: Json = False
) -> None:
    """MSMT17, from the folder with its lists."""
    from posesweep.model.data import camera_lists

    fields_command(lambda: camera_lists.prepare_msmt17(folder, out, joints, size), as_json)


@prepare.command("csv")
def prepare_csv(table: Path, out: Out, joints: Joints = None, size: Size = (256, 128), as_json: Json = False) -> None:
    """Your own cameras, from rows of path,identity,camera,split."""
    from posesweep.model.data import camera_lists

    fields_command(lambda: camera_lists.prepare_csv(table, out, joints, size), as_json)


@prepare.command("demo")
def prepare_demo(out: Out, seed: int = 0, identities: int = 120, views: int = 8, as_json: Json = False) -> None:
    """Rendered pedestrians (synthetic)."""
    from posesweep.model.data.demo import prepare

    fields_command(lambda: prepare.prepare_demo(out, seed, identities, views), as_json)
