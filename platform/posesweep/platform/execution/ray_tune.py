"""Ray Tune finds resources for trials and reuses their actors; it remembers nothing.

A Tune trial is only a ticket. It claims its work from the driver once it runs, so Optuna proposes with the latest
results and nothing is RUNNING while it queues. Each launch builds a new Tuner, and `Tuner.restore` is never needed.
"""

import os
import tempfile
import threading
from functools import partial
from typing import Any

import ray
from ray import tune

from posesweep.platform.execution.messages import Claim, TicketEnded
from posesweep.platform.execution.worker import run_assignment
from posesweep.platform.plan import Stage

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # Snapshots of Tune's own state cost more with every trial.
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints even at verbosity 0.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def _ask(switchboard: Any, message: Any) -> Any:
    return switchboard.ask.remote(message).future()


class TuneRun:
    """Runs a Tuner in a thread, keeping `wanted` tickets out until it is closed."""

    def __init__(self, stage: Stage, switchboard: Any, one_machine: bool) -> None:
        self.wanted = 0
        self.closed = False
        self.error: BaseException | None = None
        self.ask = partial(_ask, switchboard)
        self._thread = threading.Thread(target=self._fit, args=(stage, one_machine), daemon=True)
        self._thread.start()

    def close(self, wait: float) -> None:
        self.closed = True
        self._thread.join(wait)

    def _fit(self, stage: Stage, one_machine: bool) -> None:
        os.environ.update(_TUNE_SETTINGS)
        # A Train trial's driver takes no CPU, or it could starve its own workers; and the head is not pre-empted.
        bundle = {"CPU": stage.resources.cpus, "GPU": stage.resources.gpus}
        needs = tune.PlacementGroupFactory([{"node:__internal_head__": 0.0001} if stage.on_ray_train else bundle])
        try:
            with tempfile.TemporaryDirectory() as scratch:
                tune.Tuner(
                    tune.with_resources(_trainable(stage, self.ask, one_machine), needs),
                    tune_config=tune.TuneConfig(search_alg=_Tickets(self), num_samples=-1, reuse_actors=True),
                    run_config=tune.RunConfig(
                        storage_path=scratch,
                        verbose=0,
                        stop=_UntilClosed(self),
                        callbacks=[_Errors(self)],
                        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    ),
                ).fit()
        except Exception as error:
            self.error = error


def _trainable(stage: Stage, ask: Any, one_machine: bool) -> type[tune.Trainable]:
    resources, on_ray_train = stage.resources, stage.on_ray_train

    class Ticket(tune.Trainable):
        def step(self) -> dict[str, Any]:
            assignment = ask(Claim(self.trial_id)).result()
            if assignment and on_ray_train:
                from posesweep.platform.execution.ray_train import run_on_ray_train

                try:
                    run_on_ray_train(assignment, ask, resources, one_machine)
                except ray.train.TrainingFailedError as error:
                    ask(TicketEnded(self.trial_id, str(error))).result()
            elif assignment:
                succeeded = run_assignment(assignment, ask, gpu=resources.gpus > 0)
                if not succeeded and resources.gpus:
                    raise RuntimeError("A CUDA error can spoil its process, so this one is not reused.")
            return {"done": True}

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

    return Ticket


class _Unsaved:
    """Tune pickles its searcher and stopper for a restore that never happens."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Tickets(_Unsaved, tune.search.Searcher):
    def __init__(self, run: TuneRun) -> None:
        super().__init__()
        self._run = run
        self._out = 0

    def suggest(self, trial_id: str) -> Any:
        if self._run.closed:
            return self.FINISHED
        if self._out >= self._run.wanted:
            return None
        self._out += 1
        return {}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._out -= 1
        if not error:  # `_Errors` reports the others, with their cause.
            self._run.ask(TicketEnded(trial_id))

    def get_state(self) -> dict[str, Any]:
        return {}


class _Errors(_Unsaved, tune.Callback):
    def __init__(self, run: TuneRun) -> None:
        self._run = run

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._run.ask(TicketEnded(trial.trial_id, str(trial.get_error() or "No cause is known.")[-1500:]))


class _UntilClosed(_Unsaved, tune.Stopper):
    _run: TuneRun | None = None

    def __init__(self, run: TuneRun) -> None:
        self._run = run

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._run is not None and self._run.closed
