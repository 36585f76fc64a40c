"""The base of every config, and components that are chosen by name."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


class Component(Config):
    """Settings that build their own object. `name` is a built-in one, or `my_lab.module:ConfigClass`."""

    name: str


def component[C: Component](value: Any, base: type[C], built_in: Mapping[str, type[C]], default: str) -> Any:
    """Validate `value` as the subclass of `base` that its `name` picks."""
    if isinstance(value, str):
        value = {"name": value}
    if not isinstance(value, Mapping):
        return value
    name = str(value.get("name", default))
    if ":" in name:
        try:
            kind = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import {name}: {error}") from error
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise ValueError(f"{name} is not a subclass of {base.__name__}")
    elif name in built_in:
        kind = built_in[name]
    else:
        raise ValueError(f"unknown name {name!r}: choose {', '.join(built_in)}, or give my_lab.module:Name")
    return kind.model_validate({**value, "name": name})


def by_name[C: Component](base: type[C], built_in: Mapping[str, type[C]], default: str) -> BeforeValidator:
    return BeforeValidator(lambda value: component(value, base, built_in, default))


def absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).expanduser().absolute())


Location = Annotated[str, AfterValidator(absolute)]
"""A path or a storage URL. Paths become absolute, since workers start in other folders."""
