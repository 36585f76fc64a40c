"""From a run's name to something that makes pictures."""

from pathlib import Path

from posesweep.experiments.runs import fetched, find_checkpoint, load_trained
from posesweep.model.generation.photos import PhotoGenerator, PhotoReader
from posesweep.model.precision import best_device
from posesweep.model.text.editing import TextEditor
from posesweep.model.text.trained import TEXT_TO_IMAGE, TEXT_TO_POSE, load_painter, load_poser
from posesweep.model.training.checkpoint import read_checkpoint
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def load_model(
    run: str | Path,
    pose_model: str | Path | None,
    workspace: Workspace,
    trust_code: bool,
    models: dict[str, str | None],
) -> PhotoGenerator | TextEditor:
    """An editor for a Stage II run, or for any generator with a `pose_model`."""
    checkpoint, device = fetched(find_checkpoint(str(run), workspace)), best_device()
    document = read_checkpoint(checkpoint)
    if document.get("task") == TEXT_TO_POSE:
        raise UsageError(f"{run} makes poses and no pictures. Name a generator, and give this run as --pose-model.")
    own = checkpoint if document.get("pose_model") else None
    posing = fetched(find_checkpoint(str(pose_model), workspace)) if pose_model else own
    poser = load_poser(posing, device)[0] if posing else None
    if document.get("task") == TEXT_TO_IMAGE:
        height, width = document["data"]["size"]
        reader = PhotoReader((height, width), "skeleton", device, models["keypoint_model"])  # It uses no parsing.
        return TextEditor(reader, load_painter(checkpoint, device), poser, document)
    generator = PhotoGenerator(load_trained(checkpoint, workspace, trust_code), **models)
    return TextEditor(generator.reader, generator.trained, poser, document) if poser else generator
