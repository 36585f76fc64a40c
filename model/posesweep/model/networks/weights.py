"""Where pretrained weights come from: the user's folder if there is one, otherwise a hub. Nothing falls back."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import huggingface_hub
import torch
from pydantic import AfterValidator

from posesweep.model.context import local_path
from posesweep.model.errors import InputError

ALEXNET, INCEPTION = "alexnet", "inception-2015"
_OUTSIDE_TIMM = {
    ALEXNET: "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
    INCEPTION: "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/"
    "weights-inception-2015-12-05-6726825d.pth",
}


def tagged(name: str) -> str:
    if not re.fullmatch(r"\w+\.[\w-]+", name):
        raise ValueError(f"give a timm name with its weights' tag, such as resnet50.a1_in1k, not {name!r}")
    return name


NetworkName = Annotated[str, AfterValidator(tagged)]


def _origin(network: str) -> str:
    return _OUTSIDE_TIMM.get(network) or huggingface_hub.hf_hub_url(f"timm/{network}", "model.safetensors")


def file_name(network: str) -> str:
    """What a network's file is called in a weights folder."""
    return _OUTSIDE_TIMM[network].rpartition("/")[2] if network in _OUTSIDE_TIMM else f"{network}.safetensors"


@dataclass(frozen=True)
class Weights:
    folder: str | None = None
    fetch: Callable[[str], Path] = local_path

    def path(self, network: str) -> Path:
        try:
            path = self.fetch(f"{self.folder}/{file_name(network)}") if self.folder else _download(network)
            path.stat()
        except Exception as error:  # Hubs and their HTTP clients share no base class.
            cause = f"it is not in {self.folder}" if self.folder else f"the download failed ({type(error).__name__})"
            raise InputError(
                f"The pretrained network {network} cannot be had: {cause}. On a machine with internet, run "
                f"`posesweep weights SPEC --out DIR`, or save {_origin(network)} as DIR/{file_name(network)}. "
                "Then give weights=DIR."
            ) from error
        return path


def _download(network: str) -> Path:
    """The caches come first, so that a machine which has the file contacts nobody."""
    if network in _OUTSIDE_TIMM:
        path = Path(torch.hub.get_dir(), "checkpoints", file_name(network))
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(_origin(network), str(path), hash_prefix=path.stem[-8:], progress=False)
        return path
    cached = huggingface_hub.try_to_load_from_cache(f"timm/{network}", "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    # One attempt first: the download itself retries for a long time on a machine with no internet.
    huggingface_hub.get_hf_file_metadata(_origin(network))
    return Path(huggingface_hub.hf_hub_download(f"timm/{network}", "model.safetensors"))
