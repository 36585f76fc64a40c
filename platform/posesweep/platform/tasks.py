"""A task is a function of a config and a run context, named as `package.module:function`."""

import gc
import inspect
import pkgutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel
from typing_extensions import Format, get_annotations

from posesweep.platform.errors import UsageError

_COLLECT_AFTER_SECONDS = 1  # With PyTorch loaded a collection takes a fifth of that, which quick tasks are spared.


@dataclass(frozen=True)
class Task:
    run: Callable[[Any, Any], None]
    config_type: type[BaseModel]

    def perform(self, values: Mapping[str, Any], context: Any) -> None:
        """Processes are reused, and Python is slow to free networks that lie in reference cycles."""
        began = time.monotonic()
        self.run(self.config_type.model_validate(values), context)
        if time.monotonic() - began > _COLLECT_AFTER_SECONDS:
            gc.collect()


def load_task(name: str) -> Task:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise UsageError(f"task: cannot import {name}: {error}. Name it as package.module:function.") from error
    own = inspect.unwrap(function)
    if inspect.isfunction(function) and inspect.isfunction(own) and own.__code__.co_argcount == 2:
        # Only the config's annotation is resolved: the context's may be imported for type checkers alone.
        annotation = get_annotations(own, format=Format.FORWARDREF).get(own.__code__.co_varnames[0])
        holder = type("Holder", (), {"__annotations__": {"config": annotation}})
        try:
            config_type = get_type_hints(holder, own.__globals__)["config"]
        except NameError as error:
            raise UsageError(f"task: the config's type in {name} must exist at run time: {error}.") from None
        if isinstance(config_type, type) and issubclass(config_type, BaseModel):
            return Task(function, config_type)
    raise UsageError(
        f"task: {name} must be a function of (config, context), with config annotated by a pydantic model."
    )
