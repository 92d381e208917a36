"""Every rule at once, on random panels and specs, against the slow reference."""

import numpy as np
import pytest

from lookalike import forecast
from lookalike.specs.predictions import Forecast, Neighborhood
from tests import naive
from tests.forecast.cases import (
    FEATURES,
    day,
    fit,
    neighbors,
    panel,
    predict,
    random_queries,
    random_spec,
    rows_of,
)


def check(result, listed, cutoff, rows, spec):
    Forecast.model_validate(result, extra="forbid")
    Neighborhood.model_validate({"neighbors": listed}, extra="forbid")
    assert result["cutoff"] == (cutoff and cutoff.isoformat() + "Z")
    # Distances that differ only by rounding may come in either order, so adopt the product's
    # values once they are shown to be right; ties must then break by the rule.
    given = {neighbor["row"]: neighbor["distance"] for neighbor in listed}
    exact = [row["distance"] for row in rows if row["row"] in given]
    assert sorted(given.values()) == pytest.approx(sorted(exact), rel=1e-6, abs=1e-7)
    last = max(exact, default=0)
    rows = [
        row | {"distance": given.get(row["row"], row["distance"] + 1e-7 * (1 + last))}
        for row in rows
    ]
    near = naive.nearest(rows, spec)
    assert list(given) == [row["row"] for row in near]
    assert (result["prediction"] is None) == (result["reason"] is not None) == (not near)
    if near:
        assert [n["target"] for n in listed] == pytest.approx([row["y"] for row in near])
        assert [n["weight"] for n in listed] == pytest.approx(naive.weights(near, spec))
        least, most = (naive.effective_k(near, spec, shared) for shared in (1, 0))
        assert least - 1e-9 <= result["effective_k"] <= most + 1e-9
        for name, expected in naive.forecast(near, rows, spec).items():
            assert result[name] == pytest.approx(expected), name


@pytest.mark.parametrize("seed", range(80))
def test_answers_equal_the_reference(seed):
    rng = np.random.default_rng(seed)
    rows, spec = panel(rng), random_spec(rng)
    fitted, states = fit(rows, **spec), naive.states(rows, spec)

    queries = random_queries(rng, spec, 4)
    for as_of in (None, [day(number) for number in rng.integers(25, 110, len(queries))]):
        answers = zip(
            predict(fitted, queries, as_of), neighbors(fitted, queries, as_of), strict=True
        )
        for query, time, answer in zip(queries, as_of or [None] * 4, answers, strict=True):
            x = naive.ranked(
                np.array([query[name] for name in FEATURES], float), time, states, spec
            )
            group = query.get(spec.get("within"), "")
            check(*answer, *naive.candidates(states, spec, x, time, group), spec)

    time = states[0]["time"]
    due = naive.live(states, spec, time)
    answers = list(zip(predict(fitted, as_of=time), neighbors(fitted, as_of=time), strict=True))
    assert all("no longer live" in result["reason"] for result, _ in answers[len(due) :])
    for state, answer in zip(due, answers[: len(due)], strict=True):
        assert answer[0]["entity"] == state["entity"]
        own = state["x"], state["time"], state["group"]
        check(*answer, *naive.candidates(states, spec, *own), spec)


@pytest.mark.parametrize("seed", range(20))
def test_mass_ties_break_as_in_the_reference(seed):
    rng = np.random.default_rng(seed)
    rows = [row | {name: int(rng.integers(2)) for name in FEATURES} for row in panel(rng)]
    spec = random_spec(rng) | {"scaler": "none", "metric": "manhattan", "k": 6}
    spec = {name: spec[name] for name in spec.keys() - {"matrix", "feature_weights", "within"}}
    fitted, states = fit(rows, **spec), naive.states(rows, spec)
    for time in (None, day(65)):
        _, candidates = naive.candidates(states, spec, np.array([0, 1, 0]), time)
        expected = [row["row"] for row in naive.nearest(candidates, spec)]
        assert rows_of(fitted, [0, 1, 0], as_of=time) == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_prefix_of_one_search_is_the_forecast_at_a_smaller_k(seed):
    rng = np.random.default_rng(seed)
    spec = random_spec(rng) | {"target": "y"}
    fitted = fit(panel(rng), **spec | {"weights": "distance"})
    batch = forecast.stored(fitted, np.arange(fitted.summary.rows))
    wide, narrow = (forecast.forecasts(forecast.find(fitted, batch, k), 3) for k in (9, 3))
    np.testing.assert_equal(vars(wide), vars(narrow))
