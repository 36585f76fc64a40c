from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from optuna.trial import FixedTrial
from scipy import stats

from posesweep.platform.search.config import SearchConfig
from posesweep.platform.search.simulation import first_proposals
from posesweep.platform.search.space import KernelSchedule, Simplex

NAMES = ["a", "b", "c", "d"]
units = st.floats(0, 1)
bounds = st.tuples(st.integers(0, 40), st.integers(0, 100)).map(lambda pair: (min(pair) / 100, max(pair) / 100))


def test_the_simplex_is_a_flat_dirichlet():
    simplex = Simplex(type="simplex", names=NAMES)
    draws = np.array([list(simplex.decode(list(u)).values()) for u in np.random.default_rng(0).random((4000, 3))])
    assert all(stats.kstest(draws[:, i], stats.beta(1, 3).cdf).pvalue > 0.01 for i in range(4))
    assert (draws.max(axis=1) > 0.7).mean() == pytest.approx(4 * 0.3**3, abs=0.015)


@given(st.lists(st.tuples(bounds, units), min_size=2, max_size=6))
def test_weights_sum_to_one_within_bounds_and_can_be_enqueued(rows):
    limits = {str(position): bound for position, (bound, _) in enumerate(rows)}
    assume(sum(low for low, _ in limits.values()) <= 1 <= sum(high for _, high in limits.values()))
    simplex = Simplex(type="simplex", names=list(limits), bounds=limits)
    weights = simplex.decode([unit for _, unit in rows[1:]])
    assert sum(weights.values()) == pytest.approx(1, abs=1e-9)
    assert all(low - 1e-9 <= weights[name] <= high + 1e-9 for name, (low, high) in limits.items())
    assert simplex.suggest(FixedTrial(simplex.encode("w", weights)), "w") == pytest.approx(weights, abs=2e-6)


@pytest.mark.parametrize(("non_increasing", "count"), [(True, 15), (False, 81)])
def test_every_kernel_schedule_is_equally_likely_and_can_be_enqueued(non_increasing, count):
    schedule = KernelSchedule(type="kernel_schedule", non_increasing=non_increasing)
    draws = Counter(
        tuple(schedule.suggest(FixedTrial({f"k/{i + 1}": unit for i, unit in enumerate(row)}), "k"))
        for row in np.random.default_rng(0).random((3000, 4))
    )
    assert len(draws) == count and stats.chisquare(list(draws.values())).pvalue > 0.01
    for kernels in map(list, draws):
        assert not non_increasing or kernels == sorted(kernels, reverse=True)
        assert schedule.suggest(FixedTrial(schedule.encode("k", kernels)), "k") == kernels


def test_enqueued_points_come_first_and_may_be_partial():
    space = {
        "w": {"type": "simplex", "names": NAMES},
        "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True},
        "width": {"type": "int", "low": 8, "high": 32, "step": 8},
        "size": {"type": "choice", "values": [[64, 32], [128, 64]]},
    }
    point = {"w": {"a": 10, "b": 5, "c": 5, "d": 100}, "rate": 0.01, "width": 16, "size": [128, 64]}
    first, second, third = first_proposals(SearchConfig(space=space, enqueue=[point, {"rate": 0.5}]), 3)
    assert first == {**point, "w": {"a": 0.083333, "b": 0.041667, "c": 0.041667, "d": 0.833333}}
    assert second["rate"] == 0.5 and len({str(proposal["w"]) for proposal in (first, second, third)}) == 3


@pytest.mark.parametrize(
    ("dimension", "point", "message"),
    [
        (
            {"type": "simplex", "names": NAMES, "bounds": {"a": [0.6, 1], "b": [0.5, 1]}},
            None,
            "lower bounds sum to 1.1",
        ),
        (
            {"type": "simplex", "names": ["a", "b"], "bounds": {"a": [0, 0.4], "b": [0, 0.5]}},
            None,
            "upper bounds sum to 0.9",
        ),
        ({"type": "simplex", "names": NAMES, "bounds": {"e": [0, 1]}}, None, "not among the names"),
        ({"type": "simplex", "names": ["a", "b"], "bounds": {"a": [0, 0.4]}}, {"a": 1, "b": 1}, "outside its bounds"),
        ({"type": "kernel_schedule", "sizes": [3, 4]}, None, "must be odd"),
        ({"type": "kernel_schedule", "non_increasing": True}, [3, 5, 3, 3], "level 2"),
        ({"type": "float", "low": 0, "high": 1, "log": True}, None, "above zero"),
        ({"type": "int", "low": 0, "high": 4}, 2.5, "multiple of 1"),
    ],
)
def test_impossible_spaces_and_points_are_refused(dimension, point, message):
    with pytest.raises(ValueError, match=message):
        SearchConfig(space={"key": dimension}, enqueue=[{"key": point}] if point else [])
