import io

import numpy as np
import pandas as pd
import pytest

from lookalike import frames
from lookalike.errors import InvalidInputError
from lookalike.specs.datasets import ReadOptions
from lookalike.tables import from_frame, merge, read_market_file
from tests.tables.samples import load

TICKERS = ["AAA", "LOW", "0700.HK"]


def bars(tickers=TICKERS, fields=("Close", "Volume")):
    """As yfinance gives them; the last ticker lists late."""
    columns = pd.MultiIndex.from_product([fields, tickers], names=["Price", "Ticker"])
    values = (100 + np.random.default_rng(0).normal(size=(30, len(columns))).cumsum(0)).round(2)
    frame = pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=30, name="Date"), columns)
    frame.loc[:"2020-01-05", (slice(None), tickers[-1])] = np.nan
    return frame


def saved(frame, method, **options):
    getattr(frame, method)(out := io.BytesIO(), **options)
    return out.getvalue()


WAYS = {
    "frame": lambda frame: frames.to_polars(frame),
    "csv": lambda frame: saved(frame, "to_csv"),
    "csv without index": lambda frame: saved(frame.reset_index(), "to_csv", index=False),
    "unnamed index": lambda frame: saved(frame.rename_axis(None), "to_csv"),
    "parquet": lambda frame: frame.to_parquet(),
    "feather": lambda frame: saved(frame.reset_index(), "to_feather"),
    "xlsx": lambda frame: saved(frame, "to_excel", engine="xlsxwriter"),
}


def table_of(source, like=None, **options):
    if isinstance(source, bytes):
        return load(source, like, **options)
    return from_frame(source, ReadOptions(**options), like)


def rows_of(table):
    return sorted((t.date(), *rest) for t, *rest in table.frame.rows())


def long(frame):
    stacked = frame.stack("Ticker").dropna(how="all").reset_index()
    return sorted((t.date(), *rest) for t, *rest in stacked.itertuples(index=False))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("fields", [("Close", "Volume"), ("Close",)])
@pytest.mark.parametrize("by_ticker", [False, True])
def test_two_levels_are_a_panel_that_takes_more_of_them(way, fields, by_ticker):
    frame = bars(fields=fields)
    sent = frame.swaplevel(axis=1).sort_index(axis=1) if by_ticker else frame
    table = table_of(WAYS[way](sent.head(20)), time="Date")
    assert (table.entity, table.frame.columns) == ("Ticker", ["Date", "Ticker", *fields])
    assert rows_of(merge(table, table_of(WAYS[way](sent.tail(15)), table)).table) == long(frame)


@pytest.mark.parametrize("way", WAYS)
def test_one_ticker_is_a_series_that_a_panel_can_take(way):
    source = WAYS[way](bars(["NEW"]).tail(3))
    table = table_of(source, time="Date")
    assert (table.entity, {*table.frame.columns}) == (None, {"Date", "Close", "Volume"})
    assert merge(table, table_of(source, table)).unchanged == 3
    panel = table_of(WAYS[way](bars()), time="Date")
    assert table_of(source, panel).frame["Ticker"].to_list() == ["NEW"] * 3


def test_a_column_for_each_ticker_is_a_panel_if_found_or_named_so():
    frame = bars(fields=["Close"])
    first, later = frame["Close"].head(25).to_csv().encode(), frame["Close"].tail(9).to_csv()
    table, found = read_market_file(first, ReadOptions())
    assert (found.entity, found.price) == ("Ticker", "Close")
    assert table.frame.equals(load(first, time="Date", wide="Close").frame)
    assert rows_of(merge(table, load(later, table)).table) == long(frame)
    assert load(first, time="Date").entity is None
    assert read_market_file(first, ReadOptions(), uses=["aaa"])[0].entity is None
    assert "Mid" in read_market_file(first, ReadOptions(), uses=["Mid"])[0].frame


def test_a_column_of_returns_for_each_industry_is_a_panel_but_macro_series_are_not():
    returns = bars()["Close"].pct_change() * 100
    assert read_market_file(returns.to_csv().encode(), ReadOptions())[1].returns == "Return"
    for other in (
        returns.assign(AAA=bars()["Close"]["AAA"]),
        returns.add_prefix("x").assign(Ret=1),
    ):
        assert read_market_file(other.to_csv().encode(), ReadOptions())[1].entity is None


def test_one_series_bars_under_unknown_names_are_not_tickers():
    close, (up, down) = bars()["Close"]["AAA"], np.random.default_rng(1).random((2, 30))
    series = pd.DataFrame({"Mwisho": close, "Juu": close + up, "Chini": close - down})
    found = read_market_file(series.to_csv().encode(), ReadOptions())[1]
    assert (found.entity, found.price) == (None, None)
    ordered = pd.DataFrame({"A": close, "B": close + 10 + up, "C": close - 10 - down})
    assert read_market_file(ordered.to_csv().encode(), ReadOptions())[1].entity == "Ticker"


def test_a_tickers_column_of_words_is_named():
    with pytest.raises(InvalidInputError, match="'Note' holds text"):
        load("Date,A,Note\n2020-01-13,1,late\n", time="Date", wide="Close")
