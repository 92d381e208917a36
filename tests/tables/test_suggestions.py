from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from lookalike import frames
from lookalike.errors import InvalidInputError
from lookalike.features.suggestions import suggest
from lookalike.specs.datasets import ReadOptions
from lookalike.specs.suggestions import SuggestionRequest
from lookalike.tables import from_frame, merge, read_market_file
from lookalike.tables.readers.market import market_columns
from tests.tables.samples import load


def found(names):
    body = f"Date,{names}\n2020-01-13" + ",5" * len(names.split(",")) + "\n"
    return read_market_file(body.encode(), ReadOptions())[1]


@pytest.mark.parametrize(
    ("names", "price"),
    [
        ("1. open,4. close,5. adjusted close", "5. adjusted close"),
        ("Open,Close*,Adj Close**", "Adj Close**"),
        ("IBM.Open,IBM.Close,IBM.Adjusted", "IBM.Adjusted"),
        ("Prev Close,Last Price,Close Price", "Close Price"),
        ("o,h,l,c,v", "c"),
        ("SHROUT,PRC,RET", "PRC"),
        ("Market cap,Close (USD)", "Close (USD)"),
        ("Apertura,Último", "Último"),
        ("Ouverture,Cloture", "Cloture"),
        ("Otwarcie,Zamknięcie", "Zamknięcie"),
        ("开盘,收盘", "收盘"),
        ("始値,終値", "終値"),
        ("시가,종가", "종가"),
        ("Open,Volume", None),
        ("Volume", None),
    ],
)
def test_vendors_names_for_a_price_are_known(names, price):
    assert found(names).price == price


def test_returns_are_found_only_without_a_price_and_a_range_only_whole():
    assert (found("Mkt-RF,SMB,HML,RF").returns, found("PRC,RET").returns) == ("Mkt-RF", None)
    both, half = found("High,Low,Close,Adj Close"), found("High,Close")
    assert (both.high, both.low, half.high) == ("High", "Low", None)


@pytest.mark.parametrize(("cell", "fault"), [("", "is empty"), ("closed", "holds no numbers")])
def test_a_close_without_prices_is_an_error_whatever_else_there_is(cell, fault):
    table = load(f"Date,Close,Volume\n2020-01-13,{cell},5\n2020-01-14,{cell},6\n", time="Date")
    with pytest.raises(InvalidInputError, match=f"'Close' {fault}"):
        suggest(table, SuggestionRequest())


@pytest.mark.parametrize(("name", "returns"), [("Agric", "Agric"), ("next_return", None)])
def test_a_lone_column_that_changes_sign_is_returns_unless_it_looks_ahead(name, returns):
    values = np.random.default_rng(0).normal(size=60)
    body = pd.DataFrame({name: values}, pd.bdate_range("2020", periods=60)).to_csv()
    columns = read_market_file(body.encode(), ReadOptions())[1]
    assert (columns.price, columns.returns) == (None, returns)


def test_a_word_stops_only_what_uses_its_column():
    body = "Date,Close,RET\n2020-01-13,1.5,C\n2020-01-14,1.6,0.1\n2020-01-15,1.7,0.1\n"
    table = load(body, time="Date")
    assert suggest(table, SuggestionRequest()).states.price == "Close"
    assert "'RET' has 'C' on line 2" in table.notes[0]
    table = merge(table, load("Date,Close,RET\n2020-01-16,1.8,B\n", table)).table
    with pytest.raises(InvalidInputError, match=r"'RET' has 'C' on line 2.*missing='C'"):
        suggest(table, SuggestionRequest(price="RET"))


@pytest.mark.parametrize(
    ("silent", "volume"),
    [
        (slice(0), "Volume"),
        (slice(0, None, 5), "Volume"),
        (slice(200), None),
        (slice(-12, None), None),
    ],
)
def test_volume_is_taken_only_if_it_costs_no_history(silent, volume):
    volumes = np.ones(1000)
    volumes[silent] = 0
    bars = {"Date": pd.bdate_range("2015", periods=1000), "Close": 1.0, "Volume": volumes}
    table = from_frame(frames.to_polars(pd.DataFrame(bars)), ReadOptions(time="Date"))
    suggestion = suggest(table, SuggestionRequest(details=True))
    assert suggestion.states.volume == volume
    assert suggestion.details.model_dump() == {
        "horizon": 21,
        "bars": "trading days",
        "adjusted": False,
    }


def test_lookbacks_fit_the_bars_since_the_last_hole():
    days = pd.bdate_range("2010", periods=1000).append(pd.bdate_range("2020", periods=40))
    bars = pd.DataFrame({"Date": days, "High": 2.0, "Low": 1.0, "Adj Close": 1.5})
    table = from_frame(frames.to_polars(bars), ReadOptions(time="Date"))
    now, before = (suggest(table, SuggestionRequest(as_of=t)) for t in (None, "2019-01-01"))
    assert now.features == ["return_5", "return_21", "volatility_5", "volatility_21"]
    assert ("return_252" in before.features, now.states.high, now.states.low) == (
        True,
        "High",
        "Low",
    )


def test_decimals_and_words_in_a_frame_are_read_as_in_a_file():
    closes = [100.13, 99.99, None]
    bars = pd.DataFrame({"Date": pd.bdate_range("2020", periods=3), "Note": [1.5, 2.5, "late"]})
    bars["Close"] = [close and Decimal(close) for close in closes]
    table = from_frame(frames.to_polars(bars), ReadOptions(time="Date"))
    assert (table.frame["Close"].to_list(), market_columns(table).price) == (closes, "Close")
    assert load(bars.drop(columns="Note").to_parquet()).frame["Close"].to_list() == closes
