"""Published weights, in whichever format they come, read without running code."""

import os
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from posesweep.model.errors import InputError

_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


def read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        if zipfile.is_zipfile(file):
            return dict(torch.load(file, "cpu", weights_only=True))
        with file.open("rb") as stream:
            return _read_old_format(stream)
    except Exception as error:  # Unpickling a damaged file can raise anything.
        raise InputError(f"{file} is not a file of named tensors: {str(error)[:200]}") from error


def _read_old_format(stream: IO[bytes]) -> dict[str, Tensor]:
    """That of PyTorch before 1.6, in which the field's metrics were published. PyTorch now reads it only unsafely.

    Five pickles, of which the fourth is the content and the fifth lists the storages that follow it.
    """
    types: dict[str, str] = {}
    *_, views, keys = (_Describing(stream, types).load() for _ in range(5))
    storages = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        if count * np.dtype(types[key]).itemsize > os.fstat(stream.fileno()).st_size - stream.tell():
            raise EOFError("it is cut short")
        storages[key] = torch.from_numpy(np.fromfile(stream, types[key], count))
    return {name: storages[key].as_strided(*layout) for name, (key, layout) in views.items()}


class _Describing(pickle.Unpickler):
    """It imports nothing. In place of a tensor, it gives the key of its storage and its layout there."""

    def __init__(self, stream: IO[bytes], types: dict[str, str]) -> None:
        super().__init__(stream, encoding="utf-8")
        self._types = types

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: (storage[0], (size, stride, storage[1] + offset))
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return _STORAGES[name]
        raise pickle.UnpicklingError(f"it names {module}.{name}")

    def persistent_load(self, description: Any) -> tuple[str, int]:
        _, dtype, key, _, _, part = description
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("it has a storage of no known type")
        self._types[key] = dtype
        return key, part[1] if part else 0
