"""What a task may rely on, whichever context runs it."""

import inspect
import json
from concurrent.futures import Future

import pytest
from PIL import Image

from posesweep.model.context import LocalContext, RunContext
from posesweep.platform.execution.context import Output, TrialContext
from posesweep.platform.execution.messages import Assignment
from posesweep.platform.storage.folder import Stored
from posesweep.platform.storage.journal import read_segments


class Local:
    def __init__(self, folder):
        self.folder, self.stop = folder, False

    def open(self):
        return LocalContext(self.folder, lambda step, total: self.stop)

    def points(self):
        rows = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [(row["step"], name) for row in rows for name in row if name != "step"]


class OnCluster(Local):
    def open(self):
        def ask(message):
            answer = Future()
            answer.set_result(self.stop)
            return answer

        self.folder.mkdir(exist_ok=True)
        assignment = Assignment("t", "a:b", {}, str(self.folder), str(self.folder), None, None, False, {})
        return TrialContext(assignment, ask, Output(), self.folder.parent, 0, 1, False)

    def points(self):
        return [(p[1], p[0]) for segment in read_segments(Stored(str(self.folder)), 0) for p in segment["points"]]


@pytest.fixture(params=[Local, OnCluster])
def runner(request, tmp_path):
    return request.param(tmp_path / "run")


def save(context, step):
    with context.save(step) as folder:
        assert not list(folder.iterdir())
        (folder / "inner").mkdir()
        (folder / "inner" / "state").write_text(f"step {step}")


def restored(runner):
    folder = runner.open().restore()
    return folder and (folder / "inner" / "state").read_text()


def test_it_has_the_protocols_members(runner, tmp_path):
    context = runner.open()
    for name, member in inspect.getmembers(RunContext, inspect.isfunction):
        if not name.startswith("_"):
            assert (
                list(inspect.signature(getattr(context, name)).parameters)
                == list(inspect.signature(member).parameters)[1:]
            )
    assert (context.rank, context.world_size, context.fetch(str(tmp_path))) == (0, 1, tmp_path)
    assert context.device.type in ("cpu", "cuda")


def test_the_newest_checkpoint_is_restored_and_two_are_kept(runner):
    assert restored(runner) is None
    context = runner.open()
    for step in (9, 10, 100):
        save(context, step)
    assert restored(runner) == "step 100"
    assert len(list((runner.folder / "checkpoints").iterdir())) == 2


def test_a_save_that_raises_leaves_the_previous_checkpoint(runner):
    context = runner.open()
    save(context, 1)
    with pytest.raises(KeyError), context.save(2) as folder:
        (folder / "half").write_text("")
        raise KeyError
    assert restored(runner) == "step 1"


@pytest.mark.parametrize("damage", [lambda file: file.write_text("ste"), lambda file: file.unlink()])
def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_steps_are_logged_once(runner, damage):
    context = runner.open()
    for step in (1, 2):
        context.log(step, {"loss": step})
        save(context, step)
    damage(runner.folder / "checkpoints" / "000000002" / "inner" / "state")
    assert restored(runner) == "step 1"
    context = runner.open()
    for step in (2, 3):
        context.log(step, {"loss": step})
        context.log(step, {"score": step})
        context.log_image(step, "samples", Image.new("RGB", (2, 2)))
        save(context, step)
    assert sorted(runner.points()) == [(1, "loss"), (2, "loss"), (2, "score"), (3, "loss"), (3, "score")]
    assert len(list(runner.folder.glob("images/samples/*.png"))) == 2
    assert restored(runner) == "step 3"


def test_a_stop_arrives_but_never_cuts_short_a_finished_run(runner):
    assert not runner.open().should_stop(1, 10)
    runner.stop, context = True, runner.open()
    assert any(context.should_stop(step, 10) for step in (1, 2))
    assert not context.should_stop(10, 10) and not context.stopped
