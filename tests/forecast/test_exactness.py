"""Worked examples, ties, and the faults that users report against other libraries."""

import numpy as np
import pytest

from lookalike import forecast
from lookalike.features.moments import Blocks
from lookalike.features.timeline import Timeline
from lookalike.forecast import answers, nested_folds, spacing
from lookalike.forecast.estimators import WeightedNeighbors, quantiles
from lookalike.runtime import threads
from lookalike.runtime.cache import Cache
from tests.forecast.cases import FEATURES, FORWARD, day, days, fit, neighbors, predict, rows_of

THREE = {"x": [0, 2, 10], "y": [2, 4, 100]}


def gaussian(count, offset=0.0):
    cells = offset + np.random.default_rng(0).normal(size=(4, count))
    return dict(zip([*FEATURES, "y"], cells, strict=True))


@pytest.mark.parametrize(("k", "expected"), [(1, 2), (2, 3), (3, 106 / 3)])
def test_three_rows(k, expected):
    assert predict(fit(THREE), [[1]], k=k)[0]["prediction"] == expected


def test_exact_matches_share_all_the_weight():
    fitted = fit({"x": [1, 1, 2], "y": [1, 3, 50]}, k=3, weights="distance")
    (result,) = predict(fitted, [[1]])
    assert (result["prediction"], result["std"], result["effective_k"]) == (2, 1, 2)
    assert result["quantiles"] == {"0.1": 1, "0.5": 1, "0.9": 3}


def test_quantiles_are_not_moved_by_the_rounding_of_weights():
    levels = [0.7, 0.1, 0.3]
    fitted = fit({"x": range(10), "y": range(10)}, k=10, quantiles=levels)
    assert predict(fitted, [[0]])[0]["quantiles"] == {"0.7": 6, "0.1": 0, "0.3": 2}


def test_equal_distances_go_by_usable_at_then_time_then_entity():
    keys = [(1, "a", 3), (2, "a", 5), (3, "Z", 5), (3, "a", 5), (3, "é", 5), (0, "a", 6)]
    rows = [{"time": day(t), "entity": e, "end": day(end), "x": 1, "y": 0} for t, e, end in keys]
    assert rows_of(fit(rows[::-1], label_time="end", k=6), [0]) == [5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("scaler", ["standard", "robust", "minmax", "quantile"])
def test_equal_gaps_tie_exactly(scaler):
    near = neighbors(fit({"x": range(37), "y": range(37)}, scaler=scaler, k=21), [[17]])[0]
    assert [n["row"] for n in near] == sorted(range(7, 28), key=lambda row: abs(row - 17))
    assert len({n["distance"] for n in near}) == 11


@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [2, 1]])
def test_tied_votes_go_to_the_nearest(labels):
    fitted = fit({"x": [0, 3], "y": labels}, k=2, task="classification")
    results = predict(fitted, [[1], [2]])
    assert [(r["prediction"], r["tie"]) for r in results] == [(label, True) for label in labels]
    assert list(results[0]["probabilities"]) == [str(label).lower() for label in labels]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_a_large_offset_changes_nothing_and_duplicates_are_at_zero(metric):
    far = gaussian(3000, 1e9)
    near = {name: column - 1e9 for name, column in far.items()}
    found = [
        neighbors(
            fit(data, features=FEATURES, k=9, metric=metric), [[data[f][5] for f in FEATURES]]
        )[0]
        for data in (far, near)
    ]
    assert (found[0][0]["row"], found[0][0]["distance"]) == (5, 0)
    assert [n["row"] for n in found[0]] == [n["row"] for n in found[1]]
    assert [n["distance"] for n in found[0]] == pytest.approx(
        [n["distance"] for n in found[1]], rel=1e-4
    )


def test_moments_of_any_range_keep_their_precision_under_an_offset():
    rng = np.random.default_rng(0)
    rows = 1e9 + rng.normal(size=(5000, 3))
    lo, hi = np.array([[0, 0, 511, 512, 700, 1], [1, 5000, 513, 1024, 800, 4999]])
    moments = Blocks.of(rows).moments(lo, hi)
    for i, part in enumerate(rows[a:b] for a, b in zip(lo, hi, strict=True)):
        np.testing.assert_allclose(moments.std[i], (part - 1e9).std(axis=0), rtol=1e-13)
        np.testing.assert_allclose(moments.mean[i], 1e9 + (part - 1e9).mean(axis=0), rtol=2e-16)
        np.testing.assert_equal([moments.low[i], moments.high[i]], [part.min(0), part.max(0)])


@pytest.mark.parametrize("scaler", ["standard", "robust", "minmax", "quantile"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
def test_a_constant_feature_is_ignored_and_reported(scaler, metric):
    data = gaussian(60) | {"c": [0.3, 0.1 + 0.2] * 30}
    both = fit(data, features=FEATURES, k=5, scaler=scaler, metric=metric)
    plain = fit(data, features=["a", "b"], k=5, scaler=scaler, metric=metric)
    assert rows_of(both, [0.1, 0.2, 77]) == rows_of(plain, [0.1, 0.2])
    assert (
        both.summary.ignored_features == predict(both, [[0, 0, 0]])[0]["ignored_features"] == ["c"]
    )


def test_no_scaler_keeps_a_constant_feature():
    assert neighbors(fit({"x": [1, 1], "y": [0, 0]}, scaler="none"), [[4]])[0][0]["distance"] == 3


def test_mahalanobis_counts_a_repeated_feature_once():
    data = gaussian(200)
    data["c"] = 3 * data["a"] - data["b"]
    three = fit(data, features=FEATURES, k=5, metric="mahalanobis")
    two = fit(data, features=["a", "b"], k=5, metric="mahalanobis")
    assert rows_of(three, [1, 1, 2]) == rows_of(two, [1, 1])


@pytest.mark.parametrize(
    "extra", [{}, {"scaler": "quantile", "spacing": 3}, {"metric": "mahalanobis"}]
)
def test_batch_size_threads_and_cache_change_nothing(extra, monkeypatch):
    rng = np.random.default_rng(1)
    data = gaussian(40_000) | {"time": days(40_000)}
    spec = {"features": FEATURES, "k": 12, "weights": "distance", **FORWARD, **extra}
    queries, as_of = rng.normal(size=(12, 3)), [day(n) for n in rng.integers(0, 40_000, 12)]
    as_of[3] = day(2)
    monkeypatch.setattr(threads, "count", lambda: 3)
    fitted = fit(data, **spec)
    whole, listed = predict(fitted, queries, as_of), neighbors(fitted, queries, as_of)
    monkeypatch.setattr(threads, "count", lambda: 1)
    fitted = fit(data, cache=Cache(0), **spec)
    assert [predict(fitted, [q], t)[0] for q, t in zip(queries, as_of, strict=True)] == whole
    monkeypatch.setattr(answers, "_NEIGHBORS_AT_ONCE", 60)
    monkeypatch.setattr(spacing, "_CANDIDATES_AT_ONCE", 20)
    assert neighbors(fitted, queries, as_of) == listed


def test_spacing_widens_until_it_is_exact_and_says_when_rows_run_out():
    data = {"time": days(500), "x": range(500), "y": range(500)}
    fitted = fit(data, spacing=99, k=5, **FORWARD)
    assert rows_of(fitted, [0]) == [0, 100, 200, 300, 400]
    (result,) = predict(fitted, [[0]], k=6)
    assert result["prediction"] is None
    assert "only 5 were found" in result["reason"]


def test_consecutive_days_are_few_observations():
    data = {"time": days(200), "x": range(200), "y": range(200)}
    (result,) = predict(fit(data, k=50, horizon=21, target_timing="forward"), [[90]])
    gaps = np.abs(np.subtract.outer(np.arange(50), np.arange(50)))
    assert result["effective_k"] == pytest.approx(1 / np.maximum(1 - gaps / 21, 0).mean())


@pytest.mark.parametrize("timing", [{}, FORWARD])
def test_novelty_is_near_one_for_ordinary_states_and_large_for_new_ones(timing):
    data = gaussian(3000) | ({"time": days(3000)} if timing else {})
    fitted = fit(data, features=FEATURES, k=20, **timing)
    ordinary = forecast.predict(fitted, np.random.default_rng(5).normal(size=(300, 3))).frame
    assert 0.75 < ordinary["novelty"].median() < 1.25
    assert predict(fitted, [[9, 9, 9]])[0]["novelty"] > 10


def test_distances_that_overflow_give_a_reason():
    fitted = fit(
        {"x": [0, 1e-140, 2e-140], "y": [1, 2, 3]}, weights="distance", feature_weights=[1e50]
    )
    far, near = predict(fitted, [[1e150], [0]])
    assert (far["prediction"], near["prediction"]) == (None, 1)
    assert "too large" in far["reason"]


def test_the_largest_allowed_values_give_finite_answers():
    fitted = fit({"x": [-1e150, 0, 1e150], "y": [-1e150, 1e150, 1e150]}, k=2)
    (result,) = predict(fitted, [[-1e150]])
    assert (result["prediction"], result["std"]) == (0, pytest.approx(1e150))


def test_quantiles_do_not_depend_on_the_weights_of_other_queries():
    rng = np.random.default_rng(0)
    targets, levels = rng.normal(size=70).round(1), [0.01, 0.1, 0.3, 0.5, 0.7, 0.99]
    weights = (np.arange(70) < np.arange(71)[:, None]).astype(float)
    positions, rows = np.tile(np.arange(70), (72, 1)), np.zeros((72, 1))
    alone = WeightedNeighbors(positions[:71], weights, targets, rows, rows[:71])
    mixed = WeightedNeighbors(positions, np.r_[weights, rng.random((1, 70))], targets, rows, rows)
    expected = [np.quantile(targets[:n], levels, method="inverted_cdf") for n in (1, 7, 33, 69)]
    np.testing.assert_equal(quantiles(alone, levels)[[1, 7, 33, 69]], expected)
    np.testing.assert_equal(quantiles(alone, levels), quantiles(mixed, levels)[:71])


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize(
    "extra", [{}, {"window": "700d", "metric": "manhattan"}, {"within": "g", "pool": "fold"}]
)
def test_quantile_folds_that_share_a_core_find_what_their_own_indexes_do(
    extra, decimals, monkeypatch
):
    data = {name: cells.round(decimals) for name, cells in gaussian(2000).items()}
    data |= {"time": days(2000), "g": np.arange(2000) % 3}
    data["c"][:1030] = 0  # constant in some cores, and not in their folds
    spec = {"features": FEATURES, "scaler": "quantile", "refit_every": "1mo", **FORWARD, **extra}
    fitted = fit(data, **spec)
    batch = forecast.stored(fitted, np.arange(0, 2000, 3))
    shared = forecast.find(fitted, batch, 9)
    monkeypatch.setattr(nested_folds, "suits", lambda _: False)
    own = forecast.find(fitted, batch, 9)
    for name in ("positions", "distances", "counts"):
        np.testing.assert_equal(getattr(shared, name), getattr(own, name))


@pytest.mark.parametrize("unit", [1, 1_000_000, 86_400_000_000])
def test_rows_go_by_time_then_entity_then_arrival(unit):
    rng = np.random.default_rng(0)
    times = rng.choice(rng.integers(-(10**17) // unit, 10**17 // unit, 40) * unit, 500)
    entities = rng.integers(0, 5, 500).astype(np.int16)
    for some in (times, times[:1].repeat(500)):
        by_time = Timeline(some, entities, None).by_time
        np.testing.assert_equal(by_time, np.lexsort((entities, some)))
