"""What the conveniences of Python cost: estimators, saved models, plots and restored times."""

import contextlib
import copy
import io
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.results import Result
from benchmarks.workloads import market_like, split, timed
from lookalike import Model, Peers
from lookalike.peers import synthetic_panel

ROWS, FEATURES = 200_000, 16


def results():
    yield _estimator()
    yield _moments()
    yield from _kept()
    yield from _shown()


def _estimator():
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from lookalike.sklearn import AnalogueRegressor

    X, queries = split(market_like, ROWS, FEATURES, 2000)
    y = np.sin(X[:, 0])
    pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor(50, n_jobs=-1))
    ours, found = timed(lambda: AnalogueRegressor(k=50).fit(X, y).predict(queries))
    theirs, expected = timed(lambda: pipeline.fit(X, y).predict(queries))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    work = "AnalogueRegressor: fit 200k x 16, k=50, 2,000 queries"
    return Result(work, ours, "KNeighborsRegressor", theirs, target=1)


def _moments():
    from skfolio.moments import EmpiricalMu, LedoitWolf

    from lookalike.skfolio import PeerCovariance, PeerMu

    spec = {"features": ["size", "value"], "returns": "return", "returns_timing": "trailing"}
    peers = Peers(**spec, output="pandas").fit(synthetic_panel(1500, 120))
    returns = peers.returns().tail(60).dropna(axis=1)
    ours, _ = timed(lambda: (PeerMu(peers).fit(returns), PeerCovariance(peers).fit(returns)))
    theirs, _ = timed(lambda: (EmpiricalMu().fit(returns), LedoitWolf().fit(returns)))
    work = f"PeerMu and PeerCovariance of {returns.shape[1]:,} stocks"
    return Result(work, ours, "skfolio's mean and Ledoit-Wolf", theirs)


def _kept():
    frame = pl.DataFrame(market_like(ROWS, FEATURES + 1))
    spec = {"features": frame.columns[1:], "target": frame.columns[0], "k": 50}
    model = Model(**spec).fit(frame)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kept")
        theirs, _ = timed(lambda: (frame.write_parquet(path), Model(**spec).fit(path)))
        ways = {
            "save and load": lambda: (model.save(path), Model.load(path)),
            "pickle and unpickle": lambda: pickle.loads(pickle.dumps(model)),
            "deepcopy": lambda: copy.deepcopy(model),
        }
        for name, way in ways.items():
            yield Result(f"Model of 200k x 16: {name}", timed(way)[0], "Parquet and a fit", theirs)


def _shown():
    from arch.data import sp500

    bars, spec = sp500.load(), {"states": {"price": "Close"}, "horizon": 21, "k": 50}
    model = Model(**spec).fit(bars)
    yield Result(
        "Model.plot on 5,000 bars", timed(model.plot)[0], "its analogues", timed(model.analogues)[0]
    )
    ours = timed(lambda: (repr(model), model._repr_html_(), repr(model.analogues())))[0]
    yield Result(
        "Print a model, its settings and its analogues",
        ours,
        "a fit",
        timed(lambda: Model(**spec).fit(bars))[0],
    )
    with contextlib.redirect_stderr(io.StringIO()):
        ours, theirs = (timed(partial(model.backtest, progress=on))[0] for on in (True, False))
    yield Result("A backtest with a progress bar", ours, "without", theirs)
    in_utc = Model(**spec).fit(bars.tz_localize("UTC"))
    ours, theirs = timed(model.predict)[0], timed(in_utc.predict)[0]
    yield Result("One forecast with naive times, to pandas", ours, "with times in UTC", theirs)
