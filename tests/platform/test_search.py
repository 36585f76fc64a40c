"""The real search code on made-up curves."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posesweep.platform.plan import Earlier, Stage, TrialRecord, digest
from posesweep.platform.search.analysis import agreement, importances
from posesweep.platform.search.budget import Budget
from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.confirmation import candidates, confirmation_items
from posesweep.platform.search.forecast import forecasts
from posesweep.platform.search.pareto import best_first, dominators
from posesweep.platform.search.proposals import Proposer
from posesweep.platform.search.simulation import Course, first_proposals, simulate

UNIT = {"type": "float", "low": 0, "high": 1}
STEPS = list(range(10, 100, 10))
SIMPLEX = {"type": "simplex", "names": ["a", "b", "c"]}
KERNELS = {"type": "kernel_schedule", "levels": 3, "non_increasing": True}


def search_of(**settings):
    return SearchConfig(**{"space": {"x": UNIT, "y": UNIT}, "objective": "score", "direction": "minimize", **settings})


def stage_of(trials, earlier=(), **settings):
    search = search_of(**settings)
    return Stage(
        name="search", task="a:b", config={"x": 1, "y": 1, "seed": 0}, search=search, trials=trials, earlier=earlier
    )


def height(params):
    return (params.get("x", 1) - 0.3) ** 2 + (params.get("y", 1) - 0.7) ** 2


def bowl(params):
    return Course(STEPS, [height(params) + 10 / step for step in STEPS], seconds=1)


@pytest.mark.parametrize("workers", [1, 8])
def test_halving_promotes_a_third_at_each_rung_and_trains_no_step_twice(workers):
    run = simulate(stage_of(27, sampler={"name": "random"}), bowl, workers)
    reached = Counter(trial.step for trial in run.trials)
    assert reached.keys() == {10, 30, 90} and 3 <= reached[90] <= 6 and reached[10] >= 14
    assert run.winner is min(run.trials, key=lambda trial: height(trial.params))
    assert run.budget.trial_seconds == run.steps / 10
    assert {trial.state for trial in run.trials} == {"COMPLETE", "PRUNED"}


def test_the_first_trial_waits_at_its_rung_and_is_promoted_once_it_has_proved_best():
    points = [{"x": x, "y": 0.7} for x in (0.3, 0.8, 0.9)]
    first, *others = simulate(stage_of(3, enqueue=points), bowl, 1).trials
    assert (first.state, first.promotions) == ("COMPLETE", 2) and [trial.step for trial in others] == [10, 10]


def test_maximising_mirrors_minimising():
    def hill(params):
        return replace(bowl(params), values=[-value for value in bowl(params).values])

    down, up = simulate(stage_of(15), bowl, 2), simulate(stage_of(15, direction="maximize"), hill, 2)
    assert [(t.params, t.step) for t in down.trials] == [(t.params, t.step) for t in up.trials]


@pytest.mark.parametrize("name", ["auto", "tpe", "gp"])
def test_modelling_samplers_learn_from_paused_trials(name):
    trials = simulate(stage_of(24, sampler={"name": name, "startup_trials": 8}), bowl, 1).trials
    assert np.median([height(trial.params) for trial in trials[14:]]) < 0.12  # Random points have 0.19.


@pytest.mark.parametrize("name", ["auto", "tpe", "random", "grid"])
def test_no_point_is_proposed_twice_however_many_run_at_once(name):
    space = {"k": KERNELS, "c": {"type": "choice", "values": ["a", "b", "b"]}}
    stage = stage_of(20, space=space, sampler={"name": name, "startup_trials": 2}, prior={"k": [7, 5, 3]})
    run = simulate(stage, lambda params: Course([1], [sum(params["k"])], 1), 8)
    assert Proposer(stage.search).most_trials() == len({digest(trial.params) for trial in run.trials}) == 20


def test_a_grid_covers_ranges_and_the_simplex_evenly():
    space = {"w": SIMPLEX, "rate": {"type": "float", "low": 1e-4, "high": 1e-2, "log": True}}
    search = search_of(space=space, sampler={"name": "grid"}, prior={"w": {"a": 1, "b": 2, "c": 7}, "rate": 1e-3})
    assert Proposer(search).most_trials() == 19
    points = first_proposals(search, 19)[1:]
    assert Counter(point["rate"] for point in points) == {1e-4: 6, 1e-3: 6, 1e-2: 6}
    assert {tuple(sorted(point["w"].values())) for point in points} == {(0, 0, 1), (0, 0.5, 0.5)}
    assert len({json.dumps(point) for point in points}) == 18
    with pytest.raises(ValueError, match="the limit is 100,000"):
        search_of(space={"k": {"type": "kernel_schedule", "levels": 16}}, sampler={"name": "grid"})


def test_a_good_prior_keeps_drawing_trials_and_a_bad_one_is_dropped():
    def near(prior):
        runs = [simulate(stage_of(20, prior=prior, sampler={"name": "random", "seed": n}), bowl, 1) for n in range(6)]
        assert all(run.trials[0].params == prior for run in runs)
        later = [trial.params for run in runs for trial in run.trials[6:]]
        return np.mean([max(abs(point[key] - prior[key]) for key in prior) < 0.25 for point in later])

    assert near({"x": 0.3, "y": 0.7}) > 0.45 and near({"x": 0.75, "y": 0.25}) < 0.35  # By chance: 0.25.


def test_a_warm_start_begins_where_the_earlier_sweep_ended_whatever_its_scale():
    points = sorted(first_proposals(search_of(), 40), key=height)
    earlier = [Earlier(params=point, costs=[height(point) + 100], progress=1) for point in points]
    trials = simulate(stage_of(8, earlier), bowl, 1).trials
    assert [trial.params for trial in trials[:2]] == points[:2]
    assert np.median([height(trial.params) for trial in trials[2:]]) < 0.08


@pytest.mark.parametrize("pruner", ["halving", "median", "none"])
@pytest.mark.parametrize(("cap", "workers"), [("max_device_hours", 1), ("max_device_hours", 4), ("max_hours", 4)])
def test_a_cap_holds_and_leaves_room_to_finish_and_confirm(cap, workers, pruner):
    seconds = 270 if cap == "max_device_hours" else 70
    settings = {cap: seconds / 3600, "confirm": {"seed_key": "seed"}, "pruner": {"name": pruner}}
    run = simulate(stage_of(10_000, sampler={"name": "random"}, **settings), bowl, workers)
    spent = run.budget.trial_seconds if cap == "max_device_hours" else run.budget.wall_seconds
    assert 0.7 * seconds < spent <= seconds
    assert [record.state for record in run.confirmations] == ["COMPLETE"] * 12


def test_a_small_cap_confirms_on_fewer_seeds():
    run = simulate(stage_of(100, max_device_hours=90 / 3600, confirm={"seed_key": "seed"}), bowl, 1)
    assert run.winner and {record.params["seed"] for record in run.confirmations} == {1}


def test_confirmation_unseats_a_lucky_trial():
    def lucky(params):
        return Course([1], [height(params) - 5 * (params.get("x") == 0.9 and "seed" not in params)], 1)

    points = [{"x": 0.9, "y": 0.7}, {"x": 0.3, "y": 0.7}]
    run = simulate(stage_of(2, enqueue=points, confirm={"seed_key": "seed"}), lucky, 1)
    assert run.trials[0].value < run.trials[1].value and run.winner.number == 1
    assert Counter(record.params["seed"] for record in run.confirmations) == {1: 3, 2: 3, 3: 3}


def test_candidates_are_compared_on_shared_seeds_and_one_that_fails_cannot_win():
    stage = stage_of(2, prior={"x": 0.5, "y": 0.5}, confirm={"seed_key": "seed"})
    points = [{"x": 0.1, "y": 0.1}, stage.search.prior]
    trials = [TrialRecord("search", n, str(n), "COMPLETE", point, value=n) for n, point in enumerate(points)]
    items = confirmation_items(stage, trials, [], Budget.of(stage))
    assert len(items) == 6, "the prior is among the best, so it is not trained twice"
    states = ["COMPLETE", "COMPLETE", "FAILED", "COMPLETE", "COMPLETE", "PAUSED"]
    runs = {
        stage.key_of(item): TrialRecord("confirm", n, "", state, item.values, metrics={"score": item.values["x"]})
        for n, (item, state) in enumerate(zip(items, states, strict=True))
    }
    first, second = candidates(stage, trials, runs)
    assert (first.trial.number, first.is_reference, first.values) == (1, True, {1: 0.5, 2: 0.5})
    assert (second.failed, second.values) == (1, {1: 0.1})


def test_forecasts_put_short_and_long_trials_on_one_scale():
    run = simulate(stage_of(12), bowl, 1)
    for number, forecast in forecasts(search_of(), run.trials).items():
        assert forecast.costs == pytest.approx([height(run.trials[number].params) + 10 / 90])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_a_point_never_comes_after_one_that_it_dominates(costs):
    order = [costs[position] for position in best_first(costs)]
    for place, (a, b) in enumerate(order):
        assert not any(c <= a and d <= b and (c, d) != (a, b) for c, d in order[place + 1 :])
    assert dominators(costs)[costs.index(min(costs))] == 0


def test_importance_names_the_real_weight_though_the_sampler_has_no_variable_for_it():
    search = search_of(space={"w": SIMPLEX, "k": KERNELS})
    points = first_proposals(search, 150)
    shares = importances(list(map(search.quantities, points)), [-point["w"]["c"] for point in points])
    assert max(shares, key=shares.get) == "w.c" and shares["k level 1"] < 0.05
    assert sum(shares.values()) == pytest.approx(1)
    assert importances(list(map(search.quantities, points[:3])), [1, 2, 3]) == {}


def test_agreement_counts_only_curves_with_both_steps():
    curves = [{1: n, 2: -n} for n in range(5)] + [{1: 9}]
    assert agreement(curves, 1, 2) == (5, pytest.approx(-1)) and agreement(curves[:3], 1, 2) == (3, None)


@pytest.mark.parametrize("seed", range(10))
def test_under_a_cap_the_best_trial_is_the_one_that_finishes(seed):
    run = simulate(stage_of(1000, max_device_hours=81 / 3600, sampler={"name": "random", "seed": seed}), bowl, 8)
    assert run.winner is min(run.trials, key=lambda trial: height(trial.params))


def test_confirmation_that_was_interrupted_under_a_cap_is_not_charged_twice():
    stage = stage_of(3, max_device_hours=40, confirm={"seed_key": "seed"})
    trials = [
        TrialRecord("search", n, str(n), "COMPLETE", {"x": n / 4, "y": 0}, value=n, seconds=3600) for n in range(3)
    ]
    items = confirmation_items(stage, trials, [], Budget(stage.search, trial_seconds=26 * 3600))
    runs = [TrialRecord("confirm", 0, stage.key_of(item), "PAUSED", {}, step=8, total_steps=10) for item in items]
    assert len(items) == 12
    assert confirmation_items(stage, trials, runs, Budget(stage.search, trial_seconds=35.6 * 3600)) == items


def test_an_early_failure_says_nothing_of_the_pace():
    failed = TrialRecord("search", 0, "0", "FAILED", {}, step=2, total_steps=100_000, seconds=20)
    assert Budget(search_of(max_device_hours=100), trial_seconds=20).room([failed], 0) > 1
