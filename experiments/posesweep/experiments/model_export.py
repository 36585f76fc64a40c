"""Saving a generator as an MLflow model that carries its own code."""

import shutil
import tempfile
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import posesweep.model
from posesweep.model.formats import new_folder, write_document
from posesweep.model.generation.photos import PhotoGenerator
from posesweep.model.training.checkpoint import DOCUMENT
from posesweep.platform.environment import environment
from posesweep.platform.tracking.store import QUIET

_NEEDS = ("mlflow", "numpy", "pandas", "pillow", "pydantic", "safetensors", "torch")
_FOR_PHOTOS = ("scipy", "torchvision", "transformers")


def export_model(generator: PhotoGenerator, out: Path) -> None:
    trained = generator.trained
    needs = [*_NEEDS, *(_FOR_PHOTOS if find_spec("transformers") else ())]
    options = {key: getattr(generator, key) for key in ("keypoint_model", "parsing_model", "parsing_scheme")}
    with (
        environment(QUIET),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # MLflow's advice on type hints and examples.
        new_folder(out, "MLmodel") as draft,
        tempfile.TemporaryDirectory() as scratch,
    ):
        import mlflow
        from mlflow.types import ColSpec, Schema

        # The generator alone: no discriminator, and no path of the machine that trained it.
        (checkpoint := Path(scratch, "checkpoint")).mkdir()
        shutil.copy(trained.checkpoint / "generator.safetensors", checkpoint)
        kept = {key: trained.document.get(key) for key in ("data", "step", "training_images")}
        write_document(checkpoint / DOCUMENT, kept | {"config": trained.settings.model_dump(mode="json")})
        code = Path(scratch, "posesweep")
        shutil.copytree(posesweep.model.__path__[0], code / "model", ignore=shutil.ignore_patterns("__pycache__"))

        optional = (("source_joints", "string"), ("target", "binary"), ("target_joints", "string"))
        inputs = Schema([ColSpec("binary", "source"), *(ColSpec(kind, name, False) for name, kind in optional)])
        mlflow.pyfunc.save_model(
            draft,
            python_model=str(Path(__file__).with_name("mlflow_model.py")),
            artifacts={"checkpoint": str(checkpoint)},
            code_paths=[str(code)],
            model_config=options | {"trust_code": ":" in trained.settings.generator.name},
            signature=mlflow.models.ModelSignature(inputs, Schema([ColSpec("binary", "image")])),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needs],
        )
