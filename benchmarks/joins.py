"""A point-in-time join beside polars' bare as-of join: python -m benchmarks.joins"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.reading import best
from benchmarks.results import HEADER, Result
from lookalike.features.joins import join
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.joins import Join
from lookalike.tables import from_frame

FIRMS, DAYS, QUARTERS, COLUMNS = 500, 5_000, 80, 50
NAMES = [f"x{column}" for column in range(COLUMNS)]
START = np.datetime64("2000-01-03")


def _tickers(numbers: np.ndarray) -> pl.Series:
    return "T" + pl.Series(numbers).cast(str).str.zfill(4)


def results() -> Iterator[Result]:
    """polars gets both sides sorted, and handles no revisions, ages or errors."""
    rng = np.random.default_rng(0)
    day, firm = np.divmod(np.arange(DAYS * FIRMS), FIRMS)
    days = np.busday_offset(START, day)
    bars = pl.DataFrame({"date": days, "ticker": _tickers(firm), "close": rng.random(len(day))})
    quarter, firm = np.divmod(np.arange(QUARTERS * FIRMS), FIRMS)
    ends = (np.datetime64("2000-01") + 3 * quarter).astype("datetime64[D]") - 1
    filings = pl.DataFrame(
        {"date": ends + rng.integers(20, 60, len(ends)), "ticker": _tickers(firm), "quarter": ends}
        | {name: rng.normal(size=len(ends)) for name in NAMES}
    ).sort("date")
    sparse = NAMES[::2]  # as in real accounts, some items are often missing
    filings = filings.with_columns(pl.when(pl.col(sparse) < 1.3).then(pl.col(sparse)).name.keep())
    left = from_frame(bars, ReadOptions(time="date", entity="ticker"))
    right = from_frame(filings, ReadOptions(time="date", entity="ticker", period="quarter"))
    bare = right.frame.drop("quarter")
    yield Result(
        f"Join {len(bars) / 1e6:g}M daily rows to {len(filings):,} filings of {COLUMNS} columns",
        best(lambda: join(left, [Join(dataset="filings")], {"filings": right}, NAMES, {})),
        "polars join_asof",
        best(lambda: left.frame.join_asof(bare, on="date", by="ticker", check_sortedness=False)),
        target=round(1 / 1.5, 2),
    )


if __name__ == "__main__":
    print(HEADER, *(result.row() for result in results()), sep="\n")
