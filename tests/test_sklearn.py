import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lookalike.errors import InvalidInputError
from lookalike.sklearn import AnalogueClassifier, AnalogueRegressor


def dated(rows=300):
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2020-01-01", periods=rows)
    X = pd.DataFrame(random.normal(size=(rows, 3)) * [1, 5, 9], dates, ["a", "b", "c"])
    return X, np.sin(X["a"]) + random.normal(0, 0.3, rows)


@parametrize_with_checks([AnalogueRegressor(), AnalogueClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_without_dates_they_are_k_nearest_neighbours():
    X, y = (part.to_numpy() for part in dated())
    ours = AnalogueRegressor(k=7, weights="distance").fit(X[:200], y[:200])
    theirs = make_pipeline(StandardScaler(), KNeighborsRegressor(7, weights="distance"))
    assert ours.predict(X[200:]) == pytest.approx(theirs.fit(X[:200], y[:200]).predict(X[200:]))
    labels = np.array(["low", "mid", "high"])[np.digitize(y, [-0.4, 0.4])]
    ours = AnalogueClassifier(k=6, scaler="none").fit(X[:200], labels[:200])
    theirs = KNeighborsClassifier(6).fit(X[:200], labels[:200])
    assert ours.predict_proba(X[200:]) == pytest.approx(theirs.predict_proba(X[200:]))
    assert list(ours.predict(X[200:])) == list(theirs.predict(X[200:]))


def test_a_dated_row_uses_only_outcomes_known_by_its_date():
    X, y = dated()
    forecasts = AnalogueRegressor(k=4, horizon=5, scaler="none").fit(X, y).predict(X)
    assert np.isnan(forecasts[:8]).all()
    for row in range(8, len(X)):
        nearest = np.linalg.norm(X[: row - 4] - X.iloc[row], axis=1).argsort()[:4]
        assert forecasts[row] == pytest.approx(y.iloc[nearest].mean())
    classes = AnalogueClassifier(k=4, horizon=5).fit(X, y > 0).predict(X)
    assert [one is None for one in classes] == list(np.isnan(forecasts))


def test_dates_and_entities_may_be_index_levels_or_columns():
    X, y = dated(200)
    X.index = pd.MultiIndex.from_product([X.index[:100], ["A", "B"]], names=["day", "firm"])
    expected = AnalogueRegressor(k=3, horizon=2).fit(X, y).predict(X)
    named = AnalogueRegressor(k=3, horizon=2, time="day", entity="firm")
    for flat in (X.reset_index(), pl.DataFrame(X.reset_index())):
        np.testing.assert_array_equal(named.fit(flat, y).predict(flat), expected)
    assert np.isnan(expected).sum() == 6


@pytest.mark.parametrize("k", [[1, 20], [None]])
def test_a_grid_search_over_a_pipeline_keeps_the_dates(k):
    X, y = dated()
    steps = make_pipeline(StandardScaler(), AnalogueRegressor(horizon=3))
    search = GridSearchCV(
        steps.set_output(transform="pandas"), {"analogueregressor__k": k}, cv=TimeSeriesSplit(2)
    )
    assert search.fit(X, y).best_score_ > 0.2
    assert search.best_params_ == {"analogueregressor__k": k[-1]}


def test_dates_are_never_dropped_or_ignored_silently():
    X, y = dated()
    with pytest.raises(InvalidInputError, match="give `horizon`"):
        AnalogueRegressor().fit(X, y)
    with pytest.raises(InvalidInputError, match="set_output"):
        make_pipeline(StandardScaler(), AnalogueRegressor(horizon=3)).fit(X, y)
    with pytest.raises(InvalidInputError, match="each row's date"):
        AnalogueRegressor(horizon=3).fit(X, y).predict(X.reset_index(drop=True))
