"""What a study of either text-guided stage checks and measures before any training."""

from typing import Any

import torch

from posesweep.experiments.built_in import TEST_PAIRS, Adapter, Floors, protocol_tags
from posesweep.experiments.spec import Spec
from posesweep.experiments.validation import validated
from posesweep.model.context import Fetch
from posesweep.model.data.batches import Loader
from posesweep.model.data.prepared import PreparedData
from posesweep.model.metrics.validation import Validator, validation_triples
from posesweep.model.networks.weights import Weights
from posesweep.model.text.colour_scores import judge_accuracy, unedited_scores
from posesweep.model.text.corpus import corpus_of
from posesweep.model.text.evaluation import TextEvaluationConfig, default_metrics
from posesweep.model.text.pose_scores import pose_floors
from posesweep.model.text.text_to_image import TextToImageConfig
from posesweep.model.text.text_to_pose import TextToPoseConfig
from posesweep.model.text.trained import load_poser

StageConfig = TextToPoseConfig | TextToImageConfig


def check(config: StageConfig, data: PreparedData) -> None:
    for split in ("train", "validation"):
        corpus_of(data).pairs(split)
    if isinstance(config, TextToImageConfig):
        validation_triples(data, 2)


def _as_validation(scores: dict[str, float]) -> dict[str, float]:
    return {f"val/{name}": value for name, value in scores.items()}


def measure(spec: Spec, fetch: Fetch) -> tuple[Spec, Floors, dict[str, str]]:
    config: Any = spec.config
    corpus, cpu = corpus_of(PreparedData(fetch(config.data))), torch.device("cpu")
    pairs = corpus.sample("validation", config.validation.pairs)
    if isinstance(config, TextToPoseConfig):
        floors = {name: _as_validation(scores) for name, scores in pose_floors(corpus, pairs[:, 1]).items()}
        return spec, floors, protocol_tags({"split": "validation", "pairs": len(pairs)})
    if config.pose_model:
        load_poser(fetch(config.pose_model), cpu)
    loader = Loader(corpus.data, config.size, 1, cpu)
    validator = Validator(config.validation, corpus.data, loader, Weights(config.weights, fetch))
    floors = validator.floors()
    floors["copied_source"] |= _as_validation(unedited_scores(corpus, pairs, config.size))
    protocol = validator.protocol() | {"colour_judge": judge_accuracy(corpus, pairs[:, 1], config.size)}
    return spec.with_values({"validation.size": protocol["size"]}), floors, protocol_tags(protocol)


def test_settings(config: StageConfig, given: dict[str, Any]) -> TextEvaluationConfig:
    """Without IS, whose network a sweep does not otherwise need."""
    defaults: dict[str, Any] = default_metrics(config.model_dump()) | {"pairs": TEST_PAIRS}
    if isinstance(config, TextToImageConfig):
        defaults |= {"metrics": [name for name in defaults["metrics"] if name != "is"], "size": config.size}
    return validated(TextEvaluationConfig, defaults | given)


ADAPTER = Adapter(check, measure, default_metrics, "posesweep.model.text.evaluation:run", test_settings)
