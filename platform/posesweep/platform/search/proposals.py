"""Choosing a trial's values: given points first, then draws near the prior and the sampler's, and never one twice."""

import itertools
import math
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import optuna

from posesweep.platform.plan import Earlier, TrialRecord, digest
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.forecast import Path, forecasts
from posesweep.platform.search.samplers import Observation, by_optuna, by_rung_process
from posesweep.platform.search.unit_cube import UnitCube, Variables

_PRIOR_SHARE, _PRIOR_SPREAD, _PRIOR_TRIALS = 0.5, 0.15, 20
_ANCHORS = 2
_KEPT = 100
_EARLIER = -2  # A rung of its own, for the other sweep may have another scale.


def as_proposed(search: SearchConfig, point: Mapping[str, Any]) -> dict[str, Any]:
    """A known point as a trial would get it: weights that sum to 1, say."""
    return _decode(search, search.encode(point), point)


def _decode(search: SearchConfig, variables: Variables, keys: Collection[str]) -> dict[str, Any]:
    trial = optuna.trial.FixedTrial(variables)
    return {key: search.space[key].suggest(trial, key) for key in keys}


def _best_and_latest[T](items: list[T], costs: Callable[[T], list[float]]) -> list[T]:
    """So that proposing takes no longer as trials add up."""
    return sorted(items[:-_KEPT], key=costs)[:_KEPT] + items[-_KEPT:] if len(items) > 2 * _KEPT else items


class Proposer:
    """A proposal depends on the results so far and on the trial's number, and not on when the driver started."""

    def __init__(self, search: SearchConfig, earlier: Sequence[Earlier] = ()) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._search, self._earlier = search, earlier
        example = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
        for key, dimension in search.space.items():
            dimension.suggest(example, key)
        self._cube = UnitCube(example.distributions)
        first = [search.prior] if search.prior and search.prior not in search.enqueue else []
        self._given = [*first, *search.enqueue]
        known = [as_proposed(search, point) for point in self._given]
        self._given += [trial.params for trial in earlier[:_ANCHORS] if trial.params not in known]
        self._grid = None
        if search.sampler.name == "grid":
            self._grid = {key: kind.grid(search.sampler.grid_points) for key, kind in search.space.items()}
        self._seen: dict[int, Observation] = {}
        self._finished: dict[int, Path] = {}
        self._taken: set[str] = set()

    def most_trials(self) -> float:
        """How many trials can differ from each other."""
        search, grid = self._search, self._grid
        repeats = len(self._given) - len({digest(as_proposed(search, point)) for point in self._given})
        if not grid:
            return math.prod(dimension.count() for dimension in search.space.values()) + repeats
        grid = {key: [as_proposed(search, {key: value})[key] for value in values] for key, values in grid.items()}
        given = (as_proposed(search, point) for point in self._given)
        beside = sum(any(value not in grid[key] for key, value in point.items()) for point in given)
        return math.prod(map(len, grid.values())) + beside

    def propose(self, trial: optuna.Trial, records: Collection[TrialRecord]) -> dict[str, Any]:
        """Config values by dotted key. The variables go into `trial`; any that it has already keep their values."""
        search = self._search
        for record in (record for record in records if record.number not in self._seen):
            self._seen[record.number] = self._observed(record.params)
            self._taken.add(digest(record.params))
        given = self._given[trial.number] if trial.number < len(self._given) else {}
        for drawn in [{}] if len(given) == len(search.space) else self._draws(trial.number, records):
            variables = drawn | search.encode(given)
            if digest(_decode(search, variables, search.space)) not in self._taken:
                break
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            trial.study.sampler = optuna.samplers.PartialFixedSampler(variables, optuna.samplers.RandomSampler(0))
        return {key: dimension.suggest(trial, key) for key, dimension in search.space.items()}

    def _observed(self, params: dict[str, Any]) -> Observation:
        return Observation(params, self._search.encode(params), self._search.coordinates(params))

    def _draws(self, number: int, records: Collection[TrialRecord]) -> Iterator[Variables]:
        """Ever less choosy, until the caller finds one that is new."""
        search, cube = self._search, self._cube
        # A seed per trial number: one seed per launch would repeat the first trials after every resume.
        random = np.random.default_rng([search.sampler.seed, number])
        if grid := self._grid:
            for _ in range(100):
                yield search.encode({key: values[random.integers(len(values))] for key, values in grid.items()})
        else:
            observations = self._observations(records) if search.prior or search.sampler.name != "random" else []
            if search.prior and random.random() < self._trust_in_prior(number, observations):
                yield cube.near(search.encode(search.prior), _PRIOR_SPREAD, random)
            yield from self._modelled(observations, random)
            for _ in range(100):
                yield cube.variables(random.random(cube.width))
            grid = {
                key: kind.grid(int(kind.count()) + 1 if kind.count() < math.inf else 2)
                for key, kind in search.space.items()
            }
        for values in itertools.product(*grid.values()):
            yield search.encode(dict(zip(grid, values, strict=True)))

    def _modelled(self, observations: list[Observation], random: np.random.Generator) -> Iterator[Variables]:
        search, name = self._search, self._search.sampler.name
        if name == "random" or sum(bool(one.costs) for one in observations) < max(search.sampler.startup_trials, 2):
            return
        if name == "auto" and not search.other_objectives:
            yield from by_rung_process(
                self._cube, observations, lambda drawn: search.coordinates(_decode(search, drawn, search.space)), random
            )
            return
        for _ in range(3):
            yield by_optuna(name, self._cube, observations, len(search.signs), int(random.integers(2**32)))

    def _trust_in_prior(self, number: int, observations: list[Observation]) -> float:
        """It fades as trials add up, and at once if those nearest the prior do worse than the others."""
        search, scored = self._search, [one for one in observations if one.costs]
        if len(scored) < 4:
            return _PRIOR_SHARE
        centre = search.coordinates(as_proposed(search, search.prior))
        scored.sort(
            key=lambda one: math.dist(centre, search.coordinates({key: one.params[key] for key in search.prior}))
        )
        near, far = np.split(np.array([one.costs[0] for one in scored]), [max(2, len(scored) // 3)])
        wins = float((near[:, None] < far).mean())
        return _PRIOR_SHARE * wins**2 * min(1, _PRIOR_TRIALS / (number + 1))

    def _observations(self, records: Collection[TrialRecord]) -> list[Observation]:
        known = forecasts(self._search, records, self._finished)
        warm = len(known) < len(self._earlier)
        kept = known if warm else _best_and_latest(list(known), lambda number: known[number].costs)
        scored = [replace(self._seen[number], costs=known[number].costs, path=known[number].path) for number in kept]
        if warm:
            scored = _best_and_latest(self._with_earlier(scored), lambda one: one.costs)
        failed = [self._seen[record.number] for record in records if record.state == "FAILED" and scored][-_KEPT:]
        if failed:  # As bad as the worst, at that one's own rung.
            worst = max(scored, key=lambda one: one.costs)
            costs = np.max([one.costs for one in scored], axis=0).tolist()
            scored += [replace(one, costs=costs, path=worst.path) for one in failed]
        return scored + [self._seen[r.number] for r in records if not r.finished and r.number not in known]

    def _with_earlier(self, own: list[Observation]) -> list[Observation]:
        """The earlier sweep's costs, shifted by how its best points differ here. They count as half as far along."""
        here = {digest(one.params): one for one in own}
        both = [np.subtract(here[key].costs, t.costs) for t in self._earlier if (key := digest(t.params)) in here]
        earlier = []
        for trial in (trial for trial in self._earlier if digest(trial.params) not in here):
            costs = np.add(trial.costs, np.mean(both, axis=0) if both else 0).tolist()
            earlier.append(
                replace(self._observed(trial.params), costs=costs, path={_EARLIER: (trial.progress / 2, costs)})
            )
        return earlier[::-1] + own
