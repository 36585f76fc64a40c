import pytest
from rich.console import Console

from posesweep.experiments import display
from posesweep.platform.config import StorageConfig
from posesweep.platform.plan import Item, Plan, Stage, TrialRecord
from posesweep.platform.status import Status


@pytest.mark.parametrize("kind", ["train", "reid", "table"])
def test_the_live_table_shows_a_list_whose_first_item_is_done(kind):
    stage = Stage(name="generators", task="a:b", config={}, items=[Item(), Item()])
    plan = Plan(name="grid", uid="0", kind=kind, stages=[stage], storage=StorageConfig())
    trials = [
        TrialRecord("generators", n, str(n), state, {}, label=f"item-{n}")
        for n, state in enumerate(("COMPLETE", "RUNNING"))
    ]
    with (console := Console(width=100)).capture() as shown:
        console.print(display.progress(Status(plan, stage, trials, "running").to_json(), 24))
    assert 0 < shown.get().index("RUNNING") < shown.get().index("COMPLETE")
