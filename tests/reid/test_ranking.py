import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from posesweep.experiments.statistics import paired_difference, summarise
from posesweep.model.errors import InputError
from posesweep.reid.feature_files import score_file
from posesweep.reid.ranking import Side, score_ranking


def at_angles(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def side(angles, identities, cameras):
    return Side(at_angles(np.array(angles)), np.array(identities), np.array(cameras))


def test_hit_miss_hit_miss_by_both_definitions():
    scores = score_ranking(side([0], [1], [1]), side([0.1, 0.2, 0.3, 0.4], [1, 2, 1, 2], [2] * 4))
    assert (scores["map"], scores["map_trapezoid"], scores["rank1"]) == pytest.approx((0.8333, 0.7917, 1), abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([3, 40]))
def test_it_agrees_with_scikit_learn_whatever_the_gallerys_order(seed, size, distinct):
    random = np.random.default_rng(seed)
    angles = random.integers(1, distinct + 1, size) * 0.07  # Few distinct angles make many ties.
    identities, cameras = random.integers(-1, 4, size), random.integers(0, 3, size)
    identities[0], cameras[0] = 1, 2
    precisions, ranks = [], []
    for person in (1, 2, 3):
        valid = (identities != -1) & ~((identities == person) & (cameras == 0))
        if (matches := identities[valid] == person).any():
            precisions.append(average_precision_score(matches, -angles[valid]))
            ranks.append(1 + (angles[valid][~matches] <= angles[valid][matches].min()).sum())
    results = []
    for order in (np.arange(size), random.permutation(size)):
        gallery = side(angles[order], identities[order], cameras[order])
        results.append(score_ranking(side([0] * 3, [1, 2, 3], [0] * 3), gallery, junk=-1) | {"seconds": 0})
    assert results[0] == results[1]
    assert results[0]["map"] == pytest.approx(np.mean(precisions))
    assert [results[0][f"rank{k}"] for k in (1, 5, 10)] == [np.mean(np.array(ranks) <= k) for k in (1, 5, 10)]
    assert (results[0]["queries"], results[0]["skipped_queries"]) == (len(ranks), 3 - len(ranks))


def test_features_that_are_all_alike_do_not_score_well():
    scores = score_ranking(side([1], [1], [1]), side([1] * 20, [1] + [2] * 19, [2] * 20))
    assert (scores["map"], scores["rank10"]) == (0.05, 0)


@pytest.mark.parametrize(
    ("query", "gallery", "message"),
    [
        (side([0], [1], [1]), side([0, np.nan], [1, 2], [2, 2]), "1 gallery features are NaN.* row 1"),
        (side([0], [1], [1]), side([0, 1], [1, 2], [1, 1]), "all images are from one camera"),
        (side([0], [1], [1]), side([0, 1], [3, 2], [2, 2]), "none has its identity there"),
        (side([0], [1], [1]), side([0, 1], [1], [2]), "one identity and camera per image"),
    ],
)
def test_what_cannot_be_scored_gets_a_message(query, gallery, message):
    with pytest.raises(InputError, match=message):
        score_ranking(query, gallery)


def test_memory_is_bounded_with_half_a_million_distractors():
    random = np.random.default_rng(0)
    features = random.standard_normal((500_400, 8), np.float32)
    identities = np.concatenate([np.arange(1, 401), np.zeros(500_000, int)])
    tracemalloc.start()
    scores = score_ranking(
        Side(features[:400], identities[:400], np.ones(400)), Side(features, identities, np.zeros(500_400))
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores["map"] == 1 and peak < 300e6, "all similarities at once would take 800 MB"


def test_files_with_market_names_follow_markets_rules_and_others_do_not(tmp_path):
    features = {"query_features": at_angles(np.zeros(1)), "gallery_features": at_angles(np.array([0.1, 0.2, 0.3, 0.4]))}
    names = [
        "-1_c2s1_000001_00.jpg",
        "0001_c1s1_000002_00.jpg",
        "0000_c2s1_000001_00.jpg",
        "c9/0001_c2s1_000001_00.jpg.jpg",
    ]
    np.savez(tmp_path / "a.npz", **features, query_names=[b"0001_c1s1_000001_00.jpg"], gallery_names=names)
    labels = {"query_identities": [1], "query_cameras": [1], "gallery_identities": [-1, 1, 0, 1]}
    np.savez(tmp_path / "b.npz", **features, **labels, gallery_cameras=[2, 1, 2, 2])
    np.savez(tmp_path / "c.npz", **features, **labels)
    np.savez(tmp_path / "d.npz", **features, query_names=np.array([{}]), gallery_names=names)
    assert [score_file(tmp_path / name)["map"] for name in ("a.npz", "b.npz")] == pytest.approx([1 / 2, 1 / 3])
    for name, message in (("c.npz", "lacks gallery_cameras"), ("d.npz", "Python objects")):
        with pytest.raises(InputError, match=message):
            score_file(tmp_path / name)


def test_intervals_and_paired_differences():
    assert summarise([1, 2, 3]) == pytest.approx({"mean": 2, "low": -0.4841, "high": 4.4841, "seeds": 3}, abs=1e-4)
    control = {0: 0.2, 1: 0.5, 2: 0.8}
    assert paired_difference({0: 0.22, 1: 0.521, 2: 0.819}, control)["verdict"] == "better"
    assert paired_difference({0: 0.1, 1: 0.401, 2: 0.699}, control)["verdict"] == "worse"
    assert paired_difference({0: 0.3, 1: 0.45, 2: 0.85}, control)["verdict"] == "not distinguishable from zero"
    assert paired_difference({0: 0.9, 7: 0.1}, control)["verdict"] == "one seed cannot tell"
