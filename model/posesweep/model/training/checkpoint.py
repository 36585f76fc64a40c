"""The files of a checkpoint: `checkpoint.json`, and safetensors for each network and optimizer. None can run code."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from posesweep.model.errors import InputError
from posesweep.model.formats import read_document, write_document

DOCUMENT = "checkpoint.json"
_SPARE_VALUES = 50_000_000  # Smaller mismatches get the exact message of `load_networks`.

Side = Annotated[int, Field(ge=1, le=2048)]


class _Data(BaseModel):
    size: tuple[Side, Side] = (1, 1)
    parsing: str = ""
    fingerprint: str = ""


class _Document(BaseModel):
    """What every reader relies on."""

    step: int = 0
    config: dict[str, Any] = {}
    data: _Data = _Data()
    training_images: list[str] | None = None


def write_checkpoint(
    folder: Path,
    networks: Mapping[str, nn.Module],
    optimizers: Mapping[str, torch.optim.Optimizer],
    document: dict[str, Any],
) -> None:
    for name, network in networks.items():
        _write(folder / f"{name}.safetensors", network.state_dict())
    for name, optimizer in optimizers.items():
        state = optimizer.state_dict()["state"]
        flat = {f"{index}.{key}": value for index, values in state.items() for key, value in values.items()}
        _write(folder / f"{name}.optimizer.safetensors", flat)
    write_document(folder / DOCUMENT, document)


def read_checkpoint(folder: Path) -> dict[str, Any]:
    if not (folder / DOCUMENT).is_file():
        raise InputError(f"{folder} is not a checkpoint: it has no {DOCUMENT}.")
    return read_document(folder / DOCUMENT, _Document)


@contextmanager
def no_larger_than_stored(folder: Path, name: str) -> Iterator[None]:
    """For building a network from a stranger's settings: it stops before taking more memory than its weights need."""
    file, thread = folder / f"{name}.safetensors", threading.get_ident()
    left = (file.stat().st_size if file.is_file() else 0) + _SPARE_VALUES

    def count(module: nn.Module, key: str, parameter: nn.Parameter | None) -> None:
        nonlocal left
        left -= parameter.numel() if parameter is not None and threading.get_ident() == thread else 0
        if left < 0:
            raise MemoryError

    try:
        with register_module_parameter_registration_hook(count), torch.random.fork_rng([]):
            yield
    except (MemoryError, RuntimeError):  # PyTorch reports a failed allocation as the second.
        raise InputError(f"The settings in {folder} describe a far larger {name} than its weights are.") from None


def load_networks(folder: Path, networks: Mapping[str, nn.Module]) -> dict[str, Any]:
    """Load the weights, and return the checkpoint's document."""
    document = read_checkpoint(folder)
    for name, network in networks.items():
        try:
            network.load_state_dict(_read(folder / f"{name}.safetensors"))
        except RuntimeError as error:
            detail = str(error).split("\n\t")[1][:300]
            raise InputError(f"The {name} in {folder} was built with other settings: {detail}") from error
    return document


def load_optimizers(folder: Path, optimizers: Mapping[str, torch.optim.Optimizer]) -> None:
    for name, optimizer in optimizers.items():
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for flat_key, value in _read(folder / f"{name}.optimizer.safetensors").items():
            index, _, key = flat_key.partition(".")
            parameter = parameters[int(index)]
            if value.shape == parameter.shape:  # Fused optimizers walk memory: moments need their parameter's layout.
                value = torch.empty_like(parameter).copy_(value)
            state.setdefault(int(index), {})[key] = value
        optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})


def _write(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Through bytes, so that a full disk raises OSError.
    path.write_bytes(save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}))


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error
