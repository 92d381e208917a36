"""`effective_k` against its definition, and what it learns of entities that move together."""

from datetime import timedelta

import numpy as np
import pytest

from lookalike import forecast
from lookalike.forecast import dependence
from lookalike.forecast.comovement import comovement
from lookalike.forecast.dependence import effective_k
from lookalike.forecast.neighborhoods import weighted
from tests.forecast.cases import day, days, fit

DAILY = {"horizon": 1, "target_timing": "forward"}


def market(correlation, entities=20, bars=600, classes=False):
    """Every entity has the same feature, so that a query's neighbours share their dates."""
    rng = np.random.default_rng(0)
    common, own = rng.normal(size=bars), rng.normal(size=(entities, bars))
    labels = (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own).ravel()
    return {
        "time": days(bars) * entities,
        "entity": np.arange(entities).repeat(bars).astype(str),
        "x": np.tile(rng.normal(size=bars), entities),
        "y": labels > 0 if classes else labels,
    }


def measured(fitted, positions, k):
    found = forecast.find(fitted, forecast.stored(fitted, np.array(positions)), k)
    near = weighted(found, k, fitted.spec.weights, found.used(k))
    return effective_k(near, found), near, comovement(found)


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("horizon", [1, 21, "3d"])
def test_twenty_copies_of_one_date_are_one_observation(horizon, classes):
    data = market(1, classes=classes)
    fitted = fit(data, k=20, horizon=horizon, target_timing="forward")
    assert measured(fitted, [2000, 9000], 20)[0] == pytest.approx([1, 1], rel=1e-9)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_comovement_is_the_correlation_of_the_labels(correlation):
    sizes, _, shared = measured(fit(market(correlation), k=20, **DAILY), [11_000], 20)
    assert shared[0] == pytest.approx(correlation, abs=0.05)
    assert sizes[0] == pytest.approx(20 / (1 + 19 * shared[0]))


def test_comovement_of_classes_is_their_agreement_beyond_chance():
    shared = measured(fit(market(0.5, classes=True), k=20, **DAILY), [11_000], 20)[2]
    assert shared[0] == pytest.approx(2 / np.pi * np.arcsin(0.5), abs=0.05)


def test_entities_that_close_at_different_hours_still_move_together():
    data = market(0.8, entities=4)
    data["time"] = [t + timedelta(minutes=i // 600) for i, t in enumerate(data["time"])]
    assert measured(fit(data, k=4, **DAILY), [2300], 4)[2][0] == pytest.approx(0.8, abs=0.1)


def test_comovement_is_learned_from_the_fold_alone():
    early, late = market(0), market(1)
    after = np.array(early["time"]) >= day(300)
    mixed = early | {"y": np.where(after, late["y"], early["y"])}
    sizes = [measured(fit(data, k=20, **DAILY), [5900, 11_900], 20)[0] for data in (early, mixed)]
    assert sizes[0][0] == sizes[1][0] > 12
    assert sizes[1][1] < 4


def by_definition(history, positions, weights, shared):
    starts, ends = history.times[positions], history.known_at[positions]
    ends = np.where(ends > 2**62, starts, ends)
    roots = np.sqrt(np.maximum(ends - starts, 1))
    common = np.minimum.outer(ends, ends) - np.maximum.outer(starts, starts)
    overlaps = np.maximum(common, 0) / np.outer(roots, roots)
    overlaps += np.equal.outer(starts, starts) & np.outer(ends == starts, ends == starts)
    entities = history.entities[positions]
    correlations = overlaps * np.where(np.equal.outer(entities, entities), 1, shared)
    return weights.sum() ** 2 / (weights @ correlations @ weights)


# The units bring every width of table and key, and times that fit no key.
@pytest.mark.parametrize("unit", [86_400_000_000, 600_000_000, 1_000_000, 1_000, 1])
@pytest.mark.parametrize("entities", [1, 5])
def test_effective_k_equals_its_definition_whatever_the_batch(unit, entities, monkeypatch):
    rng = np.random.default_rng(unit % 97)
    times = np.sort(rng.choice(6 * 10**15 // unit, 300, replace=False)) * unit - 3 * 10**15
    times = np.tile(times, entities)
    lengths = rng.integers(0, 2 * 10**14 // unit, len(times)) * (rng.random(len(times)) > 0.2)
    data = market(0.5, entities, 300) | {
        "time": times.astype("datetime64[us]"),
        "end": (times + lengths * unit).astype("datetime64[us]"),
    }
    if entities == 1:
        del data["entity"]
    spec = {"label_time": "end", "weights": "distance", "max_distance": 0.7}
    fitted, k = fit(data, **spec), 120 * entities
    positions = np.arange(200 * entities, 300 * entities, 7 * entities)
    monkeypatch.setattr(dependence, "_FEW", 0)
    sizes, near, shared = measured(fitted, positions, k)
    assert len(set((near.weights > 0).sum(axis=1))) > 1
    for size, *query in zip(sizes, near.positions, near.weights, shared, strict=True):
        assert size == pytest.approx(by_definition(fitted.history, *query), rel=1e-11)
    monkeypatch.setattr(dependence, "_FEW", 10**6)
    assert [measured(fitted, [position], k)[0][0] for position in positions] == sizes.tolist()
