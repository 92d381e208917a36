import pandas as pd
import polars as pl
import pytest

from lookalike.report.units import Cadence


def times(frequency, periods=400):
    return pl.Series(pd.date_range("2020-01-01", periods=periods, freq=frequency, tz="UTC"))


def half_hours():
    stamps = times("30min", 48 * 40)
    return stamps.filter((stamps.dt.weekday() < 6) & stamps.dt.hour().is_between(14, 19))


@pytest.mark.parametrize(
    ("stamps", "ahead", "volatility"),
    [
        (times("B"), "next 21 trading days", "1.00% a day, 16% a year"),
        (times("D"), "next 30 days", "1.00% a day, 19% a year"),
        (times("W"), "next 4 weeks", "1.00% a week, 7% a year"),
        (times("BME"), "next month", "1.00% a month, 3% a year"),
        (times("QS"), "next quarter", "1.00% a quarter, 2% a year"),
        (times("YE", 50), "next year", "1.00% a year"),
        (times("h"), "next 24 x 1-hour bars", "1.00% a bar, 94% a year"),
        (half_hours(), "next 12 x 30-minute bars", "1.00% a bar, 55% a year"),
        (times("s"), "next 21 x 1-second bars", "1.00% a bar"),
        (times("D", 1), "next 21 bars", "1.00% a bar"),
    ],
)
def test_bars_are_named_by_their_length(stamps, ahead, volatility):
    bars = Cadence.of(stamps)
    assert (bars.next(bars.horizon), bars.volatility(0.01)) == (ahead, volatility)


def test_the_latest_bars_of_one_entity_decide():
    months, days = times("ME", 200), times("B", 100).dt.offset_by("20y")
    assert Cadence.of(pl.concat([months, days])).name == "trading day"
    stamps = pl.concat([days, days.dt.offset_by("-7h"), days.tail(1)])
    entities = pl.Series(["US"] * 100 + ["Asia"] * 100 + ["New"])
    assert Cadence.of(stamps, entities).name == "trading day"
