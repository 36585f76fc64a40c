"""A table's work: generators to train, then scores. Leaks and missing images are found here, before any of it."""

from collections.abc import Iterator
from typing import Any

from posesweep.experiments.grids import Locate, Planner, Work, checkpoint_of, content_hash
from posesweep.experiments.spec import BUILT_IN_TASKS, POSE_TRANSFER
from posesweep.experiments.tables import inputs
from posesweep.experiments.tables.reports import write_reports
from posesweep.experiments.tables.spec import Row, TableSpec
from posesweep.model.context import Fetch
from posesweep.model.data.files import picture_size
from posesweep.model.data.prepared import PreparedData
from posesweep.model.generation.trained import generator_settings
from posesweep.model.metrics.evaluation import EvaluationConfig, folder_files, references_of, refuse_seen, scored_pairs
from posesweep.model.metrics.image_sets import check_shape
from posesweep.model.metrics.scoring import check_scorable
from posesweep.model.metrics.validation import validation_triples
from posesweep.model.training.checkpoint import read_checkpoint
from posesweep.model.training.pose_transfer import training_pairs
from posesweep.platform.dotted import flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import Stage

_SCORES_TASK = "posesweep.model.metrics.evaluation:run"
_FREE = ("seed", "data", "weights", "log_every", "checkpoint_every", "validation.", "loss.scales", "subset.seed")
_NO_EFFECT = {"batch_size": None, "workers": None, "trust_code": None}


def plan_work(spec: TableSpec, fetch: Fetch, locate: Locate) -> Work:
    data, evaluation = PreparedData(fetch(spec.data)), EvaluationConfig(**spec.evaluation)
    check_scorable(evaluation, references_of(data, evaluation))
    locations = {"data": spec.data, "weights": spec.weights}
    shared: dict[str, Any] = {"config": {}, "data_fingerprint": data.fingerprint}
    stages = [
        Stage(
            name="generators",
            task=BUILT_IN_TASKS[POSE_TRANSFER].function,
            resources=spec.resources,
            locations=locations,
            **shared,
        ),
        Stage(
            name="scores",
            task=_SCORES_TASK,
            resources=spec.resources.model_copy(update={"workers": 1}),
            locations=locations | {"cache": spec.cache},
            **shared,
        ),
    ]
    work = Work({stage.name: stage for stage in stages}, {"cells": [], "dataset": data.manifest["dataset"]}, data.tags)
    if evaluation.floors:
        work.notes["floors"] = work.add("scores", "scores-floors", spec.evaluation, _NO_EFFECT)
    for cell, source, identity in _sources(work, spec, data, evaluation, fetch, locate):
        label = f"scores-{cell['row']}" + ("" if cell["seed"] is None else f"-seed{cell['seed']}")
        key = work.add("scores", label, spec.evaluation | source | {"floors": False}, identity | _NO_EFFECT)
        work.notes["cells"].append(cell | {"key": key, "checkpoint": source.get("checkpoint")})
    return work


def _sources(
    work: Work, spec: TableSpec, data: PreparedData, evaluation: EvaluationConfig, fetch: Fetch, locate: Locate
) -> Iterator[tuple[dict[str, Any], dict[str, Any], dict[str, Any]]]:
    """For each row and seed: its place, where its images come from, and what identifies them."""

    def checked(checkpoint: str) -> str:
        folder = fetch(checkpoint)
        refuse_seen(read_checkpoint(folder), checkpoint, data, scored_pairs(data, evaluation))
        return content_hash([folder / "generator.safetensors"])

    configs = inputs.row_configs(spec)
    for name, row in spec.rows.items():
        if row.folder:
            files = folder_files(fetch(row.folder), data, evaluation)
            for file in () if evaluation.size else files:
                check_shape(file, picture_size(file), data.size)
            yield {"row": name, "seed": None}, {"folder": row.folder}, {"folder": content_hash(files)}
        for seed, checkpoint in _by_seed(name, row, fetch).items():
            source = {"checkpoint": checkpoint, "trust_code": bool(row.trust_code)}
            yield {"row": name, "seed": seed}, source, {"checkpoint": checked(checkpoint)}
        if config := configs.get(name):
            training_pairs(data, config.subset)
            validation_triples(data, 2)
            values = config.model_dump(mode="json", exclude={"data", "weights"})
            start = {"init_from": config.init_from and checked(config.init_from)}
            for seed in spec.seeds:
                key = work.add("generators", f"{name}-seed{seed}", values | {"seed": seed}, start)
                source = {"checkpoint": checkpoint_of(locate("generators", key), config.steps), "trust_code": True}
                yield {"row": name, "seed": seed, "generator": key}, source, {"checkpoint": key}


def _by_seed(name: str, row: Row, fetch: Fetch) -> dict[int, str]:
    """A row's runs are averaged, so they must be finished, and differ in their seeds alone."""
    runs: dict[int, str] = {}
    first = None
    for checkpoint in row.runs or ():
        generator_settings(fetch(checkpoint), row.trust_code)
        document = read_checkpoint(fetch(checkpoint))
        config = flatten(document["config"])
        if document["step"] < config.get("steps", 0):
            raise UsageError(f"rows.{name}.runs: {checkpoint} is at step {document['step']} of {config['steps']}.")
        if (seed := config.get("seed", 0)) in runs:
            raise UsageError(f"rows.{name}.runs: {runs[seed]} and {checkpoint} both have seed {seed}.")
        first = first or config
        if keys := [key for key in first | config if first.get(key) != config.get(key) and not key.startswith(_FREE)]:
            raise UsageError(f"rows.{name}.runs: the runs differ in {keys[0]}. Give each setting a row of its own.")
        runs[seed] = checkpoint
    return runs


PLANNER = Planner(inputs.parse, inputs.networks, inputs.locate, plan_work, write_reports)
