"""A generator as an MLflow model. MLflow stores this file as the model's code, so nothing is pickled."""

import base64
import io
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext
from PIL.Image import Image

from posesweep.model.data.files import open_image
from posesweep.model.data.pose_files import parse_pose
from posesweep.model.errors import InputError
from posesweep.model.generation.photos import Person, PhotoGenerator
from posesweep.model.generation.trained import TrainedGenerator
from posesweep.model.precision import best_device


def _photo(content: bytes | str) -> Image:
    """A served model takes content only, never a path on its server."""
    return open_image(io.BytesIO(base64.b64decode(content) if isinstance(content, str) else content))


class PoseTransferModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        options = dict(context.model_config)
        trained = TrainedGenerator(Path(context.artifacts["checkpoint"]), best_device(), options.pop("trust_code"))
        self.generator = PhotoGenerator(trained, **options)

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Rows of `source` and `target` (image files' bytes) and their `_joints` (JSON text), to PNG files' bytes."""
        images = []
        for row in model_input.to_dict("records"):
            given = {key: value for key, value in row.items() if not pd.isna(value) and value}
            poses = {key: parse_pose(given[key], key) for key in ("source_joints", "target_joints") if key in given}
            if not ("target" in given or "target_joints" in poses):
                raise InputError("Give target, target_joints or both.")
            target = Person(_photo(given["target"]) if "target" in given else None, poses.get("target_joints"))
            self.generator(_photo(row["source"]), target, poses.get("source_joints")).save(png := io.BytesIO(), "PNG")
            images.append(png.getvalue())
        return pd.DataFrame({"image": images})


set_model(PoseTransferModel())
