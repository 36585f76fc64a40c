"""`bench search`: searches replayed on surrogates of recorded learning curves."""

import json
import logging
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from posesweep.experiments.benchmarks.hardware import describe_hardware
from posesweep.experiments.spec_files import Overrides, parse_overrides
from posesweep.experiments.validation import validated
from posesweep.model.config import Config
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

TABLES = Path(__file__).parent / "tables"


class Settings(Config):
    data: str | None = Field(None, description="Record a table on this data, in about 35 minutes on one core.")
    tables: list[str] = Field(["rendered", "market"], min_length=1, description="Names of those that ship, or files.")
    seeds: int = Field(50, ge=2, le=10_000)
    workers: list[PositiveInt] = Field([1, 8], min_length=1)
    surrogates: list[Literal["gaussian_process", "extra_trees"]] = Field(
        ["gaussian_process", "extra_trees"], min_length=1
    )
    variants: bool = Field(
        True, description="Also try priors, TPE and confirmation, with the first surrogate and workers."
    )


def bench_search(overrides: Overrides, workspace: Workspace) -> dict[str, Any]:
    """`ratio` is the lowest over tables, surrogates and workers, against OptunaSearch with ASHA."""
    from threadpoolctl import threadpool_limits

    from posesweep.experiments.benchmarks.search.replay import BUDGET, Replay
    from posesweep.experiments.benchmarks.search.surrogate import Surrogate

    settings, found = validated(Settings, parse_overrides(overrides)), {}
    files = [_record(settings.data, workspace)] if settings.data else [_table_file(name) for name in settings.tables]
    with threadpool_limits(1):  # The matrices are tiny.
        for file, kind in product(files, settings.surrogates):
            surrogate = Surrogate(json.loads(file.read_bytes()), kind)
            found[f"{file.stem}/{kind}"] = table = {"surrogate": surrogate.fit()}
            for workers in settings.workers:
                logger.info("Replaying %s as %s, with %d worker(s).", file.stem, kind, workers)
                table[f"workers_{workers}"] = Replay(surrogate, settings.seeds, workers).comparison()
            if settings.variants and kind == settings.surrogates[0]:
                table["variants"] = Replay(surrogate, settings.seeds, settings.workers[0]).variants()
    compared: list[Any] = [table[f"workers_{workers}"] for table in found.values() for workers in settings.workers]
    stock = min((one["baselines"]["optuna_asha"] for one in compared), key=lambda one: one["ratio"])
    return {
        "ratio": stock["ratio"],
        "ours": {"trainings": stock["ratio"] and BUDGET / stock["ratio"], "value": stock["value"]},
        "baseline": {key: stock[key] for key in ("trainings", "value")},
        "hardware": describe_hardware(),
        "settings": settings.model_dump(exclude={"data"}),
        "tables": found,
    }


def _table_file(name: str) -> Path:
    return TABLES / f"{name}.json" if (TABLES / f"{name}.json").is_file() else Path(name)


def _record(data: str, workspace: Workspace) -> Path:
    from posesweep.experiments.benchmarks.search.curves import record_curves
    from posesweep.experiments.benchmarks.settings import data_folder

    table = record_curves(data_folder(data, workspace), workspace.root / "curves")
    file = workspace.root / "curves" / f"{table['tags']['dataset']}-{table['tags']['data_fingerprint'][:8]}.json"
    file.write_text(json.dumps(table))
    logger.info("Wrote %s.", file)
    return file
