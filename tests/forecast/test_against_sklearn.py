import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from tests.forecast.cases import FEATURES, day, days, fit, neighbors, predict

SCALERS = {"standard": StandardScaler, "robust": RobustScaler, "minmax": MinMaxScaler, "none": None}


def sample(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, 3)) @ [[1, 5, 0], [0, 9, 0.1], [0, 0, 0.2]] + [1, -4, 0]


def table(x, y):
    return dict(zip(FEATURES, x.T, strict=True)) | {"y": y}


def pipeline(scaler, estimator):
    step = SCALERS[scaler] and SCALERS[scaler]()
    return make_pipeline(SimpleImputer(strategy="median"), step, estimator)


@pytest.mark.parametrize(
    ("scaler", "metric", "weights"),
    list(itertools.product(SCALERS, ["euclidean", "manhattan", "cosine"], ["uniform", "distance"])),
)
@pytest.mark.parametrize("holes", [False, True])
def test_regression_equals_a_pipeline(scaler, metric, weights, holes):
    x, queries, y = sample(1200), sample(30, 1), sample(1200, 2)[:, 0]
    if holes:
        x[::7, 0] = queries[::3, 1] = np.nan
    spec = {"scaler": scaler, "metric": metric, "weights": weights}
    fitted = fit(table(x, y), features=FEATURES, k=7, missing="median" if holes else None, **spec)
    peer = pipeline(scaler, KNeighborsRegressor(7, weights=weights, metric=metric)).fit(x, y)
    got = [result["prediction"] for result in predict(fitted, queries)]
    assert got == pytest.approx(peer.predict(queries), rel=1e-7)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_class_probabilities_equal_a_pipeline(weights):
    x, queries, y = sample(300), sample(30, 1), np.arange(300) % 4
    fitted = fit(table(x, y), features=FEATURES, k=9, weights=weights, task="classification")
    peer = pipeline("standard", KNeighborsClassifier(9, weights=weights)).fit(x, y)
    for result, shares in zip(predict(fitted, queries), peer.predict_proba(queries), strict=True):
        assert result["probabilities"] == pytest.approx(
            {str(c): p for c, p in enumerate(shares) if p}
        )
        assert result["tie"] or result["prediction"] == shares.argmax()


def test_mahalanobis_and_a_matrix_equal_scipy():
    x, query = sample(40_000), sample(1, 1)
    inverse = np.linalg.inv(np.cov(x.T, bias=True))
    expected = np.sort(cdist(query, x, "mahalanobis", VI=inverse)[0])[:5]
    for spec in ({"metric": "mahalanobis"}, {"matrix": inverse.tolist(), "scaler": "none"}):
        near = neighbors(fit(table(x, x[:, 0]), features=FEATURES, k=5, **spec), query)[0]
        assert [neighbor["distance"] for neighbor in near] == pytest.approx(expected)


@pytest.mark.parametrize("scaler", SCALERS)
def test_a_folds_own_pool_equals_a_pipeline_refitted_per_fold(scaler):
    x, queries, y = sample(3000), sample(10, 1), sample(3000, 2)[:, 0]
    spec = {"horizon": 5, "target_timing": "forward", "window": "1500d", "pool": "fold"}
    spec |= {"refit_every": [day(1000), day(2500)], "scaler": scaler}
    fitted = fit(table(x, y) | {"time": days(3000)}, features=FEATURES, k=4, **spec)
    for as_of, rows in ((2499, slice(0, 996)), (2600, slice(996, 2496))):
        peer = pipeline(scaler, KNeighborsRegressor(4)).fit(x[rows], y[rows])
        got = [result["prediction"] for result in predict(fitted, queries, day(as_of))]
        assert got == pytest.approx(peer.predict(queries))
