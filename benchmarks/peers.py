"""Monthly peers, with mean and volatility estimates, against a pandas and scikit-learn loop.

python -m benchmarks.peers [--months 600] [--device cpu]

Both sides start from a frame in memory and end with an estimate per stock and month, and the
two are compared. Lookalike's time also covers checking the frame and scoring the estimates.
"""

import argparse
import resource
import sys
import time

import numpy as np
import polars as pl
from sklearn.neighbors import NearestNeighbors

from benchmarks.results import HEADER, Result
from lookalike.local.peers import Peers

K, WINDOW, MIN_PERIODS = 10, 60, 2
THEMES = 12


def generate(stocks, months, features):
    """Characteristics share a dozen slow themes, as real ones do. Rows are by month, then stock."""
    random = np.random.default_rng(0)
    themes, loadings = random.standard_normal((THEMES, stocks)), random.random((features, THEMES))
    values = np.empty((features, months, stocks))
    for month in range(months):
        themes = 0.99 * themes + 0.14 * random.standard_normal(themes.shape)
        values[:, month] = (loadings - 0.5) @ themes + random.standard_normal((features, stocks))
    times = (np.datetime64("1970-01") + np.arange(months)).astype("datetime64[us]")
    names = pl.Series([f"S{number:05}" for number in range(stocks)])
    return pl.DataFrame(
        {
            "time": times.repeat(stocks),
            "stock": names[np.tile(np.arange(stocks), months)],
            "ret": 0.1 * random.standard_normal(months * stocks),
            **{f"x{number}": column.reshape(-1) for number, column in enumerate(values)},
        }
    )


def fitted(frame, device):
    spec = {"returns": "ret", "returns_timing": "trailing", "window": WINDOW}
    peers = Peers(features=frame.columns[3:], k=K, min_periods=MIN_PERIODS, device=device, **spec)
    return peers.fit(frame, time="time", entity="stock")


def monthly(frame, device):
    options = {"step": 1, "horizon": 1, "covariance": False, "portfolios": False}
    return fitted(frame, device).study(start=frame["time"][0], **options)


def loop(frame, features):
    """(rows, 2) estimates for the same months as a study's: all but the first and the last."""
    returns = frame.pivot(index="time", columns="stock", values="ret")
    rolling = returns.rolling(WINDOW, min_periods=MIN_PERIODS)
    means, deviations, estimates = rolling.mean(), rolling.std(), []
    for month, section in frame.groupby("time"):
        if month in (returns.index[0], returns.index[-1]):
            continue
        ranks = section[features].rank(pct=True).fillna(0.5).to_numpy()
        search = NearestNeighbors(n_neighbors=K, algorithm="brute", n_jobs=-1).fit(ranks)
        near = search.kneighbors(return_distance=False)
        own = np.column_stack([means.loc[month], deviations.loc[month]])
        estimates.append(own[near].mean(axis=1))
    return np.concatenate(estimates)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def peak_bytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def results(months=100, stocks=5000, features=94, device="cpu"):
    frame = generate(stocks, months, features)
    size, opening = 8 * frame.height * features, frame.head(6 * stocks)
    fitted(opening, device).study(start=frame["time"][0], step=1, horizon=2)  # loads the kernels
    study, ours = timed(monthly, frame, device)
    full, default = timed(lambda: fitted(frame, device).study())
    peak, table = peak_bytes(), frame.to_pandas()
    loop(table.head(opening.height), frame.columns[3:])
    expected, theirs = timed(loop, table, frame.columns[3:])
    same = np.isclose(study.rows.select("mean", "volatility").to_numpy(), expected).all(axis=1)
    assert same.mean() > 0.999  # scikit-learn breaks ties by rounding.
    work = f"Monthly peers on {study.result.device}: {stocks:,} stocks x {months} x {features}"
    yield Result(work, ours, "pandas and scikit-learn", theirs)
    yield Result(f"The default study: {full.result.dates} yearly dates", default, "monthly", ours)
    yield Result("Peak memory, with the panel", peak / 1e9, "the panel", size / 1e9, unit="GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--months", type=int, default=600, help=f"At least {WINDOW + 24}.")
    parser.add_argument("--stocks", type=int, default=5000)
    parser.add_argument("--features", type=int, default=94)
    print(HEADER, *(result.row() for result in results(**vars(parser.parse_args()))), sep="\n")


if __name__ == "__main__":
    main()
