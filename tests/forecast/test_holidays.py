import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from lookalike import Model


def test_empty_holiday_rows_give_the_forecasts_of_a_file_without_them():
    random = np.random.default_rng(0)
    days = pl.Series("t", np.arange(900).astype("datetime64[D]"))
    closes = np.where(
        np.arange(900) % 30 == 24, np.nan, np.exp(random.normal(0, 0.01, 900).cumsum())
    )
    vendor = pl.DataFrame([days, pl.Series("close", closes, nan_to_null=True)])
    messy, clean = (
        Model(states={"price": "close"}, horizon=5, k=7).fit(bars, time="t")
        for bars in (vendor, vendor.drop_nulls())
    )
    for as_of in (None, days[804], days[809]):  # Each is a holiday, or five rows after one.
        assert messy.predict(as_of=as_of)["prediction"].item() is not None
        assert_frame_equal(messy.predict(as_of=as_of), clean.predict(as_of=as_of))
    assert messy.summary.notes == ["Rows without a price, left out: 30."]
    near = messy.neighbors()
    assert days[near["row"]].to_list() == near["time"].to_list()
    assert_frame_equal(messy.backtest().rows, clean.backtest().rows)
