"""Training the best trials and a reference again on fresh seeds: the best of many scores is partly luck."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from posesweep.platform.dotted import flatten
from posesweep.platform.plan import Item, Stage, TrialRecord, ranked
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.proposals import as_proposed

STAGE = "confirm"


@dataclass(frozen=True)
class Candidate:
    params: dict[str, Any]
    trial: TrialRecord | None
    """None for a reference that is not among the best trials."""
    is_reference: bool
    values: dict[int, float]
    """The objective by seed, over the seeds on which every candidate has ended."""
    failed: int

    @property
    def mean(self) -> float | None:
        return fmean(self.values.values()) if self.values else None


def _settings(stage: Stage, trials: Collection[TrialRecord]) -> list[tuple[dict[str, Any], TrialRecord | None, bool]]:
    """The best trials, and the reference: the prior, or without one the spec's own values."""
    assert stage.search
    best = ranked(stage.search, trials)[: stage.search.confirm.best]
    reference = as_proposed(stage.search, stage.search.prior)
    same = [stage.trial_config(trial.params) == stage.trial_config(reference) for trial in best]
    settings = [(trial.params, trial, is_reference) for trial, is_reference in zip(best, same, strict=True)]
    return [*settings, (reference, None, True)] if best and not any(same) else [*settings]


def _seed_items(stage: Stage, trials: Collection[TrialRecord]) -> dict[int, list[Item]]:
    assert stage.search
    key, settings = str(stage.search.confirm.seed_key), _settings(stage, trials)
    used = flatten(stage.config).get(key) or 0
    return {
        seed: [
            Item(values={**params, key: seed}, label=f"{f'trial{trial.number}' if trial else 'reference'}-seed{seed}")
            for params, trial, _ in settings
        ]
        for seed in ((used + offset + 1) % 2**32 for offset in range(stage.search.confirm.seeds))
    }


def confirmation_stage(search: Stage) -> Stage:
    """Its items are known only when the search has ended."""
    changes: dict[str, Any] = {"name": STAGE, "search": None, "trials": 0, "earlier": [], "may_fail": True}
    return search.model_copy(update=changes)


def confirmation_items(
    stage: Stage, trials: Collection[TrialRecord], runs: Collection[TrialRecord], budget: Budget
) -> list[Item]:
    """Seed by seed, so that whatever a cap or a stop leaves can be compared. `runs` are those of earlier launches."""
    rounds = list(_seed_items(stage, trials).values())
    progress = {run.key: run.progress for run in runs if run.state != "FAILED"}
    done = [sum(progress.get(stage.key_of(item), 0) for item in items) for items in rounds]
    seeds = max(budget.confirmation_seeds(trials, len(rounds[0]), sum(done)), sum(map(bool, done)))
    return [item for items in rounds[:seeds] for item in items]


def candidates(stage: Stage, trials: Collection[TrialRecord], runs: Mapping[str, TrialRecord]) -> list[Candidate]:
    """Best first, by their mean; one that failed on a seed comes after all that did not. Empty before any results."""
    if not (stage.search and stage.search.confirm.enabled):
        return []
    objective, sign = next(iter(stage.search.signs.items()))
    rounds = {
        seed: [runs[key] for key in keys]
        for seed, items in _seed_items(stage, trials).items()
        if (keys := list(map(stage.key_of, items))) and all(key in runs and runs[key].finished for key in keys)
    }
    found = []
    for position, (params, trial, is_reference) in enumerate(_settings(stage, trials) if rounds else ()):
        own = {seed: row[position] for seed, row in rounds.items()}
        scored = {seed: run for seed, run in own.items() if run.state == "COMPLETE" and objective in run.metrics}
        values = {seed: run.metrics[objective] for seed, run in scored.items()}
        found.append(Candidate(params, trial, is_reference, values, len(own) - len(values)))
    return sorted(found, key=lambda candidate: (candidate.failed, sign * (candidate.mean or 0)))
