"""What studies of posesweep's own tasks share. Each task's `Adapter` supplies the rest."""

import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from posesweep.experiments.spec import BUILT_IN_TASKS, Spec
from posesweep.experiments.statistics import higher_is_better
from posesweep.model.context import Fetch
from posesweep.model.data.demo.prepare import prepare_demo
from posesweep.model.data.prepared import PreparedData
from posesweep.platform.dotted import flatten
from posesweep.platform.errors import UsageError
from posesweep.platform.search.halving import rung_steps
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

DEMO_DATA = "builtin:demo"
TEST_PAIRS = 2000
LOCATION_KEYS = ("data", "weights")
_PROTOCOL_KEYS = ("data", "validation.pairs", "validation.size", "validation.distance", "validation.kid_network")

Floors = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Adapter:
    check: Callable[[Any, PreparedData], None]
    """Raises if the data cannot serve this config."""
    measure: Callable[[Spec, Fetch], tuple[Spec, Floors, dict[str, str]]]
    """What is found once per study: the spec with it, the floors, and tags that state the protocol."""
    default_metrics: Callable[[dict[str, Any]], dict[str, Any]]
    """From a config's values, what `evaluate` scores."""
    test_task: str
    test_settings: Callable[[Any, dict[str, Any]], Any]
    """From a config and `search.confirm.test`, the checked settings of `test_task`."""


def adapter(spec: Spec) -> Adapter:
    found: Adapter = pkgutil.resolve_name(BUILT_IN_TASKS[spec.study.task].adapter)
    return found


def protocol_tags(protocol: dict[str, Any]) -> dict[str, str]:
    return {f"protocol.{key}": str(value) for key, value in flatten(protocol).items()}


def demo_data(workspace: Workspace) -> Path:
    folder = workspace.root / "data" / "demo"
    if not (folder / "manifest.json").exists():
        logger.info("Rendering the demo's people (synthetic data) into %s.", folder)
        try:
            prepare_demo(folder)
        except OSError:
            if not (folder / "manifest.json").exists():  # Otherwise another command has just made it.
                raise
    return folder


def variants(spec: Spec) -> list[Any]:
    """The config, and those at the edges of its search space."""
    space = spec.study.search.space if spec.study.search else {}
    edges = [spec.with_values({key: value}) for key, dimension in space.items() for value in dimension.examples()]
    return [variant.config for variant in (spec, *edges)]


def test_settings(spec: Spec) -> Any:
    """How a sweep scores its winner on the test set; None if it does not."""
    search = spec.study.search
    if not (spec.is_built_in and search and search.confirm.enabled and search.confirm.test is not None):
        return None
    try:
        return adapter(spec).test_settings(spec.config, search.confirm.test)
    except UsageError as error:
        raise UsageError(f"In search.confirm.test:\n{error}") from None


def networks(spec: Spec) -> list[str]:
    configs = filter(None, [*variants(spec), test_settings(spec)])
    return list(dict.fromkeys(name for config in configs for name in config.networks()))


def with_objective(spec: Spec) -> Spec:
    """The spec with its search's objective and seed filled in, once it is clear that all trials can be compared."""
    configs, search = variants(spec), spec.study.search
    for config in configs:
        config.check_workers(spec.study.resources.workers)
    if search is None:
        return spec
    for key in search.space:
        for fixed in _PROTOCOL_KEYS:
            if f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}."):
                raise UsageError(f"search.space.{key} changes how trials are scored, so they could not be ranked.")
    if search.pruner.name == "halving" and not rung_steps(search.pruner, configs[0].steps):
        logger.warning("search.pruner.warmup_steps is past two thirds of steps, so every trial runs to the end.")
    known = configs[0].metrics()
    objective = search.objective or known[0]
    if objective in search.other_objectives:
        raise UsageError(f"search.other_objectives: {objective} is the objective already.")
    directions = {}
    for name, given in {objective: search.direction, **search.other_objectives}.items():
        keys = ("objective", "direction") if name == objective else ("other_objectives",) * 2
        if name not in known:
            raise UsageError(f"search.{keys[0]}: {name} is not one of {', '.join(known)}.")
        directions[name] = "maximize" if higher_is_better(name.rpartition("/")[2]) else "minimize"
        if given not in (None, directions[name]):
            raise UsageError(f"search.{keys[1]}: {name} is better the other way; set it to {directions[name]}.")
    confirm = search.confirm.model_copy(update={"seed_key": None if "seed" in search.space else "seed"})
    search = search.model_copy(update={"objective": objective, "direction": directions[objective], "confirm": confirm})
    spec = replace(spec, study=spec.study.model_copy(update={"search": search}))
    test_settings(spec)
    return spec


def check_inputs(spec: Spec, fetch: Fetch) -> dict[str, str]:
    """Raise if data or weights are missing. Returns the tags that describe the data."""
    from posesweep.model.networks.weights import Weights

    data = PreparedData(fetch(spec.values["data"]))
    adapter(spec).check(spec.config, data)
    for name in networks(spec):
        Weights(spec.values["weights"], fetch).path(name)
    return data.tags
