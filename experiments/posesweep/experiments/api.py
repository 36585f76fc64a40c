"""The Python API. Each function is one command, and returns what that command prints with `--json`.

`spec` is a YAML file or a preset's name. `overrides` are `key=value` strings, or a mapping by dotted key. Bad input
raises a ValueError whose message names the cause. With `address` (default: an http(s) RAY_ADDRESS), the work is done
on that cluster.
"""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posesweep.experiments.spec import Source, grid_kind, load_source
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

if TYPE_CHECKING:
    from posesweep.experiments.remote import Remote
    from posesweep.model.generation.photos import PhotoGenerator
    from posesweep.model.text.editing import TextEditor
    from posesweep.platform.status import Status

    Generator = PhotoGenerator | TextEditor

Folder = str | Path | None
Result = dict[str, Any]
Watch = Callable[["Status"], None] | None


def _remote(address: str | None, workspace: Folder) -> "Remote | None":
    default = os.environ.get("RAY_ADDRESS", "")
    address = address or (default if default.startswith(("http://", "https://")) else None)
    if address is None:
        return None
    from posesweep.experiments.remote import Remote

    return Remote(address, workspace)


def _launch(source: Source, kind: str, workspace: Folder, address: str | None, watch: Watch) -> Result:
    if remote := _remote(address, workspace):
        return remote.launch(source, kind)
    from posesweep.experiments.studies import launch

    return launch(source, kind, Workspace.at(workspace), watch)


def _grid(
    source: Source, kind: str, workspace: Folder, local: bool, dry_run: bool, address: str | None, watch: Watch
) -> Result:
    if not (local or dry_run):
        return _launch(source, kind, workspace, address, watch)
    if address:
        raise UsageError("--local and --dry-run work on this machine, and exclude --address.")
    from posesweep.experiments import grid_runs

    return (grid_runs.preview if dry_run else grid_runs.run_locally)(source, kind, Workspace.at(workspace))


def train(
    spec: str | Path,
    overrides: Overrides = (),
    *,
    workspace: Folder = None,
    local: bool = False,
    address: str | None = None,
    watch: Watch = None,
) -> Result:
    """One run, on Ray Train or, with `local`, in this process. The same call again continues it."""
    source = load_source(spec, overrides, "train")
    if local:
        if address:
            raise UsageError("--local and --address exclude each other.")
        from posesweep.experiments.local import train_locally

        return train_locally(source, Workspace.at(workspace))
    return _launch(source, "train", workspace, address, watch)


def sweep(
    spec: str | Path,
    overrides: Overrides = (),
    *,
    workspace: Folder = None,
    local: bool = False,
    dry_run: bool = False,
    address: str | None = None,
    watch: Watch = None,
) -> Result:
    """Run a search, or a table's rows. `watch` is called with its status about once a second."""
    source = load_source(spec, overrides, "sweep")
    if grid_kind(source.content):
        return _grid(source, "table", workspace, local, dry_run, address, watch)
    if local:
        raise UsageError("--local: a search needs Ray. Only a table runs without it.")
    if dry_run:
        from posesweep.experiments.dry_run import preview

        return preview(source, None if address or _remote(None, workspace) else Workspace.at(workspace))
    return _launch(source, "sweep", workspace, address, watch)


def reid(
    spec: str | Path,
    overrides: Overrides = (),
    *,
    workspace: Folder = None,
    local: bool = False,
    dry_run: bool = False,
    export_pairs: Folder = None,
    address: str | None = None,
    watch: Watch = None,
) -> Result:
    """Run the augmentation benchmark. `dry_run` lists its work; `export_pairs` writes lists for other generators."""
    source = load_source(spec, overrides, "reid")
    if not export_pairs:
        return _grid(source, "reid", workspace, local, dry_run, address, watch)
    if address:
        raise UsageError("--export-pairs works on this machine, and excludes --address.")
    from posesweep.experiments.reid import inputs, planning
    from posesweep.experiments.runs import fetched

    located = inputs.locate(source.content, Workspace.at(workspace), fetched)
    return {"paths": planning.export_pairs(located, fetched, Path(export_pairs))}


def evaluate(
    run: str | Path, overrides: Overrides = (), *, workspace: Folder = None, trust_code: bool = False
) -> Result:
    """A run's metrics beside the floors. `run` is a study's name, an MLflow run id or a checkpoint's folder."""
    from posesweep.experiments.evaluation import evaluate_run

    return evaluate_run(str(run), parse_overrides(overrides), Workspace.at(workspace), trust_code)


def score_images(
    generated: str | Path,
    target: str | Path,
    overrides: Overrides = (),
    *,
    pairs: Folder = None,
    joints: Folder = None,
    workspace: Folder = None,
) -> Result:
    """The same for anyone's two folders, matched by name or by the list `pairs`. Masks need the table `joints`."""
    from posesweep.experiments.evaluation import score_folders

    files = (Path(pairs) if pairs else None, Path(joints) if joints else None)
    return score_folders(Path(generated), Path(target), *files, parse_overrides(overrides), Workspace.at(workspace))


def load_generator(
    run: str | Path,
    *,
    keypoint_model: str | None = None,
    parsing_model: str | None = None,
    parsing_scheme: str | None = None,
    pose_model: str | Path | None = None,
    trust_code: bool = False,
    workspace: Folder = None,
) -> "Generator":
    """A function to a picture, from a photo and a target: a photo, a JSON file or joints.

    For a text-guided run, or with the Stage I run `pose_model`, it takes a photo and texts.
    """
    from posesweep.experiments.loading import load_model

    models = {"keypoint_model": keypoint_model, "parsing_model": parsing_model, "parsing_scheme": parsing_scheme}
    return load_model(run, pose_model, Workspace.at(workspace), trust_code, models)


def generate(run: "str | Path | Generator", out: str | Path, *, workspace: Folder = None, **request: Any) -> Result:
    """Write PNG files named by pair. `request` has the fields of `posesweep.experiments.generation.Request`."""
    from posesweep.experiments.generation import Request, generate_files
    from posesweep.experiments.text_editing import edit_files
    from posesweep.experiments.validation import validated
    from posesweep.model.text.editing import TextEditor

    checked = validated(Request, request)
    generator = load_generator(run, workspace=workspace) if isinstance(run, str | Path) else run
    if isinstance(generator, TextEditor):
        return edit_files(generator, checked, Path(out), Workspace.at(workspace))
    if checked.texts:
        raise UsageError("--text: this generator reads no text. Give --pose-model RUN, or name a text-guided run.")
    return generate_files(generator, checked, Path(out), Workspace.at(workspace))


def export_model(run: "str | Path | Generator", out: str | Path, *, workspace: Folder = None) -> Result:
    """Save a generator as an MLflow model, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""
    from posesweep.experiments import model_export
    from posesweep.model.generation.photos import PhotoGenerator

    generator = load_generator(run, workspace=workspace) if isinstance(run, str | Path) else run
    if not isinstance(generator, PhotoGenerator):
        raise UsageError("--mlflow-model saves pose-transfer generators only.")
    model_export.export_model(generator, Path(out))
    return {"paths": [str(out)]}


def resume(
    name: str, overrides: Overrides = (), *, workspace: Folder = None, address: str | None = None, watch: Watch = None
) -> Result:
    """Continue a study or a local run from its stored spec. A larger `trials` extends a sweep."""
    from posesweep.experiments.local import is_local_run, resume_locally

    values = parse_overrides(overrides)
    if remote := _remote(address, workspace):
        return remote.resume(name, values)
    if is_local_run(name, Workspace.at(workspace)):
        return resume_locally(name, values, Workspace.at(workspace))
    from posesweep.experiments import studies

    return studies.resume(name, values, Workspace.at(workspace), watch)


def status(name: str | None = None, *, workspace: Folder = None, address: str | None = None) -> Result:
    """One study with its trials or, without a name, a line for each study."""
    from posesweep.experiments.local import is_local_run, local_status
    from posesweep.experiments.results import list_studies, read_result

    if remote := _remote(address, workspace):
        return remote.call("status", name=name)
    place = Workspace.at(workspace)
    if name is None:
        local_runs = [local_status(path.parent.name, place) for path in sorted(place.root.glob("runs/*/run.json"))]
        return list_studies(place, local_runs)
    return local_status(name, place) if is_local_run(name, place) else read_result(place, name)


def report(name: str, *, out: Folder = None, workspace: Folder = None, address: str | None = None) -> Result:
    """Write a study's page, and attach it to its MLflow run. `out` gets a copy: from a cluster, NAME.html."""
    from posesweep.experiments import report as reports

    if remote := _remote(address, workspace):
        result, out = remote.call("report", name=name), out or f"{name}.html"
    else:
        result = reports.report(name, Workspace.at(workspace))
    if out:
        reports.write_page(result["page"], Path(out))
    return {
        "path": str(Path(out or result["path"]).absolute()),
        "run_id": result["run_id"],
        "verdict": result["page"]["verdict"],
    }


def stop(name: str, *, workspace: Folder = None, address: str | None = None) -> Result:
    """Have the running trials save their work and stop. Returns the status once they have."""
    from posesweep.experiments.local import is_local_run, stop_local_run

    if remote := _remote(address, workspace):
        return remote.call("stop", name=name)
    if is_local_run(name, Workspace.at(workspace)):
        stop_local_run(name, Workspace.at(workspace))
    else:
        from posesweep.platform.status import stop_study

        stop_study(Workspace.at(workspace), name)
    return status(name, workspace=workspace)


def logs(name: str, *, follow: bool = False, workspace: Folder = None, address: str | None = None) -> Iterator[str]:
    """The study's log in pieces: its events, and what its trials print. `follow` goes on until it stops."""
    if remote := _remote(address, workspace):
        yield from remote.logs(name, follow)
        return
    place = Workspace.at(workspace)
    path = place.local_run(name) if status(name, workspace=workspace).get("local") else place.study(name)
    if not (path / "driver.log").exists():
        raise UsageError(f"{name} was not run from the workspace {place.root}, so its log is not here.")
    with (path / "driver.log").open(encoding="utf-8") as file:
        while follow and status(name, workspace=workspace)["state"] == "running":
            yield file.read()
            time.sleep(1)
        yield file.read()


def weights(
    spec: str | Path,
    overrides: Overrides = (),
    *,
    out: Folder = None,
    metrics: str | None = None,
    workspace: Folder = None,
    address: str | None = None,
) -> Result:
    """Store every pretrained file that the spec needs in `out`; by default, where its studies will find them.

    `metrics` adds those that `evaluate` needs for them: a list such as `fid,lpips`, or `default`.
    """
    from posesweep.experiments.staging import stage_for

    source = load_source(spec, overrides, "any")
    if remote := _remote(address, workspace):
        return remote.call("weights", source, out=str(out) if out else None, metrics=metrics)
    return stage_for(source, Workspace.at(workspace), str(out) if out else None, metrics)


def doctor(
    spec: str | Path | None = None, overrides: Overrides = (), *, workspace: Folder = None, address: str | None = None
) -> Result:
    """Check versions, devices, storage and tracking on every node; with a spec, its data and weights too."""
    from posesweep.experiments.doctor import examine

    source = load_source(spec, overrides, "any") if spec else None
    if remote := _remote(address, workspace):
        return remote.call("doctor", source)
    return examine(source, Workspace.at(workspace))
