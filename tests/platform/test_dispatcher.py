"""What each ending of an attempt means. The messages are scripted; the ledger and the storage are real."""

import pytest

from posesweep.platform.config import Resources, StorageConfig
from posesweep.platform.execution.cluster import Cluster, trials_that_fit
from posesweep.platform.execution.dispatcher import Dispatcher
from posesweep.platform.execution.messages import Claim, Outcome, Progress, TicketEnded
from posesweep.platform.plan import Plan, Stage
from posesweep.platform.search.ledger import driving
from posesweep.platform.search.stage_ledger import StageLedger
from posesweep.platform.workspace import Workspace


@pytest.fixture
def nodes(monkeypatch):
    alive = {"head": {}, "worker": {}}
    monkeypatch.setattr(Cluster, "nodes", lambda self: dict(alive))
    return alive


@pytest.fixture
def dispatcher(tmp_path, nodes):
    search = {"space": {"x": {"type": "float", "low": 0, "high": 1}}, "objective": "score", "direction": "maximize"}
    stage = Stage(name="search", task="a:b", config={}, search=search | {"max_failures": 2}, trials=9)
    plan = Plan(name="study", uid="u", kind="sweep", stages=[stage], storage=StorageConfig(url=str(tmp_path)))
    with driving(Workspace(tmp_path), "study") as ledger:
        yield Dispatcher(plan, StageLedger(ledger, stage), Cluster(embedded=False), "v", lambda record: None)


def attempt(dispatcher, *messages):
    for message in (Claim("t"), *messages, TicketEnded("t")):
        dispatcher.answer(message)
    return list(dispatcher.ledger.records.values())[-1]


def test_a_process_that_keeps_dying_fails_its_trial(dispatcher):
    assert [attempt(dispatcher).state for _ in range(4)] == ["PAUSED"] * 3 + ["FAILED"]


def test_deaths_between_which_the_trial_gets_further_do_not_count(dispatcher, tmp_path):
    folder = tmp_path / "study" / "search-u" / "000000"
    assert {
        attempt(dispatcher, Progress("t", checkpoint=f"{folder}/checkpoints/{step}")).state for step in range(8)
    } == {"PAUSED"}


def test_pre_emption_never_counts_even_when_ray_learns_of_it_late(dispatcher, nodes):
    for round_ in range(10):
        assert attempt(dispatcher).state == "PAUSED"
        nodes.popitem()
        nodes[f"replacement-{round_}"] = {}
        dispatcher.nodes = dict(nodes)


def test_a_task_that_never_logs_the_objective_fails_and_the_limit_halts(dispatcher):
    record = attempt(dispatcher, Outcome("done", Progress("t", metrics={"scores": 1})))
    assert record.state == "FAILED" and "it logged scores" in record.reason and dispatcher.halt is None
    attempt(dispatcher, Outcome("failed", Progress("t", metrics={"score": 9}), "boom"))
    assert "max_failures" in dispatcher.halt and "boom" in dispatcher.halt


def test_failing_storage_is_retried_ever_more_slowly_then_halts_the_study_but_fails_no_trial(dispatcher, monkeypatch):
    now, rests = [0], []
    monkeypatch.setattr("posesweep.platform.execution.dispatcher.time.monotonic", lambda: now[0])
    while not dispatcher.halt:
        dispatcher.answer(Claim("t"))
        rests.append(dispatcher.answer(Outcome("storage", Progress("t"), "Disk full")))
        now[0] += rests[-1]
    assert rests[:8] == [1, 2, 4, 8, 16, 32, 60, 60] and 600 <= sum(rests[:-1]) < 660
    assert "Disk full" in dispatcher.halt and [record.state for record in dispatcher.ledger.records.values()] == [
        "PAUSED"
    ]


def test_workers_that_cannot_start_halt_the_study_with_their_error(dispatcher):
    for number in range(20):
        assert dispatcher.halt is None
        dispatcher.answer(TicketEnded(str(number), "No module named 'pyarrow'"))
    assert "pyarrow" in dispatcher.halt


@pytest.mark.parametrize(
    ("resources", "count"),
    [
        ({}, 12),
        ({"gpus": 1}, 2),
        ({"gpus": 0.25}, 8),
        ({"gpus": 0.4}, 4),
        ({"gpus": 1, "workers": 3}, 0),
        ({"cpus": 9}, 0),
    ],
)
def test_trials_that_fit(resources, count):
    assert trials_that_fit([{"CPU": 8, "GPU": 2}, {"CPU": 4}], Resources(**resources)) == count
