"""The Re-ID task: train one network on one subset and arm, and score it once, at the end."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from posesweep.model.config import Location
from posesweep.model.context import RunContext
from posesweep.model.data.batches import draw_positions, to_images
from posesweep.model.data.market import DATASET, JUNK
from posesweep.model.data.prepared import PreparedData
from posesweep.model.data.subsets import Subset
from posesweep.model.errors import InputError
from posesweep.model.formats import read_document
from posesweep.model.networks.weights import Weights
from posesweep.model.precision import Precision, autocast, compute_dtype
from posesweep.model.training.distributed import descend
from posesweep.model.training.loop import LoopConfig, train
from posesweep.model.training.placement import place
from posesweep.reid.augmentation import erase, flip_and_shift, jitter_colour
from posesweep.reid.backbones import INCEPTION_V2, BackboneConfig
from posesweep.reid.ranking import Side, score_ranking
from posesweep.reid.recipes import IMAGES_PER_IDENTITY, RECIPES, Decay, batch_hard_triplet, draw_by_identity

Split = Literal["validation", "test"]


class ReidConfig(LoopConfig):
    data: Location
    weights: Location | None = None
    backbone: BackboneConfig = BackboneConfig()
    recipe: Literal["softmax", "bag_of_tricks"] = "softmax"
    learning_rate: PositiveFloat | None = Field(None, description="Adam's. Default: the recipe's.")
    kernel_scale: PositiveFloat = Field(
        1, description="Train as if the convolutions' weights were this many times smaller; 15 suits timm's `a1`."
    )
    triplet: bool = Field(True, description="Whether `bag_of_tricks` has the triplet loss and its batches by identity.")
    decay: Decay = Field("drops", description="The recipe's tenfold drops, or half a cosine, which suits short runs.")
    weight_decay: NonNegativeFloat = 5e-4
    steps: PositiveInt = 12_000
    batch_size: int = Field(64, ge=2)
    size: tuple[PositiveInt, PositiveInt] = (256, 128)
    precision: Precision = "auto"
    subset: Subset = Subset()
    augment: bool = Field(False, description="Add random erasing and colour jitter.")
    generated: Location | None = Field(None, description="What the images task saved.")
    evaluate_on: Split = Field("validation", description="`validation` holds those identities out of training.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if RECIPES[self.recipe].tricks and (self.batch_size % IMAGES_PER_IDENTITY or self.batch_size < 8):
            raise ValueError(
                f"bag_of_tricks takes {IMAGES_PER_IDENTITY} images each of several people: change batch_size"
            )
        if self.backbone.name == INCEPTION_V2 and (self.size[0] % 32 or self.size[1] % 32):
            raise ValueError("inception_v2 needs a size whose sides are multiples of 32")
        return self


def query_and_gallery(data: PreparedData, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """On validation identities, the first image of each under each camera is a query, and all are the gallery."""
    if split == "test":
        query, gallery = data.positions("query"), data.positions("gallery")
    else:
        gallery = data.positions("validation")
        query = gallery[np.unique([data.identities[gallery], data.cameras[gallery]], axis=1, return_index=True)[1]]
    cameras_of: dict[int, set[int]] = {}
    for position in gallery:
        cameras_of.setdefault(data.identities[position], set()).add(data.cameras[position])
    if not any(cameras_of.get(data.identities[position], set()) - {data.cameras[position]} for position in query):
        raise InputError(f"data: no {split} query in {data.folder} has a match in the gallery under another camera.")
    return query, gallery


class ReidNetwork(nn.Module):
    def __init__(self, config: ReidConfig, weights: Weights, classes: int) -> None:
        super().__init__()
        tricks = RECIPES[config.recipe].tricks
        self.backbone = config.backbone.build(weights, config.size, keep_last_size=tricks)
        with torch.no_grad():
            width = self.backbone.eval()(torch.zeros(1, 3, *config.size)).shape[1]
        self.neck: nn.Module = nn.Identity()
        if tricks:
            self.neck = nn.BatchNorm1d(width)
            self.neck.bias.requires_grad_(False)
        self.classifier = nn.Linear(width, classes, bias=not tricks)
        nn.init.normal_(self.classifier.weight, std=0.001 if tricks else 0.01)
        self.train()


class ReidLearner:
    def __init__(self, config: ReidConfig, device: torch.device, fetch: Callable[[str], Path]) -> None:
        self.config, self.device, self.recipe = config, device, RECIPES[config.recipe]
        self.triplet = self.recipe.tricks and config.triplet
        self.dtype, self.validate_every = compute_dtype(config.precision, device), config.steps
        self.data = data = PreparedData(fetch(config.data))
        self.query, self.gallery = query_and_gallery(data, config.evaluate_on)
        held_out = data.positions("validation") if config.evaluate_on == "validation" else np.empty(0, int)
        self.real = np.setdiff1d(config.subset.kept(data), held_out)
        sources = np.empty(0, int)
        if config.generated:
            if not ((folder := fetch(config.generated)) / "images.json").exists():
                raise InputError(f"The images for this cell were not made: {config.generated} lacks them.")
            read_document(folder / "images.json")
            self.generated, sources = np.load(folder / "images.npy", mmap_mode="r"), np.load(folder / "sources.npy")
        self.made = np.flatnonzero(np.isin(sources, self.real))
        people, self.labels = np.unique(data.identities[[*self.real, *sources[self.made]]], return_inverse=True)
        self.groups = np.split(np.argsort(self.labels, kind="stable"), np.bincount(self.labels).cumsum()[:-1])

        torch.manual_seed(config.seed)
        self.network = place(ReidNetwork(config, Weights(config.weights, fetch), len(people)), device)
        self.networks: dict[str, nn.Module] = {"reid": self.network}
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        rate, decay, scale = config.learning_rate or self.recipe.learning_rate, config.weight_decay, config.kernel_scale
        # BatchNorm hides a kernel's scale from the network, but Adam's steps do not grow with it.
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in trained if parameter.ndim != 4], "lr": rate, "weight_decay": decay},
            {"params": [p for p in trained if p.ndim == 4], "lr": rate * scale, "weight_decay": decay / scale**2},
        ]
        self.optimizers: dict[str, torch.optim.Optimizer] = {"reid": torch.optim.Adam(groups, fused=True)}

    def start(self, restored: dict[str, Any] | None) -> None:
        """Every run begins from the backbone's own weights."""

    def rate_factor(self, step: int) -> float:
        return self.recipe.rate_factor(step, self.config.steps, self.config.decay)

    def batch(self, step: int, share: slice) -> tuple[Tensor, Tensor]:
        config = self.config
        if self.triplet:
            items = draw_by_identity(self.groups, config.batch_size, config.seed, step)[share]
        else:
            items = draw_positions(len(self.labels), config.batch_size, config.seed, step)[share]
        items = np.sort(items)  # The real images first; the generated ones may have another size.
        real, made = np.split(items, [np.searchsorted(items, len(self.real))])
        pixels = [self.data.images[self.real[real]]] if len(real) else []
        pixels += [self.generated[self.made[made - len(self.real)]]] if len(made) else []
        images = flip_and_shift(torch.cat([to_images(part, config.size, self.device) for part in pixels]))
        if config.augment:
            images = jitter_colour(images)
        if config.augment or self.recipe.tricks:
            images = erase(images)
        return images, torch.from_numpy(self.labels[items]).to(self.device)

    def _features(self, images: Tensor) -> Tensor:
        with autocast(self.device, self.dtype):
            return self.network.backbone(images.contiguous(memory_format=torch.channels_last)).float()

    def step(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        images, labels = batch
        features = self._features(images)
        logits = self.network.classifier(self.network.neck(features))
        losses = {"loss/identity": functional.cross_entropy(logits, labels, label_smoothing=0.1 * self.recipe.tricks)}
        if self.triplet:
            losses["loss/triplet"] = batch_hard_triplet(features, labels)
        descend(torch.stack(list(losses.values())).sum(), self.optimizers["reid"])
        return losses

    @torch.no_grad()
    def validate(self) -> tuple[dict[str, float], None]:
        data, junk = self.data, JUNK if self.data.manifest["dataset"] == DATASET else None

        def side(positions: np.ndarray) -> Side:
            positions = positions[data.identities[positions] != junk]  # Not even worth their features.
            chunks = np.split(positions, range(64, len(positions), 64))
            images = (to_images(data.images[chunk], self.config.size, self.device) for chunk in chunks)
            features = torch.cat([self.network.neck(self._features(chunk)).cpu() for chunk in images])
            return Side(features.numpy(), data.identities[positions], data.cameras[positions])

        self.network.eval()
        scores = score_ranking(side(self.query), side(self.gallery))
        self.network.train()
        prefix = "test" if self.config.evaluate_on == "test" else "val"
        metrics = {f"{prefix}/{name}": value for name, value in scores.items() if name != "seconds"}
        return metrics | {"images/real": len(self.real), "images/generated": len(self.made)}, None

    def describe(self) -> dict[str, Any]:
        return {"config": self.config.model_dump(mode="json"), "data": {"fingerprint": self.data.fingerprint}}


def run(config: ReidConfig, context: RunContext) -> None:
    """The task."""
    train(ReidLearner(config, context.device, context.fetch), config, context)
