"""An earlier sweep's results, as far as they lie in a new search's space."""

import logging
from contextlib import suppress

from posesweep.platform.dotted import value_at
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import Earlier, digest
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.forecast import forecasts
from posesweep.platform.search.proposals import as_proposed
from posesweep.platform.status import read_status
from posesweep.platform.workspace import Workspace

logger = logging.getLogger(__name__)

_MOST = 200


def earlier_trials(search: SearchConfig, workspace: Workspace) -> list[Earlier]:
    """Complete trials first, each group best first. A key that was fixed then has the value that it had."""
    if not search.warm_start:
        return []
    name, status = search.warm_start, read_status(workspace, search.warm_start)
    if not (then := status.stage.search):
        raise UsageError(f"search.warm_start: {name} is not a search.")
    if list(then.signs.items())[: len(search.signs)] != list(search.signs.items()):
        raise UsageError(f"search.warm_start: {name} optimised {', '.join(then.signs)}, not {', '.join(search.signs)}.")
    known, found = forecasts(then, status.trials), []
    for trial in (trial for trial in status.trials if trial.number in known):
        config, forecast = status.stage.trial_config(trial.params), known[trial.number]
        with suppress(KeyError, ValueError):
            params = as_proposed(search, {key: value_at(config, key) for key in search.space})
            found.append(Earlier(params=params, costs=forecast.costs[: len(search.signs)], progress=forecast.progress))
    if not found:
        raise UsageError(f"search.warm_start: none of the {len(known)} scored trials of {name} lies in this space.")
    logger.info("Starting from %d of the %d scored trials of %s.", min(len(found), _MOST), len(known), name)
    found.sort(key=lambda trial: (trial.progress < 1, trial.costs))
    best_of_each = {digest(trial.params): trial for trial in reversed(found)}  # In a smaller space, some coincide.
    return [trial for trial in found if best_of_each[digest(trial.params)] is trial][:_MOST]
