"""Results merge onto the frame that went in, in process and through a server."""

import pandas as pd
import polars as pl
import pytest

from lookalike import Model
from tests.bars import bars

SPEC = {"states": {"price": "Close"}, "features": ["return_5"], "horizon": 2, "k": 3}
DAYS = bars(120)
HOURS = DAYS.with_columns(Date=pl.datetime(2021, 3, 10) + pl.duration(hours=7 * pl.int_range(120)))


def indexed(frame, unit="us", zone=None):
    rows = frame.to_pandas().astype({"Date": f"M8[{unit}]"}).set_index("Date")
    return rows.tz_localize(zone).reset_index()


FRAMES = {
    "dates": DAYS,
    "nanoseconds": HOURS.cast({"Date": pl.Datetime("ns")}),
    "zoned": HOURS.with_columns(
        pl.col("Date").dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
    ),
    "pandas naive": indexed(DAYS, "ns"),
    "pandas local midnight": indexed(DAYS, zone="Europe/Berlin"),
    "pandas intraday": indexed(HOURS, zone="Asia/Tokyo"),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_times_come_back_as_they_went_in(server, frame):
    model, client = Model(**SPEC).fit(frame, time="Date"), server.client
    client.output = "pandas" if isinstance(frame, pd.DataFrame) else "polars"
    client.upload("m", frame, time="Date")
    client.fit("m", **SPEC)
    local = model.predict(), model.neighbors(), model.backtest().rows
    remote = client.predict("m"), client.neighbors("m"), client.backtest("m").rows
    for result in (*local, *remote):
        assert result["time"].dtype == frame["Date"].dtype
        assert set(result["time"]) <= set(frame["Date"])
    for forecast, nearest, _ in (local, remote):
        assert list(forecast["time"]) == list(frame["Date"])[-1:]
        assert list(nearest["time"]) == [frame["Date"][row] for row in nearest["row"]]


def test_a_job_keeps_the_times_of_a_dataset_that_is_gone(server):
    server.client.upload("m", DAYS, time="Date")
    server.client.fit("m", **SPEC)
    server.client.delete_dataset("m")
    assert server.client.backtest("m").rows["time"].dtype == pl.Date
