"""Compiling the kernels before the first request, which would otherwise wait for seconds."""

from typing import Any

import numpy as np
import polars as pl

from lookalike import backtest, forecast, peers, tables
from lookalike.peers import demo
from lookalike.runtime.cache import Cache
from lookalike.runtime.runner import LocalRunner
from lookalike.search import Backend
from lookalike.search.cpu.simd import compile_tree
from lookalike.specs.backtests import BacktestRequest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, States
from lookalike.specs.peers import PeersRequest, PeerStudyRequest

_BARS = 120
_BACKTESTED: tuple[dict[str, Any], ...] = ({}, {"k": 5}, {"target": "forward_direction"})
_PREDICTED: tuple[dict[str, Any], ...] = (
    {"spacing": 2, "scaler": "quantile", "metric": "cosine"},
    {"metric": "mahalanobis", "k": 5, "weights": "distance"},
    {"features": ["path_5"], "k": 5},
    {"episodes": "5d", "k": 2},
)


def warm(backend: Backend) -> None:
    """Run each kind of work once, on a little made-up data."""
    _forecasts(backend)
    _panels(backend)
    compile_tree()


def _forecasts(backend: Backend) -> None:
    days = pl.Series("t", np.arange(_BARS).astype("datetime64[D]"))
    prices = pl.DataFrame([days, pl.Series("p", 2 + np.sin(np.arange(_BARS)))])
    table = tables.from_frame(prices, ReadOptions(time="t"))
    usual = {"states": States(price="p"), "features": ["return_5", "volatility_5"], "horizon": 5}
    for changes in (*_BACKTESTED, *_PREDICTED):
        fitted = forecast.fit(table, ModelSpec(**usual | changes), backend, Cache())
        forecast.predict(fitted)
        if changes in _BACKTESTED:
            backtest.run(fitted, BacktestRequest(), LocalRunner())


def _panels(backend: Backend) -> None:
    table = tables.from_frame(
        demo.synthetic_panel(20, 12), ReadOptions(time="time", entity="entity")
    )
    spec = ModelSpec(features=["size"], target="return", horizon=1, target_timing="trailing", k=3)
    forecast.predict(forecast.fit(table, spec, backend, Cache()))
    asked: dict[str, Any] = {**demo.SPEC, "k": 3, "window": 6}
    for scaler in ("rank", "standard"):
        peers.at(table, PeersRequest(**asked, scaler=scaler), backend)
    peers.study(table, PeerStudyRequest(**asked, step=3, horizon=3), backend, LocalRunner())
