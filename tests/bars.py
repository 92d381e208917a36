"""Synthetic daily bars."""

from datetime import date, timedelta

import numpy as np
import polars as pl

STATES = {"states": {"price": "Close", "volume": "Volume"}, "horizon": 5, "k": 7}


def bars(days=700, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "Date": [date(2015, 1, 1) + timedelta(day) for day in range(days)],
            "Close": 100 * np.exp(np.cumsum(random.normal(0, 0.01, days))),
            "Volume": random.integers(1_000, 9_000, days).astype(float),
        }
    )
