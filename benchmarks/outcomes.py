"""Three targets at three horizons, beside one of them: fitting, then forecasting a batch."""

import numpy as np
import polars as pl

from benchmarks.results import Result
from benchmarks.workloads import gaussian, market_like, timed
from lookalike import Model

FEATURES, TARGETS = [f"x{number}" for number in range(16)], ["stocks", "bonds", "gold"]
SPEC = {"features": FEATURES, "target_timing": "trailing", "accumulate": "sum"}


def table(rows):
    values = np.hstack([market_like(rows, len(FEATURES)), gaussian(rows, len(TARGETS), 1)])
    times = pl.Series("t", np.arange(rows).astype("datetime64[m]").astype("datetime64[us]"))
    return pl.DataFrame(values, FEATURES + TARGETS).with_columns(times)


def seconds(frame, k, **outcomes):
    queries = frame[FEATURES][-2000:].to_numpy()

    def work():
        return Model(**SPEC, **outcomes, k=k).fit(frame, time="t").predict(queries)

    return timed(work, 1)[0]


def results():
    for rows, k in ((1_000, 20), (200_000, 50), (200_000, None)):
        frame = table(rows)
        nine = seconds(frame, k, target=TARGETS, horizon=[1, 3, 12])
        one = seconds(frame, k, target=TARGETS[0], horizon=12)
        method = f"k={k}" if k else "calibrated"
        yield Result(
            f"Nine outcomes: fit {rows:,} rows and predict, {method}", nine, "one", one, 0.5
        )
