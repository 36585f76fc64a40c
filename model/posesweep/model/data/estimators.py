"""Joints and parsing for raw photos, from Hugging Face models. They need the `photos` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image

from posesweep.model.data.framing import fills
from posesweep.model.data.parsing import SCHEMES, parts_of
from posesweep.model.data.skeleton import MIN_JOINTS, from_coco, outside
from posesweep.model.errors import InputError

KEYPOINT_MODEL = "usyd-community/vitpose-base-simple"
PARSING_MODEL = "mattmdjaga/segformer_b2_clothes"
_CONFIDENCE = 0.3
_LONGEST_SIDE = 1024


def _load(model_class: str, name: str, option: str, device: torch.device) -> tuple[Any, Any]:
    """The model and its processor, by name or folder. No code of the model's own is run."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"The model {name} needs the `photos` extra: pip install 'posesweep[photos]'.") from None
    source = str(folder) if (folder := Path(name).expanduser()).is_dir() else name
    transformers.utils.logging.disable_progress_bar()
    try:
        model, report = getattr(transformers, model_class).from_pretrained(
            source, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # Hubs and their HTTP clients share no base class.
        raise InputError(
            f"The model {name} cannot be loaded ({str(error).strip().splitlines()[0][:200]}). On a machine with "
            f"internet, run `hf download NAME --local-dir DIR`. Then give {option} DIR."
        ) from error
    if report["missing_keys"]:  # transformers would fill them with random numbers.
        raise InputError(f"{name} is not a model for {option}: it has no {min(report['missing_keys'])}.")
    return model.to(device).eval(), processor


class KeypointModel:
    """A ViTPose model with COCO's 17 joints, for pictures of one person."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model, self.processor = _load("VitPoseForPoseEstimation", name, "--keypoint-model", device)
        if self.model.config.num_labels != 17:
            raise InputError(f"{name} gives {self.model.config.num_labels} joints, not COCO's 17.")

    def __call__(self, pictures: Sequence[Image]) -> list[np.ndarray | None]:
        """Joints (18, 2) in each picture's pixels, or None where no person is found."""
        poses = self._look(pictures, [[0, 0, *picture.size] for picture in pictures])
        # The model expects a box around the person, so a small one gets a second, closer look.
        small = {i: p for i, p in enumerate(poses) if p is not None and not fills(p, pictures[i].size[::-1])}
        closer = self._look([pictures[i] for i in small], list(map(_box_around, small.values()))) if small else []
        for number, pose in zip(small, closer, strict=True):
            poses[number] = poses[number] if pose is None else pose
        return poses

    @torch.no_grad()
    def _look(self, pictures: Sequence[Image], boxes: list[list[float]]) -> list[np.ndarray | None]:
        # The processor samples without averaging, which aliases on large photos.
        factors = [max(1, int(max(box[2:]) // _LONGEST_SIDE * 2)) for box in boxes]
        nested = [[[value / factor for value in box]] for box, factor in zip(boxes, factors, strict=True)]
        reduced = [picture.reduce(factor) for picture, factor in zip(pictures, factors, strict=True)]
        inputs = self.processor(reduced, boxes=nested, return_tensors="pt").to(self.device)
        if self.model.config.backbone_config.num_experts > 1:  # ViTPose+, whose first expert is COCO's.
            inputs["dataset_index"] = torch.zeros(len(pictures), dtype=torch.long, device=self.device)
        poses: list[np.ndarray | None] = []
        results = self.processor.post_process_pose_estimation(self.model(**inputs), boxes=nested)
        for (found,), factor, picture in zip(results, factors, pictures, strict=True):
            points = (found["keypoints"].numpy() + 0.5) * factor - 0.5
            sure = (found["scores"].numpy() > _CONFIDENCE) & np.isfinite(points).all(axis=1)
            sure[sure] = ~outside(points[sure], picture.size[::-1])  # It also looks at the margin that it adds.
            points[~sure] = np.nan
            poses.append(from_coco(points.astype(np.float32)) if sure.sum() >= MIN_JOINTS else None)
        return poses


def _box_around(joints: np.ndarray) -> list[float]:
    low, high = np.nanmin(joints, axis=0), np.nanmax(joints, axis=0)
    margin = 0.15 * (high - low).max() + 8
    return [*(low - margin).tolist(), *(high - low + 2 * margin).tolist()]


class ParsingModel:
    """A semantic segmentation model whose labels follow one of the known schemes."""

    def __init__(self, name: str, scheme: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model, self.processor = _load("AutoModelForSemanticSegmentation", name, "--parsing-model", device)
        count = self.model.config.num_labels
        fitting = [known for known, table in SCHEMES.items() if len(table) == count]
        if scheme is None and fitting == ["atr"]:
            scheme = "atr"
        if scheme is None or scheme.partition(":")[0] not in fitting:
            advice = f"Give --parsing-scheme {' or '.join(fitting)}" if fitting else "No known scheme has as many"
            raise InputError(f"{name} has {count} labels. {advice}.")
        self.scheme = scheme

    @torch.no_grad()
    def __call__(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Parts (H, W) for uint8 images (H, W, 3)."""
        inputs = self.processor([image.copy() for image in images], return_tensors="pt").to(self.device)
        sizes = [image.shape[:2] for image in images]
        maps = self.processor.post_process_semantic_segmentation(self.model(**inputs), sizes)
        return [parts_of(labels.cpu().numpy(), self.scheme, self.name) for labels in maps]
