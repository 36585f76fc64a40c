import gc
import time
import weakref

from pydantic import BaseModel

from posesweep.platform.tasks import Task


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
