"""What a pose-transfer study checks and measures before any training."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from posesweep.experiments.spec import Spec
from posesweep.model.context import Fetch
from posesweep.model.data.demo.prepare import prepare_demo
from posesweep.model.data.framing import same_shape
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.validation import Validator, validation_triples
from posesweep.model.networks.features import load_features
from posesweep.model.networks.weights import Weights
from posesweep.model.training.pose_transfer import Gan, PoseTransferConfig, calibrated, changes_scales, training_pairs
from posesweep.platform.dotted import flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

DEMO_DATA = "builtin:demo"
LOCATION_KEYS = ("data", "weights")
_PROTOCOL_KEYS = ("data", "validation.pairs", "validation.size", "validation.distance", "validation.kid_network")


def config_of(spec: Spec) -> PoseTransferConfig:
    return cast(PoseTransferConfig, spec.config)


def demo_data(workspace: Workspace) -> Path:
    folder = workspace.root / "data" / "demo"
    if not (folder / "manifest.json").exists():
        logger.info("Rendering the demo's people (synthetic data) into %s.", folder)
        try:
            prepare_demo(folder)
        except OSError:
            if not (folder / "manifest.json").exists():  # Otherwise another command has just made it.
                raise
    return folder


def variants(spec: Spec) -> list[PoseTransferConfig]:
    """The config, and those at the edges of its search space."""
    space = spec.study.search.space if spec.study.search else {}
    edges = [spec.with_values({key: value}) for key, dimension in space.items() for value in dimension.examples()]
    return [config_of(variant) for variant in (spec, *edges)]


def networks(spec: Spec) -> list[str]:
    return list(dict.fromkeys(name for config in variants(spec) for name in config.networks()))


def with_objective(spec: Spec) -> Spec:
    """The spec with its search's objective filled in, once it is clear that all trials can be compared."""
    search, validation = spec.study.search, config_of(spec).validation
    for config in variants(spec):
        config.check_workers(spec.study.resources.workers)
    if search is None:
        return spec
    for key in search.space:
        for fixed in _PROTOCOL_KEYS:
            if f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}."):
                raise UsageError(f"search.space.{key} changes how trials are scored, so they could not be ranked.")
    objective = search.objective or validation.distance_metric
    if objective not in validation.metrics():
        raise UsageError(f"search.objective: {objective} is not one of {', '.join(validation.metrics())}.")
    direction = "maximize" if objective.endswith("_retrieval") else "minimize"
    if search.direction not in (None, direction):
        raise UsageError(f"search.direction: {objective} is better the other way; set it to {direction}.")
    search = search.model_copy(update={"objective": objective, "direction": direction})
    return replace(spec, study=spec.study.model_copy(update={"search": search}))


def check_inputs(spec: Spec, fetch: Fetch) -> dict[str, str]:
    """Raise if data or weights are missing. Returns the tags that describe the data."""
    config = config_of(spec)
    data = PreparedData(fetch(config.data))
    if not same_shape(config.size, data.size):
        logger.warning("The data is %dx%d, so size %dx%d stretches its people.", *data.size, *config.size)
    training_pairs(data, config.subset)
    validation_triples(data, 2)
    for name in networks(spec):
        Weights(config.weights, fetch).path(name)
    return data.tags


def measure(spec: Spec, fetch: Fetch) -> tuple[Spec, dict[str, dict[str, float]], dict[str, str]]:
    """Calibrate the loss, fix the size at which images are scored, and score the trivial outputs.

    Returns the spec with those values, the floors, and tags that state the protocol.
    """
    logger.info("Calibrating the loss terms and scoring the floors.")
    config, search = config_of(spec), spec.study.search
    for network in {config.loss.network, *config.discriminator.networks()} & {*config.validation.distance.networks()}:
        logger.warning("%s is both in the loss and the judge, so the scores will flatter it.", network)
    changes: dict[str, Any] = {"validation.size": list(config.validation.size or config.size)}
    on_gpu = spec.study.resources.gpus > 0 and torch.cuda.is_available()
    with torch.random.fork_rng([]):
        gan = Gan(config, torch.device("cuda" if on_gpu else "cpu"), fetch)
        gan.start(None)
        gan.build_terms(config.loss.terms)
        # Where the search changes the terms themselves, no one scale fits, and each trial measures its own.
        if not changes_scales(search.space if search else ()):
            changes["loss.scales"] = calibrated(config, fetch).loss.scales
    spec = spec.with_values(changes)
    validator = Validator(config_of(spec).validation, gan.data, gan.loader, gan.weights)
    protocol = {f"protocol.{key}": str(value) for key, value in flatten(validator.protocol()).items()}
    measured = spec, validator.floors(), protocol
    del gan, validator
    load_features.cache_clear()
    torch.cuda.empty_cache()  # The driver's GPU is about to be given to trials.
    return measured
