import gc
import time
import weakref

import pytest
from pydantic import BaseModel

from posesweep.platform.errors import UsageError
from posesweep.platform.tasks import Task, load_task


class Learner(BaseModel):
    itself: object = None


def test_what_a_task_leaves_in_reference_cycles_is_freed_before_the_next():
    def run(config, left):
        config.itself = config
        left.append(weakref.ref(config))
        time.sleep(1.1)

    gc.disable()
    try:
        Task(run, Learner).perform({}, left := [])
        assert left[0]() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
def test_only_the_configs_annotation_must_exist_at_run_time(first_line, tmp_path, monkeypatch):
    module = f"lazy_task_{len(first_line)}"
    (tmp_path / f"{module}.py").write_text(
        f"{first_line}\nfrom pydantic import BaseModel\n"
        "def run(config: Settings, context: ForTypeCheckers): ...\n"
        "def vague(config: ForTypeCheckers, context): ...\n"
        "class Settings(BaseModel): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_task(f"{module}:run").config_type.__name__ == "Settings"
    with pytest.raises(UsageError, match="ForTypeCheckers"):
        load_task(f"{module}:vague")
