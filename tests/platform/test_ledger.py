from dataclasses import replace
from pathlib import Path

import optuna
import pytest

from posesweep.platform.config import StorageConfig
from posesweep.platform.errors import UsageError
from posesweep.platform.plan import Plan, Stage
from posesweep.platform.search.ledger import driving
from posesweep.platform.search.stage_ledger import StageLedger
from posesweep.platform.status import read_status
from posesweep.platform.workspace import Workspace

SEARCH = {
    "space": {"x": {"type": "float", "low": 0, "high": 1}},
    "objective": "score",
    "direction": "minimize",
    "sampler": {"startup_trials": 5},
    "pruner": {"name": "median", "startup_trials": 2},
}
STAGE = Stage(name="search", task="a:b", config={}, search=SEARCH, trials=30)


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    with driving(workspace, "study") as ledger:
        ledger.store(
            Plan(name="study", uid="u", kind="sweep", stages=[STAGE], storage=StorageConfig(url=str(tmp_path)))
        )
    return workspace


def complete(stage, count):
    for _ in range(count):
        record = stage.claim("v")
        value = (record.params["x"] - 0.3) ** 2
        stage.judge(record, 1, value)
        stage.finish(replace(record, state="COMPLETE", value=value))


def test_proposals_do_not_depend_on_how_often_the_driver_restarted(workspace):
    with driving(workspace, "other") as ledger:
        whole = StageLedger(ledger, STAGE)
        complete(whole, 30)
    for _ in range(6):
        with driving(workspace, "study") as ledger:
            parts = StageLedger(ledger, STAGE)
            complete(parts, 5)
    proposals = [record.params["x"] for record in parts.records.values()]
    assert proposals == [record.params["x"] for record in whole.records.values()] and len(set(proposals)) == 30
    assert sum(abs(x - 0.3) < 0.15 for x in proposals[10:]) >= 10, "the sampler should have found the valley"
    assert parts.waiting == 0


def test_a_new_driver_adopts_whatever_the_last_left_half_done(workspace):
    with driving(workspace, "study") as ledger:
        stage = StageLedger(ledger, STAGE)
        running, untold = stage.claim("v"), stage.claim("v")
        stage.store(replace(untold, state="COMPLETE", value=0))
        optuna.load_study(study_name="study/search", storage=ledger.storage).ask()
    with (workspace.study("study") / "ledger.log").open("ab") as file:
        file.write(b'{"op_code":8,"worker_')
    assert [trial.state for trial in read_status(workspace, "study").trials] == ["PAUSED", "PAUSED"]
    with driving(workspace, "study") as ledger:
        stage = StageLedger(ledger, STAGE)
        assert stage.waiting == 30
        claimed = [stage.claim("v") for _ in range(4)]
    assert [record.number for record in claimed] == [0, 1, 2, 3]
    assert [record.params for record in claimed[:2]] == [running.params, untold.params]
    assert len(read_status(workspace, "study").trials) == 4


def test_pruned_and_failed_trials_are_told_to_optuna_as_such_and_cannot_win(workspace):
    with driving(workspace, "study") as ledger:
        stage = StageLedger(ledger, STAGE)
        complete(stage, 2)
        worse = stage.claim("v")
        assert stage.judge(worse, 1, 5.0) == "prune"
        stage.finish(replace(worse, state="PRUNED", value=-1))
        stage.finish(replace(stage.claim("v"), state="FAILED", value=-2))
        states = [
            trial.state.name for trial in optuna.load_study(study_name="study/search", storage=ledger.storage).trials
        ]
    assert states == ["COMPLETE", "COMPLETE", "PRUNED", "FAIL"]
    assert {trial.number for trial in read_status(workspace, "study").ranking} == {0, 1}


def test_a_list_skips_finished_items_by_config_and_data_and_retries_failed_ones(workspace):
    items = Stage(
        name="list", task="a:b", config={}, items=[{"values": {"seed": n}} for n in (0, 1)], data_fingerprint="one"
    )
    with driving(workspace, "study") as ledger:
        stage = StageLedger(ledger, items)
        stage.finish(replace(stage.claim("v"), state="COMPLETE"))
        failed = stage.finish(replace(stage.claim("v"), state="FAILED"))
        assert stage.waiting == 0
        assert StageLedger(ledger, items.model_copy(update={"data_fingerprint": "two"})).waiting == 2
        stage = StageLedger(ledger, items.model_copy(update={"locations": {"data": "/moved"}}))
        assert stage.waiting == 1 and stage.claim("v").key == failed.key


def test_one_driver_at_a_time(workspace):
    with driving(workspace, "study"):
        assert read_status(workspace, "study").state == "running"
        with pytest.raises(UsageError, match="Another driver is running study"), driving(workspace, "study"):
            pass
    assert read_status(workspace, "study").state == "stopped"


def test_unknown_names_and_newer_formats_are_refused(workspace):
    with pytest.raises(UsageError, match="Did you mean study"):
        read_status(workspace, "stdy")
    with pytest.raises(UsageError, match="cannot be a name"):
        read_status(workspace, "../study")
    with driving(workspace, "study") as ledger:
        ledger.set_attribute("plan", {"format_version": 3})
    with pytest.raises(UsageError, match="format version 3"):
        read_status(workspace, "study")


def test_moving_a_plan_moves_its_paths_and_keeps_the_names_of_finished_work():
    stage = Stage(name="list", task="a:b", config={"init_from": "/old/runs/a", "other": "/older/x"}, items=[{}])
    plan = Plan(name="study", uid="u", kind="train", stages=[stage], storage=StorageConfig(url="/old/studies"))
    moved = plan.moved(Path("/old"), Path("/new")).moved(Path("/new"), Path("/newer"))
    assert (
        moved.location == "/newer/studies/study" and moved.stages[0].keyed_items().keys() == stage.keyed_items().keys()
    )
    assert moved.stages[0].trial_config({}) == {"init_from": "/newer/runs/a", "other": "/older/x"}
