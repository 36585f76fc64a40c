"""`generate --text`: the files that come of a person and some texts."""

from pathlib import Path
from typing import Any

from PIL import Image

from posesweep.experiments.generation import Request, one_source
from posesweep.experiments.runs import prepared_data
from posesweep.model.generation.outputs import output_paths, pair_name, save_png
from posesweep.model.text.editing import TextEditor
from posesweep.model.text.sheets import labelled_sheet, word_attention_sheet
from posesweep.model.text.trained import Painter
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace


def edit_files(editor: TextEditor, request: Request, out: Path, workspace: Workspace) -> dict[str, Any]:
    """Every text is checked, and every output's name, before the first file is written."""
    if not request.texts:
        raise UsageError("This model works from a description: give --source and --text.")
    if request.attention and not isinstance(editor.painter, Painter):
        raise UsageError("--attention: only a Stage II run attends to words.")
    editor.checked(request.texts, bool(request.targets))
    job = one_source(
        editor.reader, request, prepared_data(request.data, editor.document, workspace) if request.data else None
    )
    names = [pair_name(job.names[0], f"step-{step}") for step in range(1, len(request.texts) + 1)]
    extras = [f"{name}-attention" for name in names if request.attention] + ["sheet"] * request.sheet
    paths, edits = output_paths(out, [*names, *extras], request.overwrite), editor.edit(job.people, request.texts)
    pictures = [edit.picture for edit in edits]
    sheets = [word_attention_sheet(edit.picture, edit.words, edit.attention) for edit in edits if request.attention]
    if request.sheet:
        sheets.append(labelled_sheet([[Image.fromarray(job.people.images[0]), *pictures]], ["source", *request.texts]))
    out.mkdir(parents=True, exist_ok=True)
    for picture, path in zip([*pictures, *sheets], paths, strict=True):
        save_png(picture, path)
    steps = [
        {"text": text, "orientation": edit.orientation, "new_pose": edit.new_pose, "unknown_words": edit.unknown_words}
        for text, edit in zip(request.texts, edits, strict=True)
    ]
    written = list(map(str, paths))
    return {
        "paths": written[: len(names)],
        "sheets": written[len(names) :],
        "size": list(pictures[0].size[::-1]),
        "steps": steps,
    }
