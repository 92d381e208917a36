"""Chart shapes on a large panel, beside a loop of stumpy's `mass`."""

import os
import time

import numpy as np
import polars as pl

from benchmarks.results import Result
from benchmarks.servers import peak_bytes
from benchmarks.workloads import timed
from lookalike import Model

TICKERS, DAYS, LENGTH, K = 500, 5000, 60, 20
SPEC = {"states": {"price": "close", "jumps": "keep"}, "horizon": 1, "k": K}
_LOOPED = 4  # of the queries; the loop's time for all is in proportion


def mass_loop(logs, queries):
    """Seconds per query and the nearest rows, with the windows' moments computed once."""
    import stumpy

    series, means, deviations, flat = stumpy.core.preprocess(logs.ravel(), LENGTH)
    known = {"M_T": means, "Σ_T": deviations, "T_subseq_isconstant": flat}
    whole = np.arange(len(means)) % DAYS < DAYS - LENGTH  # of one ticker, and with a label
    stumpy.mass(np.log(queries[0]), series, **known)
    began, found = time.perf_counter(), []
    for query in queries:
        profile = np.where(whole, stumpy.mass(np.log(query), series, **known), np.inf)
        nearest = profile.argpartition(K)[:K]
        found.append(nearest[profile[nearest].argsort()] + LENGTH - 1)
    return (time.perf_counter() - began) / len(queries), np.concatenate(found)


def results():
    random = np.random.default_rng(0)
    logs = (0.01 * random.standard_t(4, (TICKERS, DAYS))).cumsum(axis=1)
    queries = np.exp((0.01 * random.standard_t(4, (TICKERS, LENGTH))).cumsum(axis=1))
    frame = pl.DataFrame(
        {
            "day": np.tile(np.arange(DAYS), TICKERS).astype("datetime64[D]"),
            "ticker": pl.Series(np.arange(TICKERS).repeat(DAYS)).cast(pl.String),
            "close": np.exp(logs).ravel(),
        }
    )

    def fitted(feature):
        return Model(features=[feature], **SPEC).fit(frame, time="day", entity="ticker")

    fitted(f"return_{LENGTH}").predict()
    before, model = peak_bytes(os.getpid()), fitted(f"path_{LENGTH}")
    many, one = (timed(lambda n=n: model.predict(queries[:n]))[0] for n in (len(queries), 1))
    added = peak_bytes(os.getpid()) - before
    each, expected = mass_loop(logs, queries[:_LOOPED])
    assert np.array_equal(model.neighbors(queries[:_LOOPED])["row"], expected)
    work = f"`path_{LENGTH}` on {logs.size:,} bars"
    yield Result(f"{work}, {len(queries)} queries", many, "`mass` loop", each * len(queries), 5)
    yield Result("The same, one query", one, "`mass`", each)
    copy = 8 * LENGTH * logs.size / 1e9
    yield Result("Its peak memory over one return's", added / 1e9, "a float64 copy", copy, 2, "GB")
