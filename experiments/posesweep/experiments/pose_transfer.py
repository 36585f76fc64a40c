"""What a pose-transfer study checks and measures before any training."""

import logging
from typing import Any, cast

import torch

from posesweep.experiments.built_in import TEST_PAIRS, Adapter, protocol_tags
from posesweep.experiments.spec import Spec
from posesweep.experiments.validation import validated
from posesweep.model.context import Fetch
from posesweep.model.data.framing import same_shape
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.distances import FeatureDistanceConfig
from posesweep.model.metrics.evaluation import EvaluationConfig, default_metrics
from posesweep.model.metrics.settings import PAIRED_DISTANCES
from posesweep.model.metrics.validation import Validator, validation_triples
from posesweep.model.networks.features import load_features
from posesweep.model.training.pose_transfer import Gan, PoseTransferConfig, calibrated, changes_scales, training_pairs

logger = logging.getLogger(__name__)


def config_of(spec: Spec) -> PoseTransferConfig:
    return cast(PoseTransferConfig, spec.config)


def check(config: PoseTransferConfig, data: PreparedData) -> None:
    if not same_shape(config.size, data.size):
        logger.warning("The data is %dx%d, so size %dx%d stretches its people.", *data.size, *config.size)
    training_pairs(data, config.subset)
    validation_triples(data, 2)


def test_settings(config: PoseTransferConfig, given: dict[str, Any]) -> EvaluationConfig:
    """By default the sweep's own measures at its own size, which need no further network."""
    distance = config.validation.distance
    own = [distance.name, "pose_retrieval"] if distance.name in PAIRED_DISTANCES else []
    size = config.validation.size or config.size
    defaults = {"metrics": [*own, "ssim", "mask_ssim"], "pairs": TEST_PAIRS, "size": size if min(size) >= 16 else None}
    if isinstance(distance, FeatureDistanceConfig):
        defaults["distance_network"] = distance.network
    return validated(EvaluationConfig, defaults | given)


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
    measured = spec, validator.floors(), protocol_tags(validator.protocol())
    del gan, validator
    load_features.cache_clear()
    torch.cuda.empty_cache()  # The driver's GPU is about to be given to trials.
    return measured


ADAPTER = Adapter(check, measure, default_metrics, "posesweep.model.metrics.evaluation:run", test_settings)
