"""A sweep's stages: the search, the confirmation of its best trials, and the winner's one score on the test set."""

import logging

from posesweep.experiments.spec import POSE_TRANSFER, Spec
from posesweep.platform.plan import Item, Stage
from posesweep.platform.search import confirmation
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.proposals import Proposer
from posesweep.platform.status import Status
from posesweep.platform.storage.node_cache import fetch

logger = logging.getLogger(__name__)

TEST = "test"


def sweep_stages(search: Stage, spec: Spec | None, earlier_stages: list[Stage]) -> list[Stage]:
    """Until a later stage is filled again, it keeps its items from `earlier_stages`, those of the last launch."""
    assert search.search
    confirms = search.search.confirm.enabled
    if (most := Proposer(search.search, search.earlier).most_trials()) < search.trials:
        logger.info("There are only %d different points to try, so there will be no more trials than that.", most)
        search = search.model_copy(update={"trials": int(most)})
    later = [confirmation.confirmation_stage(search), *_test_stage(search, spec)] if confirms else []
    items = {stage.name: stage.items for stage in earlier_stages}
    return [search, *(stage.model_copy(update={"items": items.get(stage.name, [])}) for stage in later)]


def _test_stage(search: Stage, spec: Spec | None) -> list[Stage]:
    if not (spec and spec.is_built_in):
        return []
    from posesweep.experiments.built_in import LOCATION_KEYS, adapter, test_settings
    from posesweep.model.data.prepared import PreparedData

    if not (settings := test_settings(spec)):
        return []
    if not len(PreparedData(fetch(spec.values["data"])).pairs("test")):
        logger.info("The data has no test pairs, so the winner gets no test score.")
        return []
    trust = {"trust_code": True} if spec.study.task == POSE_TRANSFER else {}  # The generator may be the user's own.
    stage = Stage(
        name=TEST,
        task=adapter(spec).test_task,
        config=settings.model_dump(mode="json", exclude={"weights"}) | trust,
        resources=search.resources.model_copy(update={"workers": 1}),
        data_fingerprint=search.data_fingerprint,
        locations={key: search.locations[key] for key in LOCATION_KEYS},
        may_fail=True,
    )
    return [stage]


def fill(stage: Stage, status: Status, budget: Budget) -> list[Item]:
    if stage.name == confirmation.STAGE:
        runs = [run for run in status.other_trials if run.stage == stage.name]
        return confirmation.confirmation_items(status.stage, status.trials, runs, budget)
    winner = status.winner
    if not (winner and winner.checkpoint):
        return []
    return [
        Item(
            values={"checkpoint": winner.checkpoint}, label=f"test-trial{winner.number}", identity={"trial": winner.key}
        )
    ]
