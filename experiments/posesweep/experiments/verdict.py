"""How sure a sweep is of its winner: intervals over fresh seeds, the test score, and reasons for doubt."""

from typing import Any

from posesweep.experiments.statistics import paired_difference, summarise
from posesweep.experiments.sweep_stages import TEST
from posesweep.platform.plan import TrialRecord
from posesweep.platform.search.confirmation import Candidate
from posesweep.platform.status import Status

_POSE = "val/pose_retrieval"


def confirmation_of(status: Status) -> dict[str, Any] | None:
    if not ((search := status.stage.search) and status.candidates):
        return None
    reference_name = search.prior_name if search.prior else "the spec's own values"
    sign = search.signs[str(search.objective)]

    def described(candidate: Candidate) -> dict[str, Any]:
        trial, values = candidate.trial, candidate.values
        names = ([f"trial {trial.number}"] if trial else []) + [reference_name] * candidate.is_reference
        return {
            "label": ", ".join(names),
            "trial": trial and trial.number,
            "params": candidate.params,
            "search_value": trial and trial.value,
            "values": {str(seed): value for seed, value in values.items()},
            "failed": candidate.failed,
            **(summarise(list(values.values())) if values else {"mean": None, "low": None, "high": None, "seeds": 0}),
        }

    def compared(first: Candidate, second: Candidate | None) -> dict[str, Any] | None:
        """The first minus the second, seed by seed. The interval allows for the first having been picked as best."""
        rivals = len(status.candidates) - 1
        if (
            second is None
            or second is first
            or not (difference := paired_difference(first.values, second.values, rivals))
        ):
            return None
        flipped = {"better": "worse", "worse": "better"} if sign > 0 else {}
        return difference | {"verdict": flipped.get(difference["verdict"], difference["verdict"])}

    winner, *others = (candidate for candidate in status.candidates if candidate.trial)
    reference = next(candidate for candidate in status.candidates if candidate.is_reference)
    return {
        "winner": described(winner),
        "candidates": list(map(described, status.candidates)),
        "reference": reference_name,
        "winner_is_reference": winner.is_reference,
        "from_reference": compared(winner, reference),
        "from_runner_up": compared(winner, next(iter(others), None)),
    }


def test_run(status: Status) -> TrialRecord | None:
    label = status.winner and f"test-trial{status.winner.number}"
    return next((run for run in status.other_trials if (run.stage, run.label) == (TEST, label)), None)


def test_of(status: Status) -> dict[str, Any] | None:
    if not ((run := test_run(status)) and run.state == "COMPLETE"):
        return None
    metrics = {name.partition("/")[2]: value for name, value in run.metrics.items()}
    return {"metrics": metrics, "run_id": run.run_id, "times_scored": status.completed[TEST]}


def with_interval(estimate: dict[str, Any], sign: str = "") -> str:
    span = (
        ""
        if estimate["low"] is None
        else f" (95% interval {estimate['low']:{sign}.4g} to {estimate['high']:{sign}.4g})"
    )
    return f"{estimate['mean']:{sign}.4g}{span}"


def sentence(status: Status, confirmation: dict[str, Any] | None) -> str:
    winner, objective = status.winner, status.stage.search and status.stage.search.objective
    if winner is None:
        return "No trial has completed, so there is no winner."
    lead = f"Trial {winner.number} {'wins' if status.state == 'finished' else 'leads so far'}"
    if not (confirmation and (mean := confirmation["winner"])["seeds"]):
        return f"{lead} with {objective} {winner.value:.4g} on one seed, unconfirmed, so that figure is partly luck."
    seeds = f"{mean['seeds']} fresh seed{'s' * (mean['seeds'] > 1)}"
    lead, reference = f"{lead} with {objective} {with_interval(mean)} over {seeds}", confirmation["reference"]
    if not (difference := confirmation["from_reference"]):
        same = confirmation["winner_is_reference"]
        return f"{lead}; {f'it is {reference}, which nothing beat' if same else f'{reference} failed to train'}."
    relation = {"better": "better than", "worse": "worse than"}.get(difference["verdict"], "not distinguishable from")
    return f"{lead}, {relation} {reference}: the difference is {with_interval(difference, '+')}."


def flags_of(status: Status, confirmation: dict[str, Any] | None) -> list[str]:
    """Reasons to distrust the winner."""
    floors, search, winner = status.plan.baselines, status.stage.search, status.winner
    if not (winner and search):
        return []
    flags, objective = [], str(search.objective)
    if _POSE in floors.get("copied_source", {}) and winner.metrics[_POSE] <= floors["copied_source"][_POSE]:
        flags.append("The winner finds the target pose no more often than a copy of the source does.")
    for floor in ("mean_image", "blurred_source"):
        if search.direction == "minimize" and winner.metrics[objective] >= floors.get(floor, {}).get(
            objective, float("inf")
        ):
            flags.append(f"The winner does not beat the {floor.replace('_', ' ')} on {objective}.")
    flags += [f"{run.label} failed: {run.reason}" for run in status.other_trials if run.state == "FAILED"]
    seeds = len(status.candidates[0].values) + status.candidates[0].failed if confirmation else 0
    if status.state == "finished" and search.confirm.enabled and seeds < search.confirm.seeds:
        flags.append(f"The cap left room to confirm on {seeds} of {search.confirm.seeds} seeds. Raise it, and resume.")
    if status.state == "finished" and TEST in status.completed and not test_run(status):
        flags.append("The cap left no room for the test score. Raise it, and resume.")
    if (times := status.completed.get(TEST, 0)) > 1:
        flags.append(f"This sweep has looked at the test set {times} times, as its winner or settings changed.")
    return flags
