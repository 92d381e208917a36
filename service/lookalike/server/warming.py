"""Compiling the forecasting kernels before the first request, which would otherwise wait."""

import numpy as np
import polars as pl

from lookalike import forecast, tables
from lookalike.cache import Cache
from lookalike.search import Backend
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.models import ModelSpec, States

_BARS = 200


def warm(backend: Backend) -> None:
    """Run the usual path once, on made-up prices."""
    days = pl.Series("t", np.arange(_BARS).astype("datetime64[D]"))
    prices = pl.DataFrame([days, pl.Series("p", 2 + np.sin(np.arange(_BARS)))])
    table = tables.from_frame(prices, ReadOptions(time="t"))
    spec = ModelSpec(states=States(price="p"), features=["return_5", "volatility_5"], horizon=5)
    forecast.predict(forecast.fit(table, spec, backend, Cache()))
